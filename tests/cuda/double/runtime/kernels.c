/* Registering, loading and launching kernels. */
#include "runtime/capture.h"
#include "runtime/modules.h"

#include <string.h>

/* What nvcc's stubs call. CUDA declares these only for C++. */
void **__cudaRegisterFatBinary(void *binary);
void __cudaRegisterFatBinaryEnd(void **binary);
void __cudaUnregisterFatBinary(void **binary);
char __cudaInitModule(void **binary);
void __cudaRegisterFunction(void **binary, const char *stub, const char *function, const char *name, ...);
unsigned __cudaPushCallConfiguration(dim3 blocks, dim3 threads, size_t shared, cudaStream_t stream);
cudaError_t __cudaPopCallConfiguration(dim3 *blocks, dim3 *threads, size_t *shared, cudaStream_t *stream);
cudaError_t __cudaGetKernel(cudaKernel_t *kernel, const void *stub);
cudaError_t __cudaLaunchKernel(cudaKernel_t kernel, dim3 blocks, dim3 threads, void **arguments,
                               size_t shared, cudaStream_t stream);

static struct function {
    struct function *next;
    void **binary;
    const void *stub;
    const char *name;
    const struct ptx_kernel *kernel;
    uint64_t loaded_on; /* devices, as bits */
} * functions;

static _Thread_local struct configuration {
    dim3 blocks, threads;
    size_t shared;
    cudaStream_t stream;
} pushed;

void **__cudaRegisterFatBinary(void *binary) {
    return binary;
}

void __cudaRegisterFatBinaryEnd(void **binary) {
    (void)binary;
}

char __cudaInitModule(void **binary) {
    (void)binary;
    return 1;
}

/* The record stays, for kernels that are still queued. */
void __cudaUnregisterFatBinary(void **binary) {
    runtime_lock();
    for (struct function *function = functions; function; function = function->next)
        if (function->binary == binary) function->stub = NULL;
    runtime_unlock();
}

void __cudaRegisterFunction(void **binary, const char *stub, const char *function, const char *name, ...) {
    (void)function;
    runtime_lock();
    struct function *added = zeroed(sizeof *added);
    *added = (struct function){.next = functions, .binary = binary, .stub = stub, .name = strdup(name)};
    functions = added;
    runtime_unlock();
}

/* Loading is lazy, and waits for whatever the device is running. */
static cudaError_t load(const void *stub, struct function **loaded) {
    struct function *function = functions;
    while (function && function->stub != stub) function = function->next;
    if (!function || !stub) return cudaErrorInvalidDeviceFunction;
    if (!function->kernel) function->kernel = modules_find(function->name);
    if (!function->kernel) return cudaErrorNoKernelImageForDevice;
    if (!(function->loaded_on & device_bit(current_device))) queue_drain_device(current_device, false);
    function->loaded_on |= device_bit(current_device);
    *loaded = function;
    return cudaSuccess;
}

cudaError_t cudaFuncGetAttributes(struct cudaFuncAttributes *attr, const void *func) {
    ENTER_RUNTIME();
    struct function *function;
    TRY(load(func, &function));
    *attr = (struct cudaFuncAttributes){.sharedSizeBytes = function->kernel->shared_size,
                                        .maxThreadsPerBlock = (int)function->kernel->most_threads,
                                        .numRegs = 64,
                                        .ptxVersion = 90,
                                        .binaryVersion = 90};
    return cudaSuccess;
}

cudaError_t cudaOccupancyMaxActiveBlocksPerMultiprocessor(int *numBlocks, const void *func, int blockSize,
                                                          size_t dynamicSMemSize) {
    (void)dynamicSMemSize;
    struct cudaFuncAttributes attributes;
    TRY(cudaFuncGetAttributes(&attributes, func));
    *numBlocks = blockSize <= attributes.maxThreadsPerBlock;
    return cudaSuccess;
}

static uint64_t volume(dim3 shape) {
    return (uint64_t)shape.x * shape.y * shape.z;
}

cudaError_t cudaLaunchKernel(const void *func, dim3 gridDim, dim3 blockDim, void **args, size_t sharedMem,
                             cudaStream_t stream) {
    (void)sharedMem; /* the translator refuses kernels that could use it */
    ENTER_RUNTIME();
    struct function *function;
    TRY(load(func, &function));
    TRY(capture_find_stream(stream, &stream));
    const struct ptx_kernel *kernel = function->kernel;
    REQUIRE(stream->device == current_device, cudaErrorInvalidResourceHandle);
    REQUIRE(volume(gridDim) && volume(blockDim) && volume(blockDim) <= kernel->most_threads,
            cudaErrorInvalidValue);
    struct work work = {.kind = WORK_KERNEL,
                        .launch = {kernel, function->name, gridDim, blockDim, current_device},
                        .held = zeroed(kernel->parameters_size),
                        .held_size = kernel->parameters_size};
    for (size_t i = 0; kernel->parameters[i].size; i++)
        memcpy(work.held + kernel->parameters[i].offset, args[i], kernel->parameters[i].size);
    if (!stream->capture) queue_await_room(stream);
    capture_or_push(stream, &work);
    free(work.held);
    return settings.launch_blocking && !stream->capture ? report(task_await(stream->last)) : cudaSuccess;
}

static cudaError_t check_attribute(const cudaLaunchAttribute *attribute) {
    if (attribute->id == cudaLaunchAttributeIgnore) return cudaSuccess;
    if (attribute->id != cudaLaunchAttributeMemSyncDomain) {
        complain("launch attribute %d is not modelled", (int)attribute->id);
        return cudaErrorInvalidValue;
    }
    return attribute->val.memSyncDomain <= cudaLaunchMemSyncDomainRemote ? cudaSuccess
                                                                         : cudaErrorInvalidValue;
}

cudaError_t cudaLaunchKernelExC(const cudaLaunchConfig_t *config, const void *func, void **args) {
    REQUIRE(config && (config->attrs || config->numAttrs == 0), cudaErrorInvalidValue);
    for (unsigned i = 0; i < config->numAttrs; i++) TRY(check_attribute(&config->attrs[i]));
    return cudaLaunchKernel(func, config->gridDim, config->blockDim, args, config->dynamicSmemBytes,
                            config->stream);
}

unsigned __cudaPushCallConfiguration(dim3 blocks, dim3 threads, size_t shared, cudaStream_t stream) {
    pushed = (struct configuration){blocks, threads, shared, stream};
    return 0;
}

cudaError_t __cudaPopCallConfiguration(dim3 *blocks, dim3 *threads, size_t *shared, cudaStream_t *stream) {
    *blocks = pushed.blocks, *threads = pushed.threads, *shared = pushed.shared, *stream = pushed.stream;
    return cudaSuccess;
}

cudaError_t __cudaGetKernel(cudaKernel_t *kernel, const void *stub) {
    *kernel = (cudaKernel_t)stub;
    return cudaSuccess;
}

cudaError_t __cudaLaunchKernel(cudaKernel_t kernel, dim3 blocks, dim3 threads, void **arguments,
                               size_t shared, cudaStream_t stream) {
    return cudaLaunchKernel(kernel, blocks, threads, arguments, shared, stream);
}
