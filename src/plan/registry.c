#include "plan/registry.h"

#include "base/text.h"

#include <string.h>

/* Of two that cost the same, the earlier is chosen. */
#define ALGORITHMS(X)              \
    X(all_reduce_one_shot)         \
    X(all_reduce_two_shot)         \
    X(all_reduce_doubling)         \
    X(all_reduce_halving)          \
    X(all_reduce_ring)             \
    X(all_reduce_tree)             \
    X(all_reduce_butterfly)        \
    X(all_reduce_leader_butterfly) \
    X(all_reduce_rail_ring)        \
    X(all_reduce_rail_tree)        \
    X(all_reduce_rail_halving)     \
    X(all_reduce_rail_doubling)    \
    X(all_reduce_rail_butterfly)   \
    X(all_reduce_rail_two_shot)    \
    X(all_reduce_switch)           \
    X(all_reduce_switch_ring)      \
    X(all_reduce_switch_tree)      \
    X(all_reduce_switch_halving)   \
    X(all_reduce_switch_two_shot)  \
    X(reduce_scatter_direct)       \
    X(reduce_scatter_ring)         \
    X(reduce_scatter_tree)         \
    X(reduce_scatter_rail_ring)    \
    X(reduce_scatter_rail_tree)    \
    X(reduce_scatter_rail_direct)  \
    X(all_gather_direct)           \
    X(all_gather_ring)             \
    X(all_gather_tree)             \
    X(all_gather_rail_ring)        \
    X(all_gather_rail_tree)        \
    X(all_gather_rail_direct)      \
    X(broadcast_direct)            \
    X(broadcast_ring)              \
    X(broadcast_tree)              \
    X(broadcast_rail_ring)         \
    X(broadcast_rail_tree)         \
    X(broadcast_rail_direct)       \
    X(reduce_direct)               \
    X(reduce_ring)                 \
    X(reduce_tree)                 \
    X(reduce_two_shot)             \
    X(reduce_rail_ring)            \
    X(reduce_rail_tree)            \
    X(reduce_rail_direct)          \
    X(gather_direct)               \
    X(scatter_direct)              \
    X(all_to_all_direct)           \
    X(all_to_all_ring)             \
    X(all_to_all_tree)             \
    X(all_to_all_rail_direct)      \
    X(all_to_all_v_direct)         \
    X(all_to_all_v_ring)           \
    X(barrier_direct)              \
    X(barrier_tree)

#define DECLARE(name) extern const struct weft_algorithm weft_##name;
#define LIST(name) &weft_##name,

ALGORITHMS(DECLARE)

const struct weft_algorithm *const weft_algorithms[] = {ALGORITHMS(LIST) NULL};

_Static_assert(WEFT_LENGTH(weft_algorithms) <= WEFT_MOST_ALGORITHMS, "a set of algorithms is one word");

bool weft_spells(const char *typed, const char *name) {
    for (;; typed++, name++) {
        typed += strspn(typed, " \t_-");
        name += strspn(name, "_");
        if (weft_lower(*typed) != *name) return false;
        if (!*name) return true;
    }
}

const struct weft_algorithm *weft_find_algorithm(enum weft_collective collective, const char *typed) {
    const struct weft_algorithm *const *entry = weft_algorithms;
    while (*entry && ((*entry)->collective != collective || !weft_spells(typed, (*entry)->name))) entry++;
    return *entry;
}

weft_status_t weft_find_collective(const char *typed, enum weft_collective *collective) {
    for (*collective = 0; *collective < WEFT_COLLECTIVES; ++*collective)
        if (weft_spells(typed, weft_collective_name(*collective))) return WEFT_OK;
    weft_set_error("\"%.80s\" is not a collective; use one of %s", typed, weft_collective_name(0));
    for (int other = 1; other < WEFT_COLLECTIVES; other++)
        weft_set_error("%s, %s", weft_error_text(), weft_collective_name(other));
    return WEFT_INVALID_ARGUMENT;
}

static bool takes(const struct weft_algorithm *algorithm, int nranks) {
    return !algorithm->most_ranks || nranks <= algorithm->most_ranks;
}

bool weft_algorithm_fits(const struct weft_algorithm *algorithm, const struct weft_cluster *cluster) {
    const struct weft_layout *layout = &cluster->layout;
    if (!takes(algorithm, cluster->nranks) || (algorithm->in_switch && !cluster->reduces_in_switch))
        return false;
    if (algorithm->needs == WEFT_NEEDS_NOTHING) return true;
    return layout->grid && layout->largest > 1 &&
           (layout->ndomains == 1) == (algorithm->needs == WEFT_NEEDS_ONE_DOMAIN) &&
           (!algorithm->across || takes(algorithm->across, layout->ndomains));
}

static bool is_ordered_on(const struct weft_algorithm *flat, int nranks) {
    return nranks <= 2 || (flat->ordered && flat->ordered(nranks));
}

/* Then the domains' sums are one level of the tree of neighbours. The last domain may be short. */
static bool has_domains_of_one_level(const struct weft_layout *layout) {
    int last = layout->ndomains - 1;
    return layout->largest == floor_power_of_two(layout->largest) &&
           layout->starts[last] == last * layout->largest;
}

bool weft_algorithm_is_ordered(const struct weft_algorithm *algorithm, const struct weft_cluster *cluster) {
    if (!algorithm->across) return is_ordered_on(algorithm, cluster->nranks);
    return !algorithm->in_switch && has_domains_of_one_level(&cluster->layout) &&
           is_ordered_on(algorithm->across, cluster->layout.ndomains);
}
