#include "executor/cuda/virtual.h"

#include "base/process.h"
#include "channel/memory.h"
#include "channel/passing.h"

#define BY_DESCRIPTOR CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR
#define BY_FABRIC CU_MEM_HANDLE_TYPE_FABRIC

/* ---- Memory ---- */

static CUresult create_handle(int device, unsigned types, size_t *bytes,
                              CUmemGenericAllocationHandle *handle) {
    CUmemAllocationProp kind = {CU_MEM_ALLOCATION_TYPE_PINNED, types,
                                .location = {CU_MEM_LOCATION_TYPE_DEVICE, device}};
    kind.allocFlags.gpuDirectRDMACapable =
        weft_device_has(device, CU_DEVICE_ATTRIBUTE_GPU_DIRECT_RDMA_WITH_CUDA_VMM_SUPPORTED);
    size_t grain = 0;
    CUresult result =
        weft_driver.cuMemGetAllocationGranularity(&grain, &kind, CU_MEM_ALLOC_GRANULARITY_MINIMUM);
    if (result != CUDA_SUCCESS) return result;
    if (*bytes > SIZE_MAX - grain) return CUDA_ERROR_OUT_OF_MEMORY;
    *bytes = (*bytes + grain - 1) / grain * grain;
    return weft_driver.cuMemCreate(handle, *bytes, &kind, 0);
}

static weft_status_t map_and_keep(int device, CUmemGenericAllocationHandle handle, size_t bytes,
                                  struct weft_virtual *memory) {
    weft_status_t status = weft_virtual_map(device, handle, bytes, memory);
    if (status == WEFT_OK)
        memory->handle = handle;
    else
        weft_driver.cuMemRelease(handle);
    return status;
}

weft_status_t weft_virtual_create(int device, size_t bytes, bool for_fabric, struct weft_virtual *memory) {
    CUmemGenericAllocationHandle handle = 0;
    CUresult result = CUDA_ERROR_NOT_SUPPORTED;
    if (for_fabric && weft_device_has(device, CU_DEVICE_ATTRIBUTE_HANDLE_TYPE_FABRIC_SUPPORTED))
        result = create_handle(device, BY_DESCRIPTOR | BY_FABRIC, &bytes, &handle);
    if (result != CUDA_SUCCESS) result = create_handle(device, BY_DESCRIPTOR, &bytes, &handle);
    if (result != CUDA_SUCCESS) return weft_driver_status(result, "allocate memory");
    return map_and_keep(device, handle, bytes, memory);
}

weft_status_t weft_virtual_map(int device, CUmemGenericAllocationHandle handle, size_t bytes,
                               struct weft_virtual *memory) {
    CUmemAccessDesc access = {{CU_MEM_LOCATION_TYPE_DEVICE, device}, CU_MEM_ACCESS_FLAGS_PROT_READWRITE};
    CUdeviceptr start = 0;
    CUresult result = weft_driver.cuMemAddressReserve(&start, bytes, 0, 0, 0);
    if (result != CUDA_SUCCESS) return weft_driver_status(result, "reserve addresses");
    result = weft_driver.cuMemMap(start, bytes, 0, handle, 0);
    if (result == CUDA_SUCCESS &&
        (result = weft_driver.cuMemSetAccess(start, bytes, &access, 1)) != CUDA_SUCCESS)
        weft_driver.cuMemUnmap(start, bytes);
    if (result == CUDA_SUCCESS)
        *memory = (struct weft_virtual){(char *)start, .bytes = bytes};
    else
        weft_driver.cuMemAddressFree(start, bytes);
    return weft_driver_status(result, "map memory");
}

void weft_virtual_unmap(struct weft_virtual *memory) {
    if (!memory->start) return;
    weft_driver.cuMemUnmap((CUdeviceptr)memory->start, memory->bytes);
    weft_driver.cuMemAddressFree((CUdeviceptr)memory->start, memory->bytes);
    if (memory->handle) weft_driver.cuMemRelease(memory->handle);
    *memory = (struct weft_virtual){0};
}

weft_status_t weft_virtual_try_fabric(int device) {
    CUmemGenericAllocationHandle handle = 0, again = 0;
    struct weft_ticket ticket;
    size_t bytes = 1;
    weft_status_t status = weft_driver_status(create_handle(device, BY_FABRIC, &bytes, &handle),
                                              "allocate memory for the fabric");
    if (status != WEFT_OK) return status;
    status = weft_ticket_for_handle(handle, BY_FABRIC, bytes, &ticket);
    if (status == WEFT_OK) status = weft_ticket_redeem(&ticket, (struct weft_issuer){0}, &again);
    if (status == WEFT_OK) weft_driver.cuMemRelease(again);
    weft_driver.cuMemRelease(handle);
    return status;
}

