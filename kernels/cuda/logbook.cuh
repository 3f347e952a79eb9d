/* How a launch tells the host when it began and ended. Nothing here is ordered, or adds a fence. */
#ifndef WEFT_KERNELS_CUDA_LOGBOOK_CUH
#define WEFT_KERNELS_CUDA_LOGBOOK_CUH

#include "kernels/cuda/ports.cuh"

DEVICE void post(const weft_gpu_site &site, uint64_t launch, uint64_t weft_gpu_line::*word, uint64_t value) {
    store_relaxed(&(site.report->lines[launch % WEFT_GPU_LINES].*word),
                  value / WEFT_GPU_LAPS * WEFT_GPU_LAPS + (launch / WEFT_GPU_LINES + 1) % WEFT_GPU_LAPS);
}

/* By one thread of each block. */
DEVICE bool is_last_to_leave(const weft_gpu_site &site) {
    return gridDim.x == 1 || atomicInc(&site.counters->leavers, gridDim.x - 1) == gridDim.x - 1;
}

/* A kernel's whole body. The work is left undone if an earlier launch has given up. */
template <class Work> DEVICE void launch(const weft_gpu_site &site, Work work) {
    __shared__ uint64_t number; /* the work has no register to spare */
    uint64_t broken = load_relaxed(site.broken), launches = load_relaxed(&site.counters->launches);
    if (threadIdx.x == 0) number = launches;
    if (threadIdx.x == 0 && blockIdx.x == 0) {
        post(site, launches, &weft_gpu_line::ticket, site.ticket * WEFT_GPU_LAPS);
        post(site, launches, &weft_gpu_line::began, read_clock());
    }
    if (__syncthreads_and(!broken)) work();
    if (threadIdx.x > 0 || !is_last_to_leave(site)) return;
    post(site, number, &weft_gpu_line::ended, read_clock());
    store_relaxed(&site.counters->launches, number + 1);
}

#endif
