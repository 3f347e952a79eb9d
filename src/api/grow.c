/* Taking new ranks in. */
#include "api/comm.h"
#include "control/launcher.h"

#include <stdlib.h>
#include <string.h>

struct wish {
    int32_t nranks, rank, has_id;
    weft_unique_id_t id;
};

/* Every rank comes to the same result, so a refusal here leaves the parent as it was. */
static weft_status_t place_members(weft_comm_t comm, const struct wish *wishes, int *origins) {
    int nranks = wishes[comm->rank].nranks;
    for (int old = 0; old < comm->nranks; old++)
        if (wishes[old].nranks != wishes->nranks)
            return weft_refuse("weft_comm_grow: rank 0 asks for %d ranks, but rank %d for %d", wishes->nranks,
                               old, wishes[old].nranks);
    for (int rank = 0; rank < nranks; rank++) origins[rank] = -1;
    for (int old = 0; old < comm->nranks; old++) {
        int rank = wishes[old].rank;
        if (rank < 0 || rank >= nranks)
            return weft_refuse("weft_comm_grow: rank %d asks to be %d, not 0 to %d", old, rank, nranks - 1);
        if (origins[rank] >= 0)
            return weft_refuse("weft_comm_grow: ranks %d and %d both ask to be rank %d", origins[rank], old,
                               rank);
        origins[rank] = old;
    }
    return WEFT_OK;
}

static weft_status_t find_venue(weft_comm_t grown, weft_unique_id_t *id) {
    struct weft_launcher launcher;
    weft_status_t status = weft_launcher_detect(&grown->settings, &launcher);
    if (status != WEFT_OK) return status;
    if (launcher.passes_ids)
        return weft_fail(
            WEFT_INVALID_USAGE,
            "weft_comm_grow: under %s, newcomers have no address to come to; give an id, or set WEFT_ROOT",
            launcher.name);
    return weft_launcher_id(&launcher, &grown->settings, &grown->progress.engine.fault, id);
}

static weft_status_t choose_id(weft_comm_t comm, const struct wish *wishes, weft_comm_t grown,
                               weft_unique_id_t *id) {
    bool is_expected = false;
    for (const struct wish *wish = wishes; wish < wishes + comm->nranks; wish++) {
        *id = wish->id;
        if (memcmp(id, &(weft_unique_id_t){{0}}, sizeof *id) != 0) return WEFT_OK;
        is_expected |= wish->has_id;
    }
    return is_expected
               ? weft_refuse("weft_comm_grow: no member has given the id at which the newcomers will come")
               : find_venue(grown, id);
}

static weft_status_t grow(weft_comm_t comm, const struct wish *own, struct wish *wishes, weft_comm_t grown) {
    weft_status_t status = weft_comm_confer(comm, "grow", own, wishes, sizeof *own);
    weft_comm_lean(grown, false);
    if (status == WEFT_OK) status = place_members(comm, wishes, grown->origins);
    if (status != WEFT_OK) return status;
    struct weft_start start = {comm, .nranks = own->nranks, .rank = own->rank};
    status = choose_id(comm, wishes, grown, &start.id);
    if (status == WEFT_OK) status = weft_comm_start(grown, &start);
    if (!start.may_be_in_use) return status;

    /* The others may carry on in the new communicator, so this rank must not in the old. */
    weft_set_error("this rank has been dropped, since it lost touch with the others at the end of a grow: %s",
                   weft_error_text());
    weft_control_drop_out(comm->control);
    return WEFT_DROPPED;
}

weft_status_t weft_comm_grow(weft_comm_t comm, int nranks, const weft_unique_id_t *id, int rank,
                             weft_comm_t *grown) {
    if (grown) weft_comm_show(grown, NULL);
    if (!comm || !grown)
        return weft_refuse_null(comm ? "the pointer for the new communicator" : "the communicator");
    if (nranks < comm->nranks || nranks > WEFT_MAX_RANKS)
        return weft_refuse("%s: the rank count is %d, not %d to %d", __func__, nranks, comm->nranks,
                           WEFT_MAX_RANKS);
    if (weft_comm_check_process(comm) != WEFT_OK) return WEFT_INVALID_USAGE;
    struct wish own = {nranks, rank == WEFT_SAME_RANK ? comm->rank : rank, id != NULL, {{0}}};
    struct wish *wishes = calloc((size_t)comm->nranks, sizeof *wishes);
    if (id) own.id = *id;

    weft_comm_t made = NULL;
    weft_status_t status = weft_comm_new(comm, &comm->settings, comm->device, &made);
    if (status == WEFT_OK) made->origins = calloc((size_t)nranks, sizeof *made->origins);
    if (status == WEFT_OK && (!wishes || !made->origins)) status = weft_fail_memory("a grow");
    /* The others would wait in vain for a rank that cannot even take part. */
    if (status != WEFT_OK) weft_comm_fail_start(comm, status);
    if (status == WEFT_OK) weft_comm_lean(made, true), weft_comm_show(grown, made);
    if (status == WEFT_OK) status = grow(comm, &own, wishes, made);
    free(wishes);
    if (status != WEFT_OK && status != WEFT_INVALID_ARGUMENT && id) weft_id_cancel(id);
    return weft_comm_conclude(grown, made, status);
}
