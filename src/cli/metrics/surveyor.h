/* Asks NVML about the GPUs, on a thread of its own: a driver that hangs must not silence the other metrics.
 */
#ifndef WEFT_CLI_METRICS_SURVEYOR_H
#define WEFT_CLI_METRICS_SURVEYOR_H

#include "topology/health.h"

enum { WEFT_MOST_SURVEYED_GPUS = 64 };

struct weft_node_survey {
    bool is_current; /* false without NVML, or if that took too long; the GPUs are then as last seen */
    int ngpus;
    struct weft_surveyed_gpu {
        struct weft_gpu_identity identity;
        bool has_ecc;
        struct weft_ecc ecc;
        struct weft_xids xids;
    } gpus[WEFT_MOST_SURVEYED_GPUS];
};

struct weft_surveyor;

/* `patience` bounds each wait for the driver. */
weft_status_t weft_surveyor_start(int64_t patience, struct weft_surveyor **started);

/* Accepts NULL. A thread that the driver holds is left behind, with its memory. */
void weft_surveyor_stop(struct weft_surveyor *surveyor);

/* From one thread at a time. */
void weft_survey_gpus(struct weft_surveyor *surveyor, struct weft_node_survey *survey);

#endif
