/* On a small cluster of GPUs, short simulations correct the prices of the algorithms that come close. Effort
 * is counted in messages and never in time, so all ranks get the same prices. */
#ifndef WEFT_PLAN_MODEL_TRIALS_H
#define WEFT_PLAN_MODEL_TRIALS_H

#include "base/index.h"
#include "plan/model/survey.h"
#include "plan/plan.h"

/* What trials have found, for each class of sizes. It starts zeroed. */
struct weft_trials {
    struct weft_index classes;
    int capacity;
    struct weft_trial_outcome **findings; /* by the class's number, and then by candidate */
};

/* Fills in choices that have an algorithm, and perhaps a grain and copies. Questions that differ only in
 * their bytes must come with the same choices. It fails only for want of memory. */
weft_status_t weft_price_candidates(struct weft_trials *trials, const struct weft_survey *survey,
                                    const struct weft_question *question, struct weft_choice *choices,
                                    int count);

void weft_trials_free(struct weft_trials *trials);

#endif
