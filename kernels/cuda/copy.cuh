/* A move's operands on one run of memory, and their copy, shared among a block's threads. A run is never
 * longer than a slot, so 32 bits count its bytes. */
#ifndef WEFT_KERNELS_CUDA_COPY_CUH
#define WEFT_KERNELS_CUDA_COPY_CUH

#include "kernels/cuda/ports.cuh"

/* The arrays are in shared memory. No pointer is `restrict`, since peers write what they point to. */
struct Operands {
    char *const *pointers; /* the sources, and then the destinations, which may be NULL */
    const uint8_t *forms;
    int nsources, nends;
    int result;
    int misalignment; /* 0 if all pointers are multiples of 16; else a multiple of 4 if they are */
};

template <class W> DEVICE unsigned copy_words(const Operands &operands, unsigned done, unsigned bytes) {
    constexpr int in_flight = 8; /* a loan is read across NVLink, which is far */
    const W *source = (const W *)(operands.pointers[0] + done);
    unsigned count = (bytes - done) / sizeof(W);
    for (unsigned first = threadIdx.x; first < count; first += in_flight * blockDim.x) {
        W words[in_flight] = {}; /* left unset, they would hold their registers through the whole kernel */
#pragma unroll
        for (int i = 0; i < in_flight; i++)
            if (first + i * blockDim.x < count) words[i] = source[first + i * blockDim.x];
#pragma unroll 1
        for (int end = 1; end < operands.nends; end++) {
            W *destination = (W *)(operands.pointers[end] + done);
            if (!operands.pointers[end] || destination == source) continue;
#pragma unroll
            for (int i = 0; i < in_flight; i++)
                if (first + i * blockDim.x < count) destination[first + i * blockDim.x] = words[i];
        }
    }
    return done + count * sizeof(W);
}

DEVICE void copy(const Operands &operands, unsigned bytes) {
    unsigned done = operands.misalignment == 0 ? copy_words<uint4>(operands, 0, bytes) : 0;
    if (operands.misalignment % 4 == 0) done = copy_words<uint32_t>(operands, done, bytes);
    copy_words<uint8_t>(operands, done, bytes);
}

#endif
