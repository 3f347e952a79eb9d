/* Device memory that two processes share, by the legacy calls and by VMM. */
#include "checks.h"

#include <cuda.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

#define DRIVER(name) ((__typeof__(&(name)))entry_point(#name))

static const CUmemAllocationProp shareable = {.type = CU_MEM_ALLOCATION_TYPE_PINNED,
                                              .requestedHandleTypes =
                                                  CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR,
                                              .location.type = CU_MEM_LOCATION_TYPE_DEVICE};

static void *entry_point(const char *name) {
    void *function;
    enum cudaDriverEntryPointQueryResult found;
    assert_cuda(cudaSetDevice(0));
    assert_cuda(cudaGetDriverEntryPointByVersion(name, &function, 12000, cudaEnableDefault, &found));
    assert_int_equal(found, function ? cudaDriverEntryPointSuccess : cudaDriverEntryPointSymbolNotFound);
    return function;
}

/* Sends the descriptor, or receives one if it is negative. */
static int pass_descriptor(int socket, int fd) {
    _Alignas(struct cmsghdr) char control[CMSG_SPACE(sizeof fd)] = {0};
    struct msghdr message = {.msg_iov = &(struct iovec){&(char){0}, 1},
                             .msg_iovlen = 1,
                             .msg_control = control,
                             .msg_controllen = sizeof control};
    struct cmsghdr *header = (struct cmsghdr *)control;
    header->cmsg_len = CMSG_LEN(sizeof fd), header->cmsg_level = SOL_SOCKET, header->cmsg_type = SCM_RIGHTS;
    memcpy(CMSG_DATA(header), &fd, sizeof fd);
    assert_int_equal(fd < 0 ? recvmsg(socket, &message, 0) : sendmsg(socket, &message, 0), 1);
    memcpy(&fd, CMSG_DATA(header), sizeof fd);
    return fd;
}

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

static size_t granularity(void) {
    size_t size;
    assert_cuda(DRIVER(cuMemGetAllocationGranularity)(&size, &shareable, CU_MEM_ALLOC_GRANULARITY_MINIMUM));
    return size;
}

static uint32_t *map_and_release(CUmemGenericAllocationHandle handle) {
    CUdeviceptr start;
    CUmemAccessDesc access = {shareable.location, CU_MEM_ACCESS_FLAGS_PROT_READWRITE};
    assert_cuda(DRIVER(cuMemAddressReserve)(&start, granularity(), 0, 0, 0));
    assert_cuda(DRIVER(cuMemMap)(start, granularity(), 0, handle, 0));
    assert_cuda(DRIVER(cuMemRelease)(handle));
    assert_int_not_equal(cudaMemset((void *)start, 0, 4), cudaSuccess);
    assert_cuda(DRIVER(cuMemSetAccess)(start, granularity(), &access, 1));
    return (uint32_t *)start;
}

static void export_virtual(void **socket) {
    CUmemGenericAllocationHandle handle;
    int fd;
    assert_int_equal(DRIVER(cuMemCreate)(&handle, 4096, &shareable, 0), CUDA_ERROR_INVALID_VALUE);
    assert_cuda(DRIVER(cuMemCreate)(&handle, granularity(), &shareable, 0));
    assert_cuda(
        DRIVER(cuMemExportToShareableHandle)(&fd, handle, CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR, 0));
    uint32_t *word = map_and_release(handle);
    assert_int_not_equal(cudaIpcGetMemHandle(&(cudaIpcMemHandle_t){0}, word), cudaSuccess);
    assert_cuda(cudaMemset(word, 0, sizeof *word));
    assert_cuda(cudaDeviceSynchronize());
    pass_descriptor(*(int *)*socket, fd);
    expect_addition(word, *(int *)*socket);
}

static void import_virtual(void **socket) {
    CUmemGenericAllocationHandle handle;
    intptr_t fd = pass_descriptor(*(int *)*socket, -1);
    assert_cuda(DRIVER(cuMemImportFromShareableHandle)(&handle, (void *)fd,
                                                       CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR));
    uint32_t *word = map_and_release(handle);
    add_and_tell(word, *(int *)*socket);
    CUdeviceptr start;
    size_t size;
    assert_cuda(DRIVER(cuMemGetAddressRange)(&start, &size, (uintptr_t)(word + 9)));
    assert_int_equal(start, (uintptr_t)word);
    assert_cuda(DRIVER(cuMemUnmap)(start, size));
    assert_cuda(DRIVER(cuMemAddressFree)(start, size));
}

static void run_pair(void (*exporter)(void **), void (*importer)(void **)) {
    int sockets[2];
    assert_int_equal(socketpair(AF_UNIX, SOCK_STREAM, 0, sockets), 0);
    pid_t first = spawn(exporter, &sockets[0]);
    close(sockets[0]);
    pid_t second = spawn(importer, &sockets[1]);
    close(sockets[1]);
    assert_int_equal(wait_status(first) | wait_status(second), 0);
}

TEST(legacy_handles_cross_processes) {
    run_pair(export_legacy, import_legacy);
}

TEST(descriptors_cross_processes) {
    run_pair(export_virtual, import_virtual);
}

TEST(an_unknown_entry_point_is_not_found) {
    assert_null(entry_point("cuNothingOfTheKind"));
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(legacy_handles_cross_processes),
        cmocka_unit_test(descriptors_cross_processes),
        isolated_test(an_unknown_entry_point_is_not_found),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
