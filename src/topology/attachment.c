/* From a machine's graph to the places of ranks on it. */
#include "topology/probes.h"

#include <stdlib.h>

static bool is_below(const struct weft_machine *machine, int part, int ancestor) {
    while (part >= 0 && part != ancestor) part = machine->parts[part].parent;
    return part >= 0;
}

/* A deeper tree keeps its lowest parts and its NUMA node. */
static void climb(const struct weft_machine *machine, int part, struct weft_attachment *attachment) {
    for (; part >= 0; part = machine->parts[part].parent) {
        if (attachment->nuplinks < WEFT_MOST_UPLINKS) attachment->nuplinks++;
        attachment->uplinks[attachment->nuplinks - 1] =
            (struct weft_uplink){part, (float)machine->parts[part].uplink};
    }
}

void weft_place_attach(struct weft_place *place, const struct weft_machine *machine, int gpu) {
    const struct weft_gpu *own = &machine->gpus[gpu];
    const struct weft_nic *nic = own->nrails > 0 ? &machine->nics[own->rails[0]] : NULL;
    struct weft_attachment *attachment = &place->attachment;
    *attachment = (struct weft_attachment){.gpu = gpu,
                                           .reduces_in_switch = own->reduces_in_switch,
                                           .switch_rate = (float)own->switch_rate,
                                           .rail = nic ? own->rails[0] : -1,
                                           .rail_rate = (float)own->rails_rate,
                                           .rail_latency = nic ? (float)nic->latency : WEFT_GUESSED_LATENCY};
    for (int peer = 0; peer < WEFT_MESH_GPUS; peer++)
        attachment->peer_rates[peer] = (float)own->peer_rates[peer];
    climb(machine, own->part, attachment);
    while (attachment->uplinks_to_rail < attachment->nuplinks - !nic &&
           !(nic && is_below(machine, nic->part, attachment->uplinks[attachment->uplinks_to_rail].part)))
        attachment->uplinks_to_rail++;
    place->clique = own->clique;
    weft_machine_nearest_cpus(machine, own->part, place->cpus);
}

float weft_fastest_nic(const struct weft_machine *machine) {
    double rate = 0;
    for (int nic = 0; nic < machine->nnics; nic++)
        if (machine->nics[nic].rate > rate) rate = machine->nics[nic].rate;
    return (float)rate;
}

weft_status_t weft_cluster_imagine(const struct weft_machine *machine, int nnodes,
                                   struct weft_cluster *cluster) {
    int each = machine->ngpus > 0 ? machine->ngpus : 1;
    *cluster = (struct weft_cluster){0};
    if (nnodes < 1 || nnodes > WEFT_MAX_RANKS / each)
        return weft_fail(WEFT_INVALID_ARGUMENT, "%d nodes of %d are not 1 to %d ranks", nnodes, each,
                         WEFT_MAX_RANKS);
    struct weft_place *places = calloc((size_t)nnodes * (size_t)each, sizeof *places);
    if (!places) return weft_fail_memory("the ranks' places");
    for (int local = 0; local < each; local++) {
        places[local] = (struct weft_place){.l2_bytes = WEFT_GUESSED_L2_BYTES,
                                            .l3_bytes = WEFT_GUESSED_L3_BYTES,
                                            .attachment = weft_host_attachment(weft_fastest_nic(machine))};
        if (machine->ngpus > 0) weft_place_attach(&places[local], machine, local);
    }
    for (int rank = 0; rank < nnodes * each; rank++) {
        int node = rank / each;
        places[rank] = places[rank % each];
        places[rank].machine = places[rank].node = (uint64_t)node;
        places[rank].clique = machine->domain_nodes > 1 ? (uint64_t)(1 + node / machine->domain_nodes) : 0;
    }
    weft_status_t status = weft_cluster_build(places, nnodes * each, false, cluster);
    free(places);
    return status;
}
