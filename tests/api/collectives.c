/* Every collective against the oracle, over algorithms, sizes, layouts and kinds of memory. */
#include "api/matrix.h"
#include "api/trial.h"
#include "support/job.h"

#include <stdio.h>
#include <string.h>

static void library_memory(struct rank *self) {
    bool one_node = strspn(self->job->layout, "a") == (size_t)self->nranks;
    for (size_t i = 0; i < LENGTH(algorithms) + (one_node ? 0 : LENGTH(hierarchical)); i++) {
        char settings[128];
        snprintf(settings, sizeof settings, "WEFT_ALGO=%s",
                 i < LENGTH(algorithms) ? algorithms[i] : hierarchical[i - LENGTH(algorithms)]);
        rejoin(self, settings);
        for (enum collective collective = 0; collective < COLLECTIVES; collective++) {
            struct call call = random_call(collective, 300 * KIB, self->nranks, i);
            call.shared_input = i % 2 ? ALL_RANKS : EVEN_RANKS;
            call.shared_output = i % 3 ? ALL_RANKS : ODD_RANKS;
            check_call(self->comm, call);
        }
    }
}

/* More allocations than a rank keeps mapped, and more shapes than it keeps recipes for. */
static void caches_turn_over(struct rank *self) {
    for (size_t i = 0; i < 300; i++) {
        struct call call = plain_call(ALL_TO_ALL, 8 * KIB + i % 200, i);
        call.shared_input = ALL_RANKS;
        check_call(self->comm, call);
    }
}

static void outputs_larger_than_the_cache(struct rank *self) {
    for (enum collective collective = ALL_REDUCE; collective <= ALL_TO_ALL; collective += ALL_TO_ALL) {
        struct call call = plain_call(collective, 5 * MIB + 3, 1);
        call.misaligned = ODD_RANKS;
        check_call(self->comm, call);
    }
}

/* Rank 0 lends its input while it streams to its output. Rank 1 can lend only its output. */
static void either_buffer_is_lent(struct rank *self) {
    struct call call = plain_call(ALL_GATHER, 2 * MIB + 3, 1);
    call.shared_input = EVEN_RANKS;
    call.shared_output = ODD_RANKS;
    check_call(self->comm, call);
}

/* A root runs ahead until the channels are full, and a late rank finds the others asleep. */
static void ranks_out_of_step(struct rank *self) {
    uint64_t state = (uint64_t)self->rank;
    for (int i = 0; i < repeats(600); i++) {
        if (draw_below(&state, 50) == 0) sleep_us(draw_below(&state, 4000));
        struct call call =
            plain_call(i / 100 % 2 ? REDUCE : BROADCAST, (size_t[]){1, 200, 9000}[i / 200 % 3], (uint64_t)i);
        check_call(self->comm, call);
    }
}

static void barrier_waits_for_all(struct rank *self) {
    for (int late = 0; late < self->nranks; late++) {
        weft_request_t request = NULL;
        int done = 0;
        if (self->rank != late) {
            EXPECT_OK(weft_group_start());
            EXPECT_OK(weft_barrier(self->comm, NULL));
            EXPECT_OK(weft_group_end_async(&request));
            sleep_us(20000);
            EXPECT_OK(weft_test(request, &done));
        }
        EXPECT(!done);
        meet(self);
        EXPECT_OK(request ? weft_wait(request) : weft_barrier(self->comm, NULL));
    }
}

int main(int argc, char **argv) {
    static const struct job jobs[] = {
        LESSER_JOB(all_sizes, "a"),
        JOB(all_sizes, "aa"),
        JOB(all_sizes, "aaa", .threads = true),
        LESSER_JOB(all_sizes, "aaaaaaaa"),
        LESSER_JOB(all_sizes, "ab"),
        LESSER_JOB(all_sizes, "abab"),
        JOB(all_sizes, "aabbc", .threads = true),
        JOB(all_sizes, "abc", .unruly = true),
        LESSER_JOB(all_sizes, "aaa", .settings = "WEFT_SINGLE_COPY=on"),
        LESSER_JOB(all_sizes, "aa", .settings = "WEFT_SINGLE_COPY=off WEFT_SLICE_BYTES=1M"),
        LESSER_JOB(all_sizes, "aaa", .settings = "WEFT_ACCUMULATE=wide WEFT_LANES=8"),
        LESSER_JOB(all_sizes, "ab", .settings = "FI_PROVIDER=tcp,ofi_rxm"),
        JOB(all_sizes, "ab", .settings = "FI_PROVIDER=udp,ofi_rxd", .long_only = true),
        JOB(all_sizes, "aaaabbbbccccdddd", .long_only = true),
        LESSER_JOB(all_algorithms, "aa"),
        LESSER_JOB(all_algorithms, "aaa", .settings = "WEFT_SINGLE_COPY=on"),
        JOB(all_algorithms, "aaaa", .threads = true),
        LESSER_JOB(all_algorithms, "aaaaaaa"),
        LESSER_JOB(all_algorithms, "aabbb"),
        LESSER_JOB(all_algorithms, "abc", .unruly = true),
        JOB(all_algorithms, "aaaaaaaaaaaaa", .long_only = true),
        LESSER_JOB(all_algorithms, "abcab"),
        LESSER_JOB(hierarchical_algorithms, "aabb"),
        JOB(hierarchical_algorithms, "abcabca", .threads = true),
        LESSER_JOB(hierarchical_algorithms, "baaacc", .unruly = true),
        JOB(hierarchical_algorithms, "aaaaabbbccccddee", .long_only = true),
        LESSER_JOB(all_types_and_operators, "abaab", .settings = "WEFT_ALGO=rail_ring"),
        LESSER_JOB(all_types_and_operators, "aabbc", .settings = "WEFT_ALGO=rail_tree"),
        LESSER_JOB(all_types_and_operators, "abb", .settings = "WEFT_ALGO=rail_butterfly,rail_direct"),
        JOB(library_memory, "abba", .settings = "WEFT_SINGLE_COPY=on"),
        LESSER_JOB(all_types_and_operators, "aaa"),
        LESSER_JOB(all_types_and_operators, "aaaaa", .settings = "WEFT_ALGO=ring"),
        LESSER_JOB(all_types_and_operators, "aaaa", .settings = "WEFT_ALGO=tree"),
        JOB(library_memory, "aaa"),
        JOB(library_memory, "aab", .threads = true),
        JOB(caches_turn_over, "aa"),
        LESSER_JOB(outputs_larger_than_the_cache, "aa"),
        LESSER_JOB(outputs_larger_than_the_cache, "ab"),
        LESSER_JOB(either_buffer_is_lent, "aa"),
        JOB(ranks_out_of_step, "aaa", .threads = true),
        JOB(ranks_out_of_step, "aab"),
        JOB(ranks_out_of_step, "ab", .unruly = true),
        JOB(barrier_waits_for_all, "aab"),
        JOB(barrier_waits_for_all, "aaaaa", .settings = "WEFT_ALGO=tree"),
    };
    return run_jobs(jobs, LENGTH(jobs), argc, argv);
}
