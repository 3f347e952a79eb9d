/* Registered buffers, which peers read in place. */
#include "api/matrix.h"
#include "api/trial.h"
#include "cuda/loans.h"

#include <stdio.h>

enum { LENT_BYTES = 60000 }; /* a third of it is still worth a loan */

static void check_algorithms(struct rank *self, const char *const *names, size_t count) {
    for (size_t i = 0; i < count; i++) {
        char settings[64];
        snprintf(settings, sizeof settings, "WEFT_ALGO=%s", names[i]);
        rejoin(self, settings);
        register_heap(self->comm, i % 2 == 0 || self->rank != 1);
        for (int round = 0; round < repeats(1); round++)
            check_collectives(self->comm, LENT_BYTES, derive(i, (uint64_t)round));
    }
}

static void all_algorithms_on_registered_buffers(struct rank *self) {
    check_algorithms(self, algorithms, ALGORITHMS);
}

static void rails_on_registered_buffers(struct rank *self) {
    check_algorithms(self, hierarchical, 3);
}

static void all_calls_on_registered_buffers(struct rank *self) {
    register_heap(self->comm, true);
    for (int round = 0; round < repeats(2); round++)
        check_collectives(self->comm, LENT_BYTES, (uint64_t)round);
    for (int distance = 0; distance < self->nranks; distance++) check_shift(self->comm, distance, 1500001, 0);
}

/* The stream overwrites the input at once. ThreadSanitizer must find that ordered after the peer's reads. */
static void a_loan_ends_with_its_call(struct rank *self) {
    char *input = mirror_open(NULL, 2 * LENT_BYTES), *output = input + LENT_BYTES;
    unsigned char first = 0;
    register_heap(self->comm, true);
    for (int value = 1; value <= 3; value++) {
        EXPECT_CUDA(cudaMemsetAsync(input, value, LENT_BYTES, own_stream()));
        if (self->rank == 1) sleep_us(50000);
        EXPECT_OK(weft_broadcast(input, output, LENT_BYTES, WEFT_UINT8, 0, self->comm, own_stream()));
        if (self->rank == 1) mirror_read(&first, output, 1), EXPECT(first == value);
    }
    wait_for_stream();
    mirror_close(input);
}

static void only_registered_memory_is_lent(struct rank *self) {
    expect_lending(self, false);
    weft_registration_t others = register_heap(self->comm, self->rank != 0);
    expect_lending(self, false);
    weft_registration_t all = register_heap(self->comm, true);
    EXPECT_OK(weft_comm_deregister(self->comm, others));
    expect_lending(self, true);
    EXPECT_OK(weft_comm_deregister(self->comm, all));
    expect_lending(self, false);
}

static void a_collective_lends_too(struct rank *self) {
    struct trial trial;
    register_heap(self->comm, true);
    trial_prepare(&trial, self->comm, plain_call(BROADCAST, LENT_BYTES / 4, 0), NULL);
    if (self->rank == 0) {
        EXPECT_OK(trial_issue(&trial));
        sleep_us(200000);
        EXPECT(cudaStreamQuery(own_stream()) == cudaErrorNotReady);
    }
    meet(self);
    if (self->rank != 0) EXPECT_OK(trial_issue(&trial));
    trial_finish(&trial);
}

static void memory_that_peers_cannot_map_is_copied(struct rank *self) {
    weft_registration_t registration = register_heap(self->comm, true);
    expect_lending(self, false);
    EXPECT_OK(weft_comm_deregister(self->comm, registration));
}

static void a_message_that_ends_outside_is_copied(struct rank *self) {
    weft_registration_t registration;
    void *first = mirror_open(NULL, 0);
    mirror_close(first);
    EXPECT_OK(weft_comm_register(self->comm, first, 10000, &registration));
    expect_lending(self, false);
}

