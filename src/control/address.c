#include "control/socket.h"

#include <arpa/inet.h>
#include <stdio.h>
#include <string.h>

static struct in6_addr pack(const union weft_address *address) {
    if (address->any.sa_family == AF_INET6) return address->v6.sin6_addr;
    return (struct in6_addr){.s6_addr32 = {0, 0, htonl(0xffff), address->v4.sin_addr.s_addr}};
}

union weft_address weft_address_unpack(struct in6_addr ip, uint16_t port) {
    union weft_address address = {.v6 = {.sin6_family = AF_INET6}};
    if (IN6_IS_ADDR_V4MAPPED(&ip))
        address.v4 = (struct sockaddr_in){.sin_family = AF_INET, .sin_addr = {ip.s6_addr32[3]}};
    else
        address.v6.sin6_addr = ip;
    return weft_address_at(address, port);
}

union weft_address weft_address_copy(const struct sockaddr *from) {
    union weft_address address = {0};
    if (!from || (from->sa_family != AF_INET && from->sa_family != AF_INET6)) return address;
    memcpy(&address, from, from->sa_family == AF_INET6 ? sizeof address.v6 : sizeof address.v4);
    return weft_address_unpack(pack(&address), weft_address_port(&address));
}

struct weft_address_text weft_address_text(const union weft_address *address) {
    struct weft_address_text shown = {"*", ""};
    bool v6 = address->any.sa_family == AF_INET6;
    inet_ntop(address->any.sa_family,
              v6 ? (const void *)&address->v6.sin6_addr : (const void *)&address->v4.sin_addr, shown.ip,
              sizeof shown.ip);
    snprintf(shown.text, sizeof shown.text, v6 ? "[%s]:%d" : "%s:%d", shown.ip, weft_address_port(address));
    return shown;
}

bool weft_address_is_loopback(const union weft_address *address) {
    if (address->any.sa_family == AF_INET6) return IN6_IS_ADDR_LOOPBACK(&address->v6.sin6_addr);
    return ntohl(address->v4.sin_addr.s_addr) >> 24 == IN_LOOPBACKNET;
}

bool weft_address_is_link_local(const union weft_address *address) {
    return address->any.sa_family == AF_INET6 && IN6_IS_ADDR_LINKLOCAL(&address->v6.sin6_addr);
}

bool weft_same_ip(const union weft_address *a, const union weft_address *b) {
    struct in6_addr first = pack(a), second = pack(b);
    return IN6_ARE_ADDR_EQUAL(&first, &second);
}

void weft_ips_add(struct weft_ips *ips, const union weft_address *address) {
    struct in6_addr ip = pack(address);
    for (int i = 0; i < ips->count; i++)
        if (IN6_ARE_ADDR_EQUAL(&ips->each[i], &ip)) return;
    if (ips->count < WEFT_MOST_IPS) ips->each[ips->count++] = ip;
}

bool weft_ips_are_loopback(const struct weft_ips *ips) {
    bool all = true;
    for (int i = 0; i < ips->count; i++) {
        union weft_address address = weft_address_unpack(ips->each[i], 0);
        all &= weft_address_is_loopback(&address);
    }
    return all;
}
