/* Each finding returns whether it has given the verdict. */
#include "cli/status/verdict.h"

#include "cli/status/replays.h"
#include "cli/status/straggler.h"

#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* Shorter waits are part of any job, and a pipeline's receives have longer ones. */
static const int64_t long_in_collective = WEFT_SECOND, long_in_transfer = 5 * WEFT_SECOND,
                     stuck_after = 2 * WEFT_SECOND;

static const int64_t long_round_trip = 40 * WEFT_MILLISECOND;

struct inquest {
    const struct weft_seen_comm *comm;
    struct weft_activity *activities; /* zeroed for a rank with no report */
    struct weft_verdict *verdict;
};

const char *weft_verdict_name(enum weft_verdict_kind kind) {
    static const char *const names[] = {
        [WEFT_IS_HEALTHY] = "healthy",           [WEFT_IS_STARTING] = "starting",
        [WEFT_HAS_LATE_RANK] = "late",           [WEFT_HAS_STOPPED_RANK] = "stopped",
        [WEFT_HAS_DEAD_RANK] = "dead",           [WEFT_HAS_UNREACHABLE_RANK] = "unreachable",
        [WEFT_HAS_SLOW_LINK] = "slow_link",      [WEFT_HAS_STUCK_LINK] = "stuck_link",
        [WEFT_HAS_DIFFERENT_CALLS] = "mismatch", [WEFT_HAS_FAILED] = "failed"};
    return names[kind];
}

static bool WEFT_PRINTF(5, 6) find(const struct inquest *inquest, enum weft_verdict_kind kind, int rank,
                                   int other, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    *inquest->verdict = (struct weft_verdict){kind, {rank, other}, ""};
    vsnprintf(inquest->verdict->text, sizeof inquest->verdict->text, format, arguments);
    va_end(arguments);
    return true;
}

static const struct weft_report *report_of(const struct inquest *inquest, int rank) {
    return inquest->comm->ranks[rank].latest.report;
}

static struct weft_peer_name place_of(const struct inquest *inquest, int rank) {
    const struct weft_member *member = &inquest->comm->ranks[rank].member;
    struct weft_peer_name place;
    snprintf(place.text, sizeof place.text, "host %s, pid %d", member->host, member->pid);
    return place;
}

/* ---- What the job knows itself ---- */

static bool find_failure(const struct inquest *inquest) {
    const struct weft_failure *failure = NULL;
    for (int rank = 0; rank < inquest->comm->nranks; rank++) {
        const struct weft_failure *own =
            report_of(inquest, rank) ? &report_of(inquest, rank)->head.failure : NULL;
        if (own && own->status != WEFT_OK && (!failure || (failure->lost < 0 && own->lost >= 0)))
            failure = own;
    }
    if (!failure) return false;
    const char *message = failure->message.text;
    int lost = (int)failure->lost;
    if (lost >= 0 && inquest->comm->ranks[lost].presence == WEFT_STOPPED)
        return find(inquest, WEFT_HAS_STOPPED_RANK, lost, -1, "rank %d is stopped, and was given up: %s",
                    lost, message);
    if (lost >= 0) return find(inquest, WEFT_HAS_DEAD_RANK, lost, -1, "rank %d is dead: %s", lost, message);
    if (failure->status == WEFT_MISMATCH)
        return find(inquest, WEFT_HAS_DIFFERENT_CALLS, -1, -1, "the calls differ: %s", message);
    return find(inquest, WEFT_HAS_FAILED, -1, -1, "it has failed: %s", message);
}

/* ---- Ranks that are not there ---- */

static int first_that_is(const struct inquest *inquest, enum weft_presence presence) {
    for (int rank = 0; rank < inquest->comm->nranks; rank++)
        if (inquest->comm->ranks[rank].presence == presence) return rank;
    return -1;
}

/* Across a link that is slow enough, the looks themselves are too far apart to show anything else. */
static bool find_long_way(const struct inquest *inquest) {
    const struct weft_seen_rank *ranks = inquest->comm->ranks;
    int far = 0, near = 0;
    for (int rank = inquest->comm->nranks - 1; rank >= 0; rank--) {
        if (ranks[rank].round_trip >= ranks[far].round_trip) far = rank;
        if (ranks[rank].local) near = rank;
    }
    return ranks[far].round_trip >= long_round_trip &&
           find(inquest, WEFT_HAS_SLOW_LINK, far, near,
                "the link between rank %d and rank %d is slow (host %s and host %s): a round trip takes %s",
                far, near, ranks[far].member.host, ranks[near].member.host,
                weft_duration_text(ranks[far].round_trip).text);
}