/* At the last replay, another buffer has the place of the first in the kernels' table. */
static void a_graph_outlives_its_registration(struct rank *self) {
    void *other = NULL;
    EXPECT_OK(weft_mem_alloc_on(&other, MIB, WEFT_ON_CURRENT_GPU));
    cudaGraphExec_t replay = NULL;
    weft_registration_t registration = register_heap(self->comm, true);
    for (uint64_t seed = 0; seed < 3; seed++) {
        struct trial trial;
        cudaGraph_t graph;
        trial_prepare(&trial, self->comm, plain_call(ALL_GATHER, LENT_BYTES / 4, seed), NULL);
        if (seed == 0) {
            EXPECT_CUDA(cudaStreamBeginCapture(own_stream(), cudaStreamCaptureModeThreadLocal));
            EXPECT_OK(trial_issue(&trial));
            EXPECT_CUDA(cudaStreamEndCapture(own_stream(), &graph));
            EXPECT_CUDA(cudaGraphInstantiate(&replay, graph, 0));
            EXPECT_CUDA(cudaGraphDestroy(graph));
        }
        EXPECT_CUDA(cudaGraphLaunch(replay, own_stream()));
        trial_finish(&trial);
        if (seed == 0) EXPECT_OK(weft_comm_deregister(self->comm, registration));
        if (seed == 1) EXPECT_OK(weft_comm_register(self->comm, other, MIB, &registration));
    }
    EXPECT_CUDA(cudaGraphExecDestroy(replay));
}

/* Rank 1's call is enqueued, but waits on its stream while rank 0 lends, gives up, and frees its buffer. Rank
 * 1 has heard of the failure by then, but a kernel that finds its messages ready never looks. */
static void check_recall(struct rank *self, bool broadcasts) {
    weft_registration_t registration;
    void *lent = NULL;
    char *after = mirror_open(NULL, 2), bytes[2] = {1, 2};
    mirror_write(after, bytes, sizeof bytes);
    EXPECT_OK(weft_mem_alloc_on(&lent, LENT_BYTES, WEFT_ON_CURRENT_GPU));
    EXPECT_OK(weft_comm_register(self->comm, lent, LENT_BYTES, &registration));
    if (self->rank == 1) hold_stream_for_two_meetings(self);
    EXPECT_OK(broadcasts ? weft_broadcast(lent, lent, LENT_BYTES / 2, WEFT_INT8, 0, self->comm, own_stream())
              : self->rank == 0 ? weft_send(lent, LENT_BYTES, WEFT_INT8, 1, self->comm, own_stream())
                                : weft_recv(lent, LENT_BYTES, WEFT_INT8, 0, self->comm, own_stream()));
    EXPECT_OK(weft_group_start());
    EXPECT_OK(weft_send(after, 1, WEFT_INT8, self->rank, self->comm, own_stream()));
    EXPECT_OK(weft_recv(after + 1, 1, WEFT_INT8, self->rank, self->comm, own_stream()));
    EXPECT_OK(weft_group_end());
    if (self->rank == 0) {
        meet(self);
        sleep_us(200000);
        EXPECT_OK(weft_comm_abort(self->comm));
        EXPECT_ERROR(weft_comm_deregister(self->comm, registration), WEFT_ABORTED, "rank 0");
        EXPECT_OK(weft_mem_free(lent));
        meet(self);
    }
    mirror_read(bytes, after, sizeof bytes);
    EXPECT(bytes[1] == 2);
    mirror_close(after);
}

static void a_recalled_collective_goes_no_further(struct rank *self) {
    check_recall(self, true);
}

static void a_recalled_send_goes_no_further(struct rank *self) {
    check_recall(self, false);
}

