#include "api/checks.h"

/* The host cannot read a GPU's memory, which tells the two apart with no CUDA call. */
weft_status_t weft_probe_pointer(weft_comm_t comm, const char *role, const void *pointer) {
    if (comm->gpu) return weft_gpu_check_pointer(comm->gpu, role, pointer);
    if (!weft_is_readable(pointer))
        return weft_refuse(
            "the %s (%p) is not host memory; for a GPU's buffers, create the communicator on that GPU", role,
            pointer);
    uintptr_t granule = weft_granule_of(pointer);
    _Atomic uintptr_t *known = comm->readable[granule % WEFT_KNOWN_GRANULES];
    uintptr_t earlier = atomic_exchange_explicit(&known[0], granule, memory_order_relaxed);
    atomic_store_explicit(&known[1], earlier, memory_order_relaxed);
    return WEFT_OK;
}

weft_status_t weft_resolve_device(int *device) {
    if (*device < WEFT_ON_CURRENT_GPU)
        return weft_refuse("the device is %d, not a GPU's ordinal, WEFT_ON_HOST or WEFT_ON_CURRENT_GPU",
                           *device);
    return *device != WEFT_ON_CURRENT_GPU || weft_gpu_current(device) == WEFT_OK ? WEFT_OK
                                                                                 : WEFT_INVALID_USAGE;
}

weft_status_t weft_check_exclusions(const char *function, weft_comm_t comm, const int *excluded, int count) {
    if (count < 0) return weft_refuse("%s: the count is %d", function, count);
    if (count > 0 && !excluded) return weft_refuse("%s: the ranks to exclude are NULL", function);
    for (int i = 0; i < count; i++) {
        if (excluded[i] < 0 || excluded[i] >= comm->nranks)
            return weft_refuse("%s: a rank to exclude is %d, not 0 to %d", function, excluded[i],
                               comm->nranks - 1);
        if (excluded[i] == comm->rank)
            return weft_refuse("%s: rank %d excludes itself; a rank that is excluded does not make this call",
                               function, comm->rank);
    }
    return weft_comm_check_process(comm);
}
