/* Just enough of a GPU for the strict fabric's NICs, so that the plugin's GPU path is tested without CUDA. */
#ifndef TESTS_TRANSPORT_SMALL_GPU_H
#define TESTS_TRANSPORT_SMALL_GPU_H

enum { SMALL_GPU_ORDINAL = 3, SMALL_GPU_BYTES = 1 << 16, SMALL_GPU_DMABUF = 1000 };

/* Its device memory, which the host can read too. */
__attribute__((visibility("default"))) char *small_gpu_memory(void);

#endif
