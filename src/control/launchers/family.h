/* A family is the variables that one kind of launcher sets. Values never come from two of them. */
#ifndef WEFT_CONTROL_LAUNCHERS_FAMILY_H
#define WEFT_CONTROL_LAUNCHERS_FAMILY_H

#include "control/launcher.h"

struct weft_family {
    const char *name;
    const char *rank, *size, *local_rank; /* variables, or NULL where it has none */

    /* Scripts copy such variables from a launcher, at times too early, when every rank gets the same. So the
     * family gives way to the next one if that has the same size. */
    bool is_set_by_hand;

    bool (*is_present)(const struct weft_settings *settings);

    /* Fills in how the ranks meet, from the environment alone. NULL if it takes WEFT_ROOT. */
    weft_status_t (*find_root)(const struct weft_settings *settings, struct weft_launcher *launcher);
};

extern const struct weft_family weft_torchrun, weft_torch_variables, weft_open_mpi, weft_hydra, weft_slurm,
    weft_kubeflow, weft_indexed_job;

enum { WEFT_HOST_BYTES = 256 };

/* The value, which is empty if the variable is not set. */
const char *weft_variable(const char *name);

bool weft_is_set(const char *name);
bool weft_is_in_kubernetes(void);

/* These fail, naming the variable, if it is unset or malformed. */
weft_status_t weft_read_number(const char *name, int least, int most, int *value);
weft_status_t weft_read_variable(const char *name, char *value, size_t bytes);

/* Sets the root to `host`, at a few ports that follow from launcher->job, or that start WEFT_PORT_RANGE. */
void weft_meet_at(struct weft_launcher *launcher, const struct weft_settings *settings, const char *host,
                  const char *source);

/* The same for a job on one node, which thus depends on no name and admits nobody from outside. */
void weft_meet_on_loopback(struct weft_launcher *launcher, const struct weft_settings *settings);

/* The same beside PyTorch's store, whose host and port these two variables give. */
weft_status_t weft_meet_beside_torch(struct weft_launcher *launcher, const struct weft_settings *settings,
                                     const char *host_variable, const char *port_variable);

weft_status_t weft_id_at_root(const struct weft_launcher *launcher, const struct weft_settings *settings,
                              const struct weft_fault *cancel, weft_unique_id_t *id);

#endif
