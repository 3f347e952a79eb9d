/* Checks a plugin against transport.h: test_conformance PLUGIN [PROVIDER [PATTERN]]. This part loads it, and
 * checks how it opens endpoints and treats the process. */
#include "conformance.h"

#include <dlfcn.h>
#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>

enum { SKIPPED = 77, UNTOUCHED = 0xa5 };

struct process {
    void (*handlers[NSIG])(int);
    cpu_set_t cpus;
};

static struct process before_loading, after_opening;

/* libfabric 1.17 never frees its description of a TCP endpoint or connection. */
__attribute__((visibility("default"))) const char *__lsan_default_suppressions(void);
const char *__lsan_default_suppressions(void) {
    return "leak:libfabric.so";
}

CASE(signal_handlers_are_unchanged) {
    for (int number = 1; number < NSIG; number++)
        if (before_loading.handlers[number] != after_opening.handlers[number])
            fail_msg("the handler of signal %d was replaced", number);
}

CASE(cpu_mask_is_unchanged) {
    assert_true(CPU_EQUAL(&before_loading.cpus, &after_opening.cpus));
}

static void expect_description(const weft_device_t *device) {
    assert_in_range(strnlen(device->name, sizeof device->name), 1, sizeof device->name - 1);
    size_t length = strnlen(device->pci, sizeof device->pci);
    assert_true(length == 0 || (length == strlen("0000:4f:00.0") && device->pci[10] == '.'));
}

CASE(each_device_is_listed_once_and_opens) {
    weft_endpoint_options_t options;
    weft_device_t devices[MOST_DEVICES];
    struct site *site = &sites[0];
    assert_true(choose_rail(&options, site->error));
    int count = plugin->list_devices(&options, devices, MOST_DEVICES);
    assert_in_range(count, options.device ? 1 : 0, options.device ? MOST_DEVICES : 0);
    for (int i = 0; i < count; i++) {
        expect_description(&devices[i]);
        for (int earlier = 0; earlier < i; earlier++)
            assert_string_not_equal(devices[earlier].name, devices[i].name);
        options.device = &devices[i];
        site->info.size = sizeof site->info;
        if (plugin->open(&options, &site->endpoint, &site->info) != WEFT_TRANSPORT_OK)
            fail_msg("%s", site->error);
        assert_false(site->info.is_fallback);
        close_site(site);
    }
}

CASE(the_list_keeps_to_its_capacity) {
    weft_endpoint_options_t options;
    weft_device_t devices[2] = {[1].kin = UNTOUCHED};
    assert_true(choose_rail(&options, sites[0].error));
    assert_in_range(plugin->list_devices(&options, devices, 1), 0, 1);
    assert_int_equal(devices[1].kin, UNTOUCHED);
}

CASE(an_endpoint_describes_itself) {
    open_sites(2);
    const weft_endpoint_info_t *info = &sites[0].info;
    assert_int_equal(info->size, sizeof *info);
    assert_in_range(strnlen(info->fabric, sizeof info->fabric), 1, sizeof info->fabric - 1);
    assert_memory_not_equal(info->address, sites[1].info.address, sizeof info->address);
    assert_false(*provider && info->is_fallback);
    assert_true(info->most_arrivals == 0 || info->most_arrivals >= 4 * (MOST_SITES - 1));
    close_site(&sites[0]);
    if (info->silence_hint) assert_string_not_equal(info->silence_hint, "");
}

CASE(a_shorter_info_is_not_overrun) {
    weft_endpoint_options_t options;
    struct site *site = &sites[0];
    assert_true(choose_rail(&options, site->error));
    memset(&site->info, UNTOUCHED, sizeof site->info);
    size_t size = site->info.size = offsetof(weft_endpoint_info_t, writes_from_any_memory);
    assert_int_equal(plugin->open(&options, &site->endpoint, &site->info), WEFT_TRANSPORT_OK);
    for (size_t i = size; i < sizeof site->info; i++)
        assert_int_equal(((uint8_t *)&site->info)[i], UNTOUCHED);
}

