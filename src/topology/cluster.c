/* From each rank's place to the cluster: which ranks share a node, an island, or too few CPUs. */
#include "base/hash.h"
#include "base/index.h"
#include "topology/layout.h"

#include <stdlib.h>
#include <string.h>

/* Ranks that compete for CPUs: those of one machine, or of one control group with a quota. */
struct crowd {
    int ranks, cpus; /* the latter is 0 for no known limit */
    uint64_t mask[WEFT_CPU_MASK_WORDS];
};

/* What is learnt in one pass over the places, which may be too many for the cache. The arrays have room for a
 * different entry from each rank, but the pages of most are never touched. */
struct census {
    struct weft_index nodes, islands, attachments, crowd_numbers;
    int *node_sizes, *island_sizes;
    struct crowd *crowds;
    int (*crowds_of)[2]; /* each rank's: its machine, and its group or its machine again */
};

static uint64_t hash_attachment(const struct weft_attachment *attachment) {
    uint64_t words[sizeof *attachment / sizeof(uint64_t)], hash = 0;
    memcpy(words, attachment, sizeof words);
    for (size_t i = 0; i < WEFT_LENGTH(words); i++) hash = weft_hash(hash, words[i]);
    return hash;
}

static bool join_crowds(struct census *census, const struct weft_place *place, int rank) {
    uint64_t machine = weft_hash(0, place->machine);
    int *numbers = census->crowds_of[rank];
    numbers[0] = numbers[1] = weft_index_number(&census->crowd_numbers, machine);
    if (place->cpu_quota > 0)
        numbers[1] = weft_index_number(&census->crowd_numbers, weft_hash(machine, place->quota_group));
    if (numbers[0] < 0 || numbers[1] < 0) return false;
    struct crowd *crowd = &census->crowds[numbers[0]], *group = &census->crowds[numbers[1]];
    crowd->ranks++;
    for (int word = 0; word < WEFT_CPU_MASK_WORDS; word++) {
        uint64_t more = place->cpus[word] & ~crowd->mask[word];
        if (more) crowd->cpus += __builtin_popcountll(more);
        crowd->mask[word] |= more;
    }
    if (group != crowd) group->ranks++, group->cpus = place->cpu_quota;
    return true;
}

static bool count_rank(struct census *census, const struct weft_place *place, int rank,
                       struct weft_cluster *cluster) {
    int node = weft_index_number(&census->nodes, place->node);
    int island =
        weft_index_number(&census->islands, place->clique ? weft_hash(1, place->clique) : place->node);
    int kind = weft_index_number(&census->attachments, hash_attachment(&place->attachment));
    if (node < 0 || island < 0 || kind < 0) return false;
    cluster->attachments[kind] = place->attachment;
    cluster->ranks[rank] = (struct weft_rank_place){node,
                                                    census->node_sizes[node]++,
                                                    place->numa,
                                                    .island = island,
                                                    .island_rank = census->island_sizes[island]++,
                                                    .attachment = &cluster->attachments[kind]};
    if (census->node_sizes[node] > cluster->largest_node) cluster->largest_node = census->node_sizes[node];
    if (census->island_sizes[island] > cluster->largest_island)
        cluster->largest_island = census->island_sizes[island];
    if (place->l2_bytes < cluster->l2_bytes) cluster->l2_bytes = place->l2_bytes;
    if (place->l3_bytes < cluster->l3_bytes) cluster->l3_bytes = place->l3_bytes;
    cluster->any_on_gpus |= place->attachment.gpu >= 0;
    cluster->on_gpus &= place->attachment.gpu >= 0;
    cluster->reduces_in_switch &= place->attachment.reduces_in_switch != 0;
    return join_crowds(census, place, rank);
}

static void note_crowding(const struct crowd *crowd, int rank, struct weft_cluster *cluster) {
    if (crowd->cpus == 0 || crowd->ranks <= crowd->cpus) return;
    double ranks_per_cpu = (double)crowd->ranks / crowd->cpus;
    cluster->ranks[rank].crowded = true;
    if (ranks_per_cpu > cluster->ranks_per_cpu) cluster->ranks_per_cpu = ranks_per_cpu;
}

static bool take_census(struct weft_places places, struct weft_cluster *cluster) {
    size_t nranks = (size_t)cluster->nranks;
    struct census census = {.node_sizes = calloc(nranks, sizeof *census.node_sizes),
                            .island_sizes = calloc(nranks, sizeof *census.island_sizes),
                            .crowds = calloc(2 * nranks, sizeof *census.crowds),
                            .crowds_of = calloc(nranks, sizeof *census.crowds_of)};
    bool done = census.node_sizes && census.island_sizes && census.crowds && census.crowds_of;
    for (int rank = 0; rank < cluster->nranks && done; rank++)
        done = count_rank(&census, places.get(places.context, rank), rank, cluster);
    for (int rank = 0; rank < cluster->nranks && done; rank++)
        for (int i = 0; i < 2; i++) note_crowding(&census.crowds[census.crowds_of[rank][i]], rank, cluster);
    cluster->nnodes = census.nodes.count;
    weft_index_free(&census.nodes);
    weft_index_free(&census.islands);
    weft_index_free(&census.attachments);
    weft_index_free(&census.crowd_numbers);
    free(census.node_sizes);
    free(census.island_sizes);
    free(census.crowds);
    free(census.crowds_of);
    return done;
}

weft_status_t weft_cluster_build_from(struct weft_places places, int nranks, bool in_rank_order,
                                      struct weft_cluster *cluster) {
    *cluster = (struct weft_cluster){0};
    if (nranks < 1 || nranks > WEFT_MAX_RANKS)
        return weft_fail(WEFT_INVALID_ARGUMENT, "a cluster has 1 to %d ranks, not %d", WEFT_MAX_RANKS,
                         nranks);
    *cluster = (struct weft_cluster){.nranks = nranks,
                                     .ranks_per_cpu = 1,
                                     .l2_bytes = SIZE_MAX,
                                     .l3_bytes = SIZE_MAX,
                                     .on_gpus = true,
                                     .reduces_in_switch = true,
                                     .ranks = calloc((size_t)nranks, sizeof *cluster->ranks),
                                     .attachments = calloc((size_t)nranks, sizeof *cluster->attachments)};
    if (cluster->ranks && cluster->attachments && take_census(places, cluster) &&
        weft_lay_out(places, in_rank_order, cluster))
        return WEFT_OK;
    weft_cluster_free(cluster);
    return weft_fail_memory("the map of the cluster");
}

static const struct weft_place *get_from_array(void *array, int rank) {
    return (const struct weft_place *)array + rank;
}

weft_status_t weft_cluster_build(const struct weft_place *places, int nranks, bool in_rank_order,
                                 struct weft_cluster *cluster) {
    return weft_cluster_build_from((struct weft_places){get_from_array, (void *)places}, nranks,
                                   in_rank_order, cluster);
}

void weft_cluster_free(struct weft_cluster *cluster) {
    weft_layout_free(&cluster->layout);
    free(cluster->attachments);
    free(cluster->ranks);
    *cluster = (struct weft_cluster){0};
}
