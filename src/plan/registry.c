#include "plan/registry.h"

/* Of two that cost the same, the earlier is chosen. */
#define ALGORITHMS(X)        \
    X(all_reduce_one_shot)   \
    X(all_reduce_two_shot)   \
    X(all_reduce_doubling)   \
    X(all_reduce_halving)    \
    X(all_reduce_ring)       \
    X(all_reduce_tree)       \
    X(reduce_scatter_direct) \
    X(reduce_scatter_ring)   \
    X(all_gather_direct)     \
    X(all_gather_ring)       \
    X(broadcast_direct)      \
    X(broadcast_ring)        \
    X(broadcast_tree)        \
    X(reduce_direct)         \
    X(reduce_ring)           \
    X(reduce_tree)           \
    X(gather_direct)         \
    X(scatter_direct)        \
    X(all_to_all_direct)     \
    X(all_to_all_ring)       \
    X(all_to_all_tree)       \
    X(all_to_all_v_direct)   \
    X(all_to_all_v_ring)     \
    X(barrier_direct)        \
    X(barrier_tree)

#define DECLARE(name) extern const struct weft_algorithm weft_##name;
#define LIST(name) &weft_##name,

ALGORITHMS(DECLARE)

const struct weft_algorithm *const weft_algorithms[] = {ALGORITHMS(LIST) NULL};
