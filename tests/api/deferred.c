/* All-to-all with counts that are read when it runs, on the host and on GPUs. */
#include "api/exchange.h"
#include "api/layer.h"
#include "api/numbers.h"
#include "support/job.h"
#include "support/memory.h"

static void random_counts(struct rank *self) {
    static const size_t widths[] = {1, 7, 400};
    for (size_t i = 0; i < LENGTH(widths); i++) {
        struct exchange exchange;
        exchange_open(&exchange, self, widths[i], on_gpu() && !testing_long() ? 6 : 200);
        for (uint64_t seed = 0; seed < (testing_long() ? 20 : 2); seed++) {
            describe("width %zu, seed %d", widths[i], (int)seed);
            exchange_fill(&exchange, seed + 20 * i);
            EXPECT_OK(exchange_issue(&exchange));
            exchange_check(&exchange);
        }
        exchange_close(&exchange);
    }
}

/* Each rank sends 2 rows to each, but rank 1 sends `count` to rank 0. */
static void fails_with(struct rank *self, int64_t count, size_t capacity, const char *words) {
    struct exchange exchange;
    rejoin(self, NULL);
    exchange_open(&exchange, self, 3, 4);
    exchange.input_rows = 6;
    exchange.capacity = capacity;
    for (size_t peer = 0; peer < 2; peer++)
        store_element(WEFT_INT64, exchange.input_counts.data, peer,
                      self->rank == 1 && peer == 0 ? (uint64_t)count : 2);
    buffer_upload(&exchange.input_counts);
    EXPECT_ERROR(outcome_of(self->comm, exchange_issue(&exchange)), WEFT_MISMATCH, words);
    exchange_close(&exchange);
}

static void counts_that_do_not_fit_fail(struct rank *self) {
    fails_with(self, -1, 8, "rank 1 gives a negative count of rows, -1");
    fails_with(self, 3, 4, "rank 0 gets 5 rows, which exceeds its capacity of 4");
    fails_with(self, 5, 8, "the counts of rank 1 add up to 7 rows, but its input has only 6");
    fails_with(self, INT64_MAX, 8, "9223372036854775807 rows");
}

int main(int argc, char **argv) {
    static const struct job jobs[] = {
        LESSER_JOB(random_counts, "a"),
        JOB(random_counts, "aaa", "WEFT_SLICE_BYTES=1K", .threads = true),
        LESSER_JOB(random_counts, "aab", "WEFT_ALGO=ring"),
        LESSER_JOB(counts_that_do_not_fit_fail, "aa", .threads = true, .unjoined = true),
    };
    return run_jobs(jobs, LENGTH(jobs), argc, argv);
}
