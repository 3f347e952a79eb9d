/* The parts of weft_place_detect(). Each takes its view of the machine as an argument, so that tests can
 * supply another. */
#ifndef WEFT_TOPOLOGY_PROBES_H
#define WEFT_TOPOLOGY_PROBES_H

#include "topology/topology.h"

#include <hwloc.h>

enum { WEFT_GUESSED_L2_BYTES = 512 << 10, WEFT_GUESSED_L3_BYTES = 8 << 20 };
enum { WEFT_GUESSED_RATE = 12, WEFT_GUESSED_LATENCY = 30 };

/* This machine's caches and NUMA domains, or NULL if hwloc fails. Loaded once, kept, and only to be read. */
hwloc_topology_t weft_hardware(void);

/* Sets cpus, numa, l2_bytes and l3_bytes for a thread that runs on `cpus`. `hardware` may be NULL. */
void weft_probe_cpus(hwloc_topology_t hardware, hwloc_const_cpuset_t cpus, struct weft_place *place);

/* These two read /proc and /sys under `root`, which is "" for the real ones. */

/* Sets machine and node. */
void weft_probe_identity(const char *root, const char *hostid, struct weft_place *place);

/* Sets cpu_quota and quota_group from the tightest limit on this process's control group or one above it. */
void weft_probe_quota(const char *root, struct weft_place *place);

/* The line's rate, or that of a token bucket filter on it. */
struct weft_interface {
    float rate;  /* in GB/s; 0 if neither is known */
    float burst; /* in bytes; 0 without a bucket */
};

struct weft_interface weft_probe_interface(const char *ip_address);

/* In GB/s, or 0 if there is none. */
float weft_fastest_nic(const struct weft_machine *machine);

static inline struct weft_attachment weft_host_attachment(float rate) {
    return (struct weft_attachment){.gpu = -1, .rail_rate = rate > 0 ? rate : WEFT_GUESSED_RATE};
}

#endif
