/* Detection, with server.xml in place of the hardware and a double in place of NVML. */
#include "topology/machine/sources.h"
#include "topology/probes.h"
#include "topology/sample.h"
#include "topology/turns.h"

#include <ftw.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#define ALL_GPUS "0000:10:01.0 0000:10:02.0 0000:90:01.0 0000:90:02.0"

static int reset(void **state) {
    (void)state;
    return setenv("HWLOC_XMLFILE", SERVER, 1) || setenv("DOUBLE_GPUS", ALL_GPUS, 1) ||
           setenv("DOUBLE_SM", "90", 1) || setenv("DOUBLE_LINKS", "12", 1) ||
           setenv("DOUBLE_REMOTE", "hidden", 1) || unsetenv("DOUBLE_FABRIC");
}

/* With one of the double's variables changed. The machine is kept until the next call. */
static const struct weft_machine *detect(const char *variable, const char *value, const char *file_text) {
    static struct weft_machine machine;
    weft_machine_free(&machine);
    setenv(variable, value, 1);
    assert_ok(weft_machine_detect(file_text ? sample_file(file_text) : "", &machine));
    return &machine;
}

static int count_nvswitches(const struct weft_machine *machine) {
    int count = 0;
    for (int i = 0; i < machine->nparts; i++) count += machine->parts[i].kind == WEFT_NVSWITCH;
    return count;
}

static void links_reach_switches_seen_or_not(void **state) {
    (void)state;
    static const char *const remotes[] = {"0000:a0:00.0", "hidden", "mute"};
    for (size_t i = 0; i < WEFT_LENGTH(remotes); i++) {
        const struct weft_machine *machine = detect("DOUBLE_REMOTE", remotes[i], NULL);
        assert_int_equal(count_nvswitches(machine), i == 0);
        assert_rate(machine->gpus[3].switch_rate, 300);
        assert_true(machine->gpus[3].reduces_in_switch);
        assert_false(guessed(machine, "NVLink"));
        assert_rails(machine, "0 1 2 3");
        assert_int_equal(nearest_cpus(machine, 3, 0xff), 2);
    }
}

static void links_form_a_mesh_or_are_down(void **state) {
    (void)state;
    const struct weft_machine *machine = detect("DOUBLE_REMOTE", "mesh", NULL);
    for (int peer = 1; peer < 4; peer++) assert_rate(machine->gpus[0].peer_rates[peer], 100);
    assert_false(machine->gpus[0].reduces_in_switch);

    machine = detect("DOUBLE_LINKS", "0", NULL);
    assert_int_equal(weft_machine_gpu_path(machine, 0, 1).reach, WEFT_WITHIN_HOST_BRIDGE);
}

static uint64_t clique(const char *fabric) {
    return detect("DOUBLE_FABRIC", fabric, NULL)->gpus[0].clique;
}

static void a_clique_needs_a_finished_fabric_with_an_id(void **state) {
    (void)state;
    uint64_t first = clique("3 7 0");
    assert_int_not_equal(first, 0);
    assert_int_equal(clique("3 7 0"), first);
    assert_int_not_equal(clique("3 7 1"), first);
    assert_int_not_equal(clique("3 8 0"), first);
    assert_int_equal(clique("2 7 0"), 0);
    assert_int_equal(clique("3 0 1"), 0);
}

static void nvml_and_hwloc_may_see_different_gpus(void **state) {
    (void)state;
    const struct weft_machine *machine = detect("DOUBLE_GPUS", "0000:10:01.0 0000:f0:00.0", NULL);
    assert_int_equal(machine->ngpus, 5);
    assert_rate(machine->gpus[4].switch_rate, 300);
    assert_string_equal(machine->parts[machine->gpus[4].part].name, "H100");
    assert_rate(machine->gpus[1].switch_rate, 450);
    assert_true(guessed(machine, "by their device id") && guessed(machine, "NUMA node is unknown"));

    machine = detect("DOUBLE_GPUS", "", NULL);
    assert_int_equal(machine->ngpus, 4);
    assert_true(guessed(machine, "does not start"));
}

#define BARE(address) "<pci busid='0000:" address "'/>"

