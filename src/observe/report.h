/* A report: a copy of a ledger in one piece, which can be read at leisure or sent. It is freed with free().
 */
#ifndef WEFT_OBSERVE_REPORT_H
#define WEFT_OBSERVE_REPORT_H

#include "observe/ledger.h"

#include <stdbool.h>

struct weft_report {
    int64_t now, wall_time; /* by the rank's clock, and since 1970 */
    int32_t ncollectives, ntransfers;
    struct weft_ledger_head head;
    /* The kinds follow, and then the tallies, the collectives and the transfers, oldest first. */
};

static inline struct weft_kind *weft_report_kinds(const struct weft_report *report) {
    return (struct weft_kind *)(report + 1);
}

static inline struct weft_tally *weft_report_tallies(const struct weft_report *report) {
    return (struct weft_tally *)(weft_report_kinds(report) + report->head.nkinds);
}

static inline struct weft_entry *weft_report_collectives(const struct weft_report *report) {
    return (struct weft_entry *)(weft_report_tallies(report) + report->head.ntallies);
}

static inline struct weft_entry *weft_report_transfers(const struct weft_report *report) {
    return weft_report_collectives(report) + report->ncollectives;
}

static inline size_t weft_report_bytes(const struct weft_report *report) {
    return (size_t)((const char *)(weft_report_transfers(report) + report->ntransfers) -
                    (const char *)report);
}

size_t weft_largest_report(int nranks);

/* With up to `ncalls` of the latest collectives, and as many transfers. The ledger has room for `nranks`, and
 * is not trusted otherwise. NULL if memory is short or the ledger makes no sense. */
struct weft_report *weft_report_take(const struct weft_ledger *ledger, int nranks, int ncalls);

/* For one that has come from elsewhere. If it is sound, its counts, ranks and kinds are in range, its texts
 * end, and its times can be added without overflow. */
bool weft_report_is_sound(struct weft_report *report, size_t bytes, int nranks);

const struct weft_kind *weft_kind_of(const struct weft_report *report, const struct weft_entry *entry);

struct weft_call_text {
    char text[104];
};

/* Such as "all_reduce(count 8, float32, sum)" and "send(8 bytes, to rank 1, tag 0)". */
struct weft_call_text weft_collective_text(const struct weft_entry *entry);
struct weft_call_text weft_transfer_text(const struct weft_entry *entry);

#endif
