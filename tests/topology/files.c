/* Reading hwloc's and NCCL's XML. */
#include "topology/sample.h"

#include <stdio.h>

/* The samples are laid out as trees. */
// clang-format off

#define OBJECT(type, attributes, inside) "<object type='" type "' " attributes ">" inside "</object>"
#define TOPOLOGY(version, inside, after) \
    "<topology " version ">" OBJECT("Machine", "nodeset='0x3' cpuset='0xff'", inside) after "</topology>"
#define NODE(numa, sets) OBJECT("NUMANode", "os_index='" #numa "' " sets, "")
#define FIRST "nodeset='0x1' cpuset='0x0f'"
#define SECOND "nodeset='0x2' cpuset='0xf0'"
#define HOST(inside) OBJECT("Bridge", "bridge_type='0-1'", inside)
#define FUNCTION(address, ids, rate) "pci_busid='0000:" address "' pci_type='" ids "' pci_link_speed='" #rate "'"
#define BRIDGE(address, rate, inside) OBJECT("Bridge", FUNCTION(address, "0604 [1000:0001]", rate), inside)
#define DEVICE(address, ids, rate, inside) OBJECT("PCIDev", FUNCTION(address, ids, rate), inside)
#define V100(address, id) DEVICE(address, "0302 [10de:1db1]", 15.75, OBJECT("OSDev", id, ""))
#define CONNECTX(address, driver) \
    DEVICE(address, "0200 [15b3:101b]", 15.75, OBJECT("OSDev", "name='mlx' osdev_type='" #driver "'", ""))
#define MATRIX(ends, values) \
    "<distances2hetero name='NVLinkBandwidth'><indexes>" ends "</indexes><u64values>" values \
    "</u64values></distances2hetero>"
#define NVLINK(target, count, class) "<nvlink target='" target "' count='" #count "' tclass='" #class "'/>"

static enum weft_reach reach(const struct weft_machine *machine, int gpu, int nic) {
    return weft_machine_pcie_path(machine, machine->gpus[gpu].part, machine->nics[nic].part).reach;
}

static void ports_fold_into_their_switches(void **state) {
    (void)state;
    const struct weft_machine *machine = read_sample(TOPOLOGY("version='2.0'",
        OBJECT("Package", FIRST, NODE(0, FIRST) HOST(
            BRIDGE("00:01.0", 15.75, BRIDGE("01:00.0", 15.75,
                BRIDGE("02:00.0", 7.9, V100("03:00.0", ""))
                BRIDGE("02:01.0", 15.75, CONNECTX("04:00.0", 3))
                BRIDGE("02:02.0", 15.75, BRIDGE("05:00.0", 15.75,
                    BRIDGE("06:00.0", 15.75, CONNECTX("07:00.0", 2))))))
            BRIDGE("00:02.0", 15.75, CONNECTX("08:00.0", 3) CONNECTX("08:00.1", 3))
            DEVICE("00:03.0", "0300 [1d0f:1111]", 0, OBJECT("OSDev", "name='opencl0d0' osdev_type='5'", ""))))
        OBJECT("Package", SECOND, NODE(1, SECOND) HOST(
            BRIDGE("80:01.0", 0, V100("81:01.0", "") CONNECTX("81:02.0", 3)))), ""));
    assert_int_equal(machine->ngpus, 2);
    assert_int_equal(reach(machine, 0, 0), WEFT_WITHIN_SWITCH);
    assert_int_equal(reach(machine, 0, 1), WEFT_ACROSS_SWITCHES);
    assert_int_equal(reach(machine, 0, 2), WEFT_WITHIN_HOST_BRIDGE);
    assert_int_equal(reach(machine, 0, 4), WEFT_ACROSS_NUMA_NODES);
    assert_int_equal(reach(machine, 1, 4), WEFT_WITHIN_SWITCH);
    assert_int_equal(machine->nics[0].kind, WEFT_ROCE);
    assert_int_equal(machine->nics[1].kind, WEFT_ETHERNET);
    assert_rate(machine->parts[machine->gpus[0].part].uplink, 7.9);
    assert_int_equal(nearest_cpus(machine, 1, 0x3c), 0x30);
    assert_int_equal(nearest_cpus(machine, 1, 0x03), 0x03);
}

static void versions_1_and_3_are_read(void **state) {
    (void)state;
    const struct weft_machine *machine = read_sample(TOPOLOGY("", NODE(0, FIRST)
        OBJECT("NUMANode", "os_index='1' " SECOND, HOST(V100("81:00.0", "") CONNECTX("82:00.0", 3))), ""));
    assert_int_equal(machine->parts[machine->gpus[0].part].numa, 1);
    assert_int_equal(machine->nics[0].kind, WEFT_ROCE);

    machine = read_sample(TOPOLOGY("version='3.0'", HOST(CONNECTX("01:00.0", 48) CONNECTX("02:00.0", 16)), ""));
    assert_int_equal(machine->nics[0].kind, WEFT_ROCE);
    assert_int_equal(machine->nics[1].kind, WEFT_ETHERNET);
}

static void hwlocs_matrix_gives_the_nvlinks(void **state) {
    (void)state;
    const struct weft_machine *machine = read_sample(TOPOLOGY("version='2.0'",
        OBJECT("Package", "gp_index='4' " FIRST, NODE(0, FIRST) HOST(
            V100("01:00.0", "gp_index='1'") V100("02:00.0", "id='obj2'")
            OBJECT("PCIDev", "gp_index='3' subtype='NVSwitch' " FUNCTION("03:00.0", "0000 [0000:0000]", 1), ""))),
        MATRIX("OSDev:1 OSDev:2 PCIDev:3 Package:4",
               "1000000 50000 25000 75000  50000 1000000 0 0  25000 0 0 0  75000 0 0 0")));
    assert_rate(machine->gpus[0].peer_rates[0], 0);
    assert_rate(machine->gpus[0].peer_rates[1], 50);
    assert_rate(machine->gpus[0].switch_rate, 25);
    assert_rate(machine->gpus[0].cpu_rate, 75);
    assert_rate(machine->gpus[1].switch_rate, 0);
    assert_false(guessed(machine, "NVLink"));

    machine = read_sample(TOPOLOGY("", HOST(V100("01:00.0", "gp_index='1'") V100("02:00.0", "gp_index='2'")),
                                   MATRIX("1 2", "0 300000 300000 0")));
    assert_rate(machine->gpus[0].peer_rates[1], 150);
    assert_true(guessed(machine, "scaled down"));
}

static void nccls_dump_gives_the_nvlinks(void **state) {
    (void)state;
    const struct weft_machine *machine = read_sample(SYSTEM(
        "<cpu host_hash='1' numaid='0'>"
            GPU_WITH("01:00.0", 0, "<gpu sm='100'>" NVLINK("fffffff:ff:ff.0", 18, 0x068000)
                                   "<c2c bw='40000' count='5'/></gpu>")
            GPU_WITH("02:00.0", 0, "<gpu sm='80'>" NVLINK("0000:03:00.0", 4, 0x030200)
                                   NVLINK("0000:c0:00.0", 2, 0x068000) NVLINK("0000:09:00.0", 4, 0x030200) "</gpu>")
            GPU_WITH("03:00.0", 0x20b0, "<gpu sm='80'/>")
        "</cpu><cpu host_hash='2' numaid='0'>" GPU("01:00.0") "</cpu>"));
    assert_int_equal(machine->nparts, 1 + 3 + 1);
    assert_rate(machine->gpus[0].switch_rate, 900);
    assert_rate(machine->gpus[0].cpu_rate, 200);
    assert_rate(machine->gpus[1].switch_rate, 50);
    assert_rate(machine->gpus[2].switch_rate, 0);
    assert_rate(weft_machine_gpu_path(machine, 2, 1).rate, 100);
    assert_true(machine->gpus[0].reduces_in_switch && !machine->gpus[1].reduces_in_switch);
}

#define FOUR(id, bus) GPU_WITH(bus "1:00.0", id, "") GPU_WITH(bus "2:00.0", id, "") \
                      GPU_WITH(bus "3:00.0", id, "") GPU_WITH(bus "4:00.0", id, "")

static void missing_nvlinks_come_from_the_model(void **state) {
    (void)state;
    const struct weft_machine *machine = read_sample(SYSTEM(CPU(0, FOUR(0x20b0, "1") FOUR(0x20b0, "2"))));
    assert_rate(machine->gpus[7].switch_rate, 300);
    assert_true(guessed(machine, "300 GB/s to NVSwitches"));

    machine = read_sample(SYSTEM(CPU(0, FOUR(0x20b0, "1"))));
    assert_rate(machine->gpus[0].switch_rate, 0);
    assert_rate(machine->gpus[0].peer_rates[3], 100);

    machine = read_sample(SYSTEM(CPU(0, FOUR(0x1db1, "1") FOUR(0x1db1, "2"))));
    for (int peer = 0; peer < 8; peer++)
        assert_rate(machine->gpus[0].peer_rates[peer], ((double[]){0, 25, 25, 50, 50, 0, 0, 0})[peer]);

    machine = read_sample(SYSTEM(CPU(0, FOUR(0x7777, "1"))));
    assert_int_equal(weft_machine_gpu_path(machine, 0, 1).reach, WEFT_WITHIN_NUMA_NODE);
    machine = read_sample(SYSTEM(CPU(0, FOUR(0x7777, "1") PCI("20:00.0", "class='0x068000' vendor='0x10de'", 8, ""))));
    assert_rate(weft_machine_gpu_path(machine, 0, 1).rate, 150);
}

static void gaps_are_filled_and_reported(void **state) {
    (void)state;
    const struct weft_machine *machine = read_sample(SYSTEM(
        "<cpu numaid='0' affinity='0f'/>"
        CPU(-1, SWITCH("10:00.0", 0, "<pci busid='0000:11:00.0' class='0x030200' link_speed='' link_width='0'/>"
                                     INFINIBAND("12:00.0", Unknown) "<pci busid='0000:13:00.0'/>"))));
    for (int i = 0; i < machine->nparts; i++) assert_true(machine->parts[i].uplink > 0);
    assert_rate(machine->gpus[0].rails_rate, 12.5);
    assert_int_equal(nearest_cpus(machine, 0, 0xff), 0xff);
    const char *reports[] = {"NUMA node is unknown", "GPUs with no PCIe", "NICs with no PCIe", "no line rate",
                             "switches with no link", "no class (1)"};
    for (size_t i = 0; i < WEFT_LENGTH(reports); i++) assert_true(guessed(machine, reports[i]));

    machine = read_sample(TOPOLOGY("version='2.0'", NODE(0, FIRST) NODE(1, SECOND)
        HOST(DEVICE("00:01.0", "0302 [10de:20b0]", 2, "") CONNECTX("00:02.0", 3)), ""));
    assert_rate(machine->parts[machine->gpus[0].part].uplink, 31.5);
    assert_int_equal(nearest_cpus(machine, 0, 0xff), 0xff);
    assert_true(guessed(machine, "idle") && guessed(machine, "flat") && guessed(machine, "NUMA node is unknown"));
}

static void bad_files_are_refused_with_line_and_cause(void **state) {
    (void)state;
    static const char *const cases[][2] = {
        {"", ": it is empty"},
        {"<system>\n<cpu>\n<pci bus", ":3: it is truncated: <cpu> from line 2"},
        {"{\"gpus\": []}", ":1: it is not XML"},
        {"<system>\n</cpu>", ":2: it is not well-formed XML: mismatched tag"},
        {"\n<html/>", ":2: it is not a topology: its root is <html>"},
        {"<system><planet/></system>", "has no <cpu>"},
        {"<topology><host/></topology>", "has no <object>"},
        {"<!DOCTYPE system [<!ENTITY e SYSTEM 'other.xml'>]><system>&e;</system>", "declares the entity"},
        {SYSTEM(CPU(0, "\n" GPU("zz:00.0"))), ":2: busid=\"0000:zz:00.0\" in <pci> is not a PCI address"},
        {SYSTEM(CPU(0, GPU("01:00.0") GPU("01:00.0"))), "two devices have the address 0000:01:00.0"},
        {SYSTEM(CPU(one, "")), "numaid=\"one\""},
        {SYSTEM("<cpu numaid='0' affinity='0-47'/>"), "is not a mask of CPUs"},
        {TOPOLOGY("version='4.0'", "", ""), "versions 1 to 3"},
        {TOPOLOGY("", HOST(DEVICE("01:00.0", "GPU", 1, "")), ""), "pci_type=\"GPU\""},
        {TOPOLOGY("", "", MATRIX("1 2", "0 0 0")), "3 values for 2 objects"}};
    struct weft_machine machine;
    for (size_t i = 0; i < WEFT_LENGTH(cases); i++) {
        assert_refused(weft_machine_read(sample_file(cases[i][0]), &machine), cases[i][1]);
        assert_null(machine.parts);
    }
}

// clang-format on

static void refuse_repeats(const char *before, const char *after, int count, const char *words) {
    static char text[1 << 19];
    FILE *out = fmemopen(text, sizeof text, "w");
    fputs("<system><cpu numaid='0'>", out);
    for (int i = 0; i < count; i++) fprintf(out, "%s%04x%s", before, (unsigned)i, after);
    fputs("</cpu></system>", out);
    fclose(out);
    struct weft_machine machine;
    assert_refused(weft_machine_read(sample_file(text), &machine), words);
}

static void depth_and_counts_are_bounded(void **state) {
    (void)state;
    refuse_repeats("<pci busid='", ":00:00.0'>", 100, "nested more than 64 deep");
    refuse_repeats("<pci class='0x030200' busid='", ":00:00.0'/>", 65, "more than 64 GPUs");
    refuse_repeats("<pci class='0x020700' busid='", ":00:00.0'/>", 5000, "more than 4096 devices");
}

int main(void) {
    const struct CMUnitTest tests[] = {cmocka_unit_test(ports_fold_into_their_switches),
                                       cmocka_unit_test(versions_1_and_3_are_read),
                                       cmocka_unit_test(hwlocs_matrix_gives_the_nvlinks),
                                       cmocka_unit_test(nccls_dump_gives_the_nvlinks),
                                       cmocka_unit_test(missing_nvlinks_come_from_the_model),
                                       cmocka_unit_test(gaps_are_filled_and_reported),
                                       cmocka_unit_test(bad_files_are_refused_with_line_and_cause),
                                       cmocka_unit_test(depth_and_counts_are_bounded)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
