/* ECC counts and XID events, from the double of NVML. */
#include "topology/health.h"

#include "base/clock.h"

#include "support/unit.h"

#include <fcntl.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define FIRST "0000:10:00.0"
#define SECOND "0000:a4:00.0"

static char state_file[] = "/tmp/weft-nvml-XXXXXX";
static int state_fd;

#define happen(...) assert_true(dprintf(state_fd, __VA_ARGS__) > 0)

static int reset(void **state) {
    (void)state;
    return ftruncate(state_fd, 0);
}

static struct weft_health *watch(const char *gpu) {
    struct weft_health *health;
    assert_ok(weft_health_open(gpu, &health));
    return health;
}

static const char *story(struct weft_health *health, int gpu, int64_t since) {
    static char text[400];
    struct weft_xids xids;
    weft_health_xids(health, gpu, &xids);
    bool tells = weft_xids_describe(&xids, since, text, sizeof text);
    assert_int_equal(tells, *text != '\0');
    return text;
}

static void a_gpu_is_found_by_any_of_its_names(void **state) {
    (void)state;
    static const char *const names[] = {SECOND, "0000:A4:00.0", "00000000:A4:00.0",
                                        "GPU-43554441-2064-6f75-626c-650000000002"};
    for (size_t i = 0; i < WEFT_LENGTH(names); i++) {
        struct weft_health *health = watch(names[i]);
        const struct weft_gpu_identity *gpu = weft_health_identity(health, 0);
        assert_int_equal(weft_health_count(health), 1);
        assert_true(gpu->index == 1 && gpu->minor == 0);
        assert_string_equal(gpu->pci, names[0]);
        assert_string_equal(gpu->bus_id, names[2]);
        assert_string_equal(gpu->uuid, names[3]);
        assert_string_equal(gpu->model, "NVIDIA H100 80GB HBM3");
        weft_health_close(health);
    }
}

static void what_cannot_be_watched_says_why(void **state) {
    (void)state;
    struct weft_health *health;
    assert_int_equal(weft_health_open("0000:77:00.0", &health), WEFT_SYSTEM_ERROR);
    assert_non_null(strstr(weft_error_text(), "no GPU \"0000:77:00.0\""));
    happen("all init 18\n");
    assert_int_equal(weft_health_open(NULL, &health), WEFT_SYSTEM_ERROR);
    assert_non_null(strstr(weft_error_text(), "different versions"));
    assert_int_equal(weft_health_count(health), 0);
}

static void ecc_counts_are_read_afresh(void **state) {
    (void)state;
    struct weft_health *health = watch(NULL);
    struct weft_ecc ecc;
    happen(SECOND " ecc 1 2 3 4\n");
    assert_true(weft_health_ecc(health, 0, &ecc) && ecc.lifetime.double_bit == 0);
    assert_true(weft_health_ecc(health, 1, &ecc));
    assert_memory_equal(&ecc, (&(struct weft_ecc){{1, 2}, {3, 4}}), sizeof ecc);
    happen(SECOND " ecc_mode 0 0\n");
    assert_false(weft_health_ecc(health, 1, &ecc));
    assert_int_equal(ecc.since_load.single_bit, 0);
    weft_health_close(health);
}

static void each_watcher_gets_its_gpus_events(void **state) {
    (void)state;
    happen(SECOND " xid 13\n");
    struct weft_health *all = watch(NULL), *second = watch(SECOND);
    assert_string_equal(story(second, 0, 0), "");
    happen(SECOND " xid 48\n" FIRST " xid 999\n" SECOND " xid 79\n" SECOND " error 15\n");
    const char *wanted = "XID 48 (an uncorrectable ECC error: reset the GPU), then "
                         "XID 79 (the GPU has fallen off the bus)";
    assert_string_equal(story(all, 0, 0), "XID 999");
    assert_string_equal(story(all, 1, 0), wanted);
    assert_string_equal(story(second, 0, 0), wanted);
    assert_string_equal(story(all, 0, weft_now() + 1), "");
    assert_string_equal(story(all, 1, weft_now() + 1), "the GPU has fallen off the bus");
    weft_health_close(all);
    weft_health_close(second);
}

static void the_oldest_numbers_are_forgotten(void **state) {
    (void)state;
    struct weft_health *health = watch(FIRST);
    for (int i = 0; i < 2 * WEFT_MOST_XIDS; i++) happen(FIRST " xid %d\n" FIRST " xid 13\n", 200 + i);
    struct weft_xids xids;
    weft_health_xids(health, 0, &xids);
    assert_true(xids.is_watched && !xids.is_lost && xids.length == WEFT_MOST_XIDS);
    assert_true(xids.latest_first[0].number == 13 && xids.latest_first[0].count == 2UL * WEFT_MOST_XIDS);
    for (int i = 1; i < WEFT_MOST_XIDS; i++) {
        assert_int_equal(xids.latest_first[i].number, 200 + 2 * WEFT_MOST_XIDS - i);
        assert_int_equal(xids.latest_first[i].count, 1);
    }
    assert_in_range(xids.latest_first[0].seen_wall / WEFT_SECOND, time(NULL) - 600, time(NULL) + 1);
    weft_health_close(health);
}

enum { THREADS = 4, EVENTS_EACH = 50 };

static void *report_and_collect(void *health) {
    struct weft_xids xids;
    for (int i = 0; i < EVENTS_EACH; i++) {
        dprintf(state_fd, FIRST " xid 31\n");
        weft_health_xids(health, 0, &xids);
    }
    return NULL;
}

static void threads_share_a_watcher(void **state) {
    (void)state;
    struct weft_health *health = watch(FIRST);
    pthread_t threads[THREADS];
    for (int i = 0; i < THREADS; i++)
        assert_int_equal(pthread_create(&threads[i], NULL, report_and_collect, health), 0);
    for (int i = 0; i < THREADS; i++) pthread_join(threads[i], NULL);
    struct weft_xids xids;
    weft_health_xids(health, 0, &xids);
    assert_int_equal(xids.latest_first[0].count, THREADS * EVENTS_EACH);
    weft_health_close(health);
}

int main(void) {
    state_fd = mkostemp(state_file, O_APPEND);
    setenv("DOUBLE_STATE", state_file, 1);
    setenv("DOUBLE_GPUS", FIRST " " SECOND, 1);
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_setup(a_gpu_is_found_by_any_of_its_names, reset),
        cmocka_unit_test_setup(what_cannot_be_watched_says_why, reset),
        cmocka_unit_test_setup(ecc_counts_are_read_afresh, reset),
        cmocka_unit_test_setup(each_watcher_gets_its_gpus_events, reset),
        cmocka_unit_test_setup(the_oldest_numbers_are_forgotten, reset),
        cmocka_unit_test_setup(threads_share_a_watcher, reset),
    };
    int failures = cmocka_run_group_tests(tests, NULL, NULL);
    unlink(state_file);
    return failures;
}
