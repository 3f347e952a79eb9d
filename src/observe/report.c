#include "observe/report.h"

#include "observe/recorder.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

static size_t bytes_for(int64_t nkinds, int64_t ntallies, int64_t nentries) {
    return sizeof(struct weft_report) + (size_t)nkinds * sizeof(struct weft_kind) +
           (size_t)ntallies * sizeof(struct weft_tally) + (size_t)nentries * sizeof(struct weft_entry);
}

size_t weft_largest_report(int nranks) {
    return bytes_for(WEFT_LEDGER_KINDS, nranks, (int64_t)2 * WEFT_LEDGER_CALLS);
}

/* ---- Checking ---- */

static bool is_within(int64_t value, int64_t least, int64_t most) {
    return value >= least && value <= most;
}

/* 73 years, which leaves room for a sum of four. */
static bool is_amount(int64_t value) {
    return is_within(value, -(INT64_MAX >> 2), INT64_MAX >> 2);
}

static bool has_sound_counts(const struct weft_ledger_head *head, int nranks) {
    return head->mark == WEFT_LEDGER_MARK && head->nranks == nranks && is_within(head->rank, 0, nranks - 1) &&
           is_within(head->nkinds, 1, WEFT_LEDGER_KINDS) && is_within(head->ntallies, 0, nranks) &&
           is_within(head->nrails, 0, WEFT_LEDGER_RAILS) && is_within(head->awaited, 0, nranks) &&
           is_within(head->failure.lost, -1, nranks - 1) && is_amount(head->collectives) &&
           is_amount(head->transfers) && is_amount(head->opened) && is_amount(head->waiting_since) &&
           is_amount(head->waited) && is_amount(head->failure.time);
}

#define END_TEXT(field) ((field).text[sizeof(field).text - 1] = '\0')

static void end_texts(struct weft_report *report) {
    struct weft_ledger_head *head = &report->head;
    END_TEXT(head->host), END_TEXT(head->program), END_TEXT(head->job), END_TEXT(head->name);
    END_TEXT(head->gpu_uuid), END_TEXT(head->failure.message);
    for (int rail = 0; rail < head->nrails; rail++) END_TEXT(head->rails[rail].name);
    for (struct weft_kind *kind = weft_report_kinds(report); kind < weft_report_kinds(report) + head->nkinds;
         kind++)
        END_TEXT(kind->collective), END_TEXT(kind->algorithm);
}

bool weft_report_is_sound(struct weft_report *report, size_t bytes, int nranks) {
    if (bytes < sizeof *report || !has_sound_counts(&report->head, nranks) || !is_amount(report->now) ||
        !is_amount(report->wall_time) || !is_within(report->ncollectives, 0, WEFT_LEDGER_CALLS) ||
        !is_within(report->ntransfers, 0, WEFT_LEDGER_CALLS) ||
        bytes !=
            bytes_for(report->head.nkinds, report->head.ntallies, report->ncollectives + report->ntransfers))
        return false;
    end_texts(report);
    const struct weft_tally *tallies = weft_report_tallies(report);
    for (int i = 0; i < report->head.ntallies; i++)
        if (!is_within(tallies[i].peer, 0, nranks - 1) || !is_amount(tallies[i].bytes)) return false;
    const struct weft_entry *entries = weft_report_collectives(report);
    for (int i = 0; i < report->ncollectives + report->ntransfers; i++)
        if (!is_amount(entries[i].number) || !is_amount(entries[i].began) || !is_amount(entries[i].ended))
            return false;
    return true;
}

/* ---- Taking ---- */

static int copy_calls(const struct weft_entry *ring, int64_t latest, int most, struct weft_entry *copies) {
    int count = 0;
    for (int64_t number = latest > most ? latest - most + 1 : 1; number <= latest; number++)
        count += weft_entry_copy(ring, number, &copies[count]);
    return count;
}

struct weft_report *weft_report_take(const struct weft_ledger *ledger, int nranks, int ncalls) {
    struct weft_report start = {0};
    weft_copy_words(&start.head, &ledger->head, sizeof start.head);
    if (!has_sound_counts(&start.head, nranks)) return NULL;
    ncalls = ncalls < 0 ? 0 : ncalls < WEFT_LEDGER_CALLS ? ncalls : WEFT_LEDGER_CALLS;
    struct weft_report *report =
        malloc(bytes_for(start.head.nkinds, start.head.ntallies, (int64_t)2 * ncalls));
    if (!report) return NULL;
    memcpy(report, &start, sizeof start);
    weft_copy_words(weft_report_kinds(report), ledger->kinds,
                    (size_t)start.head.nkinds * sizeof *ledger->kinds);
    weft_copy_words(weft_report_tallies(report), ledger->tallies,
                    (size_t)start.head.ntallies * sizeof *ledger->tallies);
    report->ncollectives =
        copy_calls(ledger->collectives, start.head.collectives, ncalls, weft_report_collectives(report));
    report->ntransfers =
        copy_calls(ledger->transfers, start.head.transfers, ncalls, weft_report_transfers(report));
    report->now = weft_now();
    report->wall_time = weft_wall_time();
    if (weft_report_is_sound(report, weft_report_bytes(report), nranks)) return report;
    free(report);
    return NULL;
}

/* ---- Reading ---- */

/* A call may be of a kind that is newer than the head. */
const struct weft_kind *weft_kind_of(const struct weft_report *report, const struct weft_entry *entry) {
    int64_t kind = (int64_t)((uint64_t)entry->kind % WEFT_LEDGER_KINDS);
    return &weft_report_kinds(report)[kind < report->head.nkinds ? kind : WEFT_KIND_UNPLANNED];
}

struct weft_call_text weft_collective_text(const struct weft_entry *entry) {
    struct weft_call_text call;
    struct weft_shape shape;
    memcpy(&shape, (int64_t[]){entry->shape[0], entry->shape[1]}, sizeof shape);
    weft_shape_describe(&shape, (uint64_t)entry->signature, call.text, sizeof call.text);
    return call;
}

struct weft_call_text weft_transfer_text(const struct weft_entry *entry) {
    struct weft_call_text call;
    bool sends = entry->kind % WEFT_LEDGER_KINDS == WEFT_KIND_SEND;
    char peer[32] = "any rank", tag[32] = "any tag";
    if (entry->peer != WEFT_ANY_SOURCE) snprintf(peer, sizeof peer, "rank %" PRId64, weft_get(&entry->peer));
    if (entry->tag != WEFT_ANY_TAG) snprintf(tag, sizeof tag, "tag %" PRId64, weft_get(&entry->tag));
    snprintf(call.text, sizeof call.text, "%s(%" PRId64 " bytes, %s %s, %s)", sends ? "send" : "recv",
             weft_get(&entry->bytes), sends ? "to" : "from", peer, tag);
    return call;
}
