/* Communicators that start from an id. */
#include "init.h"

#include "config.h"
#include "device.h"
#include "group.h"

#include <stdlib.h>
#include <string.h>

/* Each rank of ncclCommInitAll() takes a thread while it starts. */
enum { MAX_RANKS_IN_ONE_CALL = 1024 };

/* WEFT_ROOT alone does not count. It is one job's address, as under `weft run`, whereas a framework starts
 * many communicators at once, with their rank 0 anywhere. */
ncclResult_t ncclGetUniqueId(ncclUniqueId *id) {
    if (!id) return nccl_refuse_null(__func__, "the pointer for the id");
    const char *address = getenv("NCCL_COMM_ID");
    return nccl_result(address && *address ? weft_get_unique_id(id) : weft_serve_unique_id(id));
}

static ncclResult_t run_init(struct nccl_task *task) {
    return nccl_result(
        weft_comm_init_rank_on(&task->made.comm, task->nranks, task->id, task->rank, task->device));
}

static ncclResult_t submit_init(struct nccl_task task, const ncclConfig_t *config) {
    task.run = run_init;
    ncclResult_t result = nccl_comm_new(task.function, task.blocks, nccl_read_name(config), &task.child);
    return result == ncclSuccess ? nccl_group_submit(&task) : nccl_group_spoil(result);
}

/* Weft checks this too, but in a group that would be after the other ranks had begun to wait. */
static ncclResult_t check_rank(const char *function, int nranks, int rank) {
    if (nranks < 1 || nranks > WEFT_MAX_RANKS)
        return nccl_fail(ncclInvalidArgument, "%s: the rank count is %d, not 1 to %d", function, nranks,
                         WEFT_MAX_RANKS);
    if (rank < 0 || rank >= nranks)
        return nccl_fail(ncclInvalidArgument, "%s: the rank is %d, not 0 to %d", function, rank, nranks - 1);
    return ncclSuccess;
}

ncclResult_t nccl_init_rank(const char *function, ncclComm_t *comm, int nranks, const ncclUniqueId *id,
                            int rank, const ncclConfig_t *config) {
    if (!comm) return nccl_group_spoil(nccl_refuse_null(function, "the pointer for the new communicator"));
    *comm = NULL;
    if (!id) return nccl_group_spoil(nccl_refuse_null(function, "the id"));
    struct nccl_task task = {function,         .blocks = true, .place = comm,
                             .nranks = nranks, .rank = rank,   .id = *id};
    ncclResult_t result = nccl_read_blocking(function, config, &task.blocks);
    if (result == ncclSuccess) result = check_rank(function, nranks, rank);
    if (result == ncclSuccess) result = nccl_choose_device(function, &task.device);
    return result == ncclSuccess ? submit_init(task, config) : nccl_group_spoil(result);
}

ncclResult_t ncclCommInitRank(ncclComm_t *comm, int nranks, ncclUniqueId id, int rank) {
    return nccl_init_rank(__func__, comm, nranks, &id, rank, NULL);
}

ncclResult_t ncclCommInitRankConfig(ncclComm_t *comm, int nranks, ncclUniqueId id, int rank,
                                    ncclConfig_t *config) {
    return nccl_init_rank(__func__, comm, nranks, &id, rank, config);
}

/* Weft's root gives each rank only its neighbours, so one is enough. The others would listen for ever. */
ncclResult_t ncclCommInitRankScalable(ncclComm_t *comm, int nranks, int rank, int nids, ncclUniqueId *ids,
                                      ncclConfig_t *config) {
    if (comm) *comm = NULL;
    if (nids < 1 || (nids > nranks && nranks > 0))
        return nccl_group_spoil(nccl_fail(ncclInvalidArgument,
                                          "%s: the id count is %d, not 1 to the rank count, %d", __func__,
                                          nids, nranks));
    for (int i = 1; ids && i < nids && i < nranks; i++)
        if (memcmp(&ids[i], ids, sizeof *ids) != 0) weft_release_unique_id(&ids[i]);
    return nccl_init_rank(__func__, comm, nranks, ids, rank, config);
}

/* ---- All ranks at once ---- */

static ncclResult_t check_devices(const char *function, int nranks, const int *devices) {
    int count = 0;
    ncclResult_t result = nccl_result(weft_device_count(&count));
    for (int rank = 0; rank < nranks && result == ncclSuccess; rank++) {
        int device = devices ? devices[rank] : rank;
        if (device < 0 || device >= count)
            result = nccl_fail(ncclInvalidArgument, "%s: rank %d's device is %d, not 0 to %d", function, rank,
                               device, count - 1);
    }
    return result;
}

static ncclResult_t prepare_all(struct nccl_task *task, ncclComm_t *comms, const int *devices) {
    if (!comms) return nccl_refuse_null(task->function, "the array for the new communicators");
    if (task->nranks < 1 || task->nranks > MAX_RANKS_IN_ONE_CALL)
        return nccl_fail(ncclInvalidArgument, "%s: the device count is %d, not 1 to %d", task->function,
                         task->nranks, MAX_RANKS_IN_ONE_CALL);
    for (int rank = 0; rank < task->nranks; rank++) comms[rank] = NULL;
    ncclResult_t result = nccl_choose_device(task->function, &task->device);
    if (result == ncclSuccess && task->device != WEFT_ON_HOST)
        result = check_devices(task->function, task->nranks, devices);
    return result == ncclSuccess ? nccl_result(weft_serve_unique_id(&task->id)) : result;
}

ncclResult_t ncclCommInitAll(ncclComm_t *comms, int nranks, const int *devices) {
    struct nccl_task task = {__func__, .blocks = true, .nranks = nranks};
    ncclResult_t result = prepare_all(&task, comms, devices);
    if (result == ncclSuccess) result = ncclGroupStart();
    if (result != ncclSuccess) return nccl_group_spoil(result);
    for (; task.rank < nranks; task.rank++) {
        task.place = &comms[task.rank];
        if (task.device != WEFT_ON_HOST) task.device = devices ? devices[task.rank] : task.rank;
        submit_init(task, NULL); /* the group's end returns a failure */
    }
    result = ncclGroupEnd();
    if (result == ncclSuccess) return result;
    weft_release_unique_id(&task.id);
    for (int rank = 0; rank < nranks; rank++) {
        nccl_comm_free(comms[rank]);
        comms[rank] = NULL;
    }
    return result;
}
