/* Device memory and pinned memory, and sharing the first between processes by the legacy calls. */
#include "machine/space.h"
#include "runtime/capture.h"

#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

/* Takes over the caller's use of the backing. */
static cudaError_t map_whole(void **pointer, enum mapping_kind kind, struct backing *backing) {
    uintptr_t start = space_reserve(backing->label->size, 0);
    if (!start) {
        backing_drop(backing);
        return cudaErrorMemoryAllocation;
    }
    uint64_t own = device_bit(current_device);
    space_map((struct mapping){kind, start, backing->label->size, backing->bytes, backing,
                               backing->label->device, 1, own, own, NULL});
    *pointer = (void *)start;
    return cudaSuccess;
}

static struct mapping *mapping_starting_at(const void *pointer, enum mapping_kind kind) {
    struct mapping *mapping = space_find((uintptr_t)pointer);
    return mapping && mapping->start == (uintptr_t)pointer && mapping->kind == kind ? mapping : NULL;
}

/* Waits for the device's kernels first, as a real free does. */
static cudaError_t find_to_free(const void *pointer, enum mapping_kind kind, struct mapping **mapping) {
    TRY(capture_check_unsafe_call());
    REQUIRE(*mapping = mapping_starting_at(pointer, kind), cudaErrorInvalidValue);
    queue_drain_device(kind == MAPPING_ALLOCATED ? (*mapping)->device : current_device, true);
    REQUIRE(*mapping = mapping_starting_at(pointer, kind), cudaErrorInvalidValue);
    return cudaSuccess;
}

cudaError_t cudaMalloc(void **devPtr, size_t size) {
    ENTER_RUNTIME();
    TRY(capture_check_unsafe_call());
    *devPtr = NULL;
    if (size == 0) return cudaSuccess;
    struct backing *backing = backing_create((struct label){.size = size, .device = current_device});
    REQUIRE(backing, cudaErrorMemoryAllocation);
    return report(map_whole(devPtr, MAPPING_ALLOCATED, backing));
}

cudaError_t cudaFree(void *devPtr) {
    ENTER_RUNTIME();
    if (!devPtr) return cudaSuccess;
    struct mapping *mapping;
    TRY(find_to_free(devPtr, MAPPING_ALLOCATED, &mapping));
    mapping->backing->label->freed = settings.strict;
    space_unmap(mapping);
    return cudaSuccess;
}

static bool replace_pages(uintptr_t start, size_t size, int protection) {
    return mmap((void *)start, size, protection, MAP_FIXED | MAP_PRIVATE | MAP_ANONYMOUS, -1, 0) !=
           MAP_FAILED;
}

cudaError_t cudaHostAlloc(void **pHost, size_t size, unsigned flags) {
    (void)flags; /* with unified addresses, all pinned memory is mapped and portable */
    ENTER_RUNTIME();
    TRY(capture_check_unsafe_call());
    *pHost = NULL;
    if (size == 0) return cudaSuccess;
    uintptr_t start = space_reserve(size, 0);
    REQUIRE(start, cudaErrorMemoryAllocation);
    if (!replace_pages(start, size, PROT_READ | PROT_WRITE)) {
        space_unreserve(start);
        return report(cudaErrorMemoryAllocation);
    }
    *pHost = memset((void *)start, GARBAGE, size < PAGE_BYTES ? size : PAGE_BYTES);
    space_map((struct mapping){MAPPING_PINNED, start, size, *pHost, NULL, current_device, 1, UINT64_MAX,
                               UINT64_MAX, NULL});
    return cudaSuccess;
}

cudaError_t cudaMallocHost(void **ptr, size_t size) {
    return cudaHostAlloc(ptr, size, cudaHostAllocDefault);
}

cudaError_t cudaFreeHost(void *ptr) {
    ENTER_RUNTIME();
    if (!ptr) return cudaSuccess;
    struct mapping *mapping;
    TRY(find_to_free(ptr, MAPPING_PINNED, &mapping));
    if (!replace_pages(mapping->start, mapping->size, PROT_NONE)) give_up("cannot free pinned memory");
    space_unmap(mapping);
    return cudaSuccess;
}

