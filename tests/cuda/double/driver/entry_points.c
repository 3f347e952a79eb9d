/* How a program finds the driver's calls. */
#include "driver/driver.h"

#include <cudaTypedefs.h>
#include <string.h>

/* Does not compile unless CUDA declares the call, with this type, for that version. */
#define ENTRY(name, since) \
    { #name, since, _Generic(name, PFN_##name##_v##since : (void *)(name)) }

static const struct entry {
    const char *name;
    unsigned since;
    void *function;
} entries[] = {
    ENTRY(cuCtxGetCurrent, 4000),
    ENTRY(cuCtxSetCurrent, 4000),
    ENTRY(cuDeviceGet, 2000),
    ENTRY(cuDeviceGetAttribute, 2000),
    ENTRY(cuMemAddressFree, 10020),
    ENTRY(cuMemAddressReserve, 10020),
    ENTRY(cuMemCreate, 10020),
    ENTRY(cuMemExportToShareableHandle, 10020),
    ENTRY(cuMemGetAddressRange, 3020),
    ENTRY(cuMemGetAllocationGranularity, 10020),
    ENTRY(cuMemGetAllocationPropertiesFromHandle, 10020),
    ENTRY(cuMemGetHandleForAddressRange, 11070),
    ENTRY(cuMemImportFromShareableHandle, 10020),
    ENTRY(cuMemMap, 10020),
    ENTRY(cuMemRelease, 10020),
    ENTRY(cuMemRetainAllocationHandle, 11000),
    ENTRY(cuMemSetAccess, 10020),
    ENTRY(cuMemUnmap, 10020),
    ENTRY(cuMulticastAddDevice, 12010),
    ENTRY(cuMulticastBindAddr, 12010),
    ENTRY(cuMulticastBindMem, 12010),
    ENTRY(cuMulticastCreate, 12010),
    ENTRY(cuMulticastGetGranularity, 12010),
    ENTRY(cuMulticastUnbind, 12010),
};

static enum cudaDriverEntryPointQueryResult find(const char *name, unsigned version, void **function) {
    *function = NULL;
    for (const struct entry *entry = entries; entry < entries + sizeof entries / sizeof *entries; entry++) {
        if (strcmp(entry->name, name) != 0) continue;
        if (version < entry->since) return cudaDriverEntryPointVersionNotSufficent;
        *function = entry->function;
        return cudaDriverEntryPointSuccess;
    }
    return cudaDriverEntryPointSymbolNotFound;
}

cudaError_t cudaGetDriverEntryPointByVersion(const char *symbol, void **funcPtr, unsigned cudaVersion,
                                             unsigned long long flags,
                                             enum cudaDriverEntryPointQueryResult *driverStatus) {
    (void)flags;
    TRY(runtime_start());
    REQUIRE(cudaVersion <= CUDART_VERSION, cudaErrorInvalidValue);
    enum cudaDriverEntryPointQueryResult status = find(symbol, cudaVersion, funcPtr);
    if (driverStatus) *driverStatus = status;
    return cudaSuccess;
}
