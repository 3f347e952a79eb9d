/* The verifier's model of all ranks. Private to it. */
#ifndef WEFT_PLAN_VERIFIER_WORLD_H
#define WEFT_PLAN_VERIFIER_WORLD_H

#include "base/hash.h"
#include "plan/verifier/verifier.h"

/* What a block holds. */
struct value {
    uint64_t content; /* the sum of its contributions' symbols, which shows any that is missing or doubled */
    uint64_t order;   /* the tree in which they were combined */
    uint64_t bits;    /* that tree, and where it was rounded */
    uint64_t length;  /* equal for blocks that are always equally long */
    uint8_t form;
    bool defined;
};

/* One step of one lane. */
struct moment {
    int lane, time;
    struct moment *next;
};

struct cell {
    struct value value;
    struct moment written, *reads; /* the reads since that write */
    int loans;                     /* messages that still point at it */
};

struct message {
    struct value *values;
    int count;
    int *clock;
    struct cell *lent;
    uint8_t switching;
};

struct queue {
    struct message messages[WEFT_CHANNEL_ROOM];
    int waiting;
    struct lane *sender, *receiver;
};

struct lane {
    int id, rank;
    struct weft_walk walk;
    int *clock; /* for each lane, the latest of its steps that this one has heard of */
    struct cell *scratch;
};

struct world {
    const struct weft_schedule *schedules;
    enum weft_collective collective;
    int nranks, blocks, root;
    bool in_place;
    int nlanes;
    struct lane *lanes;
    struct cell *inputs, *outputs; /* by rank and block; the same array in place */
    struct queue *queues;          /* by sender, receiver and channel */
    struct piece *pieces;          /* all that was allocated */
    bool out_of_memory;
};

/* Zeroed memory that lasts as long as the world, or NULL. */
void *weft_world_allocate(struct world *world, size_t count, size_t bytes);

/* Runs the lane's next step if it can go, and says so in *ran. */
weft_status_t weft_world_step(struct world *world, struct lane *lane, bool *ran);

/* Whether a rank has this block of its input or output at all, and its length if so. */
bool weft_world_has(const struct world *world, int rank, bool output, int block);
uint64_t weft_world_length(const struct world *world, int rank, bool output, int block);

/* Combines as the kernels do, and overwrites the array. */
struct value weft_combine_values(struct value *values, int count);

#define wrong(...) weft_fail(WEFT_INTERNAL_ERROR, __VA_ARGS__)

#endif
