/* The collectives that take a count for each rank. */
#include "api/checks.h"

#include <stdlib.h>

/* Fills `packed` with the offsets of blocks in rank order, unless the blocks have their own. */
static weft_status_t place_blocks(weft_comm_t comm, weft_type_t type, struct weft_extents *blocks,
                                  size_t *packed, size_t *extent) {
    if (!blocks->counts) return weft_refuse("the array of counts is NULL");
    size_t bytes = 0;
    *extent = 0;
    for (int rank = 0; rank < comm->nranks; rank++) {
        size_t count = blocks->counts[rank], offset = blocks->offsets ? blocks->offsets[rank] : *extent;
        packed[rank] = offset;
        if (count == 0) continue;
        if (count > SIZE_MAX - offset || weft_check_size(offset + count, 1, type, &bytes) != WEFT_OK)
            return weft_refuse("block %d overflows: no buffer holds a count of %zu at offset %zu", rank,
                               count, offset);
        if (offset + count > *extent) *extent = offset + count;
    }
    blocks->offsets = packed;
    return WEFT_OK;
}

/* ---- All-gather and reduce-scatter ---- */

static weft_status_t check_shared_counts(weft_comm_t comm, struct weft_collective_call *call,
                                         size_t *offsets) {
    bool gathers = call->shape.collective == WEFT_ALL_GATHER;
    struct weft_extents *blocks = gathers ? &call->output_blocks : &call->input_blocks;
    size_t total = 0, width = weft_type_bytes(call->shape.type);
    weft_status_t status = place_blocks(comm, call->shape.type, blocks, offsets, &total);
    if (status != WEFT_OK) return status;
    call->shape.count = total;
    size_t own = blocks->counts[comm->rank];
    struct weft_span input = {call->input, (gathers ? own : total) * width},
                     output = {call->output, (gathers ? total : own) * width};
    status = weft_check_buffers(input, output, offsets[comm->rank] * width);
    return status == WEFT_OK ? weft_check_memory(comm, input, output) : status;
}

/* ---- All-to-all ---- */

struct piece {
    uintptr_t start, end;
    int block;
    bool is_output;
};

static int by_start(const void *a, const void *b) {
    uintptr_t left = ((const struct piece *)a)->start, right = ((const struct piece *)b)->start;
    return (left > right) - (left < right);
}

static size_t list_pieces(int nranks, const struct weft_collective_call *call, bool is_output,
                          struct piece *pieces) {
    const struct weft_extents *blocks = is_output ? &call->output_blocks : &call->input_blocks;
    uintptr_t base = (uintptr_t)(is_output ? call->output : call->input);
    size_t width = weft_type_bytes(call->shape.type), count = 0;
    for (int block = 0; block < nranks; block++) {
        uintptr_t start = base + blocks->offsets[block] * width;
        if (blocks->counts[block] > 0)
            pieces[count++] = (struct piece){start, start + blocks->counts[block] * width, block, is_output};
    }
    return count;
}

static bool is_in_place(int nranks, const struct weft_collective_call *call) {
    const struct weft_extents *in = &call->input_blocks, *out = &call->output_blocks;
    for (int block = 0; block < nranks; block++)
        if (in->counts[block] != out->counts[block] ||
            (in->counts[block] > 0 && in->offsets[block] != out->offsets[block]))
            return false;
    return call->input == call->output;
}

/* Blocks of the input may overlap each other, but nothing may overlap a block of the output. */
static weft_status_t check_overlaps(int nranks, const struct weft_collective_call *call) {
    struct piece *pieces = malloc(2 * (size_t)nranks * sizeof *pieces), furthest = {0};
    if (!pieces) return weft_fail_memory("the blocks");
    size_t count = list_pieces(nranks, call, true, pieces);
    if (!is_in_place(nranks, call)) count += list_pieces(nranks, call, false, pieces + count);
    qsort(pieces, count, sizeof *pieces, by_start);
    weft_status_t status = WEFT_OK;
    for (const struct piece *piece = pieces; piece < pieces + count && status == WEFT_OK; piece++) {
        if (piece->start < furthest.end && (piece->is_output || furthest.is_output))
            status = weft_refuse("%s block %d and %s block %d overlap, but the call is not exactly in place",
                                 furthest.is_output ? "output" : "input", furthest.block,
                                 piece->is_output ? "output" : "input", piece->block);
        if (piece->end > furthest.end) furthest = *piece;
    }
    free(pieces);
    return status;
}

