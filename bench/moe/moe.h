/* weft-bench moe: times dispatch and combine beside permute, all-to-all and unpermute, and checks both. */
#ifndef WEFT_BENCH_MOE_H
#define WEFT_BENCH_MOE_H

#include "../bench.h"
#include "kernels/cpu/kernels.h"

#include <weft/moe.h>

/* ---- layer.c: one rank's tokens, and Weft's calls on them. The experts change nothing. ---- */

/* On the host, both are the same memory. */
struct array {
    char *host, *device;
    size_t bytes;
};

struct layer {
    struct call call; /* first, so that a benchmark's function finds the rest; its count is the hidden size */
    int device;
    const struct weft_kernels *kernels;
    weft_moe_t moe;
    size_t nrows;
    struct array tokens, choices, weights, table, counts, rows, sums;
    struct baseline *baseline; /* NULL on a GPU */
};

weft_status_t array_open(const struct layer *layer, struct array *array, size_t bytes);
weft_status_t array_upload(const struct layer *layer, const struct array *array);
weft_status_t array_download(const struct layer *layer, const struct array *array);
void array_close(struct array *array);

/* Collective. All before `nrows` is set, but for the table. After a failure too, it is to be closed. */
weft_status_t layer_open(struct layer *layer);
void layer_close(struct layer *layer);

weft_status_t layer_dispatch(const struct call *call); /* with its route */
weft_status_t layer_combine(const struct call *call);

/* Sums a token's terms, one for each slot, by its weights. */
void layer_weigh(const struct layer *layer, size_t token, const void *const *terms, void *sum);

/* Of tokens whose sums are wrong. It spoils the sums, for the next check. */
weft_status_t layer_count_wrong(const struct layer *layer, int64_t *wrong);

static inline size_t row_bytes(const struct layer *layer) {
    return layer->call.count * weft_type_bytes(layer->call.type);
}

/* ---- baseline.c ---- */

/* For an open layer on the host. */
weft_status_t baseline_open(struct layer *layer);
void baseline_close(struct layer *layer);

/* There and back. */
weft_status_t baseline_step(const struct call *call);

#endif
