#include "executor/routing.h"

#include "executor/cut.h"
#include "kernels/routing/tiles.h"

#include <inttypes.h>
#include <weft/moe.h>

_Static_assert(WEFT_MOE_MOST_TOP_K <= WEFT_TILE_ENTRIES, "a tile has room for a token");
_Static_assert(WEFT_MOE_DROPPED == WEFT_NO_ENTRY, "a dropped choice is an entry as it stands");

/* ---- Tiles ---- */

/* A token is split only at a multiple of this, which keeps its alignment. */
enum { COLUMN_GRAIN = 64 };

static uint32_t from_1_to(size_t most, size_t number) {
    size_t least = number < most ? number : most;
    return least > 1 ? (uint32_t)least : 1;
}

static void cut_cargo(struct weft_cargo *cargo, const struct weft_table *table, size_t message_bytes,
                      size_t copies) {
    size_t grains = message_bytes / cargo->width_in_messages / COLUMN_GRAIN,
           room = (grains > 0 ? grains : 1) * COLUMN_GRAIN,
           share = weft_divide_up(table->most_tokens, copies);
    cargo->tile_columns = from_1_to(room, cargo->columns);
    cargo->tile_tokens =
        from_1_to(from_1_to(WEFT_TILE_ENTRIES / table->top_k, share), room / cargo->tile_columns);
    cargo->tiles_across = weft_divide_up(cargo->columns, cargo->tile_columns);
    cargo->tiles = weft_divide_up(table->most_tokens, cargo->tile_tokens) * cargo->tiles_across;
}

size_t weft_cut_shipment(struct weft_routing *routing, size_t message_bytes, int copies) {
    struct weft_cargo *cargoes = routing->shipment.cargoes;
    cut_cargo(&cargoes[0], &routing->table, message_bytes, (size_t)copies);
    if (cargoes[1].columns > 0) cut_cargo(&cargoes[1], &routing->table, message_bytes, (size_t)copies);
    return cargoes[0].tiles + cargoes[1].tiles;
}

/* ---- Complaints ---- */

weft_status_t weft_hear_complaint(const struct weft_mesh_options *options, struct weft_complaint complaint) {
    int rank = options->rank;
    int64_t found = complaint.found, limit = complaint.limit;
    switch (complaint.kind) {
    case WEFT_NO_COMPLAINT: return WEFT_OK;
    case WEFT_BAD_CHOICE:
        return weft_fail(WEFT_MISMATCH,
                         "token %" PRId64 " of rank %d chooses expert %" PRId64
                         ", which is out of range: the experts are 0 to %" PRId64 ", and -1 is none",
                         complaint.where, rank, found, limit - 1);
    case WEFT_BAD_PEERS_CHOICE:
        return weft_fail(WEFT_PEER_FAILED, "%s sent rank %d malformed data: an expert cannot be %" PRId64,
                         weft_control_name(options->control, (int)complaint.where).text, rank, found);
    case WEFT_BAD_TABLE:
        return weft_fail(WEFT_MISMATCH,
                         "rank %d gives a table that weft_moe_route() has not written for this handle and "
                         "communicator",
                         rank);
    case WEFT_BAD_COUNT:
        return weft_fail(WEFT_MISMATCH, "rank %" PRId64 " gives a negative count of rows, %" PRId64,
                         complaint.where, found);
    case WEFT_INPUT_EXCEEDED:
        return weft_fail(WEFT_MISMATCH,
                         "the counts of rank %d add up to %" PRId64 " rows, but its input has only %" PRId64,
                         rank, found, limit);
    default:
        return weft_fail(WEFT_MISMATCH,
                         "rank %d gets %" PRId64 " rows, which exceeds its capacity of %" PRId64, rank, found,
                         limit);
    }
}

/* ---- Sizes ---- */

size_t weft_count_varying_bytes(const struct weft_collective_call *call) {
    if (!weft_moves_rows(&call->shape)) return call->input_bytes;
    const struct weft_cargo *cargoes = call->routing->shipment.cargoes;
    return call->routing->table.tokens *
           (cargoes[0].columns * cargoes[0].width + cargoes[1].columns * cargoes[1].width);
}
