/* Memory that outlives its communicator. A free waits for the GPU's kernels, which may be another
 * communicator's and be waiting for this thread. So memory is kept for reuse until no communicator is left.
 */
#ifndef WEFT_EXECUTOR_CUDA_SPARES_H
#define WEFT_EXECUTOR_CUDA_SPARES_H

#include "executor/cuda/runtime.h"

enum { WEFT_PINNED = -1 };

struct weft_spare {
    struct weft_spare *next;
    void *start;
    size_t bytes;
    int device; /* or WEFT_PINNED */
};

/* Around a communicator's life. The last to leave frees all. */
void weft_spares_enter(void);
void weft_spares_leave(void);

/* A device must be the current one. The contents are undefined. */
weft_status_t weft_spare_take(int device, size_t bytes, struct weft_spare **spare);

/* It accepts NULL. */
void weft_spare_return(struct weft_spare *spare);

#endif
