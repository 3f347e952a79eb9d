#include "api/layer.h"

#include "api/numbers.h"
#include "support/memory.h"

#include <string.h>

/* ---- Designs ---- */

struct design plain_design(uint64_t seed) {
    return (struct design){EVEN, WEFT_BFLOAT16, WEFT_INT64, 4, 3, 20, 96, .seed = seed};
}

/* Consecutive seeds go through all kinds of traffic, and all floating types. */
struct design random_design(uint64_t seed) {
    static const size_t hiddens[] = {1, 3, 24, 64, 100, 333}, scales[] = {0, 0, 1, 12, 224};
    uint64_t state = derive(seed, 0);
    struct design design = {seed % TRAFFICS, WEFT_FLOAT16 + seed % (TYPES - WEFT_FLOAT16), .seed = seed};
    design.choice_type = draw_below(&state, 2) ? WEFT_INT32 : WEFT_INT64;
    design.own_experts = 1 + draw_below(&state, 5);
    design.top_k = 1 + draw_below(&state, 9);
    design.most_tokens = 1 + (size_t)draw_below(&state, 24);
    design.hidden = hiddens[draw_below(&state, LENGTH(hiddens))];
    design.scale_bytes = scales[draw_below(&state, LENGTH(scales))];
    design.misalignment = draw_below(&state, 3) ? 0 : (size_t)draw_below(&state, 16);
    design.unweighted = draw_below(&state, 5) == 0;
    return design;
}

static uint64_t key_of(const struct design *design, int purpose, int rank, size_t index) {
    return derive(derive(derive(design->seed, (uint64_t)purpose), (uint64_t)rank), index);
}

enum { FOR_TOKENS, FOR_CHOICES, FOR_DATA, FOR_SCALES, FOR_OUTPUTS, FOR_WEIGHTS };

size_t tokens_of(const struct design *design, int rank) {
    if (design->traffic == NO_TOKENS || (design->traffic == ONE_SENDER && rank > 0)) return 0;
    return design->traffic == UNEVEN ? key_of(design, FOR_TOKENS, rank, 0) % (design->most_tokens + 1)
                                     : design->most_tokens;
}

/* A token may choose one expert twice. */
int choice_of(const struct design *design, int nranks, int rank, size_t token, int slot) {
    uint64_t key = key_of(design, FOR_CHOICES, rank, token * WEFT_MOE_MOST_TOP_K + (size_t)slot);
    uint64_t experts = (uint64_t)design->own_experts * (uint64_t)nranks;
    if (design->traffic == ALL_DROPPED || (design->traffic == SPARSE && key >> 61 != 0) ||
        (design->traffic == UNEVEN && key >> 61 == 0))
        return WEFT_MOE_DROPPED;
    return (int)((design->traffic == ONE_EXPERT ? design->seed : key) % experts);
}

/* ---- Data. Sums are exact in a float, whatever their order, but not in a narrower type. ---- */

static void write_line(unsigned char *line, size_t bytes, uint64_t state) {
    for (size_t i = 0; i < bytes; i++) line[i] = (unsigned char)draw(&state);
}

static double output_of(uint64_t key, size_t column) {
    return (double)(((key >> column % 59) + column / 59) % 16) - 8;
}

static double weight_of(const struct design *design, int rank, size_t entry) {
    return design->unweighted ? 1 : ((double)(key_of(design, FOR_WEIGHTS, rank, entry) % 2049) - 1024) / 512;
}

static weft_type_t weight_type(const struct design *design) {
    return design->type == WEFT_FLOAT64 ? WEFT_FLOAT64 : WEFT_FLOAT32;
}

static void expect_row(struct layer *layer, int rank, size_t entry) {
    const struct design *design = &layer->design;
    size_t row = layer->nrows, token = entry / (size_t)design->top_k,
           bytes = design->hidden * type_bytes(design->type);
    write_line(layer->rows.expected + row * bytes, bytes, key_of(design, FOR_DATA, rank, token));
    write_line(layer->row_scales.expected + row * design->scale_bytes, design->scale_bytes,
               key_of(design, FOR_SCALES, rank, token));
    store_element(WEFT_INT32, layer->origins.expected, row,
                  (size_t)rank * design->most_tokens * (size_t)design->top_k + entry);
    uint64_t key = key_of(design, FOR_OUTPUTS, rank, entry);
    for (size_t column = 0; column < design->hidden; column++)
        store_element(design->type, layer->outputs.data, row * design->hidden + column,
                      encode(design->type, output_of(key, column)));
}

