/* The simulator against times worked out by hand, the cost model against the simulator, and both against the
 * wires. */
#include "bench/model/model.h"
#include "plan/model/bound.h"
#include "plan/registry.h"
#include "plan/simulator/simulator.h"

#include "support/unit.h"

#define GIB (1024 * MIB)

#define assert_near(value, wanted, tolerance) assert_float_equal((value) / (wanted), 1, tolerance)

static struct weft_simulation simulate(const char *machine, int nnodes, enum weft_collective collective,
                                       const char *name, size_t bytes, int copies) {
    struct weft_site site;
    struct weft_simulation simulation;
    struct weft_question question = weft_plain_question(collective, bytes);
    struct weft_choice choice = {weft_find_algorithm(collective, name), MIB, .copies = copies};
    assert_ok(weft_site_open(&site, machine, nnodes));
    assert_ok(weft_simulate(&site.cluster, &question, &choice, &simulation));
    weft_site_close(&site);
    return simulation;
}

/* A launch is 5 us, and a hop 2 us over NVLink or 20 us over EFA. Each end of a message adds 0.1 us. */
static void latencies_add_up_along_a_chain(void **state) {
    (void)state;
    assert_near(simulate("p5", 1, WEFT_BROADCAST, "ring", 8, 1).time_us, 5 + 7 * 2.2, 1e-3);
    assert_near(simulate("p5", 2, WEFT_BROADCAST, "ring", 8, 1).time_us, 5 + 14 * 2.2 + 21, 1e-2);
}

/* A GPU's rails carry 46.5 GB/s on p5. On p4d two GPUs share 11.6 GB/s. */
static void ranks_that_share_a_link_slow_each_other(void **state) {
    (void)state;
    struct weft_simulation own = simulate("p5", 2, WEFT_ALL_TO_ALL, "direct", GIB, 4);
    struct weft_simulation shared = simulate("p4d", 2, WEFT_ALL_TO_ALL, "direct", GIB, 4);
    assert_near(own.time_us, 0.5 * GIB / 46.5e3, 0.02);
    assert_near(shared.time_us, 2 * 0.5 * GIB / 11.625e3, 0.02);
    assert_string_equal(shared.bottleneck, "network");
    assert_near(simulate("p5", 4, WEFT_GATHER, "direct", GIB, 4).time_us, 0.75 * GIB / 46.5e3, 0.02);
    assert_string_equal(simulate("p5", 1, WEFT_ALL_TO_ALL, "direct", GIB, 4).bottleneck, "NVLink");
}

/* One copy of a ring waits for each hop: 20 us, and 22.6 us for the message. */
static void copies_hide_latency(void **state) {
    (void)state;
    double wires = 2 * 0.75 * (4.0 * GIB / 8) / 11.625e3 * 2,
           one = simulate("dgx-h100", 4, WEFT_ALL_GATHER, "rail_ring", 4 * GIB, 1).time_us;
    assert_near(simulate("p4d", 4, WEFT_ALL_REDUCE, "rail_ring", 4 * GIB, 4).time_us, wires, 0.02);
    assert_true(simulate("p5", 4, WEFT_ALL_GATHER, "rail_ring", 4 * GIB, 1).time_us > 1.3 * one);
}

static void a_case_that_is_too_large_is_refused(void **state) {
    (void)state;
    struct weft_site site;
    struct weft_simulation simulation;
    struct weft_question question = weft_plain_question(WEFT_ALL_TO_ALL, GIB);
    assert_ok(weft_site_open(&site, "p5", 1000));
    struct weft_choice choice = {weft_find_algorithm(WEFT_ALL_TO_ALL, "direct"), MIB, .copies = 1};
    assert_refused(weft_simulate(&site.cluster, &question, &choice, &simulation), "too large");
    weft_site_close(&site);
}

static void expect_none_beats_the_wires(const struct weft_site *site, struct weft_question question,
                                        bool simulates) {
    struct weft_choice candidates[WEFT_MOST_ALGORITHMS];
    double bound = weft_wire_bound(&site->cluster, &question);
    assert_true(bound > 0);
    for (int i = weft_planner_candidates(site->planner, &question, candidates) - 1; i >= 0; i--) {
        struct weft_simulation simulation = {.time_us = bound};
        if (simulates) assert_ok(weft_simulate(&site->cluster, &question, &candidates[i], &simulation));
        if (candidates[i].predicted_us < bound || simulation.time_us < bound)
            fail_msg(
                "%s:%s of %zu bytes on %d ranks: predicted %g and simulated %g us, but the wires need %g",
                weft_collective_name(question.collective), candidates[i].algorithm->name, question.bytes,
                site->cluster.nranks, candidates[i].predicted_us, simulation.time_us, bound);
    }
}

