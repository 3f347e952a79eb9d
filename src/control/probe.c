/* Asking a peer how it is, comparing recent calls with it, and finding the rank that all are waiting for. */
#include "control/state.h"

#include "observe/report.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

/* A laggard reports again for as long as it is asked, which is at least twice a second. */
static const int64_t between_reports = 200 * WEFT_MILLISECOND, report_life = 2500 * WEFT_MILLISECOND;

static const int64_t longest_hearing = WEFT_SECOND;

struct weft_call_record weft_recall(const struct weft_recorder *recorder, uint64_t number) {
    struct weft_entry entry;
    if (!weft_entry_copy(recorder->ledger->collectives, (int64_t)number, &entry))
        return (struct weft_call_record){0};
    struct weft_call_record record = {number, (uint64_t)entry.signature, (uint64_t)entry.lineage, ""};
    snprintf(record.text, sizeof record.text, "%s", weft_collective_text(&entry).text);
    return record;
}

struct weft_standing weft_own_standing(const struct weft_control *control) {
    return (struct weft_standing){(uint64_t)weft_latest_collective(control->options.recorder),
                                  control->options.rank, control->waits > 0};
}

void weft_control_count_waits(struct weft_control *control, int change) {
    control->waits += change;
}

/* Of the WEFT_RECENT_CALLS up to `latest`. Returns the bytes of those that are still known. */
static size_t recall_recent(const struct weft_control *control, uint64_t latest,
                            struct weft_call_record *records) {
    size_t count = 0;
    for (uint64_t call = latest > WEFT_RECENT_CALLS ? latest - WEFT_RECENT_CALLS + 1 : 1; call <= latest;
         call++) {
        records[count] = weft_recall(control->options.recorder, call);
        count += records[count].number != 0;
    }
    return count * sizeof *records;
}

static void send_probe(struct weft_control *control, int peer, bool is_overdue) {
    struct {
        struct probe probe;
        struct weft_call_record records[WEFT_RECENT_CALLS];
    } frame = {.probe = {weft_now(), weft_own_standing(control).calls, is_overdue}};
    size_t bytes = recall_recent(control, frame.probe.calls, frame.records);
    weft_link_send(control, peer, FRAME_PROBE, &frame, sizeof frame.probe + bytes);
}

void weft_control_probe(struct weft_control *control, int peer, bool is_overdue) {
    pthread_mutex_lock(&control->lock);
    send_probe(control, peer, is_overdue);
    weft_control_unlock(control);
}

/* Oldest first, so that the peer finds the first call that differs. Once, since that may be forgotten by now,
 * and the two would then go on showing each other. */
static void show_past(struct weft_control *control, int peer) {
    if (control->peers[peer].has_seen_past) return;
    control->peers[peer].has_seen_past = true;
    uint64_t latest = weft_own_standing(control).calls;
    for (uint64_t back = WEFT_LEDGER_CALLS; back > 0;) {
        struct weft_call_record records[WEFT_RECENT_CALLS];
        back -= WEFT_RECENT_CALLS;
        if (back < latest)
            weft_link_send(control, peer, FRAME_PAST, records,
                           recall_recent(control, latest - back, records));
    }
}

/* The peer sends any fault that it knows of before its answer, so an answer means that there is no other. The
 * past is long, and so shown only to a peer that has found no difference in the recent calls. */
bool weft_control_hear_out(struct weft_control *control, struct weft_hearing *hearing, int peer,
                           weft_status_t status, int64_t now) {
    pthread_mutex_lock(&control->lock);
    const struct peer *known = &control->peers[peer];
    bool is_new = hearing->deadline == 0, is_answered = !is_new && known->answered >= hearing->asked;
    bool goes_deeper =
        is_answered && status == WEFT_MISMATCH && !hearing->has_shown_past && control->told.status == WEFT_OK;
    if (is_new) hearing->deadline = now + longest_hearing;
    if (goes_deeper) show_past(control, peer), hearing->has_shown_past = true;
    if (is_new || goes_deeper) hearing->asked = weft_now(), send_probe(control, peer, false);
    bool is_over = (is_answered && !goes_deeper) || known->said_goodbye || now >= hearing->deadline;
    weft_control_unlock(control);
    return is_over;
}

