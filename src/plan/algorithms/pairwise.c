/* All-to-all as shifted pairs: in round k each rank trades with the ranks k ahead and k behind. Trading both
 * ways in one round lets it work in place, since a block is sent before its replacement arrives. */
#include "plan/registry.h"

static void send_block(struct weft_builder *b, struct weft_set peer) {
    STEP(b, .sources = {input(peer)}, .destinations = {peers(peer)}, .lending = WEFT_LEND_OUT_OF_PLACE);
}

static void receive_block(struct weft_builder *b, struct weft_set peer) {
    STEP(b, .sources = {peers(peer)}, .destinations = {output(peer)});
}

static void build(struct weft_builder *b) {
    struct weft_set ahead = moving(b->rank + 1, 1), behind = moving(b->rank - 1, -1);
    struct weft_set opposite = one(b->rank + b->nranks / 2);
    STEP(b, .sources = {input(one(b->rank))}, .destinations = {output(one(b->rank))});

    send_block(b, ahead);
    send_block(b, behind);
    receive_block(b, behind);
    receive_block(b, ahead);
    weft_repeat(b, 4, (b->nranks - 1) / 2);

    if (b->nranks % 2) return;
    send_block(b, opposite);
    receive_block(b, opposite);
}

static void cost(struct weft_cost *cost, int n) {
    int rounds = n / 2;
    ROUND(cost, WEFT_TO_SHIFTED, .distance = rounds, .times = rounds, .messages = (n - 1.0) / rounds,
          .share = 1.0 / n);
    cost->handled = 1.0 / n;
    cost->fan_in = 2;
}

const struct weft_algorithm weft_all_to_all_ring = {"ring", WEFT_ALL_TO_ALL, .build = build, .cost = cost};
const struct weft_algorithm weft_all_to_all_v_ring = {"ring", WEFT_ALL_TO_ALL_V, .build = build,
                                                      .cost = cost};
