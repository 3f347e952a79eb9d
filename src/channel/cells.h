/* The start of a channel's region of shared memory: a ring for each direction, the lower rank's first.
 * Private to shm.c.
 *
 * What says where to read is atomic, so that it is loaded once and the value that is checked is the one used.
 */
#ifndef WEFT_CHANNEL_CELLS_H
#define WEFT_CHANNEL_CELLS_H

#include "channel/node.h"

enum { CELLS = 16, INLINE_BYTES = 112, LENGTH_BITS = 24 };

/* Where a message is. Lesser values are the numbers of buffers. */
enum { IN_CELL = 2 * WEFT_SHM_BUFFERS, ON_LOAN };

struct loan {
    _Atomic uint64_t key; /* of an allocation, in which `address` is an offset; or 0 */
    _Atomic uint64_t address;
};

struct cell {
    WEFT_OWN_LINES _Atomic uint32_t number; /* of the message, from 1 */
    _Atomic uint32_t place_and_length;
    uint64_t signature;
    union {
        char bytes[INLINE_BYTES];
        struct loan loan;
    };
};

struct ring {
    struct cell cells[CELLS];

    /* The receiver writes these. */
    WEFT_OWN_LINES _Atomic uint64_t released;
    _Atomic uint8_t exchanged[CELLS]; /* the buffer that replaces the one that each cell brought */
    WEFT_OWN_LINES _Atomic uint8_t reads_sender;
};

_Static_assert(sizeof(struct cell) == 128 && 2 * sizeof(struct ring) <= WEFT_SHM_RING_BYTES,
               "the layout is shared");

#endif
