/* Values as people type them, and the table of settings. */
#include "base/settings.h"
#include "base/clock.h"
#include "base/parse.h"

#include "support/unit.h"

#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

static void sizes(void **state) {
    (void)state;
    static const struct {
        const char *text;
        size_t bytes;
    } good[] = {{"4096", 4096},   {"4M", 4 * MIB}, {"4MiB", 4 * MIB},     {" 4 mb ", 4 * MIB},
                {"'1.5K'", 1536}, {"0x100", 256},  {"2g\r\n", 2048 * MIB}};
    size_t bytes = 0;
    for (size_t i = 0; i < LENGTH(good); i++) {
        assert_ok(weft_parse_size("-b", good[i].text, 0, SIZE_MAX, &bytes));
        assert_int_equal(bytes, good[i].bytes);
    }
    static const char *const bad[] = {
        "", "M", "-1", "4Q", "4M4", "1,5M", "nan", "99999999999999999999", "99999999999T"};
    for (size_t i = 0; i < LENGTH(bad); i++)
        assert_refused(weft_parse_size("-b", bad[i], 0, SIZE_MAX, &bytes), "-b");
    assert_int_equal(bytes, 2048 * MIB);
}

static void printed_sizes_read_back(void **state) {
    (void)state;
    for (uint64_t i = 0, seed = 1; i < 2000; i++) {
        size_t bytes = (size_t)draw_below(&seed, 5000) << draw_below(&seed, 40), read = 0;
        assert_ok(weft_parse_size("size", weft_size_text(bytes).text, 0, SIZE_MAX, &read));
        assert_int_equal(read, bytes);
    }
}

static void durations(void **state) {
    (void)state;
    static const struct {
        const char *text;
        int64_t milliseconds;
    } good[] = {{"30", 30000},     {"0.5", 500},       {"500ms", 500},
                {"5 min", 300000}, {"1h30m", 5400000}, {"Never", 0}};
    int64_t time = 0;
    for (size_t i = 0; i < LENGTH(good); i++) {
        assert_ok(weft_parse_duration("T", good[i].text, &time));
        assert_int_equal(time, good[i].milliseconds * WEFT_MILLISECOND);
    }
    assert_refused(weft_parse_duration("T", "-5", &time), "-5");
    assert_refused(weft_parse_duration("T", "soon", &time), "soon");
    assert_true(weft_deadline(5, INT64_MAX - 1) == WEFT_NEVER);
}

static void ports(void **state) {
    (void)state;
    static const char *const ranges[] = {"50000-50999", " 50000 - 50999 ", "50000:50999",
                                         "50000,50999", "50000..50999",    "'50000 50999'"};
    static const char *const bad[] = {"",   "0",     "0-5",     "65536",      "9-8", "5-",
                                      "-5", "5-6-7", "5-65536", "4294967297", "http"};
    struct weft_ports read;
    assert_ok(weft_parse_ports("P", "65535", &read));
    assert_true(read.first == 65535 && read.last == 65535);
    for (size_t i = 0; i < LENGTH(ranges); i++) {
        assert_ok(weft_parse_ports("P", ranges[i], &read));
        assert_true(read.first == 50000 && read.last == 50999);
    }
    for (size_t i = 0; i < LENGTH(bad); i++)
        assert_refused(weft_parse_ports("P", bad[i], &read), "1 to 65535");
    assert_true(read.first == 50000 && read.last == 50999);
}

static int clear_environment(void **state) {
    (void)state;
    return clearenv();
}

static void settings_take_what_people_type(void **state) {
    (void)state;
    struct weft_settings settings;
    setenv("WEFT_SLICE_BYTES", " 64KiB ", 1);
    setenv("WEFT_DETERMINISTIC", "True", 1);
    setenv("WEFT_SINGLE_COPY", "off", 1);
    setenv("WEFT_LANES", "", 1);
    assert_ok(weft_settings_read(&settings));
    assert_int_equal(settings.slice_bytes, 64 * KIB);
    assert_true(settings.deterministic);
    assert_int_equal(settings.single_copy, WEFT_OFF);
    assert_int_equal(settings.lanes, 0);
    assert_int_equal(settings.timeout, 600 * WEFT_SECOND);

    setenv("WEFT_SLICE_BYTES", "4M", 1);
    assert_refused(weft_settings_read(&settings), "WEFT_SLICE_BYTES");
}

