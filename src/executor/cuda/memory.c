/* The program's memory on GPUs: Weft's allocations, and the check of a call's pointers. */
#include "executor/cuda/state.h"

#include <stdlib.h>

/* ---- Allocations ---- */

struct allocation {
    struct allocation *next;
    int device, registrations;
    char *start;
    size_t bytes;
    struct weft_virtual virtual; /* none if it is from cudaMalloc() */
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct allocation *allocations;

/* Where the one that holds the address is linked, or else the list's end. */
static struct allocation **find(const void *address) {
    struct allocation **place = &allocations;
    while (*place && (uintptr_t)address - (uintptr_t)(*place)->start >= (*place)->bytes)
        place = &(*place)->next;
    return place;
}

static weft_status_t obtain(struct allocation *made) {
    if (!weft_device_has(made->device, CU_DEVICE_ATTRIBUTE_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR_SUPPORTED))
        return weft_cuda_status(cudaMalloc((void **)&made->start, made->bytes), "allocate memory");
    weft_status_t status = weft_virtual_create(made->device, made->bytes, true, &made->virtual);
    made->start = made->virtual.start;
    return status;
}

weft_status_t weft_gpu_allocate(int device, size_t bytes, void **pointer) {
    struct allocation *made = malloc(sizeof *made);
    if (!made) return weft_fail_memory("an allocation");
    *made = (struct allocation){.device = device, .bytes = bytes};
    struct weft_cuda_visit visit;
    weft_status_t status = weft_cuda_visit(device, &visit);
    if (status == WEFT_OK) status = obtain(made);
    weft_cuda_end_visit(&visit);
    if (status != WEFT_OK) return free(made), status;
    *pointer = made->start;
    pthread_mutex_lock(&lock);
    made->next = allocations;
    allocations = made;
    pthread_mutex_unlock(&lock);
    return WEFT_OK;
}

static weft_status_t release(struct allocation *allocation) {
    struct weft_cuda_visit visit;
    weft_status_t status = weft_cuda_visit(allocation->device, &visit);
    if (status == WEFT_OK && !allocation->virtual.start)
        status = weft_cuda_status(cudaFree(allocation->start), "free memory");
    weft_virtual_unmap(&allocation->virtual);
    weft_cuda_end_visit(&visit);
    free(allocation);
    return status;
}

/* Its addresses would come back with other memory, while peers went on reading the old. */
bool weft_gpu_free(void *pointer, weft_status_t *status) {
    pthread_mutex_lock(&lock);
    struct allocation **place = find(pointer), *allocation = *place;
    bool known = allocation && allocation->start == pointer, frees = known && allocation->registrations == 0;
    if (frees) *place = allocation->next;
    pthread_mutex_unlock(&lock);
    if (known)
        *status = frees ? release(allocation)
                        : weft_fail(WEFT_INVALID_USAGE,
                                    "the memory at %p is still registered; deregister it first", pointer);
    return known;
}

void weft_gpu_count_user(const void *address, int change) {
    pthread_mutex_lock(&lock);
    struct allocation *allocation = *find(address);
    if (allocation) allocation->registrations += change;
    pthread_mutex_unlock(&lock);
}

/* ---- Pointers ---- */

/* As the current GPU sees it. Memory that CUDA will not describe gets the benefit of the doubt. */
static struct cudaPointerAttributes describe(const void *pointer) {
    struct cudaPointerAttributes attributes;
    if (cudaPointerGetAttributes(&attributes, pointer) == cudaSuccess) return attributes;
    cudaGetLastError();
    return (struct cudaPointerAttributes){.type = cudaMemoryTypeManaged};
}

/* The usual case needs no visit. Without a context, asking would create one on the first GPU. */
static bool is_plainly_on(int device, const void *pointer) {
    CUcontext context = NULL;
    if (weft_driver.cuCtxGetCurrent(&context) != CUDA_SUCCESS || !context) return false;
    struct cudaPointerAttributes attributes = describe(pointer);
    return attributes.type == cudaMemoryTypeDevice && attributes.device == device;
}

/* A kernel that touched it would end the process's use of the GPU. */
weft_status_t weft_gpu_check_pointer(const struct weft_gpu_executor *gpu, const char *role,
                                     const void *pointer) {
    if (is_plainly_on(gpu->device, pointer)) return WEFT_OK;
    struct weft_cuda_visit visit;
    struct cudaPointerAttributes attributes = {.type = cudaMemoryTypeManaged};
    if (weft_cuda_visit(gpu->device, &visit) == WEFT_OK) attributes = describe(pointer);
    weft_cuda_end_visit(&visit);
    if (attributes.type == cudaMemoryTypeUnregistered)
        return weft_fail(WEFT_INVALID_ARGUMENT,
                         "the %s (%p) is plain host memory, but the communicator is on a GPU", role, pointer);
    if (attributes.type != cudaMemoryTypeDevice || attributes.device == gpu->device ||
        attributes.devicePointer)
        return WEFT_OK;
    return weft_fail(WEFT_INVALID_ARGUMENT,
                     "the %s (%p) is on GPU %d, which the communicator's GPU %d cannot reach", role, pointer,
                     attributes.device, gpu->device);
}
