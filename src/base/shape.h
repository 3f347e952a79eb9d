/* A collective call without its addresses. */
#ifndef WEFT_BASE_SHAPE_H
#define WEFT_BASE_SHAPE_H

#include "base/hash.h"
#include "base/types.h"

/* What a collective is a part of, where that is one of the calls in moe.h. */
enum weft_purpose {
    WEFT_FOR_ITSELF,
    WEFT_TO_ROUTE,
    WEFT_TO_WEIGH,
    WEFT_TO_DEFER,
    WEFT_TO_DISPATCH,
    WEFT_TO_COMBINE
};

/* What all ranks must agree on, packed so that it is cheap to hash and to remember. */
struct weft_shape {
    uint8_t collective; /* enum weft_collective */
    uint8_t type, op;   /* a built-in operator */
    bool premultiplied : 1, uneven : 1;
    uint8_t purpose : 3;
    int32_t root;
    uint64_t count; /* as the caller gave it; the total of uneven blocks; 0 in uneven all-to-all */
};

static inline uint64_t weft_shape_signature(const struct weft_shape *shape) {
    uint64_t kind = shape->collective | shape->type << 8 | shape->op << 16 | shape->premultiplied << 24 |
                    shape->uneven << 25 | shape->purpose << 26;
    return weft_hash(weft_hash(0, kind << 32 | (uint32_t)shape->root), shape->count);
}

/* Whether its slices are tiles of tokens, and not runs of its blocks. */
static inline bool weft_moves_rows(const struct weft_shape *shape) {
    return shape->purpose == WEFT_TO_DISPATCH || shape->purpose == WEFT_TO_COMBINE;
}

/* Such as "all_reduce", "all_gather_v" or "moe_dispatch". The text is static. */
const char *weft_shape_name(const struct weft_shape *shape);

/* Such as "all_reduce(count 8, float32, sum)". It takes any bits, as a peer or a file may give. */
void weft_shape_describe(const struct weft_shape *shape, uint64_t signature, char *text, size_t bytes);

#endif