static void expect_rows(struct layer *layer) {
    const struct design *design = &layer->design;
    size_t top_k = (size_t)design->top_k;
    layer->nrows = 0;
    for (int own = 0; own < design->own_experts; own++) {
        size_t before = layer->nrows;
        for (int rank = 0; rank < layer->nranks; rank++)
            for (size_t entry = 0; entry < tokens_of(design, rank) * top_k; entry++) {
                int choice = choice_of(design, layer->nranks, rank, entry / top_k, (int)(entry % top_k));
                if (choice != layer->rank * design->own_experts + own) continue;
                if (layer->nrows < layer->capacity) expect_row(layer, rank, entry);
                layer->nrows++;
            }
        store_element(WEFT_INT64, layer->counts.expected, (size_t)own, layer->nrows - before);
    }
}

static void fill_token(struct layer *layer, size_t token) {
    const struct design *design = &layer->design;
    size_t bytes = design->hidden * type_bytes(design->type), first = token * (size_t)design->top_k;
    write_line(layer->tokens.data + token * bytes, bytes, key_of(design, FOR_DATA, layer->rank, token));
    write_line(layer->token_scales.data + token * design->scale_bytes, design->scale_bytes,
               key_of(design, FOR_SCALES, layer->rank, token));
    double weights[WEFT_MOE_MOST_TOP_K];
    uint64_t keys[WEFT_MOE_MOST_TOP_K];
    int terms = 0;
    for (int slot = 0; slot < design->top_k; slot++) {
        size_t entry = first + (size_t)slot;
        int choice = choice_of(design, layer->nranks, layer->rank, token, slot);
        weights[terms] = weight_of(design, layer->rank, entry);
        keys[terms] = key_of(design, FOR_OUTPUTS, layer->rank, entry);
        store_element(design->choice_type, layer->choices.data, entry, (uint64_t)(int64_t)choice);
        store_element(weight_type(design), layer->weights.data, entry,
                      encode(weight_type(design), weights[terms]));
        terms += choice != WEFT_MOE_DROPPED;
    }
    for (size_t column = 0; column < design->hidden; column++) {
        double sum = 0;
        for (int i = 0; i < terms; i++) sum += weights[i] * output_of(keys[i], column);
        store_element(design->type, layer->sums.expected, token * design->hidden + column,
                      encode(design->type, sum));
    }
}

void layer_fill(struct layer *layer, uint64_t seed) {
    layer->design.seed = seed;
    expect_rows(layer);
    for (size_t token = 0; token < layer->moe.tokens; token++) fill_token(layer, token);
    struct buffer *inputs[] = {&layer->choices, &layer->tokens, &layer->token_scales, &layer->outputs,
                               &layer->weights};
    for (size_t i = 0; i < LENGTH(inputs); i++) {
        memcpy(inputs[i]->expected, inputs[i]->data, inputs[i]->bytes);
        buffer_upload(inputs[i]);
    }
}

/* ---- Layers ---- */

static size_t count_rows(const struct rank *self, const struct design *design) {
    size_t rows = 0;
    for (int rank = 0; rank < self->nranks; rank++)
        for (size_t token = 0; token < tokens_of(design, rank); token++)
            for (int slot = 0; slot < design->top_k; slot++) {
                int choice = choice_of(design, self->nranks, rank, token, slot);
                rows += choice >= 0 && choice / design->own_experts == self->rank;
            }
    return rows;
}

