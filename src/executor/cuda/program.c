/* From a call to the way to launch it: its schedule unrolled into the kernel's words, and cached by shape. */
#include "base/log.h"
#include "executor/cuda/state.h"

#include <stdlib.h>

uint32_t *weft_gpu_keep_words(struct weft_gpu_executor *gpu, size_t words) {
    size_t room = (gpu->map.scratch - gpu->map.programs) / sizeof(uint32_t);
    if (words <= room - gpu->program_words)
        return gpu->programs_on_host + (gpu->program_words += words) - words;
    weft_set_error("rank %d has no room left for schedules and for the lists of captured calls; use another "
                   "communicator",
                   gpu->rank);
    return NULL;
}

/* ---- Programs ---- */

struct writer {
    struct weft_gpu_executor *gpu;
    const struct weft_schedule *schedule;
    int first_channel, turn;
    struct weft_gpu_move *move;
    struct weft_gpu_end *end; /* the next */
    weft_status_t status;
};

static uint32_t count_ends(const struct weft_operand *operands, int count) {
    uint32_t ends = 0;
    for (int i = 0; i < count; i++)
        ends += operands[i].kind == WEFT_PEERS ? (uint32_t)operands[i].set.count : 1;
    return ends;
}

static uint32_t count_lists(const struct weft_operand *operands, int count) {
    uint32_t lists = 0;
    for (int i = 0; i < count; i++) lists += operands[i].kind != WEFT_PEERS;
    return lists;
}

/* Appends a list to the move, and returns where it is. */
static uint32_t write_blocks(const struct writer *writer, const struct weft_set *set, bool of_scratch) {
    uint32_t where = writer->move->words;
    int32_t *list = (int32_t *)writer->move + where;
    for (int i = 0; i < set->count; i++)
        list[i] = of_scratch ? weft_set_member(set, i, writer->turn, writer->schedule->scratch_blocks)
                             : weft_block_of(writer->schedule, set, i, writer->turn);
    writer->move->words += (uint32_t)set->count;
    return where;
}

static void write_operand(struct writer *writer, const struct weft_operand *operand, bool sends) {
    for (uint32_t i = 0; i < count_ends(operand, 1) && writer->status == WEFT_OK; i++) {
        struct weft_gpu_end *end = writer->end++;
        *end = (struct weft_gpu_end){operand->kind, .form = operand->form};
        if (operand->kind != WEFT_PEERS) {
            end->where = write_blocks(writer, &operand->set, operand->kind == WEFT_SCRATCH);
            continue;
        }
        end->peer = weft_peer_of(writer->schedule, &operand->set, (int)i, writer->turn);
        writer->status = weft_links_port(writer->gpu, end->peer, writer->first_channel + operand->channel,
                                         sends, &end->where);
    }
}

static weft_status_t write_move(struct writer *writer, const struct weft_step *step) {
    uint32_t nsources = count_ends(step->sources, step->nsources),
             nends = nsources + count_ends(step->destinations, step->ndestinations);
    uint32_t lists =
        1 + count_lists(step->sources, step->nsources) + count_lists(step->destinations, step->ndestinations);
    uint32_t head = (uint32_t)((sizeof *writer->move + nends * sizeof *writer->end) / sizeof(uint32_t));
    if (nends > WEFT_GPU_MOST_ENDS)
        return weft_fail(
            WEFT_INVALID_USAGE,
            "a step with %u peers is too wide for a GPU; choose another algorithm with WEFT_ALGO", nends);
    writer->move =
        (struct weft_gpu_move *)weft_gpu_keep_words(writer->gpu, head + lists * (size_t)step->blocks.count);
    if (!writer->move) return WEFT_OUT_OF_MEMORY;
    *writer->move = (struct weft_gpu_move){head,
                                           nsources,
                                           nends,
                                           (uint32_t)step->blocks.count,
                                           step->result,
                                           nsources == 1 && step->sources->form == step->result,
                                           .writes_output = weft_step_writes_output(step)};
    writer->move->blocks = write_blocks(writer, &step->blocks, false);
    writer->end = (struct weft_gpu_end *)(writer->move + 1);
    for (int i = 0; i < step->nsources; i++) write_operand(writer, &step->sources[i], false);
    for (int i = 0; i < step->ndestinations; i++) write_operand(writer, &step->destinations[i], true);
    return writer->status;
}

static weft_status_t write_lane(struct weft_gpu_executor *gpu, const struct weft_schedule *schedule,
                                int number, struct weft_gpu_lane *lane) {
    *lane =
        (struct weft_gpu_lane){(uint32_t)gpu->program_words, .copy = (uint32_t)(number / schedule->nlanes)};
    struct writer writer = {gpu, schedule, .first_channel = (int)lane->copy * schedule->channels};
    uint32_t *mark = weft_gpu_keep_words(gpu, 1);
    if (!mark) return WEFT_OUT_OF_MEMORY;
    *mark = 1;
    weft_status_t status = WEFT_OK;
    for (struct weft_walk walk = {schedule, .lane = number % schedule->nlanes};
         status == WEFT_OK && weft_walk_step(&walk); weft_walk_on(&walk)) {
        writer.turn = walk.turn;
        status = write_move(&writer, weft_walk_step(&walk));
    }
    lane->words = (uint32_t)gpu->program_words - lane->first_word;
    return status;
}

