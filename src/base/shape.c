#include "base/shape.h"

#include <inttypes.h>
#include <stdio.h>

const char *weft_shape_name(const struct weft_shape *shape) {
    static const char *const of_parts[] = {[WEFT_TO_ROUTE] = "moe_route",
                                           [WEFT_TO_WEIGH] = "moe_combine",
                                           [WEFT_TO_DEFER] = "all_to_all_v_deferred",
                                           [WEFT_TO_DISPATCH] = "moe_dispatch",
                                           [WEFT_TO_COMBINE] = "moe_combine"};
    if (shape->purpose) return of_parts[shape->purpose];
    if (shape->uneven && shape->collective == WEFT_ALL_GATHER) return "all_gather_v";
    if (shape->uneven && shape->collective == WEFT_REDUCE_SCATTER) return "reduce_scatter_v";
    return weft_collective_name(shape->collective);
}

/* The hash tells apart what a shape does not hold, such as the number of experts. */
static void describe_part(const struct weft_shape *shape, uint64_t signature, char *text, size_t bytes) {
    static const char *const counted[] = {[WEFT_TO_ROUTE] = "choices",
                                          [WEFT_TO_WEIGH] = "weights",
                                          [WEFT_TO_DEFER] = "counts",
                                          [WEFT_TO_DISPATCH] = "hidden",
                                          [WEFT_TO_COMBINE] = "hidden"};
    char count[48] = "";
    if (shape->collective != WEFT_ALL_TO_ALL_V)
        snprintf(count, sizeof count, "%s %" PRIu64 ", ", counted[shape->purpose], shape->count);
    snprintf(text, bytes, "%s(%s%s, hash %04x)", weft_shape_name(shape), count, weft_type_name(shape->type),
             (uint16_t)signature);
}

static void describe_whole(const struct weft_shape *shape, uint64_t signature, char *text, size_t bytes) {
    enum weft_collective collective = shape->collective;
    char counts[64] = "", op[16] = "", root[24] = "";
    if (shape->uneven && collective != WEFT_ALL_TO_ALL_V)
        snprintf(counts, sizeof counts, "counts of %" PRIu64 " in all, hash %04x, ", shape->count,
                 (uint16_t)signature);
    if (!shape->uneven) snprintf(counts, sizeof counts, "count %" PRIu64 ", ", shape->count);
    if (weft_collective_reduces(collective))
        snprintf(op, sizeof op, ", %s",
                 weft_op_name(shape->premultiplied ? WEFT_FIRST_CREATED_OP : shape->op));
    if (weft_collective_has_root(collective)) snprintf(root, sizeof root, ", root %d", shape->root);
    snprintf(text, bytes, "%s(%s%s%s%s)", weft_shape_name(shape), counts, weft_type_name(shape->type), op,
             root);
}

void weft_shape_describe(const struct weft_shape *shape, uint64_t signature, char *text, size_t bytes) {
    if (shape->collective >= WEFT_COLLECTIVES || shape->type >= WEFT_TYPES || shape->op >= WEFT_OPS ||
        shape->purpose > WEFT_TO_COMBINE)
        snprintf(text, bytes, "unknown()");
    else if (shape->collective == WEFT_BARRIER)
        snprintf(text, bytes, "barrier()");
    else
        (shape->purpose ? describe_part : describe_whole)(shape, signature, text, bytes);
}
