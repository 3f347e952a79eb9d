/* All-reduce between partners that differ in one bit, lowest bit first. `doubling` trades whole buffers, in
 * log n rounds. `halving` trades half as much each round and then doubles back, in twice as many.
 *
 * The cube's size is a power of two. Each rank beyond that folds into its even neighbour first. */
#include "plan/registry.h"

struct cube {
    int size, folded; /* the first `folded` corners stand for two ranks each */
    int corner;
    struct weft_set all; /* blocks */
};

static struct weft_operand partner(const struct cube *cube, int bit) {
    int corner = cube->corner ^ bit;
    return peers(one(corner < cube->folded ? 2 * corner : corner + cube->folded));
}

/* The form of a corner's data before the round for this bit. */
static enum weft_form form_at(const struct cube *cube, int corner, int bit) {
    return bit == 1 && corner >= cube->folded ? WEFT_RAW : WEFT_PARTIAL;
}

/* Sends one set of blocks, and adds the partner's share of another to this rank's. */
static void trade(struct weft_builder *b, const struct cube *cube, int bit, struct weft_set given,
                  struct weft_set kept) {
    enum weft_form form = form_at(cube, cube->corner, bit);
    struct weft_operand (*home)(struct weft_set) = form == WEFT_RAW ? input : scratch;
    bool last = 2 * bit == cube->size;
    STEP(b, .sources = {as(form, home(given))}, .destinations = {partner(cube, bit)}, .result = form,
         .blocks = given);
    STEP(b, .sources = {as(form, home(kept)), as(form_at(cube, cube->corner ^ bit, bit), partner(cube, bit))},
         .destinations = {last ? output(kept) : scratch(kept)}, .result = last ? WEFT_FINAL : WEFT_PARTIAL,
         .blocks = kept);
}

static void send_result(struct weft_builder *b, struct weft_set blocks, struct weft_operand peer) {
    STEP(b, .sources = {as(WEFT_FINAL, output(blocks))}, .destinations = {peer}, .result = WEFT_FINAL);
}

static void receive_result(struct weft_builder *b, struct weft_set blocks, struct weft_operand peer) {
    STEP(b, .sources = {as(WEFT_FINAL, peer)}, .destinations = {output(blocks)}, .result = WEFT_FINAL);
}

static void build(struct weft_builder *b, int blocks,
                  void (*rounds)(struct weft_builder *, const struct cube *)) {
    struct cube cube = {.size = floor_power_of_two(b->nranks), .all = range(0, blocks)};
    cube.folded = b->nranks - cube.size;
    bool paired = b->rank < 2 * cube.folded;
    cube.corner = paired ? b->rank / 2 : b->rank - cube.folded;
    b->schedule->blocks = b->schedule->scratch_blocks = blocks;
    b->schedule->widest_message = cube.folded || blocks == 1 ? blocks : blocks / 2;
    b->schedule->sends_partials = b->nranks > 2;

    struct weft_operand neighbour = peers(one(b->rank ^ 1));
    if (paired && b->rank % 2) {
        STEP(b, .sources = {input(cube.all)}, .destinations = {neighbour});
        receive_result(b, cube.all, neighbour);
        return;
    }
    if (paired)
        STEP(b, .sources = {input(cube.all), neighbour}, .destinations = {scratch(cube.all)},
             .result = WEFT_PARTIAL);
    rounds(b, &cube);
    if (paired) send_result(b, cube.all, neighbour);
}

static void doubling_rounds(struct weft_builder *b, const struct cube *cube) {
    for (int bit = 1; bit < cube->size; bit *= 2) trade(b, cube, bit, cube->all, cube->all);
}

/* The blocks whose numbers match a corner's up to and including this bit. */
static struct weft_set share_of(const struct cube *cube, int corner, int bit) {
    return every(corner % (2 * bit), cube->size / (2 * bit), 2 * bit);
}

static void halving_rounds(struct weft_builder *b, const struct cube *cube) {
    for (int bit = 1; bit < cube->size; bit *= 2)
        trade(b, cube, bit, share_of(cube, cube->corner ^ bit, bit), share_of(cube, cube->corner, bit));
    for (int bit = cube->size / 2; bit > 0; bit /= 2) {
        send_result(b, share_of(cube, cube->corner, bit), partner(cube, bit));
        receive_result(b, share_of(cube, cube->corner ^ bit, bit), partner(cube, bit));
    }
}

static void doubling(struct weft_builder *b) {
    build(b, 1, doubling_rounds);
}

static void halving(struct weft_builder *b) {
    build(b, floor_power_of_two(b->nranks), halving_rounds);
}

static bool nothing_folds(int nranks) {
    return floor_power_of_two(nranks) == nranks;
}

static void fold_cost(struct weft_cost *cost, int n, enum weft_form form) {
    if (nothing_folds(n)) return;
    ROUND(cost, WEFT_TO_PARTNER, .distance = 1, .form = form, .share = 1, .one_way = true);
    cost->handled += 1;
}

/* Folding spreads the corners apart. */
static struct weft_round trade_round(int n, int bit, double share) {
    return (struct weft_round){WEFT_TO_PARTNER, .distance = nothing_folds(n) ? bit : 2 * bit, .share = share,
                               .form = bit == 1 && nothing_folds(n) ? WEFT_RAW : WEFT_PARTIAL};
}

static void doubling_cost(struct weft_cost *cost, int n) {
    fold_cost(cost, n, WEFT_RAW);
    for (int bit = 1; 2 * bit <= n; bit *= 2) {
        weft_add_round(cost, trade_round(n, bit, 1));
        cost->handled += 2;
    }
    fold_cost(cost, n, WEFT_FINAL);
}

static void halving_cost(struct weft_cost *cost, int n) {
    fold_cost(cost, n, WEFT_RAW);
    for (int bit = 1; 2 * bit <= n; bit *= 2) {
        struct weft_round round = trade_round(n, bit, 0.5 / bit);
        round.reads = bit == 1 && nothing_folds(n) ? round.share : 0;
        weft_add_round(cost, round);
        cost->handled += 2 * round.share;
    }
    for (int bit = floor_power_of_two(n) / 2; bit > 0; bit /= 2) {
        struct weft_round round = trade_round(n, bit, 0.5 / bit);
        round.form = WEFT_FINAL;
        round.writes = 4 * bit > n ? round.share : round.share / 2;
        weft_add_round(cost, round);
    }
    fold_cost(cost, n, WEFT_FINAL);
}

const struct weft_algorithm weft_all_reduce_doubling = {
    "doubling", WEFT_ALL_REDUCE, doubling, doubling_cost, .ordered = nothing_folds, .rereads_input = true};
const struct weft_algorithm weft_all_reduce_halving = {
    "halving", WEFT_ALL_REDUCE, halving, halving_cost, nothing_folds, .most_ranks = WEFT_MOST_PACKED_BLOCKS};
