#include "api/comm.h"

#include <stdlib.h>

struct member {
    int color, key;
};

struct invitation {
    weft_status_t status;
    weft_unique_id_t id;
};

/* At once, even inside a group. */
static weft_status_t all_gather(weft_comm_t comm, const void *own, void *all, size_t bytes) {
    struct weft_operation operation = {
        .is_collective = true,
        .collective = {{WEFT_ALL_GATHER, WEFT_UINT8, .count = bytes}, .input = own, .output = all}};
    /* Not a signature that the user's own all-gather could have. */
    operation.collective.signature =
        weft_hash_text(weft_shape_signature(&operation.collective.shape), "split");
    return weft_progress_run(&comm->progress, &(struct weft_queue){&operation, &operation}, 1);
}

static bool precedes(const struct member *members, int a, int b) {
    return members[a].key < members[b].key || (members[a].key == members[b].key && a < b);
}

static weft_status_t join(weft_comm_t comm, const struct invitation *invitation, int nranks, int rank,
                          weft_comm_t *child) {
    weft_status_t status = invitation->status;
    if (status != WEFT_OK)
        return rank == 0 ? status
                         : weft_fail(status, "the new communicator's rank 0 could not open its rendezvous");
    status = weft_comm_create(comm, &comm->settings, &invitation->id, nranks, rank, comm->device, child);
    /* The parent knows the cause, where the child saw only that its rendezvous ended. */
    return status == WEFT_OK || weft_comm_check(comm) == WEFT_OK ? status : weft_comm_check(comm);
}

static weft_status_t split(weft_comm_t comm, struct member own, struct member *members,
                           struct invitation *invitations, weft_comm_t *child) {
    weft_status_t status = all_gather(comm, &own, members, sizeof own);
    if (status != WEFT_OK) return status;
    int rank = 0, nranks = 0, first = comm->rank;
    for (int other = 0; other < comm->nranks; other++) {
        if (members[other].color != own.color) continue;
        nranks++;
        rank += precedes(members, other, comm->rank);
        if (precedes(members, other, first)) first = other;
    }
    bool joins = own.color != WEFT_SPLIT_NO_COLOR;
    struct invitation invitation = {0};
    if (joins && rank == 0) invitation.status = weft_id_create_beside(comm->control, &invitation.id);
    status = all_gather(comm, &invitation, invitations, sizeof invitation);
    if (status == WEFT_OK && joins) status = join(comm, &invitations[first], nranks, rank, child);
    if (status != WEFT_OK && joins && rank == 0 && invitation.status == WEFT_OK)
        weft_id_cancel(&invitation.id);
    return status;
}

weft_status_t weft_comm_split(weft_comm_t comm, int color, int key, weft_comm_t *child) {
    if (child) *child = NULL;
    if (!comm || !child)
        return weft_refuse_null(comm ? "the pointer for the new communicator" : "the communicator");
    if (color < WEFT_SPLIT_NO_COLOR)
        return weft_refuse("%s: the color is %d, not 0 or more or WEFT_SPLIT_NO_COLOR", __func__, color);
    if (weft_comm_check_process(comm) != WEFT_OK) return WEFT_INVALID_USAGE;
    struct member *members = calloc((size_t)comm->nranks, sizeof *members);
    struct invitation *invitations = calloc((size_t)comm->nranks, sizeof *invitations);
    weft_status_t status = members && invitations
                               ? split(comm, (struct member){color, key}, members, invitations, child)
                               : weft_fail_memory("a split");
    free(members);
    free(invitations);
    return status;
}
