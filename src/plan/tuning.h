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

#define WEFT_TUNING_COLUMNS "# collective   from     algorithm"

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
    char *comments; /* those that people added, a line each; or NULL */
};

/* A failure names the file, the line and the cause. The table is to be freed after one too. */
weft_status_t weft_tuning_read(const char *path, struct weft_tuning *tuning);

void weft_tuning_print(const struct weft_tuning *tuning, FILE *out);

/* Fails if the table has another algorithm for the same size, or is full. */
weft_status_t weft_tuning_add(struct weft_tuning *tuning, struct weft_tuned entry);

/* Lays `newer` over the table. Each of its collectives' entries replace those for the same sizes, up to its
 * last entry if that is `auto`. */
weft_status_t weft_tuning_merge(struct weft_tuning *tuning, const struct weft_tuning *newer);

/* NULL leaves the choice to the planner. */
const struct weft_algorithm *weft_tuning_find(const struct weft_tuning *tuning, struct weft_job job,
                                              enum weft_collective collective, size_t bytes);

/* Of one job's entries; 0 if it has none. */
uint64_t weft_tuning_hash(const struct weft_tuning *tuning, struct weft_job job);

void weft_tuning_free(struct weft_tuning *tuning);

#endif