/* Rank 0's kernel has lent, and waits for rank 1, which comes only after the deregistration. */
static void a_local_deregistration_waits_for_nothing(struct rank *self) {
    struct trial trial;
    weft_registration_t registration = register_heap(self->comm, true);
    trial_prepare(&trial, self->comm, plain_call(BROADCAST, LENT_BYTES / 4, 0), NULL);
    if (self->rank == 1) meet(self);
    EXPECT_OK(trial_issue(&trial));
    if (self->rank == 0) {
        EXPECT_OK(weft_comm_deregister_locally(self->comm, registration));
        EXPECT_ERROR(weft_comm_deregister_locally(self->comm, registration), WEFT_INVALID_ARGUMENT,
                     "not one of");
        meet(self);
    }
    trial_finish(&trial);
    expect_lending(self, false);

    /* Rank 1 still lends, so the next registration must leave its buffer mapped. */
    register_heap(self->comm, false);
    check_shift(self->comm, 1, LENT_BYTES, 0);
}

static void local_deregistrations_free_their_numbers(struct rank *self) {
    weft_registration_t all[128];
    for (size_t i = 0; i < LENGTH(all); i++) all[i] = register_heap(self->comm, false);
    for (int i = 0; i < 2; i++)
        EXPECT_OK(weft_comm_deregister_locally(self->comm, all[(i + self->rank) % 2]));
    register_heap(self->comm, false);
    register_heap(self->comm, true);
    expect_lending(self, true);
}

static void misuse_is_refused(struct rank *self) {
    weft_registration_t first, second, extra;
    void *memory = NULL;
    EXPECT_OK(weft_mem_alloc_on(&memory, 100, WEFT_ON_CURRENT_GPU));
    EXPECT_ERROR(weft_comm_register(self->comm, &memory, 8, &first), WEFT_INVALID_ARGUMENT,
                 "plain host memory");
    EXPECT_ERROR(weft_comm_register(self->comm, NULL, 8, &first), WEFT_INVALID_ARGUMENT, "buffer is NULL");
    EXPECT_OK(weft_comm_register(self->comm, (char *)memory + 1, 99, &first));
    EXPECT_ERROR(weft_mem_free(memory), WEFT_INVALID_USAGE, "still registered");
    EXPECT_OK(weft_comm_deregister(self->comm, first));
    EXPECT_ERROR(weft_comm_deregister(self->comm, first), WEFT_INVALID_ARGUMENT, "not one of");
    EXPECT_OK(weft_mem_free(memory));

    first = register_heap(self->comm, false);
    for (int i = 1; i < 128; i++) second = register_heap(self->comm, false);
    EXPECT_ERROR(weft_comm_register(self->comm, NULL, 0, &extra), WEFT_INVALID_USAGE, "128 registrations");
    EXPECT_ERROR(weft_comm_deregister(self->comm, self->rank ? first : second), WEFT_MISMATCH,
                 "deregisters buffer 127");
}

int main(int argc, char **argv) {
    static const struct job jobs[] = {
        LESSER_JOB(all_algorithms_on_registered_buffers, "aaa", .threads = true),
        LESSER_JOB(rails_on_registered_buffers, "aab", .threads = true),
        LESSER_JOB(all_calls_on_registered_buffers, "aaa"),
        LESSER_JOB(all_calls_on_registered_buffers, "aabb", .threads = true),
        JOB(a_loan_ends_with_its_call, "aa", .threads = true),
        JOB(only_registered_memory_is_lent, "aa"),
        JOB(a_collective_lends_too, "aa", .threads = true),
        JOB(memory_that_peers_cannot_map_is_copied, "aa", .settings = "CUDA_DOUBLE_VMM=off"),
        JOB(a_message_that_ends_outside_is_copied, "aa"),
        JOB(a_graph_outlives_its_registration, "aa"),
        JOB(a_recalled_collective_goes_no_further, "aa"),
        JOB(a_recalled_send_goes_no_further, "aa"),
        JOB(a_local_deregistration_waits_for_nothing, "aa"),
        JOB(local_deregistrations_free_their_numbers, "aa"),
        JOB(misuse_is_refused, "aa"),
    };
    heaps_are_shareable = true;
    return run_jobs(jobs, LENGTH(jobs), argc, argv);
}
