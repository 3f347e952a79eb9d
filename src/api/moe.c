/* The calls of moe.h. Most are a collective of the planner's, with work on this rank before or after it. */
#include "api/checks.h"
#include "executor/cut.h"
#include "kernels/routing/routing.h"

#include <weft/moe.h>

/* ---- Buffers ---- */

enum { READ = 0, WRITTEN = 1, UNALIGNED = 2 };

struct array {
    const char *role;
    const void *start;
    size_t lines, columns, width;
    int use;
};

static struct array array_of(const char *role, const void *start, size_t lines, size_t columns, size_t width,
                             int use) {
    return (struct array){role, start, lines, columns, width, use};
}

static weft_status_t check_array(weft_comm_t comm, const struct array *array, struct weft_span *span) {
    *span = (struct weft_span){array->start, 0};
    size_t line = 0;
    if (__builtin_mul_overflow(array->columns, array->width, &line) || line > WEFT_MOST_BYTES ||
        __builtin_mul_overflow(array->lines, line, &span->bytes) || span->bytes > WEFT_MOST_BYTES)
        return weft_refuse("the %s overflows: no buffer holds %zu times %zu elements", array->role,
                           array->lines, array->columns);
    if (span->bytes > 0 && !(array->use & UNALIGNED) && (uintptr_t)array->start % array->width != 0)
        return weft_refuse("the %s (%p) is not aligned to %zu bytes", array->role, array->start,
                           array->width);
    weft_status_t status = weft_check_span(array->role, *span);
    return status == WEFT_OK ? weft_check_pointer(comm, array->role, *span) : status;
}

static bool overlap(struct weft_span a, struct weft_span b) {
    return a.bytes > 0 && b.bytes > 0 && (uintptr_t)a.start < (uintptr_t)b.start + b.bytes &&
           (uintptr_t)b.start < (uintptr_t)a.start + a.bytes;
}

enum { MOST_ARRAYS = 6 };

/* The list ends early with one that has no role. */
static weft_status_t check_arrays(weft_comm_t comm, const struct array arrays[MOST_ARRAYS]) {
    struct weft_span spans[MOST_ARRAYS];
    for (int i = 0; i < MOST_ARRAYS && arrays[i].role; i++) {
        weft_status_t status = check_array(comm, &arrays[i], &spans[i]);
        if (status != WEFT_OK) return status;
        for (int other = 0; other < i; other++)
            if (((arrays[i].use | arrays[other].use) & WRITTEN) && overlap(spans[i], spans[other]))
                return weft_refuse("the %s and the %s overlap", arrays[other].role, arrays[i].role);
    }
    return WEFT_OK;
}

/* ---- Handles ---- */

static weft_status_t check_numbers(const weft_moe_t *moe, int nranks) {
    if (!moe) return weft_refuse("the handle is NULL");
    if (moe->size < sizeof *moe)
        return weft_refuse("the handle's size is %zu; set it to sizeof(weft_moe_t)", moe->size);
    if (moe->experts < 1 || moe->experts % nranks != 0)
        return weft_refuse("%d experts cannot be shared equally among %d ranks", moe->experts, nranks);
    if (moe->top_k < 1 || moe->top_k > WEFT_MOE_MOST_TOP_K)
        return weft_refuse("top_k is %d, not 1 to %d", moe->top_k, WEFT_MOE_MOST_TOP_K);
    if (moe->tokens > moe->most_tokens)
        return weft_refuse("this rank has %zu tokens, but most_tokens is %zu", moe->tokens, moe->most_tokens);
    if (moe->most_tokens > (size_t)(INT32_MAX / nranks / moe->top_k))
        return weft_refuse("%d ranks of %zu tokens make more than 2^31 - 1 choices", nranks,
                           moe->most_tokens);
    return WEFT_OK;
}

/* A GPU's threads sort a run each. The runs are long enough that their tallies take less room than they do.
 */
static uint32_t count_runs(weft_comm_t comm, size_t entries, size_t own_experts) {
    enum { MOST_RUNS = 4096, LEAST_ENTRIES = 32 };
    size_t runs = comm->gpu ? weft_divide_up(entries, LEAST_ENTRIES + 2 * own_experts) : 1;
    return runs < MOST_RUNS ? (uint32_t)runs : MOST_RUNS;
}

