#include "cli/watch/roll.h"

#include "base/process.h"
#include "cli/watch/process.h"

#include <errno.h>
#include <netinet/tcp.h>
#include <stdlib.h>
#include <string.h>

/* ---- Opening and closing ---- */

/* The user counts too, since anyone can make a ledger with another's id. */
static struct weft_seen_comm *find_comm(const struct weft_roll *roll, int64_t id,
                                        const struct weft_found_ledger *found) {
    for (struct weft_seen_comm *comm = roll->comms; comm < roll->comms + roll->ncomms && id != 0; comm++)
        if (comm->id == id && comm->nranks == found->nranks && comm->witness->user == found->user)
            return comm;
    return NULL;
}

static struct weft_seen_comm *add_comm(struct weft_roll *roll, int64_t id,
                                       const struct weft_found_ledger *found) {
    struct weft_seen_comm comm = {id, found->nranks, found, NULL};
    int count = weft_count_seen(&comm);
    comm.ranks = calloc((size_t)count, sizeof *comm.ranks);
    if (!comm.ranks) return NULL;
    for (int rank = 0; rank < count; rank++) {
        struct weft_seen_rank *seen = &comm.ranks[rank];
        seen->inquiry.fd = -1;
        if (id != 0) seen->member = weft_ledger_members(found->ledger, found->nranks)[rank];
        seen->member.host[sizeof seen->member.host - 1] = '\0';
    }
    roll->nranks += (size_t)count;
    roll->comms[roll->ncomms] = comm;
    return &roll->comms[roll->ncomms++];
}

static weft_status_t add_ledger(struct weft_roll *roll, const struct weft_found_ledger *found) {
    int64_t id = found->ledger->head.id, rank = id ? found->ledger->head.rank : 0;
    if (rank < 0 || rank >= found->nranks) return WEFT_OK;
    struct weft_seen_comm *comm = find_comm(roll, id, found);
    if (!comm && !(comm = add_comm(roll, id, found))) return weft_fail_memory("the list of ranks");
    comm->ranks[rank].local = found;
    return WEFT_OK;
}

weft_status_t weft_roll_open(pid_t only, struct weft_roll *roll) {
    *roll = (struct weft_roll){0};
    weft_status_t status = weft_ledgers_find(only, &roll->ledgers);
    if (status == WEFT_OK && !(roll->comms = calloc(roll->ledgers.count + 1, sizeof *roll->comms)))
        status = weft_fail_memory("the list of communicators");
    for (size_t i = 0; i < roll->ledgers.count && status == WEFT_OK; i++)
        status = add_ledger(roll, &roll->ledgers.each[i]);
    return status;
}

static void hang_up(struct weft_seen_rank *seen) {
    weft_fd_close(seen->inquiry.fd);
    free(seen->inquiry.answer);
    seen->inquiry = (struct weft_inquiry){.fd = -1};
}

void weft_roll_close(struct weft_roll *roll) {
    for (size_t i = 0; i < roll->ncomms; i++) {
        for (int rank = 0; rank < weft_count_seen(&roll->comms[i]); rank++) {
            struct weft_seen_rank *seen = &roll->comms[i].ranks[rank];
            hang_up(seen);
            free(seen->latest.report);
            free(seen->earlier.report);
        }
        free(roll->comms[i].ranks);
    }
    free(roll->comms);
    weft_ledgers_close(&roll->ledgers);
}

const struct weft_ledger_head *weft_any_head(const struct weft_seen_comm *comm) {
    const struct weft_ledger_head *found = NULL;
    for (int rank = weft_count_seen(comm) - 1; rank >= 0; rank--) {
        const struct weft_report *report = comm->ranks[rank].latest.report;
        if (report && (!found || *report->head.name.text || !*found->name.text)) found = &report->head;
    }
    return found;
}

/* ---- One rank ---- */

