/* The doctor's pairing and its rules, on clusters that are only described. */
#include "cli/doctor/exam.h"
#include "cli/doctor/report.h"

#include "support/unit.h"

#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

static void each_pair_meets_once(void **state) {
    (void)state;
    enum { MOST = 41 };
    for (int nnodes = 1; nnodes <= MOST; nnodes++) {
        int meetings[MOST][MOST] = {0};
        for (int round = 0; round < weft_count_rounds(nnodes); round++)
            for (int node = 0; node < nnodes; node++) {
                int partner = weft_partner(nnodes, round, node);
                assert_in_range(partner, 0, nnodes - 1);
                assert_int_equal(weft_partner(nnodes, round, partner), node);
                meetings[node][partner]++;
            }
        for (int a = 0; a < nnodes; a++)
            for (int b = 0; b < nnodes; b++)
                assert_int_equal(meetings[a][b], a != b || (nnodes > 1 && nnodes % 2));
    }
}

/* ---- Outliers ---- */

enum { ANY = -1 };

/* From one node to another. Sound links have 90 to 100 Gb/s and 10 to 20 us. */
struct trouble {
    int from, to;
    double rate, latency; /* a rate of 0 is dead */
    int tries;            /* after which it passes; 0 for never */
};

static struct weft_doctor_report report;
static int rounds_played;

static struct trouble look(const struct trouble *troubles, int from, int to) {
    int tries = weft_pair_of(&report.matrix, from, to)->tries;
    for (const struct trouble *each = troubles; each->from != each->to || each->from == ANY; each++)
        if ((each->from == from || each->from == ANY) && (each->to == to || each->to == ANY) &&
            (each->tries == 0 || tries < each->tries))
            return *each;
    return (struct trouble){.rate = 90 + (7 * from + to) % 11, .latency = 10 + (from + to) % 11};
}

static bool play_round(const struct trouble *troubles, int round) {
    bool any = false;
    for (int a = 0; a < report.nnodes; a++) {
        int b = weft_partner(report.nnodes, round, a);
        if (a > b || !weft_needs_try(&report.matrix, a, b)) continue;
        struct trouble there = look(troubles, a, b), back = look(troubles, b, a);
        if (there.rate == 0 || back.rate == 0)
            weft_matrix_add_failure(&report.matrix, a, b, "no answer");
        else
            weft_matrix_add(&report.matrix, a, b, there.rate, back.rate,
                            there.latency > back.latency ? there.latency : back.latency);
        any = true;
    }
    return any;
}

static int forget(void **state) {
    (void)state;
    weft_matrix_free(&report.matrix);
    free(report.nodes);
    memset(&report, 0, sizeof report);
    return 0;
}

static void survey(int nnodes, double least_rate, const struct trouble *troubles) {
    forget(NULL);
    report.nnodes = nnodes;
    report.nodes = calloc((size_t)nnodes, sizeof *report.nodes);
    assert_ok(weft_matrix_create(&report.matrix, nnodes, (struct weft_limits){0.5, least_rate, 50}));
    rounds_played = 0;
    for (int before = -1; before < rounds_played;) {
        before = rounds_played;
        for (int round = 0; round < weft_count_rounds(nnodes); round++)
            rounds_played += play_round(troubles, round);
        assert_ok(weft_matrix_take_stock(&report.matrix));
    }
    assert_ok(weft_report_conclude(&report));
}

/* Such as "error 2, warning 0-3": a node, and a pair. */
static const char *blamed(void) {
    static char text[1024];
    FILE *out = fmemopen(text, sizeof text, "w");
    *text = '\0';
    for (const struct weft_finding *each = report.findings.each;
         each < report.findings.each + report.findings.count; each++) {
        if (each->severity == WEFT_FINE) continue;
        fprintf(out, "%s%s %d", ftell(out) ? ", " : "", weft_severity_names[each->severity], each->nodes[0]);
        if (each->nodes[1] >= 0) fprintf(out, "-%d", each->nodes[1]);
        assert_true(*each->cure);
    }
    fclose(out);
    return text;
}

