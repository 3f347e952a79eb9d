/* Where the ranks are. Each describes its own place, and all build the same cluster from the descriptions. */
#ifndef WEFT_TOPOLOGY_TOPOLOGY_H
#define WEFT_TOPOLOGY_TOPOLOGY_H

#include "base/settings.h"
#include "topology/machine.h"

enum { WEFT_MESH_GPUS = 16, WEFT_MOST_UPLINKS = 6, WEFT_NETWORK_LEVELS = 8 };
enum { WEFT_NETWORK_GAP = WEFT_MOST_UPLINKS + 1 }; /* the least between two domains */

/* The part of a machine's graph that one rank's data crosses, in the graph's units. */
struct weft_attachment {
    int32_t gpu; /* its number in the machine, or -1 for host memory, which has only a rail */
    int32_t reduces_in_switch;
    float switch_rate, peer_rates[WEFT_MESH_GPUS];

    /* The GPU, and each part above it up to its NUMA node. */
    int32_t nuplinks;
    struct weft_uplink {
        int32_t part;
        float rate;
    } uplinks[WEFT_MOST_UPLINKS];
    int32_t uplinks_to_rail; /* how many of those lie on the way to the network */

    int32_t rail; /* equal for the ranks of a node that share their NICs */
    float rail_rate, rail_latency;
    float rail_burst; /* in bytes, if a token bucket sets that rate */
    int32_t unused;
};

/* Of two GPUs in one node: how many parts, from the NUMA node down, are above both. */
static inline int weft_count_shared_uplinks(const struct weft_attachment *a,
                                            const struct weft_attachment *b) {
    int shared = 0;
    while (shared < a->nuplinks && shared < b->nuplinks &&
           a->uplinks[a->nuplinks - 1 - shared].part == b->uplinks[b->nuplinks - 1 - shared].part)
        shared++;
    return shared;
}

/* Plain data with no padding, sent to every rank. */
struct weft_place {
    uint64_t machine; /* equal under one kernel: such ranks compete for CPUs */
    uint64_t node;    /* equal with one machine, network namespace and WEFT_HOSTID: such ranks try to share */
    uint64_t cpus[WEFT_CPU_MASK_WORDS]; /* the calling thread's affinity; higher numbers wrap around */
    uint64_t l2_bytes, l3_bytes;        /* of one cache above those CPUs; a guess where unknown, never 0 */
    int32_t numa;                       /* the NUMA domain that holds all of those CPUs, or -1 */
    int32_t cpu_quota;                  /* the control group's limit, in CPUs rounded up, or 0 */
    uint64_t quota_group;               /* equal, on one machine, for the ranks that share that limit */
    uint64_t clique;                    /* equal in an NVLink domain of several nodes, else 0 */
    uint32_t switches[WEFT_NETWORK_LEVELS]; /* above the node, from the top; then zeros */
    struct weft_attachment attachment;
};

/* For a rank on host memory, which reaches the others from `ip_address`. Any thread may call it. The first
 * call in a process loads hwloc's tree; none changes a binding. */
weft_status_t weft_place_detect(const struct weft_settings *settings, const char *ip_address,
                                struct weft_place *place);

/* Whether a peer's place has only counts, numbers and rates that the planner can use. */
bool weft_place_is_sound(const struct weft_place *place);

/* Makes it the place of a rank on this GPU, and narrows its CPUs to the nearest. */
void weft_place_attach(struct weft_place *place, const struct weft_machine *machine, int gpu);

/* The same for a GPU that is in no graph, with guesses. Other ranks on it must give the same number. */
void weft_place_attach_unseen(struct weft_place *place, int gpu);

/* Sets its switches from their names, top first: "spine1/leaf4", or Slurm's "spine1.leaf4.node7". */
void weft_place_locate(struct weft_place *place, const char *path);

struct weft_rank_place {
    int node;       /* numbered by lowest rank */
    int local_rank; /* among the node's ranks, in rank order */
    int numa;
    bool crowded;    /* its machine's ranks outnumber the union of their CPUs, or its group's their quota */
    int island;      /* equal for ranks that need no network to reach each other */
    int island_rank; /* among those, in rank order */
    int position, domain; /* in the layout */
    const struct weft_attachment *attachment;
};

/* Whether the NIC at this PCI address is one of a rank's GPU's rails, or on the host, in its NUMA domain. */
bool weft_nic_is_near(const struct weft_machine *machine, const char *pci,
                      const struct weft_rank_place *rank);

/* The ranks in a row, in which all that share a node, an NVLink domain or a switch stand together, and
 * neighbours within a node have the best links. A domain is a run of ranks from one island. */
struct weft_layout {
    bool in_rank_order; /* then it gives up whatever of that would move a rank */
    int *ranks;         /* by position */
    uint8_t *gaps; /* from the position before: wider for each switch, of PCIe or the network, in between */

    int ndomains, smallest, largest;
    int *starts; /* each domain's first position, and then the rank count */
    uint8_t *domain_gaps;

    /* The same ranks in rows of `largest`, one for each domain, padded with the rank count. NULL if that
     * would be nearly all padding. */
    int *grid;
};

/* The same on every rank. */
struct weft_cluster {
    int nranks, nnodes;
    int largest_node, largest_island; /* in ranks */
    double ranks_per_cpu;             /* on the most crowded machine; at least 1 */
    size_t l2_bytes, l3_bytes;        /* the smallest of any rank */
    bool on_gpus, reduces_in_switch;  /* true of every rank */
    bool any_on_gpus;
    struct weft_rank_place *ranks;
    struct weft_layout layout;
    struct weft_attachment *attachments; /* each kind once */
};

/* With `in_rank_order` the layout is the ranks' own order, as deterministic mode needs. On failure the
 * cluster is zeroed. */
weft_status_t weft_cluster_build(const struct weft_place *places, int nranks, bool in_rank_order,
                                 struct weft_cluster *cluster);

/* So many copies of a machine, with a rank on each GPU, or with one on host memory if it has none. */
weft_status_t weft_cluster_imagine(const struct weft_machine *machine, int nnodes,
                                   struct weft_cluster *cluster);

/* Accepts a zeroed cluster. */
void weft_cluster_free(struct weft_cluster *cluster);

static inline int weft_domain_size(const struct weft_layout *layout, int domain) {
    return layout->starts[domain + 1] - layout->starts[domain];
}

#endif