/* All ranks need as many copies, though their lanes differ: none has more than two for each channel. Through
 * the host, each copy costs pinned memory for each peer. */
static int count_copies(const struct weft_gpu_executor *gpu, const struct weft_schedule *schedule) {
    int copies = gpu->blocks / (schedule->channels > 1 ? 2 * schedule->channels : 1),
        wanted = gpu->options->settings->lanes;
    if (!wanted && !gpu->all_direct) wanted = 2;
    return wanted && wanted < copies ? wanted : copies;
}

static weft_status_t find_program(struct weft_gpu_executor *gpu, const void *algorithm, int root,
                                  const struct weft_gpu_program **found) {
    for (*found = gpu->programs; *found; *found = (*found)->next)
        if ((*found)->algorithm == algorithm && (*found)->root == root) return WEFT_OK;
    struct weft_schedule schedule;
    struct weft_gpu_program *program = calloc(1, sizeof *program);
    weft_status_t status = program ? gpu->planning.build(gpu->planning.context, algorithm, root, &schedule)
                                   : weft_fail_memory("a schedule");
    if (status != WEFT_OK) return free(program), status;
    *program = (struct weft_gpu_program){gpu->programs, algorithm, root, schedule,
                                         .copies = count_copies(gpu, &schedule)};
    program->nlanes = program->copies * schedule.nlanes;
    program->schedule.steps = NULL;
    for (int lane = 0; lane < program->nlanes && status == WEFT_OK; lane++)
        status = write_lane(gpu, &schedule, lane, &program->lanes[lane]);
    gpu->planning.free(&schedule);
    if (status != WEFT_OK) return free(program), status;
    *found = gpu->programs = program;
    return WEFT_OK;
}

/* ---- Recipes ---- */

/* A message fits a slot, and a lane's scratch two. Each copy gets a share of the work, unless that would be
 * tiny. */
static size_t choose_message_bytes(const struct weft_gpu_executor *gpu, const struct weft_gpu_recipe *recipe,
                                   const struct weft_collective_call *call) {
    enum { LEAST_SHARE_BYTES = 16 << 10 };
    const struct weft_schedule *schedule = &recipe->program->schedule;
    size_t width = schedule->sends_partials ? recipe->partial_bytes : weft_type_bytes(call->shape.type);
    size_t row = (size_t)schedule->widest_message * width, bytes = gpu->site.slot_bytes;
    size_t scratch_blocks = (size_t)(call->shape.collective == WEFT_ALL_TO_ALL && schedule->scratch_blocks
                                         ? schedule->places
                                         : schedule->scratch_blocks);
    if (scratch_blocks > 0 && 2 * bytes / scratch_blocks / recipe->partial_bytes * row < bytes)
        bytes = 2 * bytes / scratch_blocks / recipe->partial_bytes * row;
    size_t block = weft_cut_call(schedule, call, recipe->partial_bytes, bytes).block,
           share = gpu->options->settings->slice_bytes;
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

static weft_status_t make_recipe(struct weft_gpu_executor *gpu, const struct weft_collective_call *call,
                                 struct weft_gpu_recipe *made) {
    struct weft_gpu_plan plan = gpu->planning.choose(gpu->planning.context, &call->shape);
    struct weft_gpu_recipe recipe = {call->signature, gpu->nranks > 1 ? plan.name : "",
                                     .partial_bytes = plan.partial_bytes};
    if (!is_quick(gpu, &plan, &call->shape)) {
        weft_status_t status = find_program(gpu, plan.algorithm, call->shape.root, &recipe.program);
        if (status != WEFT_OK) return status;
        size_t bytes = choose_message_bytes(gpu, &recipe, call);
        if (bytes == 0)
            return weft_fail(
                WEFT_INVALID_USAGE,
                "%s's messages are too wide for a GPU on %d ranks; choose another with WEFT_ALGO", plan.name,
                gpu->nranks);
        recipe.cut = weft_cut_call(&recipe.program->schedule, call, plan.partial_bytes, bytes);
    }
    weft_log(WEFT_LOG_TRACE, "rank %d: %s of %zu elements runs as %s, in %s", gpu->rank,
             weft_collective_name(call->shape.collective), (size_t)call->shape.count, plan.name,
             recipe.program ? "slices" : "the quick kernel");
    *made = recipe;
    return WEFT_OK;
}

weft_status_t weft_gpu_find_recipe(struct weft_gpu_executor *gpu, const struct weft_collective_call *call,
                                   const struct weft_gpu_recipe **recipe) {
    struct weft_gpu_recipe *entry = &gpu->recipes[call->signature % WEFT_GPU_RECIPES];
    *recipe = entry;
    return entry->algorithm && entry->signature == call->signature ? WEFT_OK : make_recipe(gpu, call, entry);
}
