/* The arguments of a call whose messages depend on data. Both C and CUDA read this. */
#ifndef WEFT_KERNELS_ROUTING_ROUTING_H
#define WEFT_KERNELS_ROUTING_ROUTING_H

#include "kernels/routing/complaint.h"
#include "plan/schedule.h"

/* ---- The table. Each rank has all ranks' choices, so both ends of a message know what it holds. ---- */

struct weft_table_head {
    uint64_t stamp;  /* the handle's, once a route has written the table */
    uint64_t digest; /* of all choices. Messages are signed with it. */
    uint64_t rows;
};

/* An entry is first an expert, and then what this rank does for that choice: it has a row, from 0, or
 * nothing, or it passes the token on. */
enum { WEFT_NO_ENTRY = -1 };

WEFT_ANYWHERE int32_t weft_entry_for_peer(int32_t peer) {
    return WEFT_NO_ENTRY - 1 - peer;
}

/* Where the parts of a caller's table are. */
struct weft_table {
    struct weft_table_head *head;
    struct weft_way *ways; /* by rank */
    char *weights;         /* of the combine in hand, for each entry */
    int32_t *entries;      /* by rank, token and slot */
    uint32_t *tallies;     /* by expert of this rank's, and run of entries */
    uint64_t stamp;
    uint32_t rank, nranks, experts, own_experts, top_k, tokens, most_tokens, runs;
};

/* ---- The calls ---- */

struct weft_choices {
    const void *experts;
    bool are_wide; /* 64 bits, not 32 */
    const struct weft_way *ways;
    int64_t *counts;
};

struct weft_weights {
    const void *given; /* or NULL */
    bool are_wide;     /* doubles, not floats */
};

/* An array with a line for each token, and its counterpart with one for each row. */
struct weft_cargo {
    char *tokens, *rows;
    uint64_t columns;
    uint32_t width, width_in_messages; /* of a column */

    /* The executor cuts it into tiles, each of which fits a message. */
    uint32_t tile_tokens, tile_columns;
    uint64_t tiles_across, tiles;
};

struct weft_shipment {
    struct weft_cargo cargoes[2]; /* the second has the scales, or no columns */
    uint32_t capacity;
    int32_t *origins; /* or NULL */
    bool combines;
};

struct weft_deferred_counts {
    const int64_t *sent, *received;
    int64_t input_rows, capacity;
    uint64_t width;
    int32_t rank, nranks;
};

struct weft_routing {
    struct weft_table table;
    union {
        struct weft_choices choices;
        struct weft_weights weights;
        struct weft_shipment shipment;
        struct weft_deferred_counts deferred; /* which has no table */
    };
};

#endif
