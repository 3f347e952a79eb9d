/* How long slices take to pass through a row of phases, when several copies of the lanes take them in turn.
 */
#ifndef WEFT_PLAN_MODEL_PIPELINE_H
#define WEFT_PLAN_MODEL_PIPELINE_H

#include "plan/model/rounds.h"
#include "plan/model/route.h"

struct weft_phase {
    double path, load; /* how often it comes: on the longest path, and for the busiest rank */
    double time;       /* of one, with no other slice in its way */
    double latency;    /* the end of that time, in which it occupies nothing */
    double busy[WEFT_LINK_KINDS];
    double slowest;   /* of its messages' times, for which each takes up room in a channel */
    double aftermath; /* work that is hidden for one copy, but waits for the last message if several cross */
    double stagger;   /* by which the last rank trails the first, once for all phases */
    bool aside;       /* it has a lane of its own, which goes on to the next slice at once */
    bool lockstep;    /* copies pass through it side by side, so that all wait for its busiest link */
    bool abreast;     /* and their many steps alternate, so that they also end it together */
};

struct weft_pipeline {
    double slices;
    bool on_gpus;
    bool is_hierarchy; /* its rounds run between domains, and wait for each other */

    int nphases;
    struct weft_phase phases[WEFT_MOST_ROUNDS + 3];
};

double weft_pipeline_time(const struct weft_pipeline *pipeline, int copies);

/* How long the busiest link of a kind is occupied in all. */
double weft_pipeline_load(const struct weft_pipeline *pipeline, enum weft_link_kind kind);

/* The kind of link that is occupied longest, and for how long in all. */
enum weft_link_kind weft_pipeline_bottleneck(const struct weft_pipeline *pipeline, double *busy);

#endif
