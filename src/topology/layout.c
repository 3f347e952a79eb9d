/* Puts the ranks in a row. Switches, islands and nodes each follow in the order of their lowest ranks, so a
 * job that was launched in a good order keeps it. */
#include "topology/layout.h"

#include "base/hash.h"
#include "base/index.h"

#include <stdlib.h>

enum { ISLAND_KEY = WEFT_NETWORK_LEVELS, NODE_KEY, KEYS, MOST_PADDING = 16 };

struct node {
    int keys[KEYS]; /* its switches, its island and itself */
};

static int compare_nodes(const void *left, const void *right) {
    const struct node *a = left, *b = right;
    for (int i = 0; i < KEYS; i++)
        if (a->keys[i] != b->keys[i]) return a->keys[i] - b->keys[i];
    return 0;
}

/* An island stays together, so all of its nodes count as under the switches of its first. */
static bool describe_nodes(struct weft_places places, const struct weft_cluster *cluster,
                           struct node *nodes) {
    struct weft_index switches = {0};
    int *first_ranks = calloc((size_t)cluster->nranks, sizeof *first_ranks), nislands = 0;
    bool done = first_ranks != NULL;
    for (int rank = 0; rank < cluster->nranks && done; rank++) {
        const struct weft_rank_place *place = &cluster->ranks[rank];
        if (place->island == nislands) first_ranks[nislands++] = rank;
        if (place->local_rank > 0) continue;
        struct node *node = &nodes[place->node];
        *node = (struct node){{[ISLAND_KEY] = place->island, [NODE_KEY] = place->node}};
        const uint32_t *path = places.get(places.context, first_ranks[place->island])->switches;
        uint64_t prefix = 0;
        for (int level = 0; level < WEFT_NETWORK_LEVELS && path[level] && done; level++) {
            prefix = weft_hash(prefix, path[level]);
            done = (node->keys[level] = weft_index_number(&switches, prefix) + 1) > 0;
        }
    }
    weft_index_free(&switches);
    free(first_ranks);
    return done;
}

/* GPUs go in the order of the PCIe tree, and ranks on host memory by NUMA domain. */
static int compare_neighbours(const void *left, const void *right, void *cluster) {
    int a_rank = *(const int *)left, b_rank = *(const int *)right;
    const struct weft_rank_place *ranks = ((const struct weft_cluster *)cluster)->ranks;
    const struct weft_attachment *a = ranks[a_rank].attachment, *b = ranks[b_rank].attachment;
    if (a->gpu < 0 && b->gpu < 0 && ranks[a_rank].numa != ranks[b_rank].numa)
        return ranks[a_rank].numa - ranks[b_rank].numa;
    for (int i = a->nuplinks - 1, j = b->nuplinks - 1; i >= 0 && j >= 0; i--, j--)
        if (a->uplinks[i].part != b->uplinks[j].part) return a->uplinks[i].part - b->uplinks[j].part;
    return a->gpu != b->gpu ? a->gpu - b->gpu : a_rank - b_rank;
}

static bool order_ranks(const struct node *nodes, struct weft_cluster *cluster) {
    int *row = cluster->layout.ranks, *sizes = calloc(2 * (size_t)cluster->nnodes, sizeof *sizes);
    if (!sizes) return false;
    int *starts = sizes + cluster->nnodes;
    for (int rank = 0; rank < cluster->nranks; rank++) sizes[cluster->ranks[rank].node]++;
    for (int i = 0, start = 0; i < cluster->nnodes; start += sizes[nodes[i++].keys[NODE_KEY]])
        starts[nodes[i].keys[NODE_KEY]] = start;
    for (int rank = 0; rank < cluster->nranks; rank++)
        row[starts[cluster->ranks[rank].node] + cluster->ranks[rank].local_rank] = rank;

    struct weft_tour tour = {0};
    for (int node = 0; node < cluster->nnodes; node++) {
        qsort_r(row + starts[node], (size_t)sizes[node], sizeof *row, compare_neighbours, cluster);
        weft_follow_nvlinks(&tour, cluster, row + starts[node], sizes[node]);
    }
    free(sizes);
    return true;
}

static uint8_t gap_between(const struct node *a, const struct node *b) {
    int shared = 0;
    while (shared < WEFT_NETWORK_LEVELS && a->keys[shared] == b->keys[shared]) shared++;
    return (uint8_t)(WEFT_NETWORK_GAP + WEFT_NETWORK_LEVELS - shared);
}

