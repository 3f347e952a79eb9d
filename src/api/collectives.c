/* The collectives whose blocks are equally long. */
#include "api/checks.h"

/* How a collective uses one of its buffers. */
enum { ONE_BLOCK = 0, ALL_BLOCKS = 1, ON_ROOT = 2 };

static const struct {
    uint8_t input, output;
} uses[WEFT_COLLECTIVES] = {
    [WEFT_ALL_REDUCE] = {ONE_BLOCK, ONE_BLOCK},
    [WEFT_REDUCE_SCATTER] = {ALL_BLOCKS, ONE_BLOCK},
    [WEFT_ALL_GATHER] = {ONE_BLOCK, ALL_BLOCKS},
    [WEFT_BROADCAST] = {ON_ROOT, ONE_BLOCK},
    [WEFT_REDUCE] = {ONE_BLOCK, ON_ROOT},
    [WEFT_GATHER] = {ONE_BLOCK, ALL_BLOCKS | ON_ROOT},
    [WEFT_SCATTER] = {ALL_BLOCKS | ON_ROOT, ONE_BLOCK},
    [WEFT_ALL_TO_ALL] = {ALL_BLOCKS, ALL_BLOCKS},
};

#define INLINE static inline __attribute__((always_inline))

INLINE struct weft_span span_of(weft_comm_t comm, const void *start, int use, size_t block_bytes, int root) {
    if ((use & ON_ROOT) && comm->rank != root) return (struct weft_span){0};
    return (struct weft_span){start, use & ALL_BLOCKS ? block_bytes * (size_t)comm->nranks : block_bytes};
}

INLINE weft_status_t check(weft_comm_t comm, enum weft_collective collective, weft_type_t type, weft_op_t op,
                           struct weft_collective_call *call) {
    int input_use = uses[collective].input, output_use = uses[collective].output, root = call->shape.root;
    size_t bytes = 0;
    weft_status_t status = weft_check_handles(comm, type);
    if (status == WEFT_OK && weft_collective_reduces(collective)) status = weft_check_op(comm, op, call);
    if (status == WEFT_OK && weft_collective_has_root(collective))
        status = weft_check_rank(comm, "root", root);
    if (status == WEFT_OK)
        status =
            weft_check_size(call->shape.count,
                            (input_use | output_use) & ALL_BLOCKS ? (size_t)comm->nranks : 1, type, &bytes);
    if (status != WEFT_OK) return status;
    bytes = call->shape.count * weft_type_bytes(type);
    struct weft_span input = span_of(comm, call->input, input_use, bytes, root),
                     output = span_of(comm, call->output, output_use, bytes, root);
    status = weft_check_buffers(input, output,
                                (input_use ^ output_use) & ALL_BLOCKS ? bytes * (size_t)comm->rank : 0);
    return status == WEFT_OK ? weft_check_memory(comm, input, output) : status;
}

/* Inlined, so that each collective keeps only its own checks. */
INLINE weft_status_t issue(const char *function, enum weft_collective collective, const void *input,
                           void *output, size_t count, weft_type_t type, weft_op_t op, int root,
                           weft_comm_t comm, void *stream) {
    struct weft_operation operation;
    struct weft_collective_call *call = &operation.collective;
    operation.stream = stream;
    operation.chore = NULL;
    operation.is_collective = true;
    *call = (struct weft_collective_call){
        {collective, (uint8_t)type, .root = root, .count = count}, .input = input, .output = output};
    weft_status_t status = check(comm, collective, type, op, call);
    if (status != WEFT_OK) return weft_reject(function, status);
    call->signature = weft_shape_signature(&call->shape);
    return weft_issue(comm, &operation);
}

weft_status_t weft_all_reduce(const void *input, void *output, size_t count, weft_type_t type, weft_op_t op,
                              weft_comm_t comm, void *stream) {
    return issue(__func__, WEFT_ALL_REDUCE, input, output, count, type, op, 0, comm, stream);
}

weft_status_t weft_reduce(const void *input, void *output, size_t count, weft_type_t type, weft_op_t op,
                          int root, weft_comm_t comm, void *stream) {
    return issue(__func__, WEFT_REDUCE, input, output, count, type, op, root, comm, stream);
}

weft_status_t weft_broadcast(const void *input, void *output, size_t count, weft_type_t type, int root,
                             weft_comm_t comm, void *stream) {
    return issue(__func__, WEFT_BROADCAST, input, output, count, type, WEFT_SUM, root, comm, stream);
}

weft_status_t weft_reduce_scatter(const void *input, void *output, size_t count, weft_type_t type,
                                  weft_op_t op, weft_comm_t comm, void *stream) {
    return issue(__func__, WEFT_REDUCE_SCATTER, input, output, count, type, op, 0, comm, stream);
}

weft_status_t weft_all_gather(const void *input, void *output, size_t count, weft_type_t type,
                              weft_comm_t comm, void *stream) {
    return issue(__func__, WEFT_ALL_GATHER, input, output, count, type, WEFT_SUM, 0, comm, stream);
}

weft_status_t weft_gather(const void *input, void *output, size_t count, weft_type_t type, int root,
                          weft_comm_t comm, void *stream) {
    return issue(__func__, WEFT_GATHER, input, output, count, type, WEFT_SUM, root, comm, stream);
}

weft_status_t weft_scatter(const void *input, void *output, size_t count, weft_type_t type, int root,
                           weft_comm_t comm, void *stream) {
    return issue(__func__, WEFT_SCATTER, input, output, count, type, WEFT_SUM, root, comm, stream);
}

weft_status_t weft_all_to_all(const void *input, void *output, size_t count, weft_type_t type,
                              weft_comm_t comm, void *stream) {
    return issue(__func__, WEFT_ALL_TO_ALL, input, output, count, type, WEFT_SUM, 0, comm, stream);
}

weft_status_t weft_barrier(weft_comm_t comm, void *stream) {
    return issue(__func__, WEFT_BARRIER, NULL, NULL, 0, WEFT_UINT8, WEFT_SUM, 0, comm, stream);
}
