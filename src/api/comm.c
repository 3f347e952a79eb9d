/* A communicator's life, from before it can wait until it is freed, and aborting it at any point of that. */
#include "api/checks.h"

#include "channel/memory.h"

#include <stdio.h>
#include <stdlib.h>

/* An abort holds the lock throughout, so what it finds here is not freed under it. */
static struct {
    pthread_mutex_t lock;
    struct weft_comm *first;
    uint64_t made;
} communicators = {PTHREAD_MUTEX_INITIALIZER, NULL, 0};

static void renew_lock(void) {
    pthread_mutex_init(&communicators.lock, NULL);
}

__attribute__((constructor)) static void watch_forks(void) {
    pthread_atfork(NULL, NULL, renew_lock);
}

/* ---- Starting ---- */

weft_status_t weft_comm_new(weft_comm_t parent, const struct weft_settings *settings, int device,
                            weft_comm_t *made) {
    weft_status_t status = weft_resolve_device(&device);
    if (status != WEFT_OK) return status;
    weft_comm_t comm = *made = calloc(1, sizeof *comm);
    if (!comm) return weft_fail_memory("a communicator");
    struct weft_engine *engine = &comm->progress.engine;
    comm->generation = weft_generation();
    comm->device = device;
    comm->settings = *settings;
    comm->parent = parent;
    comm->recipes.engine = engine;
    engine->bell.fd = -1;
    atomic_init(&comm->holders, 1);
    pthread_rwlock_init(&comm->door, NULL);
    pthread_mutex_init(&comm->operators_lock, NULL);
    weft_progress_init(&comm->progress);

    pthread_mutex_lock(&communicators.lock);
    comm->serial = ++communicators.made;
    comm->next = communicators.first;
    communicators.first = comm;
    pthread_mutex_unlock(&communicators.lock);

    status = weft_planner_create(&comm->settings, &comm->recipes.planner);
    if (status != WEFT_OK) return status;
    return weft_engine_init(engine, weft_best_kernels(), weft_recipes_find, &comm->recipes);
}

static void notify(void *context) {
    weft_progress_notify(&((weft_comm_t)context)->progress);
}

weft_status_t weft_comm_take_rank(weft_comm_t comm, int nranks, int rank) {
    if (nranks < 1 || nranks > WEFT_MAX_RANKS)
        return weft_refuse("the rank count is %d, not 1 to %d", nranks, WEFT_MAX_RANKS);
    if (rank < 0 || rank >= nranks) return weft_refuse("the rank is %d, not 0 to %d", rank, nranks - 1);
    struct weft_recorder *recorder = &comm->progress.engine.recorder;
    struct weft_control_options options = {rank,
                                           nranks,
                                           &comm->settings,
                                           &comm->progress.engine.fault,
                                           recorder,
                                           {comm, notify, weft_memory_export}};
    struct weft_control *control = NULL;
    weft_status_t status = weft_recorder_open(recorder, rank, nranks, true);
    if (status == WEFT_OK) status = weft_control_create(&options, &control);
    pthread_mutex_lock(&communicators.lock);
    comm->rank = rank;
    comm->nranks = nranks;
    comm->control = control;
    pthread_mutex_unlock(&communicators.lock);
    return status;
}

void weft_comm_lean(weft_comm_t comm, bool leans) {
    pthread_mutex_lock(&communicators.lock);
    comm->leans = leans;
    pthread_mutex_unlock(&communicators.lock);
}

void weft_comm_show(weft_comm_t *place, weft_comm_t comm) {
    /* Relaxed: the only use of an unfinished one is an abort, which finds it under a lock. */
    atomic_store_explicit((_Atomic(weft_comm_t) *)place, comm, memory_order_relaxed);
}

weft_comm_t weft_comm_hand_over(weft_comm_t comm) {
    pthread_mutex_lock(&communicators.lock);
    comm->parent = NULL;
    pthread_mutex_unlock(&communicators.lock);
    return comm;
}

weft_status_t weft_comm_conclude(weft_comm_t *place, weft_comm_t comm, weft_status_t status) {
    if (status != WEFT_OK) {
        weft_comm_show(place, NULL);
        weft_comm_discard(comm);
    } else if (comm) {
        weft_comm_hand_over(comm);
    }
    return status;
}

