/* Which NICs each GPU sends through.
 *
 * A GPU's scope is the lowest part above it that also holds a usable NIC. Every GPU first claims one NIC in
 * its scope, the tightest scopes first, and then the spare NICs are dealt out. */
#include "topology/machine/catalog.h"
#include "topology/machine/stages.h"

#include <string.h>

#define RATE_WITHOUT_NIC 1.25

enum { UNCLAIMED = -1, UNUSABLE = -2 };

struct deal {
    const struct weft_machine *machine;
    int nusable;
    int scope[WEFT_MOST_GPUS];  /* a part, or WEFT_NOWHERE for the whole machine */
    int leader[WEFT_MOST_GPUS]; /* whose NICs it uses: itself, unless it has to share */
    int nowned[WEFT_MOST_GPUS];
    int owner[WEFT_MOST_ITEMS]; /* for each NIC: a GPU, UNCLAIMED or UNUSABLE */
};

static double usable_rate(const struct weft_assembly *assembly, const struct weft_nic *nic) {
    if (weft_item_of(assembly, nic->part)->is_down) return 0;
    return weft_least(nic->rate, assembly->machine->parts[nic->part].uplink);
}

/* Rails are of the RDMA network with the most bandwidth. Its much slower NICs are there for management. */
static void choose_network(const struct weft_assembly *assembly, struct deal *deal) {
    const struct weft_machine *machine = assembly->machine;
    double total[WEFT_ETHERNET + 1] = {0};
    int count[WEFT_ETHERNET + 1] = {0};
    for (int i = 0; i < machine->nnics; i++) {
        double rate = usable_rate(assembly, &machine->nics[i]);
        total[machine->nics[i].kind] += rate;
        count[machine->nics[i].kind] += rate > 0;
    }
    enum weft_nic_kind best = WEFT_EFA;
    for (enum weft_nic_kind kind = WEFT_EFA; kind < WEFT_ETHERNET; kind++)
        if (total[kind] > total[best]) best = kind;
    if (count[best] == 0) best = WEFT_ETHERNET;

    for (int i = 0; i < machine->nnics; i++) {
        double rate = usable_rate(assembly, &machine->nics[i]);
        bool usable = machine->nics[i].kind == best && rate > 0 && 2 * rate * count[best] >= total[best];
        deal->owner[i] = usable ? UNCLAIMED : UNUSABLE;
        deal->nusable += usable;
    }
}

static bool in_scope(const struct deal *deal, int gpu, int nic) {
    return weft_is_under(deal->machine, deal->machine->nics[nic].part, deal->scope[gpu]);
}

static int first_unclaimed(const struct deal *deal, int gpu) {
    for (int nic = 0; nic < deal->machine->nnics; nic++)
        if (deal->owner[nic] == UNCLAIMED && in_scope(deal, gpu, nic)) return nic;
    return WEFT_NOWHERE;
}

static void widen_to_an_unclaimed_nic(struct deal *deal, int gpu) {
    while (deal->scope[gpu] != WEFT_NOWHERE && first_unclaimed(deal, gpu) == WEFT_NOWHERE)
        deal->scope[gpu] = deal->machine->parts[deal->scope[gpu]].parent;
}

static void give(struct deal *deal, int gpu, int nic) {
    if (nic == WEFT_NOWHERE) return;
    deal->owner[nic] = gpu;
    deal->nowned[gpu]++;
}

/* Parts come after those above them, so going backwards meets each scope before any that holds it. */
static void claim_nearest(struct deal *deal) {
    for (int scope = deal->machine->nparts - 1; scope >= WEFT_NOWHERE; scope--)
        for (int gpu = 0; gpu < deal->machine->ngpus; gpu++)
            if (deal->scope[gpu] == scope) give(deal, gpu, first_unclaimed(deal, gpu));
}

static void claim_farther(struct deal *deal, int gpu) {
    widen_to_an_unclaimed_nic(deal, gpu);
    give(deal, gpu, first_unclaimed(deal, gpu));
}

static int count_users(const struct deal *deal, int leader) {
    int users = 0;
    for (int gpu = 0; gpu < deal->machine->ngpus; gpu++) users += deal->leader[gpu] == leader;
    return users;
}

static void share_least_used(struct deal *deal, int gpu) {
    int best = WEFT_NOWHERE;
    for (int nic = 0; nic < deal->machine->nnics; nic++) {
        int owner = deal->owner[nic];
        if (owner < 0 || !in_scope(deal, gpu, nic)) continue;
        if (best == WEFT_NOWHERE || count_users(deal, owner) < count_users(deal, best)) best = owner;
    }
    deal->leader[gpu] = best;
}

static bool is_needier(const struct deal *deal, int gpu, int other) {
    if (deal->nowned[gpu] != deal->nowned[other]) return deal->nowned[gpu] < deal->nowned[other];
    return deal->scope[gpu] > deal->scope[other];
}

static void deal_spare(struct deal *deal, int nic) {
    int neediest = WEFT_NOWHERE;
    for (int gpu = 0; gpu < deal->machine->ngpus; gpu++) {
        if (deal->nowned[gpu] == WEFT_MOST_RAILS || !in_scope(deal, gpu, nic)) continue;
        if (neediest == WEFT_NOWHERE || is_needier(deal, gpu, neediest)) neediest = gpu;
    }
    if (neediest != WEFT_NOWHERE) give(deal, neediest, nic);
}

