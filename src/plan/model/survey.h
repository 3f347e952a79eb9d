/* What each pattern of traffic costs on one cluster. It is found once, by routing the pattern's messages from
 * a few domains, so that pricing a call takes the same time at any scale. */
#ifndef WEFT_PLAN_MODEL_SURVEY_H
#define WEFT_PLAN_MODEL_SURVEY_H

#include "plan/model/route.h"

/* For one message from each rank that takes part. */
struct weft_toll {
    struct weft_charge busiest[WEFT_LINK_KINDS]; /* of the links of each kind, with all that cross it */
    struct weft_work busiest_rank, mean_rank;
    double burst_bytes; /* a message up to this long passes a token bucket at once, though it drains it */
    struct weft_trip {
        double latency;
        struct weft_charge charge; /* of its slowest link */
    } slowest, mean;               /* of one message by itself */
};

enum weft_heads { WEFT_ALL_HEADS, WEFT_ONE_HEAD, WEFT_HEADS_IN_SWITCH, WEFT_HEAD_CHOICES };

enum { WEFT_DISTANCES = 21 };

struct weft_survey {
    const struct weft_cluster *cluster;
    struct weft_toll to_all, star;
    struct weft_toll to_partner[WEFT_DISTANCES], to_shifted[WEFT_DISTANCES]; /* by the distance's logarithm */

    /* Between the ranks of a domain and its heads, a round is one message for each of the other ranks in the
     * largest domain. */
    struct weft_rail_tolls {
        struct weft_toll to_heads, from_heads, along;
    } rails[WEFT_HEAD_CHOICES];

    int tree_depth; /* over the domains */
};

weft_status_t weft_survey_cluster(const struct weft_cluster *cluster, struct weft_survey *survey);

#endif
