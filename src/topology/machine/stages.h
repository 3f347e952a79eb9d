/* The stages of weft_draft_finish(), in their order. Each records its guesses in the draft. */
#ifndef WEFT_TOPOLOGY_MACHINE_STAGES_H
#define WEFT_TOPOLOGY_MACHINE_STAGES_H

#include "topology/machine/draft.h"

/* Puts every item under a NUMA node, and gives it its rates. */
weft_status_t weft_fill_gaps(struct weft_draft *draft);

/* Adds NVLinks for the GPUs whose links no source gave. */
weft_status_t weft_guess_nvlinks(struct weft_draft *draft);

/* A machine whose parts, GPUs and NICs are in place, and the draft that they came from. */
struct weft_assembly {
    struct weft_draft *draft;
    struct weft_machine *machine;
    int item_of[WEFT_MOST_ITEMS]; /* for each part */
};

static inline const struct weft_item *weft_item_of(const struct weft_assembly *assembly, int part) {
    return &assembly->draft->items[assembly->item_of[part]];
}

void weft_connect_nvlinks(const struct weft_assembly *assembly);

void weft_assign_rails(const struct weft_assembly *assembly);

#endif
