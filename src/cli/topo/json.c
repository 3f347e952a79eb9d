/* One JSON object, with a line for each thing in its lists. */
#include "cli/json.h"

#include "cli/topo/views.h"

#include <inttypes.h>

static void print_cpus(const struct weft_machine *machine, int part) {
    bool known = weft_knows_nearest_cpus(machine, part);
    printf(", \"cpus\": %s", known ? "\"" : "null");
    weft_print_nearest_cpus(machine, part);
    if (known) putchar('"');
}

static void print_place(const struct weft_machine *machine, int index) {
    const struct weft_part *part = &machine->parts[index];
    printf("\"id\": %d, \"parent\": %d, \"pci\": ", index, part->parent);
    weft_json_text_or_null(stdout, part->pci);
    fputs(", \"name\": ", stdout);
    weft_json_text_or_null(stdout, part->name);
    printf(", \"numa\": %d, \"pcie_rate\": %g, \"pcie_latency\": %g", part->numa, part->uplink,
           part->latency);
}

static void print_numa_node(const struct weft_machine *machine, int index) {
    const struct weft_part *node = &machine->parts[index];
    printf("\"id\": %d, \"numa\": %d, \"rate\": %g", index, node->numa, node->uplink);
    print_cpus(machine, index);
}

static void print_rails(const struct weft_machine *machine, const struct weft_gpu *gpu) {
    fputs(", \"rails\": [", stdout);
    for (int i = 0, listed = 0; i < gpu->nrails; i++) {
        const struct weft_nic *nic = &machine->nics[gpu->rails[i]];
        const char *pci = machine->parts[nic->part].pci;
        if (nic->kind != WEFT_ETHERNET && *pci) printf("%s\"%s\"", listed++ ? ", " : "", pci);
    }
    printf("], \"rails_rate\": %g", gpu->rails_rate);
}

static void print_nvlinks(const struct weft_machine *machine, const struct weft_gpu *gpu) {
    printf(", \"switch_rate\": %g, \"cpu_rate\": %g, \"peer_rates\": [", gpu->switch_rate, gpu->cpu_rate);
    for (int peer = 0; peer < machine->ngpus; peer++) printf("%s%g", peer ? ", " : "", gpu->peer_rates[peer]);
    printf("], \"reduces_in_switch\": %s, \"clique\": ", gpu->reduces_in_switch ? "true" : "false");
    if (gpu->clique)
        printf("\"%016" PRIx64 "\"", gpu->clique);
    else
        fputs("null", stdout);
}

static void print_gpu(const struct weft_machine *machine, int index) {
    const struct weft_gpu *gpu = &machine->gpus[index];
    print_place(machine, gpu->part);
    print_cpus(machine, gpu->part);
    print_rails(machine, gpu);
    print_nvlinks(machine, gpu);
    fputs(", \"paths\": [", stdout);
    for (int peer = 0; peer < machine->ngpus; peer++)
        printf("%s\"%s\"", peer ? ", " : "",
               peer == index ? "X" : weft_path_label(weft_machine_gpu_path(machine, index, peer), gpu).text);
    putchar(']');
}

static void print_nic(const struct weft_machine *machine, const struct weft_nic *nic) {
    print_place(machine, nic->part);
    printf(", \"kind\": \"%s\", \"rate\": %g, \"latency\": %g", weft_nic_kind_name(nic->kind), nic->rate,
           nic->latency);
}

static int open_list(const char *key) {
    printf(",\n  \"%s\": [", key);
    return 0;
}

static void next_entry(int *entries) {
    printf("%s\n    ", (*entries)++ ? "," : "");
}

static void close_list(int entries) {
    fputs(entries > 0 ? "\n  ]" : "]", stdout);
}

static void list_gpus(const struct weft_machine *machine) {
    int entries = open_list("gpus");
    for (int i = 0; i < machine->ngpus; i++) {
        next_entry(&entries);
        putchar('{');
        print_gpu(machine, i);
        putchar('}');
    }
    close_list(entries);
}

static void list_nics(const struct weft_machine *machine, const char *key, bool rdma) {
    int entries = open_list(key);
    for (int i = 0; i < machine->nnics; i++) {
        if ((machine->nics[i].kind != WEFT_ETHERNET) != rdma) continue;
        next_entry(&entries);
        putchar('{');
        print_nic(machine, &machine->nics[i]);
        putchar('}');
    }
    close_list(entries);
}

static void list_parts(const struct weft_machine *machine, const char *key, enum weft_part_kind kind) {
    int entries = open_list(key);
    for (int i = 0; i < machine->nparts; i++) {
        if (machine->parts[i].kind != kind) continue;
        next_entry(&entries);
        putchar('{');
        (kind == WEFT_NUMA_NODE ? print_numa_node : print_place)(machine, i);
        putchar('}');
    }
    close_list(entries);
}

static void list_guesses(const struct weft_machine *machine) {
    int entries = open_list("guesses");
    for (int i = 0; i < machine->nguesses; i++) {
        next_entry(&entries);
        weft_json_text_or_null(stdout, machine->guesses[i]);
    }
    close_list(entries);
}

void weft_show_json(const struct weft_machine *machine) {
    fputs("{\n  \"format\": 1,\n  \"name\": ", stdout);
    weft_json_text_or_null(stdout, machine->name);
    printf(",\n  \"domain_nodes\": %d", machine->domain_nodes);
    list_gpus(machine);
    list_nics(machine, "nics", true);
    list_nics(machine, "ethernet", false);
    list_parts(machine, "nvswitches", WEFT_NVSWITCH);
    list_parts(machine, "pcie_switches", WEFT_PCIE_SWITCH);
    list_parts(machine, "host_bridges", WEFT_HOST_BRIDGE);
    list_parts(machine, "numa_nodes", WEFT_NUMA_NODE);
    list_parts(machine, "unidentified", WEFT_UNIDENTIFIED);
    list_guesses(machine);
    puts("\n}");
}
