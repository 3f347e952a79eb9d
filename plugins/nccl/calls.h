/* The calls that libnccl.so.2 serves. unsupported.h has those that it only refuses. The build gives each one
 * a second name, with a p in front. */
#ifndef WEFT_NCCL_CALLS_H
#define WEFT_NCCL_CALLS_H

#include <weft/weft.h>

/* NOLINTBEGIN(readability-redundant-declaration, readability-inconsistent-*): a test repeats NVIDIA's so */

typedef struct CUstream_st *cudaStream_t;

/* ---- Since before 2.28 ---- */

WEFT_API ncclResult_t ncclGetVersion(int *version);
WEFT_API const char *ncclGetErrorString(ncclResult_t result);
WEFT_API const char *ncclGetLastError(ncclComm_t comm);
WEFT_API ncclResult_t ncclCommGetAsyncError(ncclComm_t comm, ncclResult_t *error);
WEFT_API ncclResult_t ncclCommCount(ncclComm_t comm, int *nranks);
WEFT_API ncclResult_t ncclCommUserRank(ncclComm_t comm, int *rank);
WEFT_API ncclResult_t ncclCommCuDevice(ncclComm_t comm, int *device);

WEFT_API ncclResult_t ncclGetUniqueId(ncclUniqueId *id);
WEFT_API ncclResult_t ncclCommInitRank(ncclComm_t *comm, int nranks, ncclUniqueId id, int rank);
WEFT_API ncclResult_t ncclCommInitRankConfig(ncclComm_t *comm, int nranks, ncclUniqueId id, int rank,
                                             ncclConfig_t *config);
WEFT_API ncclResult_t ncclCommInitRankScalable(ncclComm_t *comm, int nranks, int rank, int nids,
                                               ncclUniqueId *ids, ncclConfig_t *config);
WEFT_API ncclResult_t ncclCommInitAll(ncclComm_t *comms, int nranks, const int *devices);
WEFT_API ncclResult_t ncclCommSplit(ncclComm_t comm, int color, int key, ncclComm_t *child,
                                    ncclConfig_t *config);
WEFT_API ncclResult_t ncclCommShrink(ncclComm_t comm, int *excluded, int count, ncclComm_t *child,
                                     ncclConfig_t *config, int flags);
WEFT_API ncclResult_t ncclCommRevoke(ncclComm_t comm, int flags);
WEFT_API ncclResult_t ncclCommFinalize(ncclComm_t comm);
WEFT_API ncclResult_t ncclCommDestroy(ncclComm_t comm);
WEFT_API ncclResult_t ncclCommAbort(ncclComm_t comm);

WEFT_API ncclResult_t ncclMemAlloc(void **pointer, size_t bytes);
WEFT_API ncclResult_t ncclMemFree(void *pointer);
WEFT_API ncclResult_t ncclCommRegister(ncclComm_t comm, void *buffer, size_t bytes, void **handle);
WEFT_API ncclResult_t ncclCommDeregister(ncclComm_t comm, void *handle);
WEFT_API ncclResult_t ncclCommWindowRegister(ncclComm_t comm, void *buffer, size_t bytes,
                                             ncclWindow_t *window, int flags);
WEFT_API ncclResult_t ncclCommWindowDeregister(ncclComm_t comm, ncclWindow_t window);

WEFT_API ncclResult_t ncclRedOpCreatePreMulSum(ncclRedOp_t *op, void *scalar, ncclDataType_t type,
                                               ncclScalarResidence_t residence, ncclComm_t comm);
WEFT_API ncclResult_t ncclRedOpDestroy(ncclRedOp_t op, ncclComm_t comm);

WEFT_API ncclResult_t ncclAllReduce(const void *input, void *output, size_t count, ncclDataType_t type,
                                    ncclRedOp_t op, ncclComm_t comm, cudaStream_t stream);
WEFT_API ncclResult_t ncclReduce(const void *input, void *output, size_t count, ncclDataType_t type,
                                 ncclRedOp_t op, int root, ncclComm_t comm, cudaStream_t stream);
WEFT_API ncclResult_t ncclReduceScatter(const void *input, void *output, size_t count, ncclDataType_t type,
                                        ncclRedOp_t op, ncclComm_t comm, cudaStream_t stream);
WEFT_API ncclResult_t ncclBroadcast(const void *input, void *output, size_t count, ncclDataType_t type,
                                    int root, ncclComm_t comm, cudaStream_t stream);
WEFT_API ncclResult_t ncclBcast(void *buffer, size_t count, ncclDataType_t type, int root, ncclComm_t comm,
                                cudaStream_t stream);
WEFT_API ncclResult_t ncclAllGather(const void *input, void *output, size_t count, ncclDataType_t type,
                                    ncclComm_t comm, cudaStream_t stream);
WEFT_API ncclResult_t ncclAlltoAll(const void *input, void *output, size_t count, ncclDataType_t type,
                                   ncclComm_t comm, cudaStream_t stream);
