/* The words in which algorithms describe their cost: what one slice does, round by round, on no hardware in
 * particular. */
#ifndef WEFT_PLAN_MODEL_ROUNDS_H
#define WEFT_PLAN_MODEL_ROUNDS_H

#include "base/types.h"
#include "topology/topology.h"

/* Who sends to whom, by position. */
enum weft_pattern {
    WEFT_TO_NEXT,
    WEFT_TO_ALL,
    WEFT_TO_PARTNER, /* the rank that differs in the highest bit of the distance */
    WEFT_TO_SHIFTED, /* the rank that is the distance ahead */
    WEFT_STAR,       /* between one rank and all others */
    WEFT_WITHIN_DOMAIN,
    WEFT_ALONG_RAILS,
};

/* Messages that are sent at once, and that the next round waits for. Shares are of the larger buffer. */
struct weft_round {
    enum weft_pattern pattern;
    int distance;
    enum weft_form form;
    double times, messages; /* how often it comes in a row, and how many each rank sends; 0 is 1 */
    double share;           /* in each message */
    double sidelong;        /* further messages of a one-way round, which use the wire at another time */

    /* The shares of the input that are read, and of the output that have been written, while it lasts. In a
     * hierarchical algorithm those overlap with it. */
    double reads, writes;

    bool one_step;  /* its messages are copies, which one step sends */
    bool one_way;   /* few ranks send, so they share no link */
    bool by_others; /* it is on the longest path, but no work for the busiest rank */
    bool meanwhile; /* the reverse */
};

enum { WEFT_MOST_ROUNDS = 48 };

struct weft_cost {
    /* Given */
    const struct weft_layout *layout;
    int near_hops, far_hops; /* from a tree's root to a deep leaf: within domains, and between them */

    int nrounds;
    struct weft_round *rounds;
    double handled; /* the share that the busiest rank combines, or copies within itself */
    int fan_in;     /* peers whose messages wait at once; 0 is 1 */
    bool streams;   /* no rank waits for the last round of one slice before it starts on the next */
};

static inline void weft_add_round(struct weft_cost *cost, struct weft_round round) {
    if (round.times == 0) round.times = 1;
    if (round.messages == 0) round.messages = 1;
    cost->rounds[cost->nrounds++] = round;
}

#define ROUND(cost, ...) weft_add_round(cost, (struct weft_round){.pattern = __VA_ARGS__})

#endif
