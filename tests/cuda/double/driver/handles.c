/* Handles of physical memory: making, sharing and releasing them. */
#include "driver/driver.h"

#include <fcntl.h>
#include <string.h>

enum { DESCRIPTOR = CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR, FABRIC = CU_MEM_HANDLE_TYPE_FABRIC };

CUresult handle_check_types(unsigned long long types) {
    EXPECT(!(types & ~(unsigned long long)(DESCRIPTOR | FABRIC)), CUDA_ERROR_NOT_SUPPORTED);
    if (!(types & FABRIC) || settings.fabric == FABRIC_ON) return CUDA_SUCCESS;
    return settings.fabric == FABRIC_DENIED ? CUDA_ERROR_NOT_PERMITTED : CUDA_ERROR_NOT_SUPPORTED;
}

static CUresult check_one_type(unsigned type) {
    EXPECT(type == DESCRIPTOR || type == FABRIC, CUDA_ERROR_NOT_SUPPORTED);
    return handle_check_types(type);
}

/* Gives the caller's use of the backing to the program. */
static CUresult hand_out(CUmemGenericAllocationHandle *handle, struct backing *backing) {
    backing->handles++;
    *handle = (uintptr_t)backing;
    return CUDA_SUCCESS;
}

CUresult handle_create(CUmemGenericAllocationHandle *handle, struct label label) {
    struct backing *backing = backing_create(label);
    return backing ? hand_out(handle, backing) : CUDA_ERROR_OUT_OF_MEMORY;
}

CUresult cuMemGetAllocationGranularity(size_t *granularity, const CUmemAllocationProp *prop,
                                       CUmemAllocationGranularity_flags option) {
    (void)option;
    ENTER_VMM();
    *granularity = PAGE_BYTES;
    return check_location(&prop->location);
}

CUresult cuMemCreate(CUmemGenericAllocationHandle *handle, size_t size, const CUmemAllocationProp *prop,
                     unsigned long long flags) {
    ENTER_VMM();
    EXPECT(is_whole_pages(size) && !flags && prop->type == CU_MEM_ALLOCATION_TYPE_PINNED,
           CUDA_ERROR_INVALID_VALUE);
    PASS(handle_check_types(prop->requestedHandleTypes));
    PASS(check_location(&prop->location));
    return handle_create(handle, (struct label){.size = size,
                                                .device = prop->location.id,
                                                .handle_types = prop->requestedHandleTypes,
                                                .rdma_capable = prop->allocFlags.gpuDirectRDMACapable});
}

CUresult cuMemRetainAllocationHandle(CUmemGenericAllocationHandle *handle, void *addr) {
    ENTER_VMM();
    const struct mapping *mapping = space_find((uintptr_t)addr);
    EXPECT(mapping && mapping->kind == MAPPING_VMM, CUDA_ERROR_INVALID_VALUE);
    mapping->backing->users++;
    return hand_out(handle, mapping->backing);
}

CUresult cuMemRelease(CUmemGenericAllocationHandle handle) {
    ENTER_VMM();
    struct backing *backing = backing_find(handle);
    EXPECT(backing, CUDA_ERROR_INVALID_VALUE);
    backing->handles--;
    backing_drop(backing);
    return CUDA_SUCCESS;
}

CUresult cuMemGetAllocationPropertiesFromHandle(CUmemAllocationProp *prop,
                                                CUmemGenericAllocationHandle handle) {
    ENTER_VMM();
    const struct backing *backing = backing_find(handle);
    EXPECT(backing && !backing->multicast, CUDA_ERROR_INVALID_VALUE);
    *prop = (CUmemAllocationProp){.type = CU_MEM_ALLOCATION_TYPE_PINNED,
                                  .requestedHandleTypes = backing->label->handle_types,
                                  .location = {CU_MEM_LOCATION_TYPE_DEVICE, backing->label->device},
                                  .allocFlags.gpuDirectRDMACapable = backing->label->rdma_capable};
    return CUDA_SUCCESS;
}

CUresult cuMemExportToShareableHandle(void *shareableHandle, CUmemGenericAllocationHandle handle,
                                      CUmemAllocationHandleType handleType, unsigned long long flags) {
    ENTER_VMM();
    PASS(check_one_type(handleType));
    const struct backing *backing = backing_find(handle);
    EXPECT(backing && !backing->imported && backing->label->handle_types & handleType && !flags,
           CUDA_ERROR_INVALID_VALUE);
    if (handleType == CU_MEM_HANDLE_TYPE_FABRIC) {
        struct locator locator = backing_locate(backing);
        memcpy(memset(shareableHandle, GARBAGE, sizeof(CUmemFabricHandle)), &locator, sizeof locator);
        return CUDA_SUCCESS;
    }
    *(int *)shareableHandle = fcntl(backing->fd, F_DUPFD_CLOEXEC, 0);
    return *(int *)shareableHandle >= 0 ? CUDA_SUCCESS : CUDA_ERROR_OPERATING_SYSTEM;
}

/* The last bytes are checked, for a program that sends fewer than all. */
static struct backing *open_fabric_handle(const CUmemFabricHandle *handle) {
    struct locator locator;
    memcpy(&locator, handle, sizeof locator);
    return handle->data[sizeof handle->data - 1] == GARBAGE ? backing_open(&locator) : NULL;
}

CUresult cuMemImportFromShareableHandle(CUmemGenericAllocationHandle *handle, void *osHandle,
                                        CUmemAllocationHandleType shHandleType) {
    ENTER_VMM();
    PASS(check_one_type(shHandleType));
    struct backing *backing = shHandleType == CU_MEM_HANDLE_TYPE_FABRIC
                                  ? open_fabric_handle(osHandle)
                                  : backing_adopt(fcntl((int)(intptr_t)osHandle, F_DUPFD_CLOEXEC, 0));
    return backing ? hand_out(handle, backing) : CUDA_ERROR_INVALID_VALUE;
}
