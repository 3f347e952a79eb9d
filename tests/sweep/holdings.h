/* What this process holds, for finding leaks after each case. */
#ifndef TESTS_SWEEP_HOLDINGS_H
#define TESTS_SWEEP_HOLDINGS_H

#include <stdbool.h>
#include <stddef.h>

struct holdings {
    long blocks, pages;        /* Weft's own, reachable or not */
    long descriptors, threads; /* anyone's */
};

/* What Weft takes and gives back. The first two return their first argument, which may be a failure. */
void *note_block(void *block);
void *note_mapping(void *start, size_t bytes);
int unmap(void *start, size_t bytes);

/* These two give threads that are ending the time to do so. */
struct holdings count_holdings(void);
bool holds_only(struct holdings usual);

#endif
