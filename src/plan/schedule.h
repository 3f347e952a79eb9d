/* A schedule: one rank's part in one collective, as data. This is all that executors know of the planner.
 *
 * Blocks    Input and output are cut into `blocks` blocks, whose extents come with each call. All-reduce,
 *           reduce and broadcast cut their count into as many nearly equal blocks as the schedule likes, the
 *           same number on every rank. The other collectives have one block for each rank, and a buffer that
 *           holds a single block (all-gather's input, say) goes by this rank's number. A barrier's are empty.
 * Places    Algorithms name ranks by their places in a row that suits the cluster, and so too the blocks of
 *           collectives that have one for each rank. A vacant place is never a peer, and its block is empty.
 * Slices    Slice s of a block is its s-th run of so many elements. A lane runs all its steps on slice 0,
 *           then all on slice 1, and so on. Lanes advance independently and meet only through channels.
 * Steps     A step waits for one message from each source peer and for room for one to each destination
 *           peer. It then combines its sources and delivers the result to all destinations, at once. A
 *           message is that slice of the step's blocks, packed in order. After slice 0, a step whose blocks
 *           have all run out is skipped. A channel is sure to have room for two messages, no more.
 * In place  One schedule serves in place and out of place, since each rank chooses for itself.
 */
#ifndef WEFT_PLAN_SCHEDULE_H
#define WEFT_PLAN_SCHEDULE_H

#include "base/types.h"

enum { WEFT_STEP_OPERANDS = 8, WEFT_SCHEDULE_LANES = 8, WEFT_SCHEDULE_CHANNELS = 4, WEFT_CHANNEL_ROOM = 2 };

/* `count` numbers in runs of `run` neighbours, `stride` apart. Each turn of a loop moves them by `shift`. */
struct weft_set {
    int32_t first, count, run, stride, shift;
};

static inline int weft_wrap(int64_t number, int wrap) {
    number %= wrap;
    return (int)(number < 0 ? number + wrap : number);
}

/* Peers wrap at `places`, blocks at `blocks`, and scratch blocks at `scratch_blocks`. */
static inline int weft_set_member(const struct weft_set *set, int index, int turn, int wrap) {
    return weft_wrap(set->first + (int64_t)turn * set->shift + (int64_t)(index / set->run) * set->stride +
                         index % set->run,
                     wrap);
}

enum weft_operand_kind {
    WEFT_PEERS,   /* each member is a source or destination of its own; never this rank; may be empty */
    WEFT_INPUT,   /* never a destination; always WEFT_RAW */
    WEFT_OUTPUT,  /* never WEFT_PARTIAL, which may be too wide for it */
    WEFT_SCRATCH, /* one slice for each block; private to the lane, and lost after the slice */
};

/* What an NVSwitch does with the messages of an operand. It changes their price, and for a sum the order of
 * its terms, but not what they mean. A sum has a term from every rank of a domain, the receiver's being its
 * input, and a copy goes to them all. Sums take the lower half of the channels, and copies the upper. */
enum weft_switching { WEFT_UNSWITCHED, WEFT_SWITCH_SUMS, WEFT_SWITCH_COPIES };

struct weft_operand {
    uint8_t kind;        /* enum weft_operand_kind */
    uint8_t form;        /* enum weft_form, of a source */
    uint8_t channel;     /* to or from peers. One lane at each end owns a channel's direction. */
    uint8_t switching;   /* enum weft_switching, the same at both ends */
    struct weft_set set; /* peers, or as many blocks as the step has, matched by position */
};

/* Whether peers may read a step's result from this rank's input or output instead of from a copy, at any time
 * until they have run the step that receives it. What is lent is the step's WEFT_OUTPUT destination if it has
 * one, else its only source. A step that copies a block of the input to the same block of the output may lend
 * either, since the input is then those very bytes or is never written. Only steps of one block lend. */