/* ---- Tickets ---- */

static weft_status_t export_descriptor(CUmemGenericAllocationHandle handle, uint64_t *key) {
    int fd = -1;
    CUresult result = weft_driver.cuMemExportToShareableHandle(&fd, handle, BY_DESCRIPTOR, 0);
    if (result != CUDA_SUCCESS) return weft_driver_status(result, "export memory");
    fd = weft_fd_adopt(fd);
    return fd >= 0 ? weft_memory_offer(fd, key)
                   : weft_fail_errno("a GPU's memory cannot be offered to peers");
}

weft_status_t weft_ticket_for_handle(CUmemGenericAllocationHandle handle, unsigned types, size_t bytes,
                                     struct weft_ticket *ticket) {
    weft_status_t status = WEFT_OK;
    *ticket = (struct weft_ticket){bytes, .has_fabric = (types & BY_FABRIC) != 0};
    if (!(types & (BY_DESCRIPTOR | BY_FABRIC)))
        status = weft_fail(WEFT_INVALID_USAGE, "the memory was created with no shareable handle type");
    if (ticket->has_fabric)
        status = weft_driver_status(
            weft_driver.cuMemExportToShareableHandle(&ticket->fabric, handle, BY_FABRIC, 0),
            "export memory to the fabric");
    if (status == WEFT_OK && (types & BY_DESCRIPTOR)) status = export_descriptor(handle, &ticket->key);
    if (status != WEFT_OK) *ticket = (struct weft_ticket){0};
    return status;
}

weft_status_t weft_ticket_for_address(const void *address, bool for_fabric, struct weft_ticket *ticket,
                                      char **start) {
    CUmemGenericAllocationHandle handle = 0;
    CUmemAllocationProp kind = {0};
    CUdeviceptr base = 0;
    size_t bytes = 0;
    if (weft_driver.cuMemRetainAllocationHandle(&handle, (void *)address) != CUDA_SUCCESS)
        return weft_fail(WEFT_INVALID_USAGE, "the memory is not from weft_mem_alloc_on() or cuMemCreate()");
    CUresult result = weft_driver.cuMemGetAllocationPropertiesFromHandle(&kind, handle);
    if (result == CUDA_SUCCESS)
        result = weft_driver.cuMemGetAddressRange(&base, &bytes, (CUdeviceptr)address);
    unsigned types = kind.requestedHandleTypes;
    if (!for_fabric && (types & BY_DESCRIPTOR)) types = BY_DESCRIPTOR;
    weft_status_t status = result == CUDA_SUCCESS ? weft_ticket_for_handle(handle, types, bytes, ticket)
                                                  : weft_driver_status(result, "describe memory");
    weft_driver.cuMemRelease(handle);
    *start = (char *)base;
    return status;
}

void weft_ticket_withdraw(struct weft_ticket *ticket) {
    if (ticket->key) weft_memory_withdraw(ticket->key);
    ticket->key = 0;
}

weft_status_t weft_ticket_redeem(const struct weft_ticket *ticket, struct weft_issuer issuer,
                                 CUmemGenericAllocationHandle *handle) {
    if (!ticket->key || !issuer.is_on_this_node) {
        CUmemFabricHandle fabric = ticket->fabric;
        if (!ticket->has_fabric) return weft_fail(WEFT_SYSTEM_ERROR, "its memory has no fabric handle");
        return weft_driver_status(weft_driver.cuMemImportFromShareableHandle(handle, &fabric, BY_FABRIC),
                                  "import memory from the fabric");
    }
    int fd = -1;
    weft_status_t status = weft_import_memory(issuer.control, issuer.rank, ticket->key, &fd);
    if (status != WEFT_OK) return status;
    CUresult result = weft_driver.cuMemImportFromShareableHandle(handle, (void *)(intptr_t)fd, BY_DESCRIPTOR);
    weft_fd_close(fd);
    return weft_driver_status(result, "import memory");
}

weft_status_t weft_ticket_map(const struct weft_ticket *ticket, struct weft_issuer issuer, int device,
                              struct weft_virtual *memory) {
    CUmemGenericAllocationHandle handle = 0;
    weft_status_t status = weft_ticket_redeem(ticket, issuer, &handle);
    return status == WEFT_OK ? map_and_keep(device, handle, ticket->bytes, memory) : status;
}
