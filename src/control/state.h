/* The inside of a control plane. Unless a function says otherwise, its caller holds the lock. */
#ifndef WEFT_CONTROL_STATE_H
#define WEFT_CONTROL_STATE_H

#include "control/frames.h"

#include <pthread.h>

struct bytes {
    char *data;
    size_t used, capacity;
};

/* One TCP connection. Two ranks that dial each other at once have two. Only the control thread frees one.
 *
 * A process that dies with bytes unread resets its connection, as a firewall can too. Otherwise it closes it,
 * as nothing else does without a goodbye. So each rank dials a lifeline to the next and to the one before, on
 * which those witnesses never write. */
struct link {
    struct link *next;
    int fd;
    int peer;                     /* -1 for a stranger: an accepted link that has not said hello */
    bool is_lifeline, is_witness; /* the second: this end of a lifeline only reads */
    bool is_observer;             /* a stranger that has proved to be a tool's; it is no loss to the job */
    bool greeted, finished;
    bool is_corked, has_said_goodbye;
    int error; /* the first that a send met, which the socket will not report again */
    int64_t heard;
    struct bytes in, out;
};

struct peer {
    struct link *link; /* the one to send on, which keeps frames in order */
    int links;         /* without lifelines */

    /* Of these, only the first two are proof that it has ended. */
    atomic_bool died; /* read without the lock by the control plane that succeeds this one */
    bool said_goodbye;
    bool refuses;     /* connections */
    bool is_silent;   /* on a link, for WEFT_PEER_TIMEOUT, or unreachable; and since */
    bool is_rumoured; /* to have been so, by any rank */
    int64_t heard;

    /* probe.c */
    int64_t answered;
    struct weft_standing standing;
    uint64_t laggard_serial;
    bool has_seen_past; /* this rank's */

    /* observers.c */
    int64_t waited, own_waited; /* in collectives, as of its last beat */
    int64_t kept_waiting;

    /* agreement.c */
    bool says_in_use;
    struct offer offer;

    /* verdict.c */
    _Atomic uint64_t verdict; /* the mark of the last that it has sent, or 0; set before `died` */
    bool has_moved_on;
};

/* A frame that waits for another thread. */
struct parcel {
    struct parcel *next;
    int peer;
    size_t bytes;
    char data[];
};

struct parcels {
    struct parcel *first, *last;
};

/* Of the causes that the control thread finds in one turn, the highest is raised. A rank that wakes from a
 * stop finds the end of a story together with its beginning. */
enum weight { WEIGHT_NONE, WEIGHT_SEEN, WEIGHT_TOLD, WEIGHT_DROPPED };

struct weft_control {
    struct weft_control_options options;
    struct weft_roster roster;
    struct weft_address_text address;
    int epoll;
    pthread_t thread;
    bool has_thread;
    atomic_int waits;

    pthread_mutex_t lock;
    pthread_cond_t changed;
    struct link *links;
    int strangers;
    bool has_made_room;
    int spare;           /* a descriptor to give up for a caller, which may only be a tool; or -1 */
    struct link *lodger; /* the one that has its place, or NULL */
    struct peer *peers;
    struct parcels mail, gathered;
    bool has_news; /* for the notify hook */
    bool closing, stopping;

    /* liveness.c */
    enum weight weight;
    struct fault_frame cause; /* of this turn, if it has a weight */
    struct fault_frame told;  /* the fault, as peers get it */
    bool ring_is_torn;
    int shortage; /* the errno with which this rank has lately failed to make a link, or 0 */

    /* probe.c */
    struct laggard laggard, own_report;
    int64_t laggard_heard, reported;

    /* muster.c */
    struct parcels summonses, musters; /* the second has a hash of the members of each so far */

    /* agreement.c and verdict.c */
    bool is_in_use, has_shown_use, is_dropped, has_moved_on;
    struct weft_survivors *lineage; /* that it was resumed from, until it is in use */
    struct session *session;        /* while a thread is in an agreement */
    struct offer offer;             /* this rank's latest, with no desk outside a session */
    struct fault_frame refusal;     /* of that attempt, if its status is set */
    struct parcels hearsay;         /* verdicts that this rank has not adopted */
    struct parcel *verdict;         /* the one that it has, or that dropped it */
};

static inline bool weft_peer_is_gone(const struct peer *peer) {
    return peer->said_goodbye || peer->refuses || peer->died;
}

/* All that it sent has been read. */
static inline bool weft_peer_has_left(const struct peer *peer) {
    return (peer->said_goodbye || peer->refuses) && peer->links == 0;
}

static inline bool weft_control_has_failed(const struct weft_control *control) {
    return weft_fault_status(control->options.fault) != WEFT_OK;
}

/* ---- control.c ---- */

/* Drops the lock, and calls the notify hook if there is news. */
void weft_control_unlock(struct weft_control *control);

/* Waits for a change. Returns false once the deadline has passed. */
bool weft_control_await(struct weft_control *control, int64_t deadline);

/* Once the roster has this rank's neighbours. It takes the lock itself. */
weft_status_t weft_control_start(struct weft_control *control);

/* ---- link.c ---- */

/* Queues a frame, dialling if need be. It is dropped if the peer is gone. */
void weft_link_send(struct weft_control *control, int peer, enum frame_kind kind, const void *data,
                    size_t bytes);
void weft_link_write(struct weft_control *control, struct link *link, enum frame_kind kind, const void *data,
                     size_t bytes);

/* For a stranger. If memory is short or earlier bytes are unsent, it returns false and raises no fault. */
bool weft_link_reply(struct weft_control *control, struct link *link, enum frame_kind kind, const void *data,
                     size_t bytes);

