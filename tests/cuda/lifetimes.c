/* Streams, graphs, and failures, which come after the call has returned. */
#include "api/message.h"
#include "api/trial.h"
#include "cuda/gpu.h"

#include <cuda.h>
#include <pthread.h>
#include <stdlib.h>

/* ---- Streams and graphs ---- */

static void a_call_only_enqueues(struct rank *self) {
    struct trial trial;
    trial_prepare(&trial, self->comm, plain_call(ALL_REDUCE, 10000, 0), NULL);
    if (self->rank == 0) {
        EXPECT_OK(trial_issue(&trial));
        sleep_us(50000);
        EXPECT(cudaStreamQuery(own_stream()) == cudaErrorNotReady);
    }
    meet(self);
    if (self->rank != 0) EXPECT_OK(trial_issue(&trial));
    trial_finish(&trial);
}

/* The trial shares its channels with calls on other streams, which are destroyed while they are still busy.
 */
static void calls_on_several_streams_keep_their_order(struct rank *self) {
    enum { COUNT = 30000 };
    char *other = mirror_open(NULL, 2 * MIB);
    for (uint64_t i = 0; i < 5; i++) {
        struct trial trial;
        trial_prepare(&trial, self->comm, plain_call(ALL_TO_ALL, COUNT, i), NULL);
        for (int k = 0; k < 2; k++) {
            cudaStream_t stream;
            EXPECT_CUDA(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking));
            EXPECT_OK(weft_all_to_all(other, other + MIB, COUNT, WEFT_INT32, self->comm, stream));
            EXPECT_CUDA(cudaStreamDestroy(stream));
        }
        EXPECT_OK(trial_issue(&trial));
        trial_finish(&trial);
    }
    EXPECT_OK(weft_comm_check(self->comm));
    mirror_close(other);
}

/* Only rank 0 has a group, and the last call reads what the one before it wrote. */
static void a_group_keeps_the_order_of_two_communicators(struct rank *self) {
    weft_comm_t other;
    int value = 1, *mirror = mirror_open(&value, sizeof value);
    mirror_write(mirror, &value, sizeof value);
    EXPECT_OK(weft_comm_split(self->comm, 0, self->rank, &other));
    if (self->rank == 0) EXPECT_OK(weft_group_start());
    for (int i = 0; i < 3; i++)
        EXPECT_OK(weft_all_reduce(mirror, mirror, 1, WEFT_INT32, i < 2 ? WEFT_SUM : WEFT_PROD,
                                  i < 2 ? self->comm : other, own_stream()));
    if (self->rank == 0) EXPECT_OK(weft_group_end());
    mirror_read(&value, mirror, sizeof value);
    EXPECT(value == 4 * 4);
    EXPECT_OK(weft_comm_destroy(other));
    mirror_close(mirror);
}

static void the_default_streams_work(struct rank *self) {
    const cudaStream_t streams[] = {NULL, cudaStreamLegacy, cudaStreamPerThread};
    int value = 1, *mirror = mirror_open(&value, sizeof value);
    mirror_write(mirror, &value, sizeof value);
    for (size_t i = 0; i < LENGTH(streams); i++)
        EXPECT_OK(weft_all_reduce(mirror, mirror, 1, WEFT_INT32, WEFT_SUM, self->comm, streams[i]));
    EXPECT_CUDA(cudaStreamSynchronize(cudaStreamPerThread));
    mirror_read(&value, mirror, sizeof value);
    EXPECT(value == self->nranks * self->nranks * self->nranks);
    mirror_close(mirror);
}

struct errand {
    weft_comm_t comm;
    void *buffer, *stream;
};

static void *call_without_a_context(void *argument) {
    const struct errand *errand = argument;
    CUresult (*get_context)(CUcontext *) = NULL;
    CUcontext context = NULL;
    EXPECT_OK(weft_all_reduce(errand->buffer, errand->buffer, 1, WEFT_INT8, WEFT_SUM, errand->comm,
                              errand->stream));
    EXPECT_CUDA(cudaGetDriverEntryPointByVersion("cuCtxGetCurrent", (void **)&get_context, 12000, 0, NULL));
    EXPECT(get_context(&context) == CUDA_SUCCESS && !context);
    return NULL;
}

