/* Pre-multiplied sums. */
#include "api/checks.h"

#include <stdlib.h>

struct weft_operator {
    struct weft_operator *next;
    weft_op_t op; /* never used again, so that a stale one is refused */
    weft_type_t type;
    const void *deferred_scalar;
    uint64_t scalar;
};

static weft_status_t check_scalar(weft_comm_t comm, const void *scalar, weft_scalar_residence_t residence) {
    if (residence == WEFT_SCALAR_DEFERRED)
        return weft_check_pointer(comm, "deferred scalar", (struct weft_span){scalar, 1});
    if (residence != WEFT_SCALAR_IMMEDIATE) return weft_refuse("residence %d is unknown", (int)residence);
    return weft_is_readable(scalar) ? WEFT_OK
                                    : weft_refuse("the immediate scalar (%p) is not host memory", scalar);
}

weft_status_t weft_op_create_premul_sum(weft_op_t *op, const void *scalar, weft_type_t type,
                                        weft_scalar_residence_t residence, weft_comm_t comm) {
    if (!op || !scalar) return weft_refuse_null(op ? "the scalar" : "the pointer for the operator");
    weft_status_t status = weft_check_handles(comm, type);
    if (status == WEFT_OK) status = check_scalar(comm, scalar, residence);
    if (status != WEFT_OK) return weft_fail(status, "%s: %s", __func__, weft_error_text());
    struct weft_operator *made = calloc(1, sizeof *made);
    if (!made) return weft_fail_memory("an operator");
    made->type = type;
    if (residence == WEFT_SCALAR_DEFERRED)
        made->deferred_scalar = scalar;
    else
        memcpy(&made->scalar, scalar, weft_type_bytes(type));

    pthread_mutex_lock(&comm->operators_lock);
    *op = made->op = (weft_op_t)(WEFT_FIRST_CREATED_OP + comm->operators_made);
    comm->operators_made = (comm->operators_made + 1) % (WEFT_LAST_CREATED_OP - WEFT_FIRST_CREATED_OP);
    made->next = comm->operators;
    comm->operators = made;
    pthread_mutex_unlock(&comm->operators_lock);
    return WEFT_OK;
}

/* Under the lock. The place holds NULL if there is no such operator. */
static struct weft_operator **find(weft_comm_t comm, weft_op_t op) {
    struct weft_operator **place = &comm->operators;
    while (*place && (*place)->op != op) place = &(*place)->next;
    return place;
}

weft_status_t weft_op_destroy(weft_op_t op, weft_comm_t comm) {
    if (!comm) return weft_refuse_null("the communicator");
    if (weft_comm_check_process(comm) != WEFT_OK) return WEFT_INVALID_USAGE;
    pthread_mutex_lock(&comm->operators_lock);
    struct weft_operator **place = find(comm, op), *found = *place;
    if (found) *place = found->next;
    pthread_mutex_unlock(&comm->operators_lock);
    if (!found)
        return weft_refuse("%s: operator %d was not created on this communicator, or is destroyed already",
                           __func__, (int)op);
    free(found);
    return WEFT_OK;
}

weft_status_t weft_operator_apply(weft_comm_t comm, weft_op_t op, struct weft_collective_call *call) {
    pthread_mutex_lock(&comm->operators_lock);
    const struct weft_operator *entry = *find(comm, op);
    struct weft_operator found = entry ? *entry : (struct weft_operator){0};
    pthread_mutex_unlock(&comm->operators_lock);
    if (!entry) return weft_refuse("operator %d is unknown, destroyed, or another communicator's", (int)op);
    if (found.type != call->shape.type)
        return weft_refuse("the operator was created for %s, not %s", weft_type_name(found.type),
                           weft_type_name(call->shape.type));
    call->shape.op = WEFT_SUM;
    call->shape.premultiplied = true;
    call->deferred_scalar = found.deferred_scalar;
    call->scalar = found.scalar;
    return WEFT_OK;
}

void weft_operators_free(weft_comm_t comm) {
    while (comm->operators) weft_op_destroy(comm->operators->op, comm);
}
