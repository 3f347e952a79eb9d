/* Rounds at distances 1, 2, 4, ...: Bruck's all-to-all and all-gather, the all-gather run backwards as a
 * reduce-scatter, and the dissemination barrier. */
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

/* How many blocks cross this distance. */
static int count_crossing(int distance, int n) {
    return distance < n - distance ? distance : n - distance;
}

/* Before each round, a rank has as many blocks as the distance, from its own onward. */
static void all_gather(struct weft_builder *b) {
    b->schedule->widest_message = b->nranks / 2;
    STEP(b, .sources = {input(one(b->rank))},
         .destinations = {output(one(b->rank)), peers(one(b->rank - 1))});
    for (int distance = 1; distance < b->nranks; distance *= 2) {
        int count = count_crossing(distance, b->nranks);
        if (distance > 1)
            STEP(b, .sources = {output(range(b->rank, count))},
                 .destinations = {peers(one(b->rank - distance))});
        STEP(b, .sources = {peers(one(b->rank + distance))},
             .destinations = {output(range(b->rank + distance, count))});
    }
}

/* Scratch block i sums the block that is i places on. */
static void reduce_scatter(struct weft_builder *b) {
    int far = floor_power_of_two(b->nranks - 1), count = b->nranks - far;
    b->schedule->scratch_blocks = far;
    b->schedule->widest_message = b->nranks / 2;
    b->schedule->sends_partials = far > 1;
    STEP(b, .sources = {input(range(b->rank + far, count))}, .destinations = {peers(one(b->rank + far))});
    /* In pieces no wider than a message, since a hierarchical algorithm sends what is read here. */
    for (int first = count, piece = 0; first < far; first += piece) {
        piece = far - first < b->nranks / 2 ? far - first : b->nranks / 2;
        STEP(b, .sources = {input(range(b->rank + first, piece))},
             .destinations = {scratch(range(first, piece))}, .result = WEFT_PARTIAL);
    }
    STEP(b, .sources = {input(range(b->rank, count)), peers(one(b->rank - far))},
         .destinations = {far > 1 ? scratch(range(0, count)) : output(one(b->rank))},
         .result = far > 1 ? WEFT_PARTIAL : WEFT_FINAL);
    for (int distance = far / 2; distance > 0; distance /= 2) {
        struct weft_operand kept = as(WEFT_PARTIAL, scratch(range(0, distance)));
        STEP(b, .sources = {as(WEFT_PARTIAL, scratch(range(distance, distance)))},
             .destinations = {peers(one(b->rank + distance))}, .result = WEFT_PARTIAL,
             .blocks = range(b->rank + distance, distance));
        STEP(b, .sources = {kept, as(WEFT_PARTIAL, peers(one(b->rank - distance)))},
             .destinations = {distance > 1 ? kept : output(one(b->rank))},
             .result = distance > 1 ? WEFT_PARTIAL : WEFT_FINAL, .blocks = range(b->rank, distance));
    }
}

static void all_to_all_cost(struct weft_cost *cost, int n) {
    for (int bit = 1; bit < n; bit *= 2)
        ROUND(cost, WEFT_TO_SHIFTED, .distance = bit, .share = (double)having_bit(bit, n).count / n);
    cost->handled = 2;
}

static void all_gather_cost(struct weft_cost *cost, int n) {
    for (int distance = 1; distance < n; distance *= 2)
        ROUND(cost, WEFT_TO_SHIFTED, .distance = distance, .share = (double)count_crossing(distance, n) / n,
              .writes = (distance > 1 ? distance / 2.0 : 1) / n);
}

static void reduce_scatter_cost(struct weft_cost *cost, int n) {
    int far = floor_power_of_two(n - 1);
    ROUND(cost, WEFT_TO_SHIFTED, .distance = far, .share = (double)(n - far) / n, .reads = (double)far / n);
    for (int distance = far / 2; distance > 0; distance /= 2)
        ROUND(cost, WEFT_TO_SHIFTED, .distance = distance, .form = WEFT_PARTIAL,
              .share = (double)distance / n);
    cost->handled = 2 * (n - 1.0) / n;
}

#define TREE(symbol, collective)                                                                   \
    const struct weft_algorithm weft_##symbol##_tree = {"tree", collective, symbol, symbol##_cost, \
                                                        .most_ranks = WEFT_MOST_PACKED_BLOCKS}

TREE(all_to_all, WEFT_ALL_TO_ALL);
TREE(all_gather, WEFT_ALL_GATHER);
TREE(reduce_scatter, WEFT_REDUCE_SCATTER);
const struct weft_algorithm weft_barrier_tree = {"tree", WEFT_BARRIER, .build = barrier,
                                                 .cost = all_to_all_cost};
