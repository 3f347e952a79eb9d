/* Loopback ports for ranks that meet at an address. */
#ifndef TESTS_SUPPORT_PORTS_H
#define TESTS_SUPPORT_PORTS_H

#include "support/rank.h"

struct ports {
    int first, count;
};

/* Collective: the first of `count` ports in a row. Rank 0 holds them for good, but Weft can still listen
 * there. */
int hold_ports(const struct rank *self, int count);

/* configure() with those as WEFT_ROOT, the job's ranks as WEFT_RANK and WEFT_WORLD_SIZE, and `settings` on
 * top. */
void configure_root(const struct rank *self, struct ports ports, const char *settings);

/* Sockets at and to such a port. The second waits until something listens. */
int listen_at(int port);
int connect_to(int port);

#endif
