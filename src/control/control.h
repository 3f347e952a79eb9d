/* The control plane: rendezvous, liveness, the spread of a failure, agreement on who is left, and small mail.
 * It carries no data.
 *
 * Each communicator has one, with one thread. Every function but those that start and close it may be called
 * from any thread, and only those that say so wait for a peer.
 */
#ifndef WEFT_CONTROL_CONTROL_H
#define WEFT_CONTROL_CONTROL_H

#include "base/fault.h"
#include "base/settings.h"
#include "observe/recorder.h"

struct weft_control;

/* ---- Ids ---- */

/* An id whose rendezvous this process serves, in the background, until its ranks have met. */
weft_status_t weft_id_create(const struct weft_settings *settings, weft_unique_id_t *id);

/* The same, at the address by which another communicator's ranks reach this one. */
weft_status_t weft_id_create_beside(const struct weft_control *control, weft_unique_id_t *id);

/* Ends the rendezvous of an id that will not be used, if this process serves it. Ranks that have come get
 * this thread's message.
 */
void weft_id_cancel(const weft_unique_id_t *unique);

/* Where rank 0 will serve a rendezvous. */
struct weft_venue {
    const char *address; /* host:port, or host:first-last for the first of those ports that is free */
    const char *source;  /* of the address, for messages */
    const char *job;     /* with WEFT_TOKEN, it keeps other jobs out; it may be empty */
    bool name_may_lag;   /* so a host that cannot be found is waited for, as in Kubernetes */
};

/* Each rank makes its own copy of such an id. `cancel`, which may be NULL, ends the wait for a name. */
weft_status_t weft_id_for_venue(const struct weft_settings *settings, const struct weft_venue *venue,
                                const struct weft_fault *cancel, weft_unique_id_t *id);

/* ---- Starting and ending ---- */

/* A probe has the recent calls. A sender may be over a hundred ahead of its peer, and a host further still of
 * its GPU, so it may take more of the ledger's. */
enum { WEFT_RECENT_CALLS = 64 };

/* A collective call as ranks compare it. */
struct weft_call_record {
    uint64_t number; /* from 1 */
    uint64_t signature;
    uint64_t lineage; /* of this call and all before it */
    char text[104];   /* such as "all_reduce(count 8, float32, sum)" */
};

/* Its number is 0 unless the ledger still has that call. */
struct weft_call_record weft_recall(const struct weft_recorder *recorder, uint64_t number);

/* The control thread calls these from its start until the control plane is closed. They must not block. */
struct weft_control_hooks {
    void *context;

    /* There is mail, a fault, or news of a peer. May also run on a thread that raises a fault. */
    void (*notify)(void *context);

    /* A new descriptor for the shared memory with this key, which the control plane closes with
     * weft_fd_close(), or -1. */
    int (*export_memory)(void *context, uint64_t key);
};

struct weft_control_options {
    int rank, nranks;
    const struct weft_settings *settings; /* these three outlive the control plane */
    struct weft_fault *fault;
    struct weft_recorder *recorder;
    struct weft_control_hooks hooks;
};

/* Waits for nothing, so that it can be made to fail while it starts. It is to be started once, in one of two
 * ways, and closed whatever comes of that. */
weft_status_t weft_control_create(const struct weft_control_options *options, struct weft_control **created);

/* Waits until all ranks have met, for WEFT_TIMEOUT at most. From then on a rank that exits without closing,
 * or is silent for WEFT_PEER_TIMEOUT, raises WEFT_PEER_FAILED on every other. A single rank meets nobody and
 * opens no socket of its own, though it does end the id's rendezvous. `parent_fault`, if not NULL, ends a
 * rendezvous that does not finish soon after it. */
weft_status_t weft_control_meet(struct weft_control *control, const weft_unique_id_t *id,
                                const struct weft_fault *parent_fault);

/* After that has failed: whether the other ranks will hear of it. It accepts NULL. */
bool weft_control_has_arrived(const struct weft_control *control);

/* The ranks that carry on after a shrink. */
struct weft_survivors {
    int rank, nranks;
    int *origins; /* each one's earlier rank */
};

/* Starts among those ranks, with no waiting. They and the control plane that chose them must last until this
 * one is in use or closed. */
weft_status_t weft_control_resume(struct weft_control *control, struct weft_survivors *survivors);

/* Collective, as the first step of setting up. It keeps its form, since all that follows may differ between
 * versions. */
weft_status_t weft_control_compare_versions(struct weft_control *control, uint32_t version);

/* Once it has started: puts the members into the ledger, and from then on gives its reports to tools that
 * have read the ledger of any of them. */
void weft_control_admit_observers(struct weft_control *control);

/* Collective, as the last step of setting up. If it succeeds, the control plane is in use. If not, it may be
 * in use on other ranks, which weft_control_agree() can find out. */
weft_status_t weft_control_begin_use(struct weft_control *control);

/* Delivers what is queued, a fault included, if that takes no more than a moment, and says goodbye. It needs
 * no call from any peer. Afterwards the control plane may only be made to fail, or be closed. Both accept
 * NULL. */
void weft_control_take_leave(struct weft_control *control);
void weft_control_close(struct weft_control *control);

/* ---- Failing, and carrying on ---- */

