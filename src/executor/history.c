#include "executor/history.h"

#include <inttypes.h>
#include <stdio.h>

/* The hash tells apart what a shape does not hold, such as the number of experts. */
static void describe_part(const struct weft_shape *shape, uint64_t signature, char *text, size_t bytes) {
    static const char *const openings[] = {[WEFT_TO_ROUTE] = "moe_route(choices",
                                           [WEFT_TO_WEIGH] = "moe_combine(weights",
                                           [WEFT_TO_DEFER] = "all_to_all_v_deferred(counts",
                                           [WEFT_TO_DISPATCH] = "moe_dispatch(hidden",
                                           [WEFT_TO_COMBINE] = "moe_combine(hidden"};
    const char *type = weft_type_name(shape->type);
    if (shape->collective == WEFT_ALL_TO_ALL_V)
        snprintf(text, bytes, "all_to_all_v_deferred(%s, hash %04x)", type, (uint16_t)signature);
    else
        snprintf(text, bytes, "%s %" PRIu64 ", %s, hash %04x)", openings[shape->purpose], shape->count, type,
                 (uint16_t)signature);
}

static void describe(const struct weft_shape *shape, uint64_t signature, char *text, size_t bytes) {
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
    if (collective == WEFT_BARRIER)
        snprintf(text, bytes, "barrier()");
    else
        snprintf(text, bytes, "%s%s(%s%s%s%s)", weft_collective_name(collective),
                 shape->uneven && collective != WEFT_ALL_TO_ALL_V ? "_v" : "", counts,
                 weft_type_name(shape->type), op, root);
}

void weft_history_recall(const struct weft_history *history, uint64_t number,
                         struct weft_call_record *record) {
    const struct weft_history_entry *entry = &history->entries[number % WEFT_REMEMBERED_CALLS];
    /* Acquires: the words are read between the two looks at the number. */
    if (number == 0 || atomic_load_explicit(&entry->number, memory_order_acquire) != number) return;
    uint64_t signature = atomic_load_explicit(&entry->signature, memory_order_acquire);
    uint64_t lineage = atomic_load_explicit(&entry->lineage, memory_order_acquire);
    uint64_t words[] = {atomic_load_explicit(&entry->shape[0], memory_order_acquire),
                        atomic_load_explicit(&entry->shape[1], memory_order_acquire)};
    if (atomic_load_explicit(&entry->number, memory_order_relaxed) != number) return;
    struct weft_shape shape;
    memcpy(&shape, words, sizeof shape);
    *record = (struct weft_call_record){.number = number, .signature = signature, .lineage = lineage};
    (shape.purpose ? describe_part : describe)(&shape, signature, record->text, sizeof record->text);
}