void layer_open(struct layer *layer, const struct rank *self, struct design design) {
    size_t tokens = tokens_of(&design, self->rank), entries = tokens * (size_t)design.top_k,
           capacity = design.capacity ? design.capacity : count_rows(self, &design),
           bytes = design.hidden * type_bytes(design.type);
    struct buffer_source aligned = {0}, odd = {.misalignment = design.misalignment};
    weft_moe_t moe = {sizeof moe, design.own_experts * self->nranks, design.top_k, design.most_tokens,
                      .tokens = tokens};
    if (design.traffic == NO_TOKENS && design.seed % 2) moe.most_tokens = 0;
    EXPECT_OK(weft_moe_table_bytes(&moe, self->comm, &moe.table_bytes));
    *layer = (struct layer){design,
                            self->comm,
                            self->rank,
                            self->nranks,
                            moe,
                            .capacity = capacity,
                            .table = buffer_open(moe.table_bytes, aligned),
                            .choices = buffer_open(entries * type_bytes(design.choice_type), aligned),
                            .counts = buffer_open((size_t)design.own_experts * sizeof(int64_t), aligned),
                            .tokens = buffer_open(tokens * bytes, odd),
                            .token_scales = buffer_open(tokens * design.scale_bytes, odd),
                            .rows = buffer_open(capacity * bytes, self->rank % 2 ? odd : aligned),
                            .row_scales = buffer_open(capacity * design.scale_bytes, aligned),
                            .origins = buffer_open(capacity * sizeof(int32_t), aligned),
                            .outputs = buffer_open(capacity * bytes, odd),
                            .weights = buffer_open(entries * type_bytes(weight_type(&design)), aligned),
                            .sums = buffer_open(tokens * bytes, self->rank % 2 ? aligned : odd)};
    layer->moe.table = layer->table.mirror;
    layer_fill(layer, design.seed);
}

/* An empty buffer may be NULL. */
static void *place_of(const struct buffer *buffer) {
    return buffer->bytes > 0 ? buffer->mirror : NULL;
}

weft_status_t layer_route(const struct layer *layer) {
    return weft_moe_route(place_of(&layer->choices), layer->design.choice_type, place_of(&layer->counts),
                          &layer->moe, layer->comm, own_stream());
}

weft_status_t layer_dispatch(const struct layer *layer) {
    weft_moe_extras_t extras = {sizeof extras, layer->design.scale_bytes, place_of(&layer->token_scales),
                                place_of(&layer->row_scales), place_of(&layer->origins)};
    return weft_moe_dispatch(place_of(&layer->tokens), place_of(&layer->rows), layer->capacity,
                             layer->design.hidden, layer->design.type, &extras, &layer->moe, layer->comm,
                             own_stream());
}

weft_status_t layer_combine(const struct layer *layer) {
    return weft_moe_combine(place_of(&layer->outputs), layer->capacity,
                            layer->design.unweighted ? NULL : place_of(&layer->weights),
                            place_of(&layer->sums), layer->design.hidden, layer->design.type, &layer->moe,
                            layer->comm, own_stream());
}

weft_status_t layer_issue(const struct layer *layer) {
    weft_status_t status = layer_route(layer);
    if (status == WEFT_OK) status = layer_dispatch(layer);
    return status == WEFT_OK ? layer_combine(layer) : status;
}

#define EACH_BUFFER(X) \
    X(choices)         \
    X(counts) X(tokens) X(token_scales) X(rows) X(row_scales) X(origins) X(outputs) X(weights) X(sums)

void layer_check(const struct layer *layer) {
    EXPECT_OK(outcome_of(layer->comm, WEFT_OK));
#define CHECK(name) buffer_check(&layer->name, "buffer of " #name);
    EACH_BUFFER(CHECK)
}

void layer_close(struct layer *layer) {
#define CLOSE(name) buffer_check_guards(&layer->name, "buffer of " #name), buffer_close(&layer->name);
    CLOSE(table)
    EACH_BUFFER(CLOSE)
}

void check_layer(const struct rank *self, struct design design) {
    describe("layer %d: traffic %d, %s, %zu tokens of %zu, top %d of %d each", (int)design.seed,
             design.traffic, type_name(design.type), design.most_tokens, design.hidden, design.top_k,
             design.own_experts);
    struct layer layer;
    layer_open(&layer, self, design);
    EXPECT_OK(layer_issue(&layer));
    layer_check(&layer);
    layer_close(&layer);
}

weft_status_t outcome_of(weft_comm_t comm, weft_status_t status) {
    wait_for_stream();
    return status == WEFT_OK && on_gpu() ? weft_comm_check(comm) : status;
}
