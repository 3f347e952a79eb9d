/* What the program that started this process says of its job. */
#ifndef WEFT_CONTROL_LAUNCHER_H
#define WEFT_CONTROL_LAUNCHER_H

#include "control/control.h"

struct weft_launcher {
    const char *name; /* such as "Slurm" */
    int rank, nranks;
    int local_rank; /* among the ranks of this node, or -1 if the launcher does not say */

    /* As in struct weft_venue. `root` is empty where the launcher can only pass ids. */
    char root[WEFT_SETTING_BYTES], job[WEFT_SETTING_BYTES];
    const char *root_source;
    bool name_may_lag;

    bool passes_ids; /* through a connection that only one process of this rank may use at a time */

    /* Stands in for the venue, if that alone will not do. */
    weft_status_t (*make_id)(const struct weft_launcher *launcher, const struct weft_settings *settings,
                             const struct weft_fault *cancel, weft_unique_id_t *id);
};

/* Whether this process was started as a rank of a job, even if the environment is incomplete or malformed. A
 * batch script or a shell in an allocation was not. */
bool weft_launcher_is_present(const struct weft_settings *settings);

/* Reads the environment, and waits for nothing. */
weft_status_t weft_launcher_detect(const struct weft_settings *settings, struct weft_launcher *launcher);

/* Such as "Slurm: rank 3 of 16, meeting at node1:20480-20495". */
struct weft_launcher_text {
    char text[384];
};

struct weft_launcher_text weft_launcher_text(const struct weft_launcher *launcher);

/* The id of the job's next communicator. Collective: it may wait, for WEFT_TIMEOUT at most, and ends within
 * 50 ms of a fault in `cancel`, which may be NULL. */
weft_status_t weft_launcher_id(const struct weft_launcher *launcher, const struct weft_settings *settings,
                               const struct weft_fault *cancel, weft_unique_id_t *id);

#endif
