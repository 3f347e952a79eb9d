/* The planner: pure functions of what all ranks agree on. It touches no socket and no device. */
#ifndef WEFT_PLAN_PLAN_H
#define WEFT_PLAN_PLAN_H

#include "plan/schedule.h"
#include "topology/topology.h"

struct weft_algorithm;
struct weft_planner;

/* Parses WEFT_ALGO or NCCL_ALGO; a bad rule is WEFT_INVALID_ARGUMENT. The cluster must outlive the planner.
 */
weft_status_t weft_planner_create(const struct weft_cluster *cluster, const struct weft_settings *settings,
                                  struct weft_planner **planner);
void weft_planner_destroy(struct weft_planner *planner); /* accepts NULL */

/* Checks those settings alone, as weft_planner_create() would. */
weft_status_t weft_planner_check_settings(const struct weft_settings *settings);

struct weft_question {
    enum weft_collective collective;
    size_t bytes; /* of the larger buffer, as nccl-tests counts; 0 for barrier and uneven all-to-all */
    size_t element_bytes, partial_bytes; /* equal if nothing is reduced */
};

struct weft_choice {
    const struct weft_algorithm *algorithm;
    size_t message_bytes; /* the pipeline's grain: slices are cut so that no message is longer */
    int copies; /* of the schedule's lanes, which take the slices in turn on channels of their own */
    double predicted_us;
};

/* There is always an answer. */
struct weft_choice weft_planner_choose(const struct weft_planner *planner,
                                       const struct weft_question *question);

const char *weft_algorithm_name(const struct weft_algorithm *algorithm);

/* `root` is 0 for a collective that has none. */
weft_status_t weft_schedule_build(const struct weft_algorithm *algorithm, int nranks, int rank, int root,
                                  struct weft_schedule *schedule);
void weft_schedule_free(struct weft_schedule *schedule); /* accepts a zeroed one */

#endif
