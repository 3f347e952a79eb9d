/* The driver's calls for virtual memory, which a program gets through the runtime. */
#include "machine/space.h"
#include "runtime/entry.h"

#include <cuda.h>
#include <fcntl.h>
#include <string.h>

#define EXPECT(condition, error)        \
    do {                                \
        if (!(condition)) return error; \
    } while (0)

/* The errors that entering gives have the same numbers in both interfaces. */
#define ENTER_VMM()                                                                \
    __attribute__((cleanup(runtime_leave))) cudaError_t entered = runtime_enter(); \
    EXPECT(entered == cudaSuccess, (CUresult)entered);                             \
    EXPECT(settings.vmm, CUDA_ERROR_NOT_SUPPORTED)

static bool is_whole_pages(size_t size) {
    return size > 0 && size % PAGE_BYTES == 0;
}

static CUresult check_location(const CUmemLocation *location) {
    EXPECT(location->type == CU_MEM_LOCATION_TYPE_DEVICE, CUDA_ERROR_NOT_SUPPORTED);
    return device_exists(location->id) ? CUDA_SUCCESS : CUDA_ERROR_INVALID_DEVICE;
}

static CUresult get_granularity(size_t *granularity, const CUmemAllocationProp *properties,
                                CUmemAllocationGranularity_flags option) {
    (void)option;
    ENTER_VMM();
    *granularity = PAGE_BYTES;
    return check_location(&properties->location);
}

static CUresult create(CUmemGenericAllocationHandle *handle, size_t size,
                       const CUmemAllocationProp *properties, unsigned long long flags) {
    ENTER_VMM();
    EXPECT(is_whole_pages(size) && !flags && properties->type == CU_MEM_ALLOCATION_TYPE_PINNED,
           CUDA_ERROR_INVALID_VALUE);
    EXPECT(!(properties->requestedHandleTypes & ~CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR),
           CUDA_ERROR_NOT_SUPPORTED);
    EXPECT(check_location(&properties->location) == CUDA_SUCCESS, check_location(&properties->location));
    struct backing *backing = backing_create(size, properties->location.id);
    EXPECT(backing, CUDA_ERROR_OUT_OF_MEMORY);
    backing->exportable = properties->requestedHandleTypes != CU_MEM_HANDLE_TYPE_NONE;
    *handle = (uintptr_t)backing;
    return CUDA_SUCCESS;
}

static CUresult release(CUmemGenericAllocationHandle handle) {
    ENTER_VMM();
    EXPECT(backing_find(handle), CUDA_ERROR_INVALID_VALUE);
    backing_drop(backing_find(handle));
    return CUDA_SUCCESS;
}

static CUresult reserve(CUdeviceptr *start, size_t size, size_t alignment, CUdeviceptr hint,
                        unsigned long long flags) {
    (void)hint;
    ENTER_VMM();
    EXPECT(is_whole_pages(size) && !flags && !(alignment & (alignment - 1)), CUDA_ERROR_INVALID_VALUE);
    *start = space_reserve(size, alignment);
    return *start ? CUDA_SUCCESS : CUDA_ERROR_OUT_OF_MEMORY;
}

/* Whether the range is whole pages of one reservation, none of them mapped. */
static bool is_vacant(CUdeviceptr start, size_t size) {
    if (start % PAGE_BYTES || !is_whole_pages(size)) return false;
    for (size_t offset = 0; offset < size; offset += PAGE_BYTES) {
        const struct page *page = space_page(start + offset);
        if (!page || page->mapping || !page->reservation || page->reservation > start) return false;
    }
    return true;
}

static CUresult unreserve(CUdeviceptr start, size_t size) {
    ENTER_VMM();
    EXPECT(is_vacant(start, size) && space_page(start)->reservation == start, CUDA_ERROR_INVALID_VALUE);
    EXPECT(!space_page(start + size) || space_page(start + size)->reservation != start,
           CUDA_ERROR_INVALID_VALUE);
    space_unreserve(start);
    return CUDA_SUCCESS;
}

