/* The values, sizes and offsets that the ABI consists of. This is compiled twice, once on NVIDIA's header.
 * There it also repeats Weft's prototypes, so one that differs does not compile. */
#include "facts.h"

#ifdef FROM_NVIDIAS_HEADER
#include <nccl.h>
#if NCCL_VERSION_CODE >= 23203
#include <nccl_device/host.h>
#endif

#include "nccl/calls.h"
#define FACTS nvidias_facts
#define VERSION NCCL_VERSION_CODE
#define NAMED(nccls, wefts) \
    { #nccls, (long long)(nccls) }
#else
#include "nccl/abi.h"
#define FACTS wefts_facts
#define VERSION INT_MAX
#define NAMED(nccls, wefts) \
    { #nccls, (long long)(wefts) }
#endif

#define FACT(value) \
    { #value, (long long)(value) }
#define FIELD(type, field)                                                         \
    {"the offset of " #field " in " #type, offsetof(type, field)}, {               \
        "the size of " #field " in " #type, sizeof(__typeof__(((type *)0)->field)) \
    }
#define HEAD(type) FIELD(type, size), FIELD(type, magic), FIELD(type, version)

const struct fact FACTS[] = {
    FACT(sizeof(ncclUniqueId)),
    FACT(_Alignof(ncclUniqueId)),
    FACT(sizeof(ncclResult_t)),
    FACT(sizeof(ncclDataType_t)),
    FACT(sizeof(ncclRedOp_t)),
    FACT(sizeof(ncclScalarResidence_t)),

    FACT(ncclSuccess),
    FACT(ncclUnhandledCudaError),
    FACT(ncclSystemError),
    FACT(ncclInternalError),
    FACT(ncclInvalidArgument),
    FACT(ncclInvalidUsage),
    FACT(ncclRemoteError),
    FACT(ncclInProgress),

    NAMED(ncclInt8, WEFT_INT8),
    NAMED(ncclUint8, WEFT_UINT8),
    NAMED(ncclInt32, WEFT_INT32),
    NAMED(ncclUint32, WEFT_UINT32),
    NAMED(ncclInt64, WEFT_INT64),
    NAMED(ncclUint64, WEFT_UINT64),
    NAMED(ncclFloat16, WEFT_FLOAT16),
    NAMED(ncclFloat32, WEFT_FLOAT32),
    NAMED(ncclFloat64, WEFT_FLOAT64),
    NAMED(ncclBfloat16, WEFT_BFLOAT16),
    NAMED(ncclSum, WEFT_SUM),
    NAMED(ncclProd, WEFT_PROD),
    NAMED(ncclMax, WEFT_MAX),
    NAMED(ncclMin, WEFT_MIN),
    NAMED(ncclAvg, WEFT_AVG),
    NAMED(ncclMaxRedOp, WEFT_LAST_CREATED_OP),
    NAMED(ncclScalarDevice, WEFT_SCALAR_DEFERRED),
    NAMED(ncclScalarHostImmediate, WEFT_SCALAR_IMMEDIATE),
    NAMED(ncclFloat8e4m3, WEFT_FLOAT8_E4M3),
    NAMED(ncclFloat8e5m2, WEFT_FLOAT8_E5M2),
    NAMED(ncclNumTypes, WEFT_FLOAT8_E5M2 + 1),

    FACT(NCCL_CONFIG_UNDEF_INT),
    FACT(NCCL_SPLIT_NOCOLOR),
    FACT(NCCL_SHRINK_DEFAULT),
    FACT(NCCL_SHRINK_ABORT),
    FACT(NCCL_REVOKE_DEFAULT),
    HEAD(ncclConfig_t),
    FIELD(ncclConfig_t, blocking),
    FIELD(ncclConfig_t, commName),

#if VERSION >= 22907
    FACT(ncclStatGpuMemSuspend),
    FACT(ncclStatGpuMemSuspended),
    FACT(ncclStatGpuMemPersist),
    FACT(ncclStatGpuMemTotal),
#endif
#if VERSION >= 23000
    FACT(ncclTimeout),
#endif
#if VERSION >= 23203
    HEAD(ncclCollConfig_t),
    FIELD(ncclCollConfig_t, algSelection),
    FIELD(ncclCollConfig_t, forceAlgSelection),
    FIELD(ncclCollConfig_t, launchCompletionEvent),
    HEAD(ncclEncryptionConfig_t),
    FIELD(ncclEncryptionConfig_t, mode),
    FACT(NCCL_ENCRYPTION_MODE_NONE),
    HEAD(ncclCommProperties_t),
    FIELD(ncclCommProperties_t, rank),
    FIELD(ncclCommProperties_t, nRanks),
    FIELD(ncclCommProperties_t, cudaDev),
    FIELD(ncclCommProperties_t, nvmlDev),
    FIELD(ncclCommProperties_t, nLsaTeams),
    FACT(sizeof(ncclTeam_t)),
    FIELD(ncclTeam_t, nRanks),
    FIELD(ncclTeam_t, rank),
    FIELD(ncclTeam_t, stride),
#endif
    {0},
};

#ifdef FROM_NVIDIAS_HEADER
unsigned nvidias_magic(void) {
    ncclConfig_t config = NCCL_CONFIG_INITIALIZER;
    return config.magic;
}
#endif
