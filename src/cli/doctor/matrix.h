/* The links between all pairs of nodes: when each is measured, and which of them stand out. */
#ifndef WEFT_CLI_DOCTOR_MATRIX_H
#define WEFT_CLI_DOCTOR_MATRIX_H

#include "base/status.h"

#include <stdbool.h>
#include <stdint.h>

/* ---- A round-robin tournament, in which each node meets every other once ---- */

static inline int weft_count_rounds(int nnodes) {
    return nnodes < 2 ? 0 : nnodes - 1 + nnodes % 2;
}

/* The node itself, if it sits this round out. */
int weft_partner(int nnodes, int round, int node);

/* ---- Measurements ---- */

/* The best of all tries, since a disturbance only ever slows a link down. */
struct weft_node_pair {
    float rates[2]; /* in Gb/s, from the lower node and from the higher; 0 until a try succeeds */
    float latency;  /* one way, in microseconds */
    int tries;
    char *cause; /* of the first failure, or NULL; the matrix owns it */
};

/* From the best to the worst. */
enum weft_flaw { WEFT_NO_FLAW, WEFT_LAGGING, WEFT_SLOW, WEFT_DEAD };

struct weft_limits {
    double least_share;   /* of the typical rate */
    double least_rate;    /* in Gb/s */
    double latency_slack; /* in microseconds, on top of four times the typical latency */
};

/* Zeroed has no nodes. */
struct weft_matrix {
    int nnodes;
    struct weft_limits limits;
    struct weft_node_pair *pairs;
    bool *is_lost; /* by node; such a node's pairs are neither measured nor judged */

    /* The better quartile, so that it is a sound link's even if most pairs have a bad node. 0 if none works.
     */
    double typical_rate, typical_latency;
};

weft_status_t weft_matrix_create(struct weft_matrix *matrix, int nnodes, struct weft_limits limits);
void weft_matrix_free(struct weft_matrix *matrix);

/* Of two different nodes, in either order. */
struct weft_node_pair *weft_pair_of(const struct weft_matrix *matrix, int a, int b);

static inline double weft_rate(const struct weft_matrix *matrix, int from, int to) {
    return weft_pair_of(matrix, from, to)->rates[from > to];
}

/* One try each. `there` is the rate from `a` to `b`. */
void weft_matrix_add(struct weft_matrix *matrix, int a, int b, double there, double back, double latency);
void weft_matrix_add_failure(struct weft_matrix *matrix, int a, int b, const char *cause);

/* Sets the typical values. Flaws are by the latest of those. */
weft_status_t weft_matrix_take_stock(struct weft_matrix *matrix);

enum weft_flaw weft_flaw_of(const struct weft_matrix *matrix, int a, int b);

/* Whether a pair is yet to be measured, or has a flaw that is yet to be confirmed. Pairs that could only
 * repeat what is known of a bad node are spared, since each would take a round, and a dead one its timeout.
 */
bool weft_needs_try(const struct weft_matrix *matrix, int a, int b);

/* ---- outliers.c ---- */

struct weft_outlier {
    enum weft_flaw flaw;
    int node, peer;    /* the peer is -1 if the whole node is to blame */
    int flawed, tried; /* of a whole node's pairs */
};

/* Calls `tell` for each, the worst flaws first. A node is to blame if it has the flaw with at least two
 * peers, and with most of those that are not to blame themselves. What is left over is the fault of single
 * pairs. */
weft_status_t weft_find_outliers(const struct weft_matrix *matrix,
                                 void (*tell)(void *context, const struct weft_outlier *outlier),
                                 void *context);

#endif
