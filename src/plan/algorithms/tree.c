/* Binary trees. All-reduce sends half of the data up and down each of two trees, in which no rank is a
 * parent twice, so every rank's links carry about the same. */
#include "plan/registry.h"

struct family {
    struct weft_operand parent, children[2]; /* empty where absent; a child's form is what it sends up */
    bool is_root, is_leaf;
};

/* Places run from 1 to n in order, and a place's lowest bit is its height: the odd ones are leaves. */
static int parent_of(int place, int n) {
    if ((place & (place - 1)) == 0 && 2 * place > n) return 0;
    do {
        int bit = place & -place;
        place += place & (2 * bit) ? -bit : bit;
    } while (place > n);
    return place;
}

static int child_of(int place, int side, int n) {
    for (int reach = (place & -place) / 2; reach > 0; reach /= 2) {
        int child = side ? place + reach : place - reach;
        if (child <= n) return child;
    }
    return 0;
}

/* Place p holds rank p + shift. */
static struct family family_of(const struct weft_builder *b, int shift, int channel) {
    int n = b->nranks, place = weft_wrap(b->rank - shift - 1, n) + 1, parent = parent_of(place, n);
    struct family family = {.parent = on(channel, peers(one_if(parent, parent + shift))),
                            .is_root = !parent,
                            .is_leaf = place % 2};
    for (int side = 0; side < 2; side++) {
        int child = child_of(place, side, n);
        family.children[side] =
            as(child % 2 ? WEFT_RAW : WEFT_PARTIAL, on(channel, peers(one_if(child, child + shift))));
    }
    return family;
}

static struct family rooted_family(const struct weft_builder *b) {
    return family_of(b, b->root - floor_power_of_two(b->nranks), 0);
}

static void send_up(struct weft_builder *b, struct family family, int block) {
    STEP(b, .sources = {family.children[0], input(one(block)), family.children[1]},
         .destinations = {family.parent}, .result = family.is_leaf ? WEFT_RAW : WEFT_PARTIAL,
         .lending = family.is_leaf ? WEFT_LEND_ALWAYS : WEFT_LEND_NEVER);
}

static void send_down(struct weft_builder *b, struct family family, int block, struct weft_operand source) {
    STEP(b, .sources = {source}, .destinations = {output(one(block)), family.children[0], family.children[1]},
         .result = source.form, .lending = WEFT_LEND_ALWAYS);
}

static void all_reduce(struct weft_builder *b) {
    b->schedule->blocks = b->schedule->channels = 2;
    b->schedule->sends_partials = true;
    for (int tree = 0; tree < 2; tree++) {
        struct family family = family_of(b, tree - 1, tree);
        if (tree > 0) weft_add_lane(b);
        if (family.is_root) {
            STEP(b, .sources = {family.children[0], input(one(tree)), family.children[1]},
                 .destinations = {output(one(tree)), family.children[0], family.children[1]},
                 .result = WEFT_FINAL, .lending = WEFT_LEND_ALWAYS);
            continue;
        }
        /* Two lanes, so that later slices go up while earlier ones come down. */
        send_up(b, family, tree);
        weft_add_lane(b);
        send_down(b, family, tree, as(WEFT_FINAL, family.parent));
    }
}

static void broadcast(struct weft_builder *b) {
    struct family family = rooted_family(b);
    b->schedule->blocks = 1;
    send_down(b, family, 0, family.is_root ? input(one(0)) : family.parent);
}

static void reduce(struct weft_builder *b) {
    struct family family = rooted_family(b);
    b->schedule->blocks = 1;
    b->schedule->sends_partials = true;
    if (family.is_root)
        STEP(b, .sources = {family.children[0], input(one(0)), family.children[1]},
             .destinations = {output(one(0))}, .result = WEFT_FINAL);
    else
        send_up(b, family, 0);
}

static struct weft_cost both_ways_cost(int n) {
    return (struct weft_cost){
        .rounds = 2 * ceil_log2(n), .messages = 4, .sent = 2, .handled = 2, .fan_in = 4};
}

static struct weft_cost one_way_cost(int n) {
    return (struct weft_cost){.rounds = ceil_log2(n), .messages = 2, .sent = 2, .handled = 2, .fan_in = 2};
}

const struct weft_algorithm weft_all_reduce_tree = {"tree", WEFT_ALL_REDUCE, .build = all_reduce,
                                                    .cost = both_ways_cost};
const struct weft_algorithm weft_broadcast_tree = {"tree", WEFT_BROADCAST, .build = broadcast,
                                                   .cost = one_way_cost};
const struct weft_algorithm weft_reduce_tree = {"tree", WEFT_REDUCE, .build = reduce, .cost = one_way_cost};
