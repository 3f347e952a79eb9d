/* The verifier accepts every algorithm, and rejects schedules that were spoilt on purpose. */
#include "plan/plan.h"
#include "plan/registry.h"
#include "plan/verifier/verifier.h"

#include "plan/clusters.h"
#include "support/unit.h"

#include <stdio.h>

enum { MOST_RANKS = 257 };

static struct weft_cluster cluster;
static struct weft_schedule ranks[MOST_RANKS];
static const struct weft_algorithm *built;
static bool verified[WEFT_MOST_ALGORITHMS];

static void free_schedules(void) {
    for (int rank = 0; rank < MOST_RANKS; rank++) weft_schedule_free(&ranks[rank]);
}

static int free_all(void **state) {
    (void)state;
    free_schedules();
    weft_cluster_free(&cluster);
    return 0;
}

static void build(const struct weft_algorithm *algorithm, int root) {
    free_schedules();
    built = algorithm;
    for (int rank = 0; rank < cluster.nranks; rank++)
        assert_ok(weft_schedule_build(algorithm, &cluster, rank, root, &ranks[rank]));
}

static void verify_all(const char *name, bool in_rank_order) {
    int nranks = cluster.nranks;
    for (int i = 0; weft_algorithms[i]; i++) {
        const struct weft_algorithm *algorithm = weft_algorithms[i];
        if (!weft_algorithm_fits(algorithm, &cluster)) continue;
        bool ordered = in_rank_order && weft_algorithm_is_ordered(algorithm, &cluster) &&
                       (!algorithm->across || cluster.layout.in_rank_order);
        int roots = weft_collective_has_root(algorithm->collective) ? nranks : 1;
        for (int root = 0; root < roots; root += nranks <= 16 ? 1 : nranks / 2 - 1) {
            build(algorithm, root);
            if (weft_verify(ranks, algorithm->collective, root, ordered) != WEFT_OK)
                fail_msg("%s:%s on %d ranks (%s), root %d: %s", weft_collective_name(algorithm->collective),
                         algorithm->name, nranks, name, root, weft_error_text());
        }
        verified[i] = true;
    }
    free_all(NULL);
}

static void verify_grid(int nnodes, int each) {
    cluster = grid_cluster(nnodes, each, true);
    verify_all("a grid", true);
}

static void every_algorithm_is_right_on_one_node(void **state) {
    (void)state;
    for (int nranks = 1; nranks <= 64; nranks++) verify_grid(1, nranks);
    static const int counts[] = {65, 96, 127, 128, MOST_RANKS};
    for (size_t i = 0; i < LENGTH(counts); i++) verify_grid(1, counts[i]);
}

static void every_algorithm_is_right_on_even_nodes(void **state) {
    (void)state;
    for (int nnodes = 2; nnodes <= 12; nnodes++)
        for (int each = 1; each <= 4; each++) verify_grid(nnodes, each);
    verify_grid(16, 8);
    verify_grid(33, 2);
    verify_grid(2, 72);
}

static void every_algorithm_is_right_on_uneven_nodes_in_any_order(void **state) {
    (void)state;
    for (uint64_t seed = 0; seed < (testing_long() ? 1500U : 150U); seed++) {
        char name[32];
        snprintf(name, sizeof name, "seed %d", (int)seed);
        cluster = random_cluster(seed, 24, seed % 5 == 0);
        verify_all(name, seed % 5 == 0);
    }
    for (int i = 0; weft_algorithms[i]; i++) assert_true(verified[i]);
}

/* Each digit is the size of a node. */
static void verify_in_rank_order(const char *sizes) {
    char letters[MOST_RANKS] = "";
    for (int node = 0; sizes[node]; node++)
        memset(letters + strlen(letters), 'a' + node, (size_t)(sizes[node] - '0'));
    cluster = lettered_cluster(letters, true);
    verify_all(sizes, true);
}

static void hierarchies_keep_the_deterministic_order(void **state) {
    (void)state;
    static const char *const sizes[] = {"22",    "43",  "87",  "222",  "443",  "885",        "4443", "2222",
                                        "44441", "422", "224", "8422", "4483", "2222222222", "66",   "23"};
    for (size_t i = 0; i < LENGTH(sizes); i++) verify_in_rank_order(sizes[i]);
}

static void build_on_grid(enum weft_collective collective, const char *name, int nnodes, int each) {
    free_all(NULL);
    cluster = grid_cluster(nnodes, each, true);
    build(weft_find_algorithm(collective, name), 0);
}

static void build_named(enum weft_collective collective, const char *name, int nranks) {
    build_on_grid(collective, name, 1, nranks);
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

static void faults_of_hierarchies_are_rejected(void **state) {
    (void)state;
    build_on_grid(WEFT_ALL_REDUCE, "switch_ring", 2, 2);
    ranks[0].steps[0].destinations[0].switching = WEFT_UNSWITCHED;
    assert_rejected("only one end");

    free_all(NULL);
    cluster = lettered_cluster("aab", false);
    build(weft_find_algorithm(WEFT_ALL_TO_ALL, "rail_direct"), 0);
    ranks[2].steps[1].destinations[0].set.first = 3;
    assert_rejected("vacant place");

    build(weft_find_algorithm(WEFT_ALL_GATHER, "rail_direct"), 0);
    for (int i = 0; i < ranks[2].nsteps; i++)
        if (ranks[2].steps[i].blocks.first == 3) ranks[2].steps[i].destinations[0].set.first = 2;
    assert_rejected("for a vacant one");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_algorithm_is_right_on_one_node),
        cmocka_unit_test(every_algorithm_is_right_on_even_nodes),
        cmocka_unit_test(every_algorithm_is_right_on_uneven_nodes_in_any_order),
        cmocka_unit_test(hierarchies_keep_the_deterministic_order),
        cmocka_unit_test(wrong_results_are_rejected),
        cmocka_unit_test(wrong_orders_are_rejected),
        cmocka_unit_test(deadlocks_are_rejected),
        cmocka_unit_test(unsafe_overwrites_are_rejected),
        cmocka_unit_test(false_declarations_are_rejected),
        cmocka_unit_test(faults_of_hierarchies_are_rejected)};
    return cmocka_run_group_tests(tests, NULL, free_all);
}
