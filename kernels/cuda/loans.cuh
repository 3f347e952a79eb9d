/* Zero-copy: a message names data in a registered buffer, which its receiver reads in place. */
#ifndef WEFT_KERNELS_CUDA_LOANS_CUH
#define WEFT_KERNELS_CUDA_LOANS_CUH

#include "kernels/cuda/ports.cuh"

/* The data as the port's peer sees it, or NULL if it must be copied. */
DEVICE const char *make_loan(const weft_gpu_region *region, const weft_gpu_port &port, const char *data,
                             uint64_t bytes) {
    if (!region || port.borrower < 0 || bytes < WEFT_GPU_LEAST_LOAN_BYTES || bytes <= port.most_small)
        return nullptr;
    if (data < region->start || data + bytes > region->end) return nullptr;
    const char *view = region->views[port.borrower];
    return view ? view + (data - region->start) : nullptr;
}

/* After the block has read a loan, and before it passes anything on. If the data may have changed meanwhile,
 * this waits for the lender's failure to arrive, and returns false. */
DEVICE bool loan_has_held(const weft_gpu_port &port, int peer, Wait &wait) {
    /* The reads of the data come before that of the recall. They are plain, so it takes a sequentially
     * consistent fence, here and at the lender. */
    __threadfence_system();
    if (!load_relaxed(&next_label(port)->recalled)) return true;
    while (wait.pause(peer)) {
    }
    return false;
}

/* A launch that has lent must not end while its peer still reads, unless it tells the peer so. */
DEVICE void settle_loans(const weft_gpu_port &port, int peer, Wait &wait) {
    /* Acquire: the peer's reads come before whatever the stream does next. */
    while (port.borrower >= 0 && load_acquire(port.heard) < port.count) {
        if (wait.pause(peer)) continue;
#pragma unroll
        for (int i = 0; i < WEFT_CHANNEL_ROOM; i++) store_relaxed(&port.labels[i]->recalled, 1);
        __threadfence_system(); /* the recall comes before the program's next writes to the buffer */
        return;
    }
}

#endif
