/* The launches of a call whose messages depend on data. The host reads none of it. */
#include "executor/cuda/state.h"
#include "executor/routing.h"
#include "kernels/routing/extents.h"

#include <string.h>

/* Enough blocks for so many threads, if the communicator has them. */
static int blocks_for(const struct weft_gpu_executor *gpu, size_t threads) {
    size_t blocks = weft_divide_up(threads, (size_t)gpu->threads);
    return blocks < (size_t)gpu->blocks ? (int)blocks : gpu->blocks;
}

/* For any launch of a call but its last. */
static struct weft_gpu_stream with_sequel(const struct weft_gpu_stream *stream) {
    struct weft_gpu_stream early = *stream;
    early.ticket.has_sequel = true;
    return early;
}

static weft_status_t launch_chores(const struct weft_gpu_stream *stream, struct weft_gpu_chores *chores,
                                   enum weft_gpu_chore first, enum weft_gpu_chore last, int blocks) {
    chores->first = first;
    chores->last = last;
    return weft_gpu_launch(stream, weft_gpu_chores_kernel(), blocks, &chores->site);
}

static weft_status_t launch_copies(const struct weft_gpu_stream *stream,
                                   const struct weft_gpu_program *program, struct weft_gpu_run *run) {
    return weft_gpu_launch(stream, weft_gpu_run_kernel(WEFT_TYPES), weft_count_blocks(program, run->nslices),
                           &run->site);
}

/* ---- Tables ---- */

/* Kernels read them from pinned memory. */
static weft_status_t pin_ways(struct weft_gpu_executor *gpu, struct weft_choices *choices) {
    size_t bytes = (size_t)gpu->nranks * sizeof *choices->ways;
    uint32_t *words = gpu->ways ? NULL : weft_gpu_keep_words(gpu, bytes / sizeof *words);
    if (words) gpu->ways = memcpy(words, choices->ways, bytes);
    choices->ways = gpu->ways;
    return gpu->ways ? WEFT_OK : WEFT_OUT_OF_MEMORY;
}

/* Within one block, barriers can part the stages. */
static weft_status_t launch_sort(const struct weft_gpu_stream *stream, struct weft_gpu_chores *chores) {
    int blocks = blocks_for(stream->gpu, chores->routing.table.runs);
    if (blocks == 1) return launch_chores(stream, chores, WEFT_GPU_TALLY, WEFT_GPU_ENTER, 1);
    struct weft_gpu_stream early = with_sequel(stream);
    weft_status_t status = WEFT_OK;
    for (enum weft_gpu_chore chore = WEFT_GPU_TALLY; chore <= WEFT_GPU_ENTER && status == WEFT_OK; chore++)
        status = launch_chores(chore == WEFT_GPU_ENTER ? stream : &early, chores, chore, chore,
                               chore == WEFT_GPU_SUM_UP ? 1 : blocks);
    return status;
}

static weft_status_t launch_gathering(const struct weft_gpu_stream *stream,
                                      const struct weft_gpu_program *program,
                                      const struct weft_collective_call *call, struct weft_gpu_run *run) {
    struct weft_gpu_chores chores = {run->site, .routing = *call->routing};
    struct weft_gpu_stream early = with_sequel(stream);
    bool routes = call->shape.purpose == WEFT_TO_ROUTE;
    enum weft_gpu_chore staging = routes ? WEFT_GPU_STAGE_CHOICES : WEFT_GPU_STAGE_WEIGHTS;
    weft_status_t status = routes ? pin_ways(stream->gpu, &chores.routing.choices) : WEFT_OK;
    if (status == WEFT_OK)
        status = launch_chores(&early, &chores, staging, staging, blocks_for(stream->gpu, call->shape.count));
    if (status == WEFT_OK) status = launch_copies(routes ? &early : stream, program, run);
    return status == WEFT_OK && routes ? launch_sort(stream, &chores) : status;
}

/* ---- Rows ---- */

static weft_status_t launch_rows(const struct weft_gpu_stream *stream, const struct weft_gpu_recipe *recipe,
                                 const struct weft_collective_call *call, const struct weft_gpu_run *run) {
    struct weft_gpu_rows rows = {*run, *call->routing, call->shape.type};
    const struct weft_gpu_program *program = recipe->program;
    rows.run.nslices = weft_cut_shipment(&rows.routing, recipe->message_bytes, program->copies);
    return weft_gpu_launch(stream, weft_gpu_rows_kernel(), weft_count_blocks(program, rows.run.nslices),
                           &rows.run.site);
}

/* ---- Counts on the GPU ---- */

/* Kernels run one at a time, so all calls can keep their extents in one place. */
static weft_status_t launch_deferred(const struct weft_gpu_stream *stream,
                                     const struct weft_gpu_program *program,
                                     const struct weft_collective_call *call, struct weft_gpu_run *run) {
    const struct weft_gpu_executor *gpu = stream->gpu;
    uint64_t *extents = (uint64_t *)(gpu->arena.own.start + gpu->map.extents);
    size_t each = (size_t)gpu->nranks;
    struct weft_gpu_chores chores = {run->site, *call->routing, extents, .slice = run->slice};
    run->input.counts = extents + WEFT_INPUT_COUNTS * each;
    run->input.offsets = extents + WEFT_INPUT_OFFSETS * each;
    run->output.counts = extents + WEFT_OUTPUT_COUNTS * each;
    run->output.offsets = extents + WEFT_OUTPUT_OFFSETS * each;
    run->deferred_nslices = extents + WEFT_EXTENT_ARRAYS * each;
    run->nslices = run->copies; /* any lane may have work */
    struct weft_gpu_stream early = with_sequel(stream);
    weft_status_t status = launch_chores(&early, &chores, WEFT_GPU_FIND_EXTENTS, WEFT_GPU_FIND_EXTENTS, 1);
    return status == WEFT_OK ? launch_copies(stream, program, run) : status;
}

weft_status_t weft_gpu_launch_routed(const struct weft_gpu_stream *stream,
                                     const struct weft_gpu_recipe *recipe,
                                     const struct weft_collective_call *call, struct weft_gpu_run *run) {
    if (weft_moves_rows(&call->shape)) return launch_rows(stream, recipe, call, run);
    return call->shape.purpose == WEFT_TO_DEFER ? launch_deferred(stream, recipe->program, call, run)
                                                : launch_gathering(stream, recipe->program, call, run);
}