/* Any context would hold hundreds of megabytes of the first GPU. */
static void a_call_leaves_a_thread_without_a_context(struct rank *self) {
    struct errand errand = {self->comm, mirror_open(NULL, 1), own_stream()};
    pthread_t thread;
    EXPECT(pthread_create(&thread, NULL, call_without_a_context, &errand) == 0 &&
           pthread_join(thread, NULL) == 0);
    wait_for_stream();
    mirror_close(errand.buffer);
}

static void prepare_replay(struct rank *self, struct trial *trials, struct buffer *messages, uint64_t seed) {
    static const size_t counts[] = {5, 40000};
    for (int i = 0; i < 2; i++)
        trial_prepare(&trials[i], self->comm, plain_call(ALL_REDUCE, counts[i], seed), NULL);
    trial_prepare(&trials[2], self->comm, plain_call(ALL_TO_ALL_V, 900, 0), NULL);
    messages[0] = outgoing(5000, 3 * seed + (uint64_t)self->rank); /* as oddly aligned each time */
    messages[1] = incoming(5000, 5000, 3 * seed + (uint64_t)(self->rank + self->nranks - 1) % self->nranks);
}

/* Buffers of the same sizes come back at the same addresses, with other contents. */
static void a_graph_replays_between_plain_calls(struct rank *self) {
    cudaGraph_t graph;
    cudaGraphExec_t replay = NULL;
    for (uint64_t seed = 0; seed < 4; seed++) {
        struct trial trials[3];
        struct buffer messages[2];
        prepare_replay(self, trials, messages, seed);
        if (!replay) {
            EXPECT_CUDA(cudaStreamBeginCapture(own_stream(), cudaStreamCaptureModeThreadLocal));
            EXPECT_OK(weft_group_start());
            for (int i = 0; i < 3; i++) EXPECT_OK(trial_issue(&trials[i]));
            EXPECT_OK(send_buffer(self->comm, &messages[0], (self->rank + 1) % self->nranks, 0));
            EXPECT_OK(
                receive_buffer(self->comm, &messages[1], (self->rank + self->nranks - 1) % self->nranks, 0));
            EXPECT_OK(weft_group_end());
            EXPECT_CUDA(cudaStreamEndCapture(own_stream(), &graph));
            EXPECT_CUDA(cudaGraphInstantiate(&replay, graph, 0));
            EXPECT_CUDA(cudaGraphDestroy(graph));
        }
        EXPECT_CUDA(cudaGraphLaunch(replay, own_stream()));
        for (int i = 0; i < 3; i++) trial_finish(&trials[i]);
        for (int i = 0; i < 2; i++) message_finish(&messages[i]);
        check_collectives(self->comm, 200, seed);
    }
    EXPECT_CUDA(cudaGraphExecDestroy(replay));
}

/* Nothing but Weft orders the two streams, and the result depends on the order. */
static void replays_and_plain_calls_take_turns(struct rank *self) {
    cudaStream_t other;
    cudaGraph_t graph;
    cudaGraphExec_t replay;
    int value = 1, *mirror = mirror_open(&value, sizeof value);
    mirror_write(mirror, &value, sizeof value);
    EXPECT_CUDA(cudaStreamCreateWithFlags(&other, cudaStreamNonBlocking));
    EXPECT_CUDA(cudaStreamBeginCapture(other, cudaStreamCaptureModeThreadLocal));
    EXPECT_OK(weft_all_reduce(mirror, mirror, 1, WEFT_INT32, WEFT_SUM, self->comm, other));
    EXPECT_CUDA(cudaStreamEndCapture(other, &graph));
    EXPECT_CUDA(cudaGraphInstantiate(&replay, graph, 0));
    if (self->rank == 1) sleep_us(50000);
    for (int i = 0; i < 3; i++) {
        EXPECT_CUDA(cudaGraphLaunch(replay, other));
        EXPECT_OK(weft_all_reduce(mirror, mirror, 1, WEFT_INT32, WEFT_PROD, self->comm, own_stream()));
    }
    mirror_read(&value, mirror, sizeof value);
    EXPECT(value == 128 * 128);
    EXPECT_CUDA(cudaGraphExecDestroy(replay));
    EXPECT_CUDA(cudaGraphDestroy(graph));
    EXPECT_CUDA(cudaStreamDestroy(other));
    mirror_close(mirror);
}

