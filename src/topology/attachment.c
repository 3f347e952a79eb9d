/* From a machine's graph to the places of ranks on it. */
#include "topology/layout.h"
#include "topology/probes.h"

#include <strings.h>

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
           !(nic && weft_is_under(machine, nic->part, attachment->uplinks[attachment->uplinks_to_rail].part)))
        attachment->uplinks_to_rail++;
    place->clique = own->clique;
    weft_machine_nearest_cpus(machine, own->part, place->cpus);
}

void weft_place_attach_unseen(struct weft_place *place, int gpu) {
    enum { PCIE_RATE = 32 };
    place->attachment = (struct weft_attachment){.gpu = gpu,
                                                 .nuplinks = 2,
                                                 .uplinks = {{1 + gpu, PCIE_RATE}, {0, PCIE_RATE}},
                                                 .uplinks_to_rail = 1,
                                                 .rail_rate = place->attachment.rail_rate,
                                                 .rail_latency = WEFT_GUESSED_LATENCY};
}

bool weft_nic_is_near(const struct weft_machine *machine, const char *pci,
                      const struct weft_rank_place *rank) {
    const struct weft_attachment *attachment = rank->attachment;
    const struct weft_gpu *gpu =
        attachment->gpu >= 0 && attachment->gpu < machine->ngpus ? &machine->gpus[attachment->gpu] : NULL;
    if (gpu && gpu->part != attachment->uplinks[0].part) gpu = NULL; /* the number is that of one unseen */
    for (int i = 0; i < (gpu ? gpu->nrails : machine->nnics); i++) {
        const struct weft_part *nic = &machine->parts[machine->nics[gpu ? gpu->rails[i] : i].part];
        if (strcasecmp(nic->pci, pci) == 0) return gpu || nic->numa == rank->numa;
    }
    return false;
}

float weft_fastest_nic(const struct weft_machine *machine) {
    double rate = 0;
    for (int nic = 0; nic < machine->nnics; nic++)
        if (machine->nics[nic].rate > rate) rate = machine->nics[nic].rate;
    return (float)rate;
}

/* One node's places, which stand for every node's in turn. */
struct fleet {
    int each, domain_nodes;
    struct weft_place places[WEFT_MOST_GPUS];
};

static const struct weft_place *get_from_fleet(void *context, int rank) {
    struct fleet *fleet = context;
    struct weft_place *place = &fleet->places[rank % fleet->each];
    int node = rank / fleet->each;
    place->machine = place->node = (uint64_t)node;
    place->clique = fleet->domain_nodes > 1 ? (uint64_t)(1 + node / fleet->domain_nodes) : 0;
    return place;
}

weft_status_t weft_cluster_imagine(const struct weft_machine *machine, int nnodes,
                                   struct weft_cluster *cluster) {
    struct fleet fleet = {machine->ngpus > 0 ? machine->ngpus : 1, .domain_nodes = machine->domain_nodes};
    *cluster = (struct weft_cluster){0};
    if (nnodes < 1 || nnodes > WEFT_MAX_RANKS / fleet.each)
        return weft_fail(WEFT_INVALID_ARGUMENT, "%d nodes of %d are not 1 to %d ranks", nnodes, fleet.each,
                         WEFT_MAX_RANKS);
    for (int local = 0; local < fleet.each; local++) {
        fleet.places[local] =
            (struct weft_place){.l2_bytes = WEFT_GUESSED_L2_BYTES,
                                .l3_bytes = WEFT_GUESSED_L3_BYTES,
                                .attachment = weft_host_attachment(weft_fastest_nic(machine))};
        if (machine->ngpus > 0) weft_place_attach(&fleet.places[local], machine, local);
    }
    return weft_cluster_build_from((struct weft_places){get_from_fleet, &fleet}, nnodes * fleet.each, false,
                                   cluster);
}
