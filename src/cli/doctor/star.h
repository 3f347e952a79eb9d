/* A TCP connection from each rank to rank 0, at the address and under the key of the launcher's rendezvous.
 *
 * A communicator would not do for this. It needs every rank, and links between many pairs of them, and those
 * are just what is in doubt. */
#ifndef WEFT_CLI_DOCTOR_STAR_H
#define WEFT_CLI_DOCTOR_STAR_H

#include "control/rendezvous.h"

/* What a rank says of itself. */
struct weft_introduction {
    int32_t rank, nranks;
    uint64_t node, machine; /* as in a weft_place */
    char host[64];
};

/* The id is the launcher's, and becomes the star's. */
weft_status_t weft_star_prepare(const weft_unique_id_t *unique, struct weft_id *id);

/* On rank 0. */
weft_status_t weft_star_listen(struct weft_id *id, int *listener);

/* Waits for the next rank that knows the key. `*fd` is -1 if none has come by the deadline. */
weft_status_t weft_star_admit(const struct weft_id *id, int listener, int64_t deadline, int *fd,
                              struct weft_introduction *introduction);

/* Tries for the settings' timeout. */
weft_status_t weft_star_join(const struct weft_id *id, const struct weft_settings *settings,
                             const struct weft_introduction *introduction, int *fd);

#endif
