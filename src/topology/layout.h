/* How a cluster and its layout are made. Private to this layer. */
#ifndef WEFT_TOPOLOGY_LAYOUT_H
#define WEFT_TOPOLOGY_LAYOUT_H

#include "topology/topology.h"

/* Places that need not all be in memory at once. Each that `get` gives lasts until its next call. */
struct weft_places {
    const struct weft_place *(*get)(void *context, int rank);
    void *context;
};

weft_status_t weft_cluster_build_from(struct weft_places places, int nranks, bool in_rank_order,
                                      struct weft_cluster *cluster);

/* Fills in the layout, and each rank's position and domain. Returns false if memory ran out. */
bool weft_lay_out(struct weft_places places, bool in_rank_order, struct weft_cluster *cluster);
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
