/* Devices and their contexts, as the driver shows them. A device's record stands for its context. */
#include "driver/driver.h"

CUresult cuCtxGetCurrent(CUcontext *pctx) {
    *pctx = has_context() ? (CUcontext)&devices[current_device] : NULL;
    return CUDA_SUCCESS;
}

CUresult cuCtxSetCurrent(CUcontext ctx) {
    current_device = ctx ? (int)((__typeof__(&devices[0]))ctx - devices) : 0;
    context_is_bound = ctx != NULL;
    return CUDA_SUCCESS;
}

CUresult cuDeviceGet(CUdevice *device, int ordinal) {
    *device = ordinal;
    return device_exists(ordinal) ? CUDA_SUCCESS : CUDA_ERROR_INVALID_DEVICE;
}

CUresult cuDeviceGetAttribute(int *pi, CUdevice_attribute attrib, CUdevice dev) {
    EXPECT(device_exists(dev), CUDA_ERROR_INVALID_DEVICE);
    switch (attrib) {
    case CU_DEVICE_ATTRIBUTE_VIRTUAL_MEMORY_MANAGEMENT_SUPPORTED:
    case CU_DEVICE_ATTRIBUTE_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR_SUPPORTED: *pi = settings.vmm; break;
    case CU_DEVICE_ATTRIBUTE_HANDLE_TYPE_FABRIC_SUPPORTED:
        *pi = settings.vmm && settings.fabric != FABRIC_OFF;
        break;
    case CU_DEVICE_ATTRIBUTE_MULTICAST_SUPPORTED: *pi = settings.multicast; break;
    case CU_DEVICE_ATTRIBUTE_DMA_BUF_SUPPORTED: *pi = settings.dmabuf; break;
    case CU_DEVICE_ATTRIBUTE_GPU_DIRECT_RDMA_WITH_CUDA_VMM_SUPPORTED:
        *pi = settings.rdma && settings.vmm;
        break;
    default: return (CUresult)cudaDeviceGetAttribute(pi, (enum cudaDeviceAttr)attrib, dev);
    }
    return CUDA_SUCCESS;
}
