/* This host's network interfaces, and the filters that choose among them. */
#include "control/socket.h"

#include <ifaddrs.h>
#include <net/if.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* The place in a comma-separated list of the first entry that matches, or -1. */
static int find_in_list(const char *list, const char *name, bool exactly) {
    for (int place = 0; *(list += strspn(list, ", ")); place++) {
        size_t length = strcspn(list, ", ");
        if (strncmp(list, name, length) == 0 && (!exactly || name[length] == '\0')) return place;
        list += length;
    }
    return -1;
}

bool weft_filter_allows(const char *filter, const char *name) {
    bool all_but = *filter == '^' || !*filter;
    filter += *filter == '^';
    return all_but != (find_in_list(filter + (*filter == '='), name, *filter == '=') >= 0);
}

/* Lower is better, and -1 is unusable. */
static int rate_interface(const struct ifaddrs *interface, const char *filter) {
    union weft_address address = weft_address_copy(interface->ifa_addr);
    int family = address.any.sa_family;
    if (family == AF_UNSPEC || !(interface->ifa_flags & IFF_UP) || weft_address_is_link_local(&address))
        return -1;
    if (!weft_filter_allows(filter, interface->ifa_name)) return -1;
    bool all_but = *filter == '^' || !*filter;
    int place = all_but ? find_in_list("docker,br-,virbr,veth,cni,flannel", interface->ifa_name, false) >= 0
                        : find_in_list(filter + (*filter == '='), interface->ifa_name, *filter == '=');
    if (all_but && (interface->ifa_flags & IFF_LOOPBACK)) place = 2;
    if (all_but && !(interface->ifa_flags & IFF_RUNNING)) place = 3;
    return 2 * place + (family == AF_INET6);
}

static weft_status_t refuse_filter(const struct ifaddrs *interfaces, const char *filter) {
    char usable[256] = "";
    for (const struct ifaddrs *interface = interfaces; interface; interface = interface->ifa_next) {
        if (rate_interface(interface, "") >= 0 && find_in_list(usable, interface->ifa_name, true) < 0)
            weft_append(usable, sizeof usable, "%s%s", *usable ? ", " : "", interface->ifa_name);
    }
    if (!*usable) return weft_fail(WEFT_SYSTEM_ERROR, "no network interface is up, not even loopback");
    return weft_fail(WEFT_INVALID_ARGUMENT,
                     "WEFT_SOCKET_IFNAME=\"%.200s\" matches no interface; this host has %s (one that is "
                     "down, or has only a link-local address, does not count)",
                     filter, usable);
}

/* The best rating that is worse than `after`, or -1. */
static int next_rating(const struct ifaddrs *interfaces, const char *filter, int after) {
    int best = -1;
    for (const struct ifaddrs *each = interfaces; each; each = each->ifa_next) {
        int rating = rate_interface(each, filter);
        if (rating > after && (best < 0 || rating < best)) best = rating;
    }
    return best;
}

weft_status_t weft_ips_of_interfaces(const char *filter, struct weft_ips *ips) {
    struct ifaddrs *interfaces;
    if (getifaddrs(&interfaces) != 0)
        return weft_fail_errno("cannot list the network interfaces (see ulimit -n)");
    *ips = (struct weft_ips){0};
    bool is_loopback = false;
    for (int rating = -1; !is_loopback && (rating = next_rating(interfaces, filter, rating)) >= 0;)
        for (const struct ifaddrs *each = interfaces; each && !is_loopback; each = each->ifa_next) {
            union weft_address address = weft_address_copy(each->ifa_addr);
            if (rate_interface(each, filter) != rating) continue;
            is_loopback = weft_address_is_loopback(&address);
            if (!is_loopback || ips->count == 0) weft_ips_add(ips, &address);
        }
    weft_status_t status = ips->count > 0 ? WEFT_OK : refuse_filter(interfaces, filter);
    freeifaddrs(interfaces);
    return status;
}

