/* The parts of `weft metrics`, on what a real job does not readily give them. */
#include "cli/metrics/http.h"
#include "cli/metrics/listen.h"
#include "observe/recorder.h"
#include "support/unit.h"

#include <stdlib.h>
#include <unistd.h>

static void listens_where_it_is_told(void **state) {
    (void)state;
    static const char *const cases[][2] = {
        {"9000", "127.0.0.1:9000"},
        {" '9000' ", "127.0.0.1:9000"},
        {"127.0.0.2", "127.0.0.2:9338"},
        {"localhost:0", "127.0.0.1:0"},
        {"0.0.0.0:9000", "0.0.0.0:9000"},
        {":9000", "*:9000"},
        {"*:9000", "*:9000"},
        {"*", "*:9338"},
        {"::1", "[::1]:9338"},
        {"[::1]", "[::1]:9338"},
        {"[::]:9000", "[::]:9000"},
        {"HTTP://127.0.0.1:9000/", "127.0.0.1:9000"},
        {"http://[::1]:9000/metrics", "[::1]:9000"},
    };
    static const char *const refused[] = {"",
                                          ":",
                                          "65536",
                                          "[::1",
                                          "[::1]9000",
                                          "[]:9000",
                                          "[::1]:",
                                          "::1/other",
                                          "http://",
                                          "*:http",
                                          "https://127.0.0.1:9000"};
    union weft_address address;
    for (size_t i = 0; i < WEFT_LENGTH(cases); i++) {
        assert_ok(weft_parse_listen(cases[i][0], &address));
        assert_string_equal(weft_address_text(&address).text, cases[i][1]);
    }
    for (size_t i = 0; i < WEFT_LENGTH(refused); i++)
        assert_refused(weft_parse_listen(refused[i], &address), "invalid");
}

static void answers_only_whole_requests(void **state) {
    (void)state;
    static const char *const cases[][2] = {
        {"GET / HTTP/1.1\r\nHost: a\r\n\r\n", "200"},
        {"GET /metricsx HTTP/1.0\n\n", "404"},
        {"PUT /metrics HTTP/1.1\r\n\r\n", "405"},
        {"GET /metrics\r\n\r\n", "400"},
        {"GET \n\n", "400"},
        {"\n\n", "400"},
    };
    for (size_t i = 0; i < WEFT_LENGTH(cases); i++) {
        struct weft_http_request request = {0};
        for (const char *next = cases[i][0]; *next; next++) {
            assert_false(weft_http_can_answer(&request));
            request.text[request.bytes++] = *next;
        }
        assert_true(weft_http_can_answer(&request));
        struct weft_http_response *response = weft_http_answer(&request, NULL);
        assert_memory_equal(response->text + strlen("HTTP/1.1 "), cases[i][1], 3);
        free(response);
    }
}

/* How often a scrape of this process has `words`. */
static int mentions(struct weft_surveyor *gpus, const char *words) {
    struct weft_scrape scrape;
    assert_ok(weft_scrape(&(struct weft_sources){{.ancestor = getpid()}, "/nowhere", gpus, true}, &scrape));
    int count = 0;
    for (const char *at = scrape.text; (at = strstr(at, words)); at++) count++;
    free(scrape.text);
    return count;
}

static struct weft_ledger *open_ledger(struct weft_recorder *recorder, int64_t id) {
    assert_ok(weft_recorder_open(recorder, 1, 2, true));
    weft_set_text(recorder->ledger->head.job, "");
    weft_set(&recorder->ledger->head.id, id);
    return recorder->ledger;
}

#define RANK "{comm=\"00000000000000ab\",rank=\"1\""
#define SEND RANK ",collective=\"send\""

static void keeps_the_bounds_of_buckets(void **state) {
    (void)state;
    static const int64_t durations[] = {4000, 4001, 16000, 67108864000, 67108864001};
    struct weft_recorder recorder;
    struct weft_ledger *ledger = open_ledger(&recorder, 0xab);
    for (size_t i = 0; i < WEFT_LENGTH(durations); i++) {
        struct weft_entry *entry = &ledger->transfers[weft_start_transfer(&recorder, true, 0, 0, 8)];
        weft_time_call(entry, 1);
        weft_end_call_at(&recorder, entry, weft_get(&entry->began) + durations[i]);
    }
    assert_int_equal(mentions(NULL, "_bucket" SEND ",le=\"0.000004\"} 1\n"), 1);
    assert_int_equal(mentions(NULL, "_bucket" SEND ",le=\"0.000016\"} 3\n"), 1);
    assert_int_equal(mentions(NULL, "_bucket" SEND ",le=\"67.108864\"} 4\n"), 1);
    assert_int_equal(mentions(NULL, "_bucket" SEND ",le=\"+Inf\"} 5\n"), 1);
    assert_int_equal(mentions(NULL, "_sum" SEND "} 134.217752002\n"), 1);
    assert_int_equal(mentions(NULL, "_bucket"), 14);
    weft_recorder_close(&recorder);
}

