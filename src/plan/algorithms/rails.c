/* Any flat algorithm, run between domains along each rail.
 *
 * The ranks stand in a grid with a row for each domain, and the data is cut into columns. The first few ranks
 * of every row are heads: head h runs the flat algorithm on column h with the other rows' head h. Where that
 * would read a block of input, the row first sends the head its share of it, and where it would write output,
 * the head hands that to the row. So the reduce-scatter and the all-gather inside a domain happen block by
 * block while the network is busy, and need no memory of their own. Giving to the heads and taking from them
 * have lanes of their own, so that neither holds up a head's work.
 *
 * Collectives with a block for each rank need a column for each rank of the largest domain. Where there are
 * fewer heads than that, they take the columns in several passes.
 */
#include "plan/plan.h"
#include "plan/registry.h"

enum { EVERYONE = -1, NO_ONE = -2 };
enum direction { TO_HEADS, FROM_HEADS };

struct rails {
    struct weft_builder *b;
    enum weft_collective collective;
    int pitch, columns;
    int row, size, own;      /* the row's first place, its ranks, and this one's index among them */
    int first_column, heads; /* of this pass */
    int channels[2];         /* within the row, in each direction, for the flat lane in hand */
};

/* ---- Who has what ---- */

static int root_in_row(const struct rails *r) {
    int index = r->b->root - r->row;
    return index >= 0 && index < r->size ? index : NO_ONE;
}

static int owner_of(const struct rails *r, int head) {
    return r->first_column + head < r->size ? r->first_column + head : NO_ONE;
}

/* Who in the row has the input of a head's column, and who wants its output. */

static int giver(const struct rails *r, int head) {
    if (weft_collective_reduces(r->collective)) return EVERYONE;
    return r->collective == WEFT_BROADCAST ? root_in_row(r) : owner_of(r, head);
}

static int taker(const struct rails *r, int head) {
    if (r->collective == WEFT_REDUCE) return root_in_row(r);
    return r->collective == WEFT_REDUCE_SCATTER ? owner_of(r, head) : EVERYONE;
}

static struct weft_set spread_out(struct weft_set set, int pitch, int offset) {
    return (struct weft_set){set.first * pitch + offset, set.count, 1, set.stride * pitch, set.shift * pitch};
}

static struct weft_set in_column(const struct rails *r, struct weft_set blocks, int head) {
    return spread_out(blocks, r->columns, r->first_column + head);
}

static struct weft_operand in_row(const struct rails *r, int first, int count, enum direction direction) {
    struct weft_operand operand = on(r->channels[direction], peers(range(r->row + first, count)));
    if (r->b->algorithm->in_switch)
        operand.switching = direction == TO_HEADS ? WEFT_SWITCH_SUMS : WEFT_SWITCH_COPIES;
    return operand;
}

/* Lists `who`, in the row's order and with `itself` for this rank. Returns how many operands that took. */
static int list_row(const struct rails *r, int who, struct weft_operand itself, enum direction direction,
                    struct weft_operand *operands) {
    if (who != EVERYONE) {
        *operands = who == r->own || who == NO_ONE ? itself : as(itself.form, in_row(r, who, 1, direction));
        return 1;
    }
    operands[0] = as(itself.form, in_row(r, 0, r->own, direction));
    operands[1] = itself;
    operands[2] = as(itself.form, in_row(r, r->own + 1, r->size - r->own - 1, direction));
    return 3;
}

static const struct weft_operand *find(const struct weft_operand *operands, int count,
                                       enum weft_operand_kind kind) {
    for (int i = 0; i < count; i++)
        if (operands[i].kind == kind) return &operands[i];
    return NULL;
}

static const struct weft_operand *input_of(const struct weft_step *step) {
    return find(step->sources, step->nsources, WEFT_INPUT);
}

static const struct weft_operand *output_of(const struct weft_step *step) {
    return find(step->destinations, step->ndestinations, WEFT_OUTPUT);
}

/* ---- What every rank does for the other heads ---- */

static void give(const struct rails *r, const struct weft_step *flat) {
    const struct weft_operand *read = input_of(flat);
    for (int i = 1; i <= r->heads && read; i++) {
        int head = (r->own + i) % r->heads;
        if (head == r->own || (giver(r, head) != EVERYONE && giver(r, head) != r->own)) continue;
        STEP(r->b, .sources = {input(in_column(r, read->set, head))},
             .destinations = {in_row(r, head, 1, TO_HEADS)},
             .lending = read->set.count == 1 ? WEFT_LEND_ALWAYS : WEFT_LEND_NEVER);
    }
}

