/* How the ranks that are left agree on who they are.
 *
 * Each makes an offer to the coordinator: the lowest rank that it does not know to be lost. That one waits
 * until every rank has offered or is lost, and gives the verdict, if those that have offered outnumber those
 * that are lost with no proof of their end. If it is lost itself, the next takes over, and first adopts any
 * verdict that got out.
 *
 * Ranks that are cut off from each other may have two coordinators, but only one can have such a majority.
 * Those that hear a verdict are not yet safe from the rest, who may miss it. So until they all use their new
 * communicator, they go on counting the ranks that they dropped against their majority. */
#include "base/hash.h"
#include "base/log.h"
#include "base/process.h"
#include "control/session.h"

#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* A death may show here before its witness has reported it. */
static const int64_t time_for_proof = 500 * WEFT_MILLISECOND;

/* Most ranks dial the coordinator before it need dial them. */
static const int64_t time_to_come = 100 * WEFT_MILLISECOND;

/* ---- Whether a control plane is in use ---- */

void weft_show_use(struct weft_control *control) {
    weft_put_in_use(control);
    if (!control->has_shown_use) weft_link_flood(control, FRAME_IN_USE, NULL, 0);
    control->has_shown_use = true;
}

/* A rank that has made an offer may be in a verdict already, so it takes only its coordinator's word. */
void weft_agreement_hear_in_use(struct weft_control *control, int peer) {
    control->peers[peer].says_in_use = true;
    if (!control->session && !control->verdict) weft_show_use(control);
}

/* ---- How an attempt ends ---- */

void weft_agreement_hear_probe(struct weft_control *control, int peer) {
    if (!control->session || control->session->parties[peer].is_excluded) return;
    weft_control_raise(control,
                       weft_fail(WEFT_ABORTED,
                                 "%s is shrinking the communicator, while %s waits for it in another call",
                                 weft_control_name(control, control->options.rank).text,
                                 weft_control_name(control, peer).text));
}

static weft_status_t adopt(struct weft_control *control, const void *verdict, size_t bytes) {
    control->session->is_over = true;
    return weft_verdict_adopt(control, verdict, bytes, control->session->succession);
}

static weft_status_t begin_use(struct weft_control *control) {
    control->session->is_over = true;
    weft_show_use(control);
    return WEFT_OK;
}

/* ---- A rank that is not the coordinator ---- */

static weft_status_t follow(struct weft_control *control, int coordinator) {
    struct session *session = control->session;
    const struct parcel *verdict = weft_parcels_find(&control->hearsay, coordinator),
                        *hearsay = control->hearsay.first;
    session->awaited = coordinator;
    if (verdict) return adopt(control, verdict->data, verdict->bytes);
    if (!control->is_in_use && control->peers[coordinator].says_in_use) return begin_use(control);

    /* A verdict goes before the ends that it may explain, and those before the offer, which may be the last.
     */
    if (hearsay && session->told_hearsay_to != coordinator) {
        session->told_hearsay_to = coordinator;
        weft_link_send(control, coordinator, FRAME_VERDICT, hearsay->data, hearsay->bytes);
    }
    for (int rank = 0; rank < control->options.nranks; rank++) {
        if (!weft_has_ended(control, rank) || session->parties[rank].told_end_to == coordinator + 1) continue;
        session->parties[rank].told_end_to = coordinator + 1;
        struct loss loss = {rank, weft_has_died(control, rank) ? LOSS_DIED : LOSS_LEFT,
                            control->peers[rank].verdict};
        weft_link_send(control, coordinator, FRAME_LOSS, &loss, sizeof loss);
    }
    weft_make_offer(control, coordinator);
    return WEFT_OK;
}

/* ---- The coordinator ---- */

struct count {
    int present, first_unaccounted;
    uint64_t unaccounted;
};

/* Its own offer is the call, and keeps a link on which a rank's end or silence shows. Returns false while it
 * has to wait. */
static bool call_roll(struct weft_control *control, struct count *count) {
    struct session *session = control->session;
    const struct succession *lineage =
        control->is_in_use ? NULL : (const struct succession *)control->lineage;
    *count = (struct count){0, -1, lineage ? lineage->unaccounted : 0};
    session->awaited = -1;
    for (int rank = control->options.nranks - 1; rank >= 0; rank--) {
        enum presence presence = weft_presence_of(control, rank);
        bool is_own = rank == control->options.rank;
        if (presence == THERE && !is_own &&
            (control->peers[rank].link || session->now - session->start >= time_to_come))
            weft_make_offer(control, rank);
        session->parties[rank].is_present = is_own || (presence == THERE && weft_has_offered(control, rank));
        if (session->parties[rank].is_present)
            count->present++;
        else if (presence == UNACCOUNTED)
            count->unaccounted++, count->first_unaccounted = rank;
        else if (presence != ENDED)
            session->awaited = rank;
    }
    return session->awaited < 0;
}

