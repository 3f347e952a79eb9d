/* The planner: pure functions of what all ranks agree on. It touches no socket and no device. */
#ifndef WEFT_PLAN_PLAN_H
#define WEFT_PLAN_PLAN_H

#include "plan/schedule.h"
#include "topology/topology.h"

struct weft_algorithm;
struct weft_planner;

/* Parses WEFT_ALGO or NCCL_ALGO; a bad rule is WEFT_INVALID_ARGUMENT. */
weft_status_t weft_planner_create(const struct weft_settings *settings, struct weft_planner **planner);
void weft_planner_destroy(struct weft_planner *planner); /* accepts NULL */

/* Checks those settings alone, and WEFT_TUNING_FILE. */
weft_status_t weft_planner_check_settings(const struct weft_settings *settings);

/* Reads WEFT_TUNING_FILE, if it is set. A `parent` that is not NULL gives its table instead, since the file
 * may have changed. */
weft_status_t weft_planner_load_tuning(struct weft_planner *planner, const struct weft_settings *settings,
                                       const struct weft_planner *parent);

/* Once, before any of the calls below. The cluster must outlive the planner. In deterministic mode, a rule
 * that would break its order there is WEFT_INVALID_ARGUMENT. */
weft_status_t weft_planner_survey(struct weft_planner *planner, const struct weft_cluster *cluster);

/* Of the tuning table's entries for this cluster, which all ranks must share. 0 if there are none. */
uint64_t weft_planner_tuning_hash(const struct weft_planner *planner);

struct weft_question {
    enum weft_collective collective;
    size_t bytes; /* of the larger buffer, as nccl-tests counts; 0 for barrier and uneven all-to-all */
    size_t element_bytes, partial_bytes; /* equal if nothing is reduced */
    bool switch_can_reduce;              /* with this type and operator */
};

struct weft_choice {
    const struct weft_algorithm *algorithm;
    size_t message_bytes; /* the pipeline's grain: slices are cut so that no message is longer */
    int copies; /* of the schedule's lanes, which take the slices in turn on channels of their own */
    double predicted_us;
    int rounds;             /* of messages that follow one from another */
    const char *bottleneck; /* the kind of link that is occupied longest, */
    double bottleneck_us;   /* and for how long */
    const char *reason;     /* "cost", or the setting that asked for it; NULL for a mere candidate */
};

/* There is always an answer, though if memory ran out it is an algorithm whose schedule fails to build. The
 * planner remembers its simulations, so one thread at a time may ask. */
struct weft_choice weft_planner_choose(struct weft_planner *planner, const struct weft_question *question);

/* Prices every algorithm that can run, in the registry's order, and returns their number. `candidates` has
 * room for WEFT_MOST_ALGORITHMS. */
int weft_planner_candidates(struct weft_planner *planner, const struct weft_question *question,
                            struct weft_choice *candidates);

const char *weft_algorithm_name(const struct weft_algorithm *algorithm);

/* The algorithm fits the cluster, which must outlive the schedule. `root` is 0 for a collective that has
 * none. */
weft_status_t weft_schedule_build(const struct weft_algorithm *algorithm, const struct weft_cluster *cluster,
                                  int rank, int root, struct weft_schedule *schedule);
void weft_schedule_free(struct weft_schedule *schedule); /* accepts a zeroed one */

#endif
