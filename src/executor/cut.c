#include "executor/cut.h"

#include "base/cache.h"

static size_t longest_block(const size_t *counts, int nranks, size_t at_least) {
    for (int rank = 0; counts && rank < nranks; rank++)
        if (counts[rank] > at_least) at_least = counts[rank];
    return at_least;
}

static size_t count_slices(size_t block, size_t slice) {
    return block > slice ? weft_divide_up(block, slice) : 1;
}

static struct weft_cut cut_blocks(const struct weft_schedule *schedule,
                                  const struct weft_collective_call *call) {
    struct weft_cut cut = {.block = call->shape.count, .total = call->shape.count};
    if (!schedule->block_per_rank) {
        size_t line = WEFT_LINE_BYTES / weft_type_bytes(call->shape.type);
        cut.block = weft_divide_up(cut.total, (size_t)schedule->blocks);
        if (cut.block > 4 * line) cut.block = weft_divide_up(cut.block, line) * line;
    } else if (!call->shape.uneven) {
        cut.total *= (size_t)schedule->nranks;
    } else {
        cut.block = call->shape.collective == WEFT_ALL_TO_ALL_V
                        ? SIZE_MAX
                        : longest_block(call->input_blocks.counts, schedule->nranks, 0);
    }
    return cut;
}

struct weft_cut weft_cut_call(const struct weft_schedule *schedule, const struct weft_collective_call *call,
                              size_t partial_bytes, size_t message_bytes) {
    struct weft_cut cut = cut_blocks(schedule, call);
    size_t width = schedule->sends_partials ? partial_bytes : weft_type_bytes(call->shape.type);
    size_t slice = message_bytes / (size_t)schedule->widest_message / width;
    if (slice > WEFT_LINE_BYTES) slice -= slice % WEFT_LINE_BYTES;
    if (slice > cut.block) slice = cut.block;
    cut.slice = slice > 0 ? slice : 1;
    cut.nslices = count_slices(cut.block, cut.slice);
    return cut;
}

size_t weft_count_own_slices(const struct weft_cut *cut, const struct weft_collective_call *call,
                             int nranks) {
    if (call->shape.collective != WEFT_ALL_TO_ALL_V) return cut->nslices;
    return count_slices(longest_block(call->input_blocks.counts, nranks,
                                      longest_block(call->output_blocks.counts, nranks, 0)),
                        cut->slice);
}
