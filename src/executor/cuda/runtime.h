/* Calling CUDA. */
#ifndef WEFT_EXECUTOR_CUDA_RUNTIME_H
#define WEFT_EXECUTOR_CUDA_RUNTIME_H

#include "base/status.h"
#include "executor/cuda/driver.h"

#include <cuda_runtime_api.h>
#include <stdbool.h>

/* A failure's message says what could not be done, and gives CUDA's words. */
weft_status_t weft_cuda_status(cudaError_t error, const char *action);

/* The driver numbers its errors as the runtime does. */
static inline weft_status_t weft_driver_status(CUresult result, const char *action) {
    return weft_cuda_status((cudaError_t)result, action);
}

/* A stretch of calls on one device. Another thread's capture of a graph does not forbid them. */
struct weft_cuda_visit {
    bool knows_context, is_relaxed;
    CUcontext context; /* the thread's before, or NULL */
    enum cudaStreamCaptureMode mode;
};

/* It is to be ended after a failure too. */
weft_status_t weft_cuda_visit(int device, struct weft_cuda_visit *visit);
void weft_cuda_end_visit(struct weft_cuda_visit *visit);

#endif
