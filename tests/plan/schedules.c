/* The verifier accepts every algorithm, and rejects schedules that were spoilt on purpose. */
#include "plan/plan.h"
#include "plan/registry.h"
#include "plan/verifier/verifier.h"

#include "support/unit.h"

enum { MOST_RANKS = 257 };

static struct weft_schedule ranks[MOST_RANKS];
static const struct weft_algorithm *built;

static int free_schedules(void **state) {
    (void)state;
    for (int rank = 0; rank < MOST_RANKS; rank++) weft_schedule_free(&ranks[rank]);
    return 0;
}

static void build(const struct weft_algorithm *algorithm, int nranks, int root) {
    free_schedules(NULL);
    built = algorithm;
    for (int rank = 0; rank < nranks; rank++)
        assert_ok(weft_schedule_build(algorithm, nranks, rank, root, &ranks[rank]));
}

static void verify_all(int nranks) {
    for (const struct weft_algorithm *const *entry = weft_algorithms; *entry; entry++) {
        const struct weft_algorithm *algorithm = *entry;
        int roots = weft_collective_has_root(algorithm->collective) ? nranks : 1;
        for (int root = 0; root < roots; root += nranks <= 16 ? 1 : nranks / 2 - 1) {
            build(algorithm, nranks, root);
            if (weft_verify(ranks, algorithm->collective, root,
                            algorithm->ordered && algorithm->ordered(nranks)) != WEFT_OK)
                fail_msg("%s:%s on %d ranks, root %d: %s", weft_collective_name(algorithm->collective),
                         algorithm->name, nranks, root, weft_error_text());
        }
    }
}

static void every_algorithm_is_right_up_to_64_ranks(void **state) {
    (void)state;
    for (int nranks = 1; nranks <= 64; nranks++) verify_all(nranks);
}

static void every_algorithm_is_right_on_larger_jobs(void **state) {
    (void)state;
    static const int counts[] = {96, 127, 128, MOST_RANKS};
    for (size_t i = 0; i < LENGTH(counts); i++) verify_all(counts[i]);
}

static void build_named(enum weft_collective collective, const char *name, int nranks) {
    const struct weft_algorithm *const *entry = weft_algorithms;
    while ((*entry)->collective != collective || strcmp((*entry)->name, name) != 0) entry++;
    build(*entry, nranks, 0);
}

#define assert_rejected(words) assert_refused(weft_verify(ranks, built->collective, 0, false), words)

static void swap_steps(int rank, int first, int second) {
    struct weft_step step = ranks[rank].steps[first];
    ranks[rank].steps[first] = ranks[rank].steps[second];
    ranks[rank].steps[second] = step;
}

static void wrong_results_are_rejected(void **state) {
    (void)state;
    build_named(WEFT_ALL_REDUCE, "one_shot", 3);
    ranks[0].steps[1].sources[ranks[0].steps[1].nsources++] = input(one(0));
    assert_rejected("output is wrong");

    build_named(WEFT_ALL_TO_ALL, "direct", 3);
    ranks[1].steps[0].sources[0].set.shift = 0;
    assert_rejected("output is wrong");

    build_named(WEFT_ALL_REDUCE, "ring", 4);
    ranks[2].steps[1].sources[0].form = WEFT_PARTIAL;
    assert_rejected("not in the form");

    build_named(WEFT_ALL_GATHER, "ring", 4);
    ranks[2].steps[1].destinations[0].set.first++;
    assert_rejected("another length");

    build_named(WEFT_BARRIER, "tree", 4);
    for (int rank = 0; rank < 4; rank++) ranks[rank].lanes[0].nsteps = 2;
    assert_rejected("may leave before");
}

static void wrong_orders_are_rejected(void **state) {
    (void)state;
    build_named(WEFT_ALL_REDUCE, "ring", 4);
    assert_refused(weft_verify(ranks, WEFT_ALL_REDUCE, 0, true), "deterministic order");

    build_named(WEFT_ALL_REDUCE, "one_shot", 3);
    ranks[0].steps[1].sources[1].set = every(2, 2, -1);
    assert_rejected("different bits");
}

static void deadlocks_are_rejected(void **state) {
    (void)state;
    build_named(WEFT_ALL_REDUCE, "one_shot", 2);
    for (int rank = 0; rank < 2; rank++) swap_steps(rank, 0, 1);
    assert_rejected("deadlock");

    /* This one would run if channels had room for three messages. */
    build_named(WEFT_ALL_REDUCE, "one_shot", 2);
    for (int rank = 0; rank < 2; rank++) ranks[rank].steps[0].turns = ranks[rank].steps[1].turns = 3;
    assert_rejected("deadlock");

    build_named(WEFT_GATHER, "direct", 3);
    ranks[1].steps[0].turns = 2;
    assert_rejected("never received");
}

static void unsafe_overwrites_are_rejected(void **state) {
    (void)state;
    build_named(WEFT_ALL_TO_ALL, "direct", 2);
    swap_steps(0, 0, 2);
    assert_rejected("in place: block 0 of rank 1's output is wrong");

    /* Rank 1 happens to read in time here, but nothing makes it. */
    build_named(WEFT_ALL_REDUCE, "one_shot", 2);
    ranks[0].steps[0].lending = WEFT_LEND_ALWAYS;
    assert_rejected("in place: rank 0, lane 0, step 1: it overwrites");

    build_named(WEFT_ALL_TO_ALL, "direct", 2);
    ranks[0].lanes[0].nsteps = 2;
    ranks[0].lanes[ranks[0].nlanes++] = (struct weft_lane){2, 1};
    assert_rejected("in place: rank 0, lane 1, step 0: it overwrites");
}

static void false_declarations_are_rejected(void **state) {
    (void)state;
    build_named(WEFT_ALL_REDUCE, "halving", 4);
    ranks[3].widest_message++;
    assert_rejected("cut their data differently");
    for (int rank = 0; rank < 4; rank++) ranks[rank].widest_message = 1;
    assert_rejected("wider than declared");

    build_named(WEFT_REDUCE, "direct", 2);
    ranks[1].steps[0].destinations[ranks[1].steps[0].ndestinations++] = output(one(0));
    assert_rejected("does not have");
}

int main(void) {
    const struct CMUnitTest tests[] = {cmocka_unit_test(every_algorithm_is_right_up_to_64_ranks),
                                       cmocka_unit_test(every_algorithm_is_right_on_larger_jobs),
                                       cmocka_unit_test(wrong_results_are_rejected),
                                       cmocka_unit_test(wrong_orders_are_rejected),
                                       cmocka_unit_test(deadlocks_are_rejected),
                                       cmocka_unit_test(unsafe_overwrites_are_rejected),
                                       cmocka_unit_test(false_declarations_are_rejected)};
    return cmocka_run_group_tests(tests, NULL, free_schedules);
}