static void take(const struct rails *r, const struct weft_step *flat) {
    const struct weft_operand *written = output_of(flat);
    for (int i = 1; i <= r->heads && written; i++) {
        int head = weft_wrap(r->own - i, r->heads);
        if (head == r->own || (taker(r, head) != EVERYONE && taker(r, head) != r->own)) continue;
        STEP(r->b, .sources = {as(flat->result, in_row(r, head, 1, FROM_HEADS))},
             .destinations = {output(in_column(r, written->set, head))}, .result = flat->result);
    }
}

/* ---- What a head does ---- */

/* A row's input is a sum already. */
static enum weft_form lift_form(const struct rails *r, enum weft_form form) {
    return form == WEFT_RAW && weft_collective_reduces(r->collective) ? WEFT_PARTIAL : form;
}

static struct weft_operand lift_operand(const struct rails *r, struct weft_operand operand) {
    if (operand.kind == WEFT_PEERS) operand.set = spread_out(operand.set, r->pitch, r->own);
    if (operand.kind == WEFT_OUTPUT) operand.set = in_column(r, operand.set, r->own);
    return as(lift_form(r, operand.form), operand);
}

/* The row comes first among the sources, so that a row of a power of two is summed by itself. */
static void lead(const struct rails *r, const struct weft_step *flat) {
    if (r->own >= r->heads) return;
    const struct weft_operand *read = input_of(flat);
    struct weft_step step = {.result = lift_form(r, flat->result),
                             .blocks = in_column(r, flat->blocks, r->own)};
    int count = 0;
    if (read)
        count = list_row(r, giver(r, r->own), input(in_column(r, read->set, r->own)), TO_HEADS, step.sources);
    for (const struct weft_operand *from = flat->sources; from < flat->sources + flat->nsources; from++)
        if (from != read) step.sources[count++] = lift_operand(r, *from);
    count = 0;
    for (const struct weft_operand *to = flat->destinations; to < flat->destinations + flat->ndestinations;
         to++)
        if (to->kind == WEFT_OUTPUT)
            count +=
                list_row(r, taker(r, r->own), lift_operand(r, *to), FROM_HEADS, step.destinations + count);
        else
            step.destinations[count++] = lift_operand(r, *to);
    if (output_of(flat) && taker(r, r->own) == EVERYONE && flat->blocks.count == 1)
        step.lending = WEFT_LEND_ALWAYS;
    weft_add_step(r->b, step);
}

static int count_terms(const struct weft_step *step) {
    int terms = 0;
    for (int i = 0; i < step->nsources; i++)
        terms += step->sources[i].kind == WEFT_PEERS ? step->sources[i].set.count : 1;
    return terms;
}

/* Deterministic mode needs the row's sum as one term, in its place among the others. So the row is first
 * summed into scratch, unless lead() comes to the same. */
static void lead_in_order(const struct rails *r, const struct weft_step *flat) {
    const struct weft_operand *read = input_of(flat);
    int terms = count_terms(flat);
    struct weft_step rest = *flat;
    if (read && (terms > 2 || (terms == 2 && r->size != floor_power_of_two(r->size)))) {
        lead(r, &(struct weft_step){{*read}, {scratch(read->set)}, 1, 1, .blocks = flat->blocks});
        rest.sources[read - flat->sources].kind = WEFT_SCRATCH;
    }
    lead(r, &rest);
}

/* ---- The whole ---- */

/* Gives, leads or takes, for one step. */
typedef void role_fn(const struct rails *r, const struct weft_step *flat);

static void play_lane(struct rails *r, role_fn *role, const struct weft_step *flat, int nsteps) {
    int heads = r->heads;
    for (r->first_column = 0; r->first_column < r->columns; r->first_column += heads) {
        if (r->columns - r->first_column < heads) r->heads = r->columns - r->first_column;
        for (const struct weft_step *loop = flat; loop < flat + nsteps; loop += loop->span) {
            int start = r->b->schedule->nsteps;
            for (int i = 0; i < loop->span; i++) role(r, &loop[i]);
            weft_repeat(r->b, r->b->schedule->nsteps - start, loop->turns);
        }
    }
    r->heads = heads;
}

/* A flat lane that reads input or writes output has a channel of its own for that. The first flat step of an
 * algorithm with several lanes does so if any does. */
static void play(struct rails *r, role_fn *role, const struct weft_schedule *flat) {
    r->channels[TO_HEADS] = 0;
    r->channels[FROM_HEADS] = flat->channels;
    for (const struct weft_lane *lane = flat->lanes; lane < flat->lanes + flat->nlanes; lane++) {
        const struct weft_step *steps = flat->steps + lane->first_step;
        weft_add_lane(r->b);
        play_lane(r, role, steps, lane->nsteps);
        r->channels[TO_HEADS] += input_of(steps) != NULL;
        r->channels[FROM_HEADS] += output_of(steps) != NULL;
    }
}

/* For an algorithm that reads its one block twice: it is read once, into scratch, where the row's sum stays.
 */
