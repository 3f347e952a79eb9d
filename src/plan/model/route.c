/* All of the model's constants are here. docs/planning.md says what each was checked against. */
#include "plan/model/route.h"

/* The part of a wire's rate that carries data. */
static const double nvlink_yield = 0.8, in_switch_yield = 0.6, pcie_yield = 0.8, rail_yield = 0.93;

static const double gpu_launch = 5, nvlink_latency = 2, pcie_latency = 4;
static const double proxy_gap = 1; /* between a GPU's messages on its rails */
static const struct weft_work gpu_work = {.per_message = 0.2};

static const double memory_latency = 0.15, tcp_latency = 2, cpu_bytes_per_us = 40e3;
static const struct weft_work memory_work = {.per_message = 0.03, .per_byte = 1 / 20e3};
static const struct weft_work tcp_work = {.per_message = 10, .per_grant = 10, .per_byte = 1 / 4e3};

const char *weft_link_name(enum weft_link_kind kind) {
    static const char *const names[WEFT_LINK_KINDS] = {"CPU",  "NVLink",       "NVLink",  "PCIe",
                                                       "PCIe", "inter-socket", "network", "network"};
    return names[kind];
}

/* `rate` is in GB/s. Links are told apart by their node, their kind and a number. */
static struct weft_hop *cross(struct weft_route *route, enum weft_link_kind kind, int node, int number,
                              double rate) {
    struct weft_hop *hop = &route->hops[route->nhops++];
    *hop = (struct weft_hop){(uint64_t)node << 40 | (uint64_t)kind << 32 | (uint32_t)number,
                             kind,
                             {.per_byte = 1e-3 / rate},
                             false};
    return hop;
}

/* The lowest `count` uplinks of a rank's GPU. */
static void cross_pcie(struct weft_route *route, const struct weft_rank_place *rank, int count, bool up) {
    const struct weft_attachment *gpu = rank->attachment;
    for (int i = 0; i < count; i++) {
        bool is_socket = i == gpu->nuplinks - 1;
        if (gpu->uplinks[i].rate > 0)
            cross(route,
                  is_socket ? WEFT_LINK_SOCKET
                  : up      ? WEFT_LINK_PCIE_UP
                            : WEFT_LINK_PCIE_DOWN,
                  rank->node, 2 * gpu->uplinks[i].part + up, gpu->uplinks[i].rate * pcie_yield);
    }
}

static void over_network(struct weft_route *route, const struct weft_rank_place *from,
                         const struct weft_rank_place *to) {
    const struct weft_attachment *a = from->attachment, *b = to->attachment;
    double gap = a->gpu >= 0 ? proxy_gap : 0;
    route->latency = a->gpu >= 0 ? (a->rail_latency + b->rail_latency) / 2 : tcp_latency;
    route->work = a->gpu >= 0 ? gpu_work : tcp_work;
    cross_pcie(route, from, a->uplinks_to_rail, true);
    cross(route, WEFT_LINK_RAIL_OUT, from->node, a->rail, a->rail_rate * rail_yield)->charge.gap = gap;
    route->nleaving = route->nhops;
    cross(route, WEFT_LINK_RAIL_IN, to->node, b->rail, b->rail_rate * rail_yield)->charge.gap = gap;
    cross_pcie(route, to, b->uplinks_to_rail, false);
}

/* Messages that the switch sums share one arrival, and those that it copies share one departure. */
static void over_nvswitch(struct weft_route *route, const struct weft_rank_place *from,
                          const struct weft_rank_place *to, enum weft_switching switching, int others) {
    double yield = switching == WEFT_UNSWITCHED ? nvlink_yield : in_switch_yield;
    cross(route, WEFT_LINK_NVLINK_OUT, from->node, from->attachment->gpu,
          from->attachment->switch_rate * yield * (switching == WEFT_SWITCH_COPIES ? others : 1))
        ->merged = switching == WEFT_SWITCH_COPIES;
    route->nleaving = route->nhops;
    cross(route, WEFT_LINK_NVLINK_IN, to->node, to->attachment->gpu,
          to->attachment->switch_rate * yield * (switching == WEFT_SWITCH_SUMS ? others : 1))
        ->merged = switching == WEFT_SWITCH_SUMS;
}

static void over_pcie(struct weft_route *route, const struct weft_rank_place *from,
                      const struct weft_rank_place *to) {
    const struct weft_attachment *a = from->attachment, *b = to->attachment;
    int shared = weft_count_shared_uplinks(a, b), up = a->nuplinks - shared, down = b->nuplinks - shared;
    route->latency = pcie_latency;
    cross_pcie(route, from, up, true);
    route->nleaving = route->nhops;
    cross_pcie(route, to, down, false);
}

void weft_route(const struct weft_cluster *cluster, int from, int to, enum weft_switching switching,
                struct weft_route *route) {
    const struct weft_rank_place *sender = &cluster->ranks[from], *receiver = &cluster->ranks[to];
    const struct weft_attachment *a = sender->attachment, *b = receiver->attachment;
    bool both_switched = a->switch_rate > 0 && b->switch_rate > 0;
    route->nhops = route->nleaving = 0;
    route->latency = nvlink_latency;
    route->work = gpu_work;
    if (sender->island != receiver->island || (sender->node != receiver->node && !both_switched)) {
        over_network(route, sender, receiver);
    } else if (a->gpu < 0 || b->gpu < 0) {
        route->latency = memory_latency;
        route->work = memory_work;
    } else if (both_switched) {
        over_nvswitch(route, sender, receiver, switching,
                      weft_domain_size(&cluster->layout, sender->domain) - 1);
    } else if (b->gpu < WEFT_MESH_GPUS && a->peer_rates[b->gpu] > 0) {
        cross(route, WEFT_LINK_NVLINK_OUT, sender->node, (1 + b->gpu) * WEFT_MOST_GPUS + a->gpu,
              a->peer_rates[b->gpu] * nvlink_yield);
        route->nleaving = route->nhops;
    } else {
        over_pcie(route, sender, receiver);
    }
}

double weft_start_time(const struct weft_cluster *cluster) {
    return cluster->on_gpus ? gpu_launch : 0;
}

/* A GPU's memory is several times as fast as any of its links. */
double weft_handling_per_byte(const struct weft_cluster *cluster) {
    return cluster->on_gpus ? 0 : 1 / cpu_bytes_per_us;
}