void weft_comm_fail_start(weft_comm_t comm, weft_status_t status) {
    char told[WEFT_MESSAGE_BYTES];
    if (!comm->control) return;
    struct weft_error cause = weft_error_copy();
    snprintf(told, sizeof told, "%s cannot start: %.630s", weft_control_name(comm->control, comm->rank).text,
             cause.text);
    weft_control_fail(comm->control, status, told);
    weft_set_error("%s", cause.text);
}

weft_status_t weft_comm_set_timeout(weft_comm_t comm, double seconds) {
    if (!comm) return weft_refuse_null("the communicator");
    int64_t timeout = 0;
    weft_status_t status = weft_comm_check_process(comm);
    if (status == WEFT_OK) status = weft_take_seconds(__func__, seconds, &timeout);
    if (status == WEFT_OK) comm->settings.timeout = timeout;
    return status;
}

/* ---- Aborting ---- */

static void abort_one(weft_comm_t comm) {
    struct weft_fault *fault = &comm->progress.engine.fault;
    char message[WEFT_MESSAGE_BYTES];
    if (comm->generation != weft_generation()) return;
    fault->aborted = true;
    snprintf(message, sizeof message, "%s aborted the communicator",
             comm->control ? weft_control_name(comm->control, comm->rank).text : "a rank that was starting");
    if (comm->control)
        weft_control_fail(comm->control, WEFT_ABORTED, message);
    else
        weft_fault_raise(fault, WEFT_ABORTED, message);
}

/* Those that `comm` names, or all if it is NULL. */
static weft_status_t abort_some(const struct weft_comm *comm) {
    pthread_mutex_lock(&communicators.lock);
    for (weft_comm_t each = communicators.first; each; each = each->next) {
        if (!comm || each == comm || each->parent == comm) abort_one(each);
        if (each == comm && each->leans) abort_one(each->parent);
    }
    pthread_mutex_unlock(&communicators.lock);
    return WEFT_OK;
}

weft_status_t weft_comm_abort(weft_comm_t comm) {
    return comm ? abort_some(comm) : weft_refuse_null("the communicator");
}

weft_status_t weft_abort_all(void) {
    return abort_some(NULL);
}

/* ---- Ending ---- */

void weft_comm_hold(weft_comm_t comm) {
    atomic_fetch_add_explicit(&comm->holders, 1, memory_order_relaxed);
}

void weft_comm_let_go(weft_comm_t comm) {
    /* Orders every holder's use before the last one's free. */
    if (atomic_fetch_sub_explicit(&comm->holders, 1, memory_order_acq_rel) > 1) return;
    pthread_rwlock_destroy(&comm->door);
    free(comm);
}

weft_status_t weft_comm_enter(weft_comm_t comm) {
    pthread_rwlock_rdlock(&comm->door);
    if (!comm->is_ended) return WEFT_OK;
    weft_comm_leave(comm);
    return weft_fail(WEFT_ABORTED, "the communicator was destroyed before the group of its calls ended");
}

void weft_comm_leave(weft_comm_t comm) {
    pthread_rwlock_unlock(&comm->door);
}

static void tear_down(weft_comm_t comm) {
    struct weft_engine *engine = &comm->progress.engine;
    pthread_rwlock_wrlock(&comm->door);
    comm->is_ended = true;
    pthread_rwlock_unlock(&comm->door);
    weft_gpu_close(comm->gpu);
    weft_progress_stop(&comm->progress);
    weft_control_take_leave(comm->control);

    pthread_mutex_lock(&communicators.lock);
    weft_comm_t *place = &communicators.first;
    while (*place != comm) place = &(*place)->next;
    *place = comm->next;
    pthread_mutex_unlock(&communicators.lock);

    weft_control_close(comm->control);
    weft_mesh_close(&engine->mesh);
    weft_engine_free(engine);
    weft_progress_free(&comm->progress);
    weft_recipes_clear(&comm->recipes);
    weft_planner_destroy(comm->recipes.planner);
    weft_cluster_free(&comm->cluster);
    free(comm->ways);
    weft_operators_free(comm);
    pthread_mutex_destroy(&comm->operators_lock);
    free(comm->origins);
    weft_comm_let_go(comm);
}

void weft_comm_discard(weft_comm_t comm) {
    struct weft_error cause = weft_error_copy();
    if (comm) tear_down(comm);
    weft_set_error("%s", cause.text);
}

weft_status_t weft_comm_destroy(weft_comm_t comm) {
    if (!comm) return weft_refuse_null("the communicator");
    if (comm->generation == weft_generation()) weft_comm_discard(comm);
    return WEFT_OK;
}
