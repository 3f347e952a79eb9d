/* The communicators that have a rank on this node, with the reports of all their ranks. Local ones are read
 * from their ledgers, and the others are asked at their control planes, all at once. */
#ifndef WEFT_CLI_WATCH_ROLL_H
#define WEFT_CLI_WATCH_ROLL_H

#include "cli/watch/ledgers.h"
#include "control/frames.h"

enum weft_presence {
    WEFT_UNREACHED, /* no connection to it has come about */
    WEFT_SILENT,    /* its kernel has taken the connection, but it has not answered */
    WEFT_STOPPED,
    WEFT_GONE,
    WEFT_PRESENT,
};

/* A report, whose tallies are sorted by peer, and between which of this process's times it was taken. */
struct weft_sighting {
    struct weft_report *report; /* or NULL */
    int64_t asked, heard;
};

struct weft_seen_rank {
    enum weft_presence presence;
    int error;          /* why it is unreached, or 0 if that takes too long */
    int64_t round_trip; /* of the handshake with its kernel, or 0 */
    struct weft_member member;
    struct weft_sighting latest, earlier;
    struct weft_first_sighting {
        int64_t time, waited, collectives; /* all 0 until there is one */
    } first;

    const struct weft_found_ledger *local; /* or NULL */
    struct weft_inquiry {
        int fd;
        bool is_sent, has_served; /* the second: an answer has come on this connection */
        int64_t asked;            /* 0 unless an answer is due */
        struct frame frame;
        struct weft_report *answer;
        size_t received; /* of those two */
    } inquiry;
};

/* One that is still starting has the id 0, and only its local rank. */
struct weft_seen_comm {
    int64_t id;
    int nranks;
    const struct weft_found_ledger *witness;
    struct weft_seen_rank *ranks; /* one, while it starts */
};

struct weft_roll {
    struct weft_ledgers ledgers;
    struct weft_seen_comm *comms;
    size_t ncomms, nranks; /* the second in all of them */
};

static inline int weft_count_seen(const struct weft_seen_comm *comm) {
    return comm->id ? comm->nranks : 1;
}

/* Of one process, or of all if `only` is 0. It has no reports yet, and is to be closed after a failure too.
 */
weft_status_t weft_roll_open(pid_t only, struct weft_roll *roll);
void weft_roll_close(struct weft_roll *roll);

/* Gets each rank's report, with up to `ncalls`. It waits until `deadline` at most, and not for a rank that
 * still owes an earlier answer. */
weft_status_t weft_roll_call(struct weft_roll *roll, int ncalls, int64_t deadline);

/* A head of the communicator's, or NULL if there is none. */
const struct weft_ledger_head *weft_any_head(const struct weft_seen_comm *comm);

#endif
