/* What the two of a pair say about a transfer. The owner checks all of an order before any byte moves.
 *
 *     a write                               a read
 *     order, with an offer  ->              order  ->
 *         <-  answer, with the way              <-  answer, with an offer
 *     data  ->                              way  ->
 *                                               <-  data
 *                                           receipt  ->
 *         <-  receipt                           <-  receipt
 *
 * The owner queues the notification just before its receipt. An answer that refuses ends the dialogue. */
#include "agent/pair.h"

#include "base/hash.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

enum word { ORDER, ANSWER, WAY, RECEIPT };

enum refusal { NONE, STALE, FORBIDDEN, OUT_OF_RANGE, NO_ROOM };

struct answer {
    uint64_t refusal;
    uint64_t window_bytes;
    struct weft_offer offer;
    struct weft_pair_way way;
};

/* ---- Words ---- */

static struct weft_header next_part(const struct weft_pair *pair, enum word word, size_t left) {
    return (struct weft_header){weft_hash(pair->serial, word),
                                left < WEFT_SMALL_BYTES ? left : WEFT_SMALL_BYTES};
}

static bool say(struct weft_pair *pair, enum word word, const void *data, size_t bytes) {
    for (size_t said = 0; said < bytes;) {
        struct weft_header part = next_part(pair, word, bytes - said);
        for (struct weft_lull lull = {0}; !weft_channel_has_room(pair->words, part.bytes);)
            if (!weft_pair_wait(pair, &lull)) return false;
        void *message = weft_channel_claim(pair->words, part.bytes, false);
        if (!message) return false;
        memcpy(message, (const char *)data + said, part.bytes);
        weft_channel_post(pair->words, part);
        said += part.bytes;
    }
    weft_mesh_wake_peers(&pair->mesh);
    return true;
}

static bool hear(struct weft_pair *pair, enum word word, void *data, size_t bytes) {
    for (size_t heard = 0; heard < bytes;) {
        struct weft_header part = next_part(pair, word, bytes - heard);
        const void *message = weft_pair_await(pair, pair->words, part);
        if (!message) return false;
        memcpy((char *)data + heard, message, part.bytes);
        weft_channel_release(pair->words);
        heard += part.bytes;
    }
    return true;
}

static bool say_receipt(struct weft_pair *pair) {
    return say(pair, RECEIPT, "", 1);
}

static bool hear_receipt(struct weft_pair *pair) {
    return hear(pair, RECEIPT, &(char){0}, 1);
}

/* ---- Both sides ---- */

static uint64_t proof_for(struct weft_key key, uint64_t caller, uint64_t serial) {
    return weft_proof(key, WEFT_FOR_WINDOW, caller, serial);
}

static struct weft_pair_cargo cargo_of(const struct weft_order *order) {
    struct weft_pair_cargo cargo = {order->extents, .count = order->nextents};
    for (size_t i = 0; i < cargo.count; i++) cargo.bytes += order->extents[i].bytes;
    return cargo;
}

static bool send_cargo(struct weft_pair *pair, struct weft_pair_cargo *cargo, const struct weft_offer *offer,
                       struct weft_pair_way chosen) {
    return weft_way_accept(pair, cargo, offer, chosen) && weft_carry_send(pair, cargo) &&
           hear_receipt(pair) && weft_carry_settle(pair);
}

/* ---- The caller ---- */

static bool await_stream(struct weft_pair *pair, void *mark) {
    bool is_passed = !mark;
    for (struct weft_lull lull = {.awaited = WEFT_AWAITS_STREAM}; !is_passed;) {
        weft_status_t status = weft_mark_test(mark, &is_passed);
        if (status != WEFT_OK) return weft_pair_fail(pair, status);
        if (!is_passed && !weft_pair_wait(pair, &lull)) return false;
    }
    return true;
}

static weft_status_t explain(const struct answer *answer, const struct weft_order *order) {
    switch (answer->refusal) {
    case STALE:
        return weft_fail(WEFT_INVALID_ARGUMENT, "the descriptor is stale: its window has been deregistered");
    case FORBIDDEN:
        return weft_fail(WEFT_INVALID_ARGUMENT, "the window was registered without %s",
                         order->reads ? "WEFT_PEERS_READ" : "WEFT_PEERS_WRITE");
    case OUT_OF_RANGE:
        return weft_fail(WEFT_INVALID_ARGUMENT, "a piece lies outside the peer's window of %" PRIu64 " bytes",
                         answer->window_bytes);
    default:
        return weft_fail(WEFT_INVALID_USAGE,
                         "the peer has no room for another notification: it must receive some of its %d",
                         WEFT_MOST_NOTIFICATIONS);
    }
}

