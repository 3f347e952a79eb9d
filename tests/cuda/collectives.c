/* The matrix of collectives on GPUs, over each kind of link. */
#include "api/matrix.h"
#include "api/message.h"
#include "api/trial.h"
#include "cuda/gpu.h"

static void shifts(struct rank *self) {
    static const size_t sizes[] = {0, 1, 1000, 200001, 2 * MIB + 5};
    for (size_t i = 0; i < LENGTH(sizes); i++)
        for (int distance = 0; distance < self->nranks; distance++)
            check_shift(self->comm, distance, sizes[i], i);
}

/* Each rank lists its peers in an order of its own, with two messages for each, and receives last. */
static void a_group_of_transfers_needs_no_order(struct rank *self) {
    struct buffer sent[2 * MAX_RANKS], received[2 * MAX_RANKS];
    int count = 2 * self->nranks;
    for (int i = 0; i < count; i++) {
        int peer = (self->rank + i / 2) % self->nranks;
        size_t bytes = i % 2 ? 700 * KIB : 33;
        sent[i] = outgoing(bytes, derive((uint64_t)self->rank, 2 * (uint64_t)peer + i % 2));
        received[i] = incoming(bytes, bytes, derive((uint64_t)peer, 2 * (uint64_t)self->rank + i % 2));
    }
    EXPECT_OK(weft_group_start());
    for (int i = 0; i < count; i++)
        EXPECT_OK(send_buffer(self->comm, &sent[i], (self->rank + i / 2) % self->nranks, 0));
    for (int i = 0; i < count; i++)
        EXPECT_OK(receive_buffer(self->comm, &received[i], (self->rank + i / 2) % self->nranks, 0));
    EXPECT_OK(weft_group_end());
    for (int i = 0; i < count; i++) message_finish(&sent[i]), message_finish(&received[i]);
}

/* Nothing waits between them, so a fast rank is always ahead. */
static void calls_back_to_back(struct rank *self) {
    static _Thread_local struct trial trials[44];
    for (size_t i = 0; i < LENGTH(trials); i++)
        trial_prepare(&trials[i], self->comm,
                      i % 2 ? plain_call(ALL_REDUCE, 1 + i, i)
                            : random_call(i / 2 % COLLECTIVES, 3000, self->nranks, i),
                      NULL);
    for (size_t i = 0; i < LENGTH(trials); i++) EXPECT_OK(trial_issue(&trials[i]));
    for (size_t i = 0; i < LENGTH(trials); i++) trial_finish(&trials[i]);
}

/* More slices than a channel has room for, so that slots are used again. The planted faults must show here.
 */
static void slots_are_reused(struct rank *self) {
    check_call(self->comm, plain_call(ALL_REDUCE, 2000, 0));
    check_shift(self->comm, 1, 3000, 0);
}

static void a_split_stays_on_the_gpu(struct rank *self) {
    weft_comm_t child;
    int device = -1;
    check_collectives(self->comm, 100, 1);
    EXPECT_OK(weft_comm_split(self->comm, self->rank % 2, -self->rank, &child));
    EXPECT_OK(weft_comm_device(child, &device));
    EXPECT(device == device_for(self));
    check_collectives(child, 100, 2);
    check_collectives(self->comm, 100, 3);
    EXPECT_OK(weft_comm_destroy(child));
}

static void eight_ranks_hold_under_64_mib(struct rank *self) {
    size_t device_bytes = 0, pinned_bytes = 0;
    rejoin(self, "WEFT_GPU_BLOCKS=16");
    EXPECT_OK(weft_comm_gpu_memory(self->comm, &device_bytes, &pinned_bytes));
    EXPECT(device_bytes > MIB && device_bytes < 64 * MIB && pinned_bytes > 0 && pinned_bytes < 8 * MIB);
    check_collectives(self->comm, 5000, 0);
}

#define NO_VMM "CUDA_DOUBLE_VMM=off"

/* It keeps a clock for each CUDA thread, and all sizes would take it minutes. */
#ifdef __SANITIZE_THREAD__
enum { UNDER_THREAD_SANITIZER = true };
#else
enum { UNDER_THREAD_SANITIZER = false };
#endif

int main(int argc, char **argv) {
    static const struct job jobs[] = {
        LESSER_JOB(all_sizes, "a"),
        LESSER_JOB(all_sizes, "aa", .threads = true),
        LESSER_JOB(all_sizes, "aaa"),
        LESSER_JOB(all_sizes, "aa", .settings = NO_VMM),
        LESSER_JOB(all_sizes, "aaa", .settings = NO_VMM " CUDA_DOUBLE_DEVICES=2", .threads = true),
        LESSER_JOB(all_sizes, "aaa", .settings = "CUDA_DOUBLE_PEER_ACCESS=off CUDA_DOUBLE_DEVICES=2"),
        JOB(all_sizes, "aab", .threads = true, .long_only = UNDER_THREAD_SANITIZER),
        LESSER_JOB(all_algorithms, "aaa", .threads = true),
        JOB(all_algorithms, "aaaaa", .long_only = true),
        LESSER_JOB(hierarchical_algorithms, "abaab", .threads = true),
        LESSER_JOB(all_types_and_operators, "aaa", .threads = true),
        LESSER_JOB(all_types_and_operators, "aaa", .settings = "WEFT_ALGO=ring"),
        LESSER_JOB(all_types_and_operators, "aaaaaa", .settings = "WEFT_ALGO=two_shot,direct"),
        JOB(shifts, "aaa", .threads = true),
        JOB(shifts, "ab"),
        JOB(a_group_of_transfers_needs_no_order, "aaa"),
        JOB(a_group_of_transfers_needs_no_order, "aab", .threads = true),
        JOB(calls_back_to_back, "aaa", .threads = true),
        JOB(calls_back_to_back, "aab"),
        JOB(slots_are_reused, "aa", .settings = "WEFT_ALGO=ring WEFT_SLICE_BYTES=512 WEFT_LANES=1",
            .threads = true),
        JOB(a_split_stays_on_the_gpu, "aaaa", .threads = true),
        LESSER_JOB(eight_ranks_hold_under_64_mib, "aaaaaaaa", .unjoined = true),
    };
    return run_jobs(jobs, LENGTH(jobs), argc, argv);
}
