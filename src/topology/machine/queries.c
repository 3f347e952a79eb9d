/* Questions to a finished machine. */
#include "topology/machine/draft.h"

#include <float.h>
#include <string.h>

#define NVLINK_LATENCY 0.7
#define NVSWITCH_LATENCY 0.3

const char *weft_nic_kind_name(enum weft_nic_kind kind) {
    static const char *const names[] = {[WEFT_EFA] = "efa",
                                        [WEFT_INFINIBAND] = "infiniband",
                                        [WEFT_ROCE] = "roce",
                                        [WEFT_SLINGSHOT] = "slingshot",
                                        [WEFT_ETHERNET] = "ethernet"};
    return names[kind];
}

bool weft_is_under(const struct weft_machine *machine, int part, int top) {
    while (part > top) part = machine->parts[part].parent;
    return part == top;
}

static enum weft_reach reach_of_turn(const struct weft_machine *machine, int turn, int hops) {
    if (turn == WEFT_NOWHERE) return WEFT_ACROSS_NUMA_NODES;
    if (machine->parts[turn].kind == WEFT_NUMA_NODE) return WEFT_WITHIN_NUMA_NODE;
    if (machine->parts[turn].kind == WEFT_HOST_BRIDGE) return WEFT_WITHIN_HOST_BRIDGE;
    return hops > 2 ? WEFT_ACROSS_SWITCHES : WEFT_WITHIN_SWITCH;
}

struct weft_path weft_machine_pcie_path(const struct weft_machine *machine, int from, int to) {
    struct weft_path path = {.rate = DBL_MAX};
    int hops = 0;
    for (; from != to; hops++) {
        int *later = from > to ? &from : &to; /* which cannot be above the other */
        const struct weft_part *part = &machine->parts[*later];
        path.rate = weft_least(path.rate, part->uplink);
        path.latency += part->latency;
        *later = part->parent;
    }
    path.reach = reach_of_turn(machine, from, hops);
    return path;
}

struct weft_path weft_machine_gpu_path(const struct weft_machine *machine, int from, int to) {
    const struct weft_gpu *a = &machine->gpus[from], *b = &machine->gpus[to];
    double direct = a->peer_rates[to], switched = weft_least(a->switch_rate, b->switch_rate);
    if (switched > direct)
        return (struct weft_path){WEFT_OVER_NVLINK, switched, NVLINK_LATENCY + NVSWITCH_LATENCY};
    if (direct > 0) return (struct weft_path){WEFT_OVER_NVLINK, direct, NVLINK_LATENCY};
    return weft_machine_pcie_path(machine, a->part, b->part);
}

void weft_machine_nearest_cpus(const struct weft_machine *machine, int part,
                               uint64_t cpus[WEFT_CPU_MASK_WORDS]) {
    for (; part != WEFT_NOWHERE; part = machine->parts[part].parent) {
        uint64_t near[WEFT_CPU_MASK_WORDS];
        for (int word = 0; word < WEFT_CPU_MASK_WORDS; word++)
            near[word] = cpus[word] & machine->parts[part].cpus[word];
        if (weft_mask_is_empty(near)) continue;
        memcpy(cpus, near, sizeof near);
        return;
    }
}
