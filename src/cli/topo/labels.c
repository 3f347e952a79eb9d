#include "cli/topo/views.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

enum { MOST_CPUS = 64 * WEFT_CPU_MASK_WORDS };

static void extend(struct weft_vertex_label *label, const char *format, ...) WEFT_PRINTF(2, 3);

static void extend(struct weft_vertex_label *label, const char *format, ...) {
    size_t used = strlen(label->text);
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(label->text + used, sizeof label->text - used, format, arguments);
    va_end(arguments);
}

int weft_gpu_at(const struct weft_machine *machine, int part) {
    for (int gpu = 0; gpu < machine->ngpus; gpu++)
        if (machine->gpus[gpu].part == part) return gpu;
    return -1;
}

int weft_nic_at(const struct weft_machine *machine, int part) {
    for (int nic = 0; nic < machine->nnics; nic++)
        if (machine->nics[nic].part == part) return nic;
    return -1;
}

int weft_count_parts(const struct weft_machine *machine, enum weft_part_kind kind) {
    int count = 0;
    for (int i = 0; i < machine->nparts; i++) count += machine->parts[i].kind == kind;
    return count;
}

/* RDMA NICs are numbered among themselves, as they are in the JSON. */
static void name_nic(const struct weft_machine *machine, int nic, struct weft_vertex_label *label) {
    int number = 0;
    for (int i = 0; i < nic; i++) number += machine->nics[i].kind != WEFT_ETHERNET;
    if (machine->nics[nic].kind == WEFT_ETHERNET)
        extend(label, "Ethernet");
    else
        extend(label, "NIC %d %s", number, weft_nic_kind_name(machine->nics[nic].kind));
}

struct weft_vertex_label weft_part_label(const struct weft_machine *machine, int part) {
    struct weft_vertex_label label = {""};
    switch (machine->parts[part].kind) {
    case WEFT_NUMA_NODE: extend(&label, "NUMA node %d", machine->parts[part].numa); break;
    case WEFT_HOST_BRIDGE: extend(&label, "Host bridge"); break;
    case WEFT_PCIE_SWITCH: extend(&label, "PCIe switch"); break;
    case WEFT_GPU: extend(&label, "GPU %d", weft_gpu_at(machine, part)); break;
    case WEFT_NVSWITCH: extend(&label, "NVSwitch"); break;
    case WEFT_NIC: name_nic(machine, weft_nic_at(machine, part), &label); break;
    case WEFT_UNIDENTIFIED: extend(&label, "Unidentified"); break;
    }
    if (*machine->parts[part].name) extend(&label, " %s", machine->parts[part].name);
    return label;
}

struct weft_vertex_label weft_rail_label(const struct weft_machine *machine, int nic) {
    struct weft_vertex_label label = {""};
    for (int gpu = 0; gpu < machine->ngpus; gpu++)
        for (int i = 0; i < machine->gpus[gpu].nrails; i++)
            if (machine->gpus[gpu].rails[i] == nic)
                extend(&label, "%s%d", *label.text ? "," : "rail of GPU ", gpu);
    return label;
}

struct weft_vertex_label weft_path_label(struct weft_path path, const struct weft_gpu *gpu) {
    static const char *const names[] = {[WEFT_OVER_NVLINK] = "NV",        [WEFT_WITHIN_SWITCH] = "PIX",
                                        [WEFT_ACROSS_SWITCHES] = "PXB",   [WEFT_WITHIN_HOST_BRIDGE] = "PHB",
                                        [WEFT_WITHIN_NUMA_NODE] = "NODE", [WEFT_ACROSS_NUMA_NODES] = "SYS"};
    struct weft_vertex_label label = {""};
    extend(&label, "%s", names[path.reach]);
    if (path.reach == WEFT_OVER_NVLINK) extend(&label, "%.0f", path.rate / gpu->link_rate);
    return label;
}

/* Returns whether they are fewer than all there could be. */
static bool find_nearest_cpus(const struct weft_machine *machine, int part, uint64_t *cpus) {
    uint64_t all[WEFT_CPU_MASK_WORDS];
    memset(all, 0xff, sizeof all);
    memcpy(cpus, all, sizeof all);
    weft_machine_nearest_cpus(machine, part, cpus);
    return memcmp(cpus, all, sizeof all) != 0;
}

bool weft_knows_nearest_cpus(const struct weft_machine *machine, int part) {
    uint64_t cpus[WEFT_CPU_MASK_WORDS];
    return find_nearest_cpus(machine, part, cpus);
}

static bool has_cpu(const uint64_t *cpus, int cpu) {
    return cpu < MOST_CPUS && (cpus[cpu / 64] >> cpu % 64 & 1);
}

void weft_print_nearest_cpus(const struct weft_machine *machine, int part) {
    uint64_t cpus[WEFT_CPU_MASK_WORDS];
    if (!find_nearest_cpus(machine, part, cpus)) return;
    const char *separator = "";
    for (int cpu = 0; cpu < MOST_CPUS; cpu++) {
        if (!has_cpu(cpus, cpu)) continue;
        int first = cpu;
        while (has_cpu(cpus, cpu + 1)) cpu++;
        printf("%s%d", separator, first);
        if (cpu > first) printf("-%d", cpu);
        separator = ",";
    }
}
