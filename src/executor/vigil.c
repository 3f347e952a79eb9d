#include "executor/vigil.h"

#include "base/log.h"

#include <inttypes.h>
#include <stdio.h>

enum { PROBES_PER_TIMEOUT = 8 };

static const int64_t shortest_interval = 10 * WEFT_MILLISECOND, longest_interval = 500 * WEFT_MILLISECOND;

/* A rank that has found no cause lets those go first that have. */
static const int64_t time_for_others = 250 * WEFT_MILLISECOND;

static int64_t timeout_of(const struct weft_lookout *lookout) {
    return lookout->options->settings->timeout;
}

static int64_t interval_of(const struct weft_lookout *lookout) {
    int64_t interval = weft_deadline(0, timeout_of(lookout)) / PROBES_PER_TIMEOUT;
    return interval < shortest_interval  ? shortest_interval
           : interval < longest_interval ? interval
                                         : longest_interval;
}

static int64_t waited(const struct weft_vigil *vigil) {
    return vigil->looked - vigil->since;
}

bool weft_vigil_look(struct weft_vigil *vigil, const struct weft_lookout *lookout, int64_t now) {
    int64_t interval = interval_of(lookout);
    if (vigil->since == 0) *vigil = (struct weft_vigil){now, now, .next_probe = now + interval};
    /* Time for which this rank was stopped, perhaps with the whole job, is nobody else's fault. */
    if (now - vigil->looked > interval + longest_interval)
        vigil->since += now - vigil->looked, vigil->probed[0] = 0;
    vigil->looked = now;
    if (now < vigil->next_probe) return false;
    vigil->next_probe = now + interval;
    vigil->probed[1] = vigil->probed[0];
    vigil->probed[0] = now;
    if (!vigil->is_counted) weft_control_count_waits(lookout->options->control, 1);
    vigil->is_counted = true;
    return true;
}

void weft_vigil_probe(const struct weft_vigil *vigil, const struct weft_lookout *lookout, int peer) {
    bool is_overdue = waited(vigil) + 2 * interval_of(lookout) >= weft_warning_time(timeout_of(lookout));
    weft_control_probe(lookout->options->control, peer, is_overdue);
}

bool weft_vigil_is_long(const struct weft_vigil *vigil, const struct weft_lookout *lookout) {
    return waited(vigil) >= (vigil->has_warned ? weft_deadline(0, timeout_of(lookout))
                                               : weft_warning_time(timeout_of(lookout)));
}

int64_t weft_vigil_next(const struct weft_vigil *vigil, const struct weft_lookout *lookout) {
    int64_t deadline = weft_deadline(vigil->since, timeout_of(lookout));
    if (deadline <= vigil->looked) deadline = vigil->looked + time_for_others / 4;
    return deadline < vigil->next_probe ? deadline : vigil->next_probe;
}

void weft_vigil_close(struct weft_vigil *vigil, const struct weft_lookout *lookout) {
    if (vigil->is_counted) weft_control_count_waits(lookout->options->control, -1);
    *vigil = (struct weft_vigil){0};
}

/* ---- Blame ---- */

struct finding {
    struct weft_standing culprit;
    bool is_sure;
    char text[320];
};

static struct finding find_late(const struct weft_lookout *lookout, struct weft_standing culprit,
                                enum weft_waiter waiter) {
    struct finding finding = {culprit, true, ""};
    struct weft_call_record record = weft_recall(lookout->options->recorder, culprit.calls + 1);
    if (culprit.calls < (uint64_t)weft_latest_collective(lookout->options->recorder))
        snprintf(finding.text, sizeof finding.text,
                 "is alive but late: it has not reached collective number %" PRIu64 "%s%s%s",
                 culprit.calls + 1, record.number ? ", " : "", record.text,
                 culprit.waits ? ", since it waits in another call" : "");
    else
        snprintf(finding.text, sizeof finding.text, "is alive but late: %s",
                 waiter == WEFT_IN_KERNEL ? "its GPU has not reached the matching call"
                                          : "it has not reached the matching call");
    return finding;
}

static struct finding find_cause(const struct weft_vigil *vigil, const struct weft_lookout *lookout,
                                 const struct weft_hold_up *hold_up) {
    struct weft_control *control = lookout->options->control;
    int rank = lookout->options->rank;
    struct weft_peer_news news = weft_control_peer(control, hold_up->peer);
    if (hold_up->peer == rank)
        return (struct finding){news.standing, false,
                                "is itself: a call to its own rank needs its match in the same group"};
    if (news.answered < vigil->probed[1])
        return (struct finding){news.standing, true,
                                "does not answer: it is stopped, or its host or link is down"};

    uint64_t own = (uint64_t)weft_latest_collective(lookout->options->recorder);
    bool may_be_level = hold_up->waiter != WEFT_IN_COLLECTIVE;
    struct weft_standing reported = weft_control_laggard(control, vigil->since);
    bool is_reported = reported.rank >= 0 && reported.rank != rank;
    /* A peer's kernel that has yet to say that it waits is a less sure cause than a rank that is behind. */
    bool is_excused = hold_up->waiter == WEFT_IN_KERNEL && is_reported && reported.calls < own;
    if (!news.standing.waits && (news.standing.calls < own || (may_be_level && !is_excused)))
        return find_late(lookout, news.standing, hold_up->waiter);
    if (is_reported && (reported.calls < own || may_be_level))
        return find_late(lookout, reported, hold_up->waiter);
    if (may_be_level)
        return (struct finding){
            news.standing, false,
            "is alive and waits too: no rank is late, so the calls wait for each other, or a link is stuck"};
    return (struct finding){
        news.standing, false,
        "is alive and has made the call too: no rank is late, so a link is stuck or very slow"};
}

weft_status_t weft_vigil_judge(struct weft_vigil *vigil, struct weft_lookout *lookout,
                               const struct weft_hold_up *hold_up) {
    struct finding finding = find_cause(vigil, lookout, hold_up);
    struct weft_peer_name name = weft_control_name(lookout->options->control, finding.culprit.rank);
    int64_t timeout = timeout_of(lookout),
            delay = (!finding.is_sure + (hold_up->waiter == WEFT_IN_BACKGROUND) * 2) * time_for_others;
    if (waited(vigil) - delay >= weft_deadline(0, timeout))
        return weft_fail(WEFT_TIMED_OUT, "%s and has waited %g s (WEFT_TIMEOUT) for %s, which %s",
                         hold_up->what, weft_seconds(timeout), name.text, finding.text);

    uint64_t key = weft_hash(weft_hash(0, (uint64_t)finding.culprit.rank), finding.culprit.calls);
    if (!vigil->has_warned && hold_up->waiter != WEFT_IN_BACKGROUND &&
        atomic_exchange(&lookout->warned_of, key) != key)
        weft_log(WEFT_LOG_WARN, "%s and has waited %.3g s for %s, which %s", hold_up->what,
                 weft_seconds(waited(vigil)), name.text, finding.text);
    vigil->has_warned = true;
    return WEFT_OK;
}

weft_status_t weft_vigil_mourn(const struct weft_lookout *lookout, const struct weft_hold_up *hold_up) {
    struct weft_peer_news news = weft_control_peer(lookout->options->control, hold_up->peer);
    char calls[64] = " or died";
    if (news.said_goodbye)
        snprintf(calls, sizeof calls, ", after starting %" PRIu64 " collectives", news.standing.calls);
    return weft_fail(WEFT_PEER_FAILED, "%s has destroyed its communicator%s, but %s and waits for it",
                     weft_control_name(lookout->options->control, hold_up->peer).text, calls, hold_up->what);
}
