/* A rank sends its tokens to its own domain's ranks, and to one head in each other domain, which passes them
 * on to the rest there. That head is in the sender's column, and so on its rail, if all domains have one.
 *
 * Every rank takes its steps in one order of stages, in which a message is sent before it is awaited. A
 * combine takes the same steps backwards. */
#include "plan/experts.h"

#include "plan/registry.h"

#include <stdlib.h>

/* The places as a grid. Without relays, all are one domain. */
struct terrain {
    struct weft_builder *builder;
    const struct weft_layout *layout; /* NULL without relays */
    int ndomains, stride, heads;
    int domain, column; /* this rank's */
};

static int size_of(const struct terrain *terrain, int domain) {
    return terrain->layout ? weft_domain_size(terrain->layout, domain) : terrain->stride;
}

static bool combines(const struct weft_builder *builder) {
    return builder->algorithm->collective == WEFT_REDUCE_SCATTER;
}

/* ---- Steps. `branches` are the peers on the experts' side, and `trunk` is the one on the tokens'. ---- */

struct branches {
    struct weft_set sets[4];
};

static void add_step(struct weft_builder *builder, int source, int trunk, struct branches branches) {
    bool is_own = source == builder->rank;
    struct weft_step step = {.blocks = one(source)};
    if (combines(builder)) {
        step.sources[0] = input(one(source));
        step.destinations[0] = is_own ? output(one(source)) : peers(one(trunk));
        step.result = is_own ? WEFT_FINAL : WEFT_PARTIAL;
    } else {
        step.sources[0] = is_own ? input(one(source)) : peers(one(trunk));
        step.destinations[0] = output(one(source));
    }
    struct weft_operand *others = (combines(builder) ? step.sources : step.destinations) + 1;
    for (size_t i = 0; i < WEFT_LENGTH(branches.sets); i++)
        others[i] = as(combines(builder) ? WEFT_PARTIAL : WEFT_RAW, peers(branches.sets[i]));
    weft_add_step(builder, step);
}

static struct branches own_domain(const struct terrain *terrain) {
    int rank = terrain->builder->rank, column = terrain->column;
    return (struct branches){
        {range(rank + 1, size_of(terrain, terrain->domain) - column - 1), range(rank - column, column)}};
}

static void add_own_tokens(const struct terrain *terrain) {
    struct branches branches = own_domain(terrain);
    int head = terrain->column % terrain->heads, domain = terrain->domain, stride = terrain->stride;
    branches.sets[2] = every((domain + 1) * stride + head, terrain->ndomains - domain - 1, stride);
    branches.sets[3] = every(head, domain, stride);
    add_step(terrain->builder, terrain->builder->rank, -1, branches);
}

/* The tokens of `count` places from `first` on, which as many ranks of this domain hand out. */
static void add_handed_out(const struct terrain *terrain, int first, int count) {
    for (int turn = 1; turn <= count; turn++) {
        int column = weft_wrap(terrain->column - turn, count);
        if (column != terrain->column)
            add_step(terrain->builder, first + column, terrain->domain * terrain->stride + column,
                     (struct branches){0});
    }
}

static void add_far_tokens(const struct terrain *terrain, int domain) {
    for (int done = 0, size = size_of(terrain, domain); done < size; done += terrain->heads) {
        int first = domain * terrain->stride + done,
            count = size - done < terrain->heads ? size - done : terrain->heads;
        if (terrain->column < count)
            add_step(terrain->builder, first + terrain->column, first + terrain->column, own_domain(terrain));
        add_handed_out(terrain, first, count);
    }
}

static void reverse_steps(struct weft_schedule *schedule) {
    for (int early = 0, late = schedule->nsteps - 1; early < late; early++, late--) {
        struct weft_step step = schedule->steps[early];
        schedule->steps[early] = schedule->steps[late];
        schedule->steps[late] = step;
    }
}

static void build_on(struct terrain terrain) {
    struct weft_builder *builder = terrain.builder;
    terrain.domain = builder->rank / terrain.stride;
    terrain.column = builder->rank % terrain.stride;
    add_own_tokens(&terrain);
    add_handed_out(&terrain, terrain.domain * terrain.stride, size_of(&terrain, terrain.domain));
    for (int distance = 1; distance < terrain.ndomains; distance++)
        add_far_tokens(&terrain, weft_wrap(terrain.domain - distance, terrain.ndomains));
    builder->schedule->sends_partials = combines(builder);
    if (combines(builder)) reverse_steps(builder->schedule);
}

static void build_direct(struct weft_builder *builder) {
    build_on((struct terrain){builder, NULL, 1, builder->nranks, .heads = builder->nranks});
}

static void build_relayed(struct weft_builder *builder) {
    const struct weft_layout *layout = &builder->cluster->layout;
    weft_use_grid(builder);
    build_on((struct terrain){builder, layout, layout->ndomains, layout->largest, .heads = layout->smallest});
}

/* ---- The choice ---- */

static const struct weft_algorithm direct[] = {{"direct", WEFT_ALL_GATHER, .build = build_direct},
                                               {"direct", WEFT_REDUCE_SCATTER, .build = build_direct}};

static const struct weft_algorithm relayed[] = {
    {"rail_direct", WEFT_ALL_GATHER, build_relayed, .needs = WEFT_NEEDS_RAILS},
    {"rail_direct", WEFT_REDUCE_SCATTER, build_relayed, .needs = WEFT_NEEDS_RAILS}};

static bool uses_relays(const struct weft_cluster *cluster, bool deterministic) {
    return !deterministic && weft_algorithm_fits(relayed, cluster);
}

const struct weft_algorithm *weft_expert_algorithm(const struct weft_cluster *cluster, bool deterministic,
                                                   bool combines) {
    return &(uses_relays(cluster, deterministic) ? relayed : direct)[combines];
}

static int column_of(const struct weft_cluster *cluster, int rank) {
    return cluster->ranks[rank].position - cluster->layout.starts[cluster->ranks[rank].domain];
}

/* The rank that takes the source's tokens into a domain. */
static int head_for(const struct weft_cluster *cluster, int source, int domain) {
    const struct weft_layout *layout = &cluster->layout;
    return layout->ranks[layout->starts[domain] + column_of(cluster, source) % layout->smallest];
}

weft_status_t weft_plan_ways(const struct weft_cluster *cluster, bool deterministic, int rank,
                             struct weft_way **ways) {
    *ways = calloc((size_t)cluster->nranks, sizeof **ways);
    if (!*ways) return weft_fail_memory("the ways to the experts");
    bool relays = uses_relays(cluster, deterministic);
    for (int other = 0, home = cluster->ranks[rank].domain; other < cluster->nranks; other++) {
        int domain = cluster->ranks[other].domain;
        (*ways)[other] = !relays || domain == home
                             ? (struct weft_way){other, .is_near = true}
                             : (struct weft_way){head_for(cluster, rank, domain),
                                                 .is_served = head_for(cluster, other, home) == rank};
    }
    return WEFT_OK;
}
