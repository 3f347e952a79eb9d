/* A long wait for a peer, on the host or on a GPU: when to ask after that peer, when to warn and to give up,
 * and whom to blame. */
#ifndef WEFT_EXECUTOR_VIGIL_H
#define WEFT_EXECUTOR_VIGIL_H

#include "channel/mesh.h"

/* What a communicator's vigils share, on any threads. */
struct weft_lookout {
    const struct weft_mesh_options *options;
    _Atomic uint64_t warned_of; /* the latest hold-up, which several of them may find */
};

/* Zeroed until its first look. */
struct weft_vigil {
    int64_t since, looked, next_probe;
    int64_t probed[2]; /* the latest time first */
    bool is_counted, has_warned;
    int departed; /* for its keeper: an awaited peer that was seen to have left, plus 1 */
};

enum weft_waiter {
    WEFT_IN_COLLECTIVE,
    WEFT_IN_TRANSFER,
    WEFT_IN_KERNEL,
    WEFT_IN_BACKGROUND, /* it does not warn, and lets another vigil time out first */
};

struct weft_hold_up {
    enum weft_waiter waiter;
    int peer;         /* this rank if it waits for no other */
    const char *what; /* such as "rank 0 is in recv(8 bytes, tag 0)" */
};

/* Begins the vigil if need be. Returns whether it is time to probe the peers that it waits for. */
bool weft_vigil_look(struct weft_vigil *vigil, const struct weft_lookout *lookout, int64_t now);
void weft_vigil_probe(const struct weft_vigil *vigil, const struct weft_lookout *lookout, int peer);

/* Whether it has lasted long enough to be judged. */
bool weft_vigil_is_long(const struct weft_vigil *vigil, const struct weft_lookout *lookout);

/* Warns once, and at last returns WEFT_TIMED_OUT with a message. */
weft_status_t weft_vigil_judge(struct weft_vigil *vigil, struct weft_lookout *lookout,
                               const struct weft_hold_up *hold_up);

/* Returns WEFT_PEER_FAILED with a message, for a wait whose peer has left. */
weft_status_t weft_vigil_mourn(const struct weft_lookout *lookout, const struct weft_hold_up *hold_up);

/* When to look again at the latest. */
int64_t weft_vigil_next(const struct weft_vigil *vigil, const struct weft_lookout *lookout);

void weft_vigil_close(struct weft_vigil *vigil, const struct weft_lookout *lookout);

static inline void weft_vigil_end(struct weft_vigil *vigil, const struct weft_lookout *lookout) {
    if (vigil->since != 0) weft_vigil_close(vigil, lookout);
}

#endif