static void *take_part(const weft_moe_t *moe, size_t *used, size_t bytes) {
    uintptr_t start = (uintptr_t)moe->table + *used;
    *used += weft_divide_up(bytes, sizeof(uint64_t)) * sizeof(uint64_t);
    return (void *)start;
}

/* Returns its bytes. Where no rank has a token it has room for one, so that the ranks still meet. */
static size_t lay_out(const weft_moe_t *moe, weft_comm_t comm, struct weft_table *table) {
    *table = (struct weft_table){.rank = (uint32_t)comm->rank,
                                 .nranks = (uint32_t)comm->nranks,
                                 .experts = (uint32_t)moe->experts,
                                 .own_experts = (uint32_t)(moe->experts / comm->nranks),
                                 .top_k = (uint32_t)moe->top_k,
                                 .tokens = (uint32_t)moe->tokens,
                                 .most_tokens = moe->most_tokens > 0 ? (uint32_t)moe->most_tokens : 1};
    size_t entries = (size_t)table->nranks * table->most_tokens * table->top_k, used = 0;
    table->runs = count_runs(comm, entries, table->own_experts);
    table->head = take_part(moe, &used, sizeof *table->head);
    table->ways = take_part(moe, &used, table->nranks * sizeof *table->ways);
    table->weights = take_part(moe, &used, entries * sizeof(double));
    table->entries = take_part(moe, &used, entries * sizeof *table->entries);
    table->tallies = take_part(moe, &used, (size_t)table->own_experts * table->runs * sizeof *table->tallies);
    return used;
}

/* Of what all ranks agree on. */
static uint64_t sign(const struct weft_table *table) {
    return weft_hash(weft_hash(table->experts, table->top_k), table->most_tokens);
}

/* Also describes the table as an array, which is left to be checked. */
static weft_status_t open_handle(const weft_moe_t *moe, weft_comm_t comm, weft_type_t type,
                                 struct weft_table *table, struct array *array) {
    weft_status_t status = weft_check_handles(comm, type);
    if (status == WEFT_OK) status = check_numbers(moe, comm->nranks);
    if (status != WEFT_OK) return status;
    size_t bytes = lay_out(moe, comm, table);
    table->stamp = weft_hash(weft_hash(sign(table), table->tokens), comm->serial) | 1;
    *array = array_of("table", moe->table, 1, bytes / sizeof(uint64_t), sizeof(uint64_t), WRITTEN);
    if (moe->table_bytes >= bytes) return WEFT_OK;
    return weft_refuse("the table has %zu bytes, but needs %zu", moe->table_bytes, bytes);
}

weft_status_t weft_moe_table_bytes(const weft_moe_t *moe, weft_comm_t comm, size_t *bytes) {
    if (!comm || !bytes) return weft_refuse_null(comm ? "the pointer for the answer" : "the communicator");
    if (check_numbers(moe, comm->nranks) != WEFT_OK)
        return weft_refuse("%s: %s", __func__, weft_error_text());
    *bytes = lay_out(moe, comm, &(struct weft_table){0});
    return WEFT_OK;
}

/* ---- Issuing ---- */

/* `terms` stands for what the ranks must agree on beyond the shape. */
static struct weft_collective_call signed_call(struct weft_shape shape, uint64_t terms,
                                               struct weft_routing *routing) {
    return (struct weft_collective_call){shape, weft_hash(weft_shape_signature(&shape), terms),
                                         .routing = routing};
}

/* As a group, which gives each call its own copy of its routing. */
static weft_status_t issue(weft_comm_t comm, void *stream, const struct weft_collective_call *calls,
                           int count) {
    weft_status_t status = weft_group_start();
    for (int i = 0; i < count && status == WEFT_OK; i++)
        status = weft_issue(
            comm, &(struct weft_operation){.stream = stream, .is_collective = true, .collective = calls[i]});
    weft_status_t outcome = weft_group_end();
    return status == WEFT_OK ? outcome : status;
}

/* In place, of an array of the table's that has an element for each entry. */
static struct weft_collective_call gather_entries(enum weft_purpose purpose, void *array, weft_type_t type,
                                                  struct weft_routing *routing) {
    const struct weft_table *table = &routing->table;
    size_t count = (size_t)table->most_tokens * table->top_k;
    struct weft_collective_call call = signed_call(
        (struct weft_shape){WEFT_ALL_GATHER, type, .purpose = purpose, .count = count}, sign(table), routing);
    call.input = (char *)array + table->rank * count * weft_type_bytes(type);
    call.output = array;
    return call;
}

