#include "control/launcher.h"

#include "base/log.h"
#include "control/launchers/family.h"

#include <stdio.h>
#include <string.h>

/* A launcher that another has started inherits that one's variables. So the inner ones come first. */
static const struct weft_family *const families[] = {
    &weft_torchrun, &weft_torch_variables, &weft_open_mpi,    &weft_hydra,
    &weft_slurm,    &weft_kubeflow,        &weft_indexed_job,
};

static const struct weft_family no_family = {.name = "Weft's settings"};

static bool have_equal_sizes(const struct weft_family *a, const struct weft_family *b) {
    return b->size && strcmp(weft_variable(a->size), weft_variable(b->size)) == 0;
}

static const struct weft_family *find_family(const struct weft_settings *settings) {
    if (settings->rank >= 0 && settings->world_size >= 0 && *settings->root) return &no_family;
    const struct weft_family *found = NULL;
    for (size_t i = 0; i < WEFT_LENGTH(families); i++) {
        if (!families[i]->is_present(settings)) continue;
        if (found) return have_equal_sizes(found, families[i]) ? families[i] : found;
        found = families[i];
        if (!found->is_set_by_hand) break;
    }
    return found ? found : &no_family;
}

bool weft_launcher_is_present(const struct weft_settings *settings) {
    return settings->world_size >= 0 || find_family(settings) != &no_family;
}

static weft_status_t refuse_missing(const struct weft_family *family, const char *setting) {
    if (family != &no_family)
        return weft_fail(WEFT_INVALID_ARGUMENT, "%s is not set, and %s gives nothing in its place", setting,
                         family->name);
    if (weft_is_set("SLURM_JOB_ID"))
        return weft_fail(WEFT_INVALID_ARGUMENT,
                         "%s is not set, and a batch script or a shell is not a task of Slurm's: start the "
                         "program with srun or `weft run`",
                         setting);
    return weft_fail(WEFT_INVALID_ARGUMENT,
                     "%s is not set: start with `weft run`, srun, torchrun, mpirun or mpiexec, or set "
                     "WEFT_ROOT, WEFT_RANK and WEFT_WORLD_SIZE",
                     setting);
}

static weft_status_t find_rank(const struct weft_family *family, const struct weft_settings *settings,
                               struct weft_launcher *launcher) {
    const char *rank = settings->rank < 0 ? family->rank : "WEFT_RANK";
    const char *size = settings->world_size < 0 ? family->size : "WEFT_WORLD_SIZE";
    if (!rank || !size) return refuse_missing(family, rank ? "WEFT_WORLD_SIZE" : "WEFT_RANK");
    weft_status_t status = WEFT_OK;
    if (settings->rank < 0) status = weft_read_number(rank, 0, WEFT_MAX_RANKS - 1, &launcher->rank);
    if (status == WEFT_OK && settings->world_size < 0)
        status = weft_read_number(size, 1, WEFT_MAX_RANKS, &launcher->nranks);
    if (status != WEFT_OK) return status;
    if (launcher->rank >= launcher->nranks)
        return weft_fail(WEFT_INVALID_ARGUMENT, "%s is %d, but %s is only %d", rank, launcher->rank, size,
                         launcher->nranks);

    /* With WEFT_RANK, one of the launcher's ranks may have become several. */
    if (settings->rank >= 0 || !family->local_rank || !weft_is_set(family->local_rank)) return WEFT_OK;
    return weft_read_number(family->local_rank, 0, WEFT_MAX_RANKS - 1, &launcher->local_rank);
}

static weft_status_t find_root(const struct weft_family *family, const struct weft_settings *settings,
                               struct weft_launcher *launcher) {
    if (!*settings->root)
        return family->find_root ? family->find_root(settings, launcher)
                                 : refuse_missing(family, "WEFT_ROOT");

    /* The job stays unnamed, so that a process from another launch can join. */
    snprintf(launcher->root, sizeof launcher->root, "%s", settings->root);
    launcher->root_source = "WEFT_ROOT";
    return WEFT_OK;
}

weft_status_t weft_launcher_detect(const struct weft_settings *settings, struct weft_launcher *launcher) {
    const struct weft_family *family = find_family(settings);
    *launcher = (struct weft_launcher){.name = family->name,
                                       .rank = settings->rank,
                                       .nranks = settings->world_size,
                                       .local_rank = -1,
                                       .name_may_lag = weft_is_in_kubernetes()};
    weft_status_t status = find_root(family, settings, launcher);
    return status == WEFT_OK ? find_rank(family, settings, launcher) : status;
}

struct weft_launcher_text weft_launcher_text(const struct weft_launcher *launcher) {
    struct weft_launcher_text out;
    char local[32] = "", root[300];
    if (launcher->local_rank >= 0) snprintf(local, sizeof local, ", local rank %d", launcher->local_rank);
    weft_text_escape(weft_text_trim(launcher->root), root, sizeof root);
    snprintf(out.text, sizeof out.text, "%s: rank %d of %d%s, meeting %s%s", launcher->name, launcher->rank,
             launcher->nranks, local, launcher->passes_ids ? "by an id that the launcher passes" : "at ",
             launcher->passes_ids ? "" : root);
    return out;
}

weft_status_t weft_launcher_id(const struct weft_launcher *launcher, const struct weft_settings *settings,
                               const struct weft_fault *cancel, weft_unique_id_t *id) {
    weft_log(WEFT_LOG_INFO, "started by %s", weft_launcher_text(launcher).text);
    return launcher->make_id ? launcher->make_id(launcher, settings, cancel, id)
                             : weft_id_at_root(launcher, settings, cancel, id);
}