/* The two calls share their channels. */
static void a_graph_orders_its_branches(struct rank *self) {
    struct trial trial;
    cudaStream_t branch;
    cudaEvent_t event;
    cudaGraph_t graph;
    cudaGraphExec_t replay;
    char *other = mirror_open(NULL, 2 * MIB);
    trial_prepare(&trial, self->comm, plain_call(ALL_TO_ALL, 100000, 0), NULL);
    EXPECT_CUDA(cudaStreamCreateWithFlags(&branch, cudaStreamNonBlocking));
    EXPECT_CUDA(cudaEventCreateWithFlags(&event, cudaEventDisableTiming));
    EXPECT_CUDA(cudaStreamBeginCapture(own_stream(), cudaStreamCaptureModeThreadLocal));
    EXPECT_CUDA(cudaEventRecord(event, own_stream()));
    EXPECT_CUDA(cudaStreamWaitEvent(branch, event, 0));
    EXPECT_OK(trial_issue(&trial));
    EXPECT_OK(weft_all_to_all(other, other + MIB, MIB / 2, WEFT_INT8, self->comm, branch));
    EXPECT_CUDA(cudaEventRecord(event, branch));
    EXPECT_CUDA(cudaStreamWaitEvent(own_stream(), event, 0));
    EXPECT_CUDA(cudaStreamEndCapture(own_stream(), &graph));
    EXPECT_CUDA(cudaGraphInstantiate(&replay, graph, 0));
    for (int i = 0; i < 5; i++) EXPECT_CUDA(cudaGraphLaunch(replay, own_stream()));
    trial_finish(&trial);
    EXPECT_CUDA(cudaGraphExecDestroy(replay));
    EXPECT_CUDA(cudaGraphDestroy(graph));
    EXPECT_CUDA(cudaEventDestroy(event));
    EXPECT_CUDA(cudaStreamDestroy(branch));
    mirror_close(other);
}

static void a_destroy_does_not_wait_for_other_kernels(struct rank *self) {
    weft_comm_t child;
    EXPECT_OK(weft_comm_split(self->comm, 0, self->rank, &child));
    if (self->rank == 0) EXPECT_OK(weft_barrier(self->comm, own_stream()));
    EXPECT_OK(weft_comm_destroy(child));
    meet(self);
    if (self->rank != 0) EXPECT_OK(weft_barrier(self->comm, own_stream()));
    wait_for_stream();
    EXPECT_OK(weft_comm_check(self->comm));
}

/* The receiver then releases a slot, which is a write to the sender's memory. */
static void a_sender_may_leave_first(struct rank *self) {
    struct buffer buffer = self->rank ? incoming(100, 100, 0) : outgoing(100, 0);
    if (self->rank == 0) {
        EXPECT_OK(send_buffer(self->comm, &buffer, 1, 0));
        leave(self);
    }
    meet(self);
    if (self->rank == 1) EXPECT_OK(receive_buffer(self->comm, &buffer, 0, 0));
    message_finish(&buffer);
    meet(self);
}

/* ---- Failures ---- */

static void expect_working_gpu(struct rank *self) {
    rejoin(self, NULL);
    check_call(self->comm, plain_call(ALL_REDUCE, 10000, 1));
}

