/* Where the data of a dispatch or a combine is, for one move.
 *
 * Their slices are tiles: some columns of some of one rank's tokens. A message holds only those tokens of a
 * tile that have to go its way, and is left out if there is none, except in the first tile. */
#ifndef WEFT_KERNELS_ROUTING_TILES_H
#define WEFT_KERNELS_ROUTING_TILES_H

#include "kernels/routing/routing.h"

enum { WEFT_TILE_ENTRIES = 512 };

struct weft_tile {
    const struct weft_cargo *cargo;
    const int32_t *entries;
    uint32_t first_entry, first_token, tokens, top_k;
    uint64_t first_column;
    uint32_t columns;
    bool is_own, is_first;
};

/* A dispatch copies each token to its terms, and a combine sums the terms into the token. NULL is none. */
struct weft_tile_places {
    char
        *tokens[WEFT_TILE_ENTRIES]; /* in the caller's buffer, or in a message from or to their rank's side */
    char *terms[WEFT_TILE_ENTRIES]; /* by entry: a row, or in a message to or from the experts' side */
};

WEFT_ANYWHERE struct weft_complaint weft_check_table(const struct weft_routing *routing) {
    const struct weft_table_head *head = routing->table.head;
    if (head->stamp != routing->table.stamp) return weft_complaint_of(WEFT_BAD_TABLE, 0, 0, 0);
    if (head->rows <= routing->shipment.capacity) return weft_no_complaint();
    return weft_complaint_of(WEFT_CAPACITY_EXCEEDED, (int64_t)head->rows, routing->shipment.capacity, 0);
}

WEFT_ANYWHERE struct weft_tile weft_tile_of(const struct weft_routing *routing, uint32_t source,
                                            uint64_t number) {
    const struct weft_table *table = &routing->table;
    const struct weft_cargo *cargo = routing->shipment.cargoes;
    struct weft_tile tile;
    tile.is_own = source == table->rank;
    tile.is_first = number == 0;
    if (number >= cargo->tiles) number -= cargo++->tiles;
    tile.cargo = cargo;
    tile.top_k = table->top_k;
    tile.first_token = (uint32_t)(number / cargo->tiles_across) * cargo->tile_tokens;
    tile.first_column = number % cargo->tiles_across * cargo->tile_columns;
    tile.first_entry = (source * table->most_tokens + tile.first_token) * table->top_k;
    tile.entries = table->entries + tile.first_entry;
    uint64_t tokens = table->most_tokens - tile.first_token, columns = cargo->columns - tile.first_column;
    tile.tokens = tokens < cargo->tile_tokens ? (uint32_t)tokens : cargo->tile_tokens;
    tile.columns = columns < cargo->tile_columns ? (uint32_t)columns : cargo->tile_columns;
    return tile;
}

WEFT_ANYWHERE char *weft_line_of(const struct weft_tile *tile, char *array, uint32_t line) {
    return array + (line * tile->cargo->columns + tile->first_column) * tile->cargo->width;
}

/* Sets the places in this rank's buffers, and clears the rest. Returns whether it has seen any work. */
WEFT_ANYWHERE bool weft_place_lines(const struct weft_routing *routing, const struct weft_tile *tile,
                                    struct weft_tile_places *places, uint32_t first, uint32_t stride) {
    const struct weft_shipment *shipment = &routing->shipment;
    bool has_work = tile->is_first;
    bool notes_origins = shipment->origins && tile->cargo == shipment->cargoes && tile->first_column == 0;
    for (uint32_t i = first; i < tile->tokens; i += stride) {
        bool is_here = tile->is_own && tile->first_token + i < routing->table.tokens;
        places->tokens[i] = is_here ? weft_line_of(tile, tile->cargo->tokens, tile->first_token + i) : NULL;
        has_work |= is_here;
    }
    for (uint32_t i = first; i < tile->tokens * tile->top_k; i += stride) {
        uint32_t row = (uint32_t)tile->entries[i];
        places->terms[i] = row < shipment->capacity ? weft_line_of(tile, tile->cargo->rows, row) : NULL;
        if (notes_origins && row < shipment->capacity)
            shipment->origins[row] = (int32_t)(tile->first_entry + i);
        has_work |= tile->entries[i] != WEFT_NO_ENTRY;
    }
    return has_work;
}

/* The peer on the side of the tokens' rank carries every token that has an entry here. One on the experts'
 * side carries those whose entries name it, each once, as the term of the first such entry.
 *
 * Returns the length of the peer's message. With a `message`, it also sets the places in that. */
WEFT_ANYWHERE uint32_t weft_place_message(const struct weft_tile *tile, int32_t peer, bool is_on_experts_side,
                                          char *message, struct weft_tile_places *places) {
    uint32_t bytes = 0;
    for (uint32_t token = 0; token < tile->tokens; token++) {
        uint32_t i = token * tile->top_k, end = i + tile->top_k;
        while (i < end && (is_on_experts_side ? tile->entries[i] != weft_entry_for_peer(peer)
                                              : tile->entries[i] == WEFT_NO_ENTRY))
            i++;
        if (i == end) continue;
        if (message) *(is_on_experts_side ? &places->terms[i] : &places->tokens[token]) = message + bytes;
        bytes += tile->columns * tile->cargo->width_in_messages;
    }
    return bytes;
}

#endif