/* Raises the fault here and, if it is the first, on every rank. */
void weft_control_fail(struct weft_control *control, weft_status_t status, const char *message);

/* Raises the limit on descriptors if few are left, as when the other ranks have already dialled this one. */
void weft_control_prepare_shrink(struct weft_control *control);

struct weft_shrinking {
    const int *excluded; /* ranks that are not waited for; the same set on all others */
    int nexcluded;
    bool settles;                    /* setting up has failed here, and it may not be in use anywhere */
    int64_t patience;                /* with a live rank that does not take part; 0 is endless */
    const struct weft_fault *cancel; /* its own rank's abort ends the wait */
};

/* Collective over the ranks that are left, from one thread at a time: they agree on who those are. It can
 * succeed only once, and then raises a fault; after a failure it may be tried again, unless that was
 * WEFT_DROPPED.
 *
 * If it `settles`, and the control plane turns out to be in use elsewhere, it is so here too from now on, and
 * *survivors is NULL. */
weft_status_t weft_control_agree(struct weft_control *control, const struct weft_shrinking *shrinking,
                                 struct weft_survivors **survivors);
void weft_survivors_free(struct weft_survivors *survivors); /* accepts NULL */

/* Fails it with WEFT_DROPPED and this thread's message, and bars this rank from any agreement. */
void weft_control_drop_out(struct weft_control *control);

/* ---- Exchanges ---- */

enum { WEFT_MOST_GATHERED_BYTES = 64 << 10 }; /* from each rank */

/* all[r] = rank r's `bytes` at `mine`. Collective, from one thread at a time; waits until done, a fault or
 * WEFT_TIMEOUT. */
weft_status_t weft_control_all_gather(struct weft_control *control, const void *mine, void *all,
                                      size_t bytes);

struct weft_muster {
    const int *ranks; /* of the members, the same list on each */
    int count, own;   /* this rank's place in it */
    const struct weft_fault *cancel;
};

/* Gives each member an id that the first of them serves. Collective over the members alone, from one thread
 * at a time. It neither heeds a fault nor raises one of its own, and waits until done, the loss of a member,
 * or WEFT_TIMEOUT. */
weft_status_t weft_control_muster(struct weft_control *control, const struct weft_muster *muster,
                                  weft_unique_id_t *id);

enum { WEFT_MAIL_BYTES = 144 };

struct weft_mail {
    int peer;
    uint8_t body[WEFT_MAIL_BYTES];
};

/* Queues a letter of at most WEFT_MAIL_BYTES, dialling the peer if need be. It arrives once and in order,
 * padded with zeros, unless the peer has left or there is a fault. */
weft_status_t weft_control_post(struct weft_control *control, int peer, const void *body, size_t bytes);

/* Takes the oldest letter, if there is one. */
bool weft_control_collect(struct weft_control *control, struct weft_mail *mail);

/* Gets an adopted descriptor from the export_memory hook of a rank on this node, over a Unix socket. Waits
 * for that rank's control thread, until a fault or WEFT_PEER_TIMEOUT. */
weft_status_t weft_control_import_memory(struct weft_control *control, int peer, uint64_t key, int *fd);

/* ---- Questions about peers ---- */

/* Asks a peer that keeps this rank waiting how it is. Both sides compare their recent calls, and raise
 * WEFT_MISMATCH, showing both, at the first that differs. The answer, or the finding that the peer has left,
 * shows in weft_control_peer(). If the wait `is_overdue` and the peer may be its cause, that one says so to
 * all ranks. */
void weft_control_probe(struct weft_control *control, int peer, bool is_overdue);

/* Of the peer in a failure that may only be the echo of another. It starts zeroed. */
struct weft_hearing {
    int64_t asked, deadline;
    bool has_shown_past;
};

/* Call it again with any news, and at the hearing's deadline. Returns whether no better cause than `status`
 * is to be expected any more. For a mismatch, a better one shows both calls. */
bool weft_control_hear_out(struct weft_control *control, struct weft_hearing *hearing, int peer,
                           weft_status_t status, int64_t now);

/* Counts this rank's long waits as they begin (1) and end (-1), for its answers. */
void weft_control_count_waits(struct weft_control *control, int change);

/* How far a rank has come. */
struct weft_standing {
    uint64_t calls; /* that it has started */
    int32_t rank;
    uint32_t waits; /* for a peer, since a while */
};

struct weft_peer_news {
    bool left; /* it said goodbye, or no longer listens */
    bool said_goodbye;
    int64_t answered;              /* when the latest probe that it has answered was sent, or 0 */
    struct weft_standing standing; /* as of that answer or goodbye */
};

struct weft_peer_news weft_control_peer(struct weft_control *control, int peer);

/* Of the ranks that have said lately, and after `since`, that they may be holding others up, the likeliest.
 * Its rank is -1 if there is none. */
struct weft_standing weft_control_laggard(struct weft_control *control, int64_t since);

/* "rank 3 (host a, pid 17)", for messages. */
struct weft_peer_name {
    char text[112];
};

struct weft_peer_name weft_control_name(const struct weft_control *control, int peer);

/* The numeric local address by which the other ranks reach this one. */
const char *weft_control_ip_address(const struct weft_control *control);

#endif
