/* A door: a port that stays open, at which each holder of a pass gets a rendezvous for two with its owner. */
#ifndef WEFT_CONTROL_DOOR_H
#define WEFT_CONTROL_DOOR_H

#include "control/control.h"
#include "control/proof.h"
#include "control/socket.h"

struct weft_door;

/* All that it takes to get in. Plain data with no padding. No pass tells the key of another. */
struct weft_pass {
    uint64_t number;
    struct weft_key key;
    struct weft_ips ips;
    uint16_t port, protocol;
};

/* Runs on the door's thread. On success it has taken on to meet at `id`. */
typedef weft_status_t weft_admit_fn(void *context, uint64_t caller, const weft_unique_id_t *id);

/* The settings outlive it. On failure *opened is NULL. */
weft_status_t weft_door_open(const struct weft_settings *settings, weft_admit_fn *admit, void *context,
                             struct weft_door **opened);

/* Nobody is admitted after this returns, but it still gives passes. */
void weft_door_shut(struct weft_door *door);
void weft_door_close(struct weft_door *door); /* accepts NULL */

/* Any thread may call these two. Equal numbers give equal passes, which hold for as long as the door. */
struct weft_pass weft_door_pass(const struct weft_door *door, uint64_t number);
weft_status_t weft_pass_check(const struct weft_pass *pass);

/* Gets the id at which to meet. Waits until a fault in `cancel`, or for WEFT_PEER_TIMEOUT. */
weft_status_t weft_door_knock(const struct weft_settings *settings, const struct weft_pass *pass,
                              uint64_t caller, const struct weft_fault *cancel, weft_unique_id_t *id);

#endif