static void an_abort_ends_a_spinning_kernel(struct rank *self) {
    for (size_t count = 1; count <= 100000; count *= 100000) {
        struct trial trial;
        trial_prepare(&trial, self->comm, plain_call(ALL_REDUCE, count, 0), NULL);
        if (self->rank == 0) {
            for (int i = 0; i < 3; i++) EXPECT_OK(trial_issue(&trial));
            sleep_us(50000);
            EXPECT_OK(weft_comm_abort(self->comm));
            EXPECT_ERROR(trial_issue(&trial), WEFT_ABORTED, "rank 0");
        }
        trial_discard(&trial);
        meet(self);
        expect_working_gpu(self);
    }
}

/* A message to itself would wait for nobody. */
static void a_call_behind_an_aborted_one_does_nothing(struct rank *self) {
    char bytes[2] = {1, 2}, *mirror = mirror_open(bytes, sizeof bytes);
    mirror_write(mirror, bytes, sizeof bytes);
    if (self->rank == 0) {
        EXPECT_OK(weft_barrier(self->comm, own_stream()));
        EXPECT_OK(weft_group_start());
        EXPECT_OK(weft_send(mirror, 1, WEFT_INT8, 0, self->comm, own_stream()));
        EXPECT_OK(weft_recv(mirror + 1, 1, WEFT_INT8, 0, self->comm, own_stream()));
        EXPECT_OK(weft_group_end());
        EXPECT_OK(weft_comm_abort(self->comm));
        mirror_read(bytes, mirror, sizeof bytes);
        EXPECT(bytes[1] == 2);
    }
    mirror_close(mirror);
    meet(self);
}

static void a_dead_peer_is_named(struct rank *self) {
    check_call(self->comm, plain_call(ALL_REDUCE, 10000, 0));
    meet(self);
    if (self->rank == 1) sleep_us(100000), die(self);
    EXPECT_ERROR(try_call(self->comm, plain_call(ALL_REDUCE, 10000, 1)), WEFT_PEER_FAILED, "rank 1");
}

static void a_peer_that_leaves_is_named(struct rank *self) {
    if (self->rank == 0)
        EXPECT_ERROR(try_call(self->comm, plain_call(ALL_GATHER, 100, 0)), WEFT_PEER_FAILED, "rank 1");
}

static void a_late_peer_times_out(struct rank *self) {
    if (self->rank == 0)
        EXPECT_ERROR(try_call(self->comm, plain_call(ALL_REDUCE, 1, 0)), WEFT_TIMED_OUT, "for rank 1");
    meet(self);
}

static void mismatched_calls_fail(struct rank *self) {
    static const struct {
        enum collective collective;
        size_t count;
    } others[] = {{ALL_REDUCE, 11}, {ALL_REDUCE, 50000}, {ALL_GATHER, 10}};
    for (size_t count = 10; count <= 60000; count *= 6000)
        for (size_t i = 0; i < LENGTH(others); i++) {
            struct call call = self->rank ? plain_call(others[i].collective, others[i].count, 0)
                                          : plain_call(ALL_REDUCE, count, 0);
            EXPECT_ERROR(try_call(self->comm, call), WEFT_MISMATCH, "all_reduce");
            expect_working_gpu(self);
        }
}

static void a_message_of_another_length_fails(struct rank *self) {
    struct buffer buffer = outgoing(100 + (size_t)self->rank, 0);
    EXPECT_OK(self->rank ? receive_buffer(self->comm, &buffer, 0, 0)
                         : send_buffer(self->comm, &buffer, 1, 0));
    while (weft_comm_check(self->comm) == WEFT_OK) sleep_us(1000);
    EXPECT_ERROR(weft_comm_check(self->comm), WEFT_MISMATCH, "from rank 0");
    message_finish(&buffer);
}