static int compare_tallies(const void *left, const void *right) {
    return (int)(((const struct weft_tally *)left)->peer - ((const struct weft_tally *)right)->peer);
}

static void take_report(struct weft_seen_rank *seen, struct weft_report *report, int64_t asked) {
    qsort(weft_report_tallies(report), (size_t)report->head.ntallies, sizeof(struct weft_tally),
          compare_tallies);
    if (!seen->latest.report)
        seen->first = (struct weft_first_sighting){report->now, weft_time_waited(&report->head, report->now),
                                                   report->head.collectives};
    free(seen->earlier.report);
    seen->earlier = seen->latest;
    seen->latest = (struct weft_sighting){report, asked, weft_now()};
    seen->presence = WEFT_PRESENT;
}

static void read_local(struct weft_seen_rank *seen, int ncalls) {
    int64_t asked = weft_now();
    struct weft_report *report = weft_ledger_report(seen->local, ncalls);
    if (report) take_report(seen, report, asked);
    enum weft_process_state state = weft_process_state(seen->local->pid);
    if (state != WEFT_PROCESS_RUNS) seen->presence = state == WEFT_PROCESS_STOPPED ? WEFT_STOPPED : WEFT_GONE;
}

/* Whatever else listens at its port now, the rank does not. */
static void lose(struct weft_seen_rank *seen, int error) {
    bool has_ended = error == 0 || error == ECONNREFUSED || error == ECONNRESET || error == EPIPE;
    seen->presence = has_ended ? WEFT_GONE : WEFT_UNREACHED;
    seen->error = error;
    hang_up(seen);
}

static void dial(struct weft_seen_rank *seen) {
    const union weft_address address = {seen->member.address};
    seen->inquiry.fd = weft_socket_dial(&address);
    if (seen->inquiry.fd < 0 && errno == EMFILE && weft_allow_more_descriptors(1 << 20))
        seen->inquiry.fd = weft_socket_dial(&address);
    if (seen->inquiry.fd < 0) lose(seen, errno);
}

/* A rank closes a connection that is idle for long, or whose descriptor it needs, so only a new one tells. */
static void note_break(struct weft_seen_rank *seen, int error) {
    struct weft_inquiry broken = seen->inquiry;
    if (!broken.has_served) {
        lose(seen, error);
        return;
    }
    hang_up(seen);
    seen->inquiry.asked = broken.asked;
    dial(seen);
}

static void send_query(const struct weft_seen_comm *comm, struct weft_seen_rank *seen, int ncalls) {
    struct {
        struct frame frame;
        struct query query;
    } message = {{FRAME_QUERY, sizeof(struct query)},
                 {weft_observer_proof(comm->witness->ledger->key, (int)(seen - comm->ranks)), ncalls}};
    if (send(seen->inquiry.fd, &message, sizeof message, MSG_NOSIGNAL) != sizeof message) {
        if (errno != EAGAIN) note_break(seen, errno);
        return;
    }
    seen->inquiry.is_sent = true;
    if (seen->presence != WEFT_UNREACHED) return;
    struct tcp_info connection = {0};
    getsockopt(seen->inquiry.fd, IPPROTO_TCP, TCP_INFO, &connection, &(socklen_t){sizeof connection});
    seen->round_trip = connection.tcpi_rtt * WEFT_MICROSECOND;
    seen->presence = WEFT_SILENT;
}

/* Returns whether the part, which starts `offset` bytes into the answer, is whole. */
static bool receive_part(struct weft_seen_rank *seen, void *part, size_t offset, size_t bytes) {
    for (struct weft_inquiry *inquiry = &seen->inquiry; inquiry->received < offset + bytes;) {
        size_t have = inquiry->received - offset;
        ssize_t got = recv(inquiry->fd, (char *)part + have, bytes - have, 0);
        if (got == 0 || (got < 0 && errno != EAGAIN)) note_break(seen, got ? errno : 0);
        if (got <= 0) return false;
        inquiry->received += (size_t)got;
    }
    return true;
}

