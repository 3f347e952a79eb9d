#ifndef WEFT_PLAN_MODEL_BOUND_H
#define WEFT_PLAN_MODEL_BOUND_H

#include "plan/plan.h"

/* The microseconds that no algorithm can beat: what must enter or leave each domain, and each GPU, at the
 * full rate of all of its wires. */
double weft_wire_bound(const struct weft_cluster *cluster, const struct weft_question *question);

#endif
