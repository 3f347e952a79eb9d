/* Binary trees. All-reduce sends half of the data up and down each of two trees, in which no rank has more
 * than two children in all, so every rank's links carry about the same. */
#include "plan/kin.h"
#include "plan/registry.h"

struct family {
    struct weft_operand parent, children[2]; /* empty where absent; a child's form is what it sends up */
    bool is_root, is_leaf;
};

static struct family family_of(const struct weft_builder *b, int root, int direction, int channel) {
    struct weft_tree tree = {b->nranks, b->gaps, root, direction};
    struct weft_kin kin = weft_kin_of(&tree, b->rank);
    struct family family = {.parent = on(channel, peers(one_if(kin.parent >= 0, kin.parent))),
                            .is_root = kin.parent < 0,
                            .is_leaf = kin.nchildren == 0};
    for (int i = 0; i < kin.nchildren; i++) {
        bool is_leaf = weft_kin_of(&tree, kin.children[i]).nchildren == 0;
        family.children[i] = as(is_leaf ? WEFT_RAW : WEFT_PARTIAL, on(channel, peers(one(kin.children[i]))));
    }
    return family;
}

static struct family rooted_family(const struct weft_builder *b) {
    return family_of(b, b->root, 1, 0);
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
        struct family family = tree == 0 ? family_of(b, 0, 1, 0) : family_of(b, b->nranks - 1, -1, 1);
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

/* The way between the root and the deepest leaf, and then what the busiest rank sends meanwhile. */
static void one_way_cost(struct weft_cost *cost, int n, enum weft_form form, double share) {
    struct weft_round hop = {WEFT_TO_PARTNER, .form = form, .share = share, .one_way = true};
    hop.by_others = true;
    for (int far = 0; far < 2; far++) {
        int members = far ? cost->layout->ndomains : n;
        hop.messages = members == 3 || members > 4 ? 2 : 1;
        hop.sidelong = members == 4 ? 0.5 : 0; /* in one of the two hops, the root has a leaf too */
        hop.distance = far ? n - 1 : 1;
        hop.times = far ? cost->far_hops : cost->near_hops;
        if (hop.times > 0) weft_add_round(cost, hop);
    }
    /* Of two small trees, no rank is an inner node with two children. */
    double most = n == 2 ? 1 : share < 1 && n <= 4 ? 1.5 : 2;
    ROUND(cost, WEFT_TO_NEXT, .form = form, .messages = most, .share = share, .meanwhile = true);
    cost->streams = true;
    cost->fan_in += 2;
}

static void broadcast_cost(struct weft_cost *cost, int n) {
    one_way_cost(cost, n, WEFT_RAW, 1);
}

static void reduce_cost(struct weft_cost *cost, int n) {
    one_way_cost(cost, n, WEFT_PARTIAL, 1);
    cost->handled = 3;
}

static void all_reduce_cost(struct weft_cost *cost, int n) {
    one_way_cost(cost, n, WEFT_PARTIAL, 0.5);
    one_way_cost(cost, n, WEFT_FINAL, 0.5);
    cost->handled = 2;
}

#define TREE(symbol, collective)                                                               \
    const struct weft_algorithm weft_##symbol##_tree = {"tree", collective, .build = (symbol), \
                                                        .cost = symbol##_cost}

TREE(all_reduce, WEFT_ALL_REDUCE);
TREE(broadcast, WEFT_BROADCAST);
TREE(reduce, WEFT_REDUCE);