static void wrong_arguments_are_refused(struct rank *self) {
    struct buffer buffer = outgoing(4, 0);
    weft_comm_t comm;
    EXPECT_ERROR(weft_all_reduce(buffer.data, buffer.mirror, 1, WEFT_INT32, WEFT_SUM, self->comm, NULL),
                 WEFT_INVALID_ARGUMENT, "plain host memory");
    EXPECT_ERROR(weft_recv(buffer.data, 1, WEFT_INT32, 0, self->comm, NULL), WEFT_INVALID_ARGUMENT,
                 "plain host memory");
    EXPECT_ERROR(send_buffer(self->comm, &buffer, 0, 7), WEFT_INVALID_ARGUMENT, "no tag");
    message_finish(&buffer);
    check_call(self->comm, plain_call(ALL_REDUCE, 1, 0));
    EXPECT_ERROR(weft_comm_init_rank_on(&comm, 2, share_id(self), self->rank, self->rank ? WEFT_ON_HOST : 0),
                 WEFT_MISMATCH, "others on host memory");
    EXPECT_ERROR(weft_comm_init_rank_on(&comm, 2, share_id(self), self->rank, 1000), WEFT_INVALID_ARGUMENT,
                 "the device is 1000");
}

static void memory_out_of_reach_is_refused(struct rank *self) {
    weft_comm_t on_host;
    void *far = NULL, *near = mirror_open(NULL, 4);
    int word = 0;
    EXPECT_OK(weft_mem_alloc_on(&far, 4, 3));
    EXPECT_ERROR(weft_all_reduce(near, far, 1, WEFT_INT32, WEFT_SUM, self->comm, NULL), WEFT_INVALID_ARGUMENT,
                 "is on GPU 3, which the communicator's GPU");
    EXPECT_OK(weft_comm_init_rank(&on_host, self->nranks, share_id(self), self->rank));
    EXPECT_ERROR(weft_all_reduce(&word, near, 1, WEFT_INT32, WEFT_SUM, on_host, NULL), WEFT_INVALID_ARGUMENT,
                 "is not host memory");
    EXPECT_ERROR(weft_send(far, 1, WEFT_INT32, 0, on_host, NULL), WEFT_INVALID_ARGUMENT,
                 "is not host memory");
    EXPECT_OK(weft_all_reduce(&word, &word, 1, WEFT_INT32, WEFT_SUM, on_host, NULL));
    EXPECT_OK(weft_comm_destroy(on_host));
    EXPECT_OK(weft_mem_free(far));
    mirror_close(near);
}

int main(int argc, char **argv) {
    static const struct job jobs[] = {
        JOB(a_call_only_enqueues, "aa"),
        JOB(calls_on_several_streams_keep_their_order, "aaa", .threads = true),
        JOB(a_group_keeps_the_order_of_two_communicators, "aa"),
        JOB(the_default_streams_work, "aa"),
        JOB(a_call_leaves_a_thread_without_a_context, "aa"),
        JOB(a_graph_replays_between_plain_calls, "aaa", .threads = true),
        LESSER_JOB(a_graph_replays_between_plain_calls, "aab"),
        JOB(replays_and_plain_calls_take_turns, "aa"),
        JOB(a_graph_orders_its_branches, "aa"),
        JOB(a_destroy_does_not_wait_for_other_kernels, "aa"),
        JOB(a_sender_may_leave_first, "aa"),
        JOB(a_sender_may_leave_first, "aa", .settings = "CUDA_DOUBLE_VMM=off"),
        JOB(an_abort_ends_a_spinning_kernel, "aa", .threads = true),
        JOB(an_abort_ends_a_spinning_kernel, "ab"),
        JOB(a_call_behind_an_aborted_one_does_nothing, "aa"),
        JOB(a_dead_peer_is_named, "aaa"),
        LESSER_JOB(a_dead_peer_is_named, "abc"),
        JOB(a_peer_that_leaves_is_named, "aa"),
        JOB(a_late_peer_times_out, "aa", .settings = "WEFT_TIMEOUT=3"),
        JOB(mismatched_calls_fail, "aa"),
        JOB(a_message_of_another_length_fails, "aa"),
        JOB(wrong_arguments_are_refused, "aa"),
        JOB(memory_out_of_reach_is_refused, "aa", .settings = "CUDA_DOUBLE_DEVICES=4"),
    };
    return run_jobs(jobs, LENGTH(jobs), argc, argv);
}