static struct weft_collective_call move_rows(size_t hidden, weft_type_t type, struct weft_routing *routing) {
    bool combines = routing->shipment.combines;
    struct weft_shape shape = {combines ? WEFT_REDUCE_SCATTER : WEFT_ALL_GATHER, type, .uneven = true,
                               .purpose = combines ? WEFT_TO_COMBINE : WEFT_TO_DISPATCH, .count = hidden};
    return signed_call(shape, weft_hash(sign(&routing->table), routing->shipment.cargoes[1].columns),
                       routing);
}

/* ---- Mixture of experts ---- */

/* NOLINTBEGIN(readability-non-const-parameter): the executors write through these */

weft_status_t weft_moe_route(const void *choices, weft_type_t type, int64_t *counts, const weft_moe_t *moe,
                             weft_comm_t comm, void *stream) {
    struct weft_routing routing = {0};
    struct array arrays[MOST_ARRAYS] = {0};
    weft_status_t status = open_handle(moe, comm, type, &routing.table, &arrays[0]);
    if (status == WEFT_OK && type != WEFT_INT32 && type != WEFT_INT64)
        status = weft_refuse("choices are int32 or int64, not %s", weft_type_name(type));
    if (status != WEFT_OK) return weft_reject(__func__, status);
    arrays[1] =
        array_of("array of choices", choices, moe->tokens, routing.table.top_k, weft_type_bytes(type), READ);
    arrays[2] = array_of("array of counts", counts, 1, routing.table.own_experts, sizeof *counts, WRITTEN);
    if ((status = check_arrays(comm, arrays)) != WEFT_OK) return weft_reject(__func__, status);

    routing.choices = (struct weft_choices){choices, type == WEFT_INT64, comm->ways, counts};
    struct weft_collective_call call =
        gather_entries(WEFT_TO_ROUTE, routing.table.entries, WEFT_INT32, &routing);
    return issue(comm, stream, &call, 1);
}

static weft_status_t check_hidden(size_t hidden) {
    return hidden > 0 ? WEFT_OK : weft_refuse("the hidden size is 0");
}

/* No table numbers more rows. */
static uint32_t usable(size_t capacity) {
    return capacity < INT32_MAX ? (uint32_t)capacity : INT32_MAX;
}

weft_status_t weft_moe_dispatch(const void *tokens, void *rows, size_t capacity, size_t hidden,
                                weft_type_t type, const weft_moe_extras_t *extras, const weft_moe_t *moe,
                                weft_comm_t comm, void *stream) {
    static const weft_moe_extras_t none = {.size = sizeof none};
    struct weft_routing routing = {0};
    struct array arrays[MOST_ARRAYS] = {0};
    if (!extras) extras = &none;
    weft_status_t status = open_handle(moe, comm, type, &routing.table, &arrays[0]);
    if (status == WEFT_OK) status = check_hidden(hidden);
    if (status == WEFT_OK && extras->size < sizeof *extras)
        status =
            weft_refuse("the size of the extras is %zu; set it to sizeof(weft_moe_extras_t)", extras->size);
    if (status != WEFT_OK) return weft_reject(__func__, status);
    size_t width = weft_type_bytes(type), scale_bytes = extras->scale_bytes;
    arrays[1] = array_of("array of tokens", tokens, moe->tokens, hidden, width, READ | UNALIGNED);
    arrays[2] = array_of("array of rows", rows, capacity, hidden, width, WRITTEN | UNALIGNED);
    arrays[3] = array_of("array of tokens' scales", extras->token_scales, moe->tokens, scale_bytes, 1, READ);
    arrays[4] = array_of("array of rows' scales", extras->row_scales, capacity, scale_bytes, 1, WRITTEN);
    if (extras->origins)
        arrays[5] = array_of("array of origins", extras->origins, capacity, 1, sizeof(int32_t), WRITTEN);
    if ((status = check_arrays(comm, arrays)) != WEFT_OK) return weft_reject(__func__, status);

    routing.shipment = (struct weft_shipment){
        {{(char *)tokens, rows, hidden * width, 1, .width_in_messages = 1},
         {(char *)extras->token_scales, extras->row_scales, scale_bytes, 1, .width_in_messages = 1}},
        usable(capacity),
        extras->origins,
        .combines = false};
    struct weft_collective_call call = move_rows(hidden, type, &routing);
    return issue(comm, stream, &call, 1);
}

