/* XID events in the messages of failures, from the double of NVML. */
#include "api/trial.h"
#include "cuda/gpu.h"
#include "cuda/nvlink.h"

#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#define TWO_GPUS "CUDA_DOUBLE_DEVICES=2 WEFT_IN_SWITCH=off"

static char state[] = "/tmp/weft-test-XXXXXX";

/* The double reads its state from a file, which the jobs share. */
static void start(struct rank *self, const char *settings) {
    EXPECT(self->rank > 0 || truncate(state, 0) == 0);
    meet(self);
    rejoin(self, settings);
    meet(self);
}

static void tell_driver(const struct rank *self, const char *news) {
    FILE *file = fopen(state, "ae");
    EXPECT(file && fprintf(file, "0000:1%d:00.0 %s\n", device_for(self), news) > 0 && fclose(file) == 0);
}

static weft_status_t sum(const struct rank *self) {
    return try_call(self->comm, plain_call(ALL_REDUCE, 1, 0));
}

static void a_time_out_tells_all_ranks(struct rank *self) {
    start(self, "WEFT_TIMEOUT=2");
    if (self->rank == 0) tell_driver(self, "xid 94"), EXPECT_ERROR(sum(self), WEFT_TIMED_OUT, "for rank 1");
    EXPECT_ERROR(await_failure(self), WEFT_TIMED_OUT, "the driver of rank 0's GPU reports XID 94");
    EXPECT(!strstr(strstr(weft_last_error(), "XID 94") + 1, "XID") &&
           !strstr(weft_last_error(), "rank 1's GPU"));
    meet(self);
}

/* The stream is in a capture that has been invalidated. */
static void so_does_a_launch_that_fails(struct rank *self) {
    start(self, NULL);
    if (self->rank == 1) {
        cudaGraph_t graph;
        tell_driver(self, "xid 48");
        EXPECT_CUDA(cudaStreamBeginCapture(own_stream(), cudaStreamCaptureModeThreadLocal));
        EXPECT(cudaStreamSynchronize(own_stream()) != cudaSuccess);
        EXPECT_ERROR(weft_barrier(self->comm, own_stream()), WEFT_SYSTEM_ERROR, "CUDA cannot");
        EXPECT(cudaStreamEndCapture(own_stream(), &graph) != cudaSuccess);
    }
    EXPECT_ERROR(await_failure(self), WEFT_SYSTEM_ERROR, "the driver of rank 1's GPU reports XID 48");
    meet(self);
}

static void a_rank_adds_its_own_to_anothers_failure(struct rank *self) {
    start(self, NULL);
    if (self->rank == 1) tell_driver(self, "xid 79");
    meet(self);
    if (self->rank == 0) EXPECT_OK(weft_comm_abort(self->comm));
    EXPECT_ERROR(await_failure(self), WEFT_ABORTED, "rank 0");
    EXPECT(self->rank == 1 || !strstr(weft_last_error(), "XID"));
    while (self->rank == 1 && !strstr(weft_last_error(), "rank 1's GPU reports XID 79"))
        EXPECT_ERROR(weft_barrier(self->comm, own_stream()), WEFT_ABORTED, "rank 0");
    weft_registration_t registration;
    if (self->rank == 1)
        EXPECT_ERROR(weft_comm_register(self->comm, NULL, 0, &registration), WEFT_ABORTED, "XID 79");
    meet(self);
}

struct waiter {
    weft_comm_t comm;
    atomic_int id;
};

static void *synchronize(void *argument) {
    struct waiter *waiter = argument;
    waiter->id = gettid();
    EXPECT_ERROR(weft_comm_synchronize(waiter->comm), WEFT_ABORTED, "rank 0");
    return NULL;
}

/* As a watchdog does. The driver hangs, so the other thread is still asking it when the kernel has ended. */
static void a_destroy_waits_for_a_thread_that_asks(struct rank *self) {
    start(self, NULL);
    if (self->rank == 0) {
        struct waiter waiter = {.comm = self->comm};
        pthread_t thread;
        tell_driver(self, "hang 1");
        EXPECT_OK(weft_barrier(self->comm, own_stream()));
        EXPECT(pthread_create(&thread, NULL, synchronize, &waiter) == 0);
        while (waiter.id == 0) sleep_us(500);
        await_sleep(waiter.id);
        EXPECT_OK(weft_comm_abort(self->comm));
        leave(self);
        EXPECT(pthread_join(thread, NULL) == 0);
    }
    meet(self);
}

static void a_driver_that_hangs_holds_nobody_up(struct rank *self) {
    start(self, NULL);
    tell_driver(self, "hang 1");
    struct call call = plain_call(ALL_REDUCE, 1 + (size_t)self->rank, 0);
    EXPECT_ERROR(try_call(self->comm, call), WEFT_MISMATCH, "");
    EXPECT_OK(weft_comm_abort(self->comm));
    meet(self);
    leave(self);
}

int main(int argc, char **argv) {
    static const struct job jobs[] = {
        LESSER_JOB(a_time_out_tells_all_ranks, "aa", TWO_GPUS, .unjoined = true),
        LESSER_JOB(so_does_a_launch_that_fails, "aa", TWO_GPUS, .unjoined = true),
        JOB(a_rank_adds_its_own_to_anothers_failure, "aa", TWO_GPUS, .threads = true, .unjoined = true),
        JOB(a_destroy_waits_for_a_thread_that_asks, "aa", TWO_GPUS, .unjoined = true),
        JOB(a_driver_that_hangs_holds_nobody_up, "aa", TWO_GPUS, .unjoined = true),
    };
    int file = mkstemp(state);
    if (file < 0) return perror(state), 1;
    close(file);
    describe_nvswitches(false);
    setenv("DOUBLE_STATE", state, 1);
    int status = run_jobs(jobs, LENGTH(jobs), argc, argv);
    unlink(state);
    return status;
}
