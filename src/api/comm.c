/* Creating and destroying communicators, and questions about them. */
#include "api/comm.h"

#include "base/log.h"
#include "channel/memory.h"
#include "control/launcher.h"

#include <stdio.h>
#include <stdlib.h>

/* ---- Creating ---- */

static void notify(void *context) {
    weft_progress_notify(&((weft_comm_t)context)->progress);
}

static uint64_t recall(void *context, uint64_t number, struct weft_call_record *record) {
    const struct weft_history *history = &((weft_comm_t)context)->progress.engine.history;
    weft_history_recall(history, number, record);
    return weft_history_latest(history);
}

static weft_status_t meet(weft_comm_t comm, weft_comm_t parent, const weft_unique_id_t *id) {
    struct weft_control_options options = {*id,
                                           comm->rank,
                                           comm->nranks,
                                           &comm->settings,
                                           &comm->progress.engine.fault,
                                           {comm, notify, recall, weft_memory_export},
                                           parent ? &parent->progress.engine.fault : NULL};
    return weft_control_open(&options, &comm->control);
}

static weft_status_t set_up(weft_comm_t comm, weft_comm_t parent, const weft_unique_id_t *id) {
    struct weft_engine *engine = &comm->progress.engine;
    const struct weft_kernels *kernels = NULL;
    comm->recipes.engine = engine;
    engine->bell.fd = -1;
    weft_status_t status = weft_kernels_select(comm->settings.simd, &kernels);
    if (status == WEFT_OK) status = weft_planner_create(&comm->settings, &comm->recipes.planner);
    if (status == WEFT_OK) status = weft_engine_init(engine, kernels, weft_recipes_find, &comm->recipes);
    if (status == WEFT_OK) status = meet(comm, parent, id);
    return status == WEFT_OK ? weft_comm_set_up(comm, parent) : status;
}

static void tear_down(weft_comm_t comm) {
    struct weft_engine *engine = &comm->progress.engine;
    weft_gpu_close(comm->gpu);
    weft_progress_stop(&comm->progress);
    weft_control_close(comm->control);
    weft_mesh_close(&engine->mesh);
    weft_engine_free(engine);
    weft_progress_free(&comm->progress);
    weft_recipes_clear(&comm->recipes);
    weft_planner_destroy(comm->recipes.planner);
    weft_cluster_free(&comm->cluster);
    weft_operators_free(comm);
    pthread_mutex_destroy(&comm->operators_lock);
    free(comm);
}

weft_status_t weft_comm_create(weft_comm_t parent, const struct weft_settings *settings,
                               const weft_unique_id_t *id, int nranks, int rank, int device,
                               weft_comm_t *created) {
    if (device < WEFT_ON_CURRENT_GPU)
        return weft_refuse("the device is %d, not a GPU's ordinal, WEFT_ON_HOST or WEFT_ON_CURRENT_GPU",
                           device);
    if (device == WEFT_ON_CURRENT_GPU && weft_gpu_current(&device) != WEFT_OK) return WEFT_INVALID_USAGE;
    if (nranks < 1 || nranks > WEFT_MAX_RANKS)
        return weft_refuse("the rank count is %d, not 1 to %d", nranks, WEFT_MAX_RANKS);
    if (rank < 0 || rank >= nranks) return weft_refuse("the rank is %d, not 0 to %d", rank, nranks - 1);
    weft_comm_t comm = calloc(1, sizeof *comm);
    if (!comm) return weft_fail_memory("a communicator");
    comm->generation = weft_generation();
    comm->device = device;
    comm->rank = rank;
    comm->nranks = nranks;
    comm->settings = *settings;
    pthread_mutex_init(&comm->operators_lock, NULL);
    weft_progress_init(&comm->progress);

    weft_status_t status = set_up(comm, parent, id);
    if (status == WEFT_OK) {
        *created = comm;
        return WEFT_OK;
    }
    char cause[WEFT_MESSAGE_BYTES];
    snprintf(cause, sizeof cause, "%s", weft_error_text());
    if (comm->control) weft_control_fail(comm->control, status, cause);
    tear_down(comm);
    return weft_fail(status, "%s", cause);
}

weft_status_t weft_get_unique_id(weft_unique_id_t *id) {
    if (!id) return weft_refuse_null("the pointer for the id");
    struct weft_settings settings;
    weft_status_t status = weft_settings_read(&settings);
    if (status != WEFT_OK) return status;
    struct weft_venue venue = {settings.root, "WEFT_ROOT", .job = ""};
    return *settings.root ? weft_id_for_venue(&settings, &venue, NULL, id) : weft_id_create(&settings, id);
}

weft_status_t weft_comm_init_rank(weft_comm_t *comm, int nranks, weft_unique_id_t id, int rank) {
    return weft_comm_init_rank_on(comm, nranks, id, rank, WEFT_ON_HOST);
}

weft_status_t weft_comm_init_from_env(weft_comm_t *comm) {
    return weft_comm_init_from_env_on(comm, WEFT_ON_HOST);
}

weft_status_t weft_comm_init_rank_on(weft_comm_t *comm, int nranks, weft_unique_id_t id, int rank,
                                     int device) {
    if (!comm) return weft_refuse_null("the pointer for the communicator");
    *comm = NULL;
    struct weft_settings settings;
    weft_status_t status = weft_settings_read(&settings);
    return status == WEFT_OK ? weft_comm_create(NULL, &settings, &id, nranks, rank, device, comm) : status;
}

weft_status_t weft_comm_init_from_env_on(weft_comm_t *comm, int device) {
    if (!comm) return weft_refuse_null("the pointer for the communicator");
    *comm = NULL;
    struct weft_settings settings;
    weft_status_t status = weft_settings_read(&settings);
    if (status != WEFT_OK) return status;
    struct weft_launcher launcher;
    status = weft_launcher_detect(&settings, &launcher);
    weft_unique_id_t id;
    if (status == WEFT_OK) status = weft_launcher_id(&launcher, &settings, NULL, &id);
    return status == WEFT_OK
               ? weft_comm_create(NULL, &settings, &id, launcher.nranks, launcher.rank, device, comm)
               : status;
}

/* ---- Ending ---- */

weft_status_t weft_comm_abort(weft_comm_t comm) {
    if (!comm) return weft_refuse_null("the communicator");
    if (weft_comm_check_process(comm) != WEFT_OK) return WEFT_OK;
    char message[WEFT_MESSAGE_BYTES];
    snprintf(message, sizeof message, "%s aborted the communicator",
             weft_control_name(comm->control, comm->rank).text);
    weft_control_fail(comm->control, WEFT_ABORTED, message);
    return WEFT_OK;
}

weft_status_t weft_comm_destroy(weft_comm_t comm) {
    if (!comm) return weft_refuse_null("the communicator");
    if (weft_comm_check_process(comm) == WEFT_OK) tear_down(comm);
    return WEFT_OK;
}

/* ---- Questions ---- */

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

weft_status_t weft_comm_last_algorithm(weft_comm_t comm, const char **name) {
    CHECK_QUESTION(comm, name);
    *name = comm->progress.engine.last_algorithm;
    return WEFT_OK;
}

weft_status_t weft_comm_check(weft_comm_t comm) {
    return comm ? weft_fault_report(&comm->progress.engine.fault) : weft_refuse_null("the communicator");
}
