#include "cli/status/activity.h"

#include <stdio.h>

static const struct weft_entry *oldest_unfinished(const struct weft_entry *entries, int count) {
    for (int i = 0; i < count; i++)
        if (entries[i].ended == WEFT_UNFINISHED) return &entries[i];
    return NULL;
}

static int64_t last_end(const struct weft_report *report) {
    int64_t latest = 0;
    for (int i = 0; i < report->ncollectives + report->ntransfers; i++)
        if (weft_report_collectives(report)[i].ended > latest)
            latest = weft_report_collectives(report)[i].ended;
    return latest;
}

static int64_t since(const struct weft_report *report, int64_t time) {
    return time <= 0 ? -1 : time < report->now ? report->now - time : 0;
}

struct weft_activity weft_activity_of(const struct weft_report *report) {
    const struct weft_ledger_head *head = &report->head;
    const struct weft_entry *collective =
                                oldest_unfinished(weft_report_collectives(report), report->ncollectives),
                            *transfer = oldest_unfinished(weft_report_transfers(report), report->ntransfers);
    bool on_gpu = head->device != WEFT_ON_HOST, is_ahead = collective && on_gpu && collective->began == 0;
    struct weft_activity activity = {.reached =
                                         collective ? collective->number - is_ahead : head->collectives,
                                     .awaited = (int)head->awaited - 1};
    activity.is_collective = collective && !(is_ahead && transfer && transfer->began != 0);
    activity.call = activity.is_collective ? collective : transfer;
    activity.is_queued = activity.call && on_gpu && activity.call->began == 0 && head->waiting_since == 0;
    activity.waited = head->waiting_since ? since(report, head->waiting_since) : 0;
    activity.lasted = since(report, weft_is_in_call(&activity) ? activity.call->began : last_end(report));
    return activity;
}

struct weft_call_text weft_activity_text(const struct weft_activity *activity) {
    return (activity->is_collective ? weft_collective_text : weft_transfer_text)(activity->call);
}

struct weft_duration_text weft_duration_text(int64_t time) {
    static const struct {
        const char *name;
        int64_t length, most;
    } units[] = {{"us", WEFT_MICROSECOND, 999},
                 {"ms", WEFT_MILLISECOND, 999},
                 {"s", WEFT_SECOND, 300},
                 {"min", 60 * WEFT_SECOND, 300},
                 {"h", 3600 * WEFT_SECOND, 0}};
    size_t unit = 0;
    while (unit + 1 < WEFT_LENGTH(units) && time > units[unit].most * units[unit].length) unit++;
    double count = (double)time / (double)units[unit].length;
    struct weft_duration_text duration;
    snprintf(duration.text, sizeof duration.text, "%.*f %s", count < 100, count, units[unit].name);
    return duration;
}
