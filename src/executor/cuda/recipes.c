/* From a call to the way to launch it, cached by shape. */
#include "base/log.h"
#include "executor/cuda/state.h"

#include <stdio.h>
#include <stdlib.h>

/* These have no algorithm that spares a rank most of its peers. */
static bool meets_all(enum weft_collective collective) {
    return collective == WEFT_ALL_TO_ALL || collective == WEFT_ALL_TO_ALL_V || collective == WEFT_GATHER ||
           collective == WEFT_SCATTER;
}

static weft_status_t find_program(struct weft_gpu_executor *gpu, const struct weft_gpu_plan *plan,
                                  const struct weft_shape *shape, const struct weft_gpu_program **found) {
    bool averages = plan->in_switch && shape->op == WEFT_AVG;
    for (*found = gpu->programs; *found; *found = (*found)->next)
        if ((*found)->algorithm == plan->algorithm && (*found)->root == shape->root &&
            (*found)->averages_in_switch == averages)
            return WEFT_OK;
    struct weft_gpu_program *program = malloc(sizeof *program);
    if (!program) return weft_fail_memory("a schedule");
    *program = (struct weft_gpu_program){gpu->programs, plan->algorithm, shape->root, averages,
                                         .meets_all = meets_all(shape->collective) || plan->spreads_to_all};
    weft_status_t status = weft_gpu_write_program(gpu, program);
    if (status != WEFT_OK) return free(program), status;
    *found = gpu->programs = program;
    return WEFT_OK;
}

/* A message fits a slot, and a lane's scratch two. Each copy gets a share of the work, unless that would be
 * tiny. Rows are shared out as tiles, so theirs may fill a slot. */
static size_t choose_message_bytes(const struct weft_gpu_executor *gpu, const struct weft_gpu_recipe *recipe,
                                   const struct weft_collective_call *call) {
    enum { LEAST_SHARE_BYTES = 16 << 10 };
    size_t share = gpu->options->settings->slice_bytes, bytes = gpu->site.slot_bytes;
    if (weft_moves_rows(&call->shape)) return share && share < bytes ? share : bytes;
    const struct weft_schedule *schedule = &recipe->program->schedule;
    size_t width = schedule->sends_partials ? recipe->partial_bytes : weft_type_bytes(call->shape.type);
    size_t row = (size_t)schedule->widest_message * width;
    size_t scratch_blocks = (size_t)(call->shape.collective == WEFT_ALL_TO_ALL && schedule->scratch_blocks
                                         ? schedule->places
                                         : schedule->scratch_blocks);
    if (scratch_blocks > 0 && 2 * bytes / scratch_blocks / recipe->partial_bytes * row < bytes)
        bytes = 2 * bytes / scratch_blocks / recipe->partial_bytes * row;
    size_t block = weft_cut_call(schedule, call, recipe->partial_bytes, bytes).block;
    if (!share)
        share = block > bytes * WEFT_GPU_MOST_BLOCKS
                    ? bytes
                    : (block / (size_t)recipe->program->copies + 64) * row + LEAST_SHARE_BYTES;
    return bytes < row ? 0 : share < bytes ? share : bytes;
}

static bool is_quick(const struct weft_gpu_executor *gpu, const struct weft_gpu_plan *plan,
                     const struct weft_shape *shape) {
    size_t room = WEFT_GPU_QUICK_BYTES / (size_t)gpu->nranks / 16 * 16;
    return plan->is_one_shot && gpu->all_direct && gpu->nranks > 1 && gpu->nranks <= WEFT_GPU_QUICK_RANKS &&
           shape->count * weft_type_bytes(shape->type) <= room;
}

/* Floats are accumulated in float32 anyway, and a kernel that need not expect wide operands takes more
 * elements in each load. */
static bool needs_partials(const struct weft_gpu_program *program, weft_type_t type) {
    return weft_type_is_integer(type) || (program && weft_has_partials(&program->schedule));
}

static weft_status_t cut_into_slices(struct weft_gpu_executor *gpu, const struct weft_gpu_plan *plan,
                                     const struct weft_collective_call *call,
                                     struct weft_gpu_recipe *recipe) {
    weft_status_t status = find_program(gpu, plan, &call->shape, &recipe->program);
    if (status != WEFT_OK) return status;
    recipe->message_bytes = choose_message_bytes(gpu, recipe, call);
    if (recipe->message_bytes == 0)
        return weft_fail(WEFT_INVALID_USAGE,
                         "%s's messages are too wide for a GPU on %d ranks; choose another with WEFT_ALGO",
                         plan->name, gpu->nranks);
    recipe->cut = weft_cut_call(&recipe->program->schedule, call, plan->partial_bytes, recipe->message_bytes);
    return WEFT_OK;
}

static void log_recipe(const struct weft_gpu_executor *gpu, const struct weft_shape *shape,
                       const char *algorithm, const struct weft_gpu_recipe *recipe) {
    char way[96] = "the quick kernel";
    if (recipe->program)
        snprintf(way, sizeof way, "messages of up to %zu bytes, on up to %d copies of its lanes",
                 recipe->message_bytes, recipe->program->copies);
    weft_log(WEFT_LOG_TRACE, "rank %d: %s of %zu elements runs as %s, in %s", gpu->rank,
             weft_collective_name(shape->collective), (size_t)shape->count, algorithm, way);
}

static weft_status_t make_recipe(struct weft_gpu_executor *gpu, const struct weft_collective_call *call,
                                 struct weft_gpu_recipe *made) {
    struct weft_gpu_plan plan = gpu->planning.choose(gpu->planning.context, &call->shape, gpu->link.works);
    struct weft_gpu_recipe recipe = {call->signature, gpu->nranks > 1 ? plan.name : "",
                                     .partial_bytes = plan.partial_bytes, .bytes = plan.bytes};
    recipe.kind = weft_recorder_kind(gpu->options->recorder, weft_shape_name(&call->shape), recipe.algorithm);
    weft_status_t status =
        is_quick(gpu, &plan, &call->shape) ? WEFT_OK : cut_into_slices(gpu, &plan, call, &recipe);
    if (status != WEFT_OK) return status;
    if (!needs_partials(recipe.program, call->shape.type))
        recipe.partial_bytes = weft_type_bytes(call->shape.type);
    log_recipe(gpu, &call->shape, plan.name, &recipe);
    *made = recipe;
    return WEFT_OK;
}

weft_status_t weft_gpu_find_recipe(struct weft_gpu_executor *gpu, const struct weft_collective_call *call,
                                   const struct weft_gpu_recipe **recipe) {
    struct weft_gpu_recipe *entry = &gpu->recipes[call->signature % WEFT_GPU_RECIPES];
    *recipe = entry;
    return entry->algorithm && entry->signature == call->signature ? WEFT_OK : make_recipe(gpu, call, entry);
}
