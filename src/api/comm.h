/* What a communicator is made of. */
#ifndef WEFT_API_COMM_H
#define WEFT_API_COMM_H

#include "api/recipes.h"
#include "base/process.h"
#include "executor/cuda/gpu.h"

enum { WEFT_KNOWN_GRANULES = 512 };

struct weft_comm {
    int rank, nranks;
    unsigned generation;
    int device;                    /* or WEFT_ON_HOST */
    struct weft_gpu_executor *gpu; /* NULL on the host */
    struct weft_progress progress;
    struct weft_recipes recipes;
    struct weft_control *control;
    struct weft_cluster cluster;
    uint64_t clique; /* of this rank's place, for a split */
    struct weft_settings settings;

    _Atomic uintptr_t readable[WEFT_KNOWN_GRANULES]; /* on the host: see weft_check_pointer() */

    pthread_mutex_t operators_lock;
    struct weft_operator *operators;
    int operators_made;
};

/* A forked child has the memory of its parent's communicators, but their threads and their peers are not its.
 */
static inline weft_status_t weft_comm_check_process(weft_comm_t comm) {
    if (comm->generation == weft_generation()) return WEFT_OK;
    return weft_fail(WEFT_INVALID_USAGE,
                     "the communicator belongs to the process that this one was forked from");
}

/* `parent` may be NULL. */
weft_status_t weft_comm_create(weft_comm_t parent, const struct weft_settings *settings,
                               const weft_unique_id_t *id, int nranks, int rank, int device,
                               weft_comm_t *created);

/* Collective, once its control plane is open. `parent` may be NULL. */
weft_status_t weft_comm_set_up(weft_comm_t comm, weft_comm_t parent);

/* Sets the call's operator and scalar from a created operator. */
weft_status_t weft_operator_apply(weft_comm_t comm, weft_op_t op, struct weft_collective_call *call);
void weft_operators_free(weft_comm_t comm);

#define weft_refuse(...) weft_fail(WEFT_INVALID_ARGUMENT, __VA_ARGS__)
#define weft_refuse_null(what) weft_refuse("%s: %s is NULL", __func__, what)

#endif
