/* One all-to-all whose counts are read when it runs, with what it should give. */
#ifndef TESTS_API_EXCHANGE_H
#define TESTS_API_EXCHANGE_H

#include "api/buffer.h"

/* A rank sends each other one up to `most_rows` of int32, and both buffers have room for that. */
struct exchange {
    const struct rank *self;
    size_t width, most_rows;
    size_t input_rows, capacity;
    struct buffer input, output, input_counts, output_counts;
};

void exchange_open(struct exchange *exchange, const struct rank *self, size_t width, size_t most_rows);

/* New counts and data, from a seed that all ranks share. */
void exchange_fill(struct exchange *exchange, uint64_t seed);

/* On the thread's stream. */
weft_status_t exchange_issue(const struct exchange *exchange);

void exchange_check(const struct exchange *exchange);
void exchange_close(struct exchange *exchange);

#endif
