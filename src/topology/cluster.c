/* From each rank's place to the cluster: which ranks share a node, an island, or too few CPUs. */
#include "base/hash.h"
#include "base/index.h"
#include "topology/layout.h"

#include <stdlib.h>
#include <string.h>

static bool number_nodes(const struct weft_place *places, struct weft_cluster *cluster) {
    struct weft_index nodes = {0}, islands = {0};
    int *sizes = calloc((size_t)cluster->nranks, sizeof *sizes);
    bool done = sizes != NULL;
    for (int rank = 0; rank < cluster->nranks && done; rank++) {
        const struct weft_place *place = &places[rank];
        struct weft_rank_place *found = &cluster->ranks[rank];
        found->node = weft_index_number(&nodes, place->node);
        found->island =
            weft_index_number(&islands, place->clique ? weft_hash(1, place->clique) : place->node);
        done = found->node >= 0 && found->island >= 0;
        if (done) found->local_rank = sizes[found->node]++;
        if (found->local_rank >= cluster->largest_node) cluster->largest_node = found->local_rank + 1;
    }
    cluster->nnodes = nodes.count;
    weft_index_free(&nodes);
    weft_index_free(&islands);
    free(sizes);
    return done;
}

/* Ranks that compete for CPUs. */
struct crowd {
    int ranks, quota;
    uint64_t cpus[WEFT_CPU_MASK_WORDS];
};

static void join_crowd(struct crowd *crowd, const struct weft_place *place) {
    crowd->ranks++;
    crowd->quota = place->cpu_quota;
    for (int word = 0; word < WEFT_CPU_MASK_WORDS; word++) crowd->cpus[word] |= place->cpus[word];
}

static int count_cpus(const struct crowd *crowd) {
    int cpus = 0;
    for (int word = 0; word < WEFT_CPU_MASK_WORDS; word++)
        if (crowd->cpus[word]) cpus += __builtin_popcountll(crowd->cpus[word]);
    return cpus;
}

static bool find_crowding(const struct weft_place *places, bool by_quota, struct weft_cluster *cluster) {
    struct weft_index index = {0};
    int *numbers = calloc((size_t)cluster->nranks, sizeof *numbers);
    bool done = numbers != NULL;
    for (int rank = 0; rank < cluster->nranks && done; rank++) {
        uint64_t key = weft_hash(weft_hash(0, places[rank].machine), by_quota ? places[rank].quota_group : 0);
        done = (numbers[rank] = weft_index_number(&index, key)) >= 0;
    }
    struct crowd *crowds = done ? calloc((size_t)index.count + 1, sizeof *crowds) : NULL;
    done = crowds != NULL;
    for (int rank = 0; rank < cluster->nranks && done; rank++)
        join_crowd(&crowds[numbers[rank]], &places[rank]);
    for (int rank = 0; rank < cluster->nranks && done; rank++) {
        const struct crowd *crowd = &crowds[numbers[rank]];
        int cpus = by_quota ? crowd->quota : count_cpus(crowd); /* 0 is no known limit */
        if (cpus <= 0 || crowd->ranks <= cpus) continue;
        cluster->ranks[rank].crowded = true;
        if ((double)crowd->ranks / cpus > cluster->ranks_per_cpu)
            cluster->ranks_per_cpu = (double)crowd->ranks / cpus;
    }
    weft_index_free(&index);
    free(crowds);
    free(numbers);
    return done;
}

static uint64_t hash_attachment(const struct weft_attachment *attachment) {
    uint64_t words[sizeof *attachment / sizeof(uint64_t)], hash = 0;
    memcpy(words, attachment, sizeof words);
    for (size_t i = 0; i < WEFT_LENGTH(words); i++) hash = weft_hash(hash, words[i]);
    return hash;
}

/* Most nodes are alike, so the pages of all but the first few attachments are never touched. */
static bool keep_attachments(const struct weft_place *places, struct weft_cluster *cluster) {
    struct weft_index kinds = {0};
    cluster->attachments = calloc((size_t)cluster->nranks, sizeof *cluster->attachments);
    bool done = cluster->attachments != NULL;
    for (int rank = 0; rank < cluster->nranks && done; rank++) {
        int kind = weft_index_number(&kinds, hash_attachment(&places[rank].attachment));
        done = kind >= 0;
        if (!done) break;
        cluster->attachments[kind] = places[rank].attachment;
        cluster->ranks[rank].attachment = &cluster->attachments[kind];
    }
    weft_index_free(&kinds);
    return done;
}

static void take_the_least(const struct weft_place *place, struct weft_cluster *cluster) {
    if (place->l2_bytes < cluster->l2_bytes) cluster->l2_bytes = place->l2_bytes;
    if (place->l3_bytes < cluster->l3_bytes) cluster->l3_bytes = place->l3_bytes;
    cluster->on_gpus &= place->attachment.gpu >= 0;
    cluster->reduces_in_switch &= place->attachment.reduces_in_switch != 0;
}

weft_status_t weft_cluster_build(const struct weft_place *places, int nranks, bool in_rank_order,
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
                                     .ranks = calloc((size_t)nranks, sizeof *cluster->ranks)};
    for (int rank = 0; rank < nranks && cluster->ranks; rank++) {
        cluster->ranks[rank].numa = places[rank].numa;
        take_the_least(&places[rank], cluster);
    }
    if (cluster->ranks && number_nodes(places, cluster) && keep_attachments(places, cluster) &&
        find_crowding(places, false, cluster) && find_crowding(places, true, cluster) &&
        weft_lay_out(places, in_rank_order, cluster))
        return WEFT_OK;
    weft_cluster_free(cluster);
    return weft_fail_memory("the map of the cluster");
}

void weft_cluster_free(struct weft_cluster *cluster) {
    weft_layout_free(&cluster->layout);
    free(cluster->attachments);
    free(cluster->ranks);
    *cluster = (struct weft_cluster){0};
}
