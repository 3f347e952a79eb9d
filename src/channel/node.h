/* The ranks that share this one's memory. They share one sparse file, the segment: a seat for each rank, and
 * then a region for each channel of each pair. All zeros is its initial state. */
#ifndef WEFT_CHANNEL_NODE_H
#define WEFT_CHANNEL_NODE_H

#include "channel/mesh.h"

/* Two lines, because CPUs fetch them in pairs. */
#define WEFT_OWN_LINES _Alignas(128)

enum {
    WEFT_SHM_BUFFERS = 4,           /* for each direction */
    WEFT_SHM_RING_BYTES = 64 << 10, /* a whole number of pages on every system */
    WEFT_SHM_REGION_BYTES = WEFT_SHM_RING_BYTES + 2 * WEFT_SHM_BUFFERS * WEFT_SLOT_BYTES,
    WEFT_VIEWS = 64,
};

struct weft_seat {
    WEFT_OWN_LINES _Atomic uint8_t sleeping;
    _Atomic uint8_t withdrawn; /* it has failed, and what it lent is its user's again */
};

struct weft_contact {
    uint64_t bell;
    uint64_t segment;              /* a key, from the node's first rank */
    uint64_t proof, proof_address; /* a word to read back, which shows that process_vm_readv reaches it */
    int64_t pid;
};

/* A mapping of one of a neighbour's allocations. */
struct weft_view {
    uint64_t key;
    void *start;
    size_t bytes;
};

struct weft_neighbour {
    int rank;
    struct weft_contact contact;
    struct weft_seat *seat;
    bool to_wake;
    struct weft_neighbour *next_to_wake;
    struct weft_view *views; /* WEFT_VIEWS of them, latest first, or NULL */
};

struct weft_node {
    struct weft_mesh *mesh;
    int size, own;
    uint64_t key, proof;
    int fd;
    struct weft_seat *seats;
    struct weft_neighbour *to_wake;
    struct weft_neighbour neighbours[]; /* by local rank */
};

/* Collective over all ranks. It sets mesh->node, unless this rank is alone on its node. */
weft_status_t weft_node_open(struct weft_mesh *mesh);
void weft_node_close(struct weft_node *node); /* accepts NULL */

/* To be closed with weft_mapping_close(). */
weft_status_t weft_node_map_region(const struct weft_node *node, int neighbour, int channel, void **region);

/* Notes that a neighbour has something new to see. weft_node_wake_peers() then rings it, if it sleeps. */
static inline void weft_node_touch(struct weft_node *node, struct weft_neighbour *neighbour) {
    if (neighbour->to_wake) return;
    neighbour->to_wake = true;
    neighbour->next_to_wake = node->to_wake;
    node->to_wake = neighbour;
}

void weft_node_wake_peers(struct weft_node *node);
void weft_node_set_sleeping(struct weft_node *node, bool sleeping);
void weft_node_withdraw(struct weft_node *node);

/* ---- neighbour.c: a neighbour's own memory ---- */

bool weft_neighbour_is_readable(const struct weft_neighbour *neighbour);

/* The time of a read through the kernel here, over memcpy's. The first call measures it. */
double weft_kernel_copy_cost(void);

/* Whether that costs less than a second copy. */
bool weft_kernel_copy_pays(void);

/* Returns false with errno set on failure. */
bool weft_neighbour_read(const struct weft_neighbour *neighbour, void *to, uint64_t from, size_t bytes);

/* Maps an allocation of the neighbour's. The view lasts until WEFT_VIEWS others of its have been mapped.
 */
weft_status_t weft_neighbour_view(const struct weft_node *node, struct weft_neighbour *neighbour,
                                  uint64_t key, struct weft_view *found);
void weft_neighbour_close_views(struct weft_neighbour *neighbour);

/* After reading its memory: false, with a suspicion, if it has failed and taken that memory back. */
bool weft_neighbour_still_lends(const struct weft_node *node, const struct weft_neighbour *neighbour);

#endif