static void no_prediction_beats_the_wires(void **state) {
    (void)state;
    static const int counts[] = {1, 2, 3, 4, 5, 16, 19, 36, 100, 1000};
    for (int machine = 0; weft_machine_builtin(machine); machine++)
        for (size_t i = 0; i < LENGTH(counts); i++) {
            struct weft_site site;
            assert_ok(weft_site_open(&site, weft_machine_builtin(machine), counts[i]));
            for (int collective = 0; collective <= WEFT_ALL_TO_ALL; collective++)
                for (size_t bytes = 4 * KIB; bytes <= 16 * GIB; bytes *= 4)
                    expect_none_beats_the_wires(&site, weft_plain_question(collective, bytes),
                                                counts[i] <= 3 && bytes == 64 * MIB);
            weft_site_close(&site);
        }
}

static void expect_good_choices(const char *machine, int nnodes, size_t most_bytes) {
    struct weft_site site;
    assert_ok(weft_site_open(&site, machine, nnodes));
    for (int collective = 0; collective <= WEFT_ALL_TO_ALL; collective++)
        for (size_t bytes = 16; bytes <= most_bytes; bytes *= 4) {
            struct weft_question question = weft_plain_question(collective, bytes);
            struct weft_regret regret;
            assert_ok(weft_find_regret(&site, &question, &regret));
            if (regret.ratio > 1.1)
                fail_msg("%s of %zu bytes on %d of %s: %s takes %.2f times as long as %s",
                         weft_collective_name(collective), bytes, nnodes, machine, regret.chosen,
                         regret.ratio, regret.fastest);
        }
    weft_site_close(&site);
}

static void the_choice_is_within_a_tenth_of_the_simulators_best(void **state) {
    (void)state;
    size_t most = testing_long() ? 16 * GIB : 256 * MIB;
    for (int machine = 0; weft_machine_builtin(machine); machine++)
        for (int nnodes = 1; nnodes <= 4; nnodes *= 2)
            expect_good_choices(weft_machine_builtin(machine), nnodes, most);
    expect_good_choices("p5", 16, most);
    if (testing_long()) expect_good_choices("p6e-gb200", 36, most);
}

static void p5_sums_little_in_few_rounds_and_much_at_the_wires_rate(void **state) {
    (void)state;
    for (int nnodes = 16; nnodes <= 64; nnodes *= 4) {
        struct weft_site site;
        assert_ok(weft_site_open(&site, "p5", nnodes));
        for (size_t bytes = 8; bytes <= MIB; bytes *= 2) {
            struct weft_question small = weft_plain_question(WEFT_ALL_REDUCE, bytes);
            assert_in_range(weft_planner_choose(site.planner, &small).rounds, 1, ceil_log2(8 * nnodes));
        }
        struct weft_question large = weft_plain_question(WEFT_ALL_REDUCE, 16 * GIB);
        struct weft_choice choice = weft_planner_choose(site.planner, &large);
        struct weft_simulation simulation = {0};
        double bound = 2.0 * (nnodes - 1) / nnodes * 16 * GIB / 400e3;
        assert_near(weft_wire_bound(&site.cluster, &large), bound, 1e-6);
        assert_true(choice.predicted_us < 1.15 * bound);
        if (nnodes == 16 || testing_long())
            assert_ok(weft_simulate(&site.cluster, &large, &choice, &simulation));
        assert_true(simulation.time_us < 1.15 * bound);
        weft_site_close(&site);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(latencies_add_up_along_a_chain),
        cmocka_unit_test(ranks_that_share_a_link_slow_each_other),
        cmocka_unit_test(copies_hide_latency),
        cmocka_unit_test(a_case_that_is_too_large_is_refused),
        cmocka_unit_test(no_prediction_beats_the_wires),
        cmocka_unit_test(the_choice_is_within_a_tenth_of_the_simulators_best),
        cmocka_unit_test(p5_sums_little_in_few_rounds_and_much_at_the_wires_rate)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
