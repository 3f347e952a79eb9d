/* The ways in which the double is as unforgiving as a GPU, and its settings. */
#include "virtual.h"

#include <pthread.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <sys/wait.h>

static cudaError_t copy_and_wait(uint32_t *to, uint32_t *from) {
    assert_cuda(launch(copy_vector, 1, 1, NULL, (struct job){.to = to, .from = from}));
    return cudaDeviceSynchronize();
}

TEST(touch_device_memory) {
    setrlimit(RLIMIT_CORE, &(struct rlimit){0});
    *(volatile uint32_t *)device_words(1) = 1;
}

TEST(the_host_cannot_touch_device_memory) {
    int status = wait_status(spawn(touch_device_memory, NULL));
    /* A sanitizer may catch the signal and exit. */
    assert_true(WIFSIGNALED(status) ? WTERMSIG(status) == SIGSEGV : WEXITSTATUS(status) != 0);
}

TEST(a_misaligned_vector_ruins_the_device) {
    uint32_t *words = device_words(16);
    assert_cuda(copy_and_wait(words, words + 4));
    assert_int_equal(copy_and_wait(words, words + 6), cudaErrorMisalignedAddress);
    assert_int_equal(cudaFree(words), cudaErrorMisalignedAddress);
}

TEST(a_kernel_cannot_pass_the_end) {
    uint32_t *words = device_words(7);
    assert_int_equal(copy_and_wait(words, words + 4), cudaErrorIllegalAddress);
}

TEST(a_kernel_cannot_touch_pageable_memory) {
    _Alignas(16) uint32_t pageable[4] = {0};
    assert_int_equal(copy_and_wait(device_words(4), pageable), cudaErrorIllegalAddress);
}

TEST(a_peer_needs_access) {
    uint32_t *words = device_words(8);
    assert_cuda(cudaSetDevice(1));
    assert_cuda(cudaDeviceEnablePeerAccess(0, 0));
    assert_int_equal(cudaDeviceEnablePeerAccess(0, 0), cudaErrorPeerAccessAlreadyEnabled);
    assert_cuda(copy_and_wait(words, words + 4));
    assert_cuda(cudaSetDevice(2));
    assert_int_equal(copy_and_wait(words, words + 4), cudaErrorIllegalAddress);
}

TEST(only_so_many_blocks_are_resident) {
    setenv("CUDA_DOUBLE_RESIDENT_BLOCKS", "3", 1);
    uint32_t *count = pinned_words(1), *give_up = pinned_words(1);
    assert_cuda(launch(meet, 3, 1, NULL, (struct job){.flag = count, .from = give_up, .value = 3}));
    assert_cuda(cudaDeviceSynchronize());
    for (int i = 0; i < 2; i++)
        assert_cuda(
            launch(meet, 2, 1, new_stream(0), (struct job){.flag = count, .from = give_up, .value = 7}));
    while (__atomic_load_n(count, __ATOMIC_RELAXED) < 6) linger();
    linger();
    assert_int_equal(__atomic_load_n(count, __ATOMIC_RELAXED), 6);
    set_flag(give_up);
    assert_cuda(cudaDeviceSynchronize());
    assert_int_equal(*count, 7);
}

#define assert_waits_for_kernels(call)                            \
    do {                                                          \
        uint32_t *flag = hold(new_stream(cudaStreamNonBlocking)); \
        pthread_t thread = set_flag_later(flag);                  \
        assert_cuda(call);                                        \
        assert_true(__atomic_load_n(flag, __ATOMIC_RELAXED));     \
        pthread_join(thread, NULL);                               \
    } while (0)

TEST(first_launches_and_frees_wait_for_running_kernels) {
    uint32_t *word = device_words(1), *pinned = pinned_words(1);
    assert_waits_for_kernels(launch(add, 1, 1, NULL, (struct job){.to = word}));
    assert_waits_for_kernels(cudaFree(word));
    assert_waits_for_kernels(cudaFreeHost(pinned));
}

TEST(a_kernel_without_translation_is_an_error) {
    assert_int_equal(launch(untranslated, 1, 1, NULL, (struct job){0}), cudaErrorNoKernelImageForDevice);
}

TEST(settings_take_features_away) {
    setenv("CUDA_DOUBLE_DEVICES", "2", 1);
    setenv("CUDA_DOUBLE_PEER_ACCESS", "off", 1);
    setenv("CUDA_DOUBLE_LEGACY_IPC", "off", 1);
    setenv("CUDA_DOUBLE_VMM", "off", 1);
    __typeof__(&cuMemAddressReserve) reserve;
    assert_cuda(cudaGetDriverEntryPointByVersion("cuMemAddressReserve", (void **)&reserve, 12000, 0, NULL));
    assert_int_equal(reserve(&(CUdeviceptr){0}, 2 << 20, 0, 0, 0), CUDA_ERROR_NOT_SUPPORTED);
    assert_int_equal(cudaSetDevice(2), cudaErrorInvalidDevice);
    assert_int_equal(cudaDeviceEnablePeerAccess(1, 0), cudaErrorPeerAccessUnsupported);
    assert_int_equal(cudaIpcGetMemHandle(&(cudaIpcMemHandle_t){0}, device_words(1)), cudaErrorNotSupported);
}

