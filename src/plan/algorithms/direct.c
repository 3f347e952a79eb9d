/* Every rank talks straight to the ranks that need its data: the fewest rounds, and the most messages.
 * One step sees all contributions in rank order, so every reduction here is in the deterministic order. */
#include "plan/registry.h"

static bool always(int nranks) {
    return nranks > 0;
}

static struct weft_operand from_lower_ranks(const struct weft_builder *b) {
    return peers(range(0, b->rank));
}

static struct weft_operand from_higher_ranks(const struct weft_builder *b) {
    return peers(range(b->rank + 1, b->nranks - 1 - b->rank));
}

static void reduce_block(struct weft_builder *b, int block, struct weft_set also_to) {
    STEP(b, .sources = {from_lower_ranks(b), input(one(block)), from_higher_ranks(b)},
         .destinations = {output(one(block)), peers(also_to)}, .result = WEFT_FINAL,
         .lending = WEFT_LEND_ALWAYS);
}

/* Each rank meets the others in an order in which no two meet the same one at once: column by column, through
 * the domains if those are alike, and otherwise from its neighbour on. Returns how many it meets in this
 * column. */
static int meet(const struct weft_builder *b, int column, int direction, struct weft_set *peer) {
    const struct weft_layout *layout = b->cluster ? &b->cluster->layout : NULL;
    int size = layout && layout->ndomains > 1 && layout->smallest == layout->largest ? layout->largest : 1;
    int first = b->rank - b->rank % size + weft_wrap(b->rank + direction * column, size);
    *peer = moving(first + direction * size, direction * size);
    return column < size ? b->nranks / size - (column == 0) : 0;
}

static void send_each_its_block(struct weft_builder *b, enum weft_lending lending) {
    struct weft_set next;
    for (int column = 0, count; (count = meet(b, column, 1, &next)) > 0; column++) {
        STEP(b, .sources = {input(next)}, .destinations = {peers(next)}, .lending = lending);
        weft_repeat(b, 1, count);
    }
}

static void receive_block_of_each(struct weft_builder *b, enum weft_form form) {
    struct weft_set previous;
    for (int column = 0, count; (count = meet(b, column, -1, &previous)) > 0; column++) {
        STEP(b, .sources = {as(form, peers(previous))}, .destinations = {output(previous)}, .result = form);
        weft_repeat(b, 1, count);
    }
}

static void keep_block(struct weft_builder *b, int block, struct weft_set also_to) {
    STEP(b, .sources = {input(one(block))}, .destinations = {output(one(block)), peers(also_to)},
         .lending = WEFT_LEND_ALWAYS);
}

static const struct weft_set nobody = {0};

static void one_shot(struct weft_builder *b) {
    b->schedule->blocks = 1;
    STEP(b, .sources = {input(one(0))}, .destinations = {peers(others(b))},
         .lending = WEFT_LEND_OUT_OF_PLACE);
    reduce_block(b, 0, nobody);
}

static void two_shot(struct weft_builder *b) {
    /* Lending is safe in place: a block is overwritten only by the answer of the peer that read it. */
    send_each_its_block(b, WEFT_LEND_ALWAYS);
    reduce_block(b, b->rank, others(b));
    receive_block_of_each(b, WEFT_FINAL);
}

static void reduce_scatter(struct weft_builder *b) {
    send_each_its_block(b, WEFT_LEND_ALWAYS);
    reduce_block(b, b->rank, nobody);
}

static void all_gather(struct weft_builder *b) {
    keep_block(b, b->rank, others(b));
    receive_block_of_each(b, WEFT_RAW);
}

static void broadcast(struct weft_builder *b) {
    b->schedule->blocks = 1;
    if (b->rank == b->root)
        keep_block(b, 0, others(b));
    else
        STEP(b, .sources = {peers(one(b->root))}, .destinations = {output(one(0))});
}

static void send_to_root(struct weft_builder *b, int block) {
    STEP(b, .sources = {input(one(block))}, .destinations = {peers(one(b->root))},
         .lending = WEFT_LEND_ALWAYS);
}

static void reduce(struct weft_builder *b) {
    b->schedule->blocks = 1;
    if (b->rank == b->root)
        reduce_block(b, 0, nobody);
    else
        send_to_root(b, 0);
}

/* Block i is summed by the i-th rank after the root. */
static void send_to_summers(struct weft_builder *b, int first, int count) {
    STEP(b, .sources = {input(moving(first, 1))}, .destinations = {peers(moving(b->root + 1 + first, 1))},
         .lending = WEFT_LEND_ALWAYS);
    weft_repeat(b, 1, count);
}

/* The root sums no block, so that it too sends and receives the buffer only once. */
static void reduce_two_shot(struct weft_builder *b) {
    int blocks = b->schedule->blocks = b->nranks - 1, own = weft_wrap(b->rank - b->root - 1, b->nranks);
    if (b->rank == b->root) {
        send_to_summers(b, 0, blocks);
        weft_add_lane(b);
        STEP(b, .sources = {as(WEFT_FINAL, peers(moving(b->root + 1, 1)))},
             .destinations = {output(moving(0, 1))}, .result = WEFT_FINAL);
        weft_repeat(b, 1, blocks);
        return;
    }
    send_to_summers(b, own + 1, blocks - 1 - own);
    send_to_summers(b, 0, own);
    weft_add_lane(b);
    STEP(b, .sources = {from_lower_ranks(b), input(one(own)), from_higher_ranks(b)},
         .destinations = {peers(one(b->root))}, .result = WEFT_FINAL);
}

