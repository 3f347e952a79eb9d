/* Which algorithm is chosen: by cost, by WEFT_ALGO, by NCCL_ALGO, and in deterministic mode. */
#include "plan/plan.h"
#include "plan/registry.h"

#include "plan/clusters.h"
#include "support/unit.h"

#include <stdio.h>

static struct weft_choice choose(const struct weft_settings *settings, int nranks, int nnodes,
                                 enum weft_collective collective, size_t bytes) {
    struct weft_cluster cluster = grid_cluster(nnodes, nranks / nnodes, false);
    struct weft_planner *planner = planner_for(&cluster, settings);
    struct weft_choice choice =
        weft_planner_choose(planner, &(struct weft_question){collective, bytes, 4, 4, true});
    weft_planner_destroy(planner);
    weft_cluster_free(&cluster);
    return choice;
}

static const char *chosen(struct weft_settings settings, enum weft_collective collective, size_t bytes) {
    return choose(&settings, 6, 1, collective, bytes).algorithm->name;
}

#define WITH(...) ((struct weft_settings){__VA_ARGS__})

static void size_and_scale_change_the_choice(void **state) {
    (void)state;
    const struct weft_settings none = {0};
    assert_string_equal(choose(&none, 4, 1, WEFT_ALL_REDUCE, 8).algorithm->name, "one_shot");
    assert_string_equal(choose(&none, 4, 1, WEFT_ALL_REDUCE, 64 * MIB).algorithm->name, "two_shot");
    assert_string_equal(choose(&none, 1024, 1024, WEFT_ALL_REDUCE, 8).algorithm->name, "doubling");
    assert_string_equal(choose(&none, 1024, 1024, WEFT_ALL_TO_ALL, 8 * KIB).algorithm->name, "tree");
    assert_string_not_equal(choose(&none, 1024, 1024, WEFT_ALL_TO_ALL, 1024 * MIB).algorithm->name, "tree");
}

static void expect_usable_answers(struct weft_cluster cluster, bool deterministic) {
    struct weft_planner *planner = planner_for(&cluster, &WITH(.deterministic = deterministic));
    for (int collective = 0; collective < WEFT_COLLECTIVES; collective++)
        for (size_t bytes = 0; bytes < MIB * MIB; bytes = bytes * 50 + 4) {
            struct weft_choice choice =
                weft_planner_choose(planner, &(struct weft_question){collective, bytes, 4, 4, true});
            assert_int_equal(choice.algorithm->collective, collective);
            assert_in_range(choice.message_bytes, WEFT_MIN_SLICE_BYTES, WEFT_SLOT_BYTES);
            assert_in_range(choice.copies, 1, WEFT_MAX_LANES);
            assert_true(weft_algorithm_fits(choice.algorithm, &cluster));
            assert_true(choice.predicted_us >= 0 && choice.predicted_us < 1e15);
            if (deterministic && weft_collective_reduces(collective))
                assert_true(weft_algorithm_is_ordered(choice.algorithm, &cluster));
        }
    weft_planner_destroy(planner);
    weft_cluster_free(&cluster);
}

static void there_is_always_a_usable_answer(void **state) {
    (void)state;
    for (int nranks = 1; nranks <= WEFT_MAX_RANKS / 8; nranks = nranks * 3 + 1)
        expect_usable_answers(grid_cluster(nranks, 1, false), nranks % 2);
    for (uint64_t seed = 0; seed < 60; seed++)
        expect_usable_answers(random_cluster(seed, 200, seed % 2), seed % 2);
}

