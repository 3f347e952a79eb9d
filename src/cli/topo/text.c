/* A tree and a matrix, for people. */
#include "cli/topo/views.h"

#include <stdio.h>

enum { TREE_COLUMNS = 42 };

static void print_count(int count, const char *one, const char *many) {
    printf("%d %s", count, count == 1 ? one : many);
}

static void print_summary(const struct weft_machine *machine) {
    int rdma = 0;
    for (int i = 0; i < machine->nnics; i++) rdma += machine->nics[i].kind != WEFT_ETHERNET;
    printf("%s: ", machine->name);
    print_count(machine->ngpus, "GPU, ", "GPUs, ");
    print_count(weft_count_parts(machine, WEFT_NVSWITCH), "NVSwitch, ", "NVSwitches, ");
    print_count(rdma, "RDMA NIC, ", "RDMA NICs, ");
    print_count(weft_count_parts(machine, WEFT_NUMA_NODE), "NUMA node\n", "NUMA nodes\n");
    if (machine->domain_nodes > 1)
        printf("One NVLink domain joins %d such machines.\n", machine->domain_nodes);
}

/* NVSwitches with no address are elsewhere in the rack. */
static bool is_in_tree(const struct weft_part *part) {
    return part->kind != WEFT_NVSWITCH || *part->pci;
}

static bool has_later_sibling(const struct weft_machine *machine, int part) {
    for (int i = part + 1; i < machine->nparts; i++)
        if (machine->parts[i].parent == machine->parts[part].parent && is_in_tree(&machine->parts[i]))
            return true;
    return false;
}

static int ancestor(const struct weft_machine *machine, int part, int generations) {
    while (generations-- > 0) part = machine->parts[part].parent;
    return part;
}

/* Returns the columns that it took. */
static int print_branches(const struct weft_machine *machine, int part) {
    int depth = 0;
    while (ancestor(machine, part, depth + 1) >= 0) depth++;
    for (int up = depth - 1; up > 0; up--)
        fputs(has_later_sibling(machine, ancestor(machine, part, up)) ? "│  " : "   ", stdout);
    fputs(has_later_sibling(machine, part) ? "├─ " : "└─ ", stdout);
    return 3 * depth;
}

static void print_gpu(const struct weft_machine *machine, const struct weft_gpu *gpu) {
    double to_peers = 0;
    for (int peer = 0; peer < machine->ngpus; peer++) to_peers += gpu->peer_rates[peer];
    if (gpu->switch_rate > 0) printf("  %g GB/s to NVSwitches", gpu->switch_rate);
    if (to_peers > 0) printf("  %g GB/s to peers", to_peers);
    if (gpu->cpu_rate > 0) printf("  %g GB/s to the CPU", gpu->cpu_rate);
}

static void print_nic(const struct weft_machine *machine, int nic) {
    struct weft_vertex_label rail = weft_rail_label(machine, nic);
    printf("  %g Gb/s, %g us%s%s", machine->nics[nic].rate * 8, machine->nics[nic].latency,
           *rail.text ? ", " : "", rail.text);
}

static void print_part(const struct weft_machine *machine, int index) {
    const struct weft_part *part = &machine->parts[index];
    struct weft_vertex_label label = weft_part_label(machine, index);
    if (part->kind == WEFT_NUMA_NODE) {
        printf("\n%s%s", label.text, weft_knows_nearest_cpus(machine, index) ? ", CPUs " : "");
        weft_print_nearest_cpus(machine, index);
    } else {
        int room = TREE_COLUMNS - print_branches(machine, index);
        printf("%-*s %-12s", room > 0 ? room : 0, label.text, part->pci);
        if (part->kind != WEFT_NVSWITCH) printf(" %5.1f GB/s", part->uplink);
    }
    if (part->kind == WEFT_GPU) print_gpu(machine, &machine->gpus[weft_gpu_at(machine, index)]);
    if (part->kind == WEFT_NIC) print_nic(machine, weft_nic_at(machine, index));
    putchar('\n');
}

static void print_gpu_row(const struct weft_machine *machine, int row) {
    const struct weft_gpu *gpu = &machine->gpus[row];
    printf("GPU%-4d", row);
    for (int column = 0; column < machine->ngpus; column++)
        printf("%-6s",
               column == row ? "X" : weft_path_label(weft_machine_gpu_path(machine, row, column), gpu).text);
    printf("%-7d%-6.4g%-6d", gpu->nrails, gpu->rails_rate, machine->parts[gpu->part].numa);
    weft_print_nearest_cpus(machine, gpu->part);
    puts(weft_knows_nearest_cpus(machine, gpu->part) ? "" : "any");
}

static void print_nic_row(const struct weft_machine *machine, int number, const struct weft_nic *nic) {
    printf("NIC%-4d", number);
    for (int column = 0; column < machine->ngpus; column++) {
        const struct weft_gpu *gpu = &machine->gpus[column];
        printf("%-6s", weft_path_label(weft_machine_pcie_path(machine, nic->part, gpu->part), gpu).text);
    }
    printf("%13s%d\n", "", machine->parts[nic->part].numa);
}

static void print_matrix(const struct weft_machine *machine) {
    printf("\n%7s", "");
    for (int column = 0; column < machine->ngpus; column++) printf("GPU%-3d", column);
    puts("Rails  GB/s  NUMA  CPUs");
    for (int row = 0; row < machine->ngpus; row++) print_gpu_row(machine, row);
    for (int i = 0, number = 0; i < machine->nnics; i++)
        if (machine->nics[i].kind != WEFT_ETHERNET) print_nic_row(machine, number++, &machine->nics[i]);
    puts("\nNV#: that many NVLinks   PIX: one PCIe switch   PXB: several   PHB: a host bridge\n"
         "NODE: within a NUMA node   SYS: between NUMA nodes");
}

void weft_show_text(const struct weft_machine *machine) {
    print_summary(machine);
    for (int i = 0; i < machine->nparts; i++)
        if (is_in_tree(&machine->parts[i])) print_part(machine, i);
    if (machine->ngpus > 0) print_matrix(machine);
    if (machine->nguesses > 0) puts("\nGuesses:");
    for (int i = 0; i < machine->nguesses; i++) printf("- %s\n", machine->guesses[i]);
}
