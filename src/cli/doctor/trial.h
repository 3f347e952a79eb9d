/* One node's side of measuring a pair, on a communicator of their own, whose failure harms no other pair. */
#ifndef WEFT_CLI_DOCTOR_TRIAL_H
#define WEFT_CLI_DOCTOR_TRIAL_H

#include "base/status.h"

#include <stdbool.h>
#include <stdint.h>

struct weft_outcome {
    double rate;       /* from this node, in Gb/s; 0 after a failure */
    double latency;    /* one way, in microseconds */
    char cause[400];   /* of a failure */
    char warning[400]; /* of a rail that was not used, or empty */
};

/* It lies in an aide's shared memory. */
struct weft_trial {
    weft_unique_id_t id;
    int rank;        /* 0 or 1 */
    bool is_careful; /* the pair is under suspicion, so it gets more samples */
    size_t bytes;    /* of the largest message; the same in all of an aide's trials */
    int64_t timeout; /* of any wait for the peer */
    struct weft_outcome outcome;
};

/* A task for an aide. Each side in turn sends, while the other only confirms. */
void weft_hold_trial(void *shared);

#endif
