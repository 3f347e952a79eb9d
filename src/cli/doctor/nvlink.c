/* How the GPUs reach each other. */
#include "cli/doctor/gpus.h"
#include "topology/machine/catalog.h"

static const char cure_for_links[] = "See `nvidia-smi nvlink -s`. Reset the GPUs or reboot the node, and if "
                                     "links stay down, have the board or its bridges checked.";

static int count_links_up(const struct weft_gpu_exam *all, const struct weft_examined_gpu *gpu) {
    int up = 0;
    for (unsigned link = 0; link < NVML_MOST_LINKS; link++) {
        int state;
        up += weft_nvml_call(&all->nvml, link_state, gpu->handle, link, &state) == NVML_OK &&
              state == NVML_ENABLED;
    }
    return up;
}

static unsigned model_of(const struct weft_gpu_exam *all, const struct weft_examined_gpu *gpu) {
    struct weft_nvml_pci info = {0};
    return all->nvml.pci(gpu->handle, &info) == NVML_OK ? info.ids >> 16 : 0;
}

/* 0 for a card, whose bridges are optional, and for a model that is not known. */
static int links_by_design(unsigned model) {
    return weft_gpu_model(&(struct weft_item){.device = model})->nvlinks;
}

/* A virtual machine with part of a board, or a card without a bridge, has links down by design. So it is an
 * error only beside a GPU of the same model that has them all. */
static void check_links(const struct weft_gpu_exam *all, const struct weft_examined_gpu *gpu) {
    unsigned model = model_of(all, gpu);
    int most = 0, built = links_by_design(model);
    for (const struct weft_examined_gpu *other = all->gpus; other < all->gpus + all->count; other++)
        if (other->links_up > most && model_of(all, other) == model) most = other->links_up;
    int expected = most > built || all->count == 1 ? most : built;
    if (gpu->links_up < expected)
        weft_find(all->findings, WEFT_CHECK_NVLINK, most == built ? WEFT_ERROR : WEFT_WARNING, cure_for_links,
                  "%s has only %d of %d NVLinks up", gpu->name, gpu->links_up, expected);
}

static void check_fabric(const struct weft_gpu_exam *all, const struct weft_examined_gpu *gpu) {
    struct weft_nvml_fabric fabric;
    if (weft_nvml_ask_fabric(&all->nvml, gpu->handle, &fabric) != NVML_OK ||
        fabric.state < NVML_FABRIC_NOT_STARTED ||
        (fabric.state == NVML_FABRIC_COMPLETED && fabric.status == NVML_OK))
        return;
    weft_find(all->findings, WEFT_CHECK_NVLINK, WEFT_ERROR,
              "Start nvidia-fabricmanager, of exactly the driver's version, and see its log.",
              "%s has %s the NVSwitches' fabric", gpu->name,
              fabric.state == NVML_FABRIC_COMPLETED ? "failed to join" : "not joined");
}

struct peering {
    int pairs, refused;
    const struct weft_examined_gpu *first[2]; /* pair that is refused */
};

static void ask_of_pair(const struct weft_gpu_exam *all, const struct weft_examined_gpu *a,
                        const struct weft_examined_gpu *b, struct peering *peering) {
    enum { READING = 0, ALLOWED = 0 };
    int status;
    if (a->is_partitioned || b->is_partitioned ||
        weft_nvml_call(&all->nvml, peer_status, a->handle, b->handle, READING, &status) != NVML_OK)
        return;
    peering->pairs++;
    if (status == ALLOWED || peering->refused++ > 0) return;
    peering->first[0] = a;
    peering->first[1] = b;
}

static void check_peers(const struct weft_gpu_exam *all, bool all_are_linked) {
    struct peering peering = {0};
    for (int a = 0; a < all->count; a++)
        for (int b = a + 1; b < all->count; b++) ask_of_pair(all, &all->gpus[a], &all->gpus[b], &peering);
    if (peering.refused > 0)
        weft_find(
            all->findings, WEFT_CHECK_PEERS, all_are_linked ? WEFT_ERROR : WEFT_WARNING,
            "See `nvidia-smi topo -p2p r`. Check nvidia-fabricmanager, and on PCIe the IOMMU and ACS. Some "
            "cards and virtual machines never have it: there, use --ignore peers.",
            "%d of %d pairs of GPUs have no peer access, such as %s and %s, so their data goes through the "
            "host",
            peering.refused, peering.pairs, peering.first[0]->name, peering.first[1]->name);
    else if (peering.pairs > 0)
        weft_find_fact(all->findings, WEFT_CHECK_PEERS, "all GPUs have access to each other");
}

void weft_check_gpu_links(struct weft_gpu_exam *all) {
    int total = 0;
    bool all_are_linked = true;
    for (struct weft_examined_gpu *gpu = all->gpus; gpu < all->gpus + all->count; gpu++) {
        total += gpu->links_up = count_links_up(all, gpu);
        all_are_linked &= gpu->links_up > 0 && links_by_design(model_of(all, gpu)) > 0;
    }
    for (const struct weft_examined_gpu *gpu = all->gpus; gpu < all->gpus + all->count; gpu++) {
        if (gpu->is_partitioned) continue;
        check_links(all, gpu);
        check_fabric(all, gpu);
    }
    if (total > 0 && weft_is_clear(all->findings, WEFT_CHECK_NVLINK))
        weft_find_fact(all->findings, WEFT_CHECK_NVLINK, "%d links are up", total);
    check_peers(all, all_are_linked);
}