static void build_flat(struct weft_builder *across) {
    struct weft_schedule *flat = across->schedule;
    flat->nlanes = 1;
    if (across->algorithm->rereads_input)
        STEP(across, .sources = {input(one(0))}, .destinations = {scratch(one(0))});
    weft_build(across);
    for (int i = 1; i < flat->nsteps && across->algorithm->rereads_input; i++)
        for (int j = 0; j < flat->steps[i].nsources; j++)
            if (flat->steps[i].sources[j].kind == WEFT_INPUT) flat->steps[i].sources[j].kind = WEFT_SCRATCH;
}

static void build(struct weft_builder *b) {
    const struct weft_layout *layout = &b->cluster->layout;
    struct weft_schedule *schedule = b->schedule, flat = {0};
    weft_use_grid(b);
    int pitch = layout->largest, heads = weft_count_heads(b->algorithm, layout);
    struct weft_builder across = {&flat,
                                  b->algorithm->across,
                                  .rank = b->rank / pitch,
                                  .nranks = layout->ndomains,
                                  .root = b->root / pitch,
                                  .gaps = layout->domain_gaps};
    build_flat(&across);
    b->failed = across.failed;

    struct rails r = {b,
                      b->algorithm->collective,
                      pitch,
                      .columns = schedule->block_per_rank ? pitch : heads,
                      .row = across.rank * pitch,
                      .size = weft_domain_size(layout, across.rank),
                      .own = b->rank % pitch,
                      .heads = heads};
    schedule->blocks = flat.blocks * r.columns;
    schedule->widest_message = flat.widest_message;
    bool keeps_order = layout->in_rank_order && weft_collective_reduces(r.collective) &&
                       weft_algorithm_is_ordered(b->algorithm, b->cluster);
    schedule->scratch_blocks = flat.scratch_blocks ? flat.scratch_blocks : keeps_order;
    schedule->channels = 2 * flat.channels;
    schedule->sends_partials = weft_collective_reduces(r.collective) && layout->ndomains > 1;
    role_fn *const roles[] = {give, keeps_order ? lead_in_order : lead, take};
    for (size_t i = 0; i < WEFT_LENGTH(roles) && !b->failed; i++) play(&r, roles[i], &flat);
    weft_schedule_free(&flat);
}

#define OVER(symbol, name_, collective_, flat, ...)                                                 \
    extern const struct weft_algorithm weft_##flat;                                                 \
    const struct weft_algorithm weft_##symbol = {name_, collective_, build, .across = &weft_##flat, \
                                                 __VA_ARGS__}
#define RAIL(of, collective, way) \
    OVER(of##_rail_##way, "rail_" #way, collective, of##_##way, .needs = WEFT_NEEDS_RAILS)
#define SWITCH(way)                                                                  \
    OVER(all_reduce_switch_##way, "switch_" #way, WEFT_ALL_REDUCE, all_reduce_##way, \
         .needs = WEFT_NEEDS_RAILS, .in_switch = true)

OVER(all_reduce_leader_butterfly, "leader_butterfly", WEFT_ALL_REDUCE, all_reduce_butterfly,
     .needs = WEFT_NEEDS_RAILS, .most_heads = 1);
RAIL(all_reduce, WEFT_ALL_REDUCE, ring);
RAIL(all_reduce, WEFT_ALL_REDUCE, tree);
RAIL(all_reduce, WEFT_ALL_REDUCE, two_shot);
RAIL(all_reduce, WEFT_ALL_REDUCE, halving);
RAIL(all_reduce, WEFT_ALL_REDUCE, doubling);
RAIL(all_reduce, WEFT_ALL_REDUCE, butterfly);
OVER(all_reduce_switch, "switch", WEFT_ALL_REDUCE, all_reduce_ring, .needs = WEFT_NEEDS_ONE_DOMAIN,
     .in_switch = true);
SWITCH(ring);
SWITCH(tree);
SWITCH(two_shot);
SWITCH(halving);
RAIL(reduce_scatter, WEFT_REDUCE_SCATTER, ring);
RAIL(reduce_scatter, WEFT_REDUCE_SCATTER, tree);
RAIL(reduce_scatter, WEFT_REDUCE_SCATTER, direct);
RAIL(all_gather, WEFT_ALL_GATHER, ring);
RAIL(all_gather, WEFT_ALL_GATHER, tree);
RAIL(all_gather, WEFT_ALL_GATHER, direct);
RAIL(broadcast, WEFT_BROADCAST, ring);
RAIL(broadcast, WEFT_BROADCAST, tree);
RAIL(broadcast, WEFT_BROADCAST, direct);
RAIL(reduce, WEFT_REDUCE, ring);
RAIL(reduce, WEFT_REDUCE, tree);
RAIL(reduce, WEFT_REDUCE, direct);
