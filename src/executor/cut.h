/* How a call's buffers are cut into blocks and slices. Both executors cut alike. */
#ifndef WEFT_EXECUTOR_CUT_H
#define WEFT_EXECUTOR_CUT_H

#include "executor/call.h"
#include "plan/schedule.h"

static inline size_t weft_divide_up(size_t dividend, size_t divisor) {
    return dividend / divisor + (dividend % divisor != 0);
}

/* In elements. */
struct weft_cut {
    size_t block, total; /* of the longest block, and of all of them */
    size_t slice, nslices;
};

/* Of a call that is not uneven. */
static inline size_t weft_block_length(const struct weft_cut *cut, int block) {
    size_t start = (size_t)block * cut->block;
    if (start >= cut->total) return 0;
    return cut->total - start < cut->block ? cut->total - start : cut->block;
}

/* The same on every rank, and for every call of one signature. */
struct weft_cut weft_cut_call(const struct weft_schedule *schedule, const struct weft_collective_call *call,
                              size_t partial_bytes, size_t message_bytes);

/* Uneven all-to-all has as many slices as this rank's own longest block needs. */
size_t weft_count_own_slices(const struct weft_cut *cut, const struct weft_collective_call *call, int nranks);

/* Whether the input, or the output, holds only this rank's block. */

static inline bool weft_input_is_one_block(enum weft_collective collective) {
    return collective == WEFT_ALL_GATHER || collective == WEFT_GATHER;
}

static inline bool weft_output_is_one_block(enum weft_collective collective) {
    return collective == WEFT_REDUCE_SCATTER || collective == WEFT_SCATTER;
}

static inline bool weft_moves_nothing(const struct weft_shape *shape) {
    return shape->count == 0 && shape->collective != WEFT_ALL_TO_ALL_V && shape->collective != WEFT_BARRIER;
}

#endif