static void tells_rails_apart_and_names_the_gpu(void **state) {
    (void)state;
    struct weft_recorder recorder;
    struct weft_ledger_head *head = &open_ledger(&recorder, 0xab)->head;
    weft_set_text(head->gpu_uuid, "GPU-1");
    for (int rail = 0; rail < 2; rail++) weft_set_text(head->rails[rail].name, "efa_0");
    weft_set(&head->rails[1].errors, 3);
    weft_set(&head->rails[1].failovers, 2);
    weft_set(&head->nrails, 2);
    assert_int_equal(mentions(NULL, "errors_total" RANK ",UUID=\"GPU-1\",rail=\"1\",nic=\"efa_0\"} 3\n"), 1);
    assert_int_equal(mentions(NULL, "failovers_total" RANK ",UUID=\"GPU-1\",rail=\"1\",nic=\"efa_0\"} 2\n"),
                     1);
    weft_recorder_close(&recorder);
}

static void shows_each_series_once(void **state) {
    (void)state;
    static const char *const names[] = {"twice", "twice", "\xfe", "\xff"};
    struct weft_recorder starting, damaged, copy, foreign;
    open_ledger(&starting, 0);
    open_ledger(&damaged, 0xab);
    open_ledger(&copy, 0xcd);
    for (size_t i = 0; i < WEFT_LENGTH(names); i++) {
        weft_set_text(damaged.ledger->kinds[i].collective, names[i]);
        weft_set(&damaged.ledger->kinds[i].calls, 1);
    }
    weft_set(&damaged.ledger->head.nkinds, WEFT_LENGTH(names));
    assert_int_equal(mentions(NULL, "\nweft_calls_total"), 1);
    assert_int_equal(mentions(NULL, "\nweft_rank_info"), 2);
    weft_set(&copy.ledger->head.id, 0xab);
    weft_set(&open_ledger(&foreign, 0xef)->head.mark, WEFT_LEDGER_MARK + 1);
    assert_int_equal(mentions(NULL, "\nweft_rank_info"), 1);
    assert_int_equal(mentions(NULL, "\nweft_unreadable_ranks 0"), 0);
    weft_recorder_close(&starting), weft_recorder_close(&damaged);
    weft_recorder_close(&copy), weft_recorder_close(&foreign);
}

/* ---- On the double of NVML ---- */

static char nvml_state[] = "/tmp/weft-nvml-XXXXXX";

static void tell_nvml(const char *line) {
    FILE *file = fopen(nvml_state, "ae");
    assert_non_null(file);
    fprintf(file, "%s\n", line);
    fclose(file);
}

static void await_mention(struct weft_surveyor *gpus, const char *words) {
    for (int64_t deadline = weft_now() + 60 * WEFT_SECOND; mentions(gpus, words) == 0; usleep(1000))
        assert_true(weft_now() < deadline);
}

static void finds_a_driver_that_comes_late(void **state) {
    (void)state;
    struct weft_surveyor *gpus = NULL;
    tell_nvml("all init 9");
    assert_ok(weft_surveyor_start(60 * WEFT_SECOND, &gpus));
    assert_int_equal(mentions(gpus, "\nweft_nvml_up 0\n"), 1);
    tell_nvml("all init 0");
    assert_int_equal(mentions(gpus, "\nweft_gpu_lost{"), 1);
    weft_surveyor_stop(gpus);
}

static void outlasts_a_driver_that_hangs(void **state) {
    (void)state;
    struct weft_surveyor *gpus = NULL;
    assert_ok(weft_surveyor_start(50 * WEFT_MILLISECOND, &gpus));
    await_mention(gpus, "\nweft_nvml_up 1\n");
    tell_nvml("all xid 95");
    await_mention(gpus, "xid=\"95\"} 1\n");
    tell_nvml("all hang 1");
    assert_int_equal(mentions(gpus, "\nweft_nvml_up 0\n"), 1);
    assert_int_equal(mentions(gpus, "xid=\"95\"} 1\n"), 1);
    weft_surveyor_stop(gpus);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(listens_where_it_is_told),     cmocka_unit_test(answers_only_whole_requests),
        cmocka_unit_test(keeps_the_bounds_of_buckets),  cmocka_unit_test(tells_rails_apart_and_names_the_gpu),
        cmocka_unit_test(shows_each_series_once),       cmocka_unit_test(finds_a_driver_that_comes_late),
        cmocka_unit_test(outlasts_a_driver_that_hangs),
    };
    int fd = mkstemp(nvml_state);
    if (fd < 0) return EXIT_FAILURE;
    close(fd);
    setenv("DOUBLE_GPUS", "0000:10:00.0", 1);
    setenv("DOUBLE_STATE", nvml_state, 1);
    int failures = cmocka_run_group_tests(tests, NULL, NULL);
    unlink(nvml_state);
    return failures;
}
