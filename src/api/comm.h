/* What a communicator is made of. */
#ifndef WEFT_API_COMM_H
#define WEFT_API_COMM_H

#include "api/recipes.h"
#include "executor/host/progress.h"

struct weft_comm {
    int rank, nranks;
    struct weft_progress progress;
    struct weft_recipes recipes;
    struct weft_control *control;
    struct weft_cluster cluster;
    struct weft_settings settings;

    pthread_mutex_t operators_lock;
    struct weft_operator *operators;
    int operators_made;
};

weft_status_t weft_comm_create(const struct weft_settings *settings, const weft_unique_id_t *id, int nranks,
                               int rank, weft_comm_t *created);

/* Sets the call's operator and scalar from a created operator. */
weft_status_t weft_operator_apply(weft_comm_t comm, weft_op_t op, struct weft_collective_call *call);
void weft_operators_free(weft_comm_t comm);

#define weft_refuse(...) weft_fail(WEFT_INVALID_ARGUMENT, __VA_ARGS__)
#define weft_refuse_null(what) weft_refuse("%s: %s is NULL", __func__, what)

#endif
