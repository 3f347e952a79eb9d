/* A graph for Graphviz: the PCIe trees from left to right, and NVLinks in green. */
#include "cli/topo/views.h"

#include <stdio.h>

#define NVLINK_STYLE "color=\"#3f8f29\", fontcolor=\"#2d6a1c\", penwidth=2"

static const char *const fills[] = {
    [WEFT_NUMA_NODE] = "#cfe2f3",   [WEFT_HOST_BRIDGE] = "#f3f3f3", [WEFT_PCIE_SWITCH] = "#e0e0e0",
    [WEFT_GPU] = "#d5ecc2",         [WEFT_NVSWITCH] = "#a9d68b",    [WEFT_NIC] = "#fde3c0",
    [WEFT_UNIDENTIFIED] = "#ffffff"};

/* Inside quotes. Graphviz reads entities there too. */
static void print_escaped(const char *text) {
    for (; *text; text++) {
        if (*text == '"' || *text == '\\') putchar('\\');
        if (*text == '&')
            fputs("&amp;", stdout);
        else
            putchar(*text);
    }
}

/* All NVSwitches are drawn as one box, and Ethernet only where it is a rail. */
static bool is_drawn_device(const struct weft_machine *machine, int part) {
    enum weft_part_kind kind = machine->parts[part].kind;
    int nic = weft_nic_at(machine, part);
    if (nic >= 0) return machine->nics[nic].kind != WEFT_ETHERNET || *weft_rail_label(machine, nic).text;
    return kind == WEFT_GPU || kind == WEFT_UNIDENTIFIED;
}

static bool is_drawn(const struct weft_machine *machine, int part) {
    if (machine->parts[part].kind == WEFT_NUMA_NODE || is_drawn_device(machine, part)) return true;
    for (int below = part + 1; below < machine->nparts && machine->parts[below].parent >= part; below++)
        if (is_drawn_device(machine, below)) return true;
    return false;
}

static void print_part(const struct weft_machine *machine, int index) {
    const struct weft_part *part = &machine->parts[index];
    printf("  part%d [fillcolor=\"%s\", label=\"", index, fills[part->kind]);
    print_escaped(weft_part_label(machine, index).text);
    if (part->kind == WEFT_NIC) {
        int nic = weft_nic_at(machine, index);
        struct weft_vertex_label rail = weft_rail_label(machine, nic);
        printf(", %g Gb/s\\n%s%s%s", machine->nics[nic].rate * 8, part->pci,
               *part->pci && *rail.text ? ", " : "", rail.text);
    } else if (*part->pci) {
        printf("\\n%s", part->pci);
    }
    puts("\"];");
    if (part->parent >= 0)
        printf("  part%d -- part%d [label=\"%.1f\"];\n", part->parent, index, part->uplink);
}

static void print_nvswitches(const struct weft_machine *machine) {
    int count = weft_count_parts(machine, WEFT_NVSWITCH);
    bool used = false;
    for (int i = 0; i < machine->ngpus; i++) used |= machine->gpus[i].switch_rate > 0;
    if (!used && count == 0) return;
    printf("  nvswitches [fillcolor=\"%s\", height=1, label=\"NVSwitches\\n", fills[WEFT_NVSWITCH]);
    if (count > 0)
        printf("(%d)", count);
    else
        fputs("(not visible)", stdout);
    if (machine->domain_nodes > 1) printf("\\njoining %d machines", machine->domain_nodes);
    puts("\"];");
}

/* By way of a node for its rate, which draws it to the right of the GPUs and clear of the trees. */
static void print_peer_link(int a, int b, double rate) {
    printf("  link%d_%d [shape=ellipse, style=solid, height=0.2, label=\"%g\", " NVLINK_STYLE "];\n", a, b,
           rate);
    printf("  {part%d part%d} -- link%d_%d [minlen=2, " NVLINK_STYLE "];\n", a, b, a, b);
}

static void print_nvlinks(const struct weft_machine *machine, int index) {
    const struct weft_gpu *gpu = &machine->gpus[index];
    int node = gpu->part;
    while (machine->parts[node].parent >= 0) node = machine->parts[node].parent;
    if (gpu->switch_rate > 0)
        printf("  part%d -- nvswitches [label=\"%g\", " NVLINK_STYLE "];\n", gpu->part, gpu->switch_rate);
    if (gpu->cpu_rate > 0)
        printf("  part%d -- part%d [label=\"%g\", " NVLINK_STYLE "];\n", node, gpu->part, gpu->cpu_rate);
    for (int peer = 0; peer < index; peer++)
        if (gpu->peer_rates[peer] > 0)
            print_peer_link(machine->gpus[peer].part, gpu->part, gpu->peer_rates[peer]);
}

void weft_show_dot(const struct weft_machine *machine) {
    fputs("graph machine {\n"
          "  graph [rankdir=LR, nodesep=0.12, fontname=\"sans-serif\", labelloc=t, label=\"",
          stdout);
    print_escaped(machine->name);
    puts(": links in GB/s each way\"];\n"
         "  node [shape=box, style=\"filled,rounded\", color=\"#777777\", fontname=\"sans-serif\", "
         "fontsize=10, "
         "height=0.4];\n"
         "  edge [color=\"#777777\", fontname=\"sans-serif\", fontsize=9];");
    for (int i = 0; i < machine->nparts; i++)
        if (is_drawn(machine, i)) print_part(machine, i);
    print_nvswitches(machine);
    for (int i = 0; i < machine->ngpus; i++) print_nvlinks(machine, i);
    puts("}");
}
