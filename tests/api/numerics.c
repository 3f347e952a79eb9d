/* The promises of docs/numerics.md, on values whose sums round. */
#include "api/trial.h"
#include "support/job.h"
#include "support/memory.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static const char *const algorithms[] = {"ring", "tree", "one_shot", "two_shot", "halving", "doubling"};

static void rejoin_with(struct rank *self, const char *algorithm, const char *more) {
    char settings[128];
    snprintf(settings, sizeof settings, "WEFT_ALGO=%s%s", algorithm, more);
    rejoin(self, settings);
}

static uint64_t rounding_value(const struct call *call, int rank, uint64_t seed) {
    (void)rank;
    return encode(call->type, ldexp(draw_below(&seed, 2000001) / 1e6 - 1, draw_below(&seed, 6)));
}

static uint64_t extreme_value(const struct call *call, int rank, uint64_t seed) {
    (void)rank;
    static const double values[] = {NAN, INFINITY, -INFINITY, 0.0, -0.0, 0.0, -0.0, 0.0, -0.0, 1};
    return encode(call->type, values[draw_below(&seed, LENGTH(values))]);
}

/* A few of the least steps above zero, of either sign. */
static uint64_t subnormal_value(const struct call *call, int rank, uint64_t seed) {
    (void)rank;
    return (uint64_t)draw_below(&seed, 2) << (8 * type_bytes(call->type) - 1) |
           (uint64_t)draw_below(&seed, 2);
}

static uint64_t huge_value(const struct call *call, int rank, uint64_t seed) {
    (void)rank, (void)seed;
    return encode(call->type, largest_finite(call->type));
}

/* The output of one all-reduce, to be freed with the trial. */
static void reduce(struct rank *self, struct trial *trial, struct call call) {
    trial_prepare(trial, self->comm, call, NULL);
    EXPECT_OK(trial_issue(trial));
    buffer_check_guards(&trial->output.buffer, "output");
}

/* The oracle adds in the deterministic order, and knows nothing of sizes, places or devices. */
static void check_bits(weft_comm_t comm, enum collective collective, weft_type_t type, size_t count) {
    check_call(comm, (struct call){collective, type, count % 2 ? WEFT_AVG : WEFT_SUM, .count = count,
                                   .root = 1, .seed = count, .value = rounding_value,
                                   .in_place = on_gpu() ? NO_RANKS : ODD_RANKS,
                                   .misaligned = on_gpu() ? NO_RANKS : EVEN_RANKS});
}

static void check_all_bits(weft_comm_t comm) {
    for (int type = WEFT_FLOAT16; type < TYPES; type++)
        for (enum collective collective = ALL_REDUCE; collective <= REDUCE_SCATTER_V; collective++)
            for (size_t count = 5; count < (on_gpu() ? 1000 : 30000); count *= 60)
                check_bits(comm, collective, type, count);
}

static void deterministic_bits_depend_on_nothing_else(struct rank *self) {
    const char *ordered[] = {"one_shot", "two_shot", "butterfly", "halving", "doubling"};
    for (size_t i = 0; i < (self->nranks == 4 ? 5U : 3U); i++) {
        rejoin_with(self, ordered[i],
                    i % 2 ? " WEFT_DETERMINISTIC=1 WEFT_SLICE_BYTES=4K" : " WEFT_DETERMINISTIC=1");
        check_all_bits(self->comm);
    }
}

static void deterministic_bits_survive_a_hierarchy(struct rank *self) {
    rejoin_with(self, "rail_two_shot,rail_direct", " WEFT_DETERMINISTIC=1 WEFT_SLICE_BYTES=4K");
    for (enum collective collective = ALL_REDUCE; collective <= REDUCE_SCATTER; collective++) {
        const char *name = NULL;
        check_bits(self->comm, collective, WEFT_FLOAT32, 3000);
        check_bits(self->comm, collective, WEFT_BFLOAT16, 3001);
        EXPECT_OK(weft_comm_last_algorithm(self->comm, &name));
        EXPECT(strncmp(name, "rail_", 5) == 0);
    }
}

static weft_status_t join_with_option(struct rank *self, const char *settings, int deterministic) {
    weft_options_t options = WEFT_OPTIONS_INITIALIZER;
    options.device = device_for(self);
    options.deterministic = deterministic;
    leave(self);
    configure(self, settings);
    return weft_comm_init_rank_with(&self->comm, self->nranks, share_id(self), self->rank, &options);
}

static void an_option_sets_the_mode(struct rank *self) {
    weft_comm_t child = NULL;
    EXPECT_ERROR(join_with_option(self, "WEFT_ALGO=ring", 1), WEFT_INVALID_ARGUMENT,
                 "cannot keep deterministic");
    EXPECT_ERROR(join_with_option(self, "", self->rank == 1), WEFT_MISMATCH, "WEFT_DETERMINISTIC");
    EXPECT_OK(join_with_option(self, "NCCL_ALGO=Ring", 1));
    check_bits(self->comm, ALL_REDUCE, WEFT_FLOAT32, 300);
    EXPECT_OK(weft_comm_split(self->comm, 0, 0, &child));
    check_bits(child, ALL_REDUCE, WEFT_FLOAT32, 300);
    EXPECT_OK(weft_comm_destroy(child));

    /* Without the mode, these inputs do give other bits. */
    struct trial trial;
    EXPECT_OK(join_with_option(self, "NCCL_ALGO=Ring WEFT_DETERMINISTIC=1", 0));
    reduce(self, &trial,
           (struct call){ALL_REDUCE, WEFT_FLOAT32, WEFT_SUM, .count = 300, .value = rounding_value});
    EXPECT(memcmp(trial.output.data, trial.output.expected, 300 * sizeof(float)) != 0);
    trial_discard(&trial);
}

