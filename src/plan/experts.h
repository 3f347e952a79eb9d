/* The ways of tokens to their experts and back.
 *
 * A dispatch is an all-gather, and a combine a reduce-scatter, whose messages leave out the tokens that have
 * no business at the other end. So each of their steps moves one rank's block, along a tree from that rank.
 */
#ifndef WEFT_PLAN_EXPERTS_H
#define WEFT_PLAN_EXPERTS_H

#include "plan/plan.h"

/* In deterministic mode tokens go straight to each rank, so that sums do not depend on placement. */
const struct weft_algorithm *weft_expert_algorithm(const struct weft_cluster *cluster, bool deterministic,
                                                   bool combines);

/* The same trees as one rank sees them. *ways has an entry for each rank, and is to be freed. */
weft_status_t weft_plan_ways(const struct weft_cluster *cluster, bool deterministic, int rank,
                             struct weft_way **ways);

#endif
