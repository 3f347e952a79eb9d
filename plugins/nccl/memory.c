/* Memory, and its registration. */
#include "device.h"
#include "group.h"

#include <stdlib.h>

ncclResult_t ncclMemAlloc(void **pointer, size_t bytes) {
    if (pointer) *pointer = NULL;
    int device = WEFT_ON_HOST;
    ncclResult_t result = nccl_choose_device(__func__, &device);
    return result == ncclSuccess ? nccl_result(weft_mem_alloc_on(pointer, bytes, device)) : result;
}

ncclResult_t ncclMemFree(void *pointer) {
    return nccl_result(weft_mem_free(pointer));
}

/* ---- Records ---- */

static ncclResult_t add_record(const char *function, ncclComm_t comm, void *buffer, size_t bytes,
                               struct nccl_registration **made) {
    if (!buffer && bytes > 0) return nccl_refuse_null(function, "the buffer");
    struct nccl_registration *record = *made = malloc(sizeof *record);
    if (!record) return nccl_fail_memory(function);
    nccl_lock();
    *record = (struct nccl_registration){comm->registrations, buffer, bytes, .is_pending = true};
    comm->registrations = record;
    nccl_unlock();
    return ncclSuccess;
}

/* Under the lock. The place holds NULL if there is no such record. */
static struct nccl_registration **find_record(ncclComm_t comm, const void *handle) {
    struct nccl_registration **place = &comm->registrations;
    while (*place && (*place != handle || (*place)->is_dropped)) place = &(*place)->next;
    return place;
}

static ncclResult_t refuse_handle(const char *function) {
    return nccl_fail(ncclInvalidArgument,
                     "%s: the handle is not of this communicator, or is deregistered already", function);
}

static void fill_record(ncclComm_t comm, struct nccl_registration *record, weft_registration_t weft) {
    nccl_lock();
    bool is_dropped = record->is_dropped;
    record->weft = weft;
    record->is_pending = false;
    nccl_unlock();
    if (is_dropped) weft_comm_deregister_locally(comm->weft, weft);
}

/* It waits for no kernel, and succeeds on a broken communicator: clients deregister before they abort one
 * that hangs. A record that a task still needs stays until the communicator ends. */
static ncclResult_t deregister(const char *function, ncclComm_t comm, const void *handle) {
    if (!comm) return nccl_refuse_null(function, "the communicator");
    if (!handle) return ncclSuccess;
    nccl_lock();
    struct nccl_registration **place = find_record(comm, handle), *record = *place;
    bool is_pending = record && record->is_pending;
    if (is_pending) record->is_dropped = true;
    if (record && !is_pending) *place = record->next;
    nccl_unlock();
    if (!record) return refuse_handle(function);
    if (is_pending) return ncclSuccess;
    weft_comm_deregister_locally(comm->weft, record->weft); /* a failure shows in the communicator's state */
    free(record);
    return ncclSuccess;
}

/* ---- Local registration ---- */

/* On a GPU, Weft's registration needs the other ranks, so there the buffer goes on being copied. */
ncclResult_t ncclCommRegister(ncclComm_t comm, void *buffer, size_t bytes, void **handle) {
    if (!handle) return nccl_refuse_null(__func__, "the pointer for the handle");
    *handle = NULL;
    weft_comm_t weft;
    struct nccl_registration *record = NULL;
    ncclResult_t result = nccl_comm_started(__func__, comm, &weft);
    if (result == ncclSuccess) result = add_record(__func__, comm, buffer, bytes, &record);
    if (result != ncclSuccess) return result;

    int device = WEFT_ON_HOST;
    weft_registration_t registration = NULL;
    weft_comm_device(weft, &device);
    if (device == WEFT_ON_HOST) result = nccl_result(weft_comm_register(weft, buffer, bytes, &registration));
    fill_record(comm, record, registration);
    if (result == ncclSuccess)
        *handle = record;
    else
        deregister(__func__, comm, record);
    return result;
}

ncclResult_t ncclCommDeregister(ncclComm_t comm, void *handle) {
    return deregister(__func__, comm, handle);
}

/* ---- Windows ---- */

/* A full table is full on all ranks. NCCL has no such limit, and the window still works, by copying. */
static ncclResult_t run_window(struct nccl_task *task) {
    struct nccl_registration *record = task->registration;
    weft_registration_t registration = NULL;
    weft_status_t status = weft_comm_register(task->comm->weft, record->buffer, record->bytes, &registration);
    ncclResult_t result = nccl_result(status);
    fill_record(task->comm, record, registration);
    return status == WEFT_INVALID_USAGE ? ncclSuccess : result;
}

/* The flags promise what Weft does not need, or concern the device API. */
ncclResult_t ncclCommWindowRegister(ncclComm_t comm, void *buffer, size_t bytes, ncclWindow_t *window,
                                    int flags) {
    (void)flags;
    if (!window) return nccl_group_spoil(nccl_refuse_null(__func__, "the pointer for the window"));
    *window = NULL;
    weft_comm_t weft;
    struct nccl_registration *record = NULL;
    ncclResult_t result = nccl_comm_usable(__func__, comm, &weft);
    if (result == ncclSuccess) result = add_record(__func__, comm, buffer, bytes, &record);
    if (result != ncclSuccess) return nccl_group_spoil(result);
    result = nccl_group_submit(
        &(struct nccl_task){__func__, run_window, comm, .blocks = comm->blocks, .registration = record});
    if (result == ncclSuccess || result == ncclInProgress) *window = record;
    return result;
}

ncclResult_t ncclCommWindowDeregister(ncclComm_t comm, ncclWindow_t window) {
    return deregister(__func__, comm, window);
}

ncclResult_t ncclWinGetUserPtr(ncclComm_t comm, ncclWindow_t window, void **buffer) {
    if (!comm || !buffer)
        return nccl_refuse_null(__func__, comm ? "the pointer for the answer" : "the communicator");
    nccl_lock();
    const struct nccl_registration *record = *find_record(comm, window);
    *buffer = record ? record->buffer : NULL;
    nccl_unlock();
    return record ? ncclSuccess : refuse_handle(__func__);
}
