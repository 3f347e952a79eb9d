/* The words in which algorithms write their schedules. */
#ifndef WEFT_PLAN_BUILDER_H
#define WEFT_PLAN_BUILDER_H

#include "plan/schedule.h"
#include "topology/topology.h"

/* The schedule starts with one lane, one channel, and one block for each rank. Running out of memory is
 * remembered here, so algorithms check nothing. */
struct weft_builder {
    struct weft_schedule *schedule;
    const struct weft_algorithm *algorithm;
    const struct weft_cluster *cluster; /* NULL when the ranks are those of one rail */
    int rank, nranks, root;             /* as places; at least 2 ranks */
    const uint8_t *gaps;                /* between the places, as in the cluster's layout */
    int capacity;
    bool failed;
};

/* Runs the algorithm for the builder's rank. It may be the only one. */
void weft_build(struct weft_builder *builder);

/* Makes the places those of the cluster's grid, and renames the builder's rank and root to match. */
void weft_use_grid(struct weft_builder *builder);

/* Empty operands are dropped. The step's blocks default to those of its output, or else of its input. */
void weft_add_step(struct weft_builder *builder, struct weft_step step);

/* Makes a loop of the last `span` steps. With no turns, it removes them. The span may be 0. */
void weft_repeat(struct weft_builder *builder, int span, int turns);

/* Later steps go to another lane. No lane is left empty. */
void weft_add_lane(struct weft_builder *builder);

#define STEP(builder, ...) weft_add_step(builder, (struct weft_step){__VA_ARGS__})

/* ---- Sets ---- */

static inline struct weft_set every(int first, int count, int stride) {
    return (struct weft_set){.first = first, .count = count, .run = 1, .stride = stride};
}

static inline struct weft_set range(int first, int count) {
    return every(first, count, 1);
}

static inline struct weft_set one(int member) {
    return range(member, 1);
}

static inline struct weft_set one_if(bool wanted, int member) {
    return range(member, wanted);
}

/* One member, which each turn of a loop moves by `shift`. */
static inline struct weft_set moving(int first, int shift) {
    struct weft_set set = one(first);
    set.shift = shift;
    return set;
}

static inline struct weft_set others(const struct weft_builder *builder) {
    return range(builder->rank + 1, builder->nranks - 1);
}

/* ---- Operands ---- */

static inline struct weft_operand input(struct weft_set blocks) {
    return (struct weft_operand){.kind = WEFT_INPUT, .set = blocks};
}

static inline struct weft_operand output(struct weft_set blocks) {
    return (struct weft_operand){.kind = WEFT_OUTPUT, .set = blocks};
}

static inline struct weft_operand scratch(struct weft_set blocks) {
    return (struct weft_operand){.kind = WEFT_SCRATCH, .set = blocks};
}

static inline struct weft_operand peers(struct weft_set ranks) {
    return (struct weft_operand){.kind = WEFT_PEERS, .set = ranks};
}

static inline struct weft_operand as(enum weft_form form, struct weft_operand source) {
    source.form = form;
    return source;
}

static inline struct weft_operand on(int channel, struct weft_operand operand) {
    operand.channel = (uint8_t)channel;
    return operand;
}

/* The exponent of the least power of two that is `number` or more. */
static inline int ceil_log2(int number) {
    return number > 1 ? 32 - __builtin_clz((unsigned)number - 1) : 0;
}

static inline int floor_power_of_two(int number) {
    return (int)(0x80000000U >> __builtin_clz((unsigned)number));
}

#endif
