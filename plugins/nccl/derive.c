/* Communicators that come of another: split, shrink and grow. */
#include "config.h"
#include "end.h"
#include "group.h"
#include "init.h"

#include <stdlib.h>
#include <string.h>

/* ---- What they share ---- */

/* Sets the task's child, and gives the parent as Weft knows it. */
static ncclResult_t prepare(struct nccl_task *task, const ncclConfig_t *config, weft_comm_t *parent) {
    if (!task->place) return nccl_refuse_null(task->function, "the pointer for the new communicator");
    *task->place = NULL;
    ncclResult_t result = nccl_comm_started(task->function, task->comm, parent);
    if (result != ncclSuccess) return result;
    bool child_blocks = task->blocks = task->comm->blocks;
    result = nccl_read_blocking(task->function, config, &child_blocks);
    if (result != ncclSuccess || task->color == NCCL_SPLIT_NOCOLOR) return result;
    /* Without a config of its own, it has its parent's. */
    return nccl_comm_new(task->function, child_blocks, config ? nccl_read_name(config) : task->comm->name,
                         &task->child);
}

static ncclResult_t submit(const struct nccl_task *task, ncclResult_t result) {
    if (result == ncclSuccess) return nccl_group_submit(task);
    nccl_task_drop(task);
    return nccl_group_spoil(result);
}

/* A revoked communicator carries nothing, so its ranks first make a working copy of it. */
static ncclResult_t on_working_parent(struct nccl_task *task,
                                      weft_status_t (*derive)(struct nccl_task *task, weft_comm_t parent)) {
    if (!nccl_is_revoked(task->comm)) return nccl_result(derive(task, task->comm->weft));

    ncclResult_t result =
        nccl_result(weft_comm_split_without(task->comm->weft, NULL, 0, &task->stand_in.comm));
    if (result != ncclSuccess) return result;
    weft_comm_t copy = task->stand_in.comm;
    result = nccl_result(derive(task, copy));
    nccl_lock();
    task->stand_in.comm = NULL;
    nccl_unlock();
    weft_comm_destroy(copy);
    return result;
}

/* ---- Split ---- */

static weft_status_t split(struct nccl_task *task, weft_comm_t parent) {
    return weft_comm_split(parent, task->color, task->key, &task->made.comm);
}

static ncclResult_t run_split(struct nccl_task *task) {
    return on_working_parent(task, split);
}

ncclResult_t ncclCommSplit(ncclComm_t comm, int color, int key, ncclComm_t *child, ncclConfig_t *config) {
    struct nccl_task task = {__func__, run_split, comm, .place = child, .color = color, .key = key};
    weft_comm_t parent;
    ncclResult_t result = prepare(&task, config, &parent);
    if (result == ncclSuccess && color < NCCL_SPLIT_NOCOLOR)
        result = nccl_fail(ncclInvalidArgument, "%s: the color is %d, not 0 or more or NCCL_SPLIT_NOCOLOR",
                           __func__, color);
    return submit(&task, result);
}

/* ---- Shrink ---- */

/* Not weft_comm_shrink(), which retires the parent, and may leave out more ranks than the client expects. */
static ncclResult_t run_shrink(struct nccl_task *task) {
    if (task->flags == NCCL_SHRINK_ABORT) nccl_revoke(task->comm);
    ncclResult_t result = nccl_result(
        weft_comm_split_without(task->comm->weft, task->excluded, task->nexcluded, &task->made.comm));
    if (result == ncclSuccess) nccl_comm_quieten(task->comm);
    return result;
}

/* Weft checks this too, but only after the parent may have been revoked. */
static ncclResult_t check_exclusions(const char *function, weft_comm_t parent, const int *excluded,
                                     int count) {
    int rank = 0, nranks = 0;
    weft_comm_rank(parent, &rank);
    weft_comm_count(parent, &nranks);
    if (count < 0) return nccl_fail(ncclInvalidArgument, "%s: the count is %d", function, count);
    if (count > 0 && !excluded) return nccl_refuse_null(function, "the list of ranks to exclude");
    for (int i = 0; i < count; i++) {
        if (excluded[i] < 0 || excluded[i] >= nranks)
            return nccl_fail(ncclInvalidArgument, "%s: a rank to exclude is %d, not 0 to %d", function,
                             excluded[i], nranks - 1);
        if (excluded[i] == rank)
            return nccl_fail(ncclInvalidArgument,
                             "%s: rank %d excludes itself; only the ranks that stay call it", function, rank);
    }
    return ncclSuccess;
}

