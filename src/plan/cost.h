/* The cost model: what an algorithm is predicted to take on a cluster, and how to cut its pipeline. */
#ifndef WEFT_PLAN_COST_H
#define WEFT_PLAN_COST_H

#include "plan/plan.h"

struct weft_choice weft_price(const struct weft_algorithm *algorithm, const struct weft_cluster *cluster,
                              const struct weft_question *question);

#endif
