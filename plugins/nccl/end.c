/* The end of a communicator's use: revoke, finalize, destroy and abort. */
#include "end.h"

#include "group.h"

#include <unistd.h>

static void enter_stage(ncclComm_t comm, enum nccl_stage stage) {
    nccl_lock();
    comm->stage = stage;
    nccl_comm_close_gate(comm);
    nccl_unlock();
}

static ncclResult_t submit(const char *function, ncclResult_t (*run)(struct nccl_task *task),
                           ncclComm_t comm) {
    if (!comm) return nccl_group_spoil(nccl_refuse_null(function, "the communicator"));
    return nccl_group_submit(&(struct nccl_task){function, run, comm, .blocks = comm->blocks});
}

/* ---- Revoke and finalize ---- */

void nccl_revoke(ncclComm_t comm) {
    enter_stage(comm, NCCL_REVOKED);
    weft_comm_abort(comm->weft);
    weft_comm_synchronize(comm->weft);
    nccl_comm_quieten(comm);
}

bool nccl_is_revoked(ncclComm_t comm) {
    nccl_lock();
    bool is_revoked = comm->stage == NCCL_REVOKED;
    nccl_unlock();
    return is_revoked;
}

static ncclResult_t run_revoke(struct nccl_task *task) {
    nccl_revoke(task->comm);
    return ncclSuccess;
}

ncclResult_t ncclCommRevoke(ncclComm_t comm, int flags) {
    if (flags == NCCL_REVOKE_DEFAULT) return submit(__func__, run_revoke, comm);
    return nccl_group_spoil(
        nccl_fail(ncclInvalidArgument, "%s: the flags are %d, not NCCL_REVOKE_DEFAULT", __func__, flags));
}

/* A failure of the communicator stays its state, and is not this call's: clients go on to destroy it only
 * after a success. */
static ncclResult_t run_finalize(struct nccl_task *task) {
    enter_stage(task->comm, NCCL_FINALIZED);
    if (weft_comm_synchronize(task->comm->weft) == WEFT_OK) nccl_comm_quieten(task->comm);
    return ncclSuccess;
}

ncclResult_t ncclCommFinalize(ncclComm_t comm) {
    if (!comm) return ncclSuccess;
    if (!nccl_is_revoked(comm)) return submit(__func__, run_finalize, comm);
    return nccl_group_spoil(
        nccl_fail(ncclInvalidUsage, "%s: the communicator has been revoked; destroy it", __func__));
}

/* ---- Destroy and abort. They always block, since afterwards there is no handle to poll. ---- */

static void interrupt(ncclComm_t comm) {
    comm->is_aborted = true;
    if (comm->weft) weft_comm_abort(comm->weft);
    nccl_tasks_interrupt(comm);
}

/* A task that had not come far enough to be interrupted is tried again. */
static ncclResult_t run_ending(struct nccl_task *task) {
    ncclComm_t comm = task->comm;
    nccl_lock();
    for (; comm->tasks > 0; nccl_pause())
        if (comm->is_aborted) interrupt(comm);
    if (comm->is_aborted) interrupt(comm);
    nccl_unlock();
    nccl_comm_free(comm);
    return ncclSuccess;
}

/* An abort acts at once, even in a group, and also ends a destroy that another thread is waiting in. */
static ncclResult_t end(const char *function, ncclComm_t comm, bool aborts) {
    if (!comm || comm->process != getpid()) return ncclSuccess;
    nccl_lock();
    bool is_first = !comm->is_ending;
    comm->is_ending = true;
    nccl_comm_close_gate(comm);
    if (aborts) interrupt(comm);
    nccl_unlock();
    if (!is_first) return ncclSuccess;
    return nccl_group_submit(
        &(struct nccl_task){function, run_ending, comm, .blocks = true, .ends_comm = true});
}

ncclResult_t ncclCommDestroy(ncclComm_t comm) {
    return end(__func__, comm, false);
}

ncclResult_t ncclCommAbort(ncclComm_t comm) {
    return end(__func__, comm, true);
}
