/* What NCCL's handle adds to a communicator of Weft's: it exists before its start and after a failed one, and
 * has a state that clients poll. */
#ifndef WEFT_NCCL_COMM_H
#define WEFT_NCCL_COMM_H

#include "config.h"

#include <stdatomic.h>
#include <sys/types.h>

enum nccl_stage { NCCL_OPEN, NCCL_REVOKED, NCCL_FINALIZED };

struct nccl_registration {
    struct nccl_registration *next;
    void *buffer;
    size_t bytes;
    weft_registration_t weft;
    bool is_pending; /* a task has yet to fill in `weft` */
    bool is_dropped; /* while it was pending */
};

struct nccl_comm {
    /* `weft`, once a transfer has found all in order, and until that may have changed. */
    _Atomic(weft_comm_t) usable;
    bool blocks;
    struct nccl_name name;
    pid_t process;

    /* Under the lock. */
    weft_comm_t weft;            /* NULL until it has started */
    struct nccl_failure failure; /* of its start, or of a task in the background */
    enum nccl_stage stage;
    int tasks, tasks_in_background;
    bool is_ending, is_aborted;

    /* Its state is ncclSuccess, broken or not, until the next transfer. Clients poll a communicator after
     * they have revoked, shrunk or finalized it, when what its peers do is no longer an error. */
    bool is_quiet;

    struct nccl_registration *registrations;
    ncclUniqueId id_for_grow; /* zeroed if there is none */
};

/* One lock serves all communicators and tasks, and is never held while waiting for a peer. */
void nccl_lock(void);
void nccl_unlock(void);

/* Under the lock: waits for nccl_announce(), or for a few milliseconds. */
void nccl_pause(void);
void nccl_announce(void);

ncclResult_t nccl_comm_new(const char *function, bool blocks, struct nccl_name name, ncclComm_t *made);

/* With all that it holds. NULL is accepted. */
void nccl_comm_free(ncclComm_t comm);

/* Gives Weft's communicator, if it has started. */
ncclResult_t nccl_comm_started(const char *function, ncclComm_t comm, weft_comm_t *weft);

/* Under the lock: refuses one that has not started, is busy in the background, or is being destroyed. */
ncclResult_t nccl_comm_check_idle(const char *function, ncclComm_t comm);

/* Under the lock: makes the next transfer look at its state again. */
void nccl_comm_close_gate(ncclComm_t comm);

void nccl_comm_quieten(ncclComm_t comm);

/* The answer of ncclCommGetAsyncError(). */
ncclResult_t nccl_comm_state(ncclComm_t comm);

ncclResult_t nccl_comm_open_gate(const char *function, ncclComm_t comm, weft_comm_t *weft);

/* Gives Weft's communicator, if it may carry data. */
static inline ncclResult_t nccl_comm_usable(const char *function, ncclComm_t comm, weft_comm_t *weft) {
    /* Acquire: pairs with the opening of the gate, which came after the communicator's start. */
    *weft = comm ? atomic_load_explicit(&comm->usable, memory_order_acquire) : NULL;
    return *weft ? ncclSuccess : nccl_comm_open_gate(function, comm, weft);
}

#endif