#define assert_blamed(wanted, nnodes, ...)                       \
    do {                                                         \
        survey(nnodes, 0, (struct trouble[]){__VA_ARGS__, {0}}); \
        assert_string_equal(blamed(), wanted);                   \
    } while (0)

#define assert_said(words) \
    assert_non_null(strstr(report.findings.each[report.findings.count - 1].text, words))

static void a_sound_cluster_is_measured_once(void **state) {
    (void)state;
    assert_blamed("", 16, {3, ANY, 51, 80, 0});
    assert_int_equal(rounds_played, 15);
}

static void a_node_is_told_from_a_pair(void **state) {
    (void)state;
    for (int nnodes = 3; nnodes <= 9; nnodes++) {
        assert_blamed("error 1", nnodes, {1, ANY, 40, 10, 0}, {ANY, 1, 40, 10, 0});
        assert_blamed("error 2", nnodes, {ANY, 2, 40, 10, 0});
        assert_said("and receives 40,");
        assert_blamed("error 0-2", nnodes, {0, 2, 40, 10, 0});
        assert_said("sends 40 Gb/s");
        assert_blamed("error 0", nnodes, {0, ANY, 0, 0, 0});
        assert_blamed("error 1-2", nnodes, {2, 1, 0, 0, 0});
        assert_said("no answer");
    }
    assert_blamed("warning 4", 8, {4, ANY, 95, 500, 0});
    assert_blamed("error 1-2, error 1-3", 8, {1, 2, 5, 10, 0}, {1, 3, 5, 10, 0});
}

static void several_troubles_are_kept_apart(void **state) {
    (void)state;
    assert_blamed("error 9, error 2, error 5, error 3-7, warning 0-1", 12, {9, ANY, 0, 0, 0},
                  {2, ANY, 10, 10, 0}, {ANY, 2, 10, 10, 0}, {ANY, 5, 20, 10, 0}, {7, 3, 30, 10, 0},
                  {0, 1, 95, 900, 0});
}

static void a_disturbance_is_measured_away(void **state) {
    (void)state;
    assert_blamed("", 8, {4, ANY, 1, 9000, 2}, {0, 1, 1, 10, 1});
    assert_blamed("warning 0-1", 8, {0, 1, 0, 0, 1});
    assert_said("failed in one try");
}

static void a_bad_node_costs_few_rounds(void **state) {
    (void)state;
    assert_blamed("error 7", 64, {7, ANY, 10, 10, 0});
    assert_in_range(rounds_played, 63, 63 + 63 + 3);
    assert_blamed("error 7", 64, {7, ANY, 0, 0, 0});
    int timeouts = 0;
    for (int peer = 0; peer < 64; peer++)
        timeouts += peer == 7 ? 0 : weft_pair_of(&report.matrix, 7, peer)->tries;
    assert_in_range(timeouts, 3, 8);
}

static void what_is_bad_everywhere_needs_a_figure(void **state) {
    (void)state;
    const struct trouble all_slow[] = {{ANY, ANY, 10, 10, 0}, {0}};
    survey(2, 0, all_slow);
    assert_string_equal(blamed(), "");
    assert_said("--min-gbps");
    survey(2, 11, all_slow);
    assert_string_equal(blamed(), "error 0-1");
    assert_said("11 is required");
    assert_blamed("error -1", 4, {ANY, ANY, 0, 0, 0});
    assert_said("none of 6 pairs");
}

static void a_node_that_differs_is_named(void **state) {
    (void)state;
    survey(5, 0, &(struct trouble){0});
    for (int node = 0; node < 5; node++)
        weft_find_fact(&report.nodes[node].findings, WEFT_CHECK_DRIVER, "version %d", node == 0 ? 570 : 580);
    assert_ok(weft_report_conclude(&report));
    assert_string_equal(blamed(), "warning 0");
}

/* ---- Reports ---- */

/* Kept until the next call. */
static const char *printed(void) {
    static char text[16384];
    FILE *file = tmpfile();
    fflush(stdout);
    int terminal = dup(STDOUT_FILENO);
    assert_true(file && terminal >= 0);
    dup2(fileno(file), STDOUT_FILENO);
    weft_report_print(&report, &(struct weft_doctor_options){0});
    dup2(terminal, STDOUT_FILENO);
    close(terminal);
    rewind(file);
    text[fread(text, 1, sizeof text - 1, file)] = '\0';
    fclose(file);
    return text;
}