static bool find_absence(const struct inquest *inquest) {
    int rank = first_that_is(inquest, WEFT_STOPPED);
    if (rank >= 0)
        return find(inquest, WEFT_HAS_STOPPED_RANK, rank, -1,
                    "rank %d is stopped (%s), by a signal or a debugger", rank, place_of(inquest, rank).text);
    rank = first_that_is(inquest, WEFT_SILENT);
    if (rank >= 0 && inquest->comm->ranks[rank].round_trip >= long_round_trip) return find_long_way(inquest);
    if (rank >= 0)
        return find(inquest, WEFT_HAS_STOPPED_RANK, rank, -1,
                    "rank %d is stopped (%s): its host answers, but it does not", rank,
                    place_of(inquest, rank).text);
    if ((rank = first_that_is(inquest, WEFT_UNREACHED)) < 0) return false;
    const struct weft_seen_rank *seen = &inquest->comm->ranks[rank];
    return find(inquest, WEFT_HAS_UNREACHABLE_RANK, rank, -1,
                "rank %d cannot be reached from here (%s) at %s: %s", rank, place_of(inquest, rank).text,
                weft_address_text(&(union weft_address){seen->member.address}).text,
                seen->error ? strerror(seen->error)
                            : "its host or its link is down, or a firewall is in the way");
}

/* ---- Ranks that wait ---- */

static bool waits_long(const struct weft_activity *activity) {
    bool is_in_transfer = activity->call && !activity->is_collective;
    return activity->waited >= (is_in_transfer ? long_in_transfer : long_in_collective);
}

/* The ranks find this too, but only after half a second. */
static bool find_difference(const struct inquest *inquest) {
    int first = -1;
    for (int rank = 0; rank < inquest->comm->nranks; rank++) {
        const struct weft_activity *own = &inquest->activities[rank],
                                   *other = &inquest->activities[first < 0 ? 0 : first];
        if (!own->is_collective) continue;
        if (first < 0 || own->call->number < other->call->number)
            first = rank;
        else if (own->call->number == other->call->number && own->call->signature != other->call->signature)
            return find(inquest, WEFT_HAS_DIFFERENT_CALLS, first, rank,
                        "the calls differ: collective number %" PRId64 " is %s on rank %d, but %s on rank %d",
                        weft_get(&own->call->number), weft_activity_text(other).text, first,
                        weft_activity_text(own).text, rank);
    }
    return false;
}

struct remark {
    char text[sizeof(struct weft_call_text) + 32];
};

/* For a rank that is called late. */
static struct remark remark_on_transfer(const struct weft_activity *activity) {
    struct remark remark = {""};
    if (weft_is_in_call(activity))
        snprintf(remark.text, sizeof remark.text, "; it has %s open", weft_activity_text(activity).text);
    return remark;
}

/* A rank in a transfer may be held up by another, so it is named only if nothing else is. */
static bool find_laggard(const struct inquest *inquest, bool may_be_in_transfer) {
    const struct weft_activity *all = inquest->activities;
    int waiter = -1, laggard = -1, others = -1;
    for (int rank = 0; rank < inquest->comm->nranks; rank++)
        if (all[rank].is_collective && waits_long(&all[rank]) &&
            (waiter < 0 || all[rank].waited > all[waiter].waited))
            waiter = rank;
    for (int rank = 0; rank < inquest->comm->nranks && waiter >= 0; rank++) {
        if (!report_of(inquest, rank) || all[rank].reached >= all[waiter].reached ||
            (weft_is_in_call(&all[rank]) && (all[rank].is_collective || !may_be_in_transfer)))
            continue;
        others++;
        if (laggard < 0 || all[rank].reached < all[laggard].reached) laggard = rank;
    }
    if (laggard < 0) return false;
    char more[48] = "";
    if (others > 0) snprintf(more, sizeof more, "; nor %s %d more", others == 1 ? "has" : "have", others);
    return find(inquest, WEFT_HAS_LATE_RANK, laggard, -1,
                "rank %d is late (%s): rank %d has waited %s in collective number %" PRId64
                ", which %s has not reached%s%s",
                laggard, place_of(inquest, laggard).text, waiter, weft_duration_text(all[waiter].waited).text,
                all[waiter].reached, all[laggard].is_queued ? "its GPU" : "it",
                remark_on_transfer(&all[laggard]).text, more);
}

static bool find_slow_link(const struct inquest *inquest, const struct weft_link_records *links) {
    const struct weft_link_record *link = weft_slowest_link(links, inquest->comm);
    if (!link) return false;
    int64_t waited = inquest->activities[link->to].waited;
    bool is_stuck = !link->has_delivered && waited >= stuck_after;
    char evidence[128];
    if (is_stuck)
        snprintf(evidence, sizeof evidence, "what was sent has not come in %s",
                 weft_duration_text(waited).text);
    else
        snprintf(evidence, sizeof evidence,
                 "data was overdue for %.0f%% of the time, and it carries %.3g Mb/s",
                 100 * (double)link->lagged / (double)link->spanned,
                 8e-6 * link->bytes / weft_seconds(link->spanned));
    return find(inquest, is_stuck ? WEFT_HAS_STUCK_LINK : WEFT_HAS_SLOW_LINK, link->from, link->to,
                "the link from rank %d to rank %d is %s (host %s to host %s): %s", link->from, link->to,
                is_stuck ? "stuck" : "slow", inquest->comm->ranks[link->from].member.host,
                inquest->comm->ranks[link->to].member.host, evidence);
}

