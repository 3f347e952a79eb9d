/* Where all domains do the same, the first can stand for them all: what it sends to another domain comes back
 * to it from the one that would send it the same. */
#include "base/hash.h"
#include "plan/simulator/stage.h"

static int rank_at(const struct weft_cluster *cluster, int domain, int rank) {
    int index = cluster->ranks[rank].position % cluster->layout.largest;
    return cluster->layout.ranks[domain * cluster->layout.largest + index];
}

int weft_rank_seen_from(const struct weft_cluster *cluster, enum symmetry symmetry, int viewer, int rank) {
    if (symmetry == NO_SYMMETRY) return rank;
    int origin = cluster->ranks[viewer].domain, domain = cluster->ranks[rank].domain;
    return rank_at(
        cluster,
        symmetry == MIRRORED ? domain ^ origin : weft_wrap(domain - origin, cluster->layout.ndomains), rank);
}

static bool has_like_domains(const struct weft_cluster *cluster) {
    if (cluster->layout.ndomains == 1 || cluster->layout.smallest != cluster->layout.largest) return false;
    for (int rank = 0; rank < cluster->nranks; rank++)
        if (cluster->ranks[rank].attachment != cluster->ranks[rank_at(cluster, 0, rank)].attachment)
            return false;
    return true;
}

struct view {
    const struct weft_cluster *cluster;
    enum symmetry symmetry;
    const struct weft_schedule *schedule;
};

/* The same in whatever order the peers are listed. */
static uint64_t sum_up_peers(struct view view, const struct weft_operand *operands, int count) {
    uint64_t sum = 0;
    for (const struct weft_operand *operand = operands; operand < operands + count; operand++)
        for (int i = 0; operand->kind == WEFT_PEERS && i < operand->set.count; i++) {
            int peer = weft_rank_seen_from(view.cluster, view.symmetry, view.schedule->rank,
                                           weft_peer_of(view.schedule, &operand->set, i, 0));
            sum += weft_hash(weft_hash(1 + operand->channel, (uint64_t)peer), (uint64_t)operand->set.shift);
        }
    return sum;
}

static uint64_t fingerprint(struct view view) {
    const struct weft_step *steps = view.schedule->steps;
    uint64_t print = 0;
    for (const struct weft_step *step = steps; step < steps + view.schedule->nsteps; step++) {
        print = weft_hash(print, sum_up_peers(view, step->sources, step->nsources));
        print = weft_hash(print, sum_up_peers(view, step->destinations, step->ndestinations));
        print = weft_hash(print, (uint64_t)step->turns << 32 | (uint32_t)step->blocks.count);
    }
    return print;
}

weft_status_t weft_find_symmetry(const struct weft_cluster *cluster, const struct weft_algorithm *algorithm,
                                 enum symmetry *symmetry) {
    const struct weft_layout *layout = &cluster->layout;
    bool alike = has_like_domains(cluster);
    bool holds[] = {[ROTATED] = alike, [MIRRORED] = alike && !(layout->ndomains & (layout->ndomains - 1))};
    uint64_t first[WEFT_LENGTH(holds)] = {0};
    for (int domain = 0; domain < layout->ndomains && (holds[ROTATED] || holds[MIRRORED]); domain++) {
        struct weft_schedule schedule;
        weft_status_t status =
            weft_schedule_build(algorithm, cluster, layout->ranks[layout->starts[domain]], 0, &schedule);
        if (status != WEFT_OK) return status;
        for (int kind = ROTATED; kind <= MIRRORED; kind++) {
            uint64_t print = holds[kind] ? fingerprint((struct view){cluster, kind, &schedule}) : 0;
            if (domain == 0) first[kind] = print;
            holds[kind] &= print == first[kind];
        }
        weft_schedule_free(&schedule);
    }
    *symmetry = holds[ROTATED] ? ROTATED : holds[MIRRORED] ? MIRRORED : NO_SYMMETRY;
    return WEFT_OK;
}
