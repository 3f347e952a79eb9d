/* Memory, streams, events and graphs, as CUDA documents them. */
#include "checks.h"

#include <pthread.h>

static cudaEvent_t new_event(void) {
    cudaEvent_t event;
    assert_cuda(cudaEventCreate(&event));
    return event;
}

static void add_to(uint32_t *word, uint32_t value, cudaStream_t stream) {
    assert_cuda(launch(add, 1, 1, stream, (struct job){.to = word, .value = value}));
}

static cudaGraphExec_t end_capture(cudaStream_t stream) {
    cudaGraph_t graph;
    cudaGraphExec_t exec;
    assert_cuda(cudaStreamEndCapture(stream, &graph));
    assert_cuda(cudaGraphInstantiate(&exec, graph, 0));
    assert_cuda(cudaGraphDestroy(graph));
    return exec;
}

TEST(devices_are_found_by_bus_id) {
    int count, found;
    char id[16];
    assert_cuda(cudaGetDeviceCount(&count));
    assert_cuda(cudaDeviceGetPCIBusId(id, sizeof id, count - 1));
    assert_cuda(cudaDeviceGetByPCIBusId(&found, id));
    assert_int_equal(found, count - 1);
    assert_int_equal(cudaSetDevice(count), cudaErrorInvalidDevice);
    assert_string_equal(cudaGetErrorName(cudaPeekAtLastError()), "cudaErrorInvalidDevice");
    assert_int_equal(cudaGetLastError(), cudaErrorInvalidDevice);
    assert_cuda(cudaGetLastError());
}

TEST(pointers_tell_their_kind) {
    uint32_t *device = device_words(4), *pinned = pinned_words(4), plain = 0;
    const void *pointers[] = {[cudaMemoryTypeUnregistered] = &plain, pinned + 1, device + 1};
    for (int type = 0; type < 3; type++) {
        struct cudaPointerAttributes attributes;
        assert_cuda(cudaPointerGetAttributes(&attributes, pointers[type]));
        assert_int_equal(attributes.type, type);
    }
    assert_int_equal(cudaFree(device + 1), cudaErrorInvalidValue);
    assert_cuda(cudaFree(device));
    assert_cuda(cudaFreeHost(pinned));
}

TEST(a_stream_runs_in_order_behind_the_host) {
    load_kernels();
    uint32_t *word = device_words(1), source = 5;
    cudaStream_t stream = new_stream(cudaStreamNonBlocking);
    uint32_t *flag = hold(stream);
    assert_cuda(cudaMemcpyAsync(word, &source, sizeof source, cudaMemcpyHostToDevice, stream));
    source = 0;
    add_with_chevrons((struct job){.to = word, .value = 2}, 1, stream);
    assert_int_equal(cudaStreamQuery(stream), cudaErrorNotReady);
    assert_cuda(cudaStreamSynchronize(cudaStreamLegacy));
    set_flag(flag);
    assert_cuda(cudaStreamSynchronize(stream));
    assert_int_equal(read_word(word), 7);
    assert_cuda(cudaStreamDestroy(stream));
}

TEST(the_legacy_stream_and_blocking_streams_wait_for_each_other) {
    cudaStream_t orders[][2] = {{NULL, new_stream(cudaStreamDefault)},
                                {cudaStreamPerThread, cudaStreamLegacy}};
    for (int i = 0; i < 2; i++) {
        cudaEvent_t event = new_event();
        uint32_t *flag = hold(orders[i][0]);
        assert_cuda(cudaEventRecord(event, orders[i][1]));
        linger();
        assert_int_equal(cudaEventQuery(event), cudaErrorNotReady);
        set_flag(flag);
        assert_cuda(cudaEventSynchronize(event));
        assert_cuda(cudaEventDestroy(event));
    }
}

static void *add_on_own_stream(void *word) {
    add_to(word, 3, cudaStreamPerThread);
    return NULL;
}

TEST(a_threads_work_outlives_it) {
    uint32_t *word = device_words(1);
    pthread_t thread;
    assert_int_equal(pthread_create(&thread, NULL, add_on_own_stream, word), 0);
    pthread_join(thread, NULL);
    linger();
    assert_int_equal(read_word(word), 3);
}

static void set_flag_on_host(void *flag) {
    set_flag(flag);
}

TEST(events_order_streams_and_measure_time) {
    cudaStream_t first = new_stream(cudaStreamNonBlocking), second = new_stream(cudaStreamNonBlocking);
    cudaEvent_t start = new_event(), end = new_event();
    uint32_t called = 0;
    assert_cuda(cudaEventRecord(start, first));
    assert_cuda(cudaEventSynchronize(start));
    uint32_t *flag = hold(first);
    assert_cuda(cudaEventRecord(end, first));
    assert_cuda(cudaStreamWaitEvent(second, end, 0));
    assert_cuda(cudaLaunchHostFunc(second, set_flag_on_host, &called));
    linger();
    assert_int_equal(called, 0);
    set_flag(flag);
    assert_cuda(cudaDeviceSynchronize());
    assert_int_equal(called, 1);
    float milliseconds;
    assert_cuda(cudaEventElapsedTime(&milliseconds, start, end));
    assert_true(milliseconds > 40);
    assert_cuda(cudaEventDestroy(start));
    assert_cuda(cudaEventDestroy(end));
}

TEST(barriers_count_votes) {
    uint32_t *outcomes = pinned_words(3), expected[][3] = {{0, 0, 0}, {0, 1, 5}, {1, 1, 64}};
    for (int i = 0; i < 3; i++) {
        assert_cuda(launch(vote, 1, 64, NULL, (struct job){.to = outcomes, .value = expected[i][2]}));
        assert_cuda(cudaDeviceSynchronize());
        assert_memory_equal(outcomes, expected[i], sizeof expected[i]);
    }
}

