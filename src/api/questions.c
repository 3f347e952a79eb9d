/* Questions about a communicator. */
#include "api/comm.h"

#define CHECK_QUESTION(comm, answer) \
    if (!(comm) || !(answer))        \
    return weft_refuse_null((comm) ? "the pointer for the answer" : "the communicator")

weft_status_t weft_comm_rank(weft_comm_t comm, int *rank) {
    CHECK_QUESTION(comm, rank);
    *rank = comm->rank;
    return WEFT_OK;
}

weft_status_t weft_comm_count(weft_comm_t comm, int *nranks) {
    CHECK_QUESTION(comm, nranks);
    *nranks = comm->nranks;
    return WEFT_OK;
}

weft_status_t weft_comm_parent_rank(weft_comm_t comm, int rank, int *parent_rank) {
    CHECK_QUESTION(comm, parent_rank);
    if (rank < 0 || rank >= comm->nranks)
        return weft_refuse("%s: the rank is %d, not 0 to %d", __func__, rank, comm->nranks - 1);
    *parent_rank = comm->origins ? comm->origins[rank] : -1;
    return WEFT_OK;
}

weft_status_t weft_comm_node_count(weft_comm_t comm, int *nnodes) {
    CHECK_QUESTION(comm, nnodes);
    *nnodes = comm->cluster.nnodes;
    return WEFT_OK;
}

weft_status_t weft_comm_device(weft_comm_t comm, int *device) {
    CHECK_QUESTION(comm, device);
    *device = comm->device;
    return WEFT_OK;
}

weft_status_t weft_comm_gpu_memory(weft_comm_t comm, size_t *device_bytes, size_t *pinned_bytes) {
    CHECK_QUESTION(comm, device_bytes && pinned_bytes);
    struct weft_gpu_usage usage = comm->gpu ? weft_gpu_usage(comm->gpu) : (struct weft_gpu_usage){0};
    *device_bytes = usage.device_bytes;
    *pinned_bytes = usage.pinned_bytes;
    return WEFT_OK;
}

weft_status_t weft_comm_network_bytes(weft_comm_t comm, size_t *sent) {
    CHECK_QUESTION(comm, sent);
    *sent = atomic_load_explicit(&comm->progress.engine.mesh.network_bytes, memory_order_relaxed);
    return WEFT_OK;
}

weft_status_t weft_comm_last_algorithm(weft_comm_t comm, const char **name) {
    CHECK_QUESTION(comm, name);
    *name = comm->progress.engine.last_algorithm;
    return WEFT_OK;
}

/* Asking the driver takes a while, and another thread may destroy the communicator meanwhile. */
weft_status_t weft_comm_check(weft_comm_t comm) {
    if (!comm) return weft_refuse_null("the communicator");
    bool may_ask_driver =
        comm->gpu && comm->generation == weft_generation() && weft_comm_enter(comm) == WEFT_OK;
    weft_status_t status = weft_fault_report(&comm->progress.engine.fault);
    if (may_ask_driver) weft_gpu_explain(comm->gpu, status), weft_comm_leave(comm);
    return status;
}

weft_status_t weft_comm_synchronize(weft_comm_t comm) {
    if (!comm) return weft_refuse_null("the communicator");
    weft_status_t status = weft_comm_check_process(comm);
    if (status == WEFT_OK) status = weft_comm_enter(comm);
    if (status != WEFT_OK) return status;
    if (comm->gpu) status = weft_gpu_synchronize(comm->gpu);
    if (status == WEFT_OK) status = weft_comm_check(comm);
    weft_comm_leave(comm);
    return status;
}