static void a_hint_moves_devices_and_keeps_what_was_detected(void **state) {
    (void)state;
    // clang-format off
    const struct weft_machine *machine = detect("DOUBLE_FABRIC", "3 7 0", SYSTEM(
        CPU(0, SWITCH("f1:00.0", 32, BARE("10:01.0") BARE("10:04.0")) GPU("77:00.0"))
        CPU(-1, SWITCH("f2:00.0", 32, BARE("90:03.0")
                GPU_WITH("90:02.0", 0x2330, "<gpu sm='90'><nvlink count='1' tclass='0x068000'/></gpu>")))));
    // clang-format on
    assert_rails(machine, "1 0 3 2");
    assert_int_equal(machine->nics[1].kind, WEFT_EFA);
    assert_rate(machine->gpus[3].switch_rate, 300);
    assert_int_not_equal(machine->gpus[3].clique, 0);
    assert_int_equal(machine->parts[machine->gpus[3].part].numa, 1);
    assert_true(guessed(machine, "this machine lacks (1)"));

    struct weft_machine refused;
    assert_refused(weft_machine_detect(sample_file("<system>"), &refused), "truncated");
}

static void put(const char *root, const char *file, const char *text) {
    char path[PATH_MAX];
    snprintf(path, sizeof path, "%s/sys/bus/pci/devices/0000:%s", root, file);
    for (char *slash = path + strlen(root); (slash = strchr(slash + 1, '/')); *slash = '/') {
        *slash = '\0';
        mkdir(path, 0700);
    }
    FILE *out = fopen(path, "w");
    assert_non_null(out);
    fprintf(out, "%s\n", text);
    fclose(out);
}

static int remove_entry(const char *path, const struct stat *status, int type, struct FTW *place) {
    (void)status, (void)type, (void)place;
    return remove(path);
}

static void sysfs_gives_rates_kinds_and_states(void **state) {
    (void)state;
    char root[] = "/tmp/weft-sysfs-XXXXXX";
    assert_non_null(mkdtemp(root));
    put(root, "02:00.0/infiniband/mlx5_0/ports/1/state", "1: DOWN");
    put(root, "03:00.0/infiniband/mlx5_1/ports/1/rate", "200 Gb/sec (4X HDR)");
    put(root, "03:00.0/infiniband/mlx5_1/ports/1/link_layer", "Ethernet");
    put(root, "04:00.0/net/eth0/speed", "40000");

    struct weft_draft *draft;
    struct weft_machine machine;
    char text[] = SYSTEM(CPU(0, GPU("01:00.0") INFINIBAND("02:00.0", 32) INFINIBAND("03:00.0", 32)
                                    PCI("04:00.0", "class='0x020000'", 8, "")));
    assert_ok(weft_draft_create(&draft));
    assert_ok(weft_read_text("sample", text, strlen(text), draft));
    weft_ask_sysfs(root, draft);
    nftw(root, remove_entry, 8, FTW_DEPTH | FTW_PHYS);
    assert_ok(weft_draft_finish(draft, &machine));
    free(draft);

    assert_rails(&machine, "1");
    assert_int_equal(machine.nics[1].kind, WEFT_ROCE);
    assert_rate(machine.nics[1].rate, 25);
    assert_int_equal(machine.nics[2].kind, WEFT_ETHERNET);
    assert_rate(machine.nics[2].rate, 5);
    weft_machine_free(&machine);
}

static void a_child_that_was_forked_midway_does_without_hwloc(void **state) {
    (void)state;
    int status = -1;
    assert_true(weft_hwloc_enter());
    pid_t child = fork();
    if (child == 0) {
        struct weft_machine machine;
        _exit(weft_hardware() || weft_machine_detect(NULL, &machine) != WEFT_OK ||
              !guessed(&machine, "forked") || machine.ngpus != 4);
    }
    weft_hwloc_leave();
    assert_int_equal(waitpid(child, &status, 0), child);
    assert_int_equal(status, 0);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_setup(links_reach_switches_seen_or_not, reset),
        cmocka_unit_test_setup(links_form_a_mesh_or_are_down, reset),
        cmocka_unit_test_setup(a_clique_needs_a_finished_fabric_with_an_id, reset),
        cmocka_unit_test_setup(nvml_and_hwloc_may_see_different_gpus, reset),
        cmocka_unit_test_setup(a_hint_moves_devices_and_keeps_what_was_detected, reset),
        cmocka_unit_test_setup(a_child_that_was_forked_midway_does_without_hwloc, reset),
        cmocka_unit_test(sysfs_gives_rates_kinds_and_states)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
