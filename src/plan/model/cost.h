/* The cost model: what an algorithm is predicted to take on a cluster, and how to cut its pipeline. */
#ifndef WEFT_PLAN_MODEL_COST_H
#define WEFT_PLAN_MODEL_COST_H

#include "plan/model/survey.h"
#include "plan/plan.h"

/* The algorithm fits the surveyed cluster. Where `wanted` has a grain or copies, they are kept. */
struct weft_choice weft_price(const struct weft_survey *survey, const struct weft_question *question,
                              struct weft_choice wanted);

#endif
