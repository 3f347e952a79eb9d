#include "cli/status/links.h"

#include <stdlib.h>

enum { FEWEST_LAGS = 3 };

static const int64_t shortest_lag = 50 * WEFT_MILLISECOND;
static const double least_lagging_share = 0.2, busy_share_of_rate = 0.25;

static int compare_with_peer(const void *peer, const void *tally) {
    return *(const int *)peer - (int)((const struct weft_tally *)tally)->peer;
}

static struct weft_tally tally_of(const struct weft_report *report, int peer) {
    const struct weft_tally *tally = bsearch(&peer, weft_report_tallies(report),
                                             (size_t)report->head.ntallies, sizeof *tally, compare_with_peer);
    return tally ? *tally : (struct weft_tally){0};
}

static weft_status_t list_links(struct weft_link_records *links, const struct weft_seen_comm *comm) {
    size_t count = 0;
    for (int rank = 0; rank < comm->nranks; rank++)
        if (comm->ranks[rank].latest.report) count += (size_t)comm->ranks[rank].latest.report->head.ntallies;
    links->each = calloc(count + 1, sizeof *links->each);
    if (!links->each) return weft_fail_memory("the list of links");
    for (int rank = 0; rank < comm->nranks; rank++) {
        const struct weft_report *report = comm->ranks[rank].latest.report;
        for (int i = 0; report && i < report->head.ntallies; i++)
            links->each[links->count++] =
                (struct weft_link_record){rank, (int)weft_report_tallies(report)[i].peer, .lags = 0};
    }
    return WEFT_OK;
}

/* One that is waiting but has had no CPU is not. */
static bool was_polling(const struct weft_seen_rank *seen) {
    const struct weft_ledger_head *before = &seen->earlier.report->head, *now = &seen->latest.report->head;
    return seen->presence == WEFT_PRESENT && before->waiting_since && now->waiting_since &&
           (now->looks != before->looks || now->sleeps);
}

static void look_at(struct weft_link_record *link, const struct weft_seen_rank *sender,
                    const struct weft_seen_rank *receiver) {
    if (!sender->earlier.report || !receiver->earlier.report || receiver->latest.heard == link->heard ||
        receiver->latest.asked < sender->earlier.heard + WEFT_BETWEEN_SIGHTINGS ||
        sender->latest.heard <= receiver->earlier.heard)
        return;
    link->heard = receiver->latest.heard;
    struct weft_tally sent = tally_of(sender->earlier.report, link->to),
                      got = tally_of(receiver->latest.report, link->from),
                      had = tally_of(receiver->earlier.report, link->from);
    int64_t time = receiver->latest.heard - receiver->earlier.heard;
    link->spanned += time;
    link->bytes += (double)(tally_of(sender->latest.report, link->to).bytes - sent.bytes);
    link->has_delivered |= got.arrived != had.arrived;

    /* A sender that is through with the call has handed all of it to the network. */
    const struct weft_report *own = sender->latest.report;
    bool is_through = own->ncollectives > 0 &&
                      weft_report_collectives(own)[own->ncollectives - 1].ended != WEFT_UNFINISHED &&
                      own->head.collectives >= receiver->latest.report->head.collectives;
    if (!was_polling(receiver) || !(was_polling(sender) || is_through || own->head.collectives == 0)) return;
    link->watched += time;
    if (got.arrived < sent.posted) link->lagged += time, link->lags++;
}

weft_status_t weft_links_look(struct weft_link_records *links, const struct weft_seen_comm *comm) {
    if (comm->id == 0) return WEFT_OK;
    if (!links->each) return list_links(links, comm);
    for (struct weft_link_record *link = links->each; link < links->each + links->count; link++)
        look_at(link, &comm->ranks[link->from], &comm->ranks[link->to]);
    return WEFT_OK;
}

/* Then its messages only queue behind each other. */
static bool has_busy_end(const struct weft_link_records *links, const struct weft_link_record *link,
                         double rate) {
    double out = 0, in = 0;
    for (const struct weft_link_record *other = links->each; other < links->each + links->count; other++) {
        if (other->from == link->from) out += other->bytes;
        if (other->to == link->to) in += other->bytes;
    }
    return rate > 0 && (out > in ? out : in) >= busy_share_of_rate * rate * weft_seconds(link->lagged);
}

const struct weft_link_record *weft_slowest_link(const struct weft_link_records *links,
                                                 const struct weft_seen_comm *comm) {
    const struct weft_link_record *slowest = NULL;
    for (const struct weft_link_record *link = links->each; link < links->each + links->count; link++)
        if (link->lags >= FEWEST_LAGS && link->lagged >= shortest_lag &&
            (double)link->lagged >= least_lagging_share * (double)link->watched &&
            (!slowest || link->lagged > slowest->lagged))
            slowest = link;
    return slowest && !has_busy_end(links, slowest, (double)weft_any_head(comm)->network_rate) ? slowest
                                                                                               : NULL;
}