static weft_status_t check_own_counts(weft_comm_t comm, struct weft_collective_call *call, size_t *offsets) {
    size_t input_extent = 0, output_extent = 0;
    weft_status_t status = place_blocks(comm, call->shape.type, &call->input_blocks, offsets, &input_extent);
    if (status == WEFT_OK)
        status = place_blocks(comm, call->shape.type, &call->output_blocks, offsets + comm->nranks,
                              &output_extent);
    if (status == WEFT_OK) status = weft_check_span("input", (struct weft_span){call->input, input_extent});
    if (status == WEFT_OK)
        status = weft_check_span("output", (struct weft_span){call->output, output_extent});
    if (status == WEFT_OK)
        status = weft_check_memory(comm, (struct weft_span){call->input, input_extent},
                                   (struct weft_span){call->output, output_extent});
    if (status != WEFT_OK) return status;
    call->input_bytes = input_extent * weft_type_bytes(call->shape.type);
    size_t given = call->input_blocks.counts[comm->rank], wanted = call->output_blocks.counts[comm->rank];
    if (given != wanted)
        return weft_refuse("rank %d sends itself a count of %zu, but expects %zu", comm->rank, given, wanted);
    return check_overlaps(comm->nranks, call);
}

/* ---- All three ---- */

static weft_status_t issue(const char *function, weft_comm_t comm, void *stream, weft_type_t type,
                           weft_op_t op, struct weft_collective_call given) {
    struct weft_operation operation = {.stream = stream, .is_collective = true, .collective = given};
    struct weft_collective_call *call = &operation.collective;
    call->shape.type = (uint8_t)type;
    call->shape.uneven = true;
    weft_status_t status = weft_check_handles(comm, type);
    if (status == WEFT_OK) status = weft_check_op(comm, op, call);
    if (status != WEFT_OK) return weft_reject(function, status);
    size_t *offsets = calloc(2 * (size_t)comm->nranks, sizeof *offsets);
    if (!offsets) return weft_reject(function, weft_fail_memory("the blocks"));

    bool shared = call->shape.collective != WEFT_ALL_TO_ALL_V;
    status = shared ? check_shared_counts(comm, call, offsets) : check_own_counts(comm, call, offsets);
    call->signature = weft_shape_signature(&call->shape);
    for (int rank = 0; rank < comm->nranks && shared && status == WEFT_OK; rank++)
        call->signature = weft_hash(call->signature, offsets[rank]);
    status = status == WEFT_OK ? weft_issue(comm, &operation) : weft_reject(function, status);
    free(offsets);
    return status;
}

weft_status_t weft_reduce_scatter_v(const void *input, void *output, const size_t *counts, weft_type_t type,
                                    weft_op_t op, weft_comm_t comm, void *stream) {
    return issue(__func__, comm, stream, type, op,
                 (struct weft_collective_call){{.collective = WEFT_REDUCE_SCATTER},
                                               .input = input,
                                               .output = output,
                                               .input_blocks.counts = counts,
                                               .output_blocks.counts = counts});
}

weft_status_t weft_all_gather_v(const void *input, void *output, const size_t *counts, weft_type_t type,
                                weft_comm_t comm, void *stream) {
    return issue(__func__, comm, stream, type, WEFT_SUM,
                 (struct weft_collective_call){{.collective = WEFT_ALL_GATHER},
                                               .input = input,
                                               .output = output,
                                               .input_blocks.counts = counts,
                                               .output_blocks.counts = counts});
}

weft_status_t weft_all_to_all_v(const void *input, const size_t *input_counts, const size_t *input_offsets,
                                void *output, const size_t *output_counts, const size_t *output_offsets,
                                weft_type_t type, weft_comm_t comm, void *stream) {
    return issue(__func__, comm, stream, type, WEFT_SUM,
                 (struct weft_collective_call){{.collective = WEFT_ALL_TO_ALL_V},
                                               .input = input,
                                               .output = output,
                                               .input_blocks = {input_counts, input_offsets},
                                               .output_blocks = {output_counts, output_offsets}});
}
