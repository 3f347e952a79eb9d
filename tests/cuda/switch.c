/* Reductions in the NVSwitch, and the self-test that guards them. */
#include "api/trial.h"
#include "cuda/gpu.h"
#include "cuda/nvlink.h"

#include <stdio.h>
#include <string.h>

static void expect_algorithm(const struct rank *self, struct call call, const char *name, bool runs) {
    const char *ran;
    check_call(self->comm, call);
    EXPECT_OK(weft_comm_last_algorithm(self->comm, &ran));
    if ((strcmp(ran, name) == 0) != runs) FAIL("%s ran, and %s should%s", ran, name, runs ? "" : " not");
}

static struct call float_sum(size_t count) {
    return (struct call){ALL_REDUCE, WEFT_FLOAT32, WEFT_SUM, .count = count};
}

/* An average of float16 needs wider partial results than the switch has. */
static void check_types(const struct rank *self, const char *name, size_t bytes, uint64_t seed) {
    static const weft_type_t types[] = {WEFT_FLOAT32, WEFT_FLOAT16, WEFT_BFLOAT16};
    for (size_t i = 0; i < 3 * LENGTH(types); i++) {
        struct call call = random_call(ALL_REDUCE, 1, self->nranks, derive(seed, i));
        call.type = types[i / 3];
        call.op = i % 3 == 1 ? WEFT_AVG : WEFT_SUM;
        call.premul = i % 3 == 2 ? PREMUL_DEFERRED : PREMUL_NONE;
        call.count = bytes / type_bytes(call.type) + 1;
        expect_algorithm(self, call, name, call.type != WEFT_FLOAT16 || call.op != WEFT_AVG);
    }
}

static void check_algorithm(struct rank *self, const char *name) {
    char settings[96];
    for (int tiny = 0; tiny < 2; tiny++) {
        snprintf(settings, sizeof settings, "WEFT_ALGO=%s WEFT_GPU_BLOCKS=16%s", name,
                 tiny ? " WEFT_SLICE_BYTES=256" : "");
        rejoin(self, settings);
        check_types(self, name, tiny ? 9000 : 50000, 0);
        check_types(self, name, tiny ? 70 : 1, 1);
    }
}

static void one_domain_sums_in_the_switch(struct rank *self) {
    check_algorithm(self, "switch");
}

static void several_domains_sum_in_their_switches(struct rank *self) {
    static const char *const names[] = {"switch_ring", "switch_tree", "switch_two_shot", "switch_halving"};
    for (size_t i = 0; i < LENGTH(names); i++) check_algorithm(self, names[i]);
}

/* The planted faults must show here. */
static void slots_are_reused(struct rank *self) {
    expect_algorithm(self, float_sum(1000), "switch", true);
    check_call(self->comm, plain_call(ALL_REDUCE, 1000, 0));
    expect_algorithm(self, float_sum(333), "switch", true);
}

static void other_reductions_avoid_the_switch(struct rank *self) {
    expect_algorithm(self, (struct call){ALL_REDUCE, WEFT_INT32, WEFT_SUM, .count = 99}, "switch", false);
    expect_algorithm(self, (struct call){ALL_REDUCE, WEFT_FLOAT64, WEFT_SUM, .count = 99}, "switch", false);
    expect_algorithm(self, (struct call){ALL_REDUCE, WEFT_FLOAT32, WEFT_MAX, .count = 99}, "switch", false);
}

static void no_rank_uses_the_switch(struct rank *self) {
    expect_algorithm(self, float_sum(5000), "switch", false);
    expect_algorithm(self, float_sum(5000), "switch_ring", false);
}

static void one_rank_turns_it_off_for_all(struct rank *self) {
    rejoin(self, self->rank == 1 ? "NCCL_NVLS_ENABLE=0" : NULL);
    no_rank_uses_the_switch(self);
}

/* Rank 0's kernel starts only when rank 1 has given its terms, aborted, and left. */
static void an_abort_leaves_a_late_gpu_usable(struct rank *self) {
    struct trial trial;
    trial_prepare(&trial, self->comm, float_sum(5000), NULL);
    if (self->rank == 0) hold_stream_for_two_meetings(self);
    EXPECT_OK(trial_issue(&trial));
    if (self->rank == 1) {
        meet(self);
        sleep_us(200000);
        EXPECT_OK(weft_comm_abort(self->comm));
        leave(self);
        meet(self);
    }
    trial_discard(&trial);
    rejoin(self, NULL);
    expect_algorithm(self, float_sum(5000), "switch", true);
}

/* Each warns the other. */
static void both_ranks_leave_after_a_failure(struct rank *self) {
    expect_algorithm(self, float_sum(100), "switch", true);
    meet(self);
    EXPECT_OK(weft_comm_abort(self->comm));
    leave(self);
}

static void eight_ranks_hold_under_64_mib(struct rank *self) {
    size_t device_bytes = 0, pinned_bytes = 0;
    expect_algorithm(self, float_sum(5000), "switch", true);
    EXPECT_OK(weft_comm_gpu_memory(self->comm, &device_bytes, &pinned_bytes));
    EXPECT(device_bytes < 64 * MIB);
}

#define FORCED "WEFT_ALGO=switch,switch_ring"

int main(int argc, char **argv) {
    static const struct job jobs[] = {
        LESSER_JOB(one_domain_sums_in_the_switch, "aa"),
        LESSER_JOB(one_domain_sums_in_the_switch, "aaa", .threads = true),
        LESSER_JOB(several_domains_sum_in_their_switches, "aabb", .settings = "CUDA_DOUBLE_MULTICAST=on",
                   .threads = true),
        JOB(several_domains_sum_in_their_switches, "aaabbcc", .long_only = true),
        JOB(several_domains_sum_in_their_switches, "aab", .long_only = true),
        JOB(slots_are_reused, "aaa", .settings = FORCED " WEFT_SLICE_BYTES=256", .threads = true),
        JOB(other_reductions_avoid_the_switch, "aa", .settings = FORCED),
        JOB(no_rank_uses_the_switch, "aaa", .settings = FORCED " CUDA_DOUBLE_SWITCH_FAULT=bind:1"),
        JOB(no_rank_uses_the_switch, "aaa", .settings = FORCED " CUDA_DOUBLE_SWITCH_FAULT=sum:2"),
        JOB(no_rank_uses_the_switch, "aabb", .settings = FORCED " CUDA_DOUBLE_SWITCH_FAULT=store:3"),
        JOB(no_rank_uses_the_switch, "aa", .settings = FORCED " CUDA_DOUBLE_MULTICAST=off"),
        JOB(no_rank_uses_the_switch, "aa", .settings = FORCED " CUDA_DOUBLE_VMM=off"),
        JOB(no_rank_uses_the_switch, "aaa", .settings = FORCED " CUDA_DOUBLE_DEVICES=2"),
        JOB(no_rank_uses_the_switch, "aa", .settings = "NCCL_ALGO=NVLS WEFT_DETERMINISTIC=1"),
        JOB(one_rank_turns_it_off_for_all, "aa", .settings = FORCED),
        JOB(an_abort_leaves_a_late_gpu_usable, "aa", .settings = FORCED),
        JOB(both_ranks_leave_after_a_failure, "aa", .settings = FORCED, .threads = true),
        LESSER_JOB(eight_ranks_hold_under_64_mib, "aaaaaaaa",
                   .settings = FORCED " WEFT_GPU_BLOCKS=16 CUDA_DOUBLE_DEVICES=8"),
    };
    describe_nvswitches(false);
    return run_jobs(jobs, LENGTH(jobs), argc, argv);
}