/* To every peer that has a link, but not on lifelines. */
void weft_link_flood(struct weft_control *control, enum frame_kind kind, const void *data, size_t bytes);
void weft_link_dial(struct weft_control *control, int peer, bool is_lifeline);
void weft_link_accept_all(struct weft_control *control);

/* Gets the spare descriptor, or gets it back. If a peer has its place for good, that is a fault. */
void weft_link_keep_spare(struct weft_control *control);

/* Raises the limit on descriptors, once. Returns whether it rose now. */
bool weft_link_make_room(struct weft_control *control);

/* Has the control thread look again at connections that it has left waiting. */
void weft_link_accept_later(struct weft_control *control);

/* Sends and reads what it can, and handles whole frames. It may finish the link, but does not free it. */
void weft_link_serve(struct weft_control *control, struct link *link);
void weft_link_free_finished(struct weft_control *control);

/* ---- frames.c ---- */

/* Whether a peer could send such a frame after its hello. */
bool weft_frame_fits(const struct weft_control *control, struct frame frame);

/* Acts on a frame that fits. Returns false if it is malformed after all. */
bool weft_frame_handle(struct weft_control *control, struct link *link, struct frame frame, const char *data);

/* Tells a new link's peer what the others have been told. */
void weft_frame_brief(struct weft_control *control, struct link *link);
void weft_frame_say_goodbye(struct weft_control *control, struct link *link);

/* ---- liveness.c ---- */

/* Spreads this thread's last error, if it is the first fault. */
void weft_control_raise(struct weft_control *control, weft_status_t status);

/* The same for the control thread, at the end of its turn. */
void weft_cause_note(struct weft_control *control, enum weight weight, weft_status_t status);
void weft_cause_hear(struct weft_control *control, const struct fault_frame *frame);
void weft_cause_raise(struct weft_control *control);

void weft_note_failed_dial(struct weft_control *control, int peer, int error);

/* A greeted link has ended without a goodbye; `error` is 0 if its peer closed it. */
void weft_note_end(struct weft_control *control, const struct link *link, int error);
void weft_note_loss(struct weft_control *control, struct loss loss);

/* `missed` is time for which the thread did not run, as when the whole job is suspended. Returns when a link
 * will have been silent for too long. */
int64_t weft_watch_links(struct weft_control *control, int64_t now, int64_t missed);

/* Keeps a link to the next rank that is still there, so that floods cross the gaps that others leave. */
void weft_mend_ring(struct weft_control *control);

/* ---- exchange.c ---- */

/* NULL after raising a fault. */
struct parcel *weft_parcel_new(struct weft_control *control, int peer, const void *data, size_t bytes);
void weft_parcels_add(struct weft_control *control, struct parcels *parcels, int peer, const char *data,
                      size_t bytes);
struct parcel *weft_parcels_find(const struct parcels *parcels, int peer);
void weft_parcels_free(struct parcels *parcels);

/* ---- probe.c ---- */

struct weft_standing weft_own_standing(const struct weft_control *control);
void weft_probe_compare(struct weft_control *control, int peer, const char *records, size_t bytes);
void weft_probe_answer(struct weft_control *control, struct link *link, const char *data, size_t bytes);
void weft_probe_hear_laggard(struct weft_control *control, const struct laggard *laggard);

/* ---- agreement.c and offers.c ---- */

void weft_agreement_hear_offer(struct weft_control *control, int peer, struct offer offer);
void weft_agreement_hear_refusal(struct weft_control *control, const struct refusal *refusal);
void weft_agreement_hear_in_use(struct weft_control *control, int peer);

/* What was said on a link may have been lost with it. */
void weft_agreement_lose_link(struct weft_control *control, int peer);

/* A peer waits for this rank, which may be waiting for it to shrink. */
void weft_agreement_hear_probe(struct weft_control *control, int peer);

/* From now on the ranks that are still setting up can find out that it is in use. */
void weft_show_use(struct weft_control *control);

/* ---- verdict.c ---- */

/* What weft_survivors is the start of. */
struct succession {
    struct weft_survivors survivors;
    struct weft_roster roster; /* its descriptors pass to the next control plane */
    uint16_t port;
    uint64_t unaccounted;
    struct weft_control *elder;
};

/* Returns false if it is malformed. */
bool weft_verdict_hear(struct weft_control *control, int peer, const char *data, size_t bytes);

/* Tells a link's peer of the verdict that this rank has, if any, and whether it has gone on from there. */
void weft_verdict_tell(struct weft_control *control, struct link *link);

/* Puts it in use, which ends its ties to the control plane that it succeeds. */
void weft_put_in_use(struct weft_control *control);

/* Opens what this rank will need if it carries on. It needs no lock. */
weft_status_t weft_succession_open(struct weft_control *control, struct succession **opened);

/* Makes a verdict that includes this rank's offer its own, tells the peers, and fills the succession. */
weft_status_t weft_verdict_adopt(struct weft_control *control, const void *data, size_t bytes,
                                 struct succession *succession);

/* Whether this control plane, or one that it is still succeeding, has seen a rank die. It needs no lock of
 * theirs. */
bool weft_has_died(const struct weft_control *control, int rank);

/* ---- observers.c ---- */

/* Returns false if the stranger is no observer, or cannot be answered. */
bool weft_observer_answer(struct weft_control *control, struct link *link, const char *data);

int64_t weft_own_waiting(const struct weft_control *control);
void weft_compare_waits(struct weft_control *control, struct peer *peer, int64_t waited);

/* Puts the first fault into the ledger. */
void weft_show_fault(const struct weft_control *control, const struct fault_frame *frame);

/* ---- desk.c ---- */

/* Answers the requests for shared memory. */
void weft_desk_serve(struct weft_control *control);

#endif