static bool converse(struct weft_pair *pair, struct weft_order *order, weft_status_t *status) {
    struct weft_pair_cargo cargo = cargo_of(order);
    struct answer answer;
    if (!order->reads && !weft_way_offer(pair, &cargo, &order->offer)) return false;
    weft_pair_rouse_peer(pair);
    if (!say(pair, ORDER, order, weft_order_bytes(order)) || !hear(pair, ANSWER, &answer, sizeof answer))
        return false;
    if (answer.refusal > NO_ROOM) return weft_pair_reject(pair, "a refusal", answer.refusal);
    if (answer.refusal != NONE) return *status = explain(&answer, order), true;
    if (!order->reads) return send_cargo(pair, &cargo, &order->offer, answer.way);
    return weft_way_choose(pair, &cargo, &answer.offer) && say(pair, WAY, &cargo.way, sizeof cargo.way) &&
           weft_carry_receive(pair, &cargo) && say_receipt(pair) && hear_receipt(pair);
}

bool weft_pair_ask(struct weft_pair *pair, const struct weft_transfer *transfer, weft_status_t *status) {
    pair->window = transfer->window;
    transfer->order->proof = proof_for(transfer->key, pair->agent->caller_name, ++pair->serial);
    if (!weft_pair_is_well(pair) || !await_stream(pair, transfer->mark) ||
        !converse(pair, transfer->order, status))
        return false;
    pair->quiet_since = weft_now();
    weft_pair_leave_window(pair);
    return true;
}

/* ---- The owner ---- */

/* The head is copied before it is checked, and put back afterwards, since the peer can still write it. */
static struct weft_order *hear_order(struct weft_pair *pair, struct weft_header first) {
    struct weft_order head;
    if (first.bytes < sizeof head) return weft_pair_reject(pair, "an order's length", first.bytes), NULL;
    const void *message = weft_channel_read(pair->words, NULL);
    if (!message) return NULL;
    memcpy(&head, message, sizeof head);
    if (head.nextents > WEFT_MAX_PIECES)
        return weft_pair_reject(pair, "a count of pieces", head.nextents), NULL;
    if (head.notification_bytes > WEFT_MAX_NOTIFICATION_BYTES)
        return weft_pair_reject(pair, "a notification's length", head.notification_bytes), NULL;
    struct weft_order *order = malloc(weft_order_bytes(&head));
    if (!order) return weft_pair_fail(pair, weft_fail_memory("the pieces of a transfer")), NULL;
    if (!hear(pair, ORDER, order, weft_order_bytes(&head))) return free(order), NULL;
    *order = head;
    return order;
}

/* It sets the pair's window. Without the key, a caller learns nothing of one. */
static enum refusal judge(struct weft_pair *pair, const struct weft_order *order) {
    struct weft_key key = weft_door_pass(pair->agent->door, order->window).key;
    if (order->proof != proof_for(key, pair->peer_name, pair->serial)) return STALE;
    const struct weft_window *window = pair->window = weft_window_find(pair->agent, order->window);
    if (!window) return STALE;
    if (order->nextents > 0 && !(window->access & (order->reads ? WEFT_PEERS_READ : WEFT_PEERS_WRITE)))
        return FORBIDDEN;
    for (const struct weft_extent *each = order->extents; each < order->extents + order->nextents; each++)
        if (each->bytes == 0 || !weft_fits(order->reads ? each->from : each->to, each->bytes, window->bytes))
            return OUT_OF_RANGE;
    return NONE;
}

static bool fulfil(struct weft_pair *pair, const struct weft_order *order) {
    struct weft_pair_cargo cargo = cargo_of(order);
    struct answer answer = {.refusal = NONE};
    struct weft_pair_way chosen;
    if (order->reads)
        return weft_way_offer(pair, &cargo, &answer.offer) && say(pair, ANSWER, &answer, sizeof answer) &&
               hear(pair, WAY, &chosen, sizeof chosen) && send_cargo(pair, &cargo, &answer.offer, chosen);
    if (!weft_way_choose(pair, &cargo, &order->offer)) return false;
    answer.way = cargo.way;
    return say(pair, ANSWER, &answer, sizeof answer) && weft_carry_receive(pair, &cargo);
}

static bool answer_order(struct weft_pair *pair, const struct weft_order *order) {
    struct weft_notification *notification = NULL;
    enum refusal refusal = judge(pair, order);
    if (refusal == NONE && order->notification_bytes > 0 &&
        !(notification = weft_notification_prepare(pair->agent, order->extents + order->nextents,
                                                   order->notification_bytes)))
        refusal = NO_ROOM;
    if (refusal != NONE) {
        struct answer answer = {refusal, .window_bytes = pair->window ? pair->window->bytes : 0};
        return say(pair, ANSWER, &answer, sizeof answer);
    }
    bool is_fulfilled = fulfil(pair, order);
    weft_notification_conclude(pair->agent, notification, is_fulfilled);
    return is_fulfilled && say_receipt(pair);
}

/* After a failure the window stays held, and so does the order, which the network may still refer to. */
bool weft_pair_serve(struct weft_pair *pair, struct weft_header first) {
    pair->serial++;
    if (!weft_pair_is_well(pair) || !(pair->order = hear_order(pair, first)) ||
        !answer_order(pair, pair->order))
        return false;
    struct weft_window *window = pair->window;
    weft_pair_leave_window(pair);
    if (window) weft_window_let_go(window);
    free(pair->order);
    pair->order = NULL;
    return true;
}
