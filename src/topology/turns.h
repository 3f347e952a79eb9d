/* Threads take turns in hwloc, which sets up libxml2 without a lock, and whose own lock does not survive a
 * fork. */
#ifndef WEFT_TOPOLOGY_TURNS_H
#define WEFT_TOPOLOGY_TURNS_H

#include <stdbool.h>

/* Bracket the calls that make, export or destroy a tree. Entering fails in a process that was forked
 * meanwhile. */
bool weft_hwloc_enter(void);
void weft_hwloc_leave(void);

#endif
