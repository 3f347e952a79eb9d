#include "cli/status/straggler.h"

#include "cli/times.h"

#include <stdlib.h>

enum { FEWEST_TIMES = 3, UNKNOWN = -1 };

static const int64_t horizon = 10 * WEFT_SECOND, least_lateness = 2 * WEFT_MILLISECOND;

/* In all. A busy scheduler gives any rank a few time slices. */
static const int64_t least_cost = 200 * WEFT_MILLISECOND;

/* One rank's account, as its calls are walked from the newest back. */
struct account {
    const struct weft_report *report;
    const struct weft_entry *call, *timed_before; /* the second is the latest such, or NULL */
    int64_t next_beginning;                       /* of the first timed call from `call` on */
    const struct weft_entry *transfer;            /* no earlier one began after `timed_before` ended */
    int64_t outside, inside;                      /* before and in `call` */
    int64_t lateness;
    int times;
};

static bool is_timed(const struct weft_entry *entry) {
    return entry->began > 0 && entry->ended > 0;
}

/* A pipeline's last stage comes last, but has spent that time in receives. */
static int64_t time_outside_transfers(struct account *account, int64_t from, int64_t to) {
    const struct weft_report *report = account->report;
    const struct weft_entry *first = weft_report_transfers(report), *end = first + report->ntransfers;
    while (account->transfer > first &&
           (account->transfer[-1].began == 0 || account->transfer[-1].began >= from))
        account->transfer--;
    if (account->transfer == first && first < end && first->number > 1) return UNKNOWN;
    int64_t outside = 0;
    for (const struct weft_entry *each = account->transfer; each < end && each->began < to; each++) {
        if (!is_timed(each) || each->ended <= from || each->ended < each->began) continue;
        if (each->began > from) outside += each->began - from;
        from = each->ended;
    }
    return outside + (to > from ? to - from : 0);
}

/* Returns false if the report does not go back so far. An untimed call was short, and came at some time
 * between the timed ones around it. */
static bool step_back_to(struct account *account, int64_t number) {
    const struct weft_entry *first = weft_report_collectives(account->report);
    while (account->call > first && account->call[-1].number >= number)
        if ((--account->call)->began > 0) account->next_beginning = account->call->began;
    const struct weft_entry *call = account->call;
    if (call == first + account->report->ncollectives || call->number != number) return false;
    if (account->timed_before && account->timed_before >= call) {
        const struct weft_entry *after = call;
        while (after > first && !is_timed(after - 1)) after--;
        account->timed_before = after > first ? after - 1 : NULL;
    }
    account->inside = is_timed(call) ? call->ended - call->began : 0;
    account->outside = account->timed_before ? time_outside_transfers(account, account->timed_before->ended,
                                                                      account->next_beginning)
                                             : UNKNOWN;
    return true;
}

static int64_t lower_median(int64_t *times, int count) {
    weft_sort_times(times, count);
    return count > 0 ? times[(count - 1) / 2] : 0;
}

/* Returns by how much the call was held up. `room` has a word for each rank. */
static int64_t charge_call(struct account *accounts, int nranks, int64_t *room) {
    int64_t longest_inside = 0, held = 0;
    int known = 0;
    for (int rank = 0; rank < nranks; rank++) {
        if (accounts[rank].inside > longest_inside) longest_inside = accounts[rank].inside;
        if (accounts[rank].outside != UNKNOWN) room[known++] = accounts[rank].outside;
    }
    if (longest_inside < least_lateness) return 0;
    int64_t usual_outside = lower_median(room, known);
    for (struct account *account = accounts; account < accounts + nranks; account++) {
        int64_t spared = longest_inside - account->inside, dawdled = account->outside - usual_outside;
        int64_t lateness = spared < dawdled ? spared : dawdled;
        if (lateness < least_lateness || lateness > WEFT_NEVER / WEFT_LEDGER_CALLS) continue;
        account->lateness += lateness;
        account->times++;
        if (lateness > held) held = lateness;
    }
    return held;
}

/* The latest collective that all have finished, or 0. */
static int64_t open_accounts(const struct weft_seen_comm *comm, struct account *accounts) {
    int64_t common = WEFT_NEVER;
    for (int rank = 0; rank < comm->nranks; rank++) {
        const struct weft_report *report = comm->ranks[rank].latest.report;
        if (!report) return 0;
        const struct weft_entry *first = weft_report_collectives(report), *end = first + report->ncollectives,
                                *finished = end;
        accounts[rank] = (struct account){report, end, end, report->now,
                                          .transfer = weft_report_transfers(report) + report->ntransfers};
        while (finished > first && finished[-1].ended == WEFT_UNFINISHED) finished--;
        if (finished == first) return 0;
        if (finished[-1].number < common) common = finished[-1].number;
    }
    return common == WEFT_NEVER ? 0 : common;
}

/* Chance makes every rank late at times. A straggler is either behind most of the hold-ups, or costs much,
 * and far more than the usual rank. */
static bool stands_out(const struct account *worst, int64_t usual, int64_t held, int64_t span) {
    return worst->times >= FEWEST_TIMES && worst->lateness >= least_cost &&
           (worst->lateness >= held / 4 * 3 ||
            (worst->lateness >= span / 10 && worst->lateness / 5 >= usual));
}

static struct weft_straggler judge(const struct weft_seen_comm *comm, struct account *accounts,
                                   int64_t *room) {
    int64_t held = 0, span = 0;
    for (int64_t number = open_accounts(comm, accounts); number > 0; number--) {
        bool is_known = true;
        for (int rank = 0; rank < comm->nranks && is_known; rank++)
            is_known = step_back_to(&accounts[rank], number);
        int64_t age = accounts->report->now - accounts->next_beginning;
        if (!is_known || age > horizon) break;
        span = age;
        held += charge_call(accounts, comm->nranks, room);
    }
    const struct account *worst = accounts;
    for (int rank = 0; rank < comm->nranks; rank++) {
        room[rank] = accounts[rank].lateness;
        if (room[rank] > worst->lateness) worst = &accounts[rank];
    }
    if (!stands_out(worst, lower_median(room, comm->nranks), held, span))
        return (struct weft_straggler){.rank = -1};
    return (struct weft_straggler){(int)(worst - accounts), worst->times, worst->lateness, span};
}

weft_status_t weft_find_straggler(const struct weft_seen_comm *comm, struct weft_straggler *straggler) {
    struct account *accounts = calloc((size_t)comm->nranks, sizeof *accounts);
    int64_t *room = calloc((size_t)comm->nranks, sizeof *room);
    weft_status_t status = accounts && room ? WEFT_OK : weft_fail_memory("the ranks' calls");
    if (status == WEFT_OK) *straggler = judge(comm, accounts, room);
    free(accounts);
    free(room);
    return status;
}