static void nccls_variables_fill_in(void **state) {
    (void)state;
    struct weft_settings settings;
    setenv("NCCL_SOCKET_IFNAME", "^docker", 1);
    setenv("NCCL_HOSTID", "theirs", 1);
    setenv("WEFT_HOSTID", "ours", 1);
    setenv("NCCL_DEBUG", "VERSION", 1);
    assert_ok(weft_settings_read(&settings));
    assert_string_equal(settings.socket_ifname, "^docker");
    assert_string_equal(settings.hostid, "ours");
}

/* `weft env` prints these descriptions. */
static void the_token_is_never_shown(void **state) {
    (void)state;
    struct weft_settings settings;
    struct weft_setting_info info;
    char too_long[2 * WEFT_SETTING_BYTES] = "";
    setenv("WEFT_TOKEN", "sesame", 1);
    assert_ok(weft_settings_read(&settings));
    assert_string_equal(settings.token, "sesame");
    for (size_t i = 0; weft_setting_describe(i, &info) && strcmp(info.name, "WEFT_TOKEN") != 0; i++) continue;
    assert_string_equal(info.value, "(hidden)");

    setenv("WEFT_TOKEN", memset(too_long, 'z', sizeof too_long - 1), 1);
    assert_refused(weft_settings_read(&settings), "WEFT_TOKEN");
    assert_null(strstr(weft_error_text(), "zz"));
}

static bool is_warned_of(const char *name, const char *suggestion) {
    struct weft_settings settings;
    char text[512] = "";
    int log = memfd_create("log", 0), original = dup(STDERR_FILENO);
    setenv(name, "1", 1);
    dup2(log, STDERR_FILENO);
    weft_status_t status = weft_settings_read(&settings);
    dup2(original, STDERR_FILENO);
    assert_true(status == WEFT_OK && pread(log, text, sizeof text - 1, 0) >= 0);
    close(log);
    close(original);
    return strstr(text, name) && strstr(text, suggestion);
}

static void a_damaged_prefix_is_warned_of(void **state) {
    (void)state;
    static const char *const near[][2] = {{"EFT_ALGO", "WEFT_ALGO?"},
                                          {"WFET_DEBUG", "WEFT_DEBUG?"},
                                          {"WEFT-ALGO", "WEFT_ALGO?"},
                                          {"WEFTT_LANES", "WEFT_LANES?"},
                                          {"WEFTTIMEOUT", "WEFT_TIMEOUT?"},
                                          {"_WEFT_ROOT", "WEFT_ROOT?"},
                                          {"weft-peer-timeout", "WEFT_PEER_TIMEOUT?"}};
    static const char *const others[] = {"PEFT_DEBUG", "RANK",      "HF_TOKEN",
                                         "TF_DEBUG",   "EFT_OTHER", "NCCL_TIMEOUT"};
    for (size_t i = 0; i < LENGTH(near); i++) assert_true(is_warned_of(near[i][0], near[i][1]));
    for (size_t i = 0; i < LENGTH(others); i++) assert_false(is_warned_of(others[i], ""));
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(sizes),
        cmocka_unit_test(printed_sizes_read_back),
        cmocka_unit_test(durations),
        cmocka_unit_test(ports),
        cmocka_unit_test_setup(the_token_is_never_shown, clear_environment),
        cmocka_unit_test_setup(a_damaged_prefix_is_warned_of, clear_environment),
        cmocka_unit_test_setup(settings_take_what_people_type, clear_environment),
        cmocka_unit_test_setup(nccls_variables_fill_in, clear_environment)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
