/* Stand-ins for the places and rates that a draft lacks. */
#include "topology/machine/catalog.h"
#include "topology/machine/stages.h"

#include <string.h>

#define BETWEEN_NUMA_NODES 40.0
#define IDLE_GPU_LINK 4.0 /* sixteen lanes of the first generation, to which an idle GPU drops */

static const char *nic_label(const struct weft_item *nic) {
    static const char *const labels[] = {[WEFT_EFA] = "EFA",
                                         [WEFT_INFINIBAND] = "InfiniBand",
                                         [WEFT_ROCE] = "RoCE",
                                         [WEFT_SLINGSHOT] = "Slingshot",
                                         [WEFT_ETHERNET] = "Ethernet"};
    return labels[weft_nic_kind(nic)];
}

static int lowest_numa_node(const struct weft_draft *draft) {
    int lowest = WEFT_NOWHERE;
    for (int i = 0; i < draft->nitems; i++) {
        const struct weft_part *part = &draft->items[i].part;
        if (part->kind != WEFT_NUMA_NODE) continue;
        if (lowest == WEFT_NOWHERE || part->numa < draft->items[lowest].part.numa) lowest = i;
    }
    return lowest;
}

static weft_status_t house_strays(struct weft_draft *draft) {
    int home = lowest_numa_node(draft);
    if (home == WEFT_NOWHERE) {
        struct weft_item only = {.part = {.kind = WEFT_NUMA_NODE, .parent = WEFT_NOWHERE}};
        weft_status_t status = weft_draft_add(draft, &only, &home);
        if (status != WEFT_OK) return status;
    }
    for (int i = 0; i < draft->nitems; i++) {
        struct weft_item *item = &draft->items[i];
        if (item->part.kind == WEFT_NUMA_NODE || item->part.parent != WEFT_NOWHERE) continue;
        item->part.parent = home;
        item->numa_is_guessed = true;
        memset(item->part.cpus, 0xff, sizeof item->part.cpus); /* so that no rank is bound on a guess */
    }
    return WEFT_OK;
}

static void report_unknown_numa(struct weft_draft *draft, int device) {
    int numa = draft->items[weft_draft_root(draft, device)].part.numa;
    for (int i = device; i != WEFT_NOWHERE; i = draft->items[i].part.parent)
        if (draft->items[i].numa_is_guessed)
            weft_draft_guess(draft, "Devices whose NUMA node is unknown are put under node %d.", numa);
}

static void fill_gpu(struct weft_draft *draft, struct weft_item *gpu) {
    const struct weft_gpu_model *model = weft_gpu_model(gpu);
    if (*model->name) weft_copy_name(gpu->part.name, sizeof gpu->part.name, model->name);
    if (gpu->part.uplink > IDLE_GPU_LINK) return;

    double read = gpu->part.uplink;
    gpu->part.uplink = model->pcie_rate > 0 ? model->pcie_rate : WEFT_PCIE_GEN3;
    if (read > 0)
        weft_draft_guess(draft, "GPU links that read %.1f GB/s are taken to be idle, and to reach %.1f GB/s.",
                         read, gpu->part.uplink);
    else
        weft_draft_guess(draft, "GPUs with no PCIe link speed are given %.1f GB/s.", gpu->part.uplink);
}

/* The fastest usual line that its PCIe link can feed. Plain Ethernet is seldom as fast as its slot. */
static double likely_line_rate(const struct weft_item *nic) {
    static const double gigabits[] = {800, 400, 200, 100, 50, 25, 10};
    bool plain = weft_nic_kind(nic) == WEFT_ETHERNET;
    double room = nic->part.uplink > 0 ? nic->part.uplink : weft_from_gigabits(100);
    if (plain) room = weft_least(room, weft_from_gigabits(25));
    for (size_t i = 0; i < WEFT_LENGTH(gigabits); i++)
        if (weft_from_gigabits(gigabits[i]) <= room) return weft_from_gigabits(gigabits[i]);
    return weft_from_gigabits(1);
}

