/* What the libfabric plugin promises beyond transport.h. libfabric and the strict fabric read their settings
 * once, so each case has a process of its own. */
#include "site.h"
#include "small_gpu.h"
#include "strict/strict.h"

#include <dlfcn.h>
#include <netinet/in.h>
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

static struct site *const a = &sites[0], *const b = &sites[1];

static void expect_words(const char *text, const char *words) {
    if (!text || !strstr(text, words)) fail_msg("\"%s\" lacks \"%s\"", text ? text : "", words);
}

static void expect_fabric(const char *wanted, const char *words) {
    provider = wanted;
    open_site(a, false);
    expect_words(a->info.fabric, words);
    close_site(a);
}

static void expect_absence(const char *wanted, const char *words) {
    weft_endpoint_options_t options;
    provider = wanted;
    assert_false(choose_rail(&options, a->error));
    expect_words(a->error, words);
}

/* ---- On the real libfabric ---- */

static bool falls_back(const char *wanted) {
    weft_endpoint_options_t options = {sizeof options, 2, wanted, NULL, "127.0.0.1", .error = a->error};
    a->info.size = sizeof a->info;
    assert_int_equal(plugin->open(&options, &a->endpoint, &a->info), WEFT_TRANSPORT_OK);
    close_site(a);
    return a->info.is_fallback;
}

static void tcp_is_a_fallback_unless_named(void) {
    assert_true(falls_back(" "));
    assert_false(falls_back(" TCP\n"));
    assert_int_equal(a->info.most_arrivals, 0);
    expect_words(a->info.silence_hint, "firewall");
}

/* The caller says nothing, so the provider has accepted its connection but not read it. */
static void a_silent_caller_is_hung_up_on(void) {
    provider = "tcp";
    open_site(a, false);
    struct pollfd caller = {socket(AF_INET, SOCK_STREAM, 0), POLLIN, 0};
    assert_int_equal(connect(caller.fd, (struct sockaddr *)a->info.address, sizeof(struct sockaddr_in)), 0);
    poll_sites_for(0.2);
    close_site(a);
    assert_int_equal(poll(&caller, 1, 5000), 1);
    close(caller.fd);
}

static void fi_provider_chooses(void) {
    assert_false(falls_back(""));
    expect_words(a->info.fabric, "udp;ofi_rxd");
    expect_absence("tcp", "WEFT_PROVIDER=tcp within FI_PROVIDER=udp,ofi_rxd; available: udp;ofi_rxd");
}

static void defaults_yield_to_the_user(void) {
    falls_back("tcp");
    assert_null(getenv("FI_EFA_FORK_SAFE"));
    assert_string_equal(getenv("FI_EFA_USE_HUGE_PAGE"), "1");
    assert_string_equal(getenv("FI_UNIVERSE_SIZE"), "7");
    assert_string_equal(getenv("FI_MR_CACHE_MAX_COUNT"), "0");
}

static void defaults_suit_the_job(void) {
    plugin->list_devices(&(weft_endpoint_options_t){sizeof(weft_endpoint_options_t), 500, "tcp", NULL,
                                                    "127.0.0.1", .error = a->error},
                         &(weft_device_t){0}, 1);
    assert_string_equal(getenv("FI_EFA_FORK_SAFE"), "1");
    assert_string_equal(getenv("FI_EFA_USE_HUGE_PAGE"), "0");
    assert_string_equal(getenv("FI_UNIVERSE_SIZE"), "500");
}

/* ---- On the strict fabric ---- */

static void efa_direct_comes_first(void) {
    expect_fabric("", "efa-direct,");
    assert_in_range(a->info.most_arrivals, 12288, 32768);
    expect_fabric("EFA", "efa,");
    expect_absence("verbs", "available: efa-direct, efa");
}

static void nics_without_write_use_efa(void) {
    expect_fabric("", "efa,");
    expect_absence("efa-direct", "WEFT_PROVIDER=efa-direct; available: efa");
}

static void each_nic_is_one_device(void) {
    weft_endpoint_options_t options;
    weft_device_t devices[MOST_DEVICES];
    assert_true(choose_rail(&options, a->error));
    assert_int_equal(plugin->list_devices(&options, devices, MOST_DEVICES), 32);
    assert_string_equal(devices[1].name, "rdmap1s0");
    assert_string_equal(devices[1].pci, "0000:c1:00.0");
}

static void arrivals_fit_a_short_queue(void) {
    open_site(a, false);
    assert_in_range(a->info.most_arrivals, 1024, 2048 - 64 - 32);
}

static void expect_failure(const char *words) {
    open_sites(2);
    a->expects_failures = b->expects_failures = true;
    start(plan_write(a, b, 100, 0, 0));
    POLL_UNTIL(*a->error);
    expect_words(a->error, "provider efa-direct, device rdmap0s0");
    expect_words(a->error, words);
}

static void silence_names_the_security_group(void) {
    expect_failure("security group");
    expect_words(a->info.silence_hint, "security group");
}

static void a_failure_has_the_providers_code(void) {
    expect_failure("provider error 13");
    assert_null(strstr(a->error, "security group"));
}

static void gpu_memory_is_taken_only_for_a_gpu(void) {
    open_site(a, true);
    open_site(b, false);
    assert_true(a->info.takes_gpu_memory);
    assert_false(b->info.takes_gpu_memory);
}

static void gpu_memory_is_refused(void) {
    open_site(a, true);
    assert_false(a->info.takes_gpu_memory);
    weft_memory_t memory = {sizeof memory, a->memory, HALF_BYTES, .gpu = 0, .dmabuf = -1};
    assert_int_equal(plugin->register_memory(a->endpoint, &memory, &(weft_region_t){0}),
                     WEFT_TRANSPORT_FAILED);
    expect_words(a->error, "GPU");
}

