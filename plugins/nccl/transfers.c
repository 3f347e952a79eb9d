/* Collectives, sends and receives. These are the hot calls: on success they touch no state of the shim. */
#include "errors.h"
#include "group.h"

#include <stdbool.h>

static inline ncclResult_t finish(weft_status_t status) {
    return status == WEFT_OK ? ncclSuccess : nccl_group_spoil(nccl_result(status));
}

/* Weft would accept these, but in NCCL's ABI their values name no operator. */
static inline bool is_bitwise(weft_op_t op) {
    return op >= WEFT_BAND && op <= WEFT_BXOR;
}

static ncclResult_t refuse_op(const char *function, weft_op_t op) {
    return nccl_group_spoil(nccl_fail(ncclInvalidArgument,
                                      "%s: operator %d is unknown; use ncclSum, ncclProd, ncclMax, ncclMin, "
                                      "ncclAvg or one from ncclRedOpCreatePreMulSum",
                                      function, (int)op));
}

ncclResult_t ncclRedOpCreatePreMulSum(weft_op_t *op, void *scalar, weft_type_t type,
                                      weft_scalar_residence_t residence, weft_comm_t comm) {
    return nccl_result(weft_op_create_premul_sum(op, scalar, type, residence, comm));
}

ncclResult_t ncclRedOpDestroy(weft_op_t op, weft_comm_t comm) {
    return nccl_result(weft_op_destroy(op, comm));
}

ncclResult_t ncclAllReduce(const void *input, void *output, size_t count, weft_type_t type, weft_op_t op,
                           weft_comm_t comm, void *stream) {
    if (is_bitwise(op)) return refuse_op(__func__, op);
    return finish(weft_all_reduce(input, output, count, type, op, comm, stream));
}

ncclResult_t ncclReduce(const void *input, void *output, size_t count, weft_type_t type, weft_op_t op,
                        int root, weft_comm_t comm, void *stream) {
    if (is_bitwise(op)) return refuse_op(__func__, op);
    return finish(weft_reduce(input, output, count, type, op, root, comm, stream));
}

ncclResult_t ncclReduceScatter(const void *input, void *output, size_t count, weft_type_t type, weft_op_t op,
                               weft_comm_t comm, void *stream) {
    if (is_bitwise(op)) return refuse_op(__func__, op);
    return finish(weft_reduce_scatter(input, output, count, type, op, comm, stream));
}

ncclResult_t ncclBroadcast(const void *input, void *output, size_t count, weft_type_t type, int root,
                           weft_comm_t comm, void *stream) {
    return finish(weft_broadcast(input, output, count, type, root, comm, stream));
}

ncclResult_t ncclBcast(void *buffer, size_t count, weft_type_t type, int root, weft_comm_t comm,
                       void *stream) {
    return finish(weft_broadcast(buffer, buffer, count, type, root, comm, stream));
}

ncclResult_t ncclAllGather(const void *input, void *output, size_t count, weft_type_t type, weft_comm_t comm,
                           void *stream) {
    return finish(weft_all_gather(input, output, count, type, comm, stream));
}

ncclResult_t ncclAlltoAll(const void *input, void *output, size_t count, weft_type_t type, weft_comm_t comm,
                          void *stream) {
    return finish(weft_all_to_all(input, output, count, type, comm, stream));
}

ncclResult_t ncclGather(const void *input, void *output, size_t count, weft_type_t type, int root,
                        weft_comm_t comm, void *stream) {
    return finish(weft_gather(input, output, count, type, root, comm, stream));
}

ncclResult_t ncclScatter(const void *input, void *output, size_t count, weft_type_t type, int root,
                         weft_comm_t comm, void *stream) {
    return finish(weft_scatter(input, output, count, type, root, comm, stream));
}

ncclResult_t ncclSend(const void *input, size_t count, weft_type_t type, int peer, weft_comm_t comm,
                      void *stream) {
    return finish(weft_send(input, count, type, peer, comm, stream));
}

ncclResult_t ncclRecv(void *output, size_t count, weft_type_t type, int peer, weft_comm_t comm,
                      void *stream) {
    return finish(weft_recv(output, count, type, peer, comm, stream));
}