static uint8_t gap_within(const struct weft_rank_place *left, const struct weft_rank_place *right) {
    const struct weft_attachment *a = left->attachment, *b = right->attachment;
    if (a->gpu < 0 || b->gpu < 0) return left->numa != right->numa;
    if (a->switch_rate > 0 || (b->gpu < WEFT_MESH_GPUS && a->peer_rates[b->gpu] > 0)) return 0;
    return (uint8_t)(WEFT_MOST_UPLINKS - weft_count_shared_uplinks(a, b));
}

/* `nodes` are by number. No domain has more than `most` ranks. */
static void find_domains(const struct node *nodes, int most, struct weft_cluster *cluster) {
    struct weft_layout *layout = &cluster->layout;
    layout->ndomains = layout->largest = 0;
    const struct weft_rank_place *before = NULL;
    for (int position = 0; position < cluster->nranks; position++) {
        struct weft_rank_place *place = &cluster->ranks[layout->ranks[position]];
        bool shares_island = before && before->island == place->island;
        if (before)
            layout->gaps[position] = shares_island ? gap_within(before, place)
                                                   : gap_between(&nodes[before->node], &nodes[place->node]);
        if (!shares_island || position - layout->starts[layout->ndomains - 1] == most) {
            layout->domain_gaps[layout->ndomains] = layout->gaps[position];
            layout->starts[layout->ndomains++] = position;
        }
        place->position = position;
        place->domain = layout->ndomains - 1;
        before = place;
    }
    layout->starts[layout->ndomains] = layout->smallest = cluster->nranks;
    for (int domain = 0; domain < layout->ndomains; domain++) {
        int size = weft_domain_size(layout, domain);
        if (size < layout->smallest) layout->smallest = size;
        if (size > layout->largest) layout->largest = size;
    }
}

/* Where each domain is a subtree of deterministic mode's order, as with 4, 2 and 2 ranks, the size to cut
 * them to so that all are on one level of it. Otherwise the largest's. */
static int find_common_level(const struct weft_layout *layout) {
    int level = layout->largest;
    for (int domain = 1; domain < layout->ndomains; domain++) {
        int start = layout->starts[domain], alignment = start & -start,
            before = weft_domain_size(layout, domain - 1);
        if (weft_domain_size(layout, domain) > alignment || (before & (before - 1))) return layout->largest;
        if (before < level) level = before;
    }
    return level > 1 ? level : layout->largest;
}

static bool make_grid(struct weft_layout *layout, int nranks) {
    size_t cells = (size_t)layout->ndomains * (size_t)layout->largest;
    if (cells > MOST_PADDING * (size_t)nranks) return true;
    int *cell = layout->grid = calloc(cells + 1, sizeof *cell);
    for (int domain = 0; cell && domain < layout->ndomains; domain++)
        for (int column = 0; column < layout->largest; column++)
            *cell++ = column < weft_domain_size(layout, domain)
                          ? layout->ranks[layout->starts[domain] + column]
                          : nranks;
    return layout->grid != NULL;
}

bool weft_lay_out(struct weft_places places, bool in_rank_order, struct weft_cluster *cluster) {
    struct weft_layout *layout = &cluster->layout;
    size_t nranks = (size_t)cluster->nranks, nnodes = (size_t)cluster->nnodes;
    *layout = (struct weft_layout){.in_rank_order = in_rank_order,
                                   .ranks = calloc(nranks, sizeof(int)),
                                   .gaps = calloc(nranks, 1),
                                   .starts = calloc(nranks + 1, sizeof(int)),
                                   .domain_gaps = calloc(nranks, 1)};
    struct node *nodes = calloc(2 * nnodes, sizeof *nodes);
    bool done = layout->ranks && layout->gaps && layout->starts && layout->domain_gaps && nodes &&
                describe_nodes(places, cluster, nodes);
    for (int rank = 0; rank < cluster->nranks && done; rank++) layout->ranks[rank] = rank;
    if (done && !in_rank_order) {
        struct node *sorted = nodes + nnodes;
        for (size_t node = 0; node < nnodes; node++) sorted[node] = nodes[node];
        qsort(sorted, nnodes, sizeof *sorted, compare_nodes);
        done = order_ranks(sorted, cluster);
    }
    if (done) find_domains(nodes, cluster->nranks, cluster);
    if (done && in_rank_order) find_domains(nodes, find_common_level(layout), cluster);
    free(nodes);
    return done && make_grid(layout, cluster->nranks);
}

void weft_layout_free(struct weft_layout *layout) {
    free(layout->ranks);
    free(layout->gaps);
    free(layout->starts);
    free(layout->domain_gaps);
    free(layout->grid);
}