static void *seen_by_device(const void *pointer) {
    struct cudaPointerAttributes attributes;
    assert_cuda(cudaPointerGetAttributes(&attributes, pointer));
    return attributes.devicePointer;
}

TEST(memory_out_of_reach_has_no_device_pointer) {
    uint32_t *legacy = device_words(1), *mapped = map(create(0, granularity(), 0), 0, granularity());
    assert_ptr_equal(seen_by_device(mapped), mapped);
    assert_cuda(cudaSetDevice(1));
    assert_null(seen_by_device(legacy));
    assert_cuda(cudaDeviceEnablePeerAccess(0, 0));
    assert_ptr_equal(seen_by_device(legacy), legacy);
    assert_null(seen_by_device(mapped));
}

TEST(only_known_launch_attributes_pass) {
    uint32_t *word = device_words(1);
    void *arguments[] = {&(struct job){.to = word, .value = 3}};
    cudaLaunchAttribute attributes[] = {
        {.id = cudaLaunchAttributeMemSyncDomain, .val.memSyncDomain = cudaLaunchMemSyncDomainRemote},
        {.id = cudaLaunchAttributeCooperative}};
    cudaLaunchConfig_t config = {{1, 1, 1}, {1, 1, 1}, .attrs = attributes, .numAttrs = 1};
    assert_cuda(cudaLaunchKernelExC(&config, (void *)add, arguments));
    config.numAttrs = 2;
    assert_int_equal(cudaLaunchKernelExC(&config, (void *)add, arguments), cudaErrorInvalidValue);
    assert_int_equal(read_word(word), 3);
}

TEST(there_is_no_fabric_by_default) {
    assert_false(attribute_of(CU_DEVICE_ATTRIBUTE_HANDLE_TYPE_FABRIC_SUPPORTED, 0));
    assert_int_equal(try_to_create(&(handle_t){0}, 0, granularity(), FABRIC), CUDA_ERROR_NOT_SUPPORTED);
}

TEST(a_denied_fabric_looks_present) {
    setenv("CUDA_DOUBLE_FABRIC", "denied", 1);
    assert_true(attribute_of(CU_DEVICE_ATTRIBUTE_HANDLE_TYPE_FABRIC_SUPPORTED, 0));
    assert_int_equal(try_to_create(&(handle_t){0}, 0, granularity(), FABRIC | DESCRIPTOR),
                     CUDA_ERROR_NOT_PERMITTED);
}

TEST(a_fabric_handle_ends_with_its_last_mapping) {
    setenv("CUDA_DOUBLE_FABRIC", "on", 1);
    CUmemFabricHandle bytes;
    handle_t handle = create(0, granularity(), FABRIC);
    uint32_t *words = map(handle, 0, granularity());
    assert_cuda(DRIVER(cuMemExportToShareableHandle)(&bytes, handle, FABRIC, 0));
    assert_cuda(DRIVER(cuMemRelease)(handle));
    assert_int_equal(DRIVER(cuMemRelease)(handle), CUDA_ERROR_INVALID_VALUE);
    assert_cuda(DRIVER(cuMemImportFromShareableHandle)(&handle, &bytes, FABRIC));
    assert_cuda(DRIVER(cuMemRelease)(handle));
    assert_cuda(DRIVER(cuMemUnmap)((uintptr_t)words, granularity()));
    create(0, granularity(), FABRIC); /* takes the descriptor's number */
    assert_int_equal(DRIVER(cuMemImportFromShareableHandle)(&handle, &bytes, FABRIC),
                     CUDA_ERROR_INVALID_VALUE);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_host_cannot_touch_device_memory),
        isolated_test(a_misaligned_vector_ruins_the_device),
        isolated_test(a_kernel_cannot_pass_the_end),
        isolated_test(a_kernel_cannot_touch_pageable_memory),
        isolated_test(a_peer_needs_access),
        isolated_test(only_so_many_blocks_are_resident),
        isolated_test(first_launches_and_frees_wait_for_running_kernels),
        isolated_test(a_kernel_without_translation_is_an_error),
        isolated_test(settings_take_features_away),
        isolated_test(memory_out_of_reach_has_no_device_pointer),
        isolated_test(only_known_launch_attributes_pass),
        isolated_test(there_is_no_fabric_by_default),
        isolated_test(a_denied_fabric_looks_present),
        isolated_test(a_fabric_handle_ends_with_its_last_mapping),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