static const struct ifaddrs *find_address(const struct ifaddrs *each, const union weft_address *wanted) {
    for (; each; each = each->ifa_next) {
        union weft_address address = weft_address_copy(each->ifa_addr);
        if (address.any.sa_family != AF_UNSPEC && weft_same_ip(&address, wanted)) break;
    }
    return each;
}

static union weft_address find_twin(const struct ifaddrs *interfaces, const struct ifaddrs *own) {
    for (const struct ifaddrs *each = interfaces; each; each = each->ifa_next) {
        union weft_address address = weft_address_copy(each->ifa_addr);
        if (rate_interface(each, "") >= 0 && strcmp(each->ifa_name, own->ifa_name) == 0 &&
            address.any.sa_family != own->ifa_addr->sa_family && !weft_address_is_loopback(&address))
            return address;
    }
    return (union weft_address){0};
}

struct weft_local_address weft_address_examine(const union weft_address *address, const char *filter) {
    struct weft_local_address found = {.exists = weft_address_is_loopback(address), .is_allowed = !*filter};
    struct ifaddrs *interfaces;
    if (found.exists) return found;
    /* It gets the benefit of the doubt, since a sandbox may not show its interfaces. */
    if (getifaddrs(&interfaces) != 0) return found.exists = true, found;
    const struct ifaddrs *own = find_address(interfaces, address);
    if (own)
        found = (struct weft_local_address){true, weft_filter_allows(filter, own->ifa_name),
                                            find_twin(interfaces, own)};
    freeifaddrs(interfaces);
    return found;
}

static struct weft_named_address name_address(const struct ifaddrs *interface) {
    struct weft_named_address named;
    union weft_address address = weft_address_copy(interface->ifa_addr);
    snprintf(named.name, sizeof named.name, "%s", interface->ifa_name);
    snprintf(named.ip, sizeof named.ip, "%s", weft_address_text(&address).ip);
    return named;
}

static int compare_names(const void *left, const void *right) {
    return strverscmp(left, right);
}

/* An address of each interface that is of the same sort as `like`, in the order of their names. One without a
 * carrier counts too, or those after it would not meet their peers'. */
static int list_matches(const struct ifaddrs *interfaces, const char *filter, const struct ifaddrs *like,
                        struct weft_named_address *found, int capacity) {
    int count = 0;
    for (const struct ifaddrs *each = interfaces; each && count < capacity; each = each->ifa_next)
        if (rate_interface(each, filter) >= 0 && each->ifa_addr->sa_family == like->ifa_addr->sa_family &&
            !((each->ifa_flags ^ like->ifa_flags) & IFF_LOOPBACK) &&
            (count == 0 || strcmp(found[count - 1].name, each->ifa_name) != 0))
            found[count++] = name_address(each);
    qsort(found, (size_t)count, sizeof *found, compare_names);
    return count;
}

int weft_list_data_interfaces(const char *filter, const char *own_ip, struct weft_named_address *found,
                              int capacity) {
    struct ifaddrs *interfaces = NULL;
    const struct ifaddrs *own = getifaddrs(&interfaces) == 0 ? interfaces : NULL;
    while (own && (rate_interface(own, "") < 0 || strcmp(name_address(own).ip, own_ip) != 0))
        own = own->ifa_next;
    int count = 0;
    const char *exactly = *filter == '=' ? "=" : "", *next = *filter == '^' ? "" : filter + strlen(exactly);
    for (; own && *(next += strspn(next, ", ")); next += strcspn(next, ", ")) {
        char entry[64];
        snprintf(entry, sizeof entry, "%s%.*s", exactly, (int)strcspn(next, ", "), next);
        count += list_matches(interfaces, entry, own, found + count, capacity - count);
    }
    if (count <= 1) {
        snprintf(found->name, sizeof found->name, "%s", own ? own->ifa_name : own_ip);
        snprintf(found->ip, sizeof found->ip, "%s", own_ip);
    }
    if (interfaces) freeifaddrs(interfaces);
    return count > 1 ? count : 1;
}
