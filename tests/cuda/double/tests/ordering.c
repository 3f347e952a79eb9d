/* Kernels that hand data over are clean under ThreadSanitizer, and each planted fault is a race. */
#include "team.h"

#include "../machine/sanitizer.h"

#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

enum { THREADS = 32, RANKS = 8, BLOCKS = 16 };

/* The consumer uses the data on its stream: a wait on the host in between would order everything. */
static uint32_t hand_over(int consumer) {
    uint32_t *data = device_words(THREADS), *flag = device_words(1), *copy = pinned_words(THREADS);
    cudaStream_t producing = new_stream(cudaStreamNonBlocking);
    load_kernels();
    assert_cuda(cudaSetDevice(consumer));
    if (consumer != 0) assert_cuda(cudaDeviceEnablePeerAccess(0, 0));
    cudaStream_t consuming = new_stream(cudaStreamNonBlocking);
    assert_cuda(launch(consume, 1, THREADS, consuming, (struct job){.to = copy, .from = data, .flag = flag}));
    linger();
    assert_cuda(cudaSetDevice(0));
    assert_cuda(launch(produce, 1, THREADS, producing, (struct job){.to = data, .flag = flag, .value = 9}));
    assert_cuda(cudaStreamSynchronize(consuming));
    assert_cuda(cudaStreamSynchronize(producing));
    return copy[THREADS - 1];
}

TEST(devices_hand_over_cleanly) {
    assert_int_equal(hand_over(1), 9);
}

TEST(kernels_pair_with_the_hosts_atomics) {
    uint32_t *data = pinned_words(THREADS), *copy = pinned_words(THREADS), *flags = pinned_words(2);
    load_kernels();
    assert_cuda(launch(consume, 1, THREADS, NULL, (struct job){.to = copy, .from = data, .flag = &flags[0]}));
    assert_cuda(launch(produce, 1, THREADS, NULL, (struct job){.to = data, .flag = &flags[1], .value = 9}));
    data[5] = 7;
    set_flag(&flags[0]);
    while (!__atomic_load_n(&flags[1], __ATOMIC_ACQUIRE)) linger();
    assert_int_equal(copy[5], 7);
    assert_int_equal(data[5], 9);
}

/* More CUDA threads than the sanitizer can have fibers. */
TEST(many_spinning_blocks_all_progress) {
    uint32_t *count = pinned_words(1), *never = pinned_words(1), all = RANKS * BLOCKS * 64;
    cudaStream_t streams[RANKS];
    for (int rank = 0; rank < RANKS; rank++) {
        assert_cuda(cudaSetDevice(rank % 4));
        streams[rank] = new_stream(cudaStreamNonBlocking);
        assert_cuda(launch(meet, BLOCKS, 64, streams[rank],
                           (struct job){.flag = count, .from = never, .value = all}));
    }
    for (int rank = 0; rank < RANKS; rank++) assert_cuda(cudaStreamSynchronize(streams[rank]));
    assert_int_equal(*count, all);
}

/* Device 1 writes its own memory, and device 0 reads that through the switch. */
static uint32_t relay(int consumer) {
    struct team team = form_team(2);
    uint32_t *flags = pinned_words(2), *sums = pinned_words(THREADS);
    for (int i = 0; i < THREADS; i += 4) fill_vector(team.memory[0] + i, 0, bits_of(1));
    assert_cuda(cudaSetDevice(consumer));
    assert_cuda(launch(switch_relay, 1, THREADS / 4, NULL,
                       (struct job){.to = sums, .from = team.multicast[consumer], .flag = flags}));
    assert_cuda(cudaSetDevice(1));
    assert_cuda(launch(produce, 1, THREADS, NULL,
                       (struct job){.to = team.memory[1], .flag = flags, .value = bits_of(2)}));
    assert_cuda(cudaSetDevice(consumer));
    assert_cuda(cudaDeviceSynchronize());
    return sums[THREADS - 1];
}

TEST(the_switch_hands_over_cleanly) {
    assert_int_equal(relay(0), bits_of(3));
}

struct trial {
    uint32_t (*scenario)(int consumer);
    const char *module;
    int consumer, log;
};

static void run_trial(void **state) {
    const struct trial *trial = *state;
    dup2(trial->log, STDERR_FILENO);
    setenv("CUDA_DOUBLE_KERNELS", trial->module, 1);
    trial->scenario(trial->consumer);
}

static bool is_race(uint32_t (*scenario)(int consumer), const char *module, int consumer) {
    if (!sanitizer_present()) skip();
    struct trial trial = {scenario, module, consumer, memfd_create("log", 0)};
    int status = wait_status(spawn(run_trial, &trial));
    char log[4096] = "";
    assert_true(pread(trial.log, log, sizeof log - 1, 0) >= 0);
    close(trial.log);
    bool reported = strstr(log, "ThreadSanitizer: data race");
    if (reported != (status != 0)) fail_msg("status %d: %s", status, log);
    return reported;
}

TEST(a_dropped_release_is_caught) {
    assert_true(is_race(hand_over, "double_release", 1));
}

TEST(a_dropped_acquire_is_caught) {
    assert_true(is_race(hand_over, "double_acquire", 1));
}

TEST(a_dropped_barrier_is_caught_on_either_side) {
    assert_true(is_race(hand_over, "double_barrier_produce", 1));
    assert_true(is_race(hand_over, "double_barrier_consume", 1));
}

TEST(the_scope_of_one_gpu_is_caught_only_between_two) {
    assert_true(is_race(hand_over, "double_scope", 1));
    assert_false(is_race(hand_over, "double_scope", 0));
}

static uint32_t store_from_both(int first) {
    struct team team = form_team(2);
    for (int i = 0; i < 2; i++) {
        int device = (first + i) % 2;
        assert_cuda(cudaSetDevice(device));
        assert_cuda(launch(switch_store, 1, 1, NULL, (struct job){.to = team.multicast[device]}));
        linger();
    }
    return read_word(team.memory[0] + 4);
}

TEST(races_through_the_switch_are_caught) {
    assert_true(is_race(relay, "double_acquire", 0));
    assert_true(is_race(store_from_both, "", 0));
}

int main(void) {
    const struct CMUnitTest tests[] = {
        isolated_test(devices_hand_over_cleanly),
        isolated_test(kernels_pair_with_the_hosts_atomics),
        isolated_test(many_spinning_blocks_all_progress),
        isolated_test(the_switch_hands_over_cleanly),
        cmocka_unit_test(races_through_the_switch_are_caught),
        cmocka_unit_test(a_dropped_release_is_caught),
        cmocka_unit_test(a_dropped_acquire_is_caught),
        cmocka_unit_test(a_dropped_barrier_is_caught_on_either_side),
        cmocka_unit_test(the_scope_of_one_gpu_is_caught_only_between_two),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
