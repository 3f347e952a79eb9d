/* Calls that make, change or end a communicator. They may wait for other ranks, which the same thread may be
 * driving, so a group defers them and then gives each communicator a thread. For a non-blocking communicator,
 * nobody waits for that thread. */
#ifndef WEFT_NCCL_TASK_H
#define WEFT_NCCL_TASK_H

#include "comm.h"

/* Where Weft shows a communicator as soon as it can be aborted. */
struct nccl_showcase {
    weft_comm_t comm;
    bool is_aborted; /* under the lock */
};

struct nccl_task {
    const char *function;
    ncclResult_t (*run)(struct nccl_task *task);
    ncclComm_t comm; /* NULL for an init */
    bool blocks;
    bool ends_comm; /* it runs whatever else fails, and frees `comm` */

    /* If the task makes a communicator. A client takes a handle that it sees for one that it may destroy, so
     * a blocking task stores it only after a success. */
    ncclComm_t child, *place;
    struct nccl_showcase made, stand_in;

    /* Arguments, as far as `run` has them. */
    int nranks, rank, device, color, key, flags;
    ncclUniqueId id;
    int nexcluded, *excluded; /* the task frees the array */
    struct nccl_registration *registration;

    struct nccl_task *next_in_line, *next_alive;
};

/* Takes over the child and the array, even on failure, and makes a task that must be finished. */
ncclResult_t nccl_task_new(const struct nccl_task *draft, struct nccl_task **made);

/* Frees the child and the array of one that will not be made. */
void nccl_task_drop(const struct nccl_task *draft);

/* Under the lock: its communicators show ncclInProgress until it is finished. */
void nccl_task_put_in_background(struct nccl_task *task);

/* Publishes the result, whose message is this thread's, and frees the task. */
void nccl_task_finish(struct nccl_task *task, ncclResult_t result, bool was_in_background);

/* Under the lock: aborts what the tasks of this communicator are waiting in, as far as they have come. */
void nccl_tasks_interrupt(ncclComm_t comm);

#endif
