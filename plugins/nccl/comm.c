#include "comm.h"

#include <pthread.h>
#include <stdlib.h>
#include <time.h>
#include <unistd.h>

/* ---- The lock ---- */

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t changed = PTHREAD_COND_INITIALIZER;

static void renew_lock(void) {
    pthread_mutex_init(&lock, NULL);
    pthread_cond_init(&changed, NULL);
}

__attribute__((constructor)) static void watch_forks(void) {
    pthread_atfork(NULL, NULL, renew_lock);
}

void nccl_lock(void) {
    pthread_mutex_lock(&lock);
}

void nccl_unlock(void) {
    pthread_mutex_unlock(&lock);
}

void nccl_pause(void) {
    const long pause = 5000000, second = 1000000000;
    struct timespec until;
    clock_gettime(CLOCK_MONOTONIC, &until);
    until.tv_sec += (until.tv_nsec + pause) / second;
    until.tv_nsec = (until.tv_nsec + pause) % second;
    pthread_cond_clockwait(&changed, &lock, CLOCK_MONOTONIC, &until);
}

void nccl_announce(void) {
    pthread_cond_broadcast(&changed);
}

/* ---- A handle's life ---- */

ncclResult_t nccl_comm_new(const char *function, bool blocks, struct nccl_name name, ncclComm_t *made) {
    ncclComm_t comm = *made = calloc(1, sizeof *comm);
    if (!comm) return nccl_fail_memory(function);
    comm->blocks = blocks;
    comm->name = name;
    comm->process = getpid();
    return ncclSuccess;
}

void nccl_comm_free(ncclComm_t comm) {
    if (!comm) return;
    if (comm->weft) weft_comm_destroy(comm->weft);
    weft_release_unique_id(&comm->id_for_grow);
    for (struct nccl_registration *each = comm->registrations, *next; each; each = next) {
        next = each->next;
        free(each);
    }
    nccl_lock(); /* another thread's abort may have ended the wait above, and still be here */
    free(comm);
    nccl_unlock();
}

/* ---- Its state ---- */

static ncclResult_t refuse_in_progress(const char *function) {
    return nccl_fail(ncclInvalidArgument,
                     "%s: an earlier call on the communicator is still in progress; end its group, and poll "
                     "ncclCommGetAsyncError until that gives something other than ncclInProgress",
                     function);
}

static ncclResult_t check_started(const char *function, ncclComm_t comm) {
    if (comm->weft) return ncclSuccess;
    return comm->failure.result == ncclSuccess ? refuse_in_progress(function)
                                               : nccl_failure_report(&comm->failure);
}

ncclResult_t nccl_comm_started(const char *function, ncclComm_t comm, weft_comm_t *weft) {
    *weft = NULL;
    if (!comm) return nccl_refuse_null(function, "the communicator");
    nccl_lock();
    ncclResult_t result = check_started(function, comm);
    *weft = comm->weft;
    nccl_unlock();
    return result;
}

ncclResult_t nccl_comm_check_idle(const char *function, ncclComm_t comm) {
    if (comm->is_ending)
        return nccl_fail(ncclInvalidUsage, "%s: the communicator is being destroyed", function);
    return comm->tasks_in_background > 0 ? refuse_in_progress(function) : check_started(function, comm);
}

static ncclResult_t check_open(const char *function, ncclComm_t comm) {
    ncclResult_t result = nccl_comm_check_idle(function, comm);
    if (result != ncclSuccess) return result;
    if (comm->stage == NCCL_OPEN) return nccl_failure_report(&comm->failure);
    return nccl_fail(ncclInvalidUsage, "%s: the communicator has been %s", function,
                     comm->stage == NCCL_REVOKED ? "revoked; split, shrink, grow or destroy it"
                                                 : "finalized; destroy it");
}

ncclResult_t nccl_comm_open_gate(const char *function, ncclComm_t comm, weft_comm_t *weft) {
    if (!comm) return nccl_refuse_null(function, "the communicator");
    nccl_lock();
    ncclResult_t result = check_open(function, comm);
    if (result == ncclSuccess) {
        comm->is_quiet = false;
        *weft = comm->weft;
        /* Release: a thread that passes the gate without the lock sees all of the start. */
        atomic_store_explicit(&comm->usable, comm->weft, memory_order_release);
    }
    nccl_unlock();
    return result;
}

void nccl_comm_close_gate(ncclComm_t comm) {
    /* Relaxed: whoever sees this takes the lock. */
    atomic_store_explicit(&comm->usable, NULL, memory_order_relaxed);
}

void nccl_comm_quieten(ncclComm_t comm) {
    nccl_lock();
    comm->is_quiet = true;
    nccl_comm_close_gate(comm);
    nccl_unlock();
}

static ncclResult_t find_state(ncclComm_t comm) {
    if (comm->tasks_in_background > 0) return ncclInProgress;
    if (comm->is_quiet) return ncclSuccess;
    if (comm->failure.result != ncclSuccess) return nccl_failure_report(&comm->failure);
    return comm->weft ? nccl_result(weft_comm_check(comm->weft)) : ncclInProgress;
}

ncclResult_t nccl_comm_state(ncclComm_t comm) {
    nccl_lock();
    ncclResult_t state = find_state(comm);
    nccl_unlock();
    return state;
}
