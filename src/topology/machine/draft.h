/* What the sources say of a machine, gaps and all. Each source adds to a draft, and weft_draft_finish() turns
 * it into a machine. A number that no source has given is 0. */
#ifndef WEFT_TOPOLOGY_MACHINE_DRAFT_H
#define WEFT_TOPOLOGY_MACHINE_DRAFT_H

#include "topology/machine.h"

enum { WEFT_MOST_ITEMS = 4096, WEFT_MOST_NVLINKS = 8192, WEFT_MOST_GUESSES = 32, WEFT_GUESS_BYTES = 256 };

/* In place of an item's index. */
enum { WEFT_NOWHERE = -1, WEFT_HIDDEN_SWITCH = -2, WEFT_THE_CPU = -3 };

struct weft_item {
    struct weft_part part; /* its parent is in `items`, in any order, or WEFT_NOWHERE */
    unsigned pci_class;    /* class and subclass: 0x0302 */
    unsigned vendor, device;
    bool numa_is_guessed;

    /* Of a GPU. */
    int sm;                 /* compute capability: 90 */
    bool nvlinks_are_known; /* even if it has none */
    uint64_t clique;

    /* Of a NIC. */
    bool has_verbs, has_netdev, is_down, link_is_guessed;
    enum { WEFT_LAYER_UNKNOWN, WEFT_LAYER_INFINIBAND, WEFT_LAYER_ETHERNET } layer;
    double line_rate;
};

/* All the links from a GPU to one other end, or some of them: repeats add up. */
struct weft_nvlink {
    int gpu, to;
    double rate;
};

struct weft_draft {
    char name[64];
    int domain_nodes;
    int foreign_gpus; /* not NVIDIA's */
    int nitems, nnvlinks, nguesses;
    struct weft_item items[WEFT_MOST_ITEMS];
    struct weft_nvlink nvlinks[WEFT_MOST_NVLINKS];
    char guesses[WEFT_MOST_GUESSES][WEFT_GUESS_BYTES];
};

/* The caller frees it with free(). */
weft_status_t weft_draft_create(struct weft_draft **draft);

/* `index` may be NULL. */
weft_status_t weft_draft_add(struct weft_draft *draft, const struct weft_item *item, int *index);

weft_status_t weft_draft_add_nvlink(struct weft_draft *draft, int gpu, int to, double rate);

/* A link to the NVSwitch at `pci`, which is added if it is new. An empty address is a hidden switch's. */
weft_status_t weft_draft_add_switch_link(struct weft_draft *draft, int gpu, const char *pci, double rate);

void weft_draft_forget_nvlinks(struct weft_draft *draft, int gpu);

/* These return an index, or WEFT_NOWHERE. */
int weft_draft_find_device(const struct weft_draft *draft, const char *pci);
int weft_draft_find_numa(const struct weft_draft *draft, int numa);

/* The item at the top of the tree that holds this one. */
int weft_draft_root(const struct weft_draft *draft, int item);

int weft_draft_count(const struct weft_draft *draft, enum weft_part_kind kind);

/* Records a sentence, unless it is there already. */
void weft_draft_guess(struct weft_draft *draft, const char *format, ...) WEFT_PRINTF(2, 3);

/* Fills the draft's gaps and builds the machine, which stays zeroed on failure. */
weft_status_t weft_draft_finish(struct weft_draft *draft, struct weft_machine *machine);

/* Copies a name from outside, with '?' for all but printable ASCII. */
void weft_copy_name(char *out, size_t bytes, const char *name);

bool weft_mask_is_empty(const uint64_t mask[WEFT_CPU_MASK_WORDS]);

static inline bool weft_is_device(enum weft_part_kind kind) {
    return kind != WEFT_NUMA_NODE && kind != WEFT_HOST_BRIDGE && kind != WEFT_PCIE_SWITCH;
}

static inline double weft_least(double a, double b) {
    return a < b ? a : b;
}

static inline double weft_from_gigabits(double gigabits) {
    return gigabits / 8;
}

#endif
