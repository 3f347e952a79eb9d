/* Permute, all-to-all and unpermute, as cheaply as they can be had: each is one pass, over buffers that are
 * kept. What arrives is not even sorted by expert, as a real layer would need. */
#include "moe.h"

#include <stdlib.h>
#include <string.h>

struct baseline {
    struct array permuted, places;     /* by entry: the place is its row in the first */
    struct array sent, received, next; /* by rank */
};

weft_status_t baseline_open(struct layer *layer) {
    size_t entries = layer->moe.tokens * (size_t)layer->moe.top_k;
    struct baseline *baseline = layer->baseline = calloc(1, sizeof *baseline);
    if (!baseline) return weft_fail_memory("the baseline");
    weft_status_t status = array_open(layer, &baseline->permuted, entries * row_bytes(layer));
    if (status == WEFT_OK) status = array_open(layer, &baseline->places, entries * sizeof(size_t));
    struct array *by_rank[] = {&baseline->sent, &baseline->received, &baseline->next};
    for (size_t i = 0; i < WEFT_LENGTH(by_rank) && status == WEFT_OK; i++)
        status = array_open(layer, by_rank[i], (size_t)layer->call.nranks * sizeof(size_t));
    return status;
}

void baseline_close(struct layer *layer) {
    struct baseline *baseline = layer->baseline;
    if (!baseline) return;
    struct array *arrays[] = {&baseline->permuted, &baseline->places, &baseline->sent, &baseline->received,
                              &baseline->next};
    for (size_t i = 0; i < WEFT_LENGTH(arrays); i++) array_close(arrays[i]);
    free(baseline);
    layer->baseline = NULL;
}

static size_t *numbers(struct array array) {
    return (size_t *)array.host;
}

/* Counts and places are in elements. */
static void permute(const struct layer *layer) {
    const struct baseline *baseline = layer->baseline;
    const int32_t *choices = (const int32_t *)layer->choices.host;
    size_t *sent = numbers(baseline->sent), *next = numbers(baseline->next), top_k = (size_t)layer->moe.top_k,
           hidden = layer->call.count, width = weft_type_bytes(layer->call.type);
    int own_experts = layer->moe.experts / layer->call.nranks;
    memset(sent, 0, baseline->sent.bytes);
    for (size_t entry = 0; entry < layer->moe.tokens * top_k; entry++)
        sent[choices[entry] / own_experts] += hidden;
    for (int rank = 0; rank < layer->call.nranks; rank++)
        next[rank] = rank > 0 ? next[rank - 1] + sent[rank - 1] : 0;
    for (size_t entry = 0; entry < layer->moe.tokens * top_k; entry++) {
        size_t place = numbers(baseline->places)[entry] = next[choices[entry] / own_experts];
        next[choices[entry] / own_experts] += hidden;
        const void *token = layer->tokens.host + entry / top_k * hidden * width;
        void *row = baseline->permuted.host + place * width;
        layer->kernels->copy(&(struct weft_operands){&token, NULL, &row, 1, 1, WEFT_RAW, true},
                             hidden * width);
    }
    layer->kernels->fence();
}

static void unpermute(const struct layer *layer) {
    const size_t *place = numbers(layer->baseline->places);
    for (size_t token = 0; token < layer->moe.tokens; token++) {
        const void *terms[WEFT_MOE_MOST_TOP_K];
        for (int slot = 0; slot < layer->moe.top_k; slot++)
            terms[slot] = layer->baseline->permuted.host + *place++ * weft_type_bytes(layer->call.type);
        layer_weigh(layer, token, terms, layer->sums.host + token * row_bytes(layer));
    }
}

weft_status_t baseline_step(const struct call *call) {
    const struct layer *layer = (const struct layer *)call;
    size_t *sent = numbers(layer->baseline->sent), *received = numbers(layer->baseline->received);
    char *permuted = layer->baseline->permuted.host, *rows = layer->rows.host;
    permute(layer);
    weft_status_t status = weft_all_to_all(sent, received, 1, WEFT_UINT64, call->comm, NULL);
    if (status == WEFT_OK)
        status = weft_all_to_all_v(permuted, sent, NULL, rows, received, NULL, call->type, call->comm, NULL);
    if (status == WEFT_OK)
        status = weft_all_to_all_v(rows, received, NULL, permuted, sent, NULL, call->type, call->comm, NULL);
    if (status == WEFT_OK) unpermute(layer);
    return status;
}