static weft_status_t give_verdict(struct weft_control *control, struct count count) {
    struct verdict *verdict =
        malloc(sizeof *verdict + (size_t)control->options.nranks * sizeof(struct member));
    if (!verdict) return weft_fail_memory("a shrink");
    *verdict = (struct verdict){weft_key_random(), count.unaccounted};
    struct member *end = (struct member *)(verdict + 1);
    for (int rank = 0; rank < control->options.nranks; rank++) {
        const struct offer *offer =
            rank == control->options.rank ? &control->offer : &control->peers[rank].offer;
        if (control->session->parties[rank].is_present)
            *end++ = (struct member){rank, offer->port, offer->desk};
    }
    weft_status_t status = adopt(control, verdict, (size_t)((char *)end - (char *)verdict));
    free(verdict);
    /* A new link starts with the verdict, which a stopped rank's kernel keeps for it. */
    for (int rank = 0; rank < control->options.nranks; rank++)
        if (rank != control->options.rank && !control->peers[rank].link &&
            !weft_peer_is_gone(&control->peers[rank]))
            weft_link_dial(control, rank, false);
    return status;
}

static weft_status_t refuse_minority(struct weft_control *control, struct count count) {
    char example[160] = "";
    if (count.first_unaccounted >= 0)
        snprintf(example, sizeof example, ", such as %s,",
                 weft_control_name(control, count.first_unaccounted).text);
    return weft_refuse_offers(control,
                              weft_fail(WEFT_NO_MAJORITY,
                                        "cannot shrink: %d left here, but %" PRIu64
                                        "%s may be carrying on out of reach; try again later, or give "
                                        "weft_comm_shrink() the ranks to exclude",
                                        count.present, count.unaccounted, example));
}

static weft_status_t lead(struct weft_control *control) {
    struct session *session = control->session;
    const struct parcel *hearsay = control->hearsay.first;
    if (hearsay) return adopt(control, hearsay->data, hearsay->bytes);
    for (int peer = 0; peer < control->options.nranks && !control->is_in_use; peer++)
        if (control->peers[peer].says_in_use) return begin_use(control);

    struct count count;
    bool is_complete = call_roll(control, &count);
    if (is_complete && (uint64_t)count.present > count.unaccounted) return give_verdict(control, count);
    if (!is_complete || session->short_since == 0) session->short_since = is_complete ? session->now : 0;
    return is_complete && session->now - session->short_since >= time_for_proof
               ? refuse_minority(control, count)
               : WEFT_OK;
}

/* ---- An attempt ---- */

static weft_status_t watch_time(struct weft_control *control) {
    struct session *session = control->session;
    if (session->awaited < 0 || session->now < session->warn_at) return WEFT_OK;
    bool leads = session->coordinator == control->options.rank;
    weft_set_error("rank %d has waited %.3g s for the others to call weft_comm_shrink(): %s %s",
                   control->options.rank, weft_seconds(session->now - session->start),
                   weft_control_name(control, session->awaited).text,
                   leads || !weft_has_offered(control, session->awaited) ? "is alive, but has not"
                                                                         : "has, and waits for the rest");
    /* The coordinator gives up first, because it can say who is missing. */
    if (leads && session->now >= session->deadline) return weft_refuse_offers(control, WEFT_TIMED_OUT);
    if (session->now >= weft_deadline(session->deadline, WEFT_SECOND)) return WEFT_TIMED_OUT;
    if (session->warn_at < session->deadline) weft_log(WEFT_LOG_WARN, "%s", weft_error_text());
    session->warn_at = session->deadline;
    return WEFT_OK;
}

static weft_status_t find_obstacle(struct weft_control *control) {
    struct weft_peer_name name = weft_control_name(control, control->options.rank);
    if (control->is_dropped)
        return weft_fail(WEFT_DROPPED,
                         "%s has been dropped, and cannot shrink: the other ranks carry on without it",
                         name.text);
    if (control->verdict)
        return weft_fail(WEFT_INVALID_USAGE,
                         "the ranks have agreed on a shrink of this communicator already");
    if (weft_fault_is_aborted(control->session->shrinking->cancel))
        return weft_fail(WEFT_ABORTED, "%s aborted its shrink", name.text);
    if (control->refusal.status != WEFT_OK)
        return weft_refuse_offers(control,
                                  weft_fail(control->refusal.status, "%s", control->refusal.message));
    errno = control->shortage;
    if (errno != 0)
        return weft_refuse_offers(
            control,
            weft_fail_errno("%s cannot keep its connections for a shrink (see ulimit -n)", name.text));
    return weft_compare_offers(control);
}

