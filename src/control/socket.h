/* TCP addresses and sockets. Every descriptor is non-blocking and adopted. */
#ifndef WEFT_CONTROL_SOCKET_H
#define WEFT_CONTROL_SOCKET_H

#include "base/fault.h"
#include "base/parse.h"

#include <netinet/in.h>

/* ---- address.c ---- */

/* Zeroed is none. */
union weft_address {
    struct sockaddr_in6 v6;
    struct sockaddr_in v4; /* its port is in the same place */
    struct sockaddr any;
};

/* From IPv6's form, which holds an address of either family. */
union weft_address weft_address_unpack(struct in6_addr ip, uint16_t port);

/* A plain IPv4 or IPv6 address, whichever form the system gave; none if it is of another family. */
union weft_address weft_address_copy(const struct sockaddr *from);

static inline uint16_t weft_address_port(const union weft_address *address) {
    return ntohs(address->v4.sin_port);
}

static inline union weft_address weft_address_at(union weft_address address, uint16_t port) {
    address.v4.sin_port = htons(port);
    return address;
}

struct weft_address_text {
    char ip[INET6_ADDRSTRLEN], text[INET6_ADDRSTRLEN + 8]; /* without and with the port */
};

struct weft_address_text weft_address_text(const union weft_address *address);
bool weft_address_is_loopback(const union weft_address *address);

/* Such an address means nothing to another host without the name of its own interface. */
bool weft_address_is_link_local(const union weft_address *address);
bool weft_same_ip(const union weft_address *a, const union weft_address *b);

enum { WEFT_MOST_IPS = 6 };

/* Where one host may be found, best first. */
struct weft_ips {
    int count;
    struct in6_addr each[WEFT_MOST_IPS];
};

/* Unless it is there already, or there is no room. */
void weft_ips_add(struct weft_ips *ips, const union weft_address *address);
bool weft_ips_are_loopback(const struct weft_ips *ips);

/* Looks up a name or a numeric address. IPv4 comes first, whatever this host's resolver prefers. A fault in
 * `cancel`, which may be NULL, ends the wait. */
weft_status_t weft_ips_of_host(const char *host, const struct weft_fault *cancel, struct weft_ips *ips);

/* ---- interface.c. A filter is in NCCL_SOCKET_IFNAME's syntax, or empty. ---- */

/* The addresses of this host's interfaces that a filter allows. Loopback is among them only if it is the
 * best. */
weft_status_t weft_ips_of_interfaces(const char *filter, struct weft_ips *ips);

bool weft_filter_allows(const char *filter, const char *name);

/* What is known of one of this host's addresses. */
struct weft_local_address {
    bool exists, is_allowed;
    union weft_address twin; /* of the other family on the same interface, or none */
};

struct weft_local_address weft_address_examine(const union weft_address *address, const char *filter);

struct weft_named_address {
    char name[INET6_ADDRSTRLEN], ip[INET6_ADDRSTRLEN];
};

/* The interfaces that a filter asks for, entry by entry, so that one may come twice. If it only excludes, the
 * one that has `own_ip`. Returns how many it stored, which is at least 1. */
int weft_list_data_interfaces(const char *filter, const char *own_ip, struct weft_named_address *found,
                              int capacity);

/* ---- socket.c ---- */

/* At the first of the ports that is free, and at every address of the host if `address` is none. */
weft_status_t weft_socket_listen(union weft_address address, struct weft_ports ports, int *fd,
                                 uint16_t *port);

/* The same within WEFT_PORT_RANGE, where the order does not matter. */
weft_status_t weft_socket_listen_within(union weft_address address, struct weft_ports range, int *fd,
                                        uint16_t *port);

/* Closes a listener, or -1. */
void weft_socket_stop_listening(int listener);

/* These return -1 and set errno on failure. A dialled socket may still be connecting. */
int weft_socket_dial(const union weft_address *address);
int weft_socket_accept(int listener);

/* Whether an errno says that this process or host has run out of something, and nothing of the peer. */
bool weft_is_shortage(int error);

/* A connection's two ends; none on failure. */
union weft_address weft_socket_near_end(int fd);
union weft_address weft_socket_far_end(int fd);

/* Makes closing it reset the connection. */
void weft_socket_spoil(int fd);

/* Move all the bytes before the deadline and before a fault in `cancel`, which may be NULL, or return false
 * with errno set. */
bool weft_socket_send(int fd, const void *data, size_t bytes, int64_t deadline,
                      const struct weft_fault *cancel);
bool weft_socket_receive(int fd, void *data, size_t bytes, int64_t deadline, const struct weft_fault *cancel);

#endif
