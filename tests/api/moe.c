/* Dispatch and combine, on the host and on GPUs. */
#include "api/layer.h"
#include "api/numbers.h"
#include "support/job.h"
#include "support/memory.h"

#include <stdio.h>
#include <stdlib.h>

/* ---- Results ---- */

static void random_layers(struct rank *self) {
    uint64_t first = (uint64_t)(self->nranks + self->job->layout[self->nranks - 1]) * 100;
    int count = testing_long() ? 84 : on_gpu() ? TRAFFICS : 3 * TRAFFICS;
    for (int i = 0; i < count; i++) check_layer(self, random_design(first + (uint64_t)i));
}

/* Its messages are large, and follow each other through the same slots. */
static void slots_are_reused(struct rank *self) {
    struct design design = plain_design(1);
    design.most_tokens = on_gpu() ? 40 : 150;
    design.hidden = on_gpu() ? 64 : 2000;
    design.scale_bytes = 16;
    check_layer(self, design);
}

static void a_token_may_exceed_a_message(struct rank *self) {
    struct design design = plain_design(2);
    design.most_tokens = 3;
    design.hidden = 2500;
    design.type = WEFT_FLOAT8_E4M3;
    design.scale_bytes = 1100;
    check_layer(self, design);
}

/* On a GPU, several blocks then sort the choices. */
static void many_choices(struct rank *self) {
    struct design design = plain_design(3);
    design.traffic = UNEVEN;
    design.top_k = WEFT_MOE_MOST_TOP_K;
    design.most_tokens = getenv("TEST_ON_REAL_GPU") ? 100 : 6;
    design.hidden = 4;
    check_layer(self, design);
}

static void handles_are_independent(struct rank *self) {
    struct layer layers[2];
    weft_request_t request = NULL;
    for (int i = 0; i < 2; i++) {
        struct design design = plain_design(4 + (uint64_t)i);
        design.capacity = 200;
        layer_open(&layers[i], self, design);
    }
    EXPECT_OK(weft_group_start());
    for (int i = 0; i < 2; i++) EXPECT_OK(layer_route(&layers[i]));
    for (int i = 0; i < 3; i++) EXPECT_OK(layer_dispatch(&layers[i % 2]));
    for (int i = 1; i >= 0; i--) EXPECT_OK(layer_combine(&layers[i]));
    EXPECT_OK(weft_group_end_async(&request));
    EXPECT_OK(weft_wait(request));
    for (int i = 0; i < 2; i++) layer_check(&layers[i]), layer_close(&layers[i]);
}

/* ---- The network ---- */

static size_t count_crossings(const struct rank *self, const struct design *design) {
    const char *nodes = self->job->layout;
    size_t crossings = 0;
    for (int rank = 0; rank < self->nranks; rank++)
        for (size_t token = 0; token < tokens_of(design, rank); token++) {
            unsigned reached = 0;
            for (int slot = 0; slot < design->top_k; slot++)
                reached |=
                    1U << (nodes[choice_of(design, self->nranks, rank, token, slot) / design->own_experts] -
                           'a');
            crossings += (size_t)__builtin_popcount(reached & ~(1U << (nodes[rank] - 'a')));
        }
    return crossings;
}

static size_t sent_by_all(const struct rank *self) {
    size_t own = 0, all = 0;
    meet(self);
    EXPECT_OK(weft_comm_network_bytes(self->comm, &own));
    for (int rank = 0; rank < self->nranks; rank++) {
        size_t its = own;
        share(self, rank, &its, sizeof its);
        all += its;
    }
    return all;
}

/* A GPU's messages have labels, and a combine also gathers the weights. Both take less than one more token.
 */
static void a_token_crosses_once_for_each_node(struct rank *self) {
    struct design design = plain_design(6);
    design.most_tokens = 4;
    design.hidden = 4096;
    struct layer layer;
    layer_open(&layer, self, design);
    EXPECT_OK(outcome_of(self->comm, layer_route(&layer)));
    size_t routed = sent_by_all(self);
    EXPECT_OK(outcome_of(self->comm, layer_dispatch(&layer)));
    size_t dispatched = sent_by_all(self);
    EXPECT_OK(outcome_of(self->comm, layer_combine(&layer)));
    size_t combined = sent_by_all(self), crossings = count_crossings(self, &design);
    EXPECT((dispatched - routed) / (design.hidden * sizeof(uint16_t)) == crossings);
    EXPECT((combined - dispatched) / (design.hidden * sizeof(float)) == crossings);
    layer_check(&layer);
    layer_close(&layer);
}

/* ---- Failures ---- */

static void fails_everywhere(struct layer *layer, weft_status_t wanted, const char *words) {
    weft_status_t status = layer_route(layer);
    if (status == WEFT_OK) status = layer_dispatch(layer);
    EXPECT_ERROR(outcome_of(layer->comm, status), wanted, words);
    layer_close(layer);
}

