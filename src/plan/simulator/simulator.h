/* Prices a choice by running every rank's real schedule against a clock.
 *
 * Lanes wait for messages and for room as an executor's do. Each link serves its messages in the order in
 * which they were sent, so those that share one delay each other. The network between the rails never blocks,
 * and each rank has a CPU of its own.
 */
#ifndef WEFT_PLAN_SIMULATOR_H
#define WEFT_PLAN_SIMULATOR_H

#include "plan/plan.h"

struct weft_simulation {
    double time_us;
    const char *bottleneck; /* the kind of the link that is occupied longest */
    int bottleneck_node;
    double bottleneck_us;
};

/* The root is rank 0. A long pipeline is run for two shorter lengths, and its time is extrapolated. A case
 * that would still take more than some seconds, or hundreds of megabytes, is WEFT_INVALID_ARGUMENT. */
weft_status_t weft_simulate(const struct weft_cluster *cluster, const struct weft_question *question,
                            const struct weft_choice *choice, struct weft_simulation *simulation);

/* In simulated messages, or work that takes as long. */
struct weft_effort {
    double left;
    double ample; /* no run is lengthened beyond this */
};

/* The same from far shorter runs, and of one domain alone where the others do the same. The time is 0 if the
 * effort that is left will not do. It fails only for want of memory. */
weft_status_t weft_simulate_briefly(const struct weft_cluster *cluster, const struct weft_question *question,
                                    const struct weft_choice *choice, struct weft_effort *effort,
                                    double *time_us);

#endif
