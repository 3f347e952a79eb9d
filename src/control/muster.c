/* Passing an id among some of the ranks, with no call from the rest, whatever has become of those.
 *
 * The members form a binomial tree. Word that a branch is present goes up, and then the first member's id
 * comes down, so that nobody waits at a rendezvous for a rank that is known to be lost. A failure travels the
 * same way. */
#include "base/hash.h"
#include "control/state.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>

struct roll {
    struct weft_control *control;
    const struct weft_muster *muster;
    int64_t start;
    struct summons word; /* what this rank passes on */
};

static bool begins_with(const struct parcel *parcel, uint64_t word) {
    return memcmp(parcel->data, &word, sizeof word) == 0;
}

/* The same members may muster again, and must not take what a failed attempt has left behind. */
static uint64_t name_muster(struct weft_control *control, const struct weft_muster *muster) {
    uint64_t members = 0, earlier = 0;
    for (int i = 0; i < muster->count; i++) members = weft_hash(members, (uint64_t)muster->ranks[i]);
    for (const struct parcel *past = control->musters.first; past; past = past->next)
        earlier += begins_with(past, members);
    weft_parcels_add(control, &control->musters, control->options.rank, (const char *)&members,
                     sizeof members);
    return weft_hash(members, earlier);
}

static bool find_summons(struct roll *roll, int peer) {
    const struct parcel *parcel = roll->control->summonses.first;
    while (parcel && !(parcel->peer == peer && begins_with(parcel, roll->word.muster))) parcel = parcel->next;
    if (parcel) memcpy(&roll->word, parcel->data, sizeof roll->word);
    return parcel != NULL;
}

static weft_status_t find_obstacle(const struct roll *roll, int rank) {
    const struct weft_control *control = roll->control;
    const struct peer *peer = &control->peers[rank];
    struct weft_peer_name own = weft_control_name(control, control->options.rank);
    if (weft_fault_status(roll->muster->cancel) != WEFT_OK)
        return weft_fail(WEFT_ABORTED, "%s aborted the new communicator", own.text);
    if (control->is_dropped)
        return weft_fail(WEFT_DROPPED, "%s has been dropped: the other ranks carry on without it", own.text);
    errno = control->shortage;
    if (errno != 0) return weft_fail_errno("%s cannot keep its connections (see ulimit -n)", own.text);
    if (peer->is_silent || (weft_peer_is_gone(peer) && peer->links == 0))
        return weft_fail(WEFT_PEER_FAILED,
                         "%s is not among the ranks to exclude, but has died, left or fallen silent",
                         weft_control_name(control, rank).text);
    if (weft_now() < weft_deadline(roll->start, control->options.settings->timeout)) return WEFT_OK;
    return weft_fail(
        WEFT_TIMED_OUT,
        "rank %d waited WEFT_TIMEOUT for %s to go on without the excluded ranks: that one, or one "
        "that it waits for, has not made the call, or excludes others",
        control->options.rank, weft_control_name(control, rank).text);
}

static void note(struct roll *roll, weft_status_t status) {
    if (status == WEFT_OK) return;
    roll->word.cause.status = status;
    snprintf(roll->word.cause.message, sizeof roll->word.cause.message, "%s", weft_error_text());
}

static bool has_failed(const struct roll *roll) {
    return roll->word.cause.status != WEFT_OK;
}

static void hear(struct roll *roll, int member) {
    struct weft_control *control = roll->control;
    int rank = roll->muster->ranks[member];
    struct peer *peer = &control->peers[rank];
    /* What was out of reach may be back. On a link its end or its silence will show. */
    if (!peer->link) peer->refuses = peer->is_silent = false;
    while (!has_failed(roll) && !find_summons(roll, rank)) {
        note(roll, find_obstacle(roll, rank));
        if (has_failed(roll)) break;
        if (!peer->link) weft_link_send(control, rank, FRAME_PING, NULL, 0);
        weft_control_await(control, weft_now() + WEFT_BETWEEN_LOOKS);
    }
}

static void tell(struct roll *roll, int member) {
    weft_link_send(roll->control, roll->muster->ranks[member], FRAME_SUMMONS, &roll->word, sizeof roll->word);
}

/* A member's children are this far ahead of it, twice as far, and so on. Its parent is half as far behind. */
static int first_step(int member) {
    int step = 1;
    while (step <= member) step *= 2;
    return step;
}

static void open_rendezvous(struct roll *roll) {
    pthread_mutex_unlock(&roll->control->lock);
    note(roll, weft_id_create_beside(roll->control, &roll->word.id));
    pthread_mutex_lock(&roll->control->lock);
}

weft_status_t weft_control_muster(struct weft_control *control, const struct weft_muster *muster,
                                  weft_unique_id_t *id) {
    int own = muster->own, first = first_step(own);
    pthread_mutex_lock(&control->lock);
    struct roll roll = {control, muster, weft_now(), {.muster = name_muster(control, muster)}};
    for (int step = first; own + step < muster->count; step *= 2) hear(&roll, own + step);
    if (own > 0) {
        tell(&roll, own - first / 2);
        hear(&roll, own - first / 2);
    } else if (!has_failed(&roll)) {
        open_rendezvous(&roll);
    }
    for (int step = first; own + step < muster->count; step *= 2) tell(&roll, own + step);
    weft_control_unlock(control);
    *id = roll.word.id;
    if (!has_failed(&roll)) return WEFT_OK;
    return weft_fail(weft_foreign_failure(roll.word.cause.status), "%.*s", WEFT_MESSAGE_BYTES - 1,
                     roll.word.cause.message);
}