enum weft_lending { WEFT_LEND_NEVER, WEFT_LEND_OUT_OF_PLACE, WEFT_LEND_ALWAYS };

struct weft_step {
    /* Sources are combined as neighbours (0+1, 2+3, ..., an odd one carried up), then the sums likewise. One
     * source in the result's form is a copy. A destination may be the very same blocks as a source. */
    struct weft_operand sources[WEFT_STEP_OPERANDS], destinations[WEFT_STEP_OPERANDS];
    uint8_t nsources, ndestinations;
    uint8_t result;  /* enum weft_form */
    uint8_t lending; /* enum weft_lending */

    /* The blocks whose lengths the step moves: the output's if the step writes there, else the input's. The
     * two differ only in uneven all-to-all. */
    struct weft_set blocks;

    /* This step and the span - 1 after it run `turns` times over. Both are 1 for a plain step, and mean
     * nothing in the later steps of a span. */
    int32_t span, turns;
};

struct weft_lane {
    int first_step, nsteps;
};

struct weft_schedule {
    int rank, nranks;

    /* The same on every rank, since they fix how data is cut and which channels carry it. */
    int places;
    const int *ranks;    /* by place, and `nranks` where it is vacant; it belongs to the cluster */
    bool block_per_rank; /* then `blocks` is `places` */
    int blocks;
    int widest_message; /* the most blocks in any rank's message; at least 1 */
    int channels;
    bool sends_partials;

    int scratch_blocks; /* for each lane */
    int nlanes;
    struct weft_lane lanes[WEFT_SCHEDULE_LANES];
    int nsteps;
    struct weft_step *steps;
};

static inline bool weft_has_partials(const struct weft_schedule *schedule) {
    return schedule->sends_partials || schedule->scratch_blocks > 0;
}

static inline int weft_peer_of(const struct weft_schedule *schedule, const struct weft_set *set, int index,
                               int turn) {
    return schedule->ranks[weft_set_member(set, index, turn, schedule->places)];
}

/* A block of the input or the output, as the caller numbers them. */
static inline int weft_block_of(const struct weft_schedule *schedule, const struct weft_set *set, int index,
                                int turn) {
    int block = weft_set_member(set, index, turn, schedule->blocks);
    return schedule->block_per_rank ? schedule->ranks[block] : block;
}

static inline bool weft_block_is_vacant(const struct weft_schedule *schedule, int block) {
    return schedule->block_per_rank && block == schedule->nranks;
}

/* How a rank stands to another in a dispatch or a combine, whose steps filter what they move by this. */
struct weft_way {
    int32_t next;   /* the peer that takes this rank's tokens towards the other's experts */
    bool is_near;   /* this rank passes tokens that it relays on to the other */
    bool is_served; /* this rank relays the other's tokens */
};

/* A point in a lane, which unrolls its loops. It starts as {.schedule, .lane}. */
struct weft_walk {
    const struct weft_schedule *schedule;
    int lane;
    int loop, turn,
        offset; /* the loop's first step within the lane, its turn, and the step within the loop */
};

/* NULL at the lane's end. */
static inline const struct weft_step *weft_walk_step(const struct weft_walk *walk) {
    const struct weft_lane *lane = &walk->schedule->lanes[walk->lane];
    return walk->loop < lane->nsteps ? &walk->schedule->steps[lane->first_step + walk->loop + walk->offset]
                                     : NULL;
}

static inline void weft_walk_on(struct weft_walk *walk) {
    const struct weft_step *head = weft_walk_step(walk) - walk->offset;
    if (++walk->offset < head->span) return;
    walk->offset = 0;
    if (++walk->turn < head->turns) return;
    walk->turn = 0;
    walk->loop += head->span;
}

static inline bool weft_step_writes_output(const struct weft_step *step) {
    for (int i = 0; i < step->ndestinations; i++)
        if (step->destinations[i].kind == WEFT_OUTPUT) return true;
    return false;
}

#endif
