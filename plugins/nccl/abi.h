/* The part of NCCL 2.28's binary interface that libnccl.so.2 serves. docs/nccl.md gives the behaviour.
 *
 * Handles, ids, types and operators are Weft's own, whose layouts and values are NCCL's, so most calls only
 * pass their arguments on. */
#ifndef WEFT_NCCL_ABI_H
#define WEFT_NCCL_ABI_H

#include <limits.h>
#include <weft/weft.h>

enum { NCCL_REPORTED_VERSION = 22809, NCCL_UNSET = INT_MIN };
#define NCCL_CONFIG_MAGIC 0xcafebeefU

typedef enum {
    ncclSuccess = 0,
    ncclUnhandledCudaError = 1,
    ncclSystemError = 2,
    ncclInternalError = 3,
    ncclInvalidArgument = 4,
    ncclInvalidUsage = 5,
    ncclRemoteError = 6,
    ncclInProgress = 7,
} ncclResult_t;

/* How every version of ncclConfig_t begins. The fields that follow are hints for GPUs. */
struct nccl_config {
    size_t size;
    unsigned magic;
    unsigned version;
    int blocking;
};

WEFT_API ncclResult_t ncclGetVersion(int *version);
WEFT_API const char *ncclGetErrorString(ncclResult_t result);
WEFT_API const char *ncclGetLastError(weft_comm_t comm);

WEFT_API ncclResult_t ncclGetUniqueId(weft_unique_id_t *id);
WEFT_API ncclResult_t ncclCommInitRank(weft_comm_t *comm, int nranks, weft_unique_id_t id, int rank);
WEFT_API ncclResult_t ncclCommInitRankConfig(weft_comm_t *comm, int nranks, weft_unique_id_t id, int rank,
                                             const struct nccl_config *config);
WEFT_API ncclResult_t ncclCommInitAll(weft_comm_t *comms, int nranks, const int *devices);
WEFT_API ncclResult_t ncclCommSplit(weft_comm_t comm, int color, int key, weft_comm_t *child,
                                    const struct nccl_config *config);
WEFT_API ncclResult_t ncclCommFinalize(weft_comm_t comm);
WEFT_API ncclResult_t ncclCommDestroy(weft_comm_t comm);
WEFT_API ncclResult_t ncclCommAbort(weft_comm_t comm);
WEFT_API ncclResult_t ncclCommCount(weft_comm_t comm, int *nranks);
WEFT_API ncclResult_t ncclCommUserRank(weft_comm_t comm, int *rank);
WEFT_API ncclResult_t ncclCommCuDevice(weft_comm_t comm, int *device);
WEFT_API ncclResult_t ncclCommGetAsyncError(weft_comm_t comm, ncclResult_t *error);

WEFT_API ncclResult_t ncclMemAlloc(void **pointer, size_t bytes);
WEFT_API ncclResult_t ncclMemFree(void *pointer);
WEFT_API ncclResult_t ncclCommRegister(weft_comm_t comm, void *buffer, size_t bytes, void **handle);
WEFT_API ncclResult_t ncclCommDeregister(weft_comm_t comm, void *handle);

WEFT_API ncclResult_t ncclRedOpCreatePreMulSum(weft_op_t *op, void *scalar, weft_type_t type,
                                               weft_scalar_residence_t residence, weft_comm_t comm);
WEFT_API ncclResult_t ncclRedOpDestroy(weft_op_t op, weft_comm_t comm);

WEFT_API ncclResult_t ncclAllReduce(const void *input, void *output, size_t count, weft_type_t type,
                                    weft_op_t op, weft_comm_t comm, void *stream);
WEFT_API ncclResult_t ncclReduce(const void *input, void *output, size_t count, weft_type_t type,
                                 weft_op_t op, int root, weft_comm_t comm, void *stream);
WEFT_API ncclResult_t ncclReduceScatter(const void *input, void *output, size_t count, weft_type_t type,
                                        weft_op_t op, weft_comm_t comm, void *stream);
WEFT_API ncclResult_t ncclBroadcast(const void *input, void *output, size_t count, weft_type_t type, int root,
                                    weft_comm_t comm, void *stream);
WEFT_API ncclResult_t ncclBcast(void *buffer, size_t count, weft_type_t type, int root, weft_comm_t comm,
                                void *stream);
WEFT_API ncclResult_t ncclAllGather(const void *input, void *output, size_t count, weft_type_t type,
                                    weft_comm_t comm, void *stream);
WEFT_API ncclResult_t ncclAlltoAll(const void *input, void *output, size_t count, weft_type_t type,
                                   weft_comm_t comm, void *stream);
WEFT_API ncclResult_t ncclGather(const void *input, void *output, size_t count, weft_type_t type, int root,
                                 weft_comm_t comm, void *stream);
WEFT_API ncclResult_t ncclScatter(const void *input, void *output, size_t count, weft_type_t type, int root,
                                  weft_comm_t comm, void *stream);
WEFT_API ncclResult_t ncclSend(const void *input, size_t count, weft_type_t type, int peer, weft_comm_t comm,
                               void *stream);
WEFT_API ncclResult_t ncclRecv(void *output, size_t count, weft_type_t type, int peer, weft_comm_t comm,
                               void *stream);

WEFT_API ncclResult_t ncclGroupStart(void);
WEFT_API ncclResult_t ncclGroupEnd(void);

#endif
