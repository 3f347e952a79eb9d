/* Who is to blame for the pairs that stand out. */
#include "cli/doctor/matrix.h"

#include <stdlib.h>
#include <string.h>

struct inquiry {
    const struct weft_matrix *matrix;
    bool *is_blamed; /* by node; its pairs are explained */
    void (*tell)(void *context, const struct weft_outlier *outlier);
    void *context;
};

static struct weft_outlier case_against(const struct inquiry *inquiry, int node, enum weft_flaw flaw) {
    struct weft_outlier outlier = {flaw, node, .peer = -1};
    for (int peer = 0; peer < inquiry->matrix->nnodes; peer++) {
        if (peer == node || inquiry->is_blamed[peer] || weft_pair_of(inquiry->matrix, node, peer)->tries == 0)
            continue;
        outlier.tried++;
        outlier.flawed += weft_flaw_of(inquiry->matrix, node, peer) == flaw;
    }
    return outlier;
}

/* One at a time, since a bad node makes all its peers look a little bad. Returns whether there was one. */
static bool blame_worst_node(struct inquiry *inquiry, enum weft_flaw flaw) {
    struct weft_outlier worst = {.node = -1, .flawed = 1, .tried = 2};
    for (int node = 0; node < inquiry->matrix->nnodes; node++) {
        if (inquiry->is_blamed[node]) continue;
        struct weft_outlier next = case_against(inquiry, node, flaw);
        if (next.flawed >= 2 && (long)next.flawed * worst.tried > (long)worst.flawed * next.tried)
            worst = next;
    }
    if (worst.node < 0) return false;
    inquiry->is_blamed[worst.node] = true;
    inquiry->tell(inquiry->context, &worst);
    return true;
}

static void blame_pairs(const struct inquiry *inquiry, enum weft_flaw flaw) {
    for (int a = 0; a < inquiry->matrix->nnodes; a++)
        for (int b = a + 1; b < inquiry->matrix->nnodes; b++)
            if (!inquiry->is_blamed[a] && !inquiry->is_blamed[b] &&
                weft_flaw_of(inquiry->matrix, a, b) == flaw)
                inquiry->tell(inquiry->context, &(struct weft_outlier){flaw, a, b, 1, 1});
}

weft_status_t weft_find_outliers(const struct weft_matrix *matrix,
                                 void (*tell)(void *context, const struct weft_outlier *outlier),
                                 void *context) {
    struct inquiry inquiry = {matrix, calloc((size_t)matrix->nnodes, sizeof(bool)), tell, context};
    if (!inquiry.is_blamed) return weft_fail_memory("the outliers");
    memcpy(inquiry.is_blamed, matrix->is_lost, (size_t)matrix->nnodes * sizeof(bool));
    for (enum weft_flaw flaw = WEFT_DEAD; flaw != WEFT_NO_FLAW; flaw--) {
        while (blame_worst_node(&inquiry, flaw)) continue;
        blame_pairs(&inquiry, flaw);
    }
    free(inquiry.is_blamed);
    return WEFT_OK;
}