static bool find_awaited(const struct inquest *inquest, int waiter) {
    const struct weft_activity *own = &inquest->activities[waiter];
    return find(inquest, WEFT_HAS_LATE_RANK, own->awaited, -1,
                "rank %d is late (%s): rank %d has waited %s for it%s%s%s", own->awaited,
                place_of(inquest, own->awaited).text, waiter, weft_duration_text(own->waited).text,
                own->call ? " in " : "", own->call ? weft_activity_text(own).text : "",
                remark_on_transfer(&inquest->activities[own->awaited]).text);
}

/* It is no deadlock if one of them only has a transfer going on in the background. */
static bool find_circle(const struct inquest *inquest, int first) {
    const struct weft_activity *all = inquest->activities;
    int rank = first, odd_one = -1;
    do {
        const struct weft_activity *own = &all[rank], *other = &all[own->awaited];
        if (report_of(inquest, own->awaited)->head.is_in_background) return find_awaited(inquest, rank);
        if (odd_one < 0 && own->call && other->call && !(own->is_collective && other->is_collective))
            odd_one = rank;
    } while ((rank = all[rank].awaited) != first);
    if (odd_one < 0)
        return find(inquest, WEFT_HAS_STUCK_LINK, all[first].awaited, first,
                    "all wait for each other, so a link is stuck, perhaps that from rank %d to rank %d",
                    all[first].awaited, first);
    int other = all[odd_one].awaited;
    return find(inquest, WEFT_HAS_DIFFERENT_CALLS, odd_one, other,
                "the calls differ, and wait for each other: rank %d is in %s, and rank %d in %s", odd_one,
                weft_activity_text(&all[odd_one]).text, other, weft_activity_text(&all[other]).text);
}

/* Follows who waits for whom, to a rank that has made no call, or round a circle. */
static bool find_end_of_chain(const struct inquest *inquest) {
    const struct weft_activity *all = inquest->activities;
    int waiter = -1;
    for (int rank = 0; rank < inquest->comm->nranks; rank++)
        if (waits_long(&all[rank]) && all[rank].awaited >= 0 &&
            (waiter < 0 || all[rank].waited > all[waiter].waited))
            waiter = rank;
    if (waiter < 0) return false;
    for (int steps = 0; steps < inquest->comm->nranks; steps++) {
        int next = all[waiter].awaited;
        if (report_of(inquest, next) && !weft_is_in_call(&all[next]) && all[next].waited == 0)
            return find_awaited(inquest, waiter);
        if (all[next].waited < long_in_collective || all[next].awaited < 0) return false;
        waiter = next;
    }
    return find_circle(inquest, waiter);
}

static bool find_late_replayer(const struct inquest *inquest) {
    double share = 0;
    int rank = weft_find_late_replayer(inquest->comm, &share);
    return rank >= 0 && find(inquest, WEFT_HAS_LATE_RANK, rank, -1,
                             "rank %d is late (%s): in replays of graphs, it keeps the others waiting for "
                             "%.0f%% of the time",
                             rank, place_of(inquest, rank).text, 100 * share);
}

static weft_status_t find_straggler(const struct inquest *inquest) {
    struct weft_straggler straggler;
    weft_status_t status = weft_find_straggler(inquest->comm, &straggler);
    if (status == WEFT_OK && straggler.rank >= 0)
        find(inquest, WEFT_HAS_LATE_RANK, straggler.rank, -1,
             "rank %d is late (%s): in the last %s it kept the others waiting %d times, for %s on average",
             straggler.rank, place_of(inquest, straggler.rank).text, weft_duration_text(straggler.span).text,
             straggler.times, weft_duration_text(straggler.lateness / straggler.times).text);
    return status;
}

weft_status_t weft_judge(const struct weft_seen_comm *comm, const struct weft_link_records *links,
                         struct weft_verdict *verdict) {
    struct inquest inquest = {comm, NULL, verdict};
    if (comm->id == 0) {
        const struct weft_report *report = report_of(&inquest, 0);
        find(&inquest, WEFT_IS_STARTING, -1, -1, "starting, for %s so far",
             weft_duration_text(report->now - report->head.opened).text);
        return WEFT_OK;
    }
    inquest.activities = calloc((size_t)comm->nranks, sizeof *inquest.activities);
    if (!inquest.activities) return weft_fail_memory("the ranks' calls");
    for (int rank = 0; rank < comm->nranks; rank++)
        if (report_of(&inquest, rank)) inquest.activities[rank] = weft_activity_of(report_of(&inquest, rank));

    find(&inquest, WEFT_IS_HEALTHY, -1, -1, "healthy");
    bool is_found = find_failure(&inquest) || find_absence(&inquest) || find_difference(&inquest) ||
                    find_laggard(&inquest, false) || find_slow_link(&inquest, links) ||
                    find_long_way(&inquest) || find_end_of_chain(&inquest) || find_laggard(&inquest, true) ||
                    find_late_replayer(&inquest);
    free(inquest.activities);
    return is_found ? WEFT_OK : find_straggler(&inquest);
}
