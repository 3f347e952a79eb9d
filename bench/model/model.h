/* weft-model: checks of the planner's models, against each other and against measurements. The tests use them
 * too. */
#ifndef WEFT_BENCH_MODEL_H
#define WEFT_BENCH_MODEL_H

#include "plan/plan.h"

#include <stdio.h>

/* So many built-in machines, with a planner that has no settings. */
struct weft_site {
    struct weft_cluster cluster;
    struct weft_planner *planner;
};

/* It is to be closed after a failure too. */
weft_status_t weft_site_open(struct weft_site *site, const char *machine, int nnodes);
void weft_site_close(struct weft_site *site);

/* A sum of float32, or a move. */
struct weft_question weft_plain_question(enum weft_collective collective, size_t bytes);

/* ---- regret.c ---- */

struct weft_regret {
    const char *chosen, *fastest;
    double ratio; /* of their simulated times */
    double error; /* the chosen one's predicted time over its simulated time */
};

/* Simulates the choice, and each candidate that the cost model does not rule out by far. */
weft_status_t weft_find_regret(const struct weft_site *site, const struct weft_question *question,
                               struct weft_regret *regret);

/* ---- published.c ---- */

/* One configuration at one size: the best of its published times, and what the simulator makes of NCCL's
 * shape. */
struct weft_point {
    char system[48];
    const char *machine; /* the built-in one that stands for it */
    int nnodes;
    enum weft_collective collective;
    size_t bytes;
    double published_us, simulated_us, wire_bound_us;
};

enum { WEFT_MOST_POINTS = 1024 };

/* Reads rows of machine,nodes,gpus,collective,bytes,time_us, and keeps those of H100, B200 and GB200 systems
 * from `least_bytes` up. Each configuration's points are together. */
weft_status_t weft_compare_published(const char *path, size_t least_bytes, struct weft_point *points,
                                     int *count);

#endif