static void gather(struct weft_builder *b) {
    if (b->rank != b->root) {
        send_to_root(b, b->rank);
        return;
    }
    keep_block(b, b->rank, nobody);
    receive_block_of_each(b, WEFT_RAW);
}

static void scatter(struct weft_builder *b) {
    if (b->rank != b->root) {
        STEP(b, .sources = {peers(one(b->root))}, .destinations = {output(one(b->rank))});
        return;
    }
    send_each_its_block(b, WEFT_LEND_ALWAYS);
    keep_block(b, b->rank, nobody);
}

static void all_to_all(struct weft_builder *b) {
    send_each_its_block(b, WEFT_LEND_OUT_OF_PLACE);
    keep_block(b, b->rank, nobody);
    receive_block_of_each(b, WEFT_RAW);
}

static void barrier(struct weft_builder *b) {
    STEP(b, .sources = {input(one(b->rank))}, .destinations = {peers(others(b))});
    receive_block_of_each(b, WEFT_RAW);
}

static void one_shot_cost(struct weft_cost *cost, int n) {
    ROUND(cost, WEFT_TO_ALL, .messages = n - 1, .share = 1, .one_step = true);
    cost->handled = n;
    cost->fan_in = n - 1;
}

static void send_blocks_cost(struct weft_cost *cost, int n) {
    ROUND(cost, WEFT_TO_ALL, .messages = n - 1, .share = 1.0 / n, .reads = (n - 1.0) / n);
    cost->handled = 1.0 / n;
    cost->fan_in = n - 1;
}

static void reduce_scatter_cost(struct weft_cost *cost, int n) {
    send_blocks_cost(cost, n);
    cost->handled = 1;
}

static void all_gather_cost(struct weft_cost *cost, int n) {
    ROUND(cost, WEFT_TO_ALL, .form = WEFT_FINAL, .messages = n - 1, .share = 1.0 / n, .writes = (n - 1.0) / n,
          .one_step = true);
    cost->fan_in = n - 1;
}

static void two_shot_cost(struct weft_cost *cost, int n) {
    reduce_scatter_cost(cost, n);
    all_gather_cost(cost, n);
}

static void star_cost(struct weft_cost *cost, int n, double share) {
    ROUND(cost, WEFT_STAR, .messages = n - 1, .share = share);
    cost->streams = true;
    cost->fan_in = n - 1;
}

static void broadcast_cost(struct weft_cost *cost, int n) {
    star_cost(cost, n, 1);
}

static void reduce_cost(struct weft_cost *cost, int n) {
    star_cost(cost, n, 1);
    cost->handled = n;
}

/* The share that it handles is fitted: on the host it measured about twice the ring's time. */
static void reduce_two_shot_cost(struct weft_cost *cost, int n) {
    double block = 1.0 / (n - 1);
    ROUND(cost, WEFT_TO_ALL, .messages = n - 1, .share = block);
    ROUND(cost, WEFT_STAR, .form = WEFT_FINAL, .messages = n - 1, .share = block, .by_others = true);
    cost->handled = 6;
    cost->streams = true;
    cost->fan_in = n - 1;
}

static void rooted_blocks_cost(struct weft_cost *cost, int n) {
    star_cost(cost, n, 1.0 / n);
}

#define DIRECT(symbol, ...) const struct weft_algorithm weft_##symbol = {__VA_ARGS__, .ordered = always}

DIRECT(all_reduce_one_shot, "one_shot", WEFT_ALL_REDUCE, one_shot, one_shot_cost);
DIRECT(all_reduce_two_shot, "two_shot", WEFT_ALL_REDUCE, two_shot, two_shot_cost);
DIRECT(reduce_scatter_direct, "direct", WEFT_REDUCE_SCATTER, reduce_scatter, reduce_scatter_cost);
DIRECT(all_gather_direct, "direct", WEFT_ALL_GATHER, all_gather, all_gather_cost);
DIRECT(broadcast_direct, "direct", WEFT_BROADCAST, broadcast, broadcast_cost);
DIRECT(reduce_direct, "direct", WEFT_REDUCE, reduce, reduce_cost);
DIRECT(reduce_two_shot, "two_shot", WEFT_REDUCE, reduce_two_shot, reduce_two_shot_cost);
DIRECT(gather_direct, "direct", WEFT_GATHER, gather, rooted_blocks_cost);
DIRECT(scatter_direct, "direct", WEFT_SCATTER, scatter, rooted_blocks_cost);
DIRECT(all_to_all_direct, "direct", WEFT_ALL_TO_ALL, all_to_all, send_blocks_cost);
DIRECT(all_to_all_v_direct, "direct", WEFT_ALL_TO_ALL_V, all_to_all, send_blocks_cost);
DIRECT(barrier_direct, "direct", WEFT_BARRIER, barrier, send_blocks_cost);
