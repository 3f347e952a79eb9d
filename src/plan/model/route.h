/* The hardware model: which links a message crosses, and what each of them charges. The cost model and the
 * simulator both rest on it. Times are in microseconds. */
#ifndef WEFT_PLAN_MODEL_ROUTE_H
#define WEFT_PLAN_MODEL_ROUTE_H

#include "plan/schedule.h"
#include "topology/topology.h"

/* A link carries one direction. */
enum weft_link_kind {
    WEFT_LINK_CPU, /* that of a rank on host memory, which copies all that it sends and receives */
    WEFT_LINK_NVLINK_OUT,
    WEFT_LINK_NVLINK_IN,
    WEFT_LINK_PCIE_UP,
    WEFT_LINK_PCIE_DOWN,
    WEFT_LINK_SOCKET,
    WEFT_LINK_RAIL_OUT,
    WEFT_LINK_RAIL_IN,
    WEFT_LINK_KINDS
};

const char *weft_link_name(enum weft_link_kind kind);

/* A message occupies a link for its bytes, or for the gap if that is longer. */
struct weft_charge {
    double gap, per_byte;
};

static inline double weft_charge_for(struct weft_charge charge, double bytes) {
    return bytes * charge.per_byte > charge.gap ? bytes * charge.per_byte : charge.gap;
}

/* What a message costs its two ranks together. A long one may need to be granted first. */
struct weft_work {
    double per_message, per_grant, per_byte;
};

enum { WEFT_UNGRANTED_BYTES = 32 << 10 };

static inline double weft_work_for(struct weft_work work, double bytes) {
    return work.per_message + (bytes > WEFT_UNGRANTED_BYTES ? work.per_grant : 0) + bytes * work.per_byte;
}

enum { WEFT_MOST_HOPS = 2 * WEFT_MOST_UPLINKS + 2 };

struct weft_route {
    double latency;
    struct weft_work work;
    int nhops, nleaving; /* the first `nleaving` are the sender's half of the way */
    struct weft_hop {
        uint64_t link; /* the same for all routes that share it */
        enum weft_link_kind kind;
        struct weft_charge charge;
        bool merged; /* with others in the switch: it takes its share of the link, and waits for no turn */
    } hops[WEFT_MOST_HOPS];
};

void weft_route(const struct weft_cluster *cluster, int from, int to, enum weft_switching switching,
                struct weft_route *route);

/* What a call costs before anything moves. */
double weft_start_time(const struct weft_cluster *cluster);

/* For each byte that a rank combines, or copies within its own memory. */
double weft_handling_per_byte(const struct weft_cluster *cluster);

#endif