weft_status_t weft_moe_combine(const void *rows, size_t capacity, const void *weights, void *sums,
                               size_t hidden, weft_type_t type, const weft_moe_t *moe, weft_comm_t comm,
                               void *stream) {
    struct weft_table table;
    struct array arrays[MOST_ARRAYS] = {0};
    weft_status_t status = open_handle(moe, comm, type, &table, &arrays[0]);
    if (status == WEFT_OK) status = check_hidden(hidden);
    if (status == WEFT_OK && weft_type_is_integer(type))
        status = weft_refuse("only floating types are combined, not %s", weft_type_name(type));
    if (status != WEFT_OK) return weft_reject(__func__, status);
    weft_type_t accumulator = type == WEFT_FLOAT64 ? WEFT_FLOAT64 : WEFT_FLOAT32;
    uint32_t width = (uint32_t)weft_type_bytes(type), wide = (uint32_t)weft_type_bytes(accumulator);
    arrays[1] = array_of("array of rows", rows, capacity, hidden, width, READ | UNALIGNED);
    arrays[2] = array_of("array of sums", sums, moe->tokens, hidden, width, WRITTEN | UNALIGNED);
    if (weights) arrays[3] = array_of("array of weights", weights, moe->tokens, table.top_k, wide, READ);
    if ((status = check_arrays(comm, arrays)) != WEFT_OK) return weft_reject(__func__, status);

    struct weft_routing weighing = {table, .weights = {weights, accumulator == WEFT_FLOAT64}};
    struct weft_routing summing = {
        table, .shipment = {{{sums, (char *)rows, hidden, width, .width_in_messages = wide}},
                            usable(capacity),
                            .combines = true}};
    struct weft_collective_call calls[] = {
        gather_entries(WEFT_TO_WEIGH, table.weights, accumulator, &weighing),
        move_rows(hidden, type, &summing)};
    return issue(comm, stream, calls, WEFT_LENGTH(calls));
}

/* ---- All-to-all ---- */

weft_status_t weft_all_to_all_v_deferred(const void *input, size_t input_rows, const int64_t *input_counts,
                                         void *output, size_t capacity, int64_t *output_counts, size_t width,
                                         weft_type_t type, weft_comm_t comm, void *stream) {
    weft_status_t status = weft_check_handles(comm, type);
    if (status == WEFT_OK && width == 0) status = weft_refuse("the width of a row is 0");
    if (status != WEFT_OK) return weft_reject(__func__, status);
    size_t nranks = (size_t)comm->nranks;
    const struct array arrays[MOST_ARRAYS] = {
        {"input", input, input_rows, width, weft_type_bytes(type), READ | UNALIGNED},
        {"output", output, capacity, width, weft_type_bytes(type), WRITTEN | UNALIGNED},
        {"array of input counts", input_counts, 1, nranks, sizeof *input_counts, READ},
        {"array of output counts", output_counts, 1, nranks, sizeof *output_counts, WRITTEN}};
    if ((status = check_arrays(comm, arrays)) != WEFT_OK) return weft_reject(__func__, status);

    struct weft_routing routing = {.deferred = {input_counts, output_counts, (int64_t)input_rows,
                                                (int64_t)capacity, width, comm->rank, comm->nranks}};
    struct weft_shape of_counts = {WEFT_ALL_TO_ALL, WEFT_INT64, .purpose = WEFT_TO_DEFER, .count = 1},
                      of_rows = {WEFT_ALL_TO_ALL_V, type, .uneven = true, .purpose = WEFT_TO_DEFER};
    struct weft_collective_call calls[] = {signed_call(of_counts, 0, NULL),
                                           signed_call(of_rows, width, &routing)};
    calls[0].input = input_counts, calls[0].output = output_counts;
    calls[1].input = input, calls[1].output = output;
    return issue(comm, stream, calls, WEFT_LENGTH(calls));
}

/* NOLINTEND(readability-non-const-parameter) */