WEFT_API ncclResult_t ncclGather(const void *input, void *output, size_t count, ncclDataType_t type, int root,
                                 ncclComm_t comm, cudaStream_t stream);
WEFT_API ncclResult_t ncclScatter(const void *input, void *output, size_t count, ncclDataType_t type,
                                  int root, ncclComm_t comm, cudaStream_t stream);
WEFT_API ncclResult_t ncclSend(const void *input, size_t count, ncclDataType_t type, int peer,
                               ncclComm_t comm, cudaStream_t stream);
WEFT_API ncclResult_t ncclRecv(void *output, size_t count, ncclDataType_t type, int peer, ncclComm_t comm,
                               cudaStream_t stream);

WEFT_API ncclResult_t ncclGroupStart(void);
WEFT_API ncclResult_t ncclGroupEnd(void);

/* ---- Since 2.29. These conditions hold unless an older header of NVIDIA's has given the types. ---- */

#if !defined(NCCL_VERSION_CODE) || NCCL_VERSION_CODE >= 22907
WEFT_API ncclResult_t ncclCommGetUniqueId(ncclComm_t comm, ncclUniqueId *id);
WEFT_API ncclResult_t ncclCommGrow(ncclComm_t comm, int nranks, const ncclUniqueId *id, int rank,
                                   ncclComm_t *grown, ncclConfig_t *config);
WEFT_API ncclResult_t ncclWinGetUserPtr(ncclComm_t comm, ncclWindow_t window, void **buffer);
WEFT_API ncclResult_t ncclCommMemStats(ncclComm_t comm, ncclCommMemStat_t which, uint64_t *value);
#endif

/* ---- Since 2.31 and 2.32 ---- */

#if !defined(NCCL_VERSION_CODE) || NCCL_VERSION_CODE >= 23203
WEFT_API ncclResult_t ncclAllReduceConfig(const void *input, void *output, size_t count, ncclDataType_t type,
                                          ncclRedOp_t op, ncclComm_t comm, cudaStream_t stream,
                                          const ncclCollConfig_t *config);
WEFT_API ncclResult_t ncclReduceConfig(const void *input, void *output, size_t count, ncclDataType_t type,
                                       ncclRedOp_t op, int root, ncclComm_t comm, cudaStream_t stream,
                                       const ncclCollConfig_t *config);
WEFT_API ncclResult_t ncclReduceScatterConfig(const void *input, void *output, size_t count,
                                              ncclDataType_t type, ncclRedOp_t op, ncclComm_t comm,
                                              cudaStream_t stream, const ncclCollConfig_t *config);
WEFT_API ncclResult_t ncclBroadcastConfig(const void *input, void *output, size_t count, ncclDataType_t type,
                                          int root, ncclComm_t comm, cudaStream_t stream,
                                          const ncclCollConfig_t *config);
WEFT_API ncclResult_t ncclAllGatherConfig(const void *input, void *output, size_t count, ncclDataType_t type,
                                          ncclComm_t comm, cudaStream_t stream,
                                          const ncclCollConfig_t *config);
WEFT_API ncclResult_t ncclAlltoAllConfig(const void *input, void *output, size_t count, ncclDataType_t type,
                                         ncclComm_t comm, cudaStream_t stream,
                                         const ncclCollConfig_t *config);
WEFT_API ncclResult_t ncclGatherConfig(const void *input, void *output, size_t count, ncclDataType_t type,
                                       int root, ncclComm_t comm, cudaStream_t stream,
                                       const ncclCollConfig_t *config);
WEFT_API ncclResult_t ncclScatterConfig(const void *input, void *output, size_t count, ncclDataType_t type,
                                        int root, ncclComm_t comm, cudaStream_t stream,
                                        const ncclCollConfig_t *config);
WEFT_API ncclResult_t ncclSetEncryption(const ncclEncryptionConfig_t *config);
#endif

/* ---- Not in nccl.h: the device API's questions, and what is left of an old call ---- */

#ifndef NCCL_VERSION_CODE
WEFT_API ncclResult_t ncclCommQueryProperties(ncclComm_t comm, ncclCommProperties_t *properties);
WEFT_API ncclTeam_t ncclTeamWorld(ncclComm_t comm);
WEFT_API ncclTeam_t ncclTeamRail(ncclComm_t comm);
WEFT_API ncclTeam_t ncclTeamLsa(ncclComm_t comm);
WEFT_API ncclTeam_t ncclTeamCft(ncclComm_t comm, int mode);
WEFT_API ncclTeam_t ncclTeamCftMultimem(ncclComm_t comm);
WEFT_API int ncclTeamRankToWorld(ncclComm_t comm, ncclTeam_t team, int rank);
WEFT_API int ncclTeamRankToLsa(ncclComm_t comm, ncclTeam_t team, int rank);
WEFT_API void ncclResetDebugInit(void);
WEFT_API void ncclResetDebugInitInternal(void);
#endif

/* NOLINTEND(readability-redundant-declaration, readability-inconsistent-*) */

#endif
