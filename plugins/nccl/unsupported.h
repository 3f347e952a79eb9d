/* The calls that exist only so that programs load. None reads its arguments, so those are left out. */
#ifndef WEFT_NCCL_UNSUPPORTED_H
#define WEFT_NCCL_UNSUPPORTED_H

#include "abi.h"

/* X(name, reason). Each returns ncclInvalidUsage. */
#define NCCL_REFUSED_CALLS(X)                       \
    X(ncclDevCommCreate, device_api)                \
    X(ncclDevCommDestroy, device_api)               \
    X(ncclGetLsaDevicePointer, device_api)          \
    X(ncclGetPeerDevicePointer, device_api)         \
    X(ncclGetLsaMultimemDevicePointer, device_api)  \
    X(ncclGetMultimemDevicePointer, device_api)     \
    X(ncclGetCftDeviceLeInfo, device_api)           \
    X(ncclGetPeerDeviceLeInfo, device_api)          \
    X(ncclGetMultimemDeviceLeInfo, device_api)      \
    X(ncclLsaBarrierCreateRequirement, device_api)  \
    X(ncclGinBarrierCreateRequirement, device_api)  \
    X(ncclCftBarrierCreateRequirement, device_api)  \
    X(ncclGinInboxA2ACreateRequirement, device_api) \
    X(ncclGinOutboxCreateRequirement, device_api)   \
    X(ncclLLA2ACreateRequirement, device_api)       \
    X(ncclPutSignal, one_sided)                     \
    X(ncclSignal, one_sided)                        \
    X(ncclWaitSignal, one_sided)                    \
    X(ncclCommSuspend, suspension)                  \
    X(ncclCommResume, suspension)                   \
    X(ncclParamBind, parameters)                    \
    X(ncclParamGet, parameters)                     \
    X(ncclParamGetI8, parameters)                   \
    X(ncclParamGetI16, parameters)                  \
    X(ncclParamGetI32, parameters)                  \
    X(ncclParamGetI64, parameters)                  \
    X(ncclParamGetU8, parameters)                   \
    X(ncclParamGetU16, parameters)                  \
    X(ncclParamGetU32, parameters)                  \
    X(ncclParamGetU64, parameters)                  \
    X(ncclParamGetStr, parameters)                  \
    X(ncclParamGetParameter, parameters)            \
    X(ncclParamGetAllParameterKeys, parameters)

#define NCCL_DECLARE_REFUSED(name, reason) WEFT_API ncclResult_t name(void);
NCCL_REFUSED_CALLS(NCCL_DECLARE_REFUSED)

/* This one also ends a group, which runs nothing. */
WEFT_API ncclResult_t ncclGroupSimulateEnd(void);

/* These have no result code, and only leave the message. */
WEFT_API int ncclLLA2ACalcSlots(void);
WEFT_API void ncclParamDumpAll(void);

#endif