void weft_probe_compare(struct weft_control *control, int peer, const char *records, size_t bytes) {
    struct weft_call_record theirs, ours;
    if (control->weight != WEIGHT_NONE) return;
    for (size_t at = 0; at < bytes; at += sizeof theirs) {
        memcpy(&theirs, records + at, sizeof theirs);
        ours = weft_recall(control->options.recorder, theirs.number);
        if (ours.number != 0 && ours.signature == theirs.signature && ours.lineage != theirs.lineage)
            show_past(control, peer); /* the ranks differed before this call */
        if (ours.number == 0 || ours.signature == theirs.signature) continue;
        weft_control_raise(
            control,
            weft_fail(WEFT_MISMATCH,
                      "the ranks disagree on collective number %" PRIu64 ": %s called %.*s, but %s called %s",
                      ours.number, weft_control_name(control, peer).text, (int)sizeof theirs.text,
                      theirs.text, weft_control_name(control, control->options.rank).text, ours.text));
        return;
    }
}

/* ---- Laggards ---- */

/* One that is behind comes before one that is not, and one that waits for nobody before one that does. */
static bool is_likelier(const struct laggard *a, const struct laggard *b) {
    if (a->is_behind != b->is_behind) return a->is_behind > b->is_behind;
    if (a->standing.waits != b->standing.waits) return a->standing.waits < b->standing.waits;
    if (a->standing.calls != b->standing.calls) return a->standing.calls < b->standing.calls;
    return a->standing.rank < b->standing.rank;
}

/* Only the likeliest goes on, so many late ranks make hardly more traffic than one. */
void weft_probe_hear_laggard(struct weft_control *control, const struct laggard *laggard) {
    struct peer *peer = &control->peers[laggard->standing.rank];
    int64_t now = weft_now();
    if (laggard->serial <= peer->laggard_serial) return;
    peer->laggard_serial = laggard->serial;
    if (control->laggard.serial != 0 && now - control->laggard_heard < report_life &&
        control->laggard.standing.rank != laggard->standing.rank && is_likelier(&control->laggard, laggard))
        return;
    control->laggard = *laggard;
    control->laggard_heard = now;
    weft_link_flood(control, FRAME_LAGGARD, laggard, sizeof *laggard);
}

static void report_self(struct weft_control *control, struct weft_standing own, bool is_behind) {
    struct laggard *report = &control->own_report;
    int64_t now = weft_now();
    if (now - control->reported < between_reports && report->standing.calls == own.calls &&
        report->is_behind >= is_behind)
        return;
    *report = (struct laggard){own, report->serial + 1, is_behind};
    control->reported = now;
    weft_probe_hear_laggard(control, report);
}

struct weft_standing weft_control_laggard(struct weft_control *control, int64_t since) {
    pthread_mutex_lock(&control->lock);
    bool is_fresh = control->laggard.serial != 0 && control->laggard_heard + between_reports >= since &&
                    weft_now() - control->laggard_heard < report_life;
    struct weft_standing standing = is_fresh ? control->laggard.standing : (struct weft_standing){.rank = -1};
    pthread_mutex_unlock(&control->lock);
    return standing;
}

/* ---- Answers ---- */

/* An answer says that this rank knows of no fault but those that it has sent before. */
void weft_probe_answer(struct weft_control *control, struct link *link, const char *data, size_t bytes) {
    struct probe probe;
    memcpy(&probe, data, sizeof probe);
    if (control->weight != WEIGHT_NONE) return;
    weft_probe_compare(control, link->peer, data + sizeof probe, bytes - sizeof probe);
    weft_agreement_hear_probe(control, link->peer);
    struct answer answer = {probe.sent, weft_own_standing(control)};
    bool is_behind = answer.standing.calls < probe.calls;
    if (probe.is_overdue && (is_behind || !answer.standing.waits))
        report_self(control, answer.standing, is_behind);
    weft_link_write(control, link, FRAME_ANSWER, &answer, sizeof answer);
}

struct weft_peer_news weft_control_peer(struct weft_control *control, int peer) {
    pthread_mutex_lock(&control->lock);
    const struct peer *known = &control->peers[peer];
    struct weft_peer_news news = {weft_peer_has_left(known), known->said_goodbye, known->answered,
                                  known->standing};
    pthread_mutex_unlock(&control->lock);
    news.standing.rank = peer;
    return news;
}
