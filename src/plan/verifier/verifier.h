/* Proves a collective's schedules right by running them on symbols.
 *
 * It runs one slice, in place and out of place, with channels of the least room. That covers any number of
 * slices, because every channel must end empty. It covers any timing, because a lane's results depend only
 * on its messages, and vector clocks show that every two uses of a block are ordered.
 */
#ifndef WEFT_PLAN_VERIFIER_H
#define WEFT_PLAN_VERIFIER_H

#include "base/status.h"
#include "plan/schedule.h"

/* `schedules` has one for each rank. With `ordered`, reductions must follow deterministic mode's order.
 * A wrong schedule is WEFT_INTERNAL_ERROR, with a message that says where and how. */
weft_status_t weft_verify(const struct weft_schedule *schedules, enum weft_collective collective, int root,
                          bool ordered);

#endif
