#include "cli/doctor/matrix.h"

#include <stdlib.h>
#include <string.h>

enum { TRIES_IF_SLOW = 3, TRIES_IF_DEAD = 2, PAIRS_AS_PROOF = 3, LATENCY_FACTOR = 4 };

/* An odd number of nodes stand in a circle, and meet if their numbers add up to the round's. The one that
 * would meet itself gets the last node, if their number is even. */
int weft_partner(int nnodes, int round, int node) {
    int circle = weft_count_rounds(nnodes);
    if (circle == 0) return node;
    if (node == circle) return (round % 2 == 0 ? round : round + circle) / 2;
    int partner = (round + circle - node) % circle;
    return partner == node && circle < nnodes ? circle : partner;
}

static size_t count_pairs(int nnodes) {
    return (size_t)nnodes * (size_t)(nnodes - 1) / 2;
}

weft_status_t weft_matrix_create(struct weft_matrix *matrix, int nnodes, struct weft_limits limits) {
    *matrix =
        (struct weft_matrix){nnodes, limits, .pairs = calloc(count_pairs(nnodes) + 1, sizeof *matrix->pairs),
                             .is_lost = calloc((size_t)nnodes, sizeof *matrix->is_lost)};
    if (matrix->pairs && matrix->is_lost) return WEFT_OK;
    weft_matrix_free(matrix);
    return weft_fail_memory("all pairs of nodes");
}

void weft_matrix_free(struct weft_matrix *matrix) {
    for (size_t i = 0; matrix->pairs && i < count_pairs(matrix->nnodes); i++) free(matrix->pairs[i].cause);
    free(matrix->pairs);
    free(matrix->is_lost);
    *matrix = (struct weft_matrix){0};
}

struct weft_node_pair *weft_pair_of(const struct weft_matrix *matrix, int a, int b) {
    return a < b ? &matrix->pairs[count_pairs(b) + (size_t)a] : &matrix->pairs[count_pairs(a) + (size_t)b];
}

void weft_matrix_add(struct weft_matrix *matrix, int a, int b, double there, double back, double latency) {
    struct weft_node_pair *pair = weft_pair_of(matrix, a, b);
    pair->tries++;
    if (there > pair->rates[a > b]) pair->rates[a > b] = (float)there;
    if (back > pair->rates[b > a]) pair->rates[b > a] = (float)back;
    if (pair->latency == 0 || latency < pair->latency) pair->latency = (float)latency;
}

void weft_matrix_add_failure(struct weft_matrix *matrix, int a, int b, const char *cause) {
    struct weft_node_pair *pair = weft_pair_of(matrix, a, b);
    pair->tries++;
    if (!pair->cause) pair->cause = strdup(cause);
}

static int compare_floats(const void *a, const void *b) {
    return (*(const float *)a > *(const float *)b) - (*(const float *)a < *(const float *)b);
}

weft_status_t weft_matrix_take_stock(struct weft_matrix *matrix) {
    size_t npairs = count_pairs(matrix->nnodes), count = 0;
    float *rates = calloc(3 * npairs + 1, sizeof *rates);
    if (!rates) return weft_fail_memory("all pairs of nodes");
    float *latencies = rates + 2 * npairs;
    for (const struct weft_node_pair *pair = matrix->pairs; pair < matrix->pairs + npairs; pair++) {
        if (pair->rates[0] == 0) continue;
        memcpy(rates + 2 * count, pair->rates, sizeof pair->rates);
        latencies[count++] = pair->latency;
    }
    qsort(rates, 2 * count, sizeof *rates, compare_floats);
    qsort(latencies, count, sizeof *latencies, compare_floats);
    matrix->typical_rate = count ? rates[2 * count - 1 - (2 * count - 1) / 4] : 0;
    matrix->typical_latency = count ? latencies[(count - 1) / 4] : 0;
    free(rates);
    return WEFT_OK;
}

enum weft_flaw weft_flaw_of(const struct weft_matrix *matrix, int a, int b) {
    const struct weft_node_pair *pair = weft_pair_of(matrix, a, b);
    const struct weft_limits *limits = &matrix->limits;
    double rate = pair->rates[pair->rates[1] < pair->rates[0]];
    if (pair->tries == 0 || matrix->is_lost[a] || matrix->is_lost[b]) return WEFT_NO_FLAW;
    if (rate == 0) return WEFT_DEAD;
    if (rate < limits->least_share * matrix->typical_rate || rate < limits->least_rate) return WEFT_SLOW;
    bool lags = pair->latency > LATENCY_FACTOR * matrix->typical_latency + limits->latency_slack;
    return lags ? WEFT_LAGGING : WEFT_NO_FLAW;
}

static bool has_worked(const struct weft_matrix *matrix, int node) {
    for (int peer = 0; peer < matrix->nnodes; peer++)
        if (peer != node && weft_rate(matrix, node, peer) > 0) return true;
    return false;
}

/* It has only ever failed, and with peers that work. */
static bool is_hopeless(const struct weft_matrix *matrix, int node) {
    if (has_worked(matrix, node)) return false;
    int proofs = 0;
    for (int peer = 0; peer < matrix->nnodes && proofs < PAIRS_AS_PROOF; peer++)
        proofs += peer != node && weft_flaw_of(matrix, node, peer) == WEFT_DEAD && has_worked(matrix, peer);
    return proofs == PAIRS_AS_PROOF;
}

static bool is_confirmed(const struct weft_matrix *matrix, int a, int b) {
    return weft_pair_of(matrix, a, b)->tries >=
           (weft_flaw_of(matrix, a, b) == WEFT_DEAD ? TRIES_IF_DEAD : TRIES_IF_SLOW);
}

/* Most of its pairs have this flaw, and several of those have been confirmed. */
static bool is_convicted(const struct weft_matrix *matrix, int node, enum weft_flaw flaw) {
    int tried = 0, flawed = 0, confirmed = 0;
    for (int peer = 0; peer < matrix->nnodes; peer++) {
        if (peer == node || matrix->is_lost[peer] || weft_pair_of(matrix, node, peer)->tries == 0) continue;
        tried++;
        if (weft_flaw_of(matrix, node, peer) != flaw) continue;
        flawed++;
        confirmed += is_confirmed(matrix, node, peer);
    }
    return 2 * flawed > tried && confirmed >= PAIRS_AS_PROOF;
}

bool weft_needs_try(const struct weft_matrix *matrix, int a, int b) {
    if (a == b || matrix->is_lost[a] || matrix->is_lost[b]) return false;
    if (weft_pair_of(matrix, a, b)->tries == 0) return !is_hopeless(matrix, a) && !is_hopeless(matrix, b);
    enum weft_flaw flaw = weft_flaw_of(matrix, a, b);
    return flaw != WEFT_NO_FLAW && !is_confirmed(matrix, a, b) && !is_convicted(matrix, a, flaw) &&
           !is_convicted(matrix, b, flaw);
}
