/* One move of a dispatch or a combine, on one tile. Data goes straight between buffers and messages. */
#include "executor/host/run.h"
#include "kernels/routing/tiles.h"

#include <weft/moe.h>

/* A move in hand. Its ends are the sources and then the destinations. */
struct act {
    struct weft_run *run;
    const struct weft_routing *routing;
    const struct weft_move *move;
    int nends;
    struct weft_tile tile;
    size_t *lengths; /* of each end's message */
};

/* ---- Peers ---- */

static bool sends(const struct act *act, int end) {
    return end >= act->move->nsources;
}

static struct weft_channel *channel_at(const struct act *act, int end) {
    const struct weft_move *move = act->move;
    return (sends(act, end) ? move->destinations[end - move->nsources] : move->sources[end]).channel;
}

static size_t place_message(const struct act *act, int end, char *message, struct weft_tile_places *places) {
    return weft_place_message(&act->tile, channel_at(act, end)->peer,
                              sends(act, end) != act->routing->shipment.combines, message, places);
}

/* NULL unless the end has a message in this tile. */
static struct weft_channel *channel_in_use(const struct act *act, int end) {
    return act->lengths[end] > 0 || act->tile.is_first ? channel_at(act, end) : NULL;
}

static struct weft_header header_at(const struct act *act, int end) {
    return (struct weft_header){act->run->signature + act->routing->table.head->digest, act->lengths[end]};
}

/* Returns a peer that is not ready, or -1. It awaits every source, since that is what grants a place. */
static int find_unready(const struct act *act) {
    int unready = -1;
    for (int end = 0; end < act->nends; end++) {
        struct weft_channel *channel = channel_in_use(act, end);
        if (!channel) continue;
        struct weft_header wanted = header_at(act, end), found = wanted;
        bool is_ready = sends(act, end) ? weft_channel_has_room(channel, wanted.bytes)
                                        : weft_channel_await(channel, &wanted, NULL, &found);
        bool is_stranger = is_ready && !weft_headers_match(wanted, found);
        if (is_stranger) weft_move_report_mismatch(act->run, channel->peer, found, 0);
        if ((!is_ready || is_stranger) && unready < 0) unready = channel->peer;
    }
    return unready;
}

static bool open_messages(const struct act *act, struct weft_tile_places *places) {
    for (int end = 0; end < act->nends; end++) {
        struct weft_channel *channel = channel_in_use(act, end);
        if (!channel) continue;
        char *message = sends(act, end) ? weft_channel_claim(channel, act->lengths[end], false)
                                        : (char *)weft_channel_read(channel, NULL);
        if (!message) return false;
        place_message(act, end, message, places);
    }
    return true;
}

/* Sending comes first, because a peer waits for it. */
static void close_messages(const struct act *act) {
    for (int end = act->nends - 1; end >= 0; end--) {
        struct weft_channel *channel = channel_in_use(act, end);
        if (channel)
            sends(act, end) ? weft_channel_post(channel, header_at(act, end)) : weft_channel_release(channel);
    }
}

/* ---- The work ---- */

static void spread_token(const struct act *act, const struct weft_tile_places *places, uint32_t token,
                         bool streams) {
    const struct weft_tile *tile = &act->tile;
    const void *source = places->tokens[token];
    for (uint32_t i = token * tile->top_k; i < (token + 1) * tile->top_k; i++) {
        void *destination = places->terms[i];
        struct weft_operands operands = {
            &source, NULL, &destination, 1, 1, WEFT_RAW, streams && tile->entries[i] >= 0};
        if (destination) act->run->kernels->copy(&operands, tile->columns);
    }
}

static double weight_of(const struct act *act, uint32_t index) {
    const char *weights = act->routing->table.weights;
    uint32_t entry = act->tile.first_entry + index;
    return act->tile.cargo->width_in_messages == sizeof(double) ? ((const double *)weights)[entry]
                                                                : ((const float *)weights)[entry];
}

static void sum_token(const struct act *act, const struct weft_tile_places *places, uint32_t token) {
    const struct weft_tile *tile = &act->tile;
    const void *terms[WEFT_MOE_MOST_TOP_K];
    uint8_t forms[WEFT_MOE_MOST_TOP_K];
    double weights[WEFT_MOE_MOST_TOP_K];
    void *sum = places->tokens[token];
    struct weft_operands operands = {terms, forms, &sum, 0, 1, tile->is_own ? WEFT_FINAL : WEFT_PARTIAL,
                                     false};
    for (uint32_t i = token * tile->top_k; i < (token + 1) * tile->top_k; i++) {
        if (!places->terms[i]) continue;
        bool is_row = tile->entries[i] >= 0;
        terms[operands.nsources] = places->terms[i];
        forms[operands.nsources] = is_row ? WEFT_RAW : WEFT_PARTIAL;
        weights[operands.nsources++] = is_row ? weight_of(act, i) : 1;
    }
    struct weft_reduction reduction = {act->run->call->shape.type, WEFT_SUM, 1,
                                       tile->cargo->width_in_messages};
    act->run->kernels->weigh(&reduction, &operands, weights, tile->columns);
}

static void process(const struct act *act, const struct weft_tile_places *places) {
    bool combines = act->routing->shipment.combines;
    size_t all_rows = act->routing->table.head->rows * act->tile.cargo->columns;
    bool streams = !combines && weft_outgrows_cache(act->run->mesh->options.cluster, all_rows);
    for (uint32_t token = 0; token < act->tile.tokens; token++)
        if (places->tokens[token])
            combines ? sum_token(act, places, token) : spread_token(act, places, token, streams);
    if (streams) act->run->kernels->fence();
}

bool weft_move_try_rows(struct weft_run *run, int lane) {
    struct weft_cursor *cursor = &run->cursors[lane];
    const struct weft_move *move = cursor->move;
    const struct weft_routing *routing = run->call->routing;
    struct act act = {run,
                      routing,
                      move,
                      move->nsources + move->ndestinations,
                      weft_tile_of(routing, (uint32_t)move->block, cursor->slice),
                      run->pointers.start};
    for (int end = 0; end < act.nends; end++)
        act.lengths[end] = channel_at(&act, end) ? place_message(&act, end, NULL, NULL) : 0;
    cursor->awaited = find_unready(&act);
    if (cursor->awaited >= 0) return false;

    struct weft_tile_places places;
    if (!weft_place_lines(routing, &act.tile, &places, 0, 1)) return true;
    if (!open_messages(&act, &places)) return false;
    process(&act, &places);
    close_messages(&act);
    return true;
}
