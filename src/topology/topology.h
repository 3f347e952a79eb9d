/* Where the ranks are: each describes its own place, and all build the same cluster from the descriptions. */
#ifndef WEFT_TOPOLOGY_TOPOLOGY_H
#define WEFT_TOPOLOGY_TOPOLOGY_H

#include "base/settings.h"
#include "topology/machine.h"

/* Plain data with no padding, sent to every rank. */
struct weft_place {
    uint64_t machine; /* equal under one kernel: such ranks compete for CPUs */
    uint64_t node;    /* equal with one machine, network namespace and WEFT_HOSTID: such ranks share memory */
    uint64_t cpus[WEFT_CPU_MASK_WORDS]; /* the calling thread's affinity; higher numbers wrap around */
    uint64_t l2_bytes, l3_bytes;        /* of one cache above those CPUs; a guess where unknown, never 0 */
    int32_t numa;                       /* the NUMA domain that holds all of those CPUs, or -1 */
    int32_t cpu_quota;                  /* the control group's limit, in CPUs rounded up, or 0 */
    uint64_t quota_group;               /* equal, on one machine, for the ranks that share that limit */
};

/* Any thread may call it. The first call in a process loads hwloc's tree; none changes a binding. */
weft_status_t weft_place_detect(const struct weft_settings *settings, struct weft_place *place);

struct weft_rank_place {
    int node;       /* numbered by lowest rank */
    int local_rank; /* among the node's ranks, in rank order */
    int numa;
    bool crowded; /* its machine's ranks outnumber the union of their CPUs, or its group's their quota */
};

/* The same on every rank. */
struct weft_cluster {
    int nranks, nnodes;
    int largest_node;          /* in ranks */
    double ranks_per_cpu;      /* on the most crowded machine; at least 1 */
    size_t l2_bytes, l3_bytes; /* the smallest of any rank */
    struct weft_rank_place *ranks;
};

/* Takes O(n log n) time. On failure the cluster is zeroed. */
weft_status_t weft_cluster_build(const struct weft_place *places, int nranks, struct weft_cluster *cluster);

/* Accepts a zeroed cluster. */
void weft_cluster_free(struct weft_cluster *cluster);

#endif
