/* Rings and trees follow the hardware, whatever the order of the ranks. */
#include "plan/clusters.h"
#include "plan/kin.h"
#include "plan/registry.h"

#include "support/unit.h"

#include <stdlib.h>

enum { MOST_RANKS = 200 };

static struct weft_place places[MOST_RANKS];

/* The first `depth` switches above them are the same. Past the last level, so must the node be. */
static bool together(int a, int b, int depth) {
    if (depth > WEFT_NETWORK_LEVELS) return places[a].node == places[b].node;
    return memcmp(places[a].switches, places[b].switches, (size_t)depth * sizeof *places->switches) == 0;
}

static int count_groups(int nranks, int depth) {
    int groups = 0;
    for (int rank = 0; rank < nranks; rank++) {
        int first = 0;
        while (!together(first, rank, depth)) first++;
        groups += first == rank;
    }
    return groups;
}

/* How many of a broadcast's messages pass from one group to another. */
static int count_crossings(const struct weft_cluster *cluster, const char *name, int root, int depth) {
    int crossings = 0;
    for (int rank = 0; rank < cluster->nranks; rank++) {
        struct weft_schedule schedule;
        assert_ok(
            weft_schedule_build(weft_find_algorithm(WEFT_BROADCAST, name), cluster, rank, root, &schedule));
        for (const struct weft_step *step = schedule.steps; step < schedule.steps + schedule.nsteps; step++)
            if (step->sources->kind == WEFT_PEERS)
                crossings += !together(rank, weft_peer_of(&schedule, &step->sources->set, 0, 0), depth);
        weft_schedule_free(&schedule);
    }
    return crossings;
}

static void rings_and_trees_cross_each_switch_as_little_as_they_can(void **state) {
    (void)state;
    static const int depths[] = {1, 2, 3, WEFT_NETWORK_LEVELS + 1};
    for (uint64_t seed = 0; seed < 100; seed++) {
        struct weft_cluster cluster;
        int nranks = random_places(seed, MOST_RANKS, places), root = (int)seed % nranks;
        assert_ok(weft_cluster_build(places, nranks, false, &cluster));
        for (size_t i = 0; i < LENGTH(depths); i++) {
            int groups = count_groups(nranks, depths[i]);
            assert_int_equal(count_crossings(&cluster, "tree", root, depths[i]), groups - 1);
            assert_in_range(count_crossings(&cluster, "ring", root, depths[i]), groups - 1, groups);
            if (weft_algorithm_fits(weft_find_algorithm(WEFT_BROADCAST, "rail_tree"), &cluster))
                assert_int_equal(count_crossings(&cluster, "rail_tree", root, depths[i]),
                                 (groups - 1) * cluster.layout.smallest);
        }
        weft_cluster_free(&cluster);
    }
}

static void the_two_trees_share_the_work_and_are_shallow(void **state) {
    (void)state;
    for (uint64_t seed = 0; seed < 100; seed++) {
        struct weft_cluster cluster = random_cluster(seed, MOST_RANKS, false);
        int n = cluster.nranks;
        struct weft_tree forward = {n, cluster.layout.gaps, 0, 1},
                         backward = {n, cluster.layout.gaps, n - 1, -1};
        for (int place = 0; place < n; place++) {
            assert_in_range(weft_kin_of(&forward, place).nchildren + weft_kin_of(&backward, place).nchildren,
                            0, 2);
            int depth = 0;
            for (int up = place; up > 0; up = weft_kin_of(&forward, up).parent) depth++;
            assert_in_range(depth, 0, 3 * ceil_log2(n));
        }
        weft_cluster_free(&cluster);
    }
}

static void paths_are_read_as_people_write_them(void **state) {
    (void)state;
    weft_place_locate(&places[0], "spine1/leaf4");
    weft_place_locate(&places[1], " /Spine1, LEAF4/ ");
    weft_place_locate(&places[2], "spine1.leaf5.node7");
    assert_true(together(0, 1, WEFT_NETWORK_LEVELS));
    assert_true(together(0, 2, 1));
    assert_false(together(0, 2, 2));
    weft_place_locate(&places[0], "1/2/3/4/5/6/7/8/9/10");
    weft_place_locate(&places[1], "1/2/3/4/5/6/7/8/9/11");
    assert_true(together(0, 1, WEFT_NETWORK_LEVELS - 1));
    assert_false(together(0, 1, WEFT_NETWORK_LEVELS));
}

