/* The kernel that copies scattered memory, as its host sees it. */
#ifndef WEFT_KERNELS_CUDA_TILES_H
#define WEFT_KERNELS_CUDA_TILES_H

#include <stdint.h>

/* Each of that many threads has four 16-byte loads in flight. */
enum { WEFT_GPU_TILE_BYTES = 16 << 10, WEFT_GPU_TILE_THREADS = 256 };

struct weft_gpu_tile {
    char *to;
    const char *from;
    uint64_t bytes;
};

#ifdef __cplusplus
extern "C" {
#endif

/* For cudaLaunchKernel(). It takes the address of an array of tiles, and a block for each. */
const void *weft_gpu_tiles_kernel(void);

#ifdef __cplusplus
}
#endif

#endif