static void special_values_in_any_order(struct rank *self) {
    for (size_t i = 0; i < LENGTH(algorithms); i++) {
        rejoin_with(self, algorithms[i], "");
        for (int type = WEFT_FLOAT16; type < TYPES; type++)
            for (int op = WEFT_MAX; op <= WEFT_MIN; op++)
                check_call(self->comm, (struct call){ALL_REDUCE, type, op, .count = 211, .seed = i,
                                                     .value = extreme_value});
        for (int type = WEFT_FLOAT16; type < TYPES; type++)
            check_call(self->comm, (struct call){ALL_REDUCE, type, WEFT_SUM, .count = 211, .seed = i,
                                                 .value = subnormal_value});
    }
}

static void averages_do_not_overflow(struct rank *self) {
    for (size_t i = 0; i < LENGTH(algorithms); i++) {
        rejoin_with(self, algorithms[i], "");
        for (int type = WEFT_FLOAT16; type < TYPES; type++) {
            struct trial trial;
            reduce(self, &trial, (struct call){ALL_REDUCE, type, WEFT_AVG, .count = 40, .value = huge_value});
            for (size_t at = 0; at < 40; at++) {
                double share = decode(type, load_element(type, trial.output.data, at)) / largest_finite(type);
                EXPECT(share <= 1 && share > 0.98);
            }
            trial_discard(&trial);
        }
    }
}

static void ranks_and_runs_agree_within_the_bound(struct rank *self) {
    enum { COUNT = 128 };
    for (size_t i = 0; i < LENGTH(algorithms); i++) {
        uint16_t first[COUNT];
        for (int run = 0; run < 2; run++) {
            struct trial trial;
            rejoin_with(self, algorithms[i], "");
            reduce(
                self, &trial,
                (struct call){ALL_REDUCE, WEFT_BFLOAT16, WEFT_SUM, .count = COUNT, .value = rounding_value});
            if (run == 0) memcpy(first, trial.output.data, sizeof first);
            share(self, 0, first, sizeof first);
            EXPECT(memcmp(first, trial.output.data, sizeof first) == 0);

            double magnitudes[COUNT];
            for (size_t at = 0; at < COUNT; at++)
                magnitudes[at] =
                    fabs(decode(WEFT_BFLOAT16, load_element(WEFT_BFLOAT16, trial.input.data, at)));
            void *mirror = mirror_open(magnitudes, sizeof magnitudes);
            mirror_write(mirror, magnitudes, sizeof magnitudes);
            EXPECT_OK(
                weft_all_reduce(mirror, mirror, COUNT, WEFT_FLOAT64, WEFT_SUM, self->comm, own_stream()));
            mirror_read(magnitudes, mirror, sizeof magnitudes);
            mirror_close(mirror);
            for (size_t at = 0; at < COUNT; at++) {
                double wanted = decode(WEFT_BFLOAT16, load_element(WEFT_BFLOAT16, trial.output.expected, at));
                EXPECT(fabs(decode(WEFT_BFLOAT16, first[at]) - wanted) <=
                       self->nranks * 0x1p-8 * magnitudes[at]);
            }
            trial_discard(&trial);
        }
    }
}

/* 256 + 1 is 256 in bfloat16, so a ring that rounds at each hop loses ones. */
static uint64_t one_large_value(const struct call *call, int rank, uint64_t seed) {
    (void)seed;
    return encode(call->type, rank == 0 ? 256 : 1);
}

static void wide_partials_round_once(struct rank *self) {
    struct call call = {ALL_REDUCE, WEFT_BFLOAT16, WEFT_SUM, .count = 500, .value = one_large_value};
    struct trial trial;
    rejoin_with(self, "ring", "");
    reduce(self, &trial, call);
    EXPECT(memcmp(trial.output.data, trial.output.expected, 2 * call.count) != 0);
    trial_discard(&trial);
    rejoin_with(self, "ring", " WEFT_ACCUMULATE=wide");
    check_call(self->comm, call);
}

int main(int argc, char **argv) {
    /* A peer orders two blocks of a kernel in place, which ThreadSanitizer sees only within a process. */
    const struct job jobs[] = {
        LESSER_JOB(deterministic_bits_depend_on_nothing_else, "aaaa"),
        LESSER_JOB(deterministic_bits_depend_on_nothing_else, "ababaab"),
        JOB(deterministic_bits_survive_a_hierarchy, "aabbcc"),
        LESSER_JOB(deterministic_bits_survive_a_hierarchy, "aaaabbb"),
        LESSER_JOB(deterministic_bits_survive_a_hierarchy, "aaaabbc"),
        JOB(an_option_sets_the_mode, "aaaa"),
        LESSER_JOB(special_values_in_any_order, "aaaaa"),
        LESSER_JOB(averages_do_not_overflow, "aaaaa"),
        JOB(ranks_and_runs_agree_within_the_bound, "aaaaaa", .threads = on_gpu()),
        JOB(wide_partials_round_once, "aaaaa"),
    };
    return run_jobs(jobs, LENGTH(jobs), argc, argv);
}
