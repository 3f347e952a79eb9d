/* Starting a communicator at a rendezvous. */
#include "api/comm.h"

#include "api/summary.h"
#include "base/log.h"
#include "base/log_file.h"
#include "control/launcher.h"

/* The last step has failed here, but may have succeeded on other ranks. A program whose ranks differed on
 * whether it has a communicator could not recover, so those that are left find out. */
static weft_status_t settle(weft_comm_t comm, struct weft_start *start) {
    const struct weft_fault *fault = &comm->progress.engine.fault;
    int64_t silence = comm->settings.peer_timeout ? comm->settings.peer_timeout : comm->settings.timeout;
    struct weft_shrinking how = {.settles = true,
                                 .patience =
                                     weft_fault_status(fault) == WEFT_TIMED_OUT ? WEFT_SECOND : 2 * silence,
                                 .cancel = fault};
    struct weft_survivors *survivors = NULL;
    weft_status_t status = weft_control_agree(comm->control, &how, &survivors);
    if (status == WEFT_OK && !survivors) return WEFT_OK;
    start->may_be_in_use = status != WEFT_OK;
    weft_survivors_free(survivors);
    return weft_fault_report(fault);
}

weft_status_t weft_comm_start(weft_comm_t comm, struct weft_start *start) {
    bool shares_faults = start->parent && !start->ignores_parents_fault;
    const struct weft_fault *parent_fault = shares_faults ? &start->parent->progress.engine.fault : NULL;
    weft_status_t status = weft_comm_take_rank(comm, start->nranks, start->rank);
    if (status == WEFT_OK) status = weft_control_meet(comm->control, &start->id, parent_fault);
    if (status == WEFT_OK) status = weft_comm_set_up(comm, start->parent);
    if (status == WEFT_OK)
        return weft_control_begin_use(comm->control) == WEFT_OK ? WEFT_OK : settle(comm, start);
    weft_comm_fail_start(comm, status);
    /* Only through the parent can the others learn that they wait in vain. */
    if (shares_faults && !weft_control_has_arrived(comm->control) &&
        (status == WEFT_SYSTEM_ERROR || status == WEFT_OUT_OF_MEMORY))
        weft_comm_fail_start(start->parent, status);
    return status;
}

weft_status_t weft_get_unique_id(weft_unique_id_t *id) {
    if (!id) return weft_refuse_null("the pointer for the id");
    struct weft_settings settings;
    weft_status_t status = weft_settings_read(&settings);
    if (status != WEFT_OK) return status;
    struct weft_venue venue = {settings.root, "WEFT_ROOT", .job = ""};
    return *settings.root ? weft_id_for_venue(&settings, &venue, NULL, id) : weft_id_create(&settings, id);
}

weft_status_t weft_serve_unique_id(weft_unique_id_t *id) {
    if (!id) return weft_refuse_null("the pointer for the id");
    struct weft_settings settings;
    weft_status_t status = weft_settings_read(&settings);
    return status == WEFT_OK ? weft_id_create(&settings, id) : status;
}

weft_status_t weft_release_unique_id(const weft_unique_id_t *id) {
    if (!id) return weft_refuse_null("the id");
    struct weft_error earlier = weft_error_copy();
    weft_set_error("the process that made the id has released it");
    weft_id_cancel(id);
    weft_set_error("%s", earlier.text);
    return WEFT_OK;
}

static weft_status_t ask_launcher(weft_comm_t comm, struct weft_start *start) {
    struct weft_launcher launcher;
    weft_status_t status = weft_launcher_detect(&comm->settings, &launcher);
    if (status != WEFT_OK) return status;
    start->nranks = launcher.nranks;
    start->rank = launcher.rank;
    weft_log_file_offer_rank(launcher.rank);
    weft_log_hush(launcher.rank > 0 || !weft_summary_is_first());
    status = weft_launcher_id(&launcher, &comm->settings, &comm->progress.engine.fault, &start->id);
    weft_log_hush(false);
    return status;
}

static weft_status_t read_settings(const char *function, const weft_options_t *options,
                                   struct weft_settings *settings) {
    if (options->size < sizeof *options)
        return weft_refuse("%s: the options' size is %zu: start from WEFT_OPTIONS_INITIALIZER", function,
                           options->size);
    weft_status_t status = weft_settings_read(settings);
    if (options->deterministic >= 0) settings->deterministic = options->deterministic;
    int64_t timeout = 0;
    if (status != WEFT_OK || options->timeout < 0) return status;
    status = weft_take_seconds(function, options->timeout, &timeout);
    settings->timeout = timeout;
    return status;
}

static weft_options_t on(int device) {
    weft_options_t options = WEFT_OPTIONS_INITIALIZER;
    options.device = device;
    return options;
}

/* `given` is NULL where the environment tells. */
static weft_status_t init(const char *function, weft_comm_t *place, const struct weft_start *given,
                          const weft_options_t *options) {
    if (!place) return weft_refuse("%s: the pointer for the communicator is NULL", function);
    struct weft_start start = given ? *given : (struct weft_start){0};
    struct weft_settings settings;
    weft_comm_t comm = NULL;
    if (given && given->rank >= 0 && given->rank < given->nranks) weft_log_file_offer_rank(given->rank);
    weft_status_t status = read_settings(function, options, &settings);
    if (status == WEFT_OK) status = weft_comm_new(NULL, &settings, options->device, &comm);
    weft_comm_show(place, comm);
    if (status == WEFT_OK && !given) status = ask_launcher(comm, &start);
    if (status == WEFT_OK) status = weft_comm_start(comm, &start);
    if (status == WEFT_OK) return WEFT_OK;
    /* If this process serves the id, the others would wait there for a rank that has not got as far. */
    if (given && (status == WEFT_SYSTEM_ERROR || status == WEFT_OUT_OF_MEMORY)) weft_id_cancel(&given->id);
    return weft_comm_conclude(place, comm, status);
}

weft_status_t weft_comm_init_rank_on(weft_comm_t *comm, int nranks, weft_unique_id_t id, int rank,
                                     int device) {
    weft_options_t options = on(device);
    return init(__func__, comm, &(struct weft_start){.id = id, .nranks = nranks, .rank = rank}, &options);
}

weft_status_t weft_comm_init_rank_with(weft_comm_t *comm, int nranks, weft_unique_id_t id, int rank,
                                       const weft_options_t *options) {
    const weft_options_t usual = WEFT_OPTIONS_INITIALIZER;
    return init(__func__, comm, &(struct weft_start){.id = id, .nranks = nranks, .rank = rank},
                options ? options : &usual);
}

weft_status_t weft_comm_init_from_env_on(weft_comm_t *comm, int device) {
    weft_options_t options = on(device);
    return init(__func__, comm, NULL, &options);
}

weft_status_t weft_comm_init_rank(weft_comm_t *comm, int nranks, weft_unique_id_t id, int rank) {
    return weft_comm_init_rank_on(comm, nranks, id, rank, WEFT_ON_HOST);
}

weft_status_t weft_comm_init_from_env(weft_comm_t *comm) {
    return weft_comm_init_from_env_on(comm, WEFT_ON_HOST);
}
