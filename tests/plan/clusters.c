#include "plan/clusters.h"

#include "support/unit.h"

#include <stdio.h>
#include <stdlib.h>

static struct weft_place place_on(int node, int gpu) {
    struct weft_place place = {(uint64_t)node, (uint64_t)node, .l2_bytes = MIB, .l3_bytes = 32 * MIB,
                               .attachment = {.gpu = -1, .rail_rate = 12}};
    if (gpu >= 0)
        place.attachment =
            (struct weft_attachment){gpu, true, 450, .rail = gpu, .rail_rate = 50, .rail_latency = 5};
    return place;
}

static struct weft_cluster build_from(struct weft_place *places, int nranks, bool in_rank_order) {
    struct weft_cluster cluster;
    assert_ok(weft_cluster_build(places, nranks, in_rank_order, &cluster));
    free(places);
    return cluster;
}

struct weft_cluster grid_cluster(int nnodes, int each, bool on_gpus) {
    struct weft_place *places = allocate((size_t)nnodes * (size_t)each * sizeof *places);
    for (int rank = 0; rank < nnodes * each; rank++)
        places[rank] = place_on(rank / each, on_gpus ? rank % each : -1);
    return build_from(places, nnodes * each, false);
}

struct weft_cluster lettered_cluster(const char *letters, bool in_rank_order) {
    struct weft_place *places = allocate(strlen(letters) * sizeof *places);
    for (size_t rank = 0; letters[rank]; rank++) places[rank] = place_on(letters[rank], -1);
    return build_from(places, (int)strlen(letters), in_rank_order);
}

int random_places(uint64_t seed, int most_ranks, struct weft_place *places) {
    uint64_t state = derive(seed, 0);
    int nranks = 2 + draw_below(&state, (size_t)most_ranks - 1),
        nnodes = 1 + draw_below(&state, (size_t)nranks / 2 + 1);
    size_t levels = (size_t)draw_below(&state, 4);
    for (int rank = 0; rank < nranks; rank++) {
        int node = draw_below(&state, (size_t)nnodes), gpu = 0;
        for (int other = 0; other < rank; other++) gpu += places[other].node == (uint64_t)node;
        places[rank] = place_on(node, gpu);
        char path[16] = "";
        uint64_t switches = derive(seed, 1 + (uint64_t)node);
        for (size_t level = 0; level < levels; level++)
            snprintf(path + 2 * level, 3, "%c/", 'a' + draw_below(&switches, 3));
        weft_place_locate(&places[rank], path);
    }
    return nranks;
}

struct weft_cluster random_cluster(uint64_t seed, int most_ranks, bool in_rank_order) {
    struct weft_place *places = allocate((size_t)most_ranks * sizeof *places);
    return build_from(places, random_places(seed, most_ranks, places), in_rank_order);
}

struct weft_cluster built_in_cluster(const char *machine, int nnodes) {
    struct weft_machine graph;
    struct weft_cluster cluster;
    assert_ok(weft_machine_recall(machine, &graph));
    assert_ok(weft_cluster_imagine(&graph, nnodes, &cluster));
    weft_machine_free(&graph);
    return cluster;
}

struct weft_planner *planner_for(const struct weft_cluster *cluster, const struct weft_settings *settings) {
    static const struct weft_settings none;
    struct weft_planner *planner = NULL;
    assert_ok(weft_planner_create(settings ? settings : &none, &planner));
    assert_ok(weft_planner_load_tuning(planner, settings ? settings : &none, NULL));
    assert_ok(weft_planner_survey(planner, cluster));
    return planner;
}
