/* The blocks of an uneven all-to-all whose counts are read when it runs. */
#ifndef WEFT_KERNELS_ROUTING_EXTENTS_H
#define WEFT_KERNELS_ROUTING_EXTENTS_H

#include "kernels/routing/routing.h"

/* Arrays in a row, each with a number of elements for each rank. */
enum { WEFT_INPUT_COUNTS, WEFT_INPUT_OFFSETS, WEFT_OUTPUT_COUNTS, WEFT_OUTPUT_OFFSETS, WEFT_EXTENT_ARRAYS };

WEFT_ANYWHERE struct weft_complaint weft_pack_side(const struct weft_deferred_counts *deferred,
                                                   bool is_output, uint64_t *counts, uint64_t *offsets) {
    int64_t total = 0, limit = is_output ? deferred->capacity : deferred->input_rows;
    for (int32_t rank = 0; rank < deferred->nranks; rank++) {
        int64_t rows = (is_output ? deferred->received : deferred->sent)[rank];
        if (rows < 0) return weft_complaint_of(WEFT_BAD_COUNT, rows, 0, is_output ? rank : deferred->rank);
        counts[rank] = (uint64_t)rows * deferred->width;
        offsets[rank] = (uint64_t)total * deferred->width;
        total = rows < INT64_MAX - total ? total + rows : INT64_MAX;
    }
    if (total <= limit) return weft_no_complaint();
    return weft_complaint_of(is_output ? WEFT_CAPACITY_EXCEEDED : WEFT_INPUT_EXCEEDED, total, limit, 0);
}

/* Each count is read once, so the one that is checked is the one used. */
WEFT_ANYWHERE struct weft_complaint weft_pack_extents(const struct weft_deferred_counts *deferred,
                                                      uint64_t *extents) {
    uint64_t each = (uint64_t)deferred->nranks;
    struct weft_complaint complaint = weft_pack_side(deferred, false, extents + WEFT_INPUT_COUNTS * each,
                                                     extents + WEFT_INPUT_OFFSETS * each);
    if (complaint.kind != WEFT_NO_COMPLAINT) return complaint;
    return weft_pack_side(deferred, true, extents + WEFT_OUTPUT_COUNTS * each,
                          extents + WEFT_OUTPUT_OFFSETS * each);
}

#endif
