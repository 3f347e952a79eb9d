/* A file laid over a detected machine. The file decides where things are and how fast their PCIe links are,
 * since that is what a virtual machine hides. Detection decides what they are. */
#include "topology/machine/sources.h"

#include <string.h>

struct overlay {
    struct weft_draft *detected;
    const struct weft_draft *file;
    bool adds_devices; /* only where there are no real GPUs, beside which the file's would be phantoms */
    int nabsent;
    int twin[WEFT_MOST_ITEMS];     /* for each of the file's items: the detected one, or WEFT_NOWHERE */
    bool is_twin[WEFT_MOST_ITEMS]; /* for each detected item */
};

static int find_twin(const struct overlay *overlay, const struct weft_part *described) {
    const struct weft_draft *detected = overlay->detected;
    if (described->kind == WEFT_NUMA_NODE) return weft_draft_find_numa(detected, described->numa);
    for (int i = 0; *described->pci && i < detected->nitems; i++) {
        const struct weft_part *part = &detected->items[i].part;
        if (!overlay->is_twin[i] && weft_is_device(part->kind) == weft_is_device(described->kind) &&
            strcmp(part->pci, described->pci) == 0)
            return i;
    }
    return WEFT_NOWHERE;
}

static void amend(struct weft_item *item, const struct weft_item *described) {
    if (described->part.uplink > 0) item->part.uplink = described->part.uplink;
    if (!weft_mask_is_empty(described->part.cpus))
        memcpy(item->part.cpus, described->part.cpus, sizeof item->part.cpus);
    if (item->line_rate == 0) item->line_rate = described->line_rate;
    if (item->sm == 0) item->sm = described->sm;
    item->has_verbs |= described->has_verbs;
}

/* The host bridge or NUMA node above an item, or WEFT_NOWHERE. */
static int host_of(const struct weft_draft *draft, int item) {
    do item = draft->items[item].part.parent;
    while (item != WEFT_NOWHERE && draft->items[item].part.kind == WEFT_PCIE_SWITCH);
    return item;
}

/* Where the file does not know the NUMA node, the detected one stands. */
static void move(struct weft_draft *detected, int index, int parent) {
    struct weft_item *item = &detected->items[index];
    int host = host_of(detected, index);
    if (parent == WEFT_NOWHERE) {
        item->part.parent = host;
        return;
    }
    struct weft_part *top = &detected->items[weft_draft_root(detected, parent)].part;
    if (top->kind == WEFT_PCIE_SWITCH) top->parent = host;
    item->part.parent = parent;
    item->numa_is_guessed = false;
    memset(item->part.cpus, 0, sizeof item->part.cpus);
}

/* Parents come first in a file, so each item moves under one that is already in its final place. */
static weft_status_t lay_item(struct overlay *overlay, int index) {
    struct weft_item described = overlay->file->items[index];
    int parent = described.part.parent == WEFT_NOWHERE ? WEFT_NOWHERE : overlay->twin[described.part.parent];
    int *twin = &overlay->twin[index];
    *twin = find_twin(overlay, &described.part);
    if (*twin != WEFT_NOWHERE) {
        if (described.part.kind != WEFT_NUMA_NODE) move(overlay->detected, *twin, parent);
        amend(&overlay->detected->items[*twin], &described);
    } else if (weft_is_device(described.part.kind) && !overlay->adds_devices) {
        overlay->nabsent += *described.part.pci != '\0';
        return WEFT_OK;
    } else {
        described.part.parent = parent;
        described.nvlinks_are_known = false;
        weft_status_t status = weft_draft_add(overlay->detected, &described, twin);
        if (status != WEFT_OK) return status;
    }
    overlay->is_twin[*twin] = true;
    return WEFT_OK;
}

static weft_status_t copy_nvlinks(const struct overlay *overlay, int gpu) {
    int from = overlay->twin[gpu];
    if (from == WEFT_NOWHERE || overlay->detected->items[from].nvlinks_are_known) return WEFT_OK;
    overlay->detected->items[from].nvlinks_are_known = true;
    weft_status_t status = WEFT_OK;
    for (int i = 0; status == WEFT_OK && i < overlay->file->nnvlinks; i++) {
        const struct weft_nvlink *link = &overlay->file->nvlinks[i];
        if (link->gpu != gpu) continue;
        int to = link->to < 0 ? link->to : overlay->twin[link->to];
        if (to == WEFT_NOWHERE && overlay->file->items[link->to].part.kind == WEFT_NVSWITCH)
            to = WEFT_HIDDEN_SWITCH;
        if (to != WEFT_NOWHERE) status = weft_draft_add_nvlink(overlay->detected, from, to, link->rate);
    }
    return status;
}

weft_status_t weft_overlay(struct weft_draft *detected, const struct weft_draft *file) {
    struct overlay overlay = {detected, file, .adds_devices = weft_draft_count(detected, WEFT_GPU) == 0};
    weft_status_t status = WEFT_OK;
    for (int i = 0; status == WEFT_OK && i < file->nitems; i++) status = lay_item(&overlay, i);
    for (int i = 0; status == WEFT_OK && i < file->nitems; i++)
        if (file->items[i].nvlinks_are_known) status = copy_nvlinks(&overlay, i);
    for (int i = 0; i < file->nguesses; i++) weft_draft_guess(detected, "%s", file->guesses[i]);
    if (overlay.nabsent > 0)
        weft_draft_guess(detected, "Devices in the topology file that this machine lacks (%d) are left out.",
                         overlay.nabsent);
    return status;
}