cudaError_t cudaHostGetDevicePointer(void **pDevice, void *pHost, unsigned flags) {
    ENTER_RUNTIME();
    const struct mapping *mapping = space_find((uintptr_t)pHost);
    REQUIRE(flags == 0 && mapping && mapping->kind == MAPPING_PINNED, cudaErrorInvalidValue);
    *pDevice = pHost;
    return cudaSuccess;
}

cudaError_t cudaPointerGetAttributes(struct cudaPointerAttributes *attributes, const void *ptr) {
    ENTER_RUNTIME();
    const struct mapping *mapping = space_find((uintptr_t)ptr);
    bool on_device = mapping && mapping->kind != MAPPING_PINNED;
    *attributes = (struct cudaPointerAttributes){
        .type = on_device ? cudaMemoryTypeDevice
                : mapping ? cudaMemoryTypeHost
                          : cudaMemoryTypeUnregistered,
        .device = mapping ? mapping->device : cudaInvalidDeviceId,
        .devicePointer = mapping && mapping_admits(mapping, current_device, false) ? (void *)ptr : NULL,
        .hostPointer = on_device ? NULL : (void *)ptr,
    };
    return cudaSuccess;
}

cudaError_t cudaIpcGetMemHandle(cudaIpcMemHandle_t *handle, void *devPtr) {
    ENTER_RUNTIME();
    REQUIRE(settings.legacy_ipc, cudaErrorNotSupported);
    const struct mapping *mapping = space_find((uintptr_t)devPtr);
    REQUIRE(mapping && mapping->kind == MAPPING_ALLOCATED, cudaErrorInvalidValue);
    struct locator ours = backing_locate(mapping->backing);
    *handle = (cudaIpcMemHandle_t){0};
    memcpy(handle, &ours, sizeof ours);
    return cudaSuccess;
}

static struct mapping *find_opened(ino_t inode) {
    for (size_t i = 0; i < SPACE_BYTES / PAGE_BYTES; i++) {
        struct mapping *mapping = pages[i].mapping;
        if (mapping && mapping->kind == MAPPING_IPC && mapping->backing->inode == inode &&
            mapping->readers == device_bit(current_device))
            return mapping;
    }
    return NULL;
}

static cudaError_t open_exported(void **pointer, const struct locator *locator) {
    struct backing *backing = backing_open(locator);
    if (!backing) return cudaErrorInvalidResourceHandle;
    if (settings.peer_access || backing->label->device == current_device)
        return map_whole(pointer, MAPPING_IPC, backing);
    backing_drop(backing);
    return cudaErrorPeerAccessUnsupported;
}

cudaError_t cudaIpcOpenMemHandle(void **devPtr, cudaIpcMemHandle_t handle, unsigned flags) {
    ENTER_RUNTIME();
    struct locator theirs;
    memcpy(&theirs, &handle, sizeof theirs);
    REQUIRE(settings.legacy_ipc, cudaErrorNotSupported);
    REQUIRE(flags == cudaIpcMemLazyEnablePeerAccess, cudaErrorInvalidValue);
    REQUIRE(theirs.process != getpid(), cudaErrorDeviceUninitialized);
    TRY(capture_check_unsafe_call());
    struct mapping *mapping = find_opened(theirs.inode);
    if (!mapping) return report(open_exported(devPtr, &theirs));
    mapping->opened++;
    *devPtr = (void *)mapping->start;
    return cudaSuccess;
}

cudaError_t cudaIpcCloseMemHandle(void *devPtr) {
    ENTER_RUNTIME();
    struct mapping *mapping;
    TRY(find_to_free(devPtr, MAPPING_IPC, &mapping));
    if (--mapping->opened == 0) space_unmap(mapping);
    return cudaSuccess;
}
