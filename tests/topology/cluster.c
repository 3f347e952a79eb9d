/* Places, and the cluster that is built from them. */
#include "topology/topology.h"

#include "support/unit.h"

#include <sched.h>

static struct weft_place place(uint64_t machine, uint64_t node, uint64_t cpus) {
    return (struct weft_place){machine, node, {cpus}, .l2_bytes = machine * MIB, .l3_bytes = 32 * MIB};
}

static void nodes_are_numbered_by_their_lowest_rank(void **state) {
    (void)state;
    struct weft_place places[] = {place(2, 90, 1), place(1, 7, 1), place(2, 90, 2), place(1, 8, 2),
                                  place(2, 90, 4)};
    struct weft_cluster cluster;
    assert_ok(weft_cluster_build(places, 5, false, &cluster));
    assert_int_equal(cluster.nnodes, 3);
    assert_int_equal(cluster.largest_node, 3);
    assert_int_equal(cluster.l2_bytes, MIB);
    for (int rank = 0; rank < 5; rank++) {
        assert_int_equal(cluster.ranks[rank].node, ((int[]){0, 1, 0, 2, 0})[rank]);
        assert_int_equal(cluster.ranks[rank].local_rank, ((int[]){0, 0, 1, 0, 2})[rank]);
        assert_false(cluster.ranks[rank].crowded);
    }
    weft_cluster_free(&cluster);
}

static void too_few_cpus_or_too_little_quota_is_crowded(void **state) {
    (void)state;
    struct weft_place places[] = {place(1, 1, 1), place(1, 2, 1), place(2, 3, 255), place(2, 3, 255),
                                  place(3, 4, 1)};
    places[2].cpu_quota = places[3].cpu_quota = 1;
    struct weft_cluster cluster;
    assert_ok(weft_cluster_build(places, 5, false, &cluster));
    for (int rank = 0; rank < 5; rank++) assert_int_equal(cluster.ranks[rank].crowded, rank < 4);
    assert_true(cluster.ranks_per_cpu == 2);
    weft_cluster_free(&cluster);
}

static void this_machine_is_described(void **state) {
    (void)state;
    struct weft_place first, second;
    cpu_set_t cpus;
    assert_ok(weft_place_detect(&(struct weft_settings){.hostid = "a"}, "127.0.0.1", &first));
    assert_ok(weft_place_detect(&(struct weft_settings){.hostid = "b"}, "127.0.0.1", &second));
    assert_int_equal(first.machine, second.machine);
    assert_int_not_equal(first.node, second.node);
    assert_in_range(first.l2_bytes, 16 * KIB, 1024 * MIB);
    assert_int_equal(sched_getaffinity(0, sizeof cpus, &cpus), 0);
    assert_memory_equal(first.cpus, &cpus, sizeof first.cpus);
}

int main(void) {
    const struct CMUnitTest tests[] = {cmocka_unit_test(nodes_are_numbered_by_their_lowest_rank),
                                       cmocka_unit_test(too_few_cpus_or_too_little_quota_is_crowded),
                                       cmocka_unit_test(this_machine_is_described)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
