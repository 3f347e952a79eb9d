/* One collective in progress. Its lanes advance in turn, and never wait. */
#ifndef WEFT_EXECUTOR_HOST_RUN_H
#define WEFT_EXECUTOR_HOST_RUN_H

#include "executor/cut.h"
#include "executor/host/program.h"
#include "kernels/cpu/kernels.h"

/* All that is the same for every call of one shape. */
struct weft_recipe {
    const struct weft_program *program;
    const char *algorithm;
    uint64_t signature; /* of the call and of the way to run it, so that ranks that plan differently fail */
    struct weft_reduction reduction;
    weft_combine_fn *combine; /* NULL if nothing is reduced */
    size_t widths[3];         /* of an element in each form */
    struct weft_cut cut;
    size_t input_stride, output_stride; /* as in struct weft_side */
    size_t message_bytes;
    size_t scratch_bytes; /* of one block */
    size_t bytes;         /* for the ledger; 0 if they vary from call to call */
    int kind;             /* in the ledger */
    bool sprints;
    bool streams; /* the output is too large to be worth caching */
};

/* An input and an output of this size, of all the ranks that may share the cache. */
static inline bool weft_outgrows_cache(const struct weft_cluster *cluster, size_t bytes) {
    return bytes >= cluster->l3_bytes / 2 / (size_t)cluster->largest_node;
}

/* The recipe's program and reduction are set; this works out the rest. */
void weft_recipe_complete(struct weft_recipe *recipe, const struct weft_collective_call *call,
                          size_t message_bytes, const struct weft_kernels *kernels,
                          const struct weft_cluster *cluster);

/* The input or the output. */
struct weft_side {
    char *start;
    size_t stride; /* in elements; 0 if it holds a single block */
    struct weft_extents blocks;
};

struct weft_cursor {
    const struct weft_move *move;
    size_t slice;
    int awaited; /* the peer that held it up last */
};

struct weft_run {
    /* Zeroed but for these two, a run serves one call after another. */
    struct weft_mesh *mesh;
    const struct weft_kernels *kernels;

    const struct weft_recipe *recipe;
    const struct weft_collective_call *call;
    uint64_t signature, scalar;
    struct weft_side input, output;
    size_t nslices, ntiles; /* the second stands for the first if it moves rows */
    bool in_place, plain;   /* the second: neither uneven nor pre-multiplied */
    int lanes_left, channels_settled;
    struct weft_cursor cursors[WEFT_PROGRAM_LANES];

    struct weft_space {
        void *start;
        size_t bytes;
    } scratch, scaled, pointers, extents;
};

/* Between calls: makes room for this recipe, for good. */
weft_status_t weft_run_reserve(struct weft_run *run, const struct weft_recipe *recipe,
                               const struct weft_collective_call *call);

/* The recipe and the call must last until the run is done or abandoned. The lineage is the recorder's. */
void weft_run_start(struct weft_run *run, const struct weft_recipe *recipe,
                    const struct weft_collective_call *call, uint64_t lineage);

/* Does a bounded amount of work, and returns whether there was any. Failures go to the mesh. */
bool weft_run_advance(struct weft_run *run);

static inline bool weft_run_is_done(const struct weft_run *run) {
    return run->lanes_left == 0 && run->channels_settled == run->recipe->program->nsending;
}

/* Stores up to WEFT_PROGRAM_LANES peers that the run waits for, and returns their number. */
int weft_run_awaited(const struct weft_run *run, int *peers);

void weft_run_free(struct weft_run *run);

/* ---- move.c ---- */

/* Runs a lane's current move if its peers are ready. */
bool weft_move_try(struct weft_run *run, int lane);

/* `length` is the block's, in an uneven all-to-all. */
__attribute__((cold)) void weft_move_report_mismatch(const struct weft_run *run, int peer,
                                                     struct weft_header found, size_t length);

/* ---- sprint.c ---- */

bool weft_can_sprint(const struct weft_recipe *recipe, const struct weft_collective_call *call,
                     const struct weft_cluster *cluster);

/* In place of weft_run_start(), for a recipe that `sprints`: runs the moves while the peers keep up. Returns
 * whether that was all of them. If not, the run is to be advanced as any other. */
bool weft_run_sprint(struct weft_run *run, const struct weft_recipe *recipe,
                     const struct weft_collective_call *call, uint64_t lineage);

/* For such a run: runs those moves that need no waiting. */
void weft_run_sprint_on(struct weft_run *run);

/* ---- rows.c ---- */

/* As weft_move_try(), in a dispatch or a combine. */
bool weft_move_try_rows(struct weft_run *run, int lane);

/* ---- routed.c: before the start of a call that has a routing, and once its run is done ---- */

weft_status_t weft_routed_start(struct weft_run *run, const struct weft_recipe *recipe,
                                struct weft_collective_call *call);
weft_status_t weft_routed_finish(const struct weft_run *run);

#endif
