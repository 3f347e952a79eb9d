/* A communicator of some of the ranks, made by those alone. */
#include "api/checks.h"

#include <stdlib.h>

/* Fills the child's origins, and its rank and count in `start`. */
static weft_status_t list_members(weft_comm_t child, const int *excluded, int count,
                                  struct weft_start *start) {
    const struct weft_comm *parent = start->parent;
    int *origins = child->origins = calloc((size_t)parent->nranks, sizeof *origins);
    if (!origins) return weft_fail_memory("a split");
    for (int i = 0; i < count; i++) origins[excluded[i]] = -1;
    for (int old = 0; old < parent->nranks; old++) {
        if (old == parent->rank) start->rank = start->nranks;
        if (origins[old] == 0) origins[start->nranks++] = old;
    }
    return WEFT_OK;
}

static weft_status_t start_subset(weft_comm_t parent, weft_comm_t child, const int *excluded, int count) {
    struct weft_start start = {parent, .ignores_parents_fault = true};
    weft_status_t status = list_members(child, excluded, count, &start);
    if (status != WEFT_OK) return status;
    struct weft_muster muster = {child->origins, start.nranks, start.rank, &child->progress.engine.fault};
    status = weft_control_muster(parent->control, &muster, &start.id);
    if (status != WEFT_OK) return status;
    status = weft_comm_start(child, &start);
    if (status != WEFT_OK && start.rank == 0) weft_id_cancel(&start.id);
    return status;
}

weft_status_t weft_comm_split_without(weft_comm_t comm, const int *excluded, int count, weft_comm_t *child) {
    if (child) weft_comm_show(child, NULL);
    if (!comm || !child)
        return weft_refuse_null(comm ? "the pointer for the new communicator" : "the communicator");
    weft_comm_t made = NULL;
    weft_status_t status = weft_check_exclusions(__func__, comm, excluded, count);
    if (status == WEFT_OK) status = weft_comm_new(comm, &comm->settings, comm->device, &made);
    if (status == WEFT_OK) {
        weft_comm_show(child, made);
        status = start_subset(comm, made, excluded, count);
    }
    return weft_comm_conclude(child, made, status);
}
