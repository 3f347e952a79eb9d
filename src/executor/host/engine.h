/* A communicator's work in progress: collectives in order, sends and receives beside them, and the waiting.
 * It has one owner at a time; progress.h says who. */
#ifndef WEFT_EXECUTOR_HOST_ENGINE_H
#define WEFT_EXECUTOR_HOST_ENGINE_H

#include "executor/host/post.h"
#include "executor/host/run.h"
#include "executor/vigil.h"

/* The recipe has its room in the engine's run, and lasts until the next call of this. */
typedef weft_status_t weft_find_recipe_fn(void *context, const struct weft_collective_call *call,
                                          const struct weft_recipe **recipe);

/* A stretch of time in which nothing has moved. */
struct weft_stall {
    struct weft_wait wait;
    bool announced;            /* that this rank is about to sleep */
    bool is_notable, is_shown; /* the second as the rank's wait, in the ledger */
    int64_t began;             /* as far as a clock has seen, or 0 */
};

struct weft_engine {
    /* Any thread may use these. */
    atomic_bool has_news; /* from the control plane; whoever sets it rings the bell */
    _Atomic(const char *) last_algorithm;
    struct weft_fault fault;
    struct weft_recorder recorder; /* as far as its header allows */
    struct weft_bell bell;
    struct weft_lookout lookout;

    struct weft_mesh mesh;
    struct weft_run run;
    struct weft_post post;
    weft_find_recipe_fn *find_recipe;
    void *recipes;
    struct weft_queue collectives; /* the first is running, if `running` */
    struct weft_queue finished;    /* for the owner to report: with the fault if `broken`, else as done */
    struct weft_entry *entry;      /* of the running one */
    bool running, mourning, broken;
    struct weft_stall stall;
    int64_t patience;                /* of an owner that leaves after so long a stall, or 0 */
    struct weft_vigil of_collective; /* which other traffic must not hide */
    struct weft_vigil of_all;        /* a receive may well wait for long while other calls go on */
    unsigned idle_turns;             /* of the collective */
};

/* The engine starts zeroed. Its recorder is opened afterwards, and then its mesh, with that, its fault and
 * its bell. */
weft_status_t weft_engine_init(struct weft_engine *engine, const struct weft_kernels *kernels,
                               weft_find_recipe_fn *find_recipe, void *recipes);
void weft_engine_free(struct weft_engine *engine);

/* The fast path for a lone collective, on an engine that is not busy. Returns whether it is done. If not, the
 * engine may have taken it from the queue, to go on with in its turns. */
bool weft_engine_sprint(struct weft_engine *engine, struct weft_queue *operations);

/* Moves the operations to the engine. */
void weft_engine_add(struct weft_engine *engine, struct weft_queue *operations);

/* Whether an operation or a failure is unfinished, or a peer awaits this rank's attention. */
static inline bool weft_engine_is_busy(const struct weft_engine *engine) {
    return engine->collectives.first || engine->post.open > 0 ||
           (engine->mesh.suspicion.status != WEFT_OK && !engine->broken) ||
           (engine->mesh.net && weft_mesh_needs_polling(&engine->mesh));
}

/* A crowded wait yields, and may be gone for a time slice before it reads the clock. */
static inline bool weft_engine_is_out_of_patience(const struct weft_engine *engine) {
    const struct weft_wait *wait = &engine->stall.wait;
    int64_t unseen = wait->crowded && wait->spins > 0 ? WEFT_MILLISECOND : 0;
    return engine->patience > 0 && wait->now - wait->since + unseen >= engine->patience;
}

/* Does what can be done now. If that is nothing and the engine is busy, it waits a while: until a peer acts,
 * the bell rings, or it is time to look into the stall. It breaks the engine, or finishes operations, but
 * never both. */
void weft_engine_turn(struct weft_engine *engine);

/* ---- stall.c ---- */

/* Looks into a stall that has outlasted spinning, and raises a fault if it is hopeless. Returns when to look
 * again at the latest. */
int64_t weft_stall_examine(struct weft_engine *engine);

/* The same for the running collective alone, while the engine has no time to sleep. */
void weft_stall_glance(struct weft_engine *engine);

#endif
