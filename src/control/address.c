#include "control/socket.h"

#include "base/parse.h"
#include "base/settings.h"

#include <arpa/inet.h>
#include <ifaddrs.h>
#include <net/if.h>
#include <netdb.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

struct weft_address_text weft_address_text(const union weft_address *address) {
    struct weft_address_text shown = {"?", ""};
    bool v6 = address->any.sa_family == AF_INET6;
    inet_ntop(address->any.sa_family,
              v6 ? (const void *)&address->v6.sin6_addr : (const void *)&address->v4.sin_addr, shown.ip,
              sizeof shown.ip);
    snprintf(shown.text, sizeof shown.text, v6 ? "[%s]:%d" : "%s:%d", shown.ip, ntohs(address->v4.sin_port));
    return shown;
}

bool weft_address_is_loopback(const union weft_address *address) {
    if (address->any.sa_family == AF_INET6) return IN6_IS_ADDR_LOOPBACK(&address->v6.sin6_addr);
    return ntohl(address->v4.sin_addr.s_addr) >> 24 == IN_LOOPBACKNET;
}

static union weft_address copy_address(const struct sockaddr *from) {
    union weft_address address = {.v6 = {0}};
    memcpy(&address, from, from->sa_family == AF_INET6 ? sizeof address.v6 : sizeof address.v4);
    return address;
}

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
    if (!interface->ifa_addr || !(interface->ifa_flags & IFF_UP)) return -1;
    int family = interface->ifa_addr->sa_family;
    if (family != AF_INET && family != AF_INET6) return -1;
    union weft_address address = copy_address(interface->ifa_addr);
    if (family == AF_INET6 && IN6_IS_ADDR_LINKLOCAL(&address.v6.sin6_addr)) return -1;

    if (!weft_filter_allows(filter, interface->ifa_name)) return -1;
    bool all_but = *filter == '^' || !*filter;
    int place = all_but ? find_in_list("docker,br-,virbr,veth,cni,flannel", interface->ifa_name, false) >= 0
                        : find_in_list(filter + (*filter == '='), interface->ifa_name, *filter == '=');
    if (all_but && (interface->ifa_flags & IFF_LOOPBACK)) place = 2;
    if (all_but && !(interface->ifa_flags & IFF_RUNNING)) place = 3;
    return 2 * place + (family == AF_INET6);
}

weft_status_t weft_address_of_interface(const char *filter, union weft_address *address) {
    struct ifaddrs *interfaces;
    if (getifaddrs(&interfaces) != 0) return weft_fail_errno("cannot list the network interfaces");
    char usable[256] = "";
    int best = -1;
    for (const struct ifaddrs *interface = interfaces; interface; interface = interface->ifa_next) {
        size_t used = strlen(usable);
        if (rate_interface(interface, "") >= 0 && find_in_list(usable, interface->ifa_name, true) < 0)
            snprintf(usable + used, sizeof usable - used, "%s%s", used ? ", " : "", interface->ifa_name);
        int rating = rate_interface(interface, filter);
        if (rating < 0 || (best >= 0 && rating >= best)) continue;
        best = rating;
        *address = copy_address(interface->ifa_addr);
    }
    freeifaddrs(interfaces);
    if (best >= 0) return WEFT_OK;
    if (!*usable) return weft_fail(WEFT_SYSTEM_ERROR, "no network interface is up, not even loopback");
    return weft_fail(WEFT_INVALID_ARGUMENT,
                     "WEFT_SOCKET_IFNAME=\"%.200s\" matches no interface; this host has %s", filter, usable);
}

static struct weft_named_address name_address(const struct ifaddrs *interface) {
    struct weft_named_address named;
    union weft_address address = copy_address(interface->ifa_addr);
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

weft_status_t weft_address_resolve(const char *text, union weft_address *address, bool *aliased) {
    char copy[WEFT_SETTING_BYTES];
    snprintf(copy, sizeof copy, "%s", strncmp(text, "tcp://", 6) == 0 ? text + 6 : text);
    char *host = copy, *colon = strrchr(copy, ':');
    if (!colon || colon == host || strchr(colon, ']'))
        return weft_fail(WEFT_INVALID_ARGUMENT, "WEFT_ROOT=\"%.200s\" is not host:port", text);
    *colon = '\0';
    if (*host == '[' && colon[-1] == ']') host++, colon[-1] = '\0';
    int port = 0;
    weft_status_t status = weft_parse_int("the port in WEFT_ROOT", colon + 1, 1, UINT16_MAX, &port);
    if (status != WEFT_OK) return status;

    struct addrinfo *found;
    int error = getaddrinfo(host, NULL, &(struct addrinfo){.ai_socktype = SOCK_STREAM}, &found);
    if (error != 0)
        return weft_fail(WEFT_INVALID_ARGUMENT, "WEFT_ROOT=\"%.200s\": cannot find that host: %s", text,
                         gai_strerror(error));
    /* Every rank must pick the same family, whatever order its resolver prefers. */
    *address = copy_address(found->ai_addr);
    for (const struct addrinfo *other = found; other && address->any.sa_family != AF_INET;
         other = other->ai_next)
        if (other->ai_family == AF_INET) *address = copy_address(other->ai_addr);
    freeaddrinfo(found);
    address->v4.sin_port = htons((uint16_t)port);
    *aliased = weft_address_is_loopback(address) &&
               strncasecmp(host, "localhost", strlen("localhost")) != 0 &&
               strspn(host, "0123456789.:") < strlen(host);
    return WEFT_OK;
}
