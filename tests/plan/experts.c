/* The schedules of dispatch and combine, and the ways that filter them. */
#include "plan/experts.h"
#include "plan/registry.h"
#include "plan/verifier/verifier.h"

#include "plan/clusters.h"
#include "support/unit.h"

#include <stdlib.h>

enum { MOST_RANKS = 40 };

static struct weft_schedule schedules[MOST_RANKS];
static struct weft_way *ways[MOST_RANKS];

static bool passes_on(int rank, int source, int peer) {
    const struct weft_schedule *schedule = &schedules[rank];
    for (const struct weft_step *step = schedule->steps; step < schedule->steps + schedule->nsteps; step++) {
        if (weft_block_of(schedule, &step->blocks, 0, 0) != source) continue;
        for (const struct weft_operand *to = step->destinations;
             to < step->destinations + step->ndestinations; to++)
            for (int i = 0; to->kind == WEFT_PEERS && i < to->set.count; i++)
                if (weft_peer_of(schedule, &to->set, i, 0) == peer) return true;
    }
    return false;
}

/* A token that follows the ways reaches its expert, and by the dispatch's messages. */
static void follow(int source, int owner) {
    int next = ways[source][owner].next;
    assert_true(passes_on(source, source, next));
    if (next == owner) return;
    assert_true(ways[next][source].is_served && ways[next][owner].is_near);
    assert_true(ways[next][owner].next == owner && passes_on(next, source, owner));
}

/* A schedule that is right with every message is right with fewer, and then waits for less. */
static void verify(struct weft_cluster cluster, bool deterministic) {
    for (int combines = 1; combines >= 0; combines--) {
        const struct weft_algorithm *algorithm = weft_expert_algorithm(&cluster, deterministic, combines);
        for (int rank = 0; rank < cluster.nranks; rank++) {
            weft_schedule_free(&schedules[rank]);
            assert_ok(weft_schedule_build(algorithm, &cluster, rank, 0, &schedules[rank]));
        }
        assert_ok(weft_verify(schedules, algorithm->collective, 0, false));
    }
    for (int rank = 0; rank < cluster.nranks; rank++)
        assert_ok(weft_plan_ways(&cluster, deterministic, rank, &ways[rank]));
    for (int source = 0; source < cluster.nranks; source++)
        for (int owner = 0; owner < cluster.nranks; owner++)
            if (owner != source) follow(source, owner);
    for (int rank = 0; rank < cluster.nranks; rank++) free(ways[rank]), weft_schedule_free(&schedules[rank]);
    weft_cluster_free(&cluster);
}

static void they_are_right_on_even_nodes(void **state) {
    (void)state;
    for (int nnodes = 1; nnodes <= 5; nnodes++)
        for (int each = 1; each <= 8; each++) verify(grid_cluster(nnodes, each, true), false);
}

static void they_are_right_on_random_clusters(void **state) {
    (void)state;
    for (uint64_t seed = 0; seed < 60; seed++)
        verify(random_cluster(seed, MOST_RANKS, seed % 4 == 0), seed % 4 == 0);
}

int main(void) {
    const struct CMUnitTest tests[] = {cmocka_unit_test(they_are_right_on_even_nodes),
                                       cmocka_unit_test(they_are_right_on_random_clusters)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
