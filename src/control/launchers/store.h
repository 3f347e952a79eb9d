/* Passing an id through a launcher's name service, the one behind MPI_Publish_name. Unlike its key-value
 * store, that needs no barrier, which could neither be cancelled nor say who is missing. */
#ifndef WEFT_CONTROL_LAUNCHERS_STORE_H
#define WEFT_CONTROL_LAUNCHERS_STORE_H

#include "control/launcher.h"

enum { WEFT_STORE_BYTES = 2 * sizeof(weft_unique_id_t) + 1 };

/* These are called on one thread at a time, and may block. Keys and values are letters, digits and dashes. */
struct weft_store {
    const char *name;

    /* *job tells this job from others that share the service. */
    weft_status_t (*open)(uint64_t *job);

    weft_status_t (*publish)(const char *key, const char *value);

    /* The value is empty if nobody has published the key. */
    weft_status_t (*look_up)(const char *key, char value[WEFT_STORE_BYTES]);
};

/* As weft_launcher_id(). Rank 0 makes the id, and only the others wait. */
weft_status_t weft_store_pass_id(const struct weft_store *store, int rank,
                                 const struct weft_settings *settings, const struct weft_fault *cancel,
                                 weft_unique_id_t *id);

/* PMIx's, or NULL if its library cannot be loaded. */
const struct weft_store *weft_pmix_store(void);

#endif