static ncclResult_t keep_exclusions(struct nccl_task *task, const int *excluded, int count) {
    if (count == 0) return ncclSuccess;
    size_t bytes = (size_t)count * sizeof *excluded;
    if (!(task->excluded = malloc(bytes))) return nccl_fail_memory(task->function);
    memcpy(task->excluded, excluded, bytes);
    task->nexcluded = count;
    return ncclSuccess;
}

ncclResult_t ncclCommShrink(ncclComm_t comm, int *excluded, int count, ncclComm_t *child,
                            ncclConfig_t *config, int flags) {
    struct nccl_task task = {__func__, run_shrink, comm, .place = child, .flags = flags};
    weft_comm_t parent;
    ncclResult_t result = prepare(&task, config, &parent);
    if (result == ncclSuccess && flags != NCCL_SHRINK_DEFAULT && flags != NCCL_SHRINK_ABORT)
        result =
            nccl_fail(ncclInvalidArgument,
                      "%s: the flags are %d, not NCCL_SHRINK_DEFAULT or NCCL_SHRINK_ABORT", __func__, flags);
    if (result == ncclSuccess) result = check_exclusions(__func__, parent, excluded, count);
    if (result == ncclSuccess) result = keep_exclusions(&task, excluded, count);
    return submit(&task, result);
}

/* ---- Grow ---- */

static ncclUniqueId swap_id_for_grow(ncclComm_t comm, ncclUniqueId id) {
    nccl_lock();
    ncclUniqueId earlier = comm->id_for_grow;
    comm->id_for_grow = id;
    nccl_unlock();
    return earlier;
}

ncclResult_t ncclCommGetUniqueId(ncclComm_t comm, ncclUniqueId *id) {
    weft_comm_t weft;
    ncclResult_t result =
        id ? nccl_comm_started(__func__, comm, &weft) : nccl_refuse_null(__func__, "the pointer for the id");
    if (result == ncclSuccess) result = nccl_result(weft_serve_unique_id(id));
    if (result != ncclSuccess) return result;
    ncclUniqueId unused = swap_id_for_grow(comm, *id);
    weft_release_unique_id(&unused);
    return ncclSuccess;
}

static weft_status_t grow(struct nccl_task *task, weft_comm_t parent) {
    return weft_comm_grow(parent, task->nranks, &task->id, WEFT_SAME_RANK, &task->made.comm);
}

/* The rank that made the id need not give it again. One that is refused may be given to the next try. */
static ncclResult_t run_grow(struct nccl_task *task) {
    const ncclUniqueId none = {{0}}, own = swap_id_for_grow(task->comm, none);
    if (memcmp(&task->id, &none, sizeof none) == 0) task->id = own;
    ncclResult_t result = on_working_parent(task, grow);
    if (result == ncclInvalidArgument)
        swap_id_for_grow(task->comm, own);
    else
        weft_release_unique_id(&own);
    return result;
}

static ncclResult_t check_growth(const char *function, weft_comm_t parent, int nranks, int rank) {
    int count = 0;
    weft_comm_count(parent, &count);
    if (rank != -1)
        return nccl_fail(ncclInvalidArgument, "%s: the rank is %d, but a member keeps its own, and gives -1",
                         function, rank);
    if (nranks <= count || nranks > WEFT_MAX_RANKS)
        return nccl_fail(ncclInvalidArgument, "%s: the rank count is %d, not %d to %d", function, nranks,
                         count + 1, WEFT_MAX_RANKS);
    return ncclSuccess;
}

ncclResult_t ncclCommGrow(ncclComm_t comm, int nranks, const ncclUniqueId *id, int rank, ncclComm_t *grown,
                          ncclConfig_t *config) {
    if (!comm) return nccl_init_rank(__func__, grown, nranks, id, rank, config);
    struct nccl_task task = {__func__, run_grow, comm, .place = grown, .nranks = nranks};
    weft_comm_t parent;
    ncclResult_t result = prepare(&task, config, &parent);
    if (result == ncclSuccess) result = check_growth(__func__, parent, nranks, rank);
    if (id) task.id = *id;
    /* After a grow clients poll the child, and after the other two the parent. */
    if (task.child) task.blocks = task.child->blocks;
    return submit(&task, result);
}
