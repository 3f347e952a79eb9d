#include "api/exchange.h"

#include "api/layer.h"
#include "api/numbers.h"
#include "support/memory.h"

void exchange_open(struct exchange *exchange, const struct rank *self, size_t width, size_t most_rows) {
    size_t nranks = (size_t)self->nranks, rows = nranks * most_rows, bytes = rows * width * sizeof(int32_t);
    struct buffer_source aligned = {0}, odd = {.misalignment = width % 16};
    *exchange = (struct exchange){self, width, most_rows, rows, .capacity = rows};
    exchange->input = buffer_open(bytes, odd);
    exchange->output = buffer_open(bytes, aligned);
    exchange->input_counts = buffer_open(nranks * sizeof(int64_t), aligned);
    exchange->output_counts = buffer_open(nranks * sizeof(int64_t), aligned);
}

/* Writes a block at element `at`, and its count, and returns where the next one starts. A third are empty. */
static size_t write_block(const struct exchange *exchange, uint64_t seed, int from, int to, void *elements,
                          size_t at, void *count) {
    uint64_t state = derive(derive(seed, (uint64_t)from), (uint64_t)to);
    size_t rows = draw_below(&state, 3) ? (size_t)draw_below(&state, exchange->most_rows + 1) : 0;
    store_element(WEFT_INT64, count, 0, rows);
    for (size_t i = 0; i < rows * exchange->width; i++)
        store_element(WEFT_INT32, elements, at++, draw(&state));
    return at;
}

void exchange_fill(struct exchange *exchange, uint64_t seed) {
    size_t sent = 0, received = 0;
    for (int peer = 0, rank = exchange->self->rank; peer < exchange->self->nranks; peer++) {
        size_t count_at = (size_t)peer * sizeof(int64_t);
        sent = write_block(exchange, seed, rank, peer, exchange->input.data, sent,
                           exchange->input_counts.data + count_at);
        received = write_block(exchange, seed, peer, rank, exchange->output.expected, received,
                               exchange->output_counts.expected + count_at);
    }
    buffer_upload(&exchange->input);
    buffer_upload(&exchange->input_counts);
}

weft_status_t exchange_issue(const struct exchange *exchange) {
    return weft_all_to_all_v_deferred(exchange->input.mirror, exchange->input_rows,
                                      (void *)exchange->input_counts.mirror, exchange->output.mirror,
                                      exchange->capacity, (void *)exchange->output_counts.mirror,
                                      exchange->width, WEFT_INT32, exchange->self->comm, own_stream());
}

void exchange_check(const struct exchange *exchange) {
    EXPECT_OK(outcome_of(exchange->self->comm, WEFT_OK));
    buffer_check(&exchange->output_counts, "array of output counts");
    buffer_check(&exchange->output, "output");
}

void exchange_close(struct exchange *exchange) {
    struct buffer *buffers[] = {&exchange->input, &exchange->output, &exchange->input_counts,
                                &exchange->output_counts};
    for (size_t i = 0; i < LENGTH(buffers); i++)
        buffer_check_guards(buffers[i], "buffer"), buffer_close(buffers[i]);
}
