/* What a launch is, in the bits that its kernel copies to the logbook. */
#ifndef WEFT_EXECUTOR_CUDA_TICKET_H
#define WEFT_EXECUTOR_CUDA_TICKET_H

#include "observe/ledger.h"

#include <stdbool.h>

/* And what its ticket's value is. */
enum weft_launch_sort {
    WEFT_NO_CALL,
    WEFT_COLLECTIVE,          /* its number */
    WEFT_TRANSFERS,           /* the number of the last */
    WEFT_REPLAYED_COLLECTIVE, /* its bytes */
    WEFT_REPLAYED_TRANSFERS,  /* the place of their sums among the programs' words */
};

union weft_gpu_ticket {
    uint64_t bits;
    struct {
        uint64_t sort : 3, kind : 7;
        uint64_t has_sequel : 1; /* the call goes on in the next launch */
        uint64_t value : 45;
    };
};

_Static_assert(WEFT_LEDGER_KINDS <= 1 << 7, "a ticket holds any kind");

/* Of a captured group: first its receives, and then its sends. */
struct weft_transfer_sums {
    weft_word calls[2], bytes[2];
};

/* Plain calls are counted as they are enqueued, and replays by the proxy, so these words have two writers. */
static inline void weft_count_gpu_calls(struct weft_ledger *ledger, int kind, int64_t calls, int64_t bytes) {
    atomic_fetch_add_explicit(&ledger->kinds[kind].calls, calls, memory_order_relaxed);
    atomic_fetch_add_explicit(&ledger->kinds[kind].bytes, bytes, memory_order_relaxed);
}

#endif
