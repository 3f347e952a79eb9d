/* Rounds at distances 1, 2, 4, ...: Bruck's all-to-all, and the dissemination barrier. */
#include "plan/registry.h"

/* The numbers below n that have this bit. */
static struct weft_set having_bit(int bit, int n) {
    int rest = n % (2 * bit);
    int count = n / (2 * bit) * bit + (rest > bit ? rest - bit : 0);
    return (struct weft_set){.first = bit, .count = count, .run = bit, .stride = 2 * bit};
}

/* Scratch block d has d ranks to travel, and makes one hop for each bit of d. */
static void all_to_all(struct weft_builder *b) {
    int n = b->nranks;
    b->schedule->scratch_blocks = n;
    b->schedule->widest_message = n / 2;
    STEP(b, .sources = {input(range(b->rank, n))}, .destinations = {scratch(range(0, n))});
    for (int bit = 1; bit < n; bit *= 2) {
        struct weft_set hopping = having_bit(bit, n);
        STEP(b, .sources = {scratch(hopping)}, .destinations = {peers(one(b->rank + bit))},
             .blocks = hopping);
        STEP(b, .sources = {peers(one(b->rank - bit))}, .destinations = {scratch(hopping)},
             .blocks = hopping);
    }
    STEP(b, .sources = {scratch(range(0, n))}, .destinations = {output(every(b->rank, n, -1))});
}

static void barrier(struct weft_builder *b) {
    for (int distance = 1; distance < b->nranks; distance *= 2) {
        STEP(b, .sources = {input(one(b->rank))}, .destinations = {peers(one(b->rank + distance))});
        STEP(b, .sources = {peers(one(b->rank - distance))},
             .destinations = {output(one(b->rank - distance))});
    }
}

static struct weft_cost cost(int n) {
    double rounds = ceil_log2(n);
    return (struct weft_cost){
        .rounds = rounds, .messages = rounds, .sent = rounds / 2, .handled = 2 + rounds / 2};
}

const struct weft_algorithm weft_all_to_all_tree = {"tree", WEFT_ALL_TO_ALL, all_to_all, cost,
                                                    .most_ranks = WEFT_MOST_PACKED_BLOCKS};
const struct weft_algorithm weft_barrier_tree = {"tree", WEFT_BARRIER, .build = barrier, .cost = cost};
