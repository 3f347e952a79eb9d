/* Making multicast objects, and binding memory to them. */
#include "machine/multicast.h"
#include "driver/driver.h"

/* Far above the minimum, so that a program cannot take one for the other. */
#define RECOMMENDED_BYTES ((size_t)512 << 20)

#define ENTER_MULTICAST() \
    ENTER_VMM();          \
    EXPECT(settings.multicast, CUDA_ERROR_NOT_SUPPORTED)

static const struct backing *find_object(CUmemGenericAllocationHandle handle) {
    const struct backing *object = backing_find(handle);
    return object && object->multicast ? object : NULL;
}

static bool is_pages_of(const struct backing *backing, size_t offset, size_t size) {
    size_t whole = backing->label->size;
    return is_whole_pages(size) && offset % PAGE_BYTES == 0 && size <= whole && offset <= whole - size;
}

CUresult cuMulticastGetGranularity(size_t *granularity, const CUmulticastObjectProp *prop,
                                   CUmulticastGranularity_flags option) {
    ENTER_MULTICAST();
    EXPECT(prop && !prop->flags && option <= CU_MULTICAST_GRANULARITY_RECOMMENDED, CUDA_ERROR_INVALID_VALUE);
    *granularity = option == CU_MULTICAST_GRANULARITY_MINIMUM ? PAGE_BYTES : RECOMMENDED_BYTES;
    return CUDA_SUCCESS;
}

CUresult cuMulticastCreate(CUmemGenericAllocationHandle *mcHandle, const CUmulticastObjectProp *prop) {
    ENTER_MULTICAST();
    EXPECT(is_whole_pages(prop->size) && !prop->flags, CUDA_ERROR_INVALID_VALUE);
    EXPECT(prop->numDevices >= 2 && prop->numDevices <= MOST_DEVICES, CUDA_ERROR_INVALID_VALUE);
    PASS(handle_check_types(prop->handleTypes));
    return handle_create(mcHandle, (struct label){.size = prop->size,
                                                  .device = current_device,
                                                  .members = (int)prop->numDevices,
                                                  .handle_types = (unsigned)prop->handleTypes});
}

CUresult cuMulticastAddDevice(CUmemGenericAllocationHandle mcHandle, CUdevice dev) {
    ENTER_MULTICAST();
    const struct backing *object = find_object(mcHandle);
    EXPECT(device_exists(dev), CUDA_ERROR_INVALID_DEVICE);
    return object && multicast_add(object->multicast, dev) ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE;
}

static CUresult bind(const struct backing *object, size_t offset, struct backing *memory,
                     size_t memory_offset, size_t size) {
    EXPECT(object && memory && !memory->multicast, CUDA_ERROR_INVALID_VALUE);
    multicast_demand_team(object->multicast, "binding");
    EXPECT(is_pages_of(object, offset, size) && is_pages_of(memory, memory_offset, size),
           CUDA_ERROR_INVALID_VALUE);
    EXPECT(memory->label->handle_types || !object->label->handle_types, CUDA_ERROR_INVALID_VALUE);
    EXPECT(multicast_team(object->multicast) & device_bit(memory->label->device), CUDA_ERROR_INVALID_DEVICE);
    EXPECT(!switch_fails(SWITCH_BIND, memory->label->device), CUDA_ERROR_ILLEGAL_STATE);
    EXPECT(multicast_bind(object->multicast, offset, memory, memory_offset, size), CUDA_ERROR_INVALID_VALUE);
    return CUDA_SUCCESS;
}

CUresult cuMulticastBindMem(CUmemGenericAllocationHandle mcHandle, size_t mcOffset,
                            CUmemGenericAllocationHandle memHandle, size_t memOffset, size_t size,
                            unsigned long long flags) {
    ENTER_MULTICAST();
    EXPECT(!flags, CUDA_ERROR_INVALID_VALUE);
    return bind(find_object(mcHandle), mcOffset, backing_find(memHandle), memOffset, size);
}

CUresult cuMulticastBindAddr(CUmemGenericAllocationHandle mcHandle, size_t mcOffset, CUdeviceptr memptr,
                             size_t size, unsigned long long flags) {
    ENTER_MULTICAST();
    const struct mapping *mapping = space_find(memptr);
    EXPECT(mapping && mapping->kind == MAPPING_VMM && !flags, CUDA_ERROR_INVALID_VALUE);
    return bind(find_object(mcHandle), mcOffset, mapping->backing, memptr - mapping->start, size);
}

CUresult cuMulticastUnbind(CUmemGenericAllocationHandle mcHandle, CUdevice dev, size_t mcOffset,
                           size_t size) {
    ENTER_MULTICAST();
    const struct backing *object = find_object(mcHandle);
    EXPECT(object && is_pages_of(object, mcOffset, size), CUDA_ERROR_INVALID_VALUE);
    EXPECT(device_exists(dev), CUDA_ERROR_INVALID_DEVICE);
    if (!multicast_unbind(object->multicast, dev, mcOffset, size))
        give_up("cuMulticastUnbind is undefined for a range that the device has not bound as such");
    return CUDA_SUCCESS;
}