static void fill_nic(struct weft_draft *draft, struct weft_item *nic) {
    double by_model = weft_nic_model_rate(nic);
    if (weft_nic_kind(nic) == WEFT_ROCE && !nic->has_verbs)
        weft_draft_guess(draft, "Ethernet NICs that show no driver are taken to do RoCE.");
    if (nic->line_rate == 0) {
        nic->line_rate = by_model > 0 ? by_model : likely_line_rate(nic);
        weft_draft_guess(draft, "%s NICs with no line rate are given %g Gb/s, %s.", nic_label(nic),
                         nic->line_rate * 8,
                         by_model > 0 ? "by their device id" : "a usual one for their link");
    }
    if (nic->part.uplink == 0) {
        nic->part.uplink = nic->line_rate;
        nic->link_is_guessed = true;
        weft_draft_guess(draft, "NICs with no PCIe link speed are taken to reach their line rate.");
    }
    if (weft_nic_kind(nic) == WEFT_EFA && nic->line_rate > by_model && nic->line_rate > nic->part.uplink) {
        nic->part.uplink = nic->line_rate;
        weft_draft_guess(draft, "An EFA that is faster than its PCIe link is taken to stand for several.");
    }
}

/* A bridge with no speed of its own is as fast as the fastest link below it. */
static void fill_bridge(struct weft_draft *draft, int bridge) {
    struct weft_part *part = &draft->items[bridge].part;
    for (int i = 0; i < draft->nitems; i++) {
        const struct weft_part *other = &draft->items[i].part;
        if (other->uplink <= part->uplink) continue;
        for (int above = other->parent; above != WEFT_NOWHERE; above = draft->items[above].part.parent)
            if (above == bridge) part->uplink = other->uplink;
    }
    if (part->kind == WEFT_PCIE_SWITCH && part->uplink > 0)
        weft_draft_guess(draft, "PCIe switches with no link speed are given the fastest below them.");
}

static void fill_device(struct weft_draft *draft, int index) {
    struct weft_item *device = &draft->items[index];
    if (device->part.kind == WEFT_GPU) fill_gpu(draft, device);
    if (device->part.kind == WEFT_NIC) fill_nic(draft, device);

    /* An NVSwitch is only managed over PCIe, so its place and speed there decide nothing. */
    if (device->part.uplink == 0) device->part.uplink = 1;
    if (device->part.kind != WEFT_NVSWITCH) report_unknown_numa(draft, index);
}

static void fill_numa_node(struct weft_draft *draft, struct weft_part *node) {
    node->uplink = BETWEEN_NUMA_NODES;
    if (weft_draft_count(draft, WEFT_NUMA_NODE) > 1)
        weft_draft_guess(draft, "The link between NUMA nodes is given %g GB/s.", BETWEEN_NUMA_NODES);
}

static void report_unused_devices(struct weft_draft *draft) {
    int unidentified = weft_draft_count(draft, WEFT_UNIDENTIFIED);
    if (unidentified > 0)
        weft_draft_guess(draft, "Devices with an address but no class (%d) count as neither GPUs nor NICs.",
                         unidentified);
    if (draft->foreign_gpus > 0)
        weft_draft_guess(draft, "GPUs that are not NVIDIA's (%d) are left out.", draft->foreign_gpus);
}

weft_status_t weft_fill_gaps(struct weft_draft *draft) {
    weft_status_t status = house_strays(draft);
    if (status != WEFT_OK) return status;
    report_unused_devices(draft);
    for (int i = 0; i < draft->nitems; i++)
        if (weft_is_device(draft->items[i].part.kind)) fill_device(draft, i);
    for (int i = 0; i < draft->nitems; i++) {
        struct weft_part *part = &draft->items[i].part;
        if (part->uplink > 0) continue;
        if (part->kind == WEFT_NUMA_NODE)
            fill_numa_node(draft, part);
        else
            fill_bridge(draft, i);
    }
    return WEFT_OK;
}
