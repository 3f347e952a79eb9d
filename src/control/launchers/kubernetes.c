/* Pods that run one rank each. */
#include "control/launchers/family.h"

static bool is_kubeflow(const struct weft_settings *settings) {
    (void)settings;
    return weft_is_set("PET_NODE_RANK") && weft_is_set("PET_NNODES");
}

static weft_status_t find_root(const struct weft_settings *settings, struct weft_launcher *launcher) {
    return weft_is_set("PET_MASTER_ADDR")
               ? weft_meet_beside_torch(launcher, settings, "PET_MASTER_ADDR", "PET_MASTER_PORT")
               : weft_meet_beside_torch(launcher, settings, "MASTER_ADDR", "MASTER_PORT");
}

/* A PyTorchJob's RANK counts pods, but its WORLD_SIZE counts the processes that torchrun would start. */
const struct weft_family weft_kubeflow = {
    .name = "Kubeflow",
    .rank = "PET_NODE_RANK",
    .size = "PET_NNODES",
    .is_present = is_kubeflow,
    .find_root = find_root,
};

static bool is_indexed_job(const struct weft_settings *settings) {
    (void)settings;
    return weft_is_set("JOB_COMPLETION_INDEX");
}

const struct weft_family weft_indexed_job = {
    .name = "an Indexed Job",
    .rank = "JOB_COMPLETION_INDEX",
    .is_present = is_indexed_job,
};