/* Within a scope, each GPU gets a run of addresses, so that the ports of one card stay together. */
static void sort_into_runs(struct deal *deal) {
    for (int a = 0; a < deal->machine->nnics; a++) {
        for (int b = a + 1; b < deal->machine->nnics; b++) {
            int first = deal->owner[a], second = deal->owner[b];
            if (second < 0 || first <= second || deal->scope[first] != deal->scope[second]) continue;
            deal->owner[a] = second;
            deal->owner[b] = first;
        }
    }
}

static void deal_nics(struct deal *deal) {
    const struct weft_machine *machine = deal->machine;
    for (int gpu = 0; gpu < machine->ngpus; gpu++) {
        deal->leader[gpu] = gpu;
        deal->scope[gpu] = machine->gpus[gpu].part;
        widen_to_an_unclaimed_nic(deal, gpu);
    }
    claim_nearest(deal);
    for (int gpu = 0; gpu < machine->ngpus; gpu++) {
        if (deal->nowned[gpu] > 0) continue;
        if (deal->nusable >= machine->ngpus)
            claim_farther(deal, gpu);
        else
            share_least_used(deal, gpu);
    }
    for (int nic = 0; nic < machine->nnics; nic++)
        if (deal->owner[nic] == UNCLAIMED) deal_spare(deal, nic);
    sort_into_runs(deal);
}

/* The functions of one card have addresses that differ in the last digit alone, and share its link. */
static bool on_one_card(const struct weft_part *a, const struct weft_part *b) {
    return *a->pci && a->parent == b->parent && strncmp(a->pci, b->pci, strlen(a->pci) - 1) == 0;
}

/* A card's link is split among those of its ports that are rails, whichever GPUs have them. */
static double rail_rate(const struct weft_assembly *assembly, const struct deal *deal,
                        const struct weft_nic *nic) {
    const struct weft_machine *machine = assembly->machine;
    const struct weft_part *part = &machine->parts[nic->part];
    if (weft_item_of(assembly, nic->part)->link_is_guessed) return nic->rate;
    int ports = 1;
    for (int i = 0; i < machine->nnics; i++)
        ports += &machine->nics[i] != nic && deal->owner[i] >= 0 &&
                 on_one_card(part, &machine->parts[machine->nics[i].part]);
    return weft_least(nic->rate, part->uplink / ports);
}

/* The flow rises from the rails until it meets the line of parts above the GPU, and there turns down. So the
 * uplink of a switch that holds both does not limit it. */
static double joint_rate(const struct weft_assembly *assembly, const struct deal *deal,
                         const struct weft_gpu *gpu) {
    const struct weft_machine *machine = assembly->machine;
    double inflow[WEFT_MOST_ITEMS] = {0}, from_other_nodes = 0;
    for (int i = 0; i < gpu->nrails; i++) {
        const struct weft_nic *nic = &machine->nics[gpu->rails[i]];
        inflow[machine->parts[nic->part].parent] += rail_rate(assembly, deal, nic);
    }
    for (int i = machine->nparts - 1; i >= 0; i--) {
        const struct weft_part *part = &machine->parts[i];
        if (weft_is_under(machine, gpu->part, i)) continue;
        double *above = part->parent == WEFT_NOWHERE ? &from_other_nodes : &inflow[part->parent];
        *above += weft_least(inflow[i], part->uplink);
    }
    double rate = from_other_nodes;
    for (int i = 0; i <= gpu->part; i++)
        if (weft_is_under(machine, gpu->part, i))
            rate = weft_least(rate, machine->parts[i].uplink) + inflow[i];
    return rate;
}

static void rate_rails(const struct weft_assembly *assembly, const struct deal *deal, struct weft_gpu *gpu) {
    const struct weft_machine *machine = assembly->machine;
    const struct weft_nic *first = &machine->nics[gpu->rails[0]];
    const struct weft_gpu_model *model = weft_gpu_model(weft_item_of(assembly, gpu->part));
    gpu->rails_rate = joint_rate(assembly, deal, gpu);
    if (first->kind == WEFT_EFA && model->efa_limit > 0 && gpu->rails_rate > model->efa_limit) {
        gpu->rails_rate = model->efa_limit;
        weft_draft_guess(assembly->draft, "Each %s is held to %g Gb/s of EFA, which is AWS's limit.",
                         model->name, model->efa_limit * 8);
    }
    if (first->kind == WEFT_ETHERNET)
        weft_draft_guess(assembly->draft,
                         "No RDMA NIC can be used, so traffic is taken to go over Ethernet.");
    if (weft_machine_pcie_path(machine, gpu->part, first->part).reach >= WEFT_WITHIN_HOST_BRIDGE)
        weft_draft_guess(assembly->draft, "GPUs that share no PCIe switch with a NIC, as in a flat virtual "
                                          "tree, get their rails by host bridge or NUMA node.");
}

void weft_assign_rails(const struct weft_assembly *assembly) {
    struct weft_machine *machine = assembly->machine;
    struct deal deal = {.machine = machine};
    choose_network(assembly, &deal);
    if (deal.nusable > 0) deal_nics(&deal);
    for (int i = 0; i < machine->ngpus; i++) {
        struct weft_gpu *gpu = &machine->gpus[i];
        for (int nic = 0; nic < machine->nnics; nic++)
            if (deal.owner[nic] == deal.leader[i]) gpu->rails[gpu->nrails++] = nic;
        if (gpu->nrails > 0) {
            rate_rails(assembly, &deal, gpu);
        } else {
            gpu->rails_rate = RATE_WITHOUT_NIC;
            weft_draft_guess(assembly->draft, "No NIC can be used, so each GPU is given %g Gb/s of network.",
                             RATE_WITHOUT_NIC * 8);
        }
    }
}