static void expect_refusal(const weft_endpoint_options_t *options, const char *culprit) {
    weft_endpoint_t *endpoint;
    weft_endpoint_info_t info = {.size = sizeof info};
    *options->error = '\0';
    assert_int_equal(plugin->open(options, &endpoint, &info), WEFT_TRANSPORT_FAILED);
    if (!strstr(options->error, culprit)) fail_msg("\"%s\" does not name %s", options->error, culprit);
}

CASE(a_missing_provider_is_named) {
    weft_endpoint_options_t options;
    weft_device_t device;
    assert_true(choose_rail(&options, sites[0].error));
    options.provider = "nosuch";
    assert_int_equal(plugin->list_devices(&options, &device, 1), -1);
    assert_non_null(strstr(options.error, "nosuch"));
    expect_refusal(&options, "nosuch");
}

CASE(a_missing_device_is_named) {
    weft_endpoint_options_t options;
    assert_true(choose_rail(&options, sites[0].error));
    options.device = &(weft_device_t){.name = "nosuch0"};
    expect_refusal(&options, "nosuch0");
}

/* ---- Loading ---- */

static void observe(struct process *process) {
    for (int number = 1; number < NSIG; number++) {
        struct sigaction action = {0};
        sigaction(number, NULL, &action);
        process->handlers[number] = action.sa_handler;
    }
    sched_getaffinity(0, sizeof process->cpus, &process->cpus);
}

static void keep_to_last_cpu(cpu_set_t cpus) {
    for (int cpu = 0; CPU_COUNT(&cpus) > 1; cpu++) CPU_CLR(cpu, &cpus);
    sched_setaffinity(0, sizeof cpus, &cpus);
}

static int refuse(int status, const char *cause) {
    fprintf(stderr, "%s: %s\n", status == SKIPPED ? "skipped" : "FAILED", cause);
    return status;
}

/* Returns an exit status. It runs outside cmocka, which has signal handlers of its own. */
static int load_and_open(const char *path) {
    void *library = dlopen(path, RTLD_NOW | RTLD_LOCAL);
    if (!library || !(plugin = dlsym(library, "weft_transport_plugin"))) return refuse(1, dlerror());
    if (plugin->abi != WEFT_TRANSPORT_ABI || plugin->size < sizeof *plugin)
        return refuse(1, "the plugin has another ABI");
    weft_endpoint_options_t options;
    weft_endpoint_t *endpoint;
    weft_endpoint_info_t info = {.size = sizeof info};
    char error[WEFT_TRANSPORT_TEXT_BYTES] = "";
    if (!choose_rail(&options, error)) return refuse(*provider ? SKIPPED : 1, error);
    if (plugin->open(&options, &endpoint, &info) != WEFT_TRANSPORT_OK) return refuse(1, error);
    observe(&after_opening);
    plugin->close(endpoint);
    printf("%s, on %s\n", info.fabric, options.device ? options.device->name : options.ip_address);
    return 0;
}

int main(int argc, char **argv) {
    if (argc < 2) return refuse(2, "usage: test_conformance PLUGIN [PROVIDER [PATTERN]]");
    if (argc > 2) provider = argv[2];
    if (argc > 3 && *argv[3] == '!') cmocka_set_skip_filter(argv[3] + 1);
    if (argc > 3 && *argv[3] != '!') cmocka_set_test_filter(argv[3]);
    struct process at_start;
    observe(&at_start);
    keep_to_last_cpu(at_start.cpus);
    observe(&before_loading);
    int status = load_and_open(argv[1]);
    if (status != 0) return status;
    sched_setaffinity(0, sizeof at_start.cpus, &at_start.cpus);

    const struct CMUnitTest opening[] = {
        ON_BENCH(signal_handlers_are_unchanged),        ON_BENCH(cpu_mask_is_unchanged),
        ON_BENCH(each_device_is_listed_once_and_opens), ON_BENCH(the_list_keeps_to_its_capacity),
        ON_BENCH(an_endpoint_describes_itself),         ON_BENCH(a_shorter_info_is_not_overrun),
        ON_BENCH(a_missing_provider_is_named),          ON_BENCH(a_missing_device_is_named),
    };
    int failed = cmocka_run_group_tests(opening, NULL, NULL);
    failed += test_traffic();
    failed += test_closing();
    return failed > 0;
}