static void rules_apply_in_order(void **state) {
    (void)state;
    struct weft_settings settings = {
        .algo = "AllReduce : Tree < 1MiB, all_reduce:ring; all-to-all:tree>=1K<=2K,"};
    assert_string_equal(chosen(settings, WEFT_ALL_REDUCE, MIB - 1), "tree");
    assert_string_equal(chosen(settings, WEFT_ALL_REDUCE, MIB), "ring");
    assert_string_equal(chosen(settings, WEFT_ALL_TO_ALL, KIB - 1), "direct");
    assert_string_equal(chosen(settings, WEFT_ALL_TO_ALL, KIB), "tree");
    assert_string_equal(chosen(settings, WEFT_ALL_TO_ALL, 2 * KIB + 1), "direct");
    assert_string_equal(chosen(WITH(.algo = "Ring"), WEFT_ALL_TO_ALL_V, 0), "ring");
    assert_string_equal(chosen(WITH(.algo = "Ring"), WEFT_GATHER, 8), "direct");
    assert_string_equal(chosen(WITH(.algo = "auto<1K,ring"), WEFT_ALL_REDUCE, 8), "one_shot");
}

static void bad_rules_name_their_fault(void **state) {
    (void)state;
    assert_refused(weft_planner_check_settings(&WITH(.algo = "rnig")), "\"rnig\" is not an algorithm");
    assert_refused(weft_planner_check_settings(&WITH(.algo = "gather:ring")), "use one of auto, direct");
    assert_refused(weft_planner_check_settings(&WITH(.algo = "sum:ring")), "\"sum\" is not a collective");
    assert_refused(weft_planner_check_settings(&WITH(.algo = "ring<lots")), "\"lots\" is not a size");
    assert_refused(weft_planner_check_settings(&WITH(.algo = "ring>2M<1M")), "no size");
    assert_refused(weft_planner_check_settings(&WITH(.algo = "ring<0")), "no size");
    struct weft_settings many = {0};
    for (size_t i = 0; i < 65; i++) snprintf(many.algo + 5 * i, 6, "ring,");
    assert_refused(weft_planner_check_settings(&many), "more than 64");
}

static void nccl_algo_narrows_the_choice(void **state) {
    (void)state;
    assert_string_equal(chosen(WITH(.nccl_algo = "Ring"), WEFT_ALL_REDUCE, 8), "ring");
    assert_string_equal(chosen(WITH(.nccl_algo = "Ring"), WEFT_ALL_TO_ALL, 8), "direct");
    assert_string_equal(chosen(WITH(.nccl_algo = "Ring,Tree"), WEFT_ALL_REDUCE, 8), "tree");
    assert_string_equal(chosen(WITH(.nccl_algo = "ring;allreduce:tree"), WEFT_ALL_REDUCE, 64 * MIB), "tree");
    assert_string_equal(chosen(WITH(.nccl_algo = "ring;allreduce:tree"), WEFT_BROADCAST, 8), "ring");
    assert_string_not_equal(chosen(WITH(.nccl_algo = "^Ring"), WEFT_BROADCAST, 64 * MIB), "ring");
    assert_string_equal(chosen(WITH(.nccl_algo = "NVLS"), WEFT_ALL_REDUCE, 8), "one_shot");
}

static weft_status_t start_in_order(const char *layout, struct weft_settings settings) {
    struct weft_cluster cluster = lettered_cluster(layout, true);
    struct weft_planner *planner = NULL;
    settings.deterministic = true;
    assert_ok(weft_planner_create(&settings, &planner));
    weft_status_t status = weft_planner_survey(planner, &cluster);
    weft_planner_destroy(planner);
    weft_cluster_free(&cluster);
    return status;
}

static void deterministic_mode_refuses_a_rule_that_breaks_its_order(void **state) {
    (void)state;
    assert_refused(start_in_order("aaa", WITH(.algo = "ring")), "all_reduce:ring, which cannot keep");
    assert_refused(start_in_order("aaa", WITH(.algo = "reduce:tree>1G")), "put reduce:auto before it");
    assert_refused(start_in_order("aaa", WITH(.algo = "auto<=1M,halving")), "all_reduce:halving");
    assert_refused(start_in_order("aaabbb", WITH(.algo = "rail_two_shot")), "on 6 ranks on 2 nodes");
    assert_ok(start_in_order("aa", WITH(.algo = "tree")));
    assert_ok(start_in_order("aaaa", WITH(.algo = "halving")));
    assert_ok(start_in_order("aaa", WITH(.algo = "all_gather:ring")));
    assert_ok(start_in_order("aaa", WITH(.algo = "all_reduce:auto,reduce:direct,reduce_scatter:auto,ring")));
    assert_ok(start_in_order("aaa", WITH(.nccl_algo = "Ring")));
}

