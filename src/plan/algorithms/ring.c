/* Each rank sends only to the next: the least data on any link, in as many rounds as there are ranks. */
#include "plan/registry.h"

static struct weft_operand from_previous(const struct weft_builder *b, enum weft_form form) {
    return as(form, peers(one(b->rank - 1)));
}

static struct weft_operand to_next_if(const struct weft_builder *b, bool wanted) {
    return peers(one_if(wanted, b->rank + 1));
}

static void add_and_pass_on(struct weft_builder *b, enum weft_form form, struct weft_set block) {
    STEP(b, .sources = {from_previous(b, form), input(block)}, .destinations = {to_next_if(b, true)},
         .result = WEFT_PARTIAL);
}

/* Block r starts at rank r + 1 and goes once around. */
static void reduce_around(struct weft_builder *b, bool pass_result_on) {
    int n = b->nranks;
    b->schedule->sends_partials = n > 2;
    STEP(b, .sources = {input(one(b->rank - 1))}, .destinations = {to_next_if(b, true)},
         .lending = WEFT_LEND_ALWAYS);
    if (n > 2) add_and_pass_on(b, WEFT_RAW, one(b->rank - 2));
    add_and_pass_on(b, WEFT_PARTIAL, moving(b->rank - 3, -1));
    weft_repeat(b, 1, n - 3);
    STEP(b, .sources = {from_previous(b, n > 2 ? WEFT_PARTIAL : WEFT_RAW), input(one(b->rank))},
         .destinations = {output(one(b->rank)), to_next_if(b, pass_result_on)}, .result = WEFT_FINAL,
         .lending = WEFT_LEND_ALWAYS);
}

static void spread_around(struct weft_builder *b, enum weft_form form) {
    STEP(b, .sources = {from_previous(b, form)},
         .destinations = {output(moving(b->rank - 1, -1)), to_next_if(b, true)}, .result = form,
         .lending = WEFT_LEND_ALWAYS);
    weft_repeat(b, 1, b->nranks - 2);
    STEP(b, .sources = {from_previous(b, form)}, .destinations = {output(one(b->rank + 1))}, .result = form);
}

static void all_reduce(struct weft_builder *b) {
    reduce_around(b, true);
    spread_around(b, WEFT_FINAL);
}

static void reduce_scatter(struct weft_builder *b) {
    reduce_around(b, false);
}

static void all_gather(struct weft_builder *b) {
    STEP(b, .sources = {input(one(b->rank))}, .destinations = {output(one(b->rank)), to_next_if(b, true)},
         .lending = WEFT_LEND_ALWAYS);
    spread_around(b, WEFT_RAW);
}

static void broadcast(struct weft_builder *b) {
    int place = weft_wrap(b->rank - b->root, b->nranks);
    b->schedule->blocks = 1;
    STEP(b, .sources = {place == 0 ? input(one(0)) : from_previous(b, WEFT_RAW)},
         .destinations = {output(one(0)), to_next_if(b, place + 1 < b->nranks)}, .lending = WEFT_LEND_ALWAYS);
}

static void reduce(struct weft_builder *b) {
    int place = weft_wrap(b->rank - b->root - 1, b->nranks);
    enum weft_form form = place == 1 ? WEFT_RAW : WEFT_PARTIAL;
    b->schedule->blocks = 1;
    b->schedule->sends_partials = b->nranks > 2;
    if (place == 0)
        STEP(b, .sources = {input(one(0))}, .destinations = {to_next_if(b, true)},
             .lending = WEFT_LEND_ALWAYS);
    else if (b->rank != b->root)
        add_and_pass_on(b, form, one(0));
    else
        STEP(b, .sources = {from_previous(b, form), input(one(0))}, .destinations = {output(one(0))},
             .result = WEFT_FINAL);
}

static void reduce_scatter_cost(struct weft_cost *cost, int n) {
    ROUND(cost, WEFT_TO_NEXT, .form = n > 2 ? WEFT_PARTIAL : WEFT_RAW, .times = n - 1, .share = 1.0 / n,
          .reads = 1.0 / n);
    cost->handled = 2 * (n - 1.0) / n;
}

static void all_gather_cost(struct weft_cost *cost, int n) {
    ROUND(cost, WEFT_TO_NEXT, .form = WEFT_FINAL, .times = n - 1, .share = 1.0 / n, .writes = 1.0 / n);
}

static void all_reduce_cost(struct weft_cost *cost, int n) {
    reduce_scatter_cost(cost, n);
    all_gather_cost(cost, n);
}

static void chain_cost(struct weft_cost *cost, int n, enum weft_form form) {
    ROUND(cost, WEFT_TO_NEXT, .form = form, .share = 1);
    if (n > 2) ROUND(cost, WEFT_TO_NEXT, .form = form, .times = n - 2, .share = 1, .by_others = true);
    cost->streams = true;
}

static void broadcast_cost(struct weft_cost *cost, int n) {
    chain_cost(cost, n, WEFT_RAW);
}

static void reduce_cost(struct weft_cost *cost, int n) {
    chain_cost(cost, n, n > 2 ? WEFT_PARTIAL : WEFT_RAW);
    cost->handled = 2;
}

#define RING(symbol, collective) \
    const struct weft_algorithm weft_##symbol##_ring = {"ring", collective, symbol, .cost = symbol##_cost}

RING(all_reduce, WEFT_ALL_REDUCE);
RING(reduce_scatter, WEFT_REDUCE_SCATTER);
RING(all_gather, WEFT_ALL_GATHER);
RING(broadcast, WEFT_BROADCAST);
RING(reduce, WEFT_REDUCE);
