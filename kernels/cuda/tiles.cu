/* Copies a tile with each block. No block waits for anything, so any number of them may be resident. */
#include "kernels/cuda/tiles.h"

/* Returns how many bytes were whole words. */
template <class Word> static __device__ __forceinline__ unsigned copy_words(const weft_gpu_tile &tile) {
    constexpr unsigned in_flight = 4;
    const Word *from = (const Word *)tile.from;
    Word *to = (Word *)tile.to;
    unsigned count = (unsigned)tile.bytes / sizeof(Word), at = threadIdx.x;
    for (; at + (in_flight - 1) * blockDim.x < count; at += in_flight * blockDim.x) {
        Word words[in_flight];
#pragma unroll
        for (unsigned i = 0; i < in_flight; i++) words[i] = from[at + i * blockDim.x];
#pragma unroll
        for (unsigned i = 0; i < in_flight; i++) to[at + i * blockDim.x] = words[i];
    }
#pragma unroll 1
    for (; at < count; at += blockDim.x) to[at] = from[at];
    return count * sizeof(Word);
}

extern "C" __global__ void weft_tiles(const weft_gpu_tile *tiles) {
    /* The list is in the host's memory, which is far. */
    __shared__ weft_gpu_tile shared;
    if (threadIdx.x == 0) shared = tiles[blockIdx.x];
    __syncthreads();
    weft_gpu_tile tile = shared;
    uint64_t both = (uint64_t)tile.to | (uint64_t)tile.from;
    unsigned done = both % 16 == 0  ? copy_words<uint4>(tile)
                    : both % 4 == 0 ? copy_words<unsigned>(tile)
                                    : copy_words<char>(tile);
    if (done + threadIdx.x < tile.bytes) tile.to[done + threadIdx.x] = tile.from[done + threadIdx.x];
}

const void *weft_gpu_tiles_kernel(void) {
    return (const void *)weft_tiles;
}