static void a_choice_out_of_range_fails(struct rank *self) {
    const int64_t strays[] = {4 * self->nranks, -2, INT64_C(1) << 32};
    for (size_t i = 0; i < LENGTH(strays); i++) {
        struct layer layer;
        char words[80];
        if (i > 0) rejoin(self, NULL);
        layer_open(&layer, self, plain_design(7));
        if (self->rank == 1) store_element(WEFT_INT64, layer.choices.data, 5 * 3 + 2, (uint64_t)strays[i]);
        buffer_upload(&layer.choices);
        snprintf(words, sizeof words, "token 5 of rank 1 chooses expert %lld, which", (long long)strays[i]);
        fails_everywhere(&layer, WEFT_MISMATCH, words);
    }
}

static void an_exceeded_capacity_fails(struct rank *self) {
    struct design design = plain_design(5); /* the second rank's expert */
    struct layer layer;
    design.traffic = ONE_EXPERT;
    design.capacity = 3 * 20 * 3 - 1;
    layer_open(&layer, self, design);
    fails_everywhere(&layer, WEFT_MISMATCH, "rank 1 gets 180 rows, which exceeds its capacity of 179");
}

static void a_changed_handle_fails(struct rank *self) {
    struct layer layer;
    layer_open(&layer, self, plain_design(8));
    EXPECT_OK(outcome_of(self->comm, layer_route(&layer)));
    meet(self);
    layer.moe.tokens -= self->rank == 1;
    EXPECT_ERROR(outcome_of(self->comm, layer_combine(&layer)), WEFT_MISMATCH, "rank 1 gives a table that");
    layer_close(&layer);
}

/* A new communicator often has the address of the one before. */
static void a_table_ends_with_its_communicator(struct rank *self) {
    for (int i = 0; i < 4; i++) {
        struct layer layer;
        rejoin(self, NULL);
        layer_open(&layer, self, plain_design(8));
        EXPECT_OK(outcome_of(self->comm, layer_route(&layer)));
        rejoin(self, NULL);
        layer.comm = self->comm;
        EXPECT_ERROR(outcome_of(self->comm, layer_dispatch(&layer)), WEFT_MISMATCH,
                     "rank 0 gives a table that");
        layer_close(&layer);
    }
}

/* Every token goes to every rank in both routings, so their messages are equally long. */
static void different_handles_fail(struct rank *self) {
    struct layer layers[2];
    for (int i = 0; i < 2; i++) {
        struct design design = plain_design(9 + (uint64_t)i);
        design.top_k = 30;
        design.most_tokens = 2;
        layer_open(&layers[i], self, design);
        EXPECT_OK(outcome_of(self->comm, layer_route(&layers[i])));
    }
    meet(self);
    EXPECT_ERROR(outcome_of(self->comm, layer_dispatch(&layers[self->rank])), WEFT_MISMATCH,
                 "belongs to another");
    for (int i = 0; i < 2; i++) layer_close(&layers[i]);
}

static void different_arguments_fail(struct rank *self) {
    for (int difference = 0; difference < 3; difference++) {
        struct design design = plain_design(11);
        struct layer layer;
        design.own_experts += difference == 0 && self->rank == 1;
        design.hidden += difference == 1 && self->rank == 1;
        design.scale_bytes += difference == 2 && self->rank == 1;
        if (difference > 0) rejoin(self, NULL);
        layer_open(&layer, self, design);
        fails_everywhere(&layer, WEFT_MISMATCH,
                         difference ? "moe_dispatch(hidden 9|belongs to another"
                                    : "moe_route(choices 60|belongs to another");
    }
}

/* The last rank does not come to the dispatch. */
static void lose_a_rank(struct rank *self, bool dies) {
    struct layer layer;
    layer_open(&layer, self, plain_design(12));
    EXPECT_OK(outcome_of(self->comm, layer_route(&layer)));
    meet(self);
    if (self->rank == self->nranks - 1) {
        sleep_us(20000);
        if (dies) die(self);
        EXPECT_OK(weft_comm_abort(self->comm));
    }
    EXPECT_ERROR(outcome_of(self->comm, layer_dispatch(&layer)), dies ? WEFT_PEER_FAILED : WEFT_ABORTED,
                 "rank 2");
    layer_close(&layer);
}

static void a_death_ends_a_dispatch(struct rank *self) {
    lose_a_rank(self, true);
}

static void an_abort_ends_a_dispatch(struct rank *self) {
    lose_a_rank(self, false);
}

/* Of a copy of the layer, after a change. */
#define EXPECT_REFUSAL(change, call, words)                     \
    do {                                                        \
        struct layer bad = layer;                               \
        change;                                                 \
        EXPECT_ERROR(call(&bad), WEFT_INVALID_ARGUMENT, words); \
    } while (0)

