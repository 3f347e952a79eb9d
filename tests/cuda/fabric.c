/* An NVLink domain of several nodes, whose GPUs map each other's memory by fabric handles. */
#include "api/trial.h"
#include "cuda/loans.h"
#include "cuda/nvlink.h"

#include <string.h>

/* Channels through the host are all that takes much pinned memory. */
static bool uses_the_host(weft_comm_t comm) {
    size_t device_bytes = 0, pinned_bytes = 0;
    EXPECT_OK(weft_comm_gpu_memory(comm, &device_bytes, &pinned_bytes));
    return pinned_bytes > 6 * MIB;
}

static void nodes_reach_each_other_directly(struct rank *self) {
    weft_comm_t child;
    EXPECT(!uses_the_host(self->comm));
    check_collectives(self->comm, 10, 0);
    check_collectives(self->comm, 5000, 1);
    EXPECT_OK(weft_comm_split(self->comm, self->rank % 2, 0, &child));
    EXPECT(!uses_the_host(child));
    check_collectives(child, 100, 2);
    EXPECT_OK(weft_comm_destroy(child));
}

static void buffers_are_lent_between_nodes(struct rank *self) {
    register_heap(self->comm, true);
    expect_lending(self, true);
}

static void the_switch_sums_between_nodes(struct rank *self) {
    const char *name;
    check_call(self->comm, (struct call){ALL_REDUCE, WEFT_BFLOAT16, WEFT_SUM, .count = 5001});
    EXPECT_OK(weft_comm_last_algorithm(self->comm, &name));
    EXPECT(strcmp(name, "switch") == 0);
}

/* The planner must know too, or it would have no rails to use. */
static void nodes_fall_back_to_the_network(struct rank *self) {
    const char *name;
    EXPECT(uses_the_host(self->comm));
    check_call(self->comm, plain_call(ALL_REDUCE, 5000, 0));
    EXPECT_OK(weft_comm_last_algorithm(self->comm, &name));
    EXPECT(strcmp(name, "rail_ring") == 0);
}

#define FABRIC "CUDA_DOUBLE_FABRIC=on"

int main(int argc, char **argv) {
    static const struct job jobs[] = {
        LESSER_JOB(nodes_reach_each_other_directly, "aabb", .settings = FABRIC),
        LESSER_JOB(nodes_reach_each_other_directly, "abca", .settings = FABRIC, .threads = true),
        JOB(buffers_are_lent_between_nodes, "ab", .settings = FABRIC),
        JOB(the_switch_sums_between_nodes, "aab", .settings = FABRIC " WEFT_ALGO=switch"),
        JOB(nodes_fall_back_to_the_network, "aab",
            .settings = "CUDA_DOUBLE_FABRIC=denied WEFT_ALGO=rail_ring"),
    };
    describe_nvswitches(true);
    heaps_are_shareable = true;
    return run_jobs(jobs, LENGTH(jobs), argc, argv);
}
