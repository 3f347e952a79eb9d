/* From each rank's place to the cluster. Sorting brings together the ranks that share something. */
#include "topology/topology.h"

#include <stdlib.h>

/* A rank, under a major and a minor key. */
struct entry {
    uint64_t keys[2];
    int rank;
};

enum depth { BY_MAJOR_KEY = 1, BY_BOTH_KEYS = 2 };

static int compare_keys(const struct entry *a, const struct entry *b, enum depth depth) {
    for (int i = 0; i < (int)depth; i++)
        if (a->keys[i] != b->keys[i]) return a->keys[i] < b->keys[i] ? -1 : 1;
    return 0;
}

static int compare_entries(const void *left, const void *right) {
    const struct entry *a = left;
    const struct entry *b = right;
    int order = compare_keys(a, b, BY_BOTH_KEYS);
    return order != 0 ? order : a->rank - b->rank;
}

/* How many of the `count` sorted entries from `first` have its keys. */
static int run_length(const struct entry *first, int count, enum depth depth) {
    int length = 1;
    while (length < count && compare_keys(first, first + length, depth) == 0) length++;
    return length;
}

static void number_nodes(const struct weft_place *places, struct entry *entries,
                         struct weft_cluster *cluster) {
    struct weft_rank_place *ranks = cluster->ranks;
    int nranks = cluster->nranks;
    for (int rank = 0; rank < nranks; rank++) entries[rank] = (struct entry){{places[rank].node}, rank};
    qsort(entries, (size_t)nranks, sizeof *entries, compare_entries);

    /* A node is first named by its lowest rank, and then numbered in that order. */
    for (int first = 0, length = 0; first < nranks; first += length) {
        length = run_length(entries + first, nranks - first, BY_MAJOR_KEY);
        if (length > cluster->largest_node) cluster->largest_node = length;
        for (int i = 0; i < length; i++) {
            ranks[entries[first + i].rank].node = entries[first].rank;
            ranks[entries[first + i].rank].local_rank = i;
        }
    }
    for (int rank = 0; rank < nranks; rank++)
        ranks[rank].node = ranks[rank].local_rank == 0 ? cluster->nnodes++ : ranks[ranks[rank].node].node;
}

static int count_cpus(const struct weft_place *places, const struct entry *entries, int count) {
    uint64_t any[WEFT_CPU_MASK_WORDS] = {0};
    for (int i = 0; i < count; i++)
        for (int word = 0; word < WEFT_CPU_MASK_WORDS; word++)
            any[word] |= places[entries[i].rank].cpus[word];
    int cpus = 0;
    for (int word = 0; word < WEFT_CPU_MASK_WORDS; word++) cpus += __builtin_popcountll(any[word]);
    return cpus;
}

/* These ranks have `cpus` between them; 0 is no known limit. */
static void share_cpus(const struct entry *entries, int count, int cpus, struct weft_cluster *cluster) {
    if (cpus <= 0 || count <= cpus) return;
    for (int i = 0; i < count; i++) cluster->ranks[entries[i].rank].crowded = true;
    double ranks_per_cpu = (double)count / cpus;
    if (ranks_per_cpu > cluster->ranks_per_cpu) cluster->ranks_per_cpu = ranks_per_cpu;
}

static void find_crowding(const struct weft_place *places, struct entry *entries,
                          struct weft_cluster *cluster) {
    int nranks = cluster->nranks;
    for (int rank = 0; rank < nranks; rank++)
        entries[rank] = (struct entry){{places[rank].machine, places[rank].quota_group}, rank};
    qsort(entries, (size_t)nranks, sizeof *entries, compare_entries);

    for (int first = 0, length = 0; first < nranks; first += length) {
        length = run_length(entries + first, nranks - first, BY_MAJOR_KEY);
        share_cpus(entries + first, length, count_cpus(places, entries + first, length), cluster);
    }
    for (int first = 0, length = 0; first < nranks; first += length) {
        length = run_length(entries + first, nranks - first, BY_BOTH_KEYS);
        share_cpus(entries + first, length, places[entries[first].rank].cpu_quota, cluster);
    }
}

weft_status_t weft_cluster_build(const struct weft_place *places, int nranks, struct weft_cluster *cluster) {
    *cluster = (struct weft_cluster){0};
    if (nranks < 1 || nranks > WEFT_MAX_RANKS)
        return weft_fail(WEFT_INVALID_ARGUMENT, "a cluster has 1 to %d ranks, not %d", WEFT_MAX_RANKS,
                         nranks);
    struct weft_rank_place *ranks = calloc((size_t)nranks, sizeof *ranks);
    struct entry *entries = calloc((size_t)nranks, sizeof *entries);
    if (!ranks || !entries) {
        free(ranks);
        free(entries);
        return weft_fail_memory("the map of the cluster");
    }

    *cluster = (struct weft_cluster){
        .nranks = nranks, .ranks_per_cpu = 1, .l2_bytes = SIZE_MAX, .l3_bytes = SIZE_MAX, .ranks = ranks};
    for (int rank = 0; rank < nranks; rank++) {
        ranks[rank].numa = places[rank].numa;
        if (places[rank].l2_bytes < cluster->l2_bytes) cluster->l2_bytes = places[rank].l2_bytes;
        if (places[rank].l3_bytes < cluster->l3_bytes) cluster->l3_bytes = places[rank].l3_bytes;
    }
    number_nodes(places, entries, cluster);
    find_crowding(places, entries, cluster);
    free(entries);
    return WEFT_OK;
}

void weft_cluster_free(struct weft_cluster *cluster) {
    free(cluster->ranks);
    *cluster = (struct weft_cluster){0};
}
