/* One routing of a mixture of experts, with what each call should give, worked out from moe.h alone. */
#ifndef TESTS_API_LAYER_H
#define TESTS_API_LAYER_H

#include "api/buffer.h"

#include <weft/moe.h>

enum traffic { EVEN, UNEVEN, SPARSE, ONE_EXPERT, ONE_SENDER, ALL_DROPPED, NO_TOKENS, TRAFFICS };

/* The same on all ranks. The seed gives the choices and the data. */
struct design {
    enum traffic traffic;
    weft_type_t type, choice_type;
    int own_experts, top_k;
    size_t most_tokens, hidden, scale_bytes;
    size_t capacity; /* 0 for exactly the rows that come */
    size_t misalignment;
    bool unweighted;
    uint64_t seed;
};

struct design plain_design(uint64_t seed);
struct design random_design(uint64_t seed);

size_t tokens_of(const struct design *design, int rank);
int choice_of(const struct design *design, int nranks, int rank, size_t token, int slot);

struct layer {
    struct design design;
    weft_comm_t comm;
    int rank, nranks;
    weft_moe_t moe;
    size_t nrows, capacity;
    struct buffer table, choices, counts, tokens, token_scales, rows, row_scales, origins, outputs, weights,
        sums;
};

void layer_open(struct layer *layer, const struct rank *self, struct design design);

/* New choices and data in the same buffers, whose sizes must suit them. */
void layer_fill(struct layer *layer, uint64_t seed);

/* On the thread's stream. The experts' outputs do not depend on what was dispatched. */
weft_status_t layer_route(const struct layer *layer);
weft_status_t layer_dispatch(const struct layer *layer);
weft_status_t layer_combine(const struct layer *layer);
weft_status_t layer_issue(const struct layer *layer); /* all three, up to the first failure */

void layer_check(const struct layer *layer);

/* Checks the guards first. */
void layer_close(struct layer *layer);

/* All of the above. */
void check_layer(const struct rank *self, struct design design);

/* A call's status, or else that of the communicator once the stream is past the call. */
weft_status_t outcome_of(weft_comm_t comm, weft_status_t status);

#endif
