/* Buffers on a GPU. They are cut from one allocation for each thread, since a free would wait for the kernels
 * of the other ranks on that GPU, which wait for this one. */
#include "cuda/gpu.h"

#include <stdlib.h>

enum { ALIGNMENT = 256 };

static const size_t heap_bytes = 96 * MIB;

bool heaps_are_shareable;

static _Thread_local struct {
    cudaStream_t stream;
    char *start;
    size_t used;
    int open;
} heap;

void expect_cuda(const char *file, int line, const char *call, cudaError_t error) {
    if (error != cudaSuccess) fail_rank(file, line, "%s: %s", call, cudaGetErrorString(error));
}

bool on_gpu(void) {
    return true;
}

int device_for(const struct rank *self) {
    int count = 0;
    void *start = NULL;
    EXPECT_CUDA(cudaGetDeviceCount(&count));
    EXPECT_CUDA(cudaSetDevice(self->rank % count));
    if (heap.start) return self->rank % count;
    EXPECT_CUDA(cudaStreamCreateWithFlags(&heap.stream, cudaStreamNonBlocking));
    if (heaps_are_shareable)
        EXPECT_OK(weft_mem_alloc_on(&start, heap_bytes, WEFT_ON_CURRENT_GPU));
    else
        EXPECT_CUDA(cudaMalloc(&start, heap_bytes));
    heap.start = start;
    return self->rank % count;
}

weft_registration_t register_heap(weft_comm_t comm, bool takes_part) {
    weft_registration_t registration;
    EXPECT_OK(weft_comm_register(comm, heap.start, takes_part ? heap_bytes : 0, &registration));
    return registration;
}

void *own_stream(void) {
    return heap.stream;
}

void wait_for_stream(void) {
    EXPECT_CUDA(cudaStreamSynchronize(heap.stream));
}

void *mirror_open(void *memory, size_t bytes) {
    char *mirror = heap.start + heap.used + (uintptr_t)memory % 16;
    heap.used += (bytes / ALIGNMENT + 2) * ALIGNMENT;
    heap.open++;
    EXPECT(heap.used <= heap_bytes);
    return mirror;
}

void mirror_close(void *mirror) {
    (void)mirror;
    if (--heap.open == 0) heap.used = 0;
}

/* A copy of pageable memory may wait for its stream inside the driver, on staging buffers that the other
 * ranks' threads need before they can launch. So it starts only on an idle stream. */
static void copy(void *to, const void *from, size_t bytes, enum cudaMemcpyKind kind) {
    wait_for_stream();
    EXPECT_CUDA(cudaMemcpyAsync(to, from, bytes, kind, heap.stream));
    wait_for_stream();
}

void mirror_write(void *mirror, const void *memory, size_t bytes) {
    copy(mirror, memory, bytes, cudaMemcpyHostToDevice);
}

void mirror_read(void *memory, const void *mirror, size_t bytes) {
    copy(memory, mirror, bytes, cudaMemcpyDeviceToHost);
}

/* Streams that share a hardware queue could deadlock. Time on a GPU is short, and Weft's account of a hang
 * must come before the bundle's limit on the part. */
#define ON_HARDWARE "WEFT_GPU_BLOCKS=8 CUDA_DEVICE_MAX_CONNECTIONS=32 WEFT_TIMEOUT=15"

/* A double runs each GPU thread by itself, so there are few. */
#define ON_DOUBLE "WEFT_GPU_BLOCKS=8 WEFT_GPU_THREADS=32"

const char *basic_settings(void) {
    if (getenv("TEST_REHEARSAL")) return ON_DOUBLE;
    return getenv("TEST_ON_REAL_GPU") ? ON_HARDWARE
                                      : ON_DOUBLE " WEFT_PLUGIN_PATH=" BUILD_DIRECTORY "/lib/weft";
}
