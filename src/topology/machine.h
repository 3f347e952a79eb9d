/* One machine as a graph: a PCIe tree under each NUMA node, NVLinks across the trees, and NICs at the leaves.
 *
 * Rates are in GB/s (10^9 bytes) in each direction, as the wires give them. Latencies are in microseconds.
 * Nothing in a finished machine is unknown: what its source left out is filled in, and listed as a guess.
 */
#ifndef WEFT_TOPOLOGY_MACHINE_H
#define WEFT_TOPOLOGY_MACHINE_H

#include "base/status.h"

#include <stdbool.h>
#include <stdint.h>

enum { WEFT_MOST_GPUS = 64, WEFT_MOST_RAILS = 32, WEFT_CPU_MASK_WORDS = 16 };

enum weft_part_kind {
    WEFT_NUMA_NODE,
    WEFT_HOST_BRIDGE,
    WEFT_PCIE_SWITCH, /* with all of its ports */
    WEFT_GPU,
    WEFT_NVSWITCH,
    WEFT_NIC,
    WEFT_UNIDENTIFIED, /* a device of which a hint file gives only the address */
};

enum weft_nic_kind { WEFT_EFA, WEFT_INFINIBAND, WEFT_ROCE, WEFT_SLINGSHOT, WEFT_ETHERNET };

struct weft_part {
    enum weft_part_kind kind;
    int parent;    /* in `parts`; -1 for a NUMA node */
    double uplink; /* to the parent; for a NUMA node, to the other NUMA nodes */
    char pci[24];  /* "0000:53:00.0", or empty */

    double latency; /* of the uplink: a typical figure, since no source has one */
    char name[32];  /* a GPU's model, a NIC's name in the system, a host bridge's bus; printable ASCII */
    int numa;       /* the system's number for the NUMA node that this is, or is under */
    uint64_t cpus[WEFT_CPU_MASK_WORDS]; /* the nearest; empty if only a part above knows them, or none does */
};

struct weft_gpu {
    int part;
    double switch_rate;                /* to all NVSwitches together; 0 if it has none */
    double peer_rates[WEFT_MOST_GPUS]; /* over direct NVLinks, by place in `gpus` */
    double cpu_rate;                   /* over NVLink or C2C; 0 if PCIe is its only way to the CPU */
    double link_rate;                  /* of a single NVLink */
    bool reduces_in_switch;
    uint64_t clique; /* equal for the GPUs of one multi-node NVLink domain; 0 if it is in none */

    /* Places in `nics`, all equally near. Two GPUs have the very same rails, or none in common. */
    int nrails, rails[WEFT_MOST_RAILS];
    double rails_rate; /* of those together, after any limit that they share */
};

struct weft_nic {
    int part;
    enum weft_nic_kind kind;
    double rate;    /* of the line */
    double latency; /* one way, from a GPU through the network to another machine's */
};

/* The pointers are owned. Each part is followed by those under it. GPUs and NICs are in the order of their
 * PCI addresses. */
struct weft_machine {
    char name[64];
    int nparts, ngpus, nnics, nguesses;
    struct weft_part *parts;
    struct weft_gpu *gpus;
    struct weft_nic *nics;
    char **guesses;   /* a sentence each */
    int domain_nodes; /* machines like this that one NVLink domain joins; at least 1 */
};

/* Each of these leaves the machine zeroed on failure. */

/* This machine, from hwloc and NVML. A `file` that is not empty stands in for what it describes. */
weft_status_t weft_machine_detect(const char *file, struct weft_machine *machine);

/* From hwloc's or NCCL's XML alone. */
weft_status_t weft_machine_read(const char *file, struct weft_machine *machine);

/* From a built-in description, such as "p5". */
weft_status_t weft_machine_recall(const char *name, struct weft_machine *machine);

/* The name of built-in description number `index`, from 0, or NULL past the last. */
const char *weft_machine_builtin(int index);

void weft_machine_free(struct weft_machine *machine); /* accepts a zeroed one */

/* Whether `part` is `top` or below it. A `top` of -1 is above everything. */
bool weft_is_under(const struct weft_machine *machine, int part, int top);

/* Narrows `cpus` to those nearest to a part. If none of them is near, it stays as it is. */
void weft_machine_nearest_cpus(const struct weft_machine *machine, int part,
                               uint64_t cpus[WEFT_CPU_MASK_WORDS]);

/* The farthest that a path goes, from near to far. nvidia-smi's names are on the right. */
enum weft_reach {
    WEFT_OVER_NVLINK,        /* NV# */
    WEFT_WITHIN_SWITCH,      /* PIX */
    WEFT_ACROSS_SWITCHES,    /* PXB */
    WEFT_WITHIN_HOST_BRIDGE, /* PHB */
    WEFT_WITHIN_NUMA_NODE,   /* NODE */
    WEFT_ACROSS_NUMA_NODES,  /* SYS */
};

struct weft_path {
    enum weft_reach reach;
    double rate; /* of its slowest link */
    double latency;
};

/* Through the tree, between two different places in `parts`. */
struct weft_path weft_machine_pcie_path(const struct weft_machine *machine, int from, int to);

/* Between two different places in `gpus`: over NVLink if that joins them, else through the tree. */
struct weft_path weft_machine_gpu_path(const struct weft_machine *machine, int from, int to);

/* "efa", "infiniband", "roce", "slingshot" or "ethernet". */
const char *weft_nic_kind_name(enum weft_nic_kind kind);

#endif