static weft_region_t register_gpu(struct site *site, enum strict_memory way) {
    weft_region_t region;
    struct strict_counters counters;
    weft_memory_t memory = {sizeof memory, small_gpu_memory(), SMALL_GPU_BYTES, SMALL_GPU_ORDINAL,
                            SMALL_GPU_DMABUF};
    if (plugin->register_memory(site->endpoint, &memory, &region) != WEFT_TRANSPORT_OK)
        fail_msg("%s", site->error);
    strict_control_fn *control = dlsym(dlopen(STRICT_FABRIC, RTLD_NOW), "strict_control");
    control((struct strict_command){STRICT_COUNT, .nic = STRICT_EVERY_NIC}, &counters);
    assert_int_equal(counters.open_registrations[way], 1);
    return region;
}

static bool b_reports(weft_event_kind_t kind, const void *context) {
    weft_event_t event;
    return plugin->poll(b->endpoint, &event, 1) == 1 && event.kind == kind &&
           (!context || event.context == context);
}

static void expect_flush_to_reveal_write(enum strict_memory way) {
    open_site(a, true);
    open_site(b, true);
    introduce(a, b);
    a->expects_failures = b->is_stalled = true;
    weft_region_t region = register_gpu(b, way);
    memset(a->memory, 7, 100);
    weft_write_t write = {a->peers[1],        a->memory,  &a->region,  100,
                          region.address + 9, region.key, .context = a};
    POLL_UNTIL(plugin->write(a->endpoint, &write) == WEFT_TRANSPORT_OK);
    POLL_UNTIL(b_reports(WEFT_EVENT_WRITTEN, NULL));
    assert_int_equal(small_gpu_memory()[9], 0);
    uint64_t last_byte = region.address + SMALL_GPU_BYTES - 1;
    POLL_UNTIL(plugin->flush(b->endpoint, &region, last_byte, b) == WEFT_TRANSPORT_OK);
    POLL_UNTIL(b_reports(WEFT_EVENT_SENT, b));
    assert_memory_equal(small_gpu_memory() + 9, a->memory, 100);
}

static void a_dmabuf_comes_first(void) {
    expect_flush_to_reveal_write(STRICT_GPU_BY_DMABUF);
}

static void the_plain_address_comes_next(void) {
    expect_flush_to_reveal_write(STRICT_GPU_BY_ADDRESS);
}

/* ---- Running ---- */

static const struct trial {
    const char *name;
    void (*body)(void);
    bool is_strict;
    char *settings[4];
} trials[] = {
#define REAL(body, ...)       \
    {                         \
#body, body, false, { \
            __VA_ARGS__       \
        }                     \
    }
#define STRICT(body, ...)    \
    {                        \
#body, body, true, { \
            __VA_ARGS__      \
        }                    \
    }
    REAL(tcp_is_a_fallback_unless_named, NULL),
    REAL(fi_provider_chooses, "FI_PROVIDER=udp,ofi_rxd"),
    REAL(defaults_yield_to_the_user, "FI_EFA_USE_HUGE_PAGE=1", "FI_UNIVERSE_SIZE=7"),
    REAL(defaults_suit_the_job, NULL),
    REAL(a_silent_caller_is_hung_up_on, NULL),
    STRICT(efa_direct_comes_first, NULL),
    STRICT(nics_without_write_use_efa, "STRICT_GENERATION=p4d"),
    STRICT(each_nic_is_one_device, "STRICT_NICS=32"),
    STRICT(arrivals_fit_a_short_queue, "STRICT_CQ=3000", "STRICT_TX=64", "STRICT_RX=32"),
    STRICT(silence_names_the_security_group, "STRICT_SILENT=on"),
    STRICT(a_failure_has_the_providers_code, "STRICT_FAIL=0:1:103:13"),
    STRICT(gpu_memory_is_taken_only_for_a_gpu, NULL),
    STRICT(a_dmabuf_comes_first, "STRICT_FLUSH=on"),
    STRICT(a_dmabuf_comes_first, "STRICT_FLUSH=on", "STRICT_GENERATION=p4d"),
    STRICT(the_plain_address_comes_next, "STRICT_FLUSH=on", "STRICT_HMEM=address"),
    STRICT(gpu_memory_is_refused, "STRICT_HMEM=copies"),
    STRICT(gpu_memory_is_refused, "STRICT_HMEM=off"),
};

static void run_body(void **state) {
    const struct trial *trial = *state;
    if (trial->is_strict) assert_non_null(dlopen(STRICT_FABRIC, RTLD_NOW));
    void *library = dlopen(OFI_PLUGIN, RTLD_NOW);
    assert_non_null(library);
    plugin = dlsym(library, "weft_transport_plugin");
    trial->body();
}

static bool passes(const struct trial *trial) {
    int status;
    fflush(NULL);
    pid_t child = fork();
    if (child != 0) return child > 0 && waitpid(child, &status, 0) == child && status == 0;
    clearenv();
    for (char *const *setting = trial->settings; *setting; setting++) putenv(*setting);
    const struct CMUnitTest one[] = {{trial->name, run_body, NULL, clear_bench, (void *)trial}};
    status = cmocka_run_group_tests(one, NULL, NULL);
    fflush(NULL);
    _exit(status);
}

int main(void) {
    bool all_pass = true;
    for (size_t i = 0; i < sizeof trials / sizeof *trials; i++) all_pass &= passes(&trials[i]);
    return !all_pass;
}
