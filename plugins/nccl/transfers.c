/* Collectives, sends and receives. These are the hot calls: they read one word of the handle, and none after
 * Weft's call, during which another thread may abort and free it. */
#include "group.h"

static inline ncclResult_t begin(const char *function, ncclComm_t comm, weft_comm_t *weft) {
    ncclResult_t result = nccl_comm_usable(function, comm, weft);
    return result == ncclSuccess ? result : nccl_group_spoil(result);
}

/* Weft would accept the bitwise operators, but in NCCL's ABI their values name nothing. */
static inline ncclResult_t begin_reduction(const char *function, ncclRedOp_t op, ncclComm_t comm,
                                           weft_comm_t *weft) {
    ncclResult_t result = begin(function, comm, weft);
    if (result != ncclSuccess || op < WEFT_BAND || op > WEFT_BXOR) return result;
    return nccl_group_spoil(nccl_fail(ncclInvalidArgument,
                                      "%s: operator %d is unknown; use ncclSum, ncclProd, ncclMax, ncclMin, "
                                      "ncclAvg or one from ncclRedOpCreatePreMulSum",
                                      function, (int)op));
}

static inline ncclResult_t finish(weft_status_t status) {
    return status == WEFT_OK ? ncclSuccess : nccl_group_spoil(nccl_result(status));
}

ncclResult_t ncclRedOpCreatePreMulSum(ncclRedOp_t *op, void *scalar, ncclDataType_t type,
                                      ncclScalarResidence_t residence, ncclComm_t comm) {
    weft_comm_t weft;
    ncclResult_t result = nccl_comm_started(__func__, comm, &weft);
    return result == ncclSuccess ? nccl_result(weft_op_create_premul_sum(op, scalar, type, residence, weft))
                                 : result;
}

ncclResult_t ncclRedOpDestroy(ncclRedOp_t op, ncclComm_t comm) {
    weft_comm_t weft;
    ncclResult_t result = nccl_comm_started(__func__, comm, &weft);
    return result == ncclSuccess ? nccl_result(weft_op_destroy(op, weft)) : result;
}

ncclResult_t ncclAllReduce(const void *input, void *output, size_t count, ncclDataType_t type, ncclRedOp_t op,
                           ncclComm_t comm, cudaStream_t stream) {
    weft_comm_t weft;
    ncclResult_t result = begin_reduction(__func__, op, comm, &weft);
    return result == ncclSuccess ? finish(weft_all_reduce(input, output, count, type, op, weft, stream))
                                 : result;
}

ncclResult_t ncclReduce(const void *input, void *output, size_t count, ncclDataType_t type, ncclRedOp_t op,
                        int root, ncclComm_t comm, cudaStream_t stream) {
    weft_comm_t weft;
    ncclResult_t result = begin_reduction(__func__, op, comm, &weft);
    return result == ncclSuccess ? finish(weft_reduce(input, output, count, type, op, root, weft, stream))
                                 : result;
}

ncclResult_t ncclReduceScatter(const void *input, void *output, size_t count, ncclDataType_t type,
                               ncclRedOp_t op, ncclComm_t comm, cudaStream_t stream) {
    weft_comm_t weft;
    ncclResult_t result = begin_reduction(__func__, op, comm, &weft);
    return result == ncclSuccess ? finish(weft_reduce_scatter(input, output, count, type, op, weft, stream))
                                 : result;
}

ncclResult_t ncclBroadcast(const void *input, void *output, size_t count, ncclDataType_t type, int root,
                           ncclComm_t comm, cudaStream_t stream) {
    weft_comm_t weft;
    ncclResult_t result = begin(__func__, comm, &weft);
    return result == ncclSuccess ? finish(weft_broadcast(input, output, count, type, root, weft, stream))
                                 : result;
}

ncclResult_t ncclBcast(void *buffer, size_t count, ncclDataType_t type, int root, ncclComm_t comm,
                       cudaStream_t stream) {
    weft_comm_t weft;
    ncclResult_t result = begin(__func__, comm, &weft);
    return result == ncclSuccess ? finish(weft_broadcast(buffer, buffer, count, type, root, weft, stream))
                                 : result;
}

ncclResult_t ncclAllGather(const void *input, void *output, size_t count, ncclDataType_t type,
                           ncclComm_t comm, cudaStream_t stream) {
    weft_comm_t weft;
    ncclResult_t result = begin(__func__, comm, &weft);
    return result == ncclSuccess ? finish(weft_all_gather(input, output, count, type, weft, stream)) : result;
}

ncclResult_t ncclAlltoAll(const void *input, void *output, size_t count, ncclDataType_t type, ncclComm_t comm,
                          cudaStream_t stream) {
    weft_comm_t weft;
    ncclResult_t result = begin(__func__, comm, &weft);
    return result == ncclSuccess ? finish(weft_all_to_all(input, output, count, type, weft, stream)) : result;
}

ncclResult_t ncclGather(const void *input, void *output, size_t count, ncclDataType_t type, int root,
                        ncclComm_t comm, cudaStream_t stream) {
    weft_comm_t weft;
    ncclResult_t result = begin(__func__, comm, &weft);
    return result == ncclSuccess ? finish(weft_gather(input, output, count, type, root, weft, stream))
                                 : result;
}

ncclResult_t ncclScatter(const void *input, void *output, size_t count, ncclDataType_t type, int root,
                         ncclComm_t comm, cudaStream_t stream) {
    weft_comm_t weft;
    ncclResult_t result = begin(__func__, comm, &weft);
    return result == ncclSuccess ? finish(weft_scatter(input, output, count, type, root, weft, stream))
                                 : result;
}

ncclResult_t ncclSend(const void *input, size_t count, ncclDataType_t type, int peer, ncclComm_t comm,
                      cudaStream_t stream) {
    weft_comm_t weft;
    ncclResult_t result = begin(__func__, comm, &weft);
    return result == ncclSuccess ? finish(weft_send(input, count, type, peer, weft, stream)) : result;
}

ncclResult_t ncclRecv(void *output, size_t count, ncclDataType_t type, int peer, ncclComm_t comm,
                      cudaStream_t stream) {
    weft_comm_t weft;
    ncclResult_t result = begin(__func__, comm, &weft);
    return result == ncclSuccess ? finish(weft_recv(output, count, type, peer, weft, stream)) : result;
}