static void hundreds_of_nodes_fit_a_screen(void **state) {
    (void)state;
    assert_blamed("error 8-101, error 37", 200, {37, ANY, 35, 10, 0}, {8, 101, 0, 0, 0});
    for (int node = 0; node < 200; node++) {
        snprintf(report.nodes[node].host, sizeof report.nodes->host, "gpu\033%d", node);
        weft_find_fact(&report.nodes[node].findings, WEFT_CHECK_SETTINGS, "alike");
        weft_find_fact(&report.nodes[node].findings, WEFT_CHECK_DRIVER, "é\xc2\x9b\xff");
        if (node % 2 || node < 10) weft_find_fact(&report.nodes[node].findings, WEFT_CHECK_CUDA, "odd");
    }
    const char *text = printed();
    assert_non_null(strstr(text, "worst of 4 by 4 nodes"));
    assert_non_null(strstr(text, "\n    8 .........9...............X........................\n"));
    assert_non_null(strstr(text, "\n   36 33333333333333333333333333333333333333333333333333\n"));
    assert_non_null(strstr(text, "all nodes: alike\n"));
    assert_non_null(strstr(text, "all nodes: é\\xc2\\x9b\\xff\n"));
    assert_non_null(strstr(text, "nodes 0-9,11,13,"));
    assert_non_null(strstr(text, ",... (gpu\\x1b0, gpu\\x1b1, gpu\\x1b2, gpu\\x1b3, ...): odd\n"));
    assert_non_null(strstr(text, "These 200 nodes are NOT FIT: 2 errors, 0 warnings.\n"));
}

static void an_error_is_kept_among_too_many_warnings(void **state) {
    (void)state;
    forget(NULL);
    for (int i = 0; i < 2 * WEFT_MOST_FINDINGS; i++)
        weft_find(&report.findings, WEFT_CHECK_PCIE, WEFT_WARNING, "", "%d", i);
    assert_non_null(weft_find(&report.findings, WEFT_CHECK_ECC, WEFT_ERROR, "", "bad"));
    assert_false(weft_is_clear(&report.findings, WEFT_CHECK_ECC));
    assert_int_equal(report.findings.left_out, WEFT_MOST_FINDINGS + 1);
}

static int count_faults(int major, int minor, const char *provider) {
    forget(NULL);
    weft_judge_libfabric(&report.findings, WEFT_LIBFABRIC(major, minor), provider);
    return report.findings.count;
}

static void libfabrics_faults_go_by_version_and_provider(void **state) {
    (void)state;
    setenv("FI_OFI_RXM_USE_SRX", "0", 1);
    assert_true(count_faults(1, 16, "efa") && count_faults(1, 22, "tcp;ofi_rxm") &&
                count_faults(2, 6, "shm"));
    assert_false(count_faults(1, 17, "verbs;ofi_rxm") || count_faults(1, 22, "tcp") ||
                 count_faults(2, 6, "efa"));
    setenv("FI_OFI_RXM_USE_SRX", "1", 1);
    assert_true(count_faults(1, 17, "verbs;ofi_rxm"));
    assert_false(count_faults(1, 22, "verbs;ofi_rxm") || count_faults(1, 17, "net"));
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(each_pair_meets_once),
        cmocka_unit_test(a_sound_cluster_is_measured_once),
        cmocka_unit_test(a_node_is_told_from_a_pair),
        cmocka_unit_test(several_troubles_are_kept_apart),
        cmocka_unit_test(a_disturbance_is_measured_away),
        cmocka_unit_test(a_bad_node_costs_few_rounds),
        cmocka_unit_test(what_is_bad_everywhere_needs_a_figure),
        cmocka_unit_test(a_node_that_differs_is_named),
        cmocka_unit_test(hundreds_of_nodes_fit_a_screen),
        cmocka_unit_test(an_error_is_kept_among_too_many_warnings),
        cmocka_unit_test(libfabrics_faults_go_by_version_and_provider),
    };
    return cmocka_run_group_tests(tests, NULL, forget);
}