static void bad_arguments_are_refused(struct rank *self) {
    struct layer layer;
    layer_open(&layer, self, plain_design(13));
    EXPECT_REFUSAL(bad.comm = NULL, layer_route, "weft_moe_route: the communicator is NULL");
    EXPECT_REFUSAL(bad.moe.size = 8, layer_route, "sizeof(weft_moe_t)");
    EXPECT_REFUSAL(bad.moe.experts = 7, layer_route, "7 experts cannot be shared equally among 2 ranks");
    EXPECT_REFUSAL(bad.moe.top_k = 0, layer_route, "top_k is 0");
    EXPECT_REFUSAL(bad.moe.top_k = 257, layer_dispatch, "top_k is 257");
    EXPECT_REFUSAL(bad.moe.tokens++, layer_route, "21 tokens, but most_tokens is 20");
    EXPECT_REFUSAL(bad.moe.most_tokens = (size_t)1 << 30, layer_route, "more than 2^31");
    EXPECT_REFUSAL(bad.moe.table_bytes--, layer_combine, "but needs");
    EXPECT_REFUSAL(bad.moe.table = NULL, layer_route, "the table is NULL");
    EXPECT_REFUSAL(bad.choices.mirror += 4, layer_route, "not aligned to 8 bytes");
    EXPECT_REFUSAL(bad.design.choice_type = WEFT_FLOAT32, layer_route, "not float32");
    EXPECT_REFUSAL(bad.design.type = WEFT_INT32, layer_combine, "only floating types");
    EXPECT_REFUSAL(bad.design.hidden = 0, layer_dispatch, "the hidden size is 0");
    EXPECT_REFUSAL(bad.design.hidden = SIZE_MAX, layer_dispatch, "overflows");
    EXPECT_REFUSAL(bad.design.scale_bytes = 4, layer_dispatch, "scales is NULL");
    EXPECT_REFUSAL(bad.sums.mirror = bad.outputs.mirror, layer_combine, "rows and the array of sums overlap");
    EXPECT_ERROR(weft_moe_table_bytes(NULL, self->comm, &(size_t){0}), WEFT_INVALID_ARGUMENT,
                 "the handle is NULL");
    EXPECT_OK(layer_issue(&layer));
    layer_check(&layer);
    layer_close(&layer);
}

int main(int argc, char **argv) {
    static const struct job jobs[] = {
        LESSER_JOB(random_layers, "a"),
        JOB(random_layers, "aaa", .threads = true),
        JOB(random_layers, "aabb", .long_only = true),
        LESSER_JOB(random_layers, "ababa", "WEFT_SLICE_BYTES=1K", .threads = true, .unruly = true),
        JOB(random_layers, "abab", "WEFT_DETERMINISTIC=1", .long_only = true),
        JOB(random_layers, "aaabbccc", "WEFT_LANES=3", .unruly = true, .long_only = true),
        JOB(slots_are_reused, "aa", "WEFT_SLICE_BYTES=1K WEFT_LANES=1", .threads = true),
        JOB(slots_are_reused, "aabb", .long_only = true),
        LESSER_JOB(a_token_may_exceed_a_message, "aa", "WEFT_SLICE_BYTES=1K"),
        JOB(a_token_may_exceed_a_message, "aab", "WEFT_SLICE_BYTES=1K WEFT_DETERMINISTIC=1",
            .long_only = true),
        JOB(many_choices, "aa", .threads = true),
        LESSER_JOB(handles_are_independent, "aa"),
        LESSER_JOB(a_token_crosses_once_for_each_node, "aabb"),
        JOB(a_token_crosses_once_for_each_node, "abcabca", .long_only = true),
        JOB(a_choice_out_of_range_fails, "aa", .threads = true),
        LESSER_JOB(an_exceeded_capacity_fails, "aaa"),
        LESSER_JOB(a_changed_handle_fails, "aa"),
        LESSER_JOB(a_table_ends_with_its_communicator, "a", .unjoined = true),
        LESSER_JOB(different_handles_fail, "aa"),
        LESSER_JOB(different_arguments_fail, "aa"),
        JOB(different_arguments_fail, "aab", .long_only = true),
        LESSER_JOB(a_death_ends_a_dispatch, "aaa"),
        JOB(a_death_ends_a_dispatch, "abb", .long_only = true),
        LESSER_JOB(an_abort_ends_a_dispatch, "aaa"),
        JOB(an_abort_ends_a_dispatch, "abb", .long_only = true),
        LESSER_JOB(bad_arguments_are_refused, "aa"),
    };
    return run_jobs(jobs, LENGTH(jobs), argc, argv);
}
