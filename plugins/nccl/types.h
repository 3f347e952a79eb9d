/* NCCL's types and constants, under its names. Ids, element types and operators are Weft's own, whose layouts
 * and values are NCCL's. */
#ifndef WEFT_NCCL_TYPES_H
#define WEFT_NCCL_TYPES_H

#include <limits.h>
#include <stdbool.h>
#include <stdint.h>
#include <weft/weft.h>

/* Clients take a later version as a promise of one-sided transfers. */
enum { NCCL_REPORTED_VERSION = 22809 };

typedef struct nccl_comm *ncclComm_t;
typedef struct nccl_registration *ncclWindow_t;
typedef weft_unique_id_t ncclUniqueId;
typedef weft_type_t ncclDataType_t;
typedef weft_op_t ncclRedOp_t;
typedef weft_scalar_residence_t ncclScalarResidence_t;

typedef enum {
    ncclSuccess = 0,
    ncclUnhandledCudaError = 1,
    ncclSystemError = 2,
    ncclInternalError = 3,
    ncclInvalidArgument = 4,
    ncclInvalidUsage = 5,
    ncclRemoteError = 6,
    ncclInProgress = 7,
    ncclTimeout = 8, /* never returned: it is newer than the reported version */
} ncclResult_t;

enum {
    NCCL_CONFIG_UNDEF_INT = INT_MIN,
    NCCL_SPLIT_NOCOLOR = WEFT_SPLIT_NO_COLOR,
    NCCL_SHRINK_DEFAULT = 0,
    NCCL_SHRINK_ABORT = 1,
    NCCL_REVOKE_DEFAULT = 0,
    NCCL_ENCRYPTION_MODE_NONE = 0,
};

typedef enum {
    ncclStatGpuMemSuspend = 0,
    ncclStatGpuMemSuspended = 1,
    ncclStatGpuMemPersist = 2,
    ncclStatGpuMemTotal = 3,
} ncclCommMemStat_t;

/* ---- Structs that grow with each version. They end here with the last field that Weft uses. ---- */

#define NCCL_API_MAGIC 0xcafebeefU
#define NCCL_STRUCT_HEAD \
    size_t size;         \
    unsigned magic, version

typedef struct {
    NCCL_STRUCT_HEAD;
    int blocking;
    int cgaClusterSize, minCTAs, maxCTAs;
    const char *netName;
    int splitShare, trafficClass;
    const char *commName;
} ncclConfig_t;

typedef struct {
    NCCL_STRUCT_HEAD;
    void *ext;
    int minCTAs, maxCTAs, nvlsCTAs, cgaClusterSize;
    const char *algSelection;
    int forceAlgSelection, CTAPolicy;
    uint64_t userProfilerTag;
    void *launchCompletionEvent;
} ncclCollConfig_t;

typedef struct {
    NCCL_STRUCT_HEAD;
    int mode;
} ncclEncryptionConfig_t;

typedef struct {
    NCCL_STRUCT_HEAD;
    int rank, nRanks, cudaDev, nvmlDev;
    bool deviceApiSupport, multimemSupport;
    int ginType, nLsaTeams;
} ncclCommProperties_t;

/* ---- Teams ---- */

typedef struct {
    int nRanks, rank, stride;
} ncclTeam_t;

#endif
