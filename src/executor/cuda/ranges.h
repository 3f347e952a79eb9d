/* NVTX ranges around the enqueuing of calls, in the domain "Weft". A profiler projects them onto the kernels.
 */
#ifndef WEFT_EXECUTOR_CUDA_RANGES_H
#define WEFT_EXECUTOR_CUDA_RANGES_H

#include "executor/call.h"

/* NULL if no profiler is attached, or the build lacked NVTX's header. The rest are then not to be called. */
void *weft_ranges_domain(void);

void weft_range_push_collective(void *domain, const struct weft_collective_call *call);

/* One range for all sends and receives from this one on, since they are one launch. */
void weft_range_push_transfers(void *domain, const struct weft_operation *first);

void weft_range_pop(void *domain);

#endif
