#include "executor/host/program.h"

#include <stdlib.h>

struct binder {
    struct weft_program *program;
    struct weft_mesh *mesh;
    int first_channel;
    size_t moves, ends; /* made so far */
    weft_status_t status;
};

static size_t count_ends(const struct weft_operand *operands, int count) {
    size_t ends = 0;
    for (int i = 0; i < count; i++)
        ends += operands[i].kind == WEFT_PEERS ? (size_t)operands[i].set.count : 1;
    return ends;
}

static weft_status_t allocate(struct weft_program *program) {
    size_t moves = 1, ends = 1, copies = (size_t)program->copies;
    for (int lane = 0; lane < program->schedule.nlanes; lane++) {
        struct weft_walk walk = {.schedule = &program->schedule, .lane = lane};
        for (const struct weft_step *step; (step = weft_walk_step(&walk));
             weft_walk_on(&walk), moves += copies)
            ends += copies * (count_ends(step->sources, step->nsources) +
                              count_ends(step->destinations, step->ndestinations));
    }
    program->moves = calloc(moves, sizeof *program->moves);
    program->ends = calloc(ends, sizeof *program->ends);
    program->forms = calloc(ends, sizeof *program->forms);
    program->sending = calloc(ends, sizeof(void *));
    return program->moves && program->ends && program->forms && program->sending
               ? WEFT_OK
               : weft_fail_memory("a schedule");
}

static int bind_operand(struct binder *binder, const struct weft_operand *operand, int turn) {
    struct weft_program *program = binder->program;
    const struct weft_schedule *schedule = &program->schedule;
    int count = (int)count_ends(operand, 1);
    for (int i = 0; i < count; i++) {
        struct weft_end *end = &program->ends[binder->ends];
        program->forms[binder->ends++] = operand->form;
        *end = (struct weft_end){.kind = operand->kind, .set = &operand->set};
        if (operand->kind == WEFT_SCRATCH)
            end->block = weft_set_member(end->set, 0, turn, schedule->scratch_blocks);
        else if (operand->kind != WEFT_PEERS)
            end->block = weft_block_of(schedule, end->set, 0, turn);
        else if (binder->status == WEFT_OK)
            binder->status = weft_mesh_channel(binder->mesh, weft_peer_of(schedule, end->set, i, turn),
                                               binder->first_channel + operand->channel, &end->channel);
    }
    return count;
}

static void bind_move(struct binder *binder, const struct weft_step *step, int turn) {
    struct weft_program *program = binder->program;
    struct weft_move *move = &program->moves[binder->moves++];
    *move = (struct weft_move){.step = step,
                               .turn = turn,
                               .block = weft_block_of(&program->schedule, &step->blocks, 0, turn),
                               .nblocks = step->blocks.count,
                               .sources = &program->ends[binder->ends],
                               .forms = &program->forms[binder->ends],
                               .writes_output = weft_step_writes_output(step)};
    for (int i = 0; i < step->nsources; i++) move->nsources += bind_operand(binder, &step->sources[i], turn);
    move->destinations = &program->ends[binder->ends];
    for (int outputs = 1; outputs >= 0; outputs--)
        for (int i = 0; i < step->ndestinations; i++)
            if ((step->destinations[i].kind == WEFT_OUTPUT) == outputs)
                move->ndestinations += bind_operand(binder, &step->destinations[i], turn);
    move->copies = move->nsources == 1 && move->forms[0] == step->result;
    if (move->nsources + move->ndestinations > program->widest_move)
        program->widest_move = move->nsources + move->ndestinations;

    for (int i = 0; i < move->ndestinations; i++) {
        struct weft_channel *channel = move->destinations[i].channel;
        if (channel && (program->nsending == 0 || program->sending[program->nsending - 1] != channel))
            program->sending[program->nsending++] = channel;
    }
}

weft_status_t weft_program_bind(struct weft_program *program, struct weft_schedule schedule, int copies,
                                struct weft_mesh *mesh) {
    *program =
        (struct weft_program){.schedule = schedule, .copies = copies, .nlanes = copies * schedule.nlanes};
    struct binder binder = {.program = program, .mesh = mesh, .status = allocate(program)};
    for (int lane = 0; lane < program->nlanes && binder.status == WEFT_OK; lane++) {
        struct weft_walk walk = {.schedule = &program->schedule, .lane = lane % schedule.nlanes};
        binder.first_channel = lane / schedule.nlanes * schedule.channels;
        program->lanes[lane].first = &program->moves[binder.moves];
        for (; weft_walk_step(&walk); weft_walk_on(&walk))
            bind_move(&binder, weft_walk_step(&walk), walk.turn);
        program->lanes[lane].end = &program->moves[binder.moves];
    }
    return binder.status;
}

void weft_program_free(struct weft_program *program) {
    free(program->moves);
    free(program->ends);
    free(program->forms);
    free(program->sending);
}
