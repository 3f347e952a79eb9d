/* TCP addresses and sockets. Every descriptor is non-blocking and adopted. */
#ifndef WEFT_CONTROL_SOCKET_H
#define WEFT_CONTROL_SOCKET_H

#include "base/status.h"

#include <netinet/in.h>
#include <stdbool.h>
#include <stdint.h>

union weft_address {
    struct sockaddr any;
    struct sockaddr_in v4;
    struct sockaddr_in6 v6;
};

struct weft_address_text {
    char ip[INET6_ADDRSTRLEN], text[INET6_ADDRSTRLEN + 8]; /* without and with the port */
};

struct weft_address_text weft_address_text(const union weft_address *address);
bool weft_address_is_loopback(const union weft_address *address);

/* An address, with port 0, of the best interface that `filter` allows. It is in NCCL_SOCKET_IFNAME's syntax,
 * or empty. */
weft_status_t weft_address_of_interface(const char *filter, union weft_address *address);

/* Whether a name passes a filter in that syntax. */
bool weft_filter_allows(const char *filter, const char *name);

struct weft_named_address {
    char name[INET6_ADDRSTRLEN], ip[INET6_ADDRSTRLEN];
};

/* The interfaces that a filter asks for, entry by entry, so that one may come twice. If it only excludes, the
 * one that has `own_ip`. Returns how many it stored, which is at least 1. */
int weft_list_data_interfaces(const char *filter, const char *own_ip, struct weft_named_address *found,
                              int capacity);

/* "host:port" or "[v6]:port". *aliased says that a real host name led to a loopback address, as /etc/hosts
 * often has it on the host itself. */
weft_status_t weft_address_resolve(const char *text, union weft_address *address, bool *aliased);

/* Port 0 is replaced by the one that was given out. */
weft_status_t weft_socket_listen(union weft_address *address, int *fd);

/* These return -1 and set errno on failure. A dialled socket may still be connecting. */
int weft_socket_dial(const union weft_address *address);
int weft_socket_accept(int listener);

/* Move all the bytes before the deadline, or return false with errno set. */
bool weft_socket_send(int fd, const void *data, size_t bytes, int64_t deadline);
bool weft_socket_receive(int fd, void *data, size_t bytes, int64_t deadline);

#endif
