/* A schedule, unrolled into the kernel's words. */
#include "executor/cuda/state.h"

#include <string.h>

uint32_t *weft_gpu_keep_words(struct weft_gpu_executor *gpu, size_t words) {
    size_t room = (gpu->map.scratch - gpu->map.programs) / sizeof(uint32_t);
    if (words <= room - gpu->program_words)
        return gpu->programs_on_host + (gpu->program_words += words) - words;
    weft_set_error("rank %d has no room left for schedules and for the lists of captured calls; use another "
                   "communicator",
                   gpu->rank);
    return NULL;
}

/* ---- Moves ---- */

struct writer {
    struct weft_gpu_executor *gpu;
    const struct weft_schedule *schedule;
    bool averages_in_switch;
    int copy, turn;
    struct weft_gpu_move *move;
    struct weft_gpu_end *end; /* the next */
    weft_status_t status;
};

static bool has_list(const struct weft_operand *operand) {
    return operand->kind >= WEFT_INPUT && operand->kind <= WEFT_SCRATCH;
}

static uint32_t count_ends(const struct weft_operand *operands, int count) {
    uint32_t ends = 0;
    for (int i = 0; i < count; i++)
        ends += operands[i].kind == WEFT_PEERS ? (uint32_t)operands[i].set.count : 1;
    return ends;
}