static void receive_answer(const struct weft_seen_comm *comm, struct weft_seen_rank *seen) {
    struct weft_inquiry *inquiry = &seen->inquiry;
    if (!receive_part(seen, &inquiry->frame, 0, sizeof inquiry->frame)) return;
    size_t bytes = inquiry->frame.bytes;
    bool fits = inquiry->frame.kind == FRAME_REPORT && bytes >= sizeof(struct weft_report) &&
                bytes <= weft_largest_report(comm->nranks);
    if (fits && !inquiry->answer) inquiry->answer = malloc(bytes);
    struct weft_report *report = inquiry->answer;
    if (report && !receive_part(seen, report, sizeof inquiry->frame, bytes)) return;
    if (!report || !weft_report_is_sound(report, bytes, comm->nranks) || report->head.id != comm->id ||
        report->head.rank != seen - comm->ranks) {
        lose(seen, fits && !report ? ENOMEM : EPROTO);
        return;
    }
    take_report(seen, report, inquiry->asked);
    *inquiry = (struct weft_inquiry){.fd = inquiry->fd, .has_served = true};
}

/* ---- All ranks ---- */

struct round {
    int ncalls;
    int64_t began;
    size_t count;
    struct pollfd *descriptors;
    struct party {
        const struct weft_seen_comm *comm;
        struct weft_seen_rank *seen;
    } * parties;
};

static void ask(struct round *round, const struct weft_seen_comm *comm, struct weft_seen_rank *seen) {
    if (seen->local) read_local(seen, round->ncalls);
    if (seen->local || seen->presence == WEFT_GONE || seen->error) return;
    if (seen->inquiry.fd < 0) dial(seen);
    if (seen->inquiry.fd < 0) return;
    if (seen->inquiry.asked == 0) seen->inquiry.asked = weft_now();
    round->parties[round->count++] = (struct party){comm, seen};
}

/* Drops the parties that are done. Returns whether any is left that was asked in this round. */
static bool prepare_poll(struct round *round) {
    size_t kept = 0;
    bool awaits = false;
    for (size_t i = 0; i < round->count; i++) {
        const struct weft_inquiry *inquiry = &round->parties[i].seen->inquiry;
        if (inquiry->asked == 0) continue;
        awaits |= inquiry->asked >= round->began;
        round->descriptors[kept] = (struct pollfd){inquiry->fd, inquiry->is_sent ? POLLIN : POLLOUT, 0};
        round->parties[kept++] = round->parties[i];
    }
    round->count = kept;
    return awaits;
}

static void converse(struct round *round, int64_t deadline) {
    for (bool awaits = true; awaits;) {
        awaits = prepare_poll(round) && weft_now() < deadline;
        weft_poll_until(round->descriptors, (int)round->count, awaits ? deadline : 0);
        for (size_t i = 0; i < round->count; i++) {
            struct party party = round->parties[i];
            if (!round->descriptors[i].revents) continue;
            party.seen->inquiry.is_sent ? receive_answer(party.comm, party.seen)
                                        : send_query(party.comm, party.seen, round->ncalls);
        }
    }
}

weft_status_t weft_roll_call(struct weft_roll *roll, int ncalls, int64_t deadline) {
    struct round round = {ncalls, weft_now(), 0, calloc(roll->nranks + 1, sizeof *round.descriptors),
                          calloc(roll->nranks + 1, sizeof *round.parties)};
    weft_status_t status =
        round.descriptors && round.parties ? WEFT_OK : weft_fail_memory("the list of ranks");
    for (size_t i = 0; i < roll->ncomms && status == WEFT_OK; i++)
        for (int rank = 0; rank < weft_count_seen(&roll->comms[i]); rank++)
            ask(&round, &roll->comms[i], &roll->comms[i].ranks[rank]);
    if (status == WEFT_OK) converse(&round, deadline);
    free(round.descriptors);
    free(round.parties);
    return status;
}
