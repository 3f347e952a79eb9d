/* The best ring through a mesh of NVLinks, by branch and bound. */
#include "topology/layout.h"

#include <string.h>

/* Enough to try every ring of 8 GPUs. Larger meshes get the best that was found by then. */
enum { MOST_TRIES = 20000 };

struct search {
    struct weft_tour *tour;
    double prices[WEFT_MESH_GPUS][WEFT_MESH_GPUS], best;
    int stops[WEFT_MESH_GPUS], tries;
};

/* A ring is as slow as its slowest link, so one slow link must cost more than all the fast ones. */
static double price_link(const struct weft_attachment *from, const struct weft_attachment *to) {
    if (from->gpu == to->gpu) return 0;
    double rate = from->peer_rates[to->gpu];
    return rate > 0 ? 1 / (rate * rate * rate * rate)
                    : 1 + WEFT_MOST_UPLINKS - weft_count_shared_uplinks(from, to);
}

/* The cheapest way on from `last` that is not among `taken`, or -1. */
static int cheapest_next(const struct search *search, int last, unsigned taken) {
    int best = -1;
    for (int next = 0; next < search->tour->count; next++)
        if (!(taken >> next & 1) && (best < 0 || search->prices[last][next] < search->prices[last][best]))
            best = next;
    return best;
}

/* NOLINTNEXTLINE(misc-no-recursion): one level for each GPU */
static void extend(struct search *search, int length, unsigned visited, double price) {
    int last = search->stops[length - 1];
    if (length == search->tour->count) price += search->prices[last][0];
    if (price >= search->best * (1 - 1e-12) || search->tries++ > MOST_TRIES) return;
    if (length == search->tour->count) {
        search->best = price;
        memcpy(search->tour->stops, search->stops, sizeof search->stops);
    }
    unsigned tried = visited;
    for (int next; (next = cheapest_next(search, last, tried)) >= 0; tried |= 1U << next) {
        search->stops[length] = next;
        extend(search, length + 1, visited | 1U << next, price + search->prices[last][next]);
    }
}

static void find_tour(struct weft_tour *tour) {
    struct search search = {.tour = tour};
    for (int from = 0; from < tour->count; from++) {
        for (int to = 0; to < tour->count; to++)
            search.prices[from][to] = price_link(tour->gpus[from], tour->gpus[to]);
        tour->stops[from] = from;
        search.best += search.prices[from][(from + 1) % tour->count];
    }
    extend(&search, 1, 1, 0);
}

void weft_follow_nvlinks(struct weft_tour *tour, const struct weft_cluster *cluster, int *ranks, int count) {
    if (count > WEFT_MESH_GPUS) return;
    const struct weft_attachment *gpus[WEFT_MESH_GPUS] = {0};
    int given[WEFT_MESH_GPUS];
    for (int i = 0; i < count; i++) {
        gpus[i] = cluster->ranks[given[i] = ranks[i]].attachment;
        if (gpus[i]->gpu < 0 || gpus[i]->gpu >= WEFT_MESH_GPUS || gpus[i]->switch_rate > 0) return;
    }
    if (memcmp(gpus, tour->gpus, sizeof gpus) != 0) {
        memcpy(tour->gpus, gpus, sizeof gpus);
        tour->count = count;
        find_tour(tour);
    }
    for (int i = 0; i < count; i++) ranks[i] = given[tour->stops[i]];
}
