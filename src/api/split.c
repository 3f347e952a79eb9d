#include "api/comm.h"

#include <stdlib.h>

struct member {
    int color, key, rank;
};

struct invitation {
    weft_status_t status;
    weft_unique_id_t id;
};

weft_status_t weft_comm_confer(weft_comm_t comm, const char *purpose, const void *own, void *all,
                               size_t bytes) {
    struct weft_operation operation = {
        .is_collective = true,
        .collective = {{WEFT_ALL_GATHER, WEFT_UINT8, .count = bytes}, .input = own, .output = all}};
    /* Not a signature that the user's own all-gather could have. */
    operation.collective.signature =
        weft_hash_text(weft_shape_signature(&operation.collective.shape), purpose);
    return weft_progress_run(&comm->progress, &(struct weft_queue){&operation, &operation}, 1);
}

static int compare_members(const void *left, const void *right) {
    const struct member *a = left, *b = right;
    return a->key != b->key ? (a->key > b->key) - (a->key < b->key) : a->rank - b->rank;
}

/* Keeps those of one color, in their new order, and returns their number. */
static int select_members(struct member *members, int count, int color) {
    int kept = 0;
    for (int i = 0; i < count; i++)
        if (members[i].color == color) members[kept++] = (struct member){color, members[i].key, i};
    qsort(members, (size_t)kept, sizeof *members, compare_members);
    return kept;
}

static weft_status_t join(weft_comm_t child, struct weft_start *start, const struct member *members,
                          const struct invitation *invitation) {
    weft_status_t status = invitation->status;
    if (status != WEFT_OK)
        return start->rank == 0
                   ? status
                   : weft_fail(status, "the new communicator's rank 0 could not open its rendezvous");

    for (int rank = 0; rank < start->nranks; rank++) child->origins[rank] = members[rank].rank;
    start->id = invitation->id;
    status = weft_comm_start(child, start);
    /* The parent knows the cause, where the child saw only that its rendezvous ended. */
    return status == WEFT_OK || weft_comm_check(start->parent) == WEFT_OK ? status
                                                                          : weft_comm_check(start->parent);
}

/* `child` is NULL on a rank that has no color. */
static weft_status_t split(weft_comm_t comm, struct member own, struct member *members,
                           struct invitation *invitations, weft_comm_t child) {
    weft_status_t status = weft_comm_confer(comm, "split", &own, members, sizeof own);
    if (status != WEFT_OK) return status;
    struct weft_start start = {comm, .nranks = select_members(members, comm->nranks, own.color)};
    while (start.rank < start.nranks && members[start.rank].rank != comm->rank) start.rank++;
    struct invitation invitation = {0};
    bool invites = child && start.rank == 0;
    if (invites) invitation.status = weft_id_create_beside(comm->control, &invitation.id);
    status = weft_comm_confer(comm, "split", &invitation, invitations, sizeof invitation);
    if (child) weft_comm_lean(child, false);
    if (status == WEFT_OK && child) status = join(child, &start, members, &invitations[members->rank]);
    if (status != WEFT_OK && invites && invitation.status == WEFT_OK) weft_id_cancel(&invitation.id);
    return status;
}

weft_status_t weft_comm_split(weft_comm_t comm, int color, int key, weft_comm_t *child) {
    if (child) weft_comm_show(child, NULL);
    if (!comm || !child)
        return weft_refuse_null(comm ? "the pointer for the new communicator" : "the communicator");
    if (color < WEFT_SPLIT_NO_COLOR)
        return weft_refuse("%s: the color is %d, not 0 or more or WEFT_SPLIT_NO_COLOR", __func__, color);
    if (weft_comm_check_process(comm) != WEFT_OK) return WEFT_INVALID_USAGE;
    struct member *members = calloc((size_t)comm->nranks, sizeof *members);
    struct invitation *invitations = calloc((size_t)comm->nranks, sizeof *invitations);
    weft_comm_t made = NULL;
    weft_status_t status = members && invitations ? WEFT_OK : weft_fail_memory("a split");
    if (status == WEFT_OK && color != WEFT_SPLIT_NO_COLOR)
        status = weft_comm_new(comm, &comm->settings, comm->device, &made);
    if (status == WEFT_OK && made && !(made->origins = calloc((size_t)comm->nranks, sizeof *made->origins)))
        status = weft_fail_memory("a split");
    /* The others would wait in vain for a rank that cannot even take part. */
    if (status != WEFT_OK) weft_comm_fail_start(comm, status);
    if (status == WEFT_OK && made) weft_comm_lean(made, true), weft_comm_show(child, made);
    if (status == WEFT_OK)
        status = split(comm, (struct member){color, key, comm->rank}, members, invitations, made);
    free(members);
    free(invitations);
    return weft_comm_conclude(child, made, status);
}
