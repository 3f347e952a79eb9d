#include "moe.h"

#include "base/hash.h"
#include "cli/client.h"
#include "cli/device.h"

#include <stdlib.h>
#include <string.h>

/* ---- Arrays ---- */

weft_status_t array_open(const struct layer *layer, struct array *array, size_t bytes) {
    enum { LINE_BYTES = 64 };
    char *host = aligned_alloc(LINE_BYTES, (bytes / LINE_BYTES + 1) * LINE_BYTES);
    *array = (struct array){host, host, bytes};
    if (!host) return weft_fail_memory("the buffers; lower --tokens");
    return layer->call.stream
               ? weft_from_library(weft_mem_alloc_on((void **)&array->device, bytes, layer->device))
               : WEFT_OK;
}

weft_status_t array_upload(const struct layer *layer, const struct array *array) {
    return layer->call.stream ? device_copy(array->device, array->host, array->bytes, layer->call.stream)
                              : WEFT_OK;
}

weft_status_t array_download(const struct layer *layer, const struct array *array) {
    return layer->call.stream ? device_copy(array->host, array->device, array->bytes, layer->call.stream)
                              : WEFT_OK;
}

void array_close(struct array *array) {
    if (array->device != array->host) weft_mem_free(array->device);
    free(array->host);
    *array = (struct array){0};
}

/* ---- Data. It is of small whole numbers, so that sums are the same in any order. ---- */

static weft_type_t weight_type(const struct layer *layer) {
    return layer->call.type == WEFT_FLOAT64 ? WEFT_FLOAT64 : WEFT_FLOAT32;
}

static unsigned weight_at(size_t entry) {
    return 1 + entry % 3;
}

static void store_number(weft_type_t type, char *array, size_t index, unsigned number) {
    size_t width = weft_type_bytes(type);
    memcpy(array + index * width, &(uint64_t){encode_number(type, number)}, width);
}

/* Uniformly, and none twice. */
static void choose_experts(const weft_moe_t *moe, int32_t *choices, uint64_t *state) {
    for (int slot = 0; slot < moe->top_k;) {
        *state = weft_hash(*state, 0);
        choices[slot] = (int32_t)((*state >> 8) % (uint64_t)moe->experts);
        int twin = 0;
        while (choices[twin] != choices[slot]) twin++;
        slot += twin == slot;
    }
}

static void make_data(const struct layer *layer) {
    size_t top_k = (size_t)layer->moe.top_k;
    uint64_t state = weft_hash(0, (uint64_t)layer->call.rank);
    for (size_t token = 0; token < layer->moe.tokens; token++)
        choose_experts(&layer->moe, (int32_t *)layer->choices.host + token * top_k, &state);
    for (size_t entry = 0; entry < layer->moe.tokens * top_k; entry++)
        store_number(weight_type(layer), layer->weights.host, entry, weight_at(entry));
    for (size_t i = 0; i < layer->moe.tokens * layer->call.count; i++)
        store_number(layer->call.type, layer->tokens.host, i, weft_hash(state, i) >> 62);
}

void layer_weigh(const struct layer *layer, size_t token, const void *const *terms, void *sum) {
    static const uint8_t forms[WEFT_MOE_MOST_TOP_K] = {WEFT_RAW};
    double weights[WEFT_MOE_MOST_TOP_K];
    int top_k = layer->moe.top_k;
    for (int slot = 0; slot < top_k; slot++) weights[slot] = weight_at(token * (size_t)top_k + (size_t)slot);
    struct weft_reduction reduction = {layer->call.type, WEFT_SUM, 1, weft_type_bytes(weight_type(layer))};
    layer->kernels->weigh(&reduction,
                          &(struct weft_operands){terms, forms, &sum, top_k, 1, WEFT_FINAL, false}, weights,
                          layer->call.count);
}

