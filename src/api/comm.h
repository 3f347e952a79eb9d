/* What a communicator is made of. */
#ifndef WEFT_API_COMM_H
#define WEFT_API_COMM_H

#include "api/recipes.h"
#include "base/process.h"
#include "executor/cuda/gpu.h"

enum { WEFT_KNOWN_GRANULES = 512 };

struct weft_comm {
    int rank, nranks;
    unsigned generation;
    uint64_t serial;               /* unlike its address, no other of this process's ever has it */
    int device;                    /* or WEFT_ON_HOST */
    struct weft_gpu_executor *gpu; /* NULL on the host */
    struct weft_progress progress;
    struct weft_recipes recipes;
    struct weft_control *control; /* NULL at first */
    struct weft_cluster cluster;
    struct weft_way *ways; /* of tokens to each rank's experts */
    uint64_t clique;       /* of this rank's place, for a split */
    struct weft_settings settings;
    int *origins; /* each rank's in the parent, or NULL */

    /* Under the lock of the process's communicators. */
    struct weft_comm *next;
    struct weft_comm *parent; /* while this one starts */
    bool leans; /* its start waits in a collective of the parent's, so only the parent's abort can end that */

    atomic_int holders;    /* of this struct: its user, and the calls that groups have noted */
    pthread_rwlock_t door; /* read by threads that hand calls over or use the GPU, and written to end it */
    bool is_ended;

    _Atomic uintptr_t readable[WEFT_KNOWN_GRANULES][2]; /* on the host: see weft_check_pointer() */

    pthread_mutex_t operators_lock;
    struct weft_operator *operators;
    int operators_made;
};

/* A forked child has the memory of its parent's communicators, but their threads and their peers are not its.
 */
static inline weft_status_t weft_comm_check_process(weft_comm_t comm) {
    if (comm->generation == weft_generation()) return WEFT_OK;
    return weft_fail(WEFT_INVALID_USAGE,
                     "the communicator belongs to the process that this one was forked from");
}

/* ---- comm.c: the steps of a communicator's life. After a failure of any, it is to be discarded. ---- */

/* It can be aborted from now on, also through `parent`, which may be NULL. */
weft_status_t weft_comm_new(weft_comm_t parent, const struct weft_settings *settings, int device,
                            weft_comm_t *made);
weft_status_t weft_comm_take_rank(weft_comm_t comm, int nranks, int rank);

void weft_comm_lean(weft_comm_t comm, bool leans);

/* Stores a handle where another thread may be looking for one to abort. */
void weft_comm_show(weft_comm_t *place, weft_comm_t comm);

/* It is the user's from now on. */
weft_comm_t weft_comm_hand_over(weft_comm_t comm);

/* Ends a start that has shown `comm`, which may be NULL: hands it over, or else takes it back and discards
 * it. Returns `status`. */
weft_status_t weft_comm_conclude(weft_comm_t *place, weft_comm_t comm, weft_status_t status);

/* Tells the peers of this thread's failure, which it keeps. */
void weft_comm_fail_start(weft_comm_t comm, weft_status_t status);

/* Frees it, or nothing if it is NULL, and keeps this thread's message. */
void weft_comm_discard(weft_comm_t comm);

/* ---- comm.c: calls that another thread's destroy may overtake ---- */

/* In between, the struct stays, though what it points to may go. */
void weft_comm_hold(weft_comm_t comm);
void weft_comm_let_go(weft_comm_t comm);

/* In between, a destroy waits. After one, entering fails. A thread may enter again before it leaves. */
weft_status_t weft_comm_enter(weft_comm_t comm);
void weft_comm_leave(weft_comm_t comm);

/* ---- setup.c, start.c and split.c ---- */

/* Collective, once its control plane has started. `parent` may be NULL. */
weft_status_t weft_comm_set_up(weft_comm_t comm, weft_comm_t parent);

struct weft_start {
    weft_comm_t parent; /* may be NULL */
    weft_unique_id_t id;
    int nranks, rank;
    bool may_be_in_use;         /* set after a failure if other ranks may have succeeded */
    bool ignores_parents_fault; /* and gives it none */
};

/* Takes a new communicator through a rendezvous and its set-up. */
weft_status_t weft_comm_start(weft_comm_t comm, struct weft_start *start);

/* An all-gather on the host that runs at once, even inside a group, and matches only one of the same
 * `purpose`. */
weft_status_t weft_comm_confer(weft_comm_t comm, const char *purpose, const void *own, void *all,
                               size_t bytes);

/* ---- operators.c ---- */

/* Sets the call's operator and scalar from a created operator. */
weft_status_t weft_operator_apply(weft_comm_t comm, weft_op_t op, struct weft_collective_call *call);
void weft_operators_free(weft_comm_t comm);

/* ---- Refusals ---- */

#define weft_refuse(...) weft_fail(WEFT_INVALID_ARGUMENT, __VA_ARGS__)
#define weft_refuse_null(what) weft_refuse("%s: %s is NULL", __func__, what)

/* Only 0 becomes 0, and more than a lifetime becomes that. */
static inline weft_status_t weft_take_seconds(const char *function, double seconds, int64_t *time) {
    const double lifetime = 3e9;
    if (!(seconds >= 0)) return weft_refuse("%s: the time is %g s, not 0 or more", function, seconds);
    *time = (int64_t)((seconds < lifetime ? seconds : lifetime) * WEFT_SECOND);
    if (*time == 0 && seconds > 0) *time = 1;
    return WEFT_OK;
}

#endif
