#include "cli/status/replays.h"

static const int64_t shortest_look = 200 * WEFT_MILLISECOND;
static const double least_share = 0.1;

bool weft_may_replay(const struct weft_roll *roll) {
    for (size_t i = 0; i < roll->ncomms; i++) {
        const struct weft_ledger_head *head = weft_any_head(&roll->comms[i]);
        if (head && head->device != WEFT_ON_HOST) return true;
    }
    return false;
}

/* Below 0 if the rank has made calls of its own meanwhile, or was not watched. */
static double waiting_share(const struct weft_seen_rank *seen) {
    const struct weft_report *report = seen->latest.report;
    if (!report || report->head.device == WEFT_ON_HOST ||
        report->head.collectives != seen->first.collectives || report->now - seen->first.time < shortest_look)
        return -1;
    return ((double)weft_time_waited(&report->head, report->now) - (double)seen->first.waited) /
           (double)(report->now - seen->first.time);
}

int weft_find_late_replayer(const struct weft_seen_comm *comm, double *share) {
    int least = 0, far_ahead = 0;
    double sum = 0;
    for (int rank = 0; rank < comm->nranks; rank++) {
        sum += waiting_share(&comm->ranks[rank]);
        if (waiting_share(&comm->ranks[rank]) < waiting_share(&comm->ranks[least])) least = rank;
    }
    double own = waiting_share(&comm->ranks[least]);
    for (int rank = 0; rank < comm->nranks; rank++)
        far_ahead += waiting_share(&comm->ranks[rank]) >= 2 * own + least_share;
    if (own < 0 || 2 * far_ahead < comm->nranks) return -1;
    *share = (sum - own) / (comm->nranks - 1) - own;
    return least;
}