static void deterministic_mode_is_hierarchical_on_aligned_nodes(void **state) {
    (void)state;
    static const char *const layouts[] = {"aabbcc", "aaaabbbbccccddddeee", "aaaabbcc", "aabbcccc",
                                          "aabbccddeeffgghhiijj"};
    for (size_t i = 0; i < LENGTH(layouts); i++) {
        struct weft_cluster cluster = lettered_cluster(layouts[i], true);
        assert_true(
            weft_algorithm_is_ordered(weft_find_algorithm(WEFT_ALL_REDUCE, "rail_two_shot"), &cluster));
        assert_true(
            weft_algorithm_is_ordered(weft_find_algorithm(WEFT_REDUCE_SCATTER, "rail_direct"), &cluster));
        assert_true(weft_algorithm_is_ordered(weft_find_algorithm(WEFT_REDUCE, "rail_direct"), &cluster));
        weft_cluster_free(&cluster);
    }
}

static const char *chosen_on_p5(struct weft_settings settings, struct weft_question question) {
    struct weft_cluster cluster = built_in_cluster("p5", 16);
    struct weft_planner *planner = planner_for(&cluster, &settings);
    const char *name = weft_planner_choose(planner, &question).algorithm->name;
    weft_planner_destroy(planner);
    weft_cluster_free(&cluster);
    return name;
}

static void nccls_names_cover_the_hierarchical_algorithms(void **state) {
    (void)state;
    struct weft_question sum = {WEFT_ALL_REDUCE, 1024 * MIB, 4, 4, true},
                         gather = {WEFT_ALL_GATHER, MIB, 4, 4, true};
    assert_string_equal(chosen_on_p5(WITH(.nccl_algo = "Ring"), sum), "rail_ring");
    assert_string_equal(chosen_on_p5(WITH(.nccl_algo = "Tree"), sum), "rail_tree");
    assert_string_equal(chosen_on_p5(WITH(.nccl_algo = "NVLSTree"), sum), "switch_tree");
    assert_string_equal(chosen_on_p5(WITH(.nccl_algo = "PAT"), gather), "rail_tree");
}

static void the_switch_reduces_only_what_it_can(void **state) {
    (void)state;
    struct weft_question question = {WEFT_ALL_REDUCE, MIB, 4, 4, true};
    assert_string_equal(chosen_on_p5(WITH(.algo = "switch_ring"), question), "switch_ring");
    assert_null(strstr(chosen_on_p5(WITH(.deterministic = true), question), "switch"));
    question.switch_can_reduce = false;
    assert_null(strstr(chosen_on_p5(WITH(.algo = "switch_ring"), question), "switch"));
    assert_string_equal(chosen(WITH(.algo = "switch,rail_ring,tree"), WEFT_ALL_REDUCE, 8), "tree");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(size_and_scale_change_the_choice),
        cmocka_unit_test(there_is_always_a_usable_answer),
        cmocka_unit_test(rules_apply_in_order),
        cmocka_unit_test(bad_rules_name_their_fault),
        cmocka_unit_test(nccl_algo_narrows_the_choice),
        cmocka_unit_test(nccls_names_cover_the_hierarchical_algorithms),
        cmocka_unit_test(the_switch_reduces_only_what_it_can),
        cmocka_unit_test(deterministic_mode_refuses_a_rule_that_breaks_its_order),
        cmocka_unit_test(deterministic_mode_is_hierarchical_on_aligned_nodes)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