static uint32_t count_lists(const struct weft_operand *operands, int count) {
    uint32_t lists = 0;
    for (int i = 0; i < count; i++) lists += has_list(&operands[i]);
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

static void write_port(struct writer *writer, const struct weft_operand *operand, bool sends,
                       struct weft_gpu_end *end) {
    int channels = writer->schedule->channels, half = channels / 2;
    if (operand->switching)
        end->where = weft_switched_port_to(writer->gpu, end->peer, operand->switching,
                                           writer->copy * half + operand->channel % half, sends);
    else
        writer->status = weft_port_to(writer->gpu, end->peer, writer->copy * channels + operand->channel,
                                      sends, &end->where);
}

static void write_operand(struct writer *writer, const struct weft_operand *operand, bool is_destination) {
    for (uint32_t i = 0; i < count_ends(operand, 1) && writer->status == WEFT_OK; i++) {
        struct weft_gpu_end *end = writer->end++;
        *end = (struct weft_gpu_end){operand->kind, .form = operand->form};
        if (is_destination && operand->kind == WEFT_OUTPUT)
            writer->move->lent = (uint32_t)(end - (struct weft_gpu_end *)(writer->move + 1));
        if (has_list(operand))
            end->where = write_blocks(writer, &operand->set, operand->kind == WEFT_SCRATCH);
        if (operand->kind != WEFT_PEERS && operand->kind != WEFT_GPU_OWN_TERM) continue;
        end->peer = weft_peer_of(writer->schedule, &operand->set, (int)i, writer->turn);
        write_port(writer, operand, is_destination && operand->kind == WEFT_PEERS, end);
    }
}

static void write_move_as(struct writer *writer, const struct weft_step *step, enum weft_gpu_action action) {
    uint32_t nsources = count_ends(step->sources, step->nsources),
             nends = nsources + count_ends(step->destinations, step->ndestinations);
    uint32_t lists =
        1 + count_lists(step->sources, step->nsources) + count_lists(step->destinations, step->ndestinations);
    uint32_t head = (uint32_t)((sizeof *writer->move + nends * sizeof *writer->end) / sizeof(uint32_t));
    if (writer->status == WEFT_OK && nends > WEFT_GPU_MOST_ENDS)
        writer->status = weft_fail(
            WEFT_INVALID_USAGE,
            "a step with %u peers is too wide for a GPU; choose another algorithm with WEFT_ALGO", nends);
    if (writer->status != WEFT_OK) return;
    writer->move =
        (struct weft_gpu_move *)weft_gpu_keep_words(writer->gpu, head + lists * (size_t)step->blocks.count);
    if (!writer->move) {
        writer->status = WEFT_OUT_OF_MEMORY;
        return;
    }
    *writer->move = (struct weft_gpu_move){head,
                                           nsources,
                                           nends,
                                           (uint32_t)step->blocks.count,
                                           step->result,
                                           action,
                                           weft_step_writes_output(step),
                                           .lending = step->lending};
    writer->move->blocks = write_blocks(writer, &step->blocks, false);
    writer->end = (struct weft_gpu_end *)(writer->move + 1);
    for (int i = 0; i < step->nsources; i++) write_operand(writer, &step->sources[i], false);
    for (int i = 0; i < step->ndestinations; i++) write_operand(writer, &step->destinations[i], true);
}

static void write_move(struct writer *writer, const struct weft_step *step) {
    bool copies = count_ends(step->sources, step->nsources) == 1 && step->sources->form == step->result;
    write_move_as(writer, step, copies ? WEFT_GPU_COPY : WEFT_GPU_COMBINE);
}

/* ---- Steps through the switch, which can only sum what lies in its memory ---- */

/* A head's step, by what the switch does of it. */
struct parts {
    struct weft_step sum, rest, spread;
    struct weft_operand own; /* the head's term */
};

static const struct weft_operand tray = {WEFT_GPU_TRAY, .form = WEFT_PARTIAL};

static struct parts divide(const struct weft_step *step) {
    struct weft_step empty = {.result = step->result, .blocks = step->blocks};
    struct parts parts = {empty, empty, .spread = empty};
    for (const struct weft_operand *from = step->sources; from < step->sources + step->nsources; from++)
        if (from->switching == WEFT_SWITCH_SUMS) parts.sum.sources[parts.sum.nsources++] = *from;
    for (const struct weft_operand *from = step->sources; from < step->sources + step->nsources; from++) {
        bool is_own_term = from->kind == WEFT_INPUT && parts.sum.nsources > 0;
        if (is_own_term) parts.own = *from;
        if (from->switching != WEFT_SWITCH_SUMS)
            parts.rest.sources[parts.rest.nsources++] = is_own_term ? tray : *from;
    }
    for (const struct weft_operand *to = step->destinations; to < step->destinations + step->ndestinations;
         to++) {
        struct weft_step *part = to->switching == WEFT_SWITCH_COPIES ? &parts.spread : &parts.rest;
        part->destinations[part->ndestinations++] = *to;
    }
    return parts;
}

/* An average's terms are scaled on their way in. */
static void write_term(struct writer *writer, struct weft_operand from, struct weft_operand to,
                       struct weft_set blocks) {
    write_move(
        writer,
        &(struct weft_step){
            {from}, {to}, 1, 1, writer->averages_in_switch ? WEFT_PARTIAL : WEFT_RAW, .blocks = blocks});
}

static void write_head_step(struct writer *writer, struct parts *parts) {
    bool sums = parts->sum.nsources > 0, spreads = parts->spread.ndestinations > 0;
    bool in_one_pass = sums && spreads && parts->rest.nsources == 1 && !writer->averages_in_switch;
    if (in_one_pass) {
        memcpy(parts->sum.destinations, parts->spread.destinations, sizeof parts->sum.destinations);
        parts->sum.ndestinations = parts->spread.ndestinations;
        parts->rest.sources->form = parts->rest.result;
    } else if (spreads) {
        parts->rest.destinations[parts->rest.ndestinations++] = tray;
    }
    if (sums) {
        struct weft_operand beside = parts->sum.sources[0];
        beside.kind = WEFT_GPU_OWN_TERM;
        write_term(writer, parts->own, beside, parts->sum.blocks);
        write_move_as(writer, &parts->sum, WEFT_GPU_SWITCH);
    }
    write_move(writer, &parts->rest);
    if (spreads && !in_one_pass) write_move_as(writer, &parts->spread, WEFT_GPU_SWITCH);
}

static void write_step(struct writer *writer, const struct weft_step *step) {
    struct parts parts = divide(step);
    if (parts.sum.nsources > 0 || parts.spread.ndestinations > 0)
        write_head_step(writer, &parts);
    else if (step->ndestinations == 1 && step->destinations->switching == WEFT_SWITCH_SUMS)
        write_term(writer, step->sources[0], step->destinations[0], step->blocks);
    else
        write_move(writer, step);
}

/* ---- Programs ---- */

static weft_status_t write_lane(struct weft_gpu_executor *gpu, struct weft_gpu_program *program, int number) {
    const struct weft_schedule *schedule = &program->schedule;
    struct writer writer = {gpu, schedule, program->averages_in_switch, .copy = number / schedule->nlanes};
    uint32_t first_word = (uint32_t)gpu->program_words, *mark = weft_gpu_keep_words(gpu, 1);
    if (!mark) return WEFT_OUT_OF_MEMORY;
    *mark = 1;
    for (struct weft_walk walk = {schedule, .lane = number % schedule->nlanes};
         writer.status == WEFT_OK && weft_walk_step(&walk); weft_walk_on(&walk)) {
        writer.turn = walk.turn;
        write_step(&writer, weft_walk_step(&walk));
    }
    program->lanes[number] =
        (struct weft_gpu_lane){first_word, (uint32_t)gpu->program_words - first_word, (uint32_t)writer.copy};
    return writer.status;
}

/* All ranks need as many copies, though their lanes differ: none has more than two for each channel. Through
 * the host, each copy costs pinned memory for each peer. */
static int count_copies(const struct weft_gpu_executor *gpu, const struct weft_gpu_program *program) {
    const struct weft_schedule *schedule = &program->schedule;
    if (gpu->has_many_relayed && program->meets_all) return 1;
    int copies = gpu->blocks / (schedule->channels > 1 ? 2 * schedule->channels : 1),
        wanted = gpu->options->settings->lanes;
    if (!wanted && !gpu->all_direct) wanted = 2;
    return wanted && wanted < copies ? wanted : copies;
}

weft_status_t weft_gpu_write_program(struct weft_gpu_executor *gpu, struct weft_gpu_program *program) {
    struct weft_schedule *schedule = &program->schedule;
    weft_status_t status =
        gpu->planning.build(gpu->planning.context, program->algorithm, program->root, schedule);
    if (status != WEFT_OK) return status;
    program->copies = count_copies(gpu, program);
    program->nlanes = program->copies * schedule->nlanes;
    for (int lane = 0; lane < program->nlanes && status == WEFT_OK; lane++)
        status = write_lane(gpu, program, lane);
    struct weft_schedule whole = *schedule;
    gpu->planning.free(&whole);
    schedule->steps = NULL;
    return status;
}
