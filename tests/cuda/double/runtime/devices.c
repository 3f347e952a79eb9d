/* What the devices are, and which may reach which. */
#include "machine/space.h"
#include "runtime/entry.h"

#include <string.h>
#include <strings.h>

enum { FIRST_BUS = 0x10, MOST_THREADS = 1024, WARP = 32, SHARED_BYTES = 48 << 10 };

static cudaError_t check_device(int device) {
    TRY(runtime_start());
    return device_exists(device) ? cudaSuccess : cudaErrorInvalidDevice;
}

cudaError_t cudaDriverGetVersion(int *driverVersion) {
    *driverVersion = CUDART_VERSION;
    return cudaSuccess;
}

cudaError_t cudaRuntimeGetVersion(int *runtimeVersion) {
    return cudaDriverGetVersion(runtimeVersion);
}

cudaError_t cudaGetDeviceCount(int *count) {
    TRY(runtime_start());
    *count = settings.devices;
    return cudaSuccess;
}

cudaError_t cudaGetDevice(int *device) {
    TRY(runtime_start());
    *device = current_device;
    return cudaSuccess;
}

cudaError_t cudaSetDevice(int device) {
    TRY(check_device(device));
    current_device = device;
    context_is_bound = true;
    return cudaSuccess;
}

cudaError_t cudaDeviceGetAttribute(int *value, enum cudaDeviceAttr attr, int device) {
    TRY(check_device(device));
    switch (attr) {
    case cudaDevAttrComputeCapabilityMajor: *value = 9; break;
    case cudaDevAttrMultiProcessorCount: *value = settings.resident_blocks; break;
    case cudaDevAttrMaxThreadsPerBlock:
    case cudaDevAttrMaxThreadsPerMultiProcessor: *value = MOST_THREADS; break;
    case cudaDevAttrWarpSize: *value = WARP; break;
    case cudaDevAttrMaxSharedMemoryPerBlock: *value = SHARED_BYTES; break;
    case cudaDevAttrClockRate: *value = 1000000; break;
    case cudaDevAttrMemSyncDomainCount: *value = 4; break;
    case cudaDevAttrPciBusId: *value = FIRST_BUS + device; break;
    case cudaDevAttrMaxBlocksPerMultiprocessor:
    case cudaDevAttrUnifiedAddressing:
    case cudaDevAttrCanMapHostMemory:
    case cudaDevAttrConcurrentKernels: *value = 1; break;
    case cudaDevAttrComputeCapabilityMinor:
    case cudaDevAttrComputeMode:
    case cudaDevAttrPciDeviceId:
    case cudaDevAttrPciDomainId:
    case cudaDevAttrIntegrated:
    case cudaDevAttrManagedMemory:
    case cudaDevAttrPageableMemoryAccess:
    case cudaDevAttrMemoryPoolsSupported: *value = 0; break;
    case cudaDevAttrHostNativeAtomicSupported: *value = settings.c2c; break;
    case cudaDevAttrGPUDirectRDMASupported: *value = settings.rdma; break;
    case cudaDevAttrGPUDirectRDMAWritesOrdering: *value = cudaGPUDirectRDMAWritesOrderingOwner; break;
    default: complain("device attribute %d is not modelled", (int)attr); return report(cudaErrorInvalidValue);
    }
    return cudaSuccess;
}

cudaError_t cudaGetDeviceProperties(struct cudaDeviceProp *prop, int device) {
    TRY(check_device(device));
    *prop = (struct cudaDeviceProp){
        .name = "CUDA double",
        .uuid = {"CUDA double"},
        .major = 9,
        .totalGlobalMem = SPACE_BYTES,
        .sharedMemPerBlock = SHARED_BYTES,
        .warpSize = WARP,
        .maxThreadsPerBlock = MOST_THREADS,
        .maxThreadsPerMultiProcessor = MOST_THREADS,
        .maxBlocksPerMultiProcessor = 1,
        .multiProcessorCount = settings.resident_blocks,
        .pciBusID = FIRST_BUS + device,
        .unifiedAddressing = 1,
        .canMapHostMemory = 1,
        .concurrentKernels = 1,
    };
    prop->uuid.bytes[15] = (char)(device + 1);
    return cudaSuccess;
}

cudaError_t cudaDeviceGetPCIBusId(char *pciBusId, int len, int device) {
    TRY(check_device(device));
    REQUIRE(len > 0 && snprintf(pciBusId, (size_t)len, "0000:%02X:00.0", FIRST_BUS + device) < len,
            cudaErrorInvalidValue);
    return cudaSuccess;
}

cudaError_t cudaDeviceGetByPCIBusId(int *device, const char *pciBusId) {
    TRY(runtime_start());
    for (int i = 0; i < settings.devices; i++) {
        char id[16];
        TRY(cudaDeviceGetPCIBusId(id, sizeof id, i));
        if (strcasecmp(pciBusId, id) != 0 && strcasecmp(pciBusId, id + strlen("0000:")) != 0) continue;
        *device = i;
        return cudaSuccess;
    }
    return report(cudaErrorInvalidDevice);
}

cudaError_t cudaDeviceCanAccessPeer(int *canAccessPeer, int device, int peerDevice) {
    TRY(check_device(device));
    TRY(check_device(peerDevice));
    *canAccessPeer = settings.peer_access && device != peerDevice;
    return cudaSuccess;
}

cudaError_t cudaDeviceEnablePeerAccess(int peerDevice, unsigned flags) {
    ENTER_RUNTIME();
    REQUIRE(flags == 0, cudaErrorInvalidValue);
    REQUIRE(device_exists(peerDevice) && peerDevice != current_device, cudaErrorInvalidDevice);
    REQUIRE(settings.peer_access, cudaErrorPeerAccessUnsupported);
    REQUIRE(!(devices[current_device].peers & device_bit(peerDevice)), cudaErrorPeerAccessAlreadyEnabled);
    devices[current_device].peers |= device_bit(peerDevice);
    return cudaSuccess;
}
