/* How a cluster's layout is made. Private to this layer. */
#ifndef WEFT_TOPOLOGY_LAYOUT_H
#define WEFT_TOPOLOGY_LAYOUT_H

#include "topology/topology.h"

/* Fills in the layout, and each rank's position and domain. Returns false if memory ran out. */
bool weft_lay_out(const struct weft_place *places, bool in_rank_order, struct weft_cluster *cluster);
void weft_layout_free(struct weft_layout *layout);

/* A ring through the GPUs of a node. It starts zeroed, and is kept, since the next node is mostly alike. */
struct weft_tour {
    int count;
    const struct weft_attachment *gpus[WEFT_MESH_GPUS];
    int stops[WEFT_MESH_GPUS];
};

/* Reorders one node's ranks, given in the order of its PCIe tree, so that they follow its direct NVLinks. */
void weft_follow_nvlinks(struct weft_tour *tour, const struct weft_cluster *cluster, int *ranks, int count);

#endif
