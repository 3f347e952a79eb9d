/* How a model of a NIC reaches device memory. It finds `cuda_double_dma` with dlsym, and may call it from any
 * thread: none of this is a CUDA call. */
#ifndef DOUBLE_MACHINE_DMA_H
#define DOUBLE_MACHINE_DMA_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

struct dma_range {
    uintptr_t start;
    size_t size;
};

struct dma_span {
    char *bytes;
    size_t size;
    int device;
    struct pin *pin;
};

struct dma {
    bool (*is_device_memory)(uintptr_t address);
    bool (*range_of_dmabuf)(int fd, struct dma_range *range);
    /* Pins as much of the range's start as lies in one mapping. Fails on memory that is not fit for RDMA. */
    bool (*pin)(uintptr_t start, size_t size, struct dma_span *span);
    void (*unpin)(const struct dma_span *span);
};

extern const struct dma cuda_double_dma;

/* For the double itself, under the runtime's lock. The first returns -1 if the range is not fit for RDMA. */
int dma_export(struct dma_range range);
bool dma_is_pinned(uintptr_t mapping_start);

#endif
