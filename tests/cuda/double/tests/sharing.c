/* Device memory that two processes share, by the legacy calls and by VMM. */
#include "virtual.h"

#include <unistd.h>

static void add_and_tell(uint32_t *word, int socket) {
    assert_cuda(launch(add, 1, 1, NULL, (struct job){.to = word, .value = 42}));
    assert_cuda(cudaDeviceSynchronize());
    assert_int_equal(write(socket, "", 1), 1);
}

static void expect_addition(const uint32_t *word, int socket) {
    assert_int_equal(read(socket, &(char){0}, 1), 1);
    assert_int_equal(read_word(word), 42);
}

static void export_legacy(void **socket) {
    uint32_t *word = device_words(1);
    cudaIpcMemHandle_t handle;
    assert_cuda(cudaIpcGetMemHandle(&handle, word));
    assert_int_not_equal(cudaIpcOpenMemHandle(&(void *){0}, handle, cudaIpcMemLazyEnablePeerAccess), 0);
    assert_int_equal(write(*(int *)*socket, &handle, sizeof handle), sizeof handle);
    expect_addition(word, *(int *)*socket);
}

static void import_legacy(void **socket) {
    cudaIpcMemHandle_t handle;
    void *word;
    assert_int_equal(read(*(int *)*socket, &handle, sizeof handle), sizeof handle);
    assert_cuda(cudaIpcOpenMemHandle(&word, handle, cudaIpcMemLazyEnablePeerAccess));
    add_and_tell(word, *(int *)*socket);
    assert_cuda(cudaIpcCloseMemHandle(word));
}

static void export_virtual(int socket, unsigned requested, CUmemAllocationHandleType type) {
    assert_cuda(cudaSetDevice(0));
    assert_int_equal(try_to_create(&(handle_t){0}, 0, 4096, requested), CUDA_ERROR_INVALID_VALUE);
    handle_t handle = create(0, granularity(), requested);
    uint32_t *word = map(handle, 0, granularity());
    assert_int_not_equal(cudaIpcGetMemHandle(&(cudaIpcMemHandle_t){0}, word), cudaSuccess);
    assert_cuda(cudaMemset(word, 0, sizeof *word));
    assert_cuda(cudaDeviceSynchronize());
    send_handle(socket, handle, type);
    assert_cuda(DRIVER(cuMemRelease)(handle));
    meet_peer(socket);
    expect_addition(word, socket);
}

static void import_virtual(int socket, CUmemAllocationHandleType type) {
    assert_cuda(cudaSetDevice(0));
    handle_t handle = receive_handle(socket, type);
    uint32_t *word = map(handle, 0, granularity());
    assert_cuda(DRIVER(cuMemRelease)(handle));
    meet_peer(socket);
    add_and_tell(word, socket);
    CUdeviceptr start;
    size_t size;
    assert_cuda(DRIVER(cuMemGetAddressRange)(&start, &size, (uintptr_t)(word + 9)));
    assert_int_equal(start, (uintptr_t)word);
    assert_cuda(DRIVER(cuMemUnmap)(start, size));
    assert_cuda(DRIVER(cuMemAddressFree)(start, size));
}

static void export_descriptor(void **socket) {
    export_virtual(*(int *)*socket, DESCRIPTOR, DESCRIPTOR);
}

static void import_descriptor(void **socket) {
    import_virtual(*(int *)*socket, DESCRIPTOR);
}

static void export_fabric(void **socket) {
    need_fabric();
    export_virtual(*(int *)*socket, DESCRIPTOR | FABRIC, FABRIC);
}

static void import_fabric(void **socket) {
    need_fabric();
    import_virtual(*(int *)*socket, FABRIC);
}

TEST(legacy_handles_cross_processes) {
    run_pair(export_legacy, import_legacy);
}

TEST(descriptors_cross_processes) {
    run_pair(export_descriptor, import_descriptor);
}

TEST(fabric_handles_cross_processes) {
    run_pair(export_fabric, import_fabric);
}

TEST(only_a_requested_type_is_exported) {
    need_fabric();
    CUmemFabricHandle bytes;
    handle_t local = create(0, granularity(), DESCRIPTOR), remote = create(0, granularity(), FABRIC);
    assert_int_not_equal(DRIVER(cuMemExportToShareableHandle)(&bytes, local, FABRIC, 0), 0);
    assert_int_not_equal(DRIVER(cuMemExportToShareableHandle)(&bytes, remote, DESCRIPTOR, 0), 0);
}

TEST(an_address_leads_to_its_handle) {
    uint32_t *legacy = device_words(1);
    handle_t handle = create(0, granularity(), DESCRIPTOR), retained;
    uint32_t *words = map(handle, 0, granularity());
    assert_cuda(DRIVER(cuMemRelease)(handle));
    assert_cuda(DRIVER(cuMemRetainAllocationHandle)(&retained, words + 9));
    assert_int_equal(retained, handle);
    CUmemAllocationProp properties;
    assert_cuda(DRIVER(cuMemGetAllocationPropertiesFromHandle)(&properties, retained));
    assert_int_equal(properties.requestedHandleTypes, DESCRIPTOR);
    assert_int_equal(properties.location.type, CU_MEM_LOCATION_TYPE_DEVICE);
    assert_cuda(DRIVER(cuMemRelease)(retained));
    assert_int_equal(DRIVER(cuMemRetainAllocationHandle)(&retained, legacy), CUDA_ERROR_INVALID_VALUE);
}

TEST(an_unknown_entry_point_is_not_found) {
    assert_null(entry_point("cuNothingOfTheKind"));
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(legacy_handles_cross_processes), cmocka_unit_test(descriptors_cross_processes),
        cmocka_unit_test(fabric_handles_cross_processes), isolated_test(only_a_requested_type_is_exported),
        isolated_test(an_address_leads_to_its_handle),    isolated_test(an_unknown_entry_point_is_not_found),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
