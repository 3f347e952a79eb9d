#include "small_gpu.h"

#include "cuda/double/machine/dma.h"

static _Alignas(4096) char memory[SMALL_GPU_BYTES];

char *small_gpu_memory(void) {
    return memory;
}

static bool is_device_memory(uintptr_t address) {
    return address - (uintptr_t)memory < sizeof memory;
}

static bool range_of_dmabuf(int fd, struct dma_range *range) {
    *range = (struct dma_range){(uintptr_t)memory, sizeof memory};
    return fd == SMALL_GPU_DMABUF;
}

static bool pin(uintptr_t start, size_t size, struct dma_span *span) {
    *span = (struct dma_span){(char *)start, size, .device = SMALL_GPU_ORDINAL};
    return is_device_memory(start) && is_device_memory(start + size - 1);
}

static void unpin(const struct dma_span *span) {
    (void)span;
}

__attribute__((visibility("default")))
const struct dma cuda_double_dma = {is_device_memory, range_of_dmabuf, pin, unpin};
