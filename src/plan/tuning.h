/* Tables of measured choices, as `weft tune` writes them and WEFT_TUNING_FILE loads them:
 *
 *     weft-tuning 1
 *     job ranks=4 nodes=2 device=host
 *     all_reduce 0   leader_butterfly
 *     all_reduce 16K rail_ring
 *
 * An entry holds from its size up to the next one's. The algorithm `auto` hands the choice back to the
 * planner.
 */
#ifndef WEFT_PLAN_TUNING_H
#define WEFT_PLAN_TUNING_H

#include "plan/registry.h"

#include <stdio.h>

enum { WEFT_TUNING_FORMAT = 1, WEFT_MOST_TUNING_BYTES = 1 << 20, WEFT_MOST_TUNED = 4096 };

struct weft_job {
    int nranks, nnodes;
    bool on_gpus;
};

static inline struct weft_job weft_job_of(const struct weft_cluster *cluster) {
    return (struct weft_job){cluster->nranks, cluster->nnodes, cluster->on_gpus};
}

struct weft_tuned {
    struct weft_job job;
    enum weft_collective collective;
    size_t from;
    const struct weft_algorithm *algorithm; /* NULL for auto */
};

/* It starts zeroed. Entries are sorted by job, collective and size. */
struct weft_tuning {
    int count;
    struct weft_tuned *entries;
};

/* A failure names the file, the line and the cause. The table is to be freed after one too. */
weft_status_t weft_tuning_read(const char *path, struct weft_tuning *tuning);

void weft_tuning_print(const struct weft_tuning *tuning, FILE *out);

/* Fails if the table has another algorithm for the same size, or is full. */
weft_status_t weft_tuning_add(struct weft_tuning *tuning, struct weft_tuned entry);

/* Removes one job's entries for a collective, or all other jobs'. */
void weft_tuning_drop(struct weft_tuning *tuning, struct weft_job job, enum weft_collective collective);
void weft_tuning_keep(struct weft_tuning *tuning, struct weft_job job);

/* In a table of one job. NULL leaves the choice to the planner. */
const struct weft_algorithm *weft_tuning_find(const struct weft_tuning *tuning,
                                              enum weft_collective collective, size_t bytes);

void weft_tuning_free(struct weft_tuning *tuning);

#endif