weft_status_t layer_count_wrong(const struct layer *layer, int64_t *wrong) {
    size_t bytes = row_bytes(layer);
    char *wanted = malloc(bytes);
    weft_status_t status = wanted ? array_download(layer, &layer->sums) : weft_fail_memory("the check");
    for (size_t token = 0; token < layer->moe.tokens && status == WEFT_OK; token++) {
        const void *terms[WEFT_MOE_MOST_TOP_K];
        for (int slot = 0; slot < layer->moe.top_k; slot++) terms[slot] = layer->tokens.host + token * bytes;
        layer_weigh(layer, token, terms, wanted);
        *wrong += memcmp(wanted, layer->sums.host + token * bytes, bytes) != 0;
    }
    free(wanted);
    memset(layer->sums.host, 0xa5, layer->sums.bytes);
    return status == WEFT_OK ? array_upload(layer, &layer->sums) : status;
}

/* ---- Calls ---- */

static weft_status_t route(const struct layer *layer) {
    return weft_moe_route(layer->choices.device, WEFT_INT32, (int64_t *)layer->counts.device, &layer->moe,
                          layer->call.comm, layer->call.stream);
}

weft_status_t layer_dispatch(const struct call *call) {
    const struct layer *layer = (const struct layer *)call;
    weft_status_t status = route(layer);
    return status == WEFT_OK
               ? weft_moe_dispatch(layer->tokens.device, layer->rows.device, layer->nrows, call->count,
                                   call->type, NULL, &layer->moe, call->comm, call->stream)
               : status;
}

weft_status_t layer_combine(const struct call *call) {
    const struct layer *layer = (const struct layer *)call;
    return weft_moe_combine(layer->rows.device, layer->nrows, layer->weights.device, layer->sums.device,
                            call->count, call->type, &layer->moe, call->comm, call->stream);
}

/* ---- Opening and closing ---- */

static weft_status_t open_inputs(struct layer *layer) {
    size_t entries = layer->moe.tokens * (size_t)layer->moe.top_k;
    struct array *inputs[] = {&layer->tokens, &layer->choices, &layer->weights};
    size_t bytes[] = {layer->moe.tokens * row_bytes(layer), entries * sizeof(int32_t),
                      entries * weft_type_bytes(weight_type(layer))};
    weft_status_t status = WEFT_OK;
    for (size_t i = 0; i < WEFT_LENGTH(inputs) && status == WEFT_OK; i++)
        status = array_open(layer, inputs[i], bytes[i]);
    if (status == WEFT_OK) make_data(layer);
    for (size_t i = 0; i < WEFT_LENGTH(inputs) && status == WEFT_OK; i++)
        status = array_upload(layer, inputs[i]);
    return status;
}

static weft_status_t count_rows(struct layer *layer) {
    int own_experts = layer->moe.experts / layer->call.nranks;
    weft_status_t status = array_open(layer, &layer->counts, (size_t)own_experts * sizeof(int64_t));
    if (status == WEFT_OK)
        status = weft_finish_calls(layer->call.comm, layer->call.stream, weft_from_library(route(layer)));
    if (status == WEFT_OK) status = array_download(layer, &layer->counts);
    layer->nrows = 0;
    for (int i = 0; i < own_experts && status == WEFT_OK; i++)
        layer->nrows += (size_t)((int64_t *)layer->counts.host)[i];
    return status;
}

weft_status_t layer_open(struct layer *layer) {
    weft_status_t status =
        weft_from_library(weft_moe_table_bytes(&layer->moe, layer->call.comm, &layer->moe.table_bytes));
    if (status == WEFT_OK) status = array_open(layer, &layer->table, layer->moe.table_bytes);
    layer->moe.table = layer->table.device;
    if (status == WEFT_OK) status = open_inputs(layer);
    if (status == WEFT_OK) status = count_rows(layer);
    if (status == WEFT_OK) status = array_open(layer, &layer->rows, layer->nrows * row_bytes(layer));
    return status == WEFT_OK ? array_open(layer, &layer->sums, layer->tokens.bytes) : status;
}

void layer_close(struct layer *layer) {
    struct array *arrays[] = {&layer->tokens, &layer->choices, &layer->weights, &layer->table,
                              &layer->counts, &layer->rows,    &layer->sums};
    for (size_t i = 0; i < WEFT_LENGTH(arrays); i++) array_close(arrays[i]);
}