TEST(a_graph_replays_its_branches) {
    uint32_t *word = device_words(1);
    cudaStream_t trunk = new_stream(cudaStreamDefault), branch = new_stream(cudaStreamDefault);
    cudaEvent_t event = new_event();
    enum cudaStreamCaptureStatus status;
    assert_cuda(cudaStreamBeginCapture(trunk, cudaStreamCaptureModeGlobal));
    add_to(word, 1, trunk);
    assert_cuda(cudaEventRecord(event, trunk));
    assert_cuda(cudaStreamWaitEvent(branch, event, 0));
    assert_cuda(cudaStreamIsCapturing(branch, &status));
    assert_int_equal(status, cudaStreamCaptureStatusActive);
    add_to(word, 10, branch);
    assert_cuda(cudaEventRecord(event, branch));
    assert_cuda(cudaStreamWaitEvent(trunk, event, 0));
    cudaGraphExec_t exec = end_capture(trunk);
    assert_int_equal(read_word(word), 0);
    for (int i = 0; i < 3; i++) assert_cuda(cudaGraphLaunch(exec, i % 2 ? branch : trunk));
    assert_cuda(cudaGraphExecDestroy(exec));
    assert_int_equal(read_word(word), 33);
    assert_cuda(cudaEventDestroy(event));
}

TEST(external_events_tie_a_graph_to_streams) {
    cudaStream_t inner = new_stream(cudaStreamNonBlocking), outer = new_stream(cudaStreamNonBlocking);
    cudaEvent_t before = new_event(), after = new_event();
    assert_cuda(cudaStreamBeginCapture(inner, cudaStreamCaptureModeGlobal));
    assert_cuda(cudaStreamWaitEvent(inner, before, cudaEventWaitExternal));
    assert_cuda(cudaEventRecordWithFlags(after, inner, cudaEventRecordExternal));
    cudaGraphExec_t exec = end_capture(inner);
    uint32_t *flag = hold(outer);
    assert_cuda(cudaEventRecord(before, outer));
    assert_cuda(cudaGraphLaunch(exec, inner));
    linger();
    assert_int_equal(cudaEventQuery(after), cudaErrorNotReady);
    set_flag(flag);
    assert_cuda(cudaEventSynchronize(after));
    assert_cuda(cudaGraphExecDestroy(exec));
    assert_cuda(cudaEventDestroy(before));
    assert_cuda(cudaEventDestroy(after));
}

/* The call fails with that error, and so does the capture. */
#define assert_spoils_capture(stream, call, error)                                                 \
    do {                                                                                           \
        cudaGraph_t graph;                                                                         \
        assert_cuda(cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal));                  \
        assert_int_equal(call, error);                                                             \
        assert_int_equal(cudaStreamEndCapture(stream, &graph), cudaErrorStreamCaptureInvalidated); \
    } while (0)

TEST(illegal_calls_spoil_a_capture) {
    cudaStream_t stream = new_stream(cudaStreamDefault);
    cudaEvent_t outside = new_event();
    void *memory = device_words(1);
    assert_cuda(cudaEventRecord(outside, stream));
    assert_spoils_capture(stream, cudaFree(memory), cudaErrorStreamCaptureUnsupported);
    assert_spoils_capture(stream, cudaMemsetAsync(memory, 0, 4, NULL), cudaErrorStreamCaptureImplicit);
    assert_spoils_capture(stream, cudaMalloc(&memory, 4), cudaErrorStreamCaptureUnsupported);
    assert_spoils_capture(stream, cudaStreamSynchronize(stream), cudaErrorStreamCaptureUnsupported);
    assert_spoils_capture(stream, cudaDeviceSynchronize(), cudaErrorStreamCaptureUnsupported);
    assert_spoils_capture(stream, cudaStreamWaitEvent(stream, outside, 0), cudaErrorStreamCaptureIsolation);
    assert_cuda(cudaEventDestroy(outside));
}

TEST(a_relaxed_thread_may_allocate_but_not_leave_a_branch) {
    cudaStream_t trunk = new_stream(cudaStreamNonBlocking), branch = new_stream(cudaStreamNonBlocking);
    cudaEvent_t event = new_event();
    enum cudaStreamCaptureMode mode = cudaStreamCaptureModeRelaxed;
    cudaGraph_t graph;
    assert_cuda(cudaStreamBeginCapture(trunk, cudaStreamCaptureModeGlobal));
    assert_cuda(cudaThreadExchangeStreamCaptureMode(&mode));
    uint32_t *word = pinned_words(1);
    assert_cuda(cudaThreadExchangeStreamCaptureMode(&mode));
    assert_cuda(cudaEventRecord(event, trunk));
    assert_cuda(cudaStreamWaitEvent(branch, event, 0));
    add_to(word, 1, branch);
    assert_int_equal(cudaStreamEndCapture(trunk, &graph), cudaErrorStreamCaptureUnjoined);
    assert_cuda(cudaEventDestroy(event));
}

int main(void) {
    const struct CMUnitTest tests[] = {
        isolated_test(devices_are_found_by_bus_id),
        isolated_test(pointers_tell_their_kind),
        isolated_test(a_stream_runs_in_order_behind_the_host),
        isolated_test(the_legacy_stream_and_blocking_streams_wait_for_each_other),
        isolated_test(a_threads_work_outlives_it),
        isolated_test(events_order_streams_and_measure_time),
        isolated_test(barriers_count_votes),
        isolated_test(a_graph_replays_its_branches),
        isolated_test(external_events_tie_a_graph_to_streams),
        isolated_test(illegal_calls_spoil_a_capture),
        isolated_test(a_relaxed_thread_may_allocate_but_not_leave_a_branch),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
