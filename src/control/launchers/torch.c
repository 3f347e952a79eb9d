/* torchrun, and whatever else sets the variables of PyTorch's env://.
 *
 * MASTER_PORT is for PyTorch's store, whose protocol changes between versions. So it only names the job. */
#include "control/launchers/family.h"

#include <stdio.h>
#include <string.h>

weft_status_t weft_meet_beside_torch(struct weft_launcher *launcher, const struct weft_settings *settings,
                                     const char *host_variable, const char *port_variable) {
    char host[WEFT_HOST_BYTES];
    int port = 0;
    weft_status_t status = weft_read_variable(host_variable, host, sizeof host);
    if (status == WEFT_OK) status = weft_read_number(port_variable, 1, UINT16_MAX, &port);
    if (status != WEFT_OK) return status;
    /* Not the count of restarts: each node's agent keeps its own. */
    snprintf(launcher->job, sizeof launcher->job, "torch %d %s", port, weft_variable("TORCHELASTIC_RUN_ID"));
    weft_meet_at(launcher, settings, host, host_variable);
    return WEFT_OK;
}

static weft_status_t find_root(const struct weft_settings *settings, struct weft_launcher *launcher) {
    return weft_meet_beside_torch(launcher, settings, "MASTER_ADDR", "MASTER_PORT");
}

static weft_status_t find_root_of_torchrun(const struct weft_settings *settings,
                                           struct weft_launcher *launcher) {
    weft_status_t status = find_root(settings, launcher);
    if (status == WEFT_OK && strcmp(weft_variable("LOCAL_WORLD_SIZE"), weft_variable("WORLD_SIZE")) == 0)
        weft_meet_on_loopback(launcher, settings);
    return status;
}

static bool is_torchrun(const struct weft_settings *settings) {
    (void)settings;
    return weft_is_set("TORCHELASTIC_RUN_ID") && weft_is_set("RANK");
}

/* The names are too common to mean a job without a root. In Kubeflow they are its own, until a launcher in
 * the pod sets them again, along with LOCAL_RANK. */
static bool are_set(const struct weft_settings *settings) {
    return weft_is_set("RANK") && weft_is_set("WORLD_SIZE") &&
           (weft_is_set("MASTER_ADDR") || *settings->root) &&
           (weft_is_set("LOCAL_RANK") || !weft_kubeflow.is_present(settings));
}

const struct weft_family weft_torchrun = {
    .name = "torchrun",
    .rank = "RANK",
    .size = "WORLD_SIZE",
    .local_rank = "LOCAL_RANK",
    .is_present = is_torchrun,
    .find_root = find_root_of_torchrun,
};

const struct weft_family weft_torch_variables = {
    .name = "PyTorch's variables",
    .rank = "RANK",
    .size = "WORLD_SIZE",
    .local_rank = "LOCAL_RANK",
    .is_set_by_hand = true,
    .is_present = are_set,
    .find_root = find_root,
};