static void assert_layout(struct weft_cluster cluster, const int *ranks, int ndomains) {
    assert_memory_equal(cluster.layout.ranks, ranks, (size_t)cluster.nranks * sizeof *ranks);
    assert_int_equal(cluster.layout.ndomains, ndomains);
    weft_cluster_free(&cluster);
}

static void nodes_are_brought_together_except_in_deterministic_mode(void **state) {
    (void)state;
    assert_layout(lettered_cluster("babca", false), (int[]){0, 2, 1, 4, 3}, 3);
    assert_layout(lettered_cluster("baabb", true), (int[]){0, 1, 2, 3, 4}, 3);
}

static void an_nvlink_domain_spans_its_nodes(void **state) {
    (void)state;
    struct weft_cluster cluster = built_in_cluster("p6e-gb200", 20);
    assert_int_equal(cluster.layout.ndomains, 2);
    assert_int_equal(cluster.layout.largest, 72);
    assert_int_equal(cluster.layout.smallest, 8);
    weft_cluster_free(&cluster);
}

/* The cube mesh of a DGX-1: its only ring of double links is not in the GPUs' order. */
static void a_ring_follows_the_widest_nvlinks(void **state) {
    (void)state;
    static const char links[8][9] = {"01122000", "10210200", "12020010", "21200001",
                                     "20000112", "02001021", "00101202", "00012120"};
    memset(places, 0, sizeof places);
    for (int rank = 0; rank < 8; rank++) {
        struct weft_attachment *gpu = &places[rank].attachment;
        *gpu = (struct weft_attachment){.gpu = rank * 3 % 8, .rail_rate = 12};
        for (int peer = 0; peer < 8; peer++)
            gpu->peer_rates[peer] = 25.0F * (float)(links[gpu->gpu][peer] - '0');
    }
    struct weft_cluster cluster;
    assert_ok(weft_cluster_build(places, 8, false, &cluster));
    for (int position = 0; position < 8; position++) {
        int from = cluster.layout.ranks[position], to = cluster.layout.ranks[(position + 1) % 8];
        assert_int_equal(links[places[from].attachment.gpu][places[to].attachment.gpu], '2');
    }
    weft_cluster_free(&cluster);
}

/* Two sockets of two switches of two GPUs, with the ranks dealt out to the sockets in turn. */
static void a_ring_follows_the_pcie_tree(void **state) {
    (void)state;
    memset(places, 0, sizeof places);
    for (int rank = 0; rank < 8; rank++)
        places[rank].attachment =
            (struct weft_attachment){.gpu = rank,
                                     .nuplinks = 3,
                                     .rail_rate = 12,
                                     .uplinks = {{20 + rank, 32}, {10 + rank % 4, 32}, {rank % 2, 40}}};
    struct weft_cluster cluster;
    assert_ok(weft_cluster_build(places, 8, false, &cluster));
    assert_layout(cluster, (int[]){0, 4, 2, 6, 1, 5, 3, 7}, 1);
}

static void a_rank_gets_its_gpus_rails_and_nearest_cpus(void **state) {
    (void)state;
    struct weft_machine machine;
    assert_ok(weft_machine_recall("p4d", &machine));
    for (int i = 0; i < machine.nparts; i++)
        if (machine.parts[i].kind == WEFT_NUMA_NODE)
            machine.parts[i].cpus[0] = UINT64_C(0xff) << 8 * machine.parts[i].numa;
    for (int gpu = 0; gpu < 8; gpu++) {
        places[gpu] = (struct weft_place){.cpus = {0x0ff0}};
        weft_place_attach(&places[gpu], &machine, gpu);
        assert_int_equal(places[gpu].cpus[0], gpu < 4 ? 0x00f0 : 0x0f00);
        assert_int_equal(places[gpu].attachment.rail, gpu / 2);
        assert_int_equal(places[gpu].attachment.uplinks_to_rail, 1);
    }
    weft_machine_free(&machine);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(rings_and_trees_cross_each_switch_as_little_as_they_can),
        cmocka_unit_test(the_two_trees_share_the_work_and_are_shallow),
        cmocka_unit_test(paths_are_read_as_people_write_them),
        cmocka_unit_test(nodes_are_brought_together_except_in_deterministic_mode),
        cmocka_unit_test(an_nvlink_domain_spans_its_nodes),
        cmocka_unit_test(a_ring_follows_the_widest_nvlinks),
        cmocka_unit_test(a_ring_follows_the_pcie_tree),
        cmocka_unit_test(a_rank_gets_its_gpus_rails_and_nearest_cpus)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
