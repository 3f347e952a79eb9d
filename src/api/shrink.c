/* Carrying on without some ranks. */
#include "api/checks.h"

#include <stdlib.h>

/* A fault that passes deserves another try with the same ranks, but one that lasts must show. */
enum { MOST_REPEATS = 2 };

static weft_status_t start_among(weft_comm_t comm, weft_comm_t parent, weft_comm_t elder,
                                 struct weft_survivors *survivors) {
    comm->origins = calloc((size_t)survivors->nranks, sizeof *comm->origins);
    if (!comm->origins) return weft_fail_memory("a shrink");
    for (int rank = 0; rank < survivors->nranks; rank++)
        comm->origins[rank] =
            elder == parent ? survivors->origins[rank] : elder->origins[survivors->origins[rank]];
    weft_status_t status = weft_comm_take_rank(comm, survivors->nranks, survivors->rank);
    return status == WEFT_OK ? weft_control_resume(comm->control, survivors) : status;
}

static weft_status_t set_up(weft_comm_t comm, weft_comm_t parent) {
    weft_status_t status = weft_comm_set_up(comm, parent);
    if (status == WEFT_OK) return weft_control_begin_use(comm->control);
    weft_comm_fail_start(comm, status);
    return status;
}

/* `elder` is the parent, or else a communicator that came of it and could not be set up, since another rank
 * failed meanwhile. Each stays until its successor works, because some ranks may still need to hear its
 * verdict. */
// NOLINTNEXTLINE(misc-no-recursion): all but a few levels have fewer ranks
static weft_status_t shrink(weft_comm_t parent, weft_comm_t elder, struct weft_shrinking how, int repeats,
                            weft_comm_t *result) {
    weft_comm_t next = NULL;
    struct weft_survivors *survivors = NULL;
    weft_control_prepare_shrink(elder->control);
    weft_status_t status = weft_comm_new(parent, &parent->settings, parent->device, &next);
    if (status == WEFT_OK && how.settles && weft_fault_is_aborted(&elder->progress.engine.fault))
        status = weft_fail(WEFT_ABORTED, "this rank aborted its shrink");
    if (status == WEFT_OK)
        how.cancel = &next->progress.engine.fault,
        status = weft_control_agree(elder->control, &how, &survivors);
    if (status == WEFT_OK && !survivors) *result = elder;
    if (status == WEFT_NO_MAJORITY && how.settles)
        status = weft_fail(
            WEFT_DROPPED, "this rank has been dropped, since it lost its majority in the middle of a shrink");
    if (survivors && how.settles && survivors->nranks == elder->nranks && ++repeats > MOST_REPEATS)
        status = weft_comm_check(elder);

    if (survivors && status == WEFT_OK) {
        status = start_among(next, parent, elder, survivors);
        if (status != WEFT_OK)
            weft_comm_fail_start(next, status);
        else if (set_up(next, parent) == WEFT_OK)
            *result = next;
        else
            status = shrink(parent, next, (struct weft_shrinking){.settles = true, .patience = how.patience},
                            repeats, result);
    }
    if (*result != next) weft_comm_discard(next);
    weft_survivors_free(survivors);
    return status;
}

weft_status_t weft_comm_shrink(weft_comm_t comm, const int *excluded, int count, weft_comm_t *shrunk) {
    if (shrunk) *shrunk = NULL;
    if (!comm || !shrunk)
        return weft_refuse_null(comm ? "the pointer for the new communicator" : "the communicator");
    weft_comm_t result = NULL;
    weft_status_t status = weft_check_exclusions(__func__, comm, excluded, count);
    if (status == WEFT_OK)
        status =
            shrink(comm, comm, (struct weft_shrinking){excluded, count, .patience = comm->settings.timeout},
                   0, &result);
    if (result) *shrunk = weft_comm_hand_over(result);
    return status;
}