static weft_status_t run_session(struct weft_control *control) {
    struct session *session = control->session;
    for (;;) {
        session->now = weft_now();
        weft_status_t status = find_obstacle(control);
        if (status != WEFT_OK) return status;
        session->coordinator = weft_find_coordinator(control);
        if (session->coordinator >= 0)
            status = session->coordinator == control->options.rank ? lead(control)
                                                                   : follow(control, session->coordinator);
        if (status == WEFT_OK && !session->is_over) status = watch_time(control);
        if (status != WEFT_OK || session->is_over) return status;
        weft_control_await(control, session->now + WEFT_BETWEEN_LOOKS);
    }
}

static void open_session(struct weft_control *control, struct session *session) {
    const struct weft_shrinking *shrinking = session->shrinking;
    uint64_t excluded = 0;
    for (int i = 0; i < shrinking->nexcluded; i++)
        session->parties[shrinking->excluded[i]].is_excluded = true;
    for (int rank = 0; rank < control->options.nranks; rank++) {
        if (session->parties[rank].is_excluded) excluded = weft_hash(excluded, (uint64_t)rank);
        /* What was out of reach may be back. */
        struct peer *peer = &control->peers[rank];
        if (!peer->link) peer->refuses = peer->is_silent = false;
    }
    uint32_t earlier = control->offer.is_in_use == control->is_in_use ? control->offer.attempt : 0;
    control->offer = (struct offer){session->succession->roster.desk.name, excluded, earlier + 1,
                                    session->succession->port, control->is_in_use};
    control->refusal.status = WEFT_OK;
    if (control->shortage) weft_link_accept_later(control);
    control->shortage = 0;
    control->session = session;
    if (control->is_in_use) weft_show_use(control);
}

static void close_session(struct weft_control *control) {
    control->offer.desk = 0;
    for (int rank = 0; rank < control->options.nranks && !control->verdict; rank++)
        if (control->session->parties[rank].has_offer_of_ours && control->peers[rank].link)
            weft_link_send(control, rank, FRAME_OFFER, &control->offer, sizeof control->offer);
    /* A verdict that was not adopted in time goes on without this rank. */
    const struct parcel *missed = control->hearsay.first;
    if (missed) weft_verdict_hear(control, missed->peer, missed->data, missed->bytes);
    weft_cause_raise(control);
    weft_parcels_free(&control->hearsay);
    control->session = NULL;
}

void weft_control_prepare_shrink(struct weft_control *control) {
    enum { FOR_A_START = 16 };
    pthread_mutex_lock(&control->lock);
    if (!weft_has_descriptors(FOR_A_START)) weft_link_make_room(control);
    pthread_mutex_unlock(&control->lock);
}

weft_status_t weft_control_agree(struct weft_control *control, const struct weft_shrinking *shrinking,
                                 struct weft_survivors **survivors) {
    struct session *session =
        calloc(1, sizeof *session + (size_t)control->options.nranks * sizeof *session->parties);
    if (!session) return weft_fail_memory("a shrink");
    int64_t now = weft_now();
    *session = (struct session){shrinking,
                                NULL,
                                now,
                                now,
                                weft_deadline(now, shrinking->patience),
                                now + weft_warning_time(shrinking->patience),
                                .coordinator = -1,
                                .told_hearsay_to = -1,
                                .awaited = -1};
    weft_status_t status = weft_succession_open(control, &session->succession);
    pthread_mutex_lock(&control->lock);
    if (status == WEFT_OK && control->session)
        status = weft_fail(WEFT_INVALID_USAGE, "another thread is shrinking the communicator");
    bool is_settled = shrinking->settles && control->is_in_use;
    if (status == WEFT_OK && !is_settled) open_session(control, session), status = run_session(control);
    struct weft_error cause = weft_error_copy();
    if (control->session == session) close_session(control);
    weft_control_unlock(control);

    *survivors = session->succession ? &session->succession->survivors : NULL;
    if (*survivors && (status != WEFT_OK || (*survivors)->nranks == 0))
        weft_survivors_free(*survivors), *survivors = NULL;
    free(session);
    return status == WEFT_OK ? WEFT_OK : weft_fail(status, "%s", cause.text);
}
