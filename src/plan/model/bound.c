#include "plan/model/bound.h"

#include "base/index.h"

/* The cluster cut into parts, each with so many ranks behind wires of so many GB/s. */
struct cut {
    enum weft_collective collective;
    int nranks, nparts;
    double total_rate;
    double slowest; /* the longest that one part takes, for each byte of the buffer */
};

/* As a multiple of the buffer. The root of a gather or a scatter may be in another part. */
static double least_crossing(enum weft_collective collective, double inside, double nranks) {
    double outside = (nranks - inside) / nranks;
    switch (collective) {
    case WEFT_ALL_REDUCE: return 1;
    case WEFT_REDUCE_SCATTER:
    case WEFT_ALL_GATHER: return outside;
    case WEFT_ALL_TO_ALL: return inside * outside;
    case WEFT_GATHER:
    case WEFT_SCATTER: return outside < 1 - outside ? outside : 1 - outside;
    default: return weft_collective_has_root(collective);
    }
}

static void add_part(struct cut *cut, int ranks, double rate) {
    double time = least_crossing(cut->collective, ranks, cut->nranks) / rate;
    if (time > cut->slowest) cut->slowest = time;
    cut->total_rate += rate;
    cut->nparts++;
}

/* Unless a switch adds them up, each element of an all-reduce makes 2(k - 1) crossings between k parts. */
static double time_per_byte(const struct cut *cut, bool in_switch) {
    if (cut->nparts < 2) return 0;
    double all =
        cut->collective == WEFT_ALL_REDUCE && !in_switch ? 2 * (cut->nparts - 1) / cut->total_rate : 0;
    return 1e-3 * (all > cut->slowest ? all : cut->slowest);
}

static double rate_of_rails(const struct weft_cluster *cluster, int domain) {
    const struct weft_layout *layout = &cluster->layout;
    struct weft_index rails = {0};
    double rate = 0;
    for (int position = layout->starts[domain]; position < layout->starts[domain + 1]; position++) {
        const struct weft_rank_place *rank = &cluster->ranks[layout->ranks[position]];
        int known = rails.count,
            rail = weft_index_number(&rails, (uint64_t)rank->node << 32 | (uint32_t)rank->attachment->rail);
        if (rail < 0 || rail == known) rate += rank->attachment->rail_rate;
    }
    weft_index_free(&rails);
    return rate;
}

static double rate_of_gpu(const struct weft_attachment *gpu) {
    double rate = gpu->switch_rate + gpu->uplinks[0].rate;
    for (int peer = 0; peer < WEFT_MESH_GPUS; peer++) rate += gpu->peer_rates[peer];
    return rate;
}

double weft_wire_bound(const struct weft_cluster *cluster, const struct weft_question *question) {
    struct cut domains = {question->collective, .nranks = cluster->nranks}, gpus = domains;
    for (int domain = 0; domain < cluster->layout.ndomains; domain++)
        add_part(&domains, weft_domain_size(&cluster->layout, domain), rate_of_rails(cluster, domain));
    for (int rank = 0; rank < cluster->nranks && cluster->on_gpus; rank++)
        add_part(&gpus, 1, rate_of_gpu(cluster->ranks[rank].attachment));
    double outer = time_per_byte(&domains, false), inner = time_per_byte(&gpus, cluster->reduces_in_switch);
    return (double)question->bytes * (outer > inner ? outer : inner);
}
