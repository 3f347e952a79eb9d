/* The calls that only CUDA's driver has. Weft does not link it, but gets them from the runtime. */
#ifndef WEFT_EXECUTOR_CUDA_DRIVER_H
#define WEFT_EXECUTOR_CUDA_DRIVER_H

#include <cuda.h>
#include <stdbool.h>

/* clang-format off */
#define WEFT_DRIVER_CALLS(X)                                                                         \
    X(cuCtxGetCurrent) X(cuCtxSetCurrent) X(cuDeviceGet) X(cuDeviceGetAttribute)                     \
    X(cuMemGetAllocationGranularity) X(cuMemCreate) X(cuMemRelease) X(cuMemAddressReserve)           \
    X(cuMemAddressFree) X(cuMemMap) X(cuMemUnmap) X(cuMemSetAccess) X(cuMemGetAddressRange)          \
    X(cuMemRetainAllocationHandle) X(cuMemGetAllocationPropertiesFromHandle)                         \
    X(cuMemExportToShareableHandle) X(cuMemImportFromShareableHandle)                                \
    X(cuMemGetHandleForAddressRange)                                                                 \
    X(cuMulticastCreate) X(cuMulticastAddDevice) X(cuMulticastBindAddr) X(cuMulticastUnbind)
/* clang-format on */

#define WEFT_DECLARE_CALL(name) __typeof__(&(name)) name; /* NOLINT(bugprone-macro-parentheses) */

struct weft_driver {
    WEFT_DRIVER_CALLS(WEFT_DECLARE_CALL)
};

/* Filled by the first weft_cuda_visit(), and not to be used before one has succeeded. */
extern struct weft_driver weft_driver;

CUdevice weft_driver_device(int ordinal);
bool weft_device_has(int ordinal, CUdevice_attribute feature);

#endif
