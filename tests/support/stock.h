/* What this process holds, for finding leaks. */
#ifndef TESTS_SUPPORT_STOCK_H
#define TESTS_SUPPORT_STOCK_H

struct stock {
    int descriptors, sockets, threads;
    int mappings; /* of Weft's shared memory */
};

struct stock take_stock(void);

/* Names what there is more of than `before`, or returns NULL. Threads get a moment to vanish. */
const char *find_leak(struct stock before);

#endif
