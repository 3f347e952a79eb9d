/* Clusters to plan for. Each is to be freed. */
#ifndef TESTS_PLAN_CLUSTERS_H
#define TESTS_PLAN_CLUSTERS_H

#include "plan/plan.h"

/* Node by node, of host ranks or of GPUs on a switch that reduces. */
struct weft_cluster grid_cluster(int nnodes, int each, bool on_gpus);

/* A letter for each host rank, which names its node: "abab". */
struct weft_cluster lettered_cluster(const char *letters, bool in_rank_order);

/* GPUs in any order, on nodes of any sizes, under up to three levels of switches. */
struct weft_cluster random_cluster(uint64_t seed, int most_ranks, bool in_rank_order);
int random_places(uint64_t seed, int most_ranks, struct weft_place *places);

struct weft_cluster built_in_cluster(const char *machine, int nnodes);

/* `settings` may be NULL. */
struct weft_planner *planner_for(const struct weft_cluster *cluster, const struct weft_settings *settings);

#endif
