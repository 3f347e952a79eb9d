/* The collectives that take a config of their own. */
#include "config.h"
#include "group.h"

static ncclResult_t check(const char *function, const ncclCollConfig_t *config) {
    return nccl_group_spoil(nccl_check_call_config(function, config));
}

ncclResult_t ncclAllReduceConfig(const void *input, void *output, size_t count, ncclDataType_t type,
                                 ncclRedOp_t op, ncclComm_t comm, cudaStream_t stream,
                                 const ncclCollConfig_t *config) {
    ncclResult_t result = check(__func__, config);
    return result == ncclSuccess ? ncclAllReduce(input, output, count, type, op, comm, stream) : result;
}

ncclResult_t ncclReduceConfig(const void *input, void *output, size_t count, ncclDataType_t type,
                              ncclRedOp_t op, int root, ncclComm_t comm, cudaStream_t stream,
                              const ncclCollConfig_t *config) {
    ncclResult_t result = check(__func__, config);
    return result == ncclSuccess ? ncclReduce(input, output, count, type, op, root, comm, stream) : result;
}

ncclResult_t ncclReduceScatterConfig(const void *input, void *output, size_t count, ncclDataType_t type,
                                     ncclRedOp_t op, ncclComm_t comm, cudaStream_t stream,
                                     const ncclCollConfig_t *config) {
    ncclResult_t result = check(__func__, config);
    return result == ncclSuccess ? ncclReduceScatter(input, output, count, type, op, comm, stream) : result;
}

ncclResult_t ncclBroadcastConfig(const void *input, void *output, size_t count, ncclDataType_t type, int root,
                                 ncclComm_t comm, cudaStream_t stream, const ncclCollConfig_t *config) {
    ncclResult_t result = check(__func__, config);
    return result == ncclSuccess ? ncclBroadcast(input, output, count, type, root, comm, stream) : result;
}

ncclResult_t ncclAllGatherConfig(const void *input, void *output, size_t count, ncclDataType_t type,
                                 ncclComm_t comm, cudaStream_t stream, const ncclCollConfig_t *config) {
    ncclResult_t result = check(__func__, config);
    return result == ncclSuccess ? ncclAllGather(input, output, count, type, comm, stream) : result;
}

ncclResult_t ncclAlltoAllConfig(const void *input, void *output, size_t count, ncclDataType_t type,
                                ncclComm_t comm, cudaStream_t stream, const ncclCollConfig_t *config) {
    ncclResult_t result = check(__func__, config);
    return result == ncclSuccess ? ncclAlltoAll(input, output, count, type, comm, stream) : result;
}

ncclResult_t ncclGatherConfig(const void *input, void *output, size_t count, ncclDataType_t type, int root,
                              ncclComm_t comm, cudaStream_t stream, const ncclCollConfig_t *config) {
    ncclResult_t result = check(__func__, config);
    return result == ncclSuccess ? ncclGather(input, output, count, type, root, comm, stream) : result;
}

ncclResult_t ncclScatterConfig(const void *input, void *output, size_t count, ncclDataType_t type, int root,
                               ncclComm_t comm, cudaStream_t stream, const ncclCollConfig_t *config) {
    ncclResult_t result = check(__func__, config);
    return result == ncclSuccess ? ncclScatter(input, output, count, type, root, comm, stream) : result;
}