static CUresult map(CUdeviceptr start, size_t size, size_t offset, CUmemGenericAllocationHandle handle,
                    unsigned long long flags) {
    ENTER_VMM();
    struct backing *backing = backing_find(handle);
    EXPECT(backing && !flags && is_vacant(start, size), CUDA_ERROR_INVALID_VALUE);
    EXPECT(offset == 0 && size == backing->size, CUDA_ERROR_NOT_SUPPORTED);
    backing->users++;
    space_map((struct mapping){MAPPING_VMM, start, size, backing->bytes, backing, backing->device, 1, 0, 0});
    return CUDA_SUCCESS;
}

static bool is_whole_mappings(CUdeviceptr start, size_t size) {
    CUdeviceptr at = start;
    while (at - start < size) {
        const struct mapping *mapping = space_find(at);
        if (!mapping || mapping->kind != MAPPING_VMM || mapping->start != at) return false;
        at += mapping->size;
    }
    return size > 0 && at - start == size;
}

static CUresult unmap(CUdeviceptr start, size_t size) {
    ENTER_VMM();
    EXPECT(is_whole_mappings(start, size), CUDA_ERROR_INVALID_VALUE);
    for (CUdeviceptr at = start; at < start + size; at += PAGE_BYTES)
        if (space_find(at)) space_unmap(space_find(at));
    return CUDA_SUCCESS;
}

static CUresult grant(struct mapping *mapping, const CUmemAccessDesc *access) {
    EXPECT(check_location(&access->location) == CUDA_SUCCESS, check_location(&access->location));
    EXPECT(settings.peer_access || access->location.id == mapping->device, CUDA_ERROR_INVALID_DEVICE);
    uint64_t bit = device_bit(access->location.id);
    mapping->readers = (mapping->readers & ~bit) | (access->flags != CU_MEM_ACCESS_FLAGS_PROT_NONE ? bit : 0);
    mapping->writers =
        (mapping->writers & ~bit) | (access->flags == CU_MEM_ACCESS_FLAGS_PROT_READWRITE ? bit : 0);
    return CUDA_SUCCESS;
}

static CUresult set_access(CUdeviceptr start, size_t size, const CUmemAccessDesc *accesses, size_t count) {
    ENTER_VMM();
    EXPECT(is_whole_mappings(start, size), CUDA_ERROR_INVALID_VALUE);
    CUresult result = CUDA_SUCCESS;
    for (CUdeviceptr at = start; at < start + size; at += space_find(at)->size)
        for (size_t i = 0; i < count && result == CUDA_SUCCESS; i++)
            result = grant(space_find(at), &accesses[i]);
    return result;
}

static CUresult export_handle(void *shareable, CUmemGenericAllocationHandle handle,
                              CUmemAllocationHandleType type, unsigned long long flags) {
    ENTER_VMM();
    const struct backing *backing = backing_find(handle);
    EXPECT(type == CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR, CUDA_ERROR_NOT_SUPPORTED);
    EXPECT(backing && backing->exportable && !flags, CUDA_ERROR_INVALID_VALUE);
    *(int *)shareable = fcntl(backing->fd, F_DUPFD_CLOEXEC, 0);
    return *(int *)shareable >= 0 ? CUDA_SUCCESS : CUDA_ERROR_OPERATING_SYSTEM;
}

static CUresult import_handle(CUmemGenericAllocationHandle *handle, void *shareable,
                              CUmemAllocationHandleType type) {
    ENTER_VMM();
    EXPECT(type == CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR, CUDA_ERROR_NOT_SUPPORTED);
    *handle = (uintptr_t)backing_adopt(fcntl((int)(intptr_t)shareable, F_DUPFD_CLOEXEC, 0));
    return *handle ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE;
}

