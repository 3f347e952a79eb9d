#include "cli/metrics/census.h"

#include "cli/watch/process.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

static bool descends_from(pid_t pid, pid_t ancestor) {
    while (pid > 0 && pid != ancestor) pid = weft_process_parent(pid);
    return pid == ancestor;
}

static void admit(const struct weft_found_ledger *found, const struct weft_rank_filter *filter,
                  struct weft_census *census) {
    if (filter->ancestor && !descends_from(found->pid, filter->ancestor)) return;
    struct weft_report *report = weft_ledger_report(found, 0);
    if (!report || report->head.id == 0 || (filter->job && strcmp(report->head.job.text, filter->job) != 0)) {
        free(report);
        return;
    }
    struct weft_counted_rank *rank = &census->ranks[census->count++];
    *rank = (struct weft_counted_rank){report, found->pid, found->user,
                                       weft_process_state(found->pid) == WEFT_PROCESS_STOPPED,
                                       .rank = weft_number_text(report->head.rank)};
    snprintf(rank->comm.text, sizeof rank->comm.text, "%016" PRIx64, (uint64_t)report->head.id);
}

static int compare(int64_t a, int64_t b) {
    return (a > b) - (a < b);
}

static int compare_series(const struct weft_counted_rank *a, const struct weft_counted_rank *b) {
    int order = strcmp(a->comm.text, b->comm.text);
    return order ? order : compare(a->report->head.rank, b->report->head.rank);
}

static int compare_ranks(const void *first, const void *second) {
    const struct weft_counted_rank *a = first, *b = second;
    int order = compare_series(a, b);
    return order ? order : compare(a->pid, b->pid);
}

/* Any process can hold a copy of a ledger, and node_exporter complains of a series that comes twice. */
static void drop_repeats(struct weft_census *census) {
    size_t kept = 0;
    for (size_t i = 0; i < census->count; i++)
        if (kept > 0 && compare_series(&census->ranks[kept - 1], &census->ranks[i]) == 0)
            free(census->ranks[i].report);
        else
            census->ranks[kept++] = census->ranks[i];
    census->count = kept;
}

weft_status_t weft_census_take(const struct weft_rank_filter *filter, struct weft_census *census) {
    struct weft_ledgers found;
    weft_status_t status = weft_ledgers_find(0, &found);
    *census = (struct weft_census){calloc(found.count + 1, sizeof *census->ranks), .foreign = found.foreign};
    if (status == WEFT_OK && !census->ranks) status = weft_fail_memory("the list of ranks");
    if (status == WEFT_OK) {
        for (size_t i = 0; i < found.count; i++) admit(&found.each[i], filter, census);
        qsort(census->ranks, census->count, sizeof *census->ranks, compare_ranks);
        drop_repeats(census);
    }
    weft_ledgers_close(&found);
    return status;
}

void weft_census_free(struct weft_census *census) {
    for (size_t i = 0; i < census->count; i++) free(census->ranks[i].report);
    free(census->ranks);
    *census = (struct weft_census){0};
}
