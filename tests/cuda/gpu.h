/* For tests that call CUDA themselves. */
#ifndef TESTS_CUDA_GPU_H
#define TESTS_CUDA_GPU_H

#include "support/job.h"
#include "support/memory.h"

#include <cuda_runtime_api.h>

void expect_cuda(const char *file, int line, const char *call, cudaError_t error);

#define EXPECT_CUDA(call) expect_cuda(__FILE__, __LINE__, #call, call)

static inline void meet_twice(void *rank) {
    meet(rank);
    meet(rank);
}

/* The thread's stream stands in for its rank at the next two meetings. */
static inline void hold_stream_for_two_meetings(struct rank *self) {
    EXPECT_CUDA(cudaLaunchHostFunc(own_stream(), meet_twice, self));
}

/* Set before the jobs run, it takes all buffers from weft_mem_alloc_on() instead of cudaMalloc(). */
extern bool heaps_are_shareable;

/* Collective: registers all of the thread's buffers, present and future, or else nothing. */
weft_registration_t register_heap(weft_comm_t comm, bool takes_part);

#endif