static CUresult get_address_range(CUdeviceptr *start, size_t *size, CUdeviceptr address) {
    __attribute__((cleanup(runtime_leave))) cudaError_t entered = runtime_enter();
    EXPECT(entered == cudaSuccess, (CUresult)entered);
    const struct mapping *mapping = space_find(address);
    EXPECT(mapping, CUDA_ERROR_NOT_FOUND);
    if (start) *start = mapping->start;
    if (size) *size = mapping->size;
    return CUDA_SUCCESS;
}

/* A device's record stands for its context, and every thread has one. */
static CUresult get_context(CUcontext *context) {
    *context = (CUcontext)&devices[current_device];
    return CUDA_SUCCESS;
}

static CUresult set_context(CUcontext context) {
    current_device = context ? (int)((__typeof__(&devices[0]))context - devices) : 0;
    return CUDA_SUCCESS;
}

static CUresult get_device(CUdevice *device, int ordinal) {
    *device = ordinal;
    return device_exists(ordinal) ? CUDA_SUCCESS : CUDA_ERROR_INVALID_DEVICE;
}

static CUresult get_attribute(int *value, CUdevice_attribute attribute, CUdevice device) {
    EXPECT(device_exists(device), CUDA_ERROR_INVALID_DEVICE);
    switch (attribute) {
    case CU_DEVICE_ATTRIBUTE_VIRTUAL_MEMORY_MANAGEMENT_SUPPORTED:
    case CU_DEVICE_ATTRIBUTE_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR_SUPPORTED: *value = settings.vmm; break;
    case CU_DEVICE_ATTRIBUTE_HANDLE_TYPE_FABRIC_SUPPORTED:
    case CU_DEVICE_ATTRIBUTE_MULTICAST_SUPPORTED:
    case CU_DEVICE_ATTRIBUTE_DMA_BUF_SUPPORTED:
    case CU_DEVICE_ATTRIBUTE_GPU_DIRECT_RDMA_WITH_CUDA_VMM_SUPPORTED: *value = 0; break;
    default: return (CUresult)cudaDeviceGetAttribute(value, (enum cudaDeviceAttr)attribute, device);
    }
    return CUDA_SUCCESS;
}

/* Does not compile unless the function has the type that CUDA declares for the name. */
#define ENTRY(name, function) \
    { #name, _Generic(function, __typeof__(&(name)) : (void *)(function)) }

static const struct {
    const char *name;
    void *function;
} entries[] = {
    ENTRY(cuMemGetAllocationGranularity, get_granularity),
    ENTRY(cuMemCreate, create),
    ENTRY(cuMemRelease, release),
    ENTRY(cuMemAddressReserve, reserve),
    ENTRY(cuMemAddressFree, unreserve),
    ENTRY(cuMemMap, map),
    ENTRY(cuMemUnmap, unmap),
    ENTRY(cuMemSetAccess, set_access),
    ENTRY(cuMemExportToShareableHandle, export_handle),
    ENTRY(cuMemImportFromShareableHandle, import_handle),
    ENTRY(cuMemGetAddressRange, get_address_range),
    ENTRY(cuCtxGetCurrent, get_context),
    ENTRY(cuCtxSetCurrent, set_context),
    ENTRY(cuDeviceGet, get_device),
    ENTRY(cuDeviceGetAttribute, get_attribute),
};

cudaError_t cudaGetDriverEntryPointByVersion(const char *symbol, void **funcPtr, unsigned cudaVersion,
                                             unsigned long long flags,
                                             enum cudaDriverEntryPointQueryResult *driverStatus) {
    (void)flags;
    TRY(runtime_start());
    REQUIRE(cudaVersion <= CUDART_VERSION, cudaErrorInvalidValue);
    *funcPtr = NULL;
    for (size_t i = 0; i < sizeof entries / sizeof *entries; i++)
        if (strcmp(entries[i].name, symbol) == 0) *funcPtr = entries[i].function;
    if (driverStatus)
        *driverStatus = *funcPtr ? cudaDriverEntryPointSuccess : cudaDriverEntryPointSymbolNotFound;
    return cudaSuccess;
}
