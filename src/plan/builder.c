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
    if (builder->failed || span == 0) return;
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
    if (schedule->lanes[schedule->nlanes - 1].nsteps > 0)
        schedule->lanes[schedule->nlanes++] = (struct weft_lane){.first_step = schedule->nsteps};
}

static int place_in_grid(const struct weft_cluster *cluster, int position) {
    const struct weft_layout *layout = &cluster->layout;
    int domain = cluster->ranks[layout->ranks[position]].domain;
    return domain * layout->largest + position - layout->starts[domain];
}

void weft_use_grid(struct weft_builder *builder) {
    const struct weft_layout *layout = &builder->cluster->layout;
    builder->schedule->ranks = layout->grid;
    builder->schedule->places = builder->schedule->blocks = layout->ndomains * layout->largest;
    builder->rank = place_in_grid(builder->cluster, builder->rank);
    builder->root = place_in_grid(builder->cluster, builder->root);
}

void weft_build(struct weft_builder *builder) {
    struct weft_schedule *schedule = builder->schedule;
    schedule->places = schedule->blocks = builder->nranks;
    schedule->widest_message = schedule->channels = schedule->nlanes = 1;
    if (builder->nranks > 1)
        builder->algorithm->build(builder);
    else
        STEP(builder, .sources = {input(one(0))}, .destinations = {output(one(0))},
             .result = weft_collective_reduces(builder->algorithm->collective) ? WEFT_FINAL : WEFT_RAW);
}

weft_status_t weft_schedule_build(const struct weft_algorithm *algorithm, const struct weft_cluster *cluster,
                                  int rank, int root, struct weft_schedule *schedule) {
    *schedule = (struct weft_schedule){.rank = rank,
                                       .nranks = cluster->nranks,
                                       .ranks = cluster->layout.ranks,
                                       .block_per_rank = !weft_collective_is_whole(algorithm->collective)};
    struct weft_builder builder = {.schedule = schedule,
                                   .algorithm = algorithm,
                                   .cluster = cluster,
                                   .rank = cluster->ranks[rank].position,
                                   .nranks = cluster->nranks,
                                   .root = cluster->ranks[root].position,
                                   .gaps = cluster->layout.gaps};
    weft_build(&builder);
    if (schedule->nlanes > 1 && schedule->lanes[schedule->nlanes - 1].nsteps == 0) schedule->nlanes--;
    if (!builder.failed) return WEFT_OK;
    weft_schedule_free(schedule);
    return weft_fail_memory("a schedule");
}

void weft_schedule_free(struct weft_schedule *schedule) {
    free(schedule->steps);
    *schedule = (struct weft_schedule){0};
}
