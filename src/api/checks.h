/* Checks of arguments. Each leaves a message that names the cause, for weft_reject(). */
#ifndef WEFT_API_CHECKS_H
#define WEFT_API_CHECKS_H

#include "api/group.h"

/* A buffer as one rank uses it. */
struct weft_span {
    const char *start;
    size_t bytes;
};

static inline weft_status_t weft_check_handles(weft_comm_t comm, weft_type_t type) {
    if (!comm) return weft_refuse("the communicator is NULL");
    if ((unsigned)type >= WEFT_TYPES) return weft_refuse("type %d is unknown", (int)type);
    return weft_comm_check_process(comm);
}

static inline weft_status_t weft_check_rank(weft_comm_t comm, const char *role, int rank) {
    if (rank >= 0 && rank < comm->nranks) return WEFT_OK;
    return weft_refuse("the %s is %d, not a rank from 0 to %d", role, rank, comm->nranks - 1);
}

/* Replaces WEFT_ON_CURRENT_GPU with its ordinal. */
weft_status_t weft_resolve_device(int *device);

/* The message names `function` already. */
weft_status_t weft_check_exclusions(const char *function, weft_comm_t comm, const int *excluded, int count);

/* No address space is larger, and sums of a few such sizes cannot overflow. */
#define WEFT_MOST_BYTES ((size_t)1 << 56)

static inline weft_status_t weft_check_size(size_t count, size_t blocks, weft_type_t type, size_t *bytes) {
    if (!__builtin_mul_overflow(count, blocks * weft_type_bytes(type), bytes) && *bytes <= WEFT_MOST_BYTES)
        return WEFT_OK;
    return weft_refuse("the count %zu overflows: no buffer holds that much %s", count, weft_type_name(type));
}

static inline weft_status_t weft_check_span(const char *role, struct weft_span span) {
    return span.start || span.bytes == 0 ? WEFT_OK : weft_refuse("the %s is NULL", role);
}

weft_status_t weft_probe_pointer(weft_comm_t comm, const char *role, const void *pointer);

/* GPUs get their addresses in granules of 2 MiB, and a host communicator asks about each only once. */
static inline uintptr_t weft_granule_of(const void *pointer) {
    return ((uintptr_t)pointer >> 21) + 1;
}

/* Two share each place, so that a call's input and output cannot keep displacing each other. */
static inline bool weft_is_known_readable(weft_comm_t comm, const void *pointer) {
    uintptr_t granule = weft_granule_of(pointer);
    const _Atomic uintptr_t *known = comm->readable[granule % WEFT_KNOWN_GRANULES];
    return atomic_load_explicit(&known[0], memory_order_relaxed) == granule ||
           atomic_load_explicit(&known[1], memory_order_relaxed) == granule;
}

static inline weft_status_t weft_check_pointer(weft_comm_t comm, const char *role, struct weft_span span) {
    return weft_is_known_readable(comm, span.start) || span.bytes == 0
               ? WEFT_OK
               : weft_probe_pointer(comm, role, span.start);
}

static inline weft_status_t weft_check_memory(weft_comm_t comm, struct weft_span input,
                                              struct weft_span output) {
    weft_status_t status = weft_check_pointer(comm, "input", input);
    return status == WEFT_OK ? weft_check_pointer(comm, "output", output) : status;
}

static inline weft_status_t weft_check_op(weft_comm_t comm, weft_op_t op, struct weft_collective_call *call) {
    if ((unsigned)op >= WEFT_OPS) return weft_operator_apply(comm, op, call);
    call->shape.op = (uint8_t)op;
    if (op < WEFT_BAND || weft_type_is_integer(call->shape.type)) return WEFT_OK;
    return weft_refuse("the operator %s takes integer types, not %s", weft_op_name(op),
                       weft_type_name(call->shape.type));
}

/* Both exist, and they are disjoint or else the smaller is `in_place_at` bytes into the larger. */
static inline weft_status_t weft_check_buffers(struct weft_span input, struct weft_span output,
                                               size_t in_place_at) {
    weft_status_t status = weft_check_span("input", input);
    if (status == WEFT_OK) status = weft_check_span("output", output);
    if (status != WEFT_OK || input.bytes == 0 || output.bytes == 0) return status;
    uintptr_t in = (uintptr_t)input.start, out = (uintptr_t)output.start;
    if (in + input.bytes <= out || out + output.bytes <= in) return WEFT_OK;
    if (input.bytes < output.bytes ? in == out + in_place_at : out == in + in_place_at) return WEFT_OK;
    return weft_refuse(
        "the input (%p, %zu bytes) and the output (%p, %zu bytes) overlap, but are not exactly in place",
        (const void *)input.start, input.bytes, (const void *)output.start, output.bytes);
}

#endif
