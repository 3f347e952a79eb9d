/* What the program that started this process says of its job. */
#ifndef WEFT_CONTROL_LAUNCHER_H
#define WEFT_CONTROL_LAUNCHER_H

#include "control/control.h"

struct weft_launcher {
    int rank, nranks;
};

/* Reads the environment, and waits for nothing. */
weft_status_t weft_launcher_detect(const struct weft_settings *settings, struct weft_launcher *launcher);

/* The id of the job's next communicator. Collective: it may wait, for WEFT_TIMEOUT at most, and ends within
 * 50 ms of a fault in `cancel`, which may be NULL. */
weft_status_t weft_launcher_id(const struct weft_launcher *launcher, const struct weft_settings *settings,
                               const struct weft_fault *cancel, weft_unique_id_t *id);

#endif
