#include "plan/builder.h"

#include "plan/plan.h"
#include "plan/registry.h"

#include <stdlib.h>

static uint8_t drop_empty(struct weft_operand *operands) {
    uint8_t kept = 0;
    for (int i = 0; i < WEFT_STEP_OPERANDS; i++)
        if (operands[i].set.count > 0) operands[kept++] = operands[i];
    return kept;
}

static void default_blocks(struct weft_step *step, const struct weft_operand *operands, int count,
                           enum weft_operand_kind kind) {
    for (int i = 0; i < count && step->blocks.count == 0; i++)
        if (operands[i].kind == kind) step->blocks = operands[i].set;
}

static bool make_room(struct weft_builder *builder) {
    struct weft_schedule *schedule = builder->schedule;
    if (schedule->nsteps < builder->capacity) return true;
    builder->capacity = 2 * builder->capacity + 8;
    struct weft_step *steps = realloc(schedule->steps, (size_t)builder->capacity * sizeof *steps);
    if (steps) schedule->steps = steps;
    return steps != NULL;
}

void weft_add_step(struct weft_builder *builder, struct weft_step step) {
    builder->failed = builder->failed || !make_room(builder);
    if (builder->failed) return;
    step.nsources = drop_empty(step.sources);
    step.ndestinations = drop_empty(step.destinations);
    default_blocks(&step, step.destinations, step.ndestinations, WEFT_OUTPUT);
    default_blocks(&step, step.sources, step.nsources, WEFT_INPUT);
    default_blocks(&step, step.sources, step.nsources, WEFT_OUTPUT);
    step.span = step.turns = 1;
    struct weft_schedule *schedule = builder->schedule;
    schedule->steps[schedule->nsteps++] = step;
    schedule->lanes[schedule->nlanes - 1].nsteps++;
}

void weft_repeat(struct weft_builder *builder, int span, int turns) {
    if (builder->failed) return;
    struct weft_schedule *schedule = builder->schedule;
    struct weft_step *head = &schedule->steps[schedule->nsteps - span];
    head->span = span;
    head->turns = turns;
    if (turns > 0) return;
    schedule->nsteps -= span;
    schedule->lanes[schedule->nlanes - 1].nsteps -= span;
}

void weft_add_lane(struct weft_builder *builder) {
    struct weft_schedule *schedule = builder->schedule;
    schedule->lanes[schedule->nlanes++] = (struct weft_lane){.first_step = schedule->nsteps};
}

weft_status_t weft_schedule_build(const struct weft_algorithm *algorithm, int nranks, int rank, int root,
                                  struct weft_schedule *schedule) {
    *schedule = (struct weft_schedule){
        .rank = rank, .nranks = nranks, .blocks = nranks, .widest_message = 1, .channels = 1, .nlanes = 1};
    struct weft_builder builder = {.schedule = schedule, .rank = rank, .nranks = nranks, .root = root};
    if (nranks > 1)
        algorithm->build(&builder);
    else
        STEP(&builder, .sources = {input(one(0))}, .destinations = {output(one(0))},
             .result = weft_collective_reduces(algorithm->collective) ? WEFT_FINAL : WEFT_RAW);
    if (!builder.failed) return WEFT_OK;
    weft_schedule_free(schedule);
    return weft_fail_memory("a schedule");
}

void weft_schedule_free(struct weft_schedule *schedule) {
    free(schedule->steps);
    *schedule = (struct weft_schedule){0};
}
