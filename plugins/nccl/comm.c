/* Communicators and their memory. */
#include "device.h"
#include "errors.h"
#include "group.h"

/* Each rank of ncclCommInitAll() takes a thread while it starts. */
enum { MAX_RANKS_IN_ONE_CALL = 1024 };

static ncclResult_t refuse_null(const char *function, const char *what) {
    return nccl_fail(ncclInvalidArgument, "%s: %s is NULL", function, what);
}

ncclResult_t ncclGetVersion(int *version) {
    if (!version) return refuse_null(__func__, "the pointer for the version");
    *version = NCCL_REPORTED_VERSION;
    return ncclSuccess;
}

ncclResult_t ncclGetUniqueId(weft_unique_id_t *id) {
    return nccl_result(weft_get_unique_id(id));
}

/* Clears *comm, so that it is NULL after any failure. A non-blocking communicator needs nothing of its own:
 * NCCL allows its calls to be done when they return. */
static ncclResult_t check_creation(const char *function, weft_comm_t *comm,
                                   const struct nccl_config *config) {
    if (!comm) return refuse_null(function, "the pointer for the new communicator");
    *comm = NULL;
    if (!config) return ncclSuccess;
    if (config->size < sizeof *config || config->magic != NCCL_CONFIG_MAGIC)
        return nccl_fail(ncclInvalidArgument, "%s: the config was not set up with NCCL_CONFIG_INITIALIZER",
                         function);
    if (config->blocking != NCCL_UNSET && config->blocking != 0 && config->blocking != 1)
        return nccl_fail(ncclInvalidArgument, "%s: the config's blocking is %d, not 0 or 1", function,
                         config->blocking);
    return ncclSuccess;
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

static ncclResult_t init_rank(const char *function, weft_comm_t *comm, int nranks, const weft_unique_id_t *id,
                              int rank, const struct nccl_config *config) {
    ncclResult_t result = check_creation(function, comm, config);
    if (result == ncclSuccess) result = check_rank(function, nranks, rank);
    int device = WEFT_ON_HOST;
    if (result == ncclSuccess) result = nccl_choose_device(function, &device);
    if (result != ncclSuccess) return nccl_group_spoil(result);
    return nccl_group_create(
        &(struct nccl_creation){.comm = comm, .nranks = nranks, .rank = rank, .device = device, .id = *id});
}

ncclResult_t ncclCommInitRank(weft_comm_t *comm, int nranks, weft_unique_id_t id, int rank) {
    return init_rank(__func__, comm, nranks, &id, rank, NULL);
}

ncclResult_t ncclCommInitRankConfig(weft_comm_t *comm, int nranks, weft_unique_id_t id, int rank,
                                    const struct nccl_config *config) {
    return init_rank(__func__, comm, nranks, &id, rank, config);
}

static ncclResult_t prepare_all(const char *function, weft_comm_t *comms, struct nccl_creation *creation) {
    int nranks = creation->nranks;
    if (!comms) return refuse_null(function, "the array for the new communicators");
    if (nranks < 1 || nranks > MAX_RANKS_IN_ONE_CALL)
        return nccl_fail(ncclInvalidArgument, "%s: the device count is %d, not 1 to %d", function, nranks,
                         MAX_RANKS_IN_ONE_CALL);
    for (int rank = 0; rank < nranks; rank++) comms[rank] = NULL;
    ncclResult_t result = nccl_choose_device(function, &creation->device);
    return result == ncclSuccess ? ncclGetUniqueId(&creation->id) : result;
}

ncclResult_t ncclCommInitAll(weft_comm_t *comms, int nranks, const int *devices) {
    struct nccl_creation creation = {.nranks = nranks};
    ncclResult_t result = prepare_all(__func__, comms, &creation);
    if (result == ncclSuccess) result = ncclGroupStart();
    if (result != ncclSuccess) return nccl_group_spoil(result);
    for (; creation.rank < nranks; creation.rank++) {
        creation.comm = &comms[creation.rank];
        if (creation.device != WEFT_ON_HOST)
            creation.device = devices ? devices[creation.rank] : creation.rank;
        nccl_group_create(&creation); /* the group's end returns a failure */
    }
    result = ncclGroupEnd();
    for (int rank = 0; rank < nranks && result != ncclSuccess; rank++) {
        if (comms[rank]) weft_comm_destroy(comms[rank]);
        comms[rank] = NULL;
    }
    return result;
}

static ncclResult_t check_parent(const char *function, weft_comm_t parent, int color) {
    if (!parent) return refuse_null(function, "the communicator");
    if (color < WEFT_SPLIT_NO_COLOR)
        return nccl_fail(ncclInvalidArgument, "%s: the color is %d, not 0 or more or NCCL_SPLIT_NOCOLOR",
                         function, color);
    return ncclSuccess;
}

ncclResult_t ncclCommSplit(weft_comm_t comm, int color, int key, weft_comm_t *child,
                           const struct nccl_config *config) {
    ncclResult_t result = check_creation(__func__, child, config);
    if (result == ncclSuccess) result = check_parent(__func__, comm, color);
    if (result != ncclSuccess) return nccl_group_spoil(result);
    return nccl_group_create(
        &(struct nccl_creation){.comm = child, .parent = comm, .color = color, .key = key});
}

/* Destroying waits for what is enqueued, so there is nothing to flush. */
ncclResult_t ncclCommFinalize(weft_comm_t comm) {
    (void)comm;
    return ncclSuccess;
}

ncclResult_t ncclCommDestroy(weft_comm_t comm) {
    return comm ? nccl_result(weft_comm_destroy(comm)) : ncclSuccess;
}

/* The abort releases threads that are blocked in a call, and the destroy waits until they have left. */
ncclResult_t ncclCommAbort(weft_comm_t comm) {
    ncclResult_t result = comm ? nccl_result(weft_comm_abort(comm)) : ncclSuccess;
    return result == ncclSuccess ? ncclCommDestroy(comm) : result;
}

ncclResult_t ncclCommCount(weft_comm_t comm, int *nranks) {
    return nccl_result(weft_comm_count(comm, nranks));
}

ncclResult_t ncclCommUserRank(weft_comm_t comm, int *rank) {
    return nccl_result(weft_comm_rank(comm, rank));
}

ncclResult_t ncclCommCuDevice(weft_comm_t comm, int *device) {
    if (!comm || !device)
        return refuse_null(__func__, comm ? "the pointer for the device" : "the communicator");
    weft_comm_device(comm, device);
    if (*device == WEFT_ON_HOST) *device = 0;
    return ncclSuccess;
}

ncclResult_t ncclCommGetAsyncError(weft_comm_t comm, ncclResult_t *error) {
    if (!comm || !error)
        return refuse_null(__func__, comm ? "the pointer for the error" : "the communicator");
    *error = nccl_result(weft_comm_check(comm));
    return ncclSuccess;
}

ncclResult_t ncclMemAlloc(void **pointer, size_t bytes) {
    if (pointer) *pointer = NULL;
    int device = WEFT_ON_HOST;
    ncclResult_t result = nccl_choose_device(__func__, &device);
    return result == ncclSuccess ? nccl_result(weft_mem_alloc_on(pointer, bytes, device)) : result;
}

ncclResult_t ncclMemFree(void *pointer) {
    return nccl_result(weft_mem_free(pointer));
}

/* Weft recognises memory from ncclMemAlloc() by its address, so registration has nothing to record. */
ncclResult_t ncclCommRegister(weft_comm_t comm, void *buffer, size_t bytes, void **handle) {
    (void)bytes;
    if (!comm || !handle)
        return refuse_null(__func__, comm ? "the pointer for the handle" : "the communicator");
    *handle = buffer;
    return ncclSuccess;
}

ncclResult_t ncclCommDeregister(weft_comm_t comm, void *handle) {
    (void)handle;
    return comm ? ncclSuccess : refuse_null(__func__, "the communicator");
}
