/* All-reduce in log8 n rounds, for small messages. The ranks are cut into up to eight parts, each of which
 * first sums within itself in the same way. Then every rank hears from one rank of each other part. */
#include "plan/registry.h"

enum { RADIX_BITS = 3, MOST_ROUNDS = 7 };

struct level {
    int first, count, nparts;
};

static bool is_power_of_two(int number) {
    return floor_power_of_two(number) == number;
}

/* As few as will do for the rounds that are needed anyway, since the last round goes farthest. */
static int count_parts(int count) {
    int bits = ceil_log2(count), rounds = (bits + RADIX_BITS - 1) / RADIX_BITS;
    if (is_power_of_two(count)) return 1 << bits / rounds;
    for (int nparts = 2;; nparts++) {
        int reach = 1;
        for (int round = 0; round < rounds; round++) reach *= nparts;
        if (reach >= count) return nparts;
    }
}

static struct weft_set part_of(struct level level, int part) {
    int start = level.count * part / level.nparts, end = level.count * (part + 1) / level.nparts;
    return range(level.first + start, end - start);
}

static int number_of_part(struct level level, int rank) {
    return ((rank - level.first + 1) * level.nparts - 1) / level.count;
}

static struct weft_set part_with(struct level level, int rank) {
    return part_of(level, number_of_part(level, rank));
}

static enum weft_form form_of(struct weft_set part) {
    return part.count > 1 ? WEFT_PARTIAL : WEFT_RAW;
}

/* Parts differ by one rank at most. The extra rank of a larger one hears from the first of a smaller one. */
static void trade(struct weft_builder *b, struct level level) {
    struct weft_set own = part_with(level, b->rank);
    struct weft_operand sum = own.count > 1 ? as(WEFT_PARTIAL, scratch(one(0))) : input(one(0));
    bool last = level.count == b->nranks;
    struct weft_step send = {.sources = {sum}, .result = sum.form, .blocks = one(0)};
    struct weft_step add = {.destinations = {last ? output(one(0)) : scratch(one(0))},
                            .result = last ? WEFT_FINAL : WEFT_PARTIAL,
                            .blocks = one(0)};
    int index = b->rank - own.first;
    for (int i = 0; i < level.nparts; i++) {
        struct weft_set part = part_of(level, i);
        int hearers = (part.count - index + own.count - 1) / own.count;
        /* Each part starts with the next, so that none gets all the first messages. */
        int turn = weft_wrap(i - number_of_part(level, b->rank), level.nparts);
        if (turn > 0) send.destinations[turn] = peers(every(part.first + index, hearers, own.count));
        add.sources[i] =
            part.first == own.first ? sum : as(form_of(part), peers(one(part.first + index % part.count)));
    }
    bool anyone_hears = index < level.count / level.nparts || level.count % level.nparts > 1;
    if (anyone_hears) weft_add_step(b, send);
    weft_add_step(b, add);
}

/* From the whole down to the rank's smallest part. Returns how many there are. */
static int list_levels(int rank, int nranks, struct level levels[MOST_ROUNDS]) {
    int depth = 0;
    for (struct weft_set part = range(0, nranks); part.count > 1; part = part_with(levels[depth++], rank))
        levels[depth] = (struct level){part.first, part.count, count_parts(part.count)};
    return depth;
}

static void build(struct weft_builder *b) {
    struct level levels[MOST_ROUNDS];
    b->schedule->blocks = b->schedule->scratch_blocks = 1;
    b->schedule->sends_partials = b->nranks > 1 << RADIX_BITS;
    for (int depth = list_levels(b->rank, b->nranks, levels); depth-- > 0;) trade(b, levels[depth]);
}

static enum weft_pattern pattern_of(const struct weft_layout *layout, const struct level *levels, int depth) {
    int n = levels->count;
    if (levels->nparts == n) return WEFT_TO_ALL;
    if (is_power_of_two(n)) return WEFT_TO_PARTNER;
    for (; depth > 0 && layout->smallest == layout->largest; depth--)
        if (layout->largest % levels[depth].count == 0) return WEFT_WITHIN_DOMAIN;
    return WEFT_TO_SHIFTED;
}

/* The last rank is in the largest part. */
static void cost(struct weft_cost *cost, int n) {
    struct level levels[MOST_ROUNDS];
    for (int depth = list_levels(n - 1, n, levels); depth-- > 0;) {
        struct level level = levels[depth];
        ROUND(cost, pattern_of(cost->layout, levels, depth), .distance = level.count / 2, .one_step = true,
              .form = level.count > level.nparts ? WEFT_PARTIAL : WEFT_RAW,
              .messages = (level.nparts - 1) * (level.count % level.nparts ? 1.5 : 1), .share = 1);
        cost->handled += level.nparts;
    }
    cost->fan_in = (1 << RADIX_BITS) - 1;
}

static bool ordered(int nranks) {
    return nranks <= 1 << RADIX_BITS || is_power_of_two(nranks);
}

const struct weft_algorithm weft_all_reduce_butterfly = {"butterfly", WEFT_ALL_REDUCE, build,
                                                         cost,        ordered,         .rereads_input = true};
