#include "executor/host/run.h"

#include "base/cache.h"
#include "kernels/routing/extents.h"

#include <stdlib.h>
#include <string.h>

void weft_recipe_complete(struct weft_recipe *recipe, const struct weft_collective_call *call,
                          size_t message_bytes, const struct weft_kernels *kernels,
                          const struct weft_cluster *cluster) {
    size_t width = weft_type_bytes(call->shape.type), partial = recipe->reduction.partial_bytes;
    recipe->combine =
        weft_collective_reduces(call->shape.collective) ? kernels->combiner(&recipe->reduction) : NULL;
    recipe->widths[WEFT_RAW] = recipe->widths[WEFT_FINAL] = width;
    recipe->widths[WEFT_PARTIAL] = partial;
    recipe->cut = weft_cut_call(&recipe->program->schedule, call, partial, message_bytes);
    recipe->signature = weft_hash(weft_hash_text(call->signature, recipe->algorithm),
                                  recipe->cut.slice * WEFT_MAX_LANES + (size_t)recipe->program->copies);
    recipe->scratch_bytes = recipe->cut.slice * partial;
    recipe->message_bytes = message_bytes;
    recipe->input_stride = weft_input_is_one_block(call->shape.collective) ? 0 : recipe->cut.block;
    recipe->output_stride = weft_output_is_one_block(call->shape.collective) ? 0 : recipe->cut.block;
    recipe->sprints = weft_can_sprint(recipe, call, cluster);
    recipe->streams = weft_outgrows_cache(cluster, recipe->cut.total * width);
}

static bool reserve(struct weft_space *space, size_t bytes) {
    if (bytes <= space->bytes) return true;
    void *start =
        aligned_alloc(WEFT_LINE_BYTES, (bytes + WEFT_LINE_BYTES - 1) / WEFT_LINE_BYTES * WEFT_LINE_BYTES);
    if (!start) return false;
    free(space->start);
    *space = (struct weft_space){start, bytes};
    return true;
}

static void lay_out(struct weft_run *run) {
    const struct weft_collective_call *call = run->call;
    run->input = (struct weft_side){(char *)call->input, run->recipe->input_stride, call->input_blocks};
    run->output = (struct weft_side){call->output, run->recipe->output_stride, call->output_blocks};
    /* Where one side is a single block, no algorithm's lending depends on it. */
    run->in_place = call->input == call->output;
    run->plain = !call->shape.uneven && !call->shape.premultiplied;
    run->nslices =
        weft_moves_rows(&call->shape)
            ? run->ntiles
            : weft_count_own_slices(&run->recipe->cut, call, run->recipe->program->schedule.nranks);
}

weft_status_t weft_run_reserve(struct weft_run *run, const struct weft_recipe *recipe,
                               const struct weft_collective_call *call) {
    const struct weft_program *program = recipe->program;
    size_t width = recipe->widths[WEFT_RAW];
    if (!reserve(&run->scratch, (size_t)program->nlanes * (size_t)program->schedule.scratch_blocks *
                                    recipe->scratch_bytes) ||
        !reserve(&run->pointers, 2 * (size_t)program->widest_move * sizeof(void *)) ||
        (call->shape.premultiplied && !reserve(&run->scaled, recipe->cut.slice * width)) ||
        (call->routing &&
         !reserve(&run->extents, WEFT_EXTENT_ARRAYS * (size_t)program->schedule.nranks * sizeof(size_t))))
        return weft_fail_memory("a collective's scratch");
    return WEFT_OK;
}

void weft_run_start(struct weft_run *run, const struct weft_recipe *recipe,
                    const struct weft_collective_call *call, uint64_t lineage) {
    const struct weft_program *program = recipe->program;
    run->recipe = recipe;
    run->call = call;
    run->signature = recipe->signature + lineage;
    run->scalar = call->scalar;
    if (call->deferred_scalar) memcpy(&run->scalar, call->deferred_scalar, recipe->widths[WEFT_RAW]);
    lay_out(run);

    run->lanes_left = run->channels_settled = 0;
    for (int copy = 0, lane = 0; copy < program->copies; copy++)
        for (int i = 0; i < program->schedule.nlanes; i++, lane++) {
            run->cursors[lane] = (struct weft_cursor){program->lanes[lane].first, (size_t)copy, -1};
            run->lanes_left += (size_t)copy < run->nslices;
        }
}

/* Up to the end of the slice, so that the lanes take turns. */
static bool advance_lane(struct weft_run *run, int lane) {
    const struct weft_program *program = run->recipe->program;
    struct weft_cursor *cursor = &run->cursors[lane];
    const struct weft_move *start = cursor->move;
    if (run->recipe->sprints) weft_run_sprint_on(run);
    for (; cursor->move < program->lanes[lane].end; cursor->move++)
        if (!weft_move_try(run, lane)) return cursor->move != start;
    *cursor = (struct weft_cursor){program->lanes[lane].first, cursor->slice + (size_t)program->copies, -1};
    run->lanes_left -= cursor->slice >= run->nslices;
    return true;
}

bool weft_run_advance(struct weft_run *run) {
    const struct weft_program *program = run->recipe->program;
    bool moved = false;
    for (int lane = 0; lane < program->nlanes && run->mesh->suspicion.status == WEFT_OK; lane++)
        if (run->cursors[lane].slice < run->nslices) moved |= advance_lane(run, lane);
    if (run->lanes_left > 0) return moved;
    for (; run->channels_settled < program->nsending; run->channels_settled++, moved = true)
        if (!weft_channel_settled(program->sending[run->channels_settled])) break;
    return moved;
}

int weft_run_awaited(const struct weft_run *run, int *peers) {
    const struct weft_program *program = run->recipe->program;
    int count = 0;
    for (int lane = 0; lane < program->nlanes; lane++)
        if (run->cursors[lane].awaited >= 0) peers[count++] = run->cursors[lane].awaited;
    if (run->lanes_left == 0 && !weft_run_is_done(run))
        peers[count++] = program->sending[run->channels_settled]->peer;
    return count;
}

void weft_run_free(struct weft_run *run) {
    free(run->scratch.start);
    free(run->scaled.start);
    free(run->pointers.start);
    free(run->extents.start);
}
