#include "task.h"

#include <stdlib.h>

static struct nccl_task *alive; /* under the lock */

/* An ending waits for the others, and so is not counted. */
static void count(const struct nccl_task *task, int change) {
    if (task->comm && !task->ends_comm) task->comm->tasks += change;
    if (task->child) task->child->tasks += change;
}

static ncclResult_t admit(struct nccl_task *task) {
    ncclResult_t result =
        task->comm && !task->ends_comm ? nccl_comm_check_idle(task->function, task->comm) : ncclSuccess;
    if (result != ncclSuccess) return result;
    count(task, 1);
    task->next_alive = alive;
    alive = task;
    return ncclSuccess;
}

void nccl_task_drop(const struct nccl_task *draft) {
    nccl_comm_free(draft->child);
    free(draft->excluded);
}

ncclResult_t nccl_task_new(const struct nccl_task *draft, struct nccl_task **made) {
    struct nccl_task *task = malloc(sizeof *task);
    if (task) *task = *draft;
    nccl_lock();
    ncclResult_t result = task ? admit(task) : nccl_fail_memory(draft->function);
    nccl_unlock();
    if (result != ncclSuccess) {
        nccl_task_drop(draft);
        free(task);
        return result;
    }
    if (task->child && !task->blocks) *task->place = task->child;
    *made = task;
    return ncclSuccess;
}

void nccl_task_put_in_background(struct nccl_task *task) {
    if (!task->comm) return;
    task->comm->tasks_in_background++;
    nccl_comm_close_gate(task->comm);
}

/* All at once, since clients poll either the parent or the child, and then use both. */
static void publish(const struct nccl_task *task, ncclResult_t result, bool was_in_background) {
    if (task->child) {
        task->child->weft = task->made.comm;
        if (task->made.comm) weft_comm_set_name(task->made.comm, task->child->name.text);
        nccl_failure_keep(&task->child->failure, result);
    } else if (was_in_background) {
        nccl_failure_keep(&task->comm->failure, result);
    }
    if (task->comm && was_in_background) task->comm->tasks_in_background--;
    count(task, -1);
}

void nccl_task_finish(struct nccl_task *task, ncclResult_t result, bool was_in_background) {
    nccl_lock();
    publish(task, result, was_in_background);
    struct nccl_task **place = &alive;
    while (*place != task) place = &(*place)->next_alive;
    *place = task->next_alive;
    nccl_announce();
    nccl_unlock();

    if (task->child && task->blocks && result == ncclSuccess) *task->place = task->child;
    if (task->child && task->blocks && result != ncclSuccess) nccl_comm_free(task->child);
    free(task->excluded);
    free(task);
}

/* Only once, since the abort makes Weft free it, and another communicator could get its address. */
static void abort_shown(struct nccl_showcase *showcase) {
    /* Relaxed: Weft stores it so, and an abort finds the communicator under Weft's own lock. */
    weft_comm_t comm = atomic_load_explicit((_Atomic(weft_comm_t) *)&showcase->comm, memory_order_relaxed);
    if (!comm || showcase->is_aborted) return;
    showcase->is_aborted = true;
    weft_comm_abort(comm);
}

void nccl_tasks_interrupt(ncclComm_t comm) {
    for (struct nccl_task *task = alive; task; task = task->next_alive) {
        if (task->comm != comm && task->child != comm) continue;
        abort_shown(&task->stand_in);
        abort_shown(&task->made);
    }
}
