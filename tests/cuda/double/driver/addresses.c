/* Virtual addresses: reserving them, mapping handles there, and granting access. */
#include "driver/driver.h"
#include "machine/dma.h"
#include "machine/multicast.h"

#include <unistd.h>

CUresult cuMemAddressReserve(CUdeviceptr *ptr, size_t size, size_t alignment, CUdeviceptr addr,
                             unsigned long long flags) {
    (void)addr;
    ENTER_VMM();
    EXPECT(is_whole_pages(size) && !flags && !(alignment & (alignment - 1)), CUDA_ERROR_INVALID_VALUE);
    *ptr = space_reserve(size, alignment);
    return *ptr ? CUDA_SUCCESS : CUDA_ERROR_OUT_OF_MEMORY;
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

CUresult cuMemAddressFree(CUdeviceptr ptr, size_t size) {
    ENTER_VMM();
    EXPECT(is_vacant(ptr, size) && space_page(ptr)->reservation == ptr, CUDA_ERROR_INVALID_VALUE);
    EXPECT(!space_page(ptr + size) || space_page(ptr + size)->reservation != ptr, CUDA_ERROR_INVALID_VALUE);
    space_unreserve(ptr);
    return CUDA_SUCCESS;
}

CUresult cuMemMap(CUdeviceptr ptr, size_t size, size_t offset, CUmemGenericAllocationHandle handle,
                  unsigned long long flags) {
    ENTER_VMM();
    struct backing *backing = backing_find(handle);
    EXPECT(backing && !flags && is_vacant(ptr, size), CUDA_ERROR_INVALID_VALUE);
    EXPECT(offset == 0 && size == backing->label->size, CUDA_ERROR_NOT_SUPPORTED);
    if (backing->multicast) multicast_demand_team(backing->multicast, "cuMemMap");
    backing->users++;
    space_map((struct mapping){MAPPING_VMM, ptr, size, backing->bytes, backing, backing->label->device,
                               .multicast = backing->multicast});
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

CUresult cuMemUnmap(CUdeviceptr ptr, size_t size) {
    ENTER_VMM();
    EXPECT(is_whole_mappings(ptr, size), CUDA_ERROR_INVALID_VALUE);
    for (CUdeviceptr at = ptr; at < ptr + size; at += PAGE_BYTES)
        if (space_find(at)) space_unmap(space_find(at));
    return CUDA_SUCCESS;
}

static CUresult grant(struct mapping *mapping, const CUmemAccessDesc *access) {
    PASS(check_location(&access->location));
    EXPECT(settings.peer_access || access->location.id == mapping->device, CUDA_ERROR_INVALID_DEVICE);
    uint64_t bit = device_bit(access->location.id);
    EXPECT(!mapping->multicast || multicast_team(mapping->multicast) & bit, CUDA_ERROR_INVALID_DEVICE);
    mapping->readers = (mapping->readers & ~bit) | (access->flags != CU_MEM_ACCESS_FLAGS_PROT_NONE ? bit : 0);
    mapping->writers =
        (mapping->writers & ~bit) | (access->flags == CU_MEM_ACCESS_FLAGS_PROT_READWRITE ? bit : 0);
    return CUDA_SUCCESS;
}

CUresult cuMemSetAccess(CUdeviceptr ptr, size_t size, const CUmemAccessDesc *desc, size_t count) {
    ENTER_VMM();
    EXPECT(is_whole_mappings(ptr, size), CUDA_ERROR_INVALID_VALUE);
    for (CUdeviceptr at = ptr; at < ptr + size; at += space_find(at)->size)
        for (size_t i = 0; i < count; i++) PASS(grant(space_find(at), &desc[i]));
    return CUDA_SUCCESS;
}

CUresult cuMemGetAddressRange(CUdeviceptr *pbase, size_t *psize, CUdeviceptr dptr) {
    ENTER_DRIVER();
    EXPECT(has_context(), CUDA_ERROR_INVALID_CONTEXT);
    const struct mapping *mapping = space_find(dptr);
    EXPECT(mapping, CUDA_ERROR_NOT_FOUND);
    if (pbase) *pbase = mapping->start;
    if (psize) *psize = mapping->size;
    return CUDA_SUCCESS;
}

CUresult cuMemGetHandleForAddressRange(void *handle, CUdeviceptr dptr, size_t size,
                                       CUmemRangeHandleType handleType, unsigned long long flags) {
    ENTER_DRIVER();
    EXPECT(has_context(), CUDA_ERROR_INVALID_CONTEXT);
    EXPECT(settings.dmabuf, CUDA_ERROR_NOT_SUPPORTED);
    EXPECT(handleType == CU_MEM_RANGE_HANDLE_TYPE_DMA_BUF_FD, CUDA_ERROR_INVALID_VALUE);
    EXPECT(!(flags & ~(unsigned long long)CU_MEM_RANGE_FLAG_DMA_BUF_MAPPING_TYPE_PCIE),
           CUDA_ERROR_INVALID_VALUE);
    EXPECT(size > 0 && (dptr | size) % (size_t)getpagesize() == 0, CUDA_ERROR_INVALID_VALUE);
    int fd = dma_export((struct dma_range){dptr, size});
    EXPECT(fd >= 0, CUDA_ERROR_INVALID_VALUE);
    *(int *)handle = fd;
    return CUDA_SUCCESS;
}
