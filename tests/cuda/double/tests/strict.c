/* What the double does only when asked: launches that block, and CUDA_DOUBLE_STRICT. */
#include "team.h"

#include <pthread.h>
#include <stdlib.h>
#include <unistd.h>

/* Whether the last of that many launches returns only when the first has ended. */
static bool last_launch_waits(int launches) {
    uint32_t *flag = pinned_words(1);
    pthread_t thread = set_flag_later(flag);
    for (int i = 0; i < launches; i++)
        assert_cuda(launch(await_flag, 1, 1, NULL, (struct job){.flag = flag, .value = 1}));
    bool waited = __atomic_load_n(flag, __ATOMIC_RELAXED);
    pthread_join(thread, NULL);
    return waited;
}

TEST(a_blocking_launch_waits_unless_it_is_captured) {
    setenv("CUDA_LAUNCH_BLOCKING", "1", 1);
    assert_true(last_launch_waits(1));
    cudaStream_t stream = new_stream(cudaStreamNonBlocking);
    uint32_t *flag = pinned_words(1);
    cudaGraph_t graph;
    cudaGraphExec_t exec;
    assert_cuda(cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal));
    assert_cuda(launch(await_flag, 1, 1, stream, (struct job){.flag = flag, .value = 1}));
    assert_cuda(cudaStreamEndCapture(stream, &graph));
    assert_cuda(cudaGraphInstantiate(&exec, graph, 0));
    pthread_t thread = set_flag_later(flag);
    assert_cuda(cudaGraphLaunch(exec, stream));
    assert_cuda(cudaStreamQuery(stream));
    pthread_join(thread, NULL);
    assert_cuda(cudaGraphExecDestroy(exec));
    assert_cuda(cudaGraphDestroy(graph));
}

TEST(a_launch_waits_for_room_in_its_stream) {
    setenv("CUDA_DOUBLE_QUEUE_DEPTH", "2", 1);
    uint32_t *first = hold(NULL), *second = hold(NULL);
    set_flag(first);
    set_flag(second);
    assert_true(last_launch_waits(3));
}

static CUcontext context(void) {
    CUcontext current;
    assert_cuda(DRIVER(cuCtxGetCurrent)(&current));
    return current;
}

TEST(a_thread_starts_without_a_context) {
    setenv("CUDA_DOUBLE_STRICT", "on", 1);
    assert_cuda(cudaGetDevice(&(int){0}));
    assert_cuda(DRIVER(cuMemRelease)(create(0, granularity(), 0)));
    assert_null(context());
    CUdeviceptr word = (uintptr_t)device_words(1);
    CUcontext first = context();
    assert_non_null(first);
    assert_cuda(DRIVER(cuCtxSetCurrent)(NULL));
    assert_null(context());
    assert_int_equal(DRIVER(cuMemGetAddressRange)(NULL, NULL, word), CUDA_ERROR_INVALID_CONTEXT);
    assert_cuda(cudaSetDevice(0));
    assert_ptr_equal(context(), first);
    assert_cuda(DRIVER(cuMemGetAddressRange)(NULL, NULL, word));
}

TEST(a_busy_streams_handle_comes_back_but_not_its_id) {
    setenv("CUDA_DOUBLE_STRICT", "on", 1);
    unsigned long long ids[2];
    cudaStream_t stream = new_stream(cudaStreamNonBlocking);
    uint32_t *flag = hold(stream);
    assert_cuda(cudaStreamGetId(stream, &ids[0]));
    assert_cuda(cudaStreamDestroy(stream));
    assert_int_equal(cudaStreamQuery(stream), cudaErrorInvalidResourceHandle);
    assert_ptr_equal(new_stream(cudaStreamNonBlocking), stream);
    assert_cuda(cudaStreamQuery(stream));
    assert_cuda(cudaStreamGetId(stream, &ids[1]));
    assert_int_not_equal(ids[0], ids[1]);
    set_flag(flag);
}

static void free_too_soon(void **state) {
    int socket = *(int *)*state;
    setenv("CUDA_DOUBLE_STRICT", "on", 1);
    uint32_t *word = device_words(1);
    cudaIpcMemHandle_t handle;
    assert_cuda(cudaIpcGetMemHandle(&handle, word));
    assert_int_equal(write(socket, &handle, sizeof handle), sizeof handle);
    meet_peer(socket);
    assert_cuda(cudaFree(word));
    meet_peer(socket);
}

static void use_too_long(void **state) {
    int socket = *(int *)*state;
    cudaIpcMemHandle_t handle;
    void *words[2];
    assert_int_equal(read(socket, &handle, sizeof handle), sizeof handle);
    for (int device = 0; device < 2; device++) {
        assert_cuda(cudaSetDevice(device));
        assert_cuda(cudaIpcOpenMemHandle(&words[device], handle, cudaIpcMemLazyEnablePeerAccess));
        assert_cuda(run_on(device, add, (struct job){.to = words[device]}));
    }
    meet_peer(socket);
    meet_peer(socket);
    assert_cuda(cudaMemset(words[1], 0, 4));
    assert_int_equal(cudaDeviceSynchronize(), cudaErrorIllegalAddress);
    assert_int_equal(run_on(0, add, (struct job){.to = words[0]}), cudaErrorIllegalAddress);
}

TEST(memory_that_its_exporter_freed_faults) {
    run_pair(free_too_soon, use_too_long);
}

static cudaError_t relay_with(const char *module) {
    setenv("CUDA_DOUBLE_STRICT", "on", 1);
    setenv("CUDA_DOUBLE_KERNELS", module, 1);
    struct team team = form_team(2);
    uint32_t *flags = pinned_words(2);
    set_flag(flags);
    assert_cuda(launch(switch_relay, 1, 4, NULL,
                       (struct job){.to = pinned_words(16), .from = team.multicast[0], .flag = flags}));
    return cudaDeviceSynchronize();
}

TEST(fenced_aliases_pass) {
    assert_cuda(relay_with(""));
}

TEST(an_alias_needs_a_fence_after_an_acquire) {
    assert_int_equal(relay_with("double_alias_0"), cudaErrorLaunchFailure);
}

TEST(an_alias_needs_a_fence_before_a_release) {
    assert_int_equal(relay_with("double_alias_1"), cudaErrorLaunchFailure);
}

TEST(a_fence_releases_only_the_accesses_before_it) {
    setenv("CUDA_DOUBLE_STRICT", "on", 1);
    struct team team = form_team(2);
    struct job job = {.to = team.multicast[0], .value = 7};
    assert_cuda(run_on(0, switch_post, job));
    assert_int_equal(read_word(team.memory[1]), 7);
    job.flag = pinned_words(1);
    assert_int_equal(run_on(0, switch_post, job), cudaErrorLaunchFailure);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        isolated_test(a_blocking_launch_waits_unless_it_is_captured),
        isolated_test(a_launch_waits_for_room_in_its_stream),
        isolated_test(a_thread_starts_without_a_context),
        isolated_test(a_busy_streams_handle_comes_back_but_not_its_id),
        cmocka_unit_test(memory_that_its_exporter_freed_faults),
        isolated_test(fenced_aliases_pass),
        isolated_test(an_alias_needs_a_fence_after_an_acquire),
        isolated_test(an_alias_needs_a_fence_before_a_release),
        isolated_test(a_fence_releases_only_the_accesses_before_it),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
