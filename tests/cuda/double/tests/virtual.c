#include "virtual.h"

#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

void *entry_point(const char *name) {
    void *function;
    enum cudaDriverEntryPointQueryResult found;
    assert_cuda(cudaGetDriverEntryPointByVersion(name, &function, 12010, cudaEnableDefault, &found));
    assert_int_equal(found, function ? cudaDriverEntryPointSuccess : cudaDriverEntryPointSymbolNotFound);
    return function;
}

int attribute_of(CUdevice_attribute attribute, int device) {
    int value;
    assert_cuda(DRIVER(cuDeviceGetAttribute)(&value, attribute, device));
    return value;
}

static CUmemAllocationProp memory_on(int device, unsigned types) {
    return (CUmemAllocationProp){.type = CU_MEM_ALLOCATION_TYPE_PINNED,
                                 .requestedHandleTypes = types,
                                 .location = {CU_MEM_LOCATION_TYPE_DEVICE, device}};
}

size_t granularity(void) {
    size_t size;
    CUmemAllocationProp properties = memory_on(0, DESCRIPTOR);
    assert_cuda(DRIVER(cuMemGetAllocationGranularity)(&size, &properties, CU_MEM_ALLOC_GRANULARITY_MINIMUM));
    return size;
}

CUresult try_to_create(handle_t *handle, int device, size_t size, unsigned types) {
    CUmemAllocationProp properties = memory_on(device, types);
    return DRIVER(cuMemCreate)(handle, size, &properties, 0);
}

handle_t create(int device, size_t size, unsigned types) {
    handle_t handle;
    assert_cuda(try_to_create(&handle, device, size, types));
    return handle;
}

uint32_t *map(handle_t handle, int device, size_t size) {
    CUdeviceptr start;
    CUmemAccessDesc access = {{CU_MEM_LOCATION_TYPE_DEVICE, device}, CU_MEM_ACCESS_FLAGS_PROT_READWRITE};
    assert_cuda(DRIVER(cuMemAddressReserve)(&start, size, 0, 0, 0));
    assert_cuda(DRIVER(cuMemMap)(start, size, 0, handle, 0));
    assert_int_not_equal(cudaMemset((void *)start, 0, 4), cudaSuccess);
    assert_cuda(DRIVER(cuMemSetAccess)(start, size, &access, 1));
    return (uint32_t *)start;
}

void need_fabric(void) {
    handle_t handle;
    setenv("CUDA_DOUBLE_FABRIC", "on", 1);
    assert_cuda(cudaSetDevice(0));
    need(attribute_of(CU_DEVICE_ATTRIBUTE_HANDLE_TYPE_FABRIC_SUPPORTED, 0));
    need(try_to_create(&handle, 0, granularity(), FABRIC) != CUDA_ERROR_NOT_PERMITTED);
    assert_cuda(DRIVER(cuMemRelease)(handle));
}

void run_pair(void (*first)(void **), void (*second)(void **)) {
    int sockets[2];
    assert_int_equal(socketpair(AF_UNIX, SOCK_STREAM, 0, sockets), 0);
    pid_t one = spawn(first, &sockets[0]);
    close(sockets[0]);
    pid_t other = spawn(second, &sockets[1]);
    close(sockets[1]);
    int statuses[] = {wait_status(one), wait_status(other)};
    assert_passed(statuses[0]);
    assert_passed(statuses[1]);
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

void send_handle(int socket, handle_t handle, CUmemAllocationHandleType type) {
    CUmemFabricHandle bytes;
    int fd = -1;
    assert_cuda(DRIVER(cuMemExportToShareableHandle)(type == FABRIC ? (void *)&bytes : &fd, handle, type, 0));
    if (type == FABRIC)
        assert_int_equal(write(socket, &bytes, sizeof bytes), sizeof bytes);
    else
        close(pass_descriptor(socket, fd));
}

handle_t receive_handle(int socket, CUmemAllocationHandleType type) {
    CUmemFabricHandle bytes;
    handle_t handle;
    if (type == FABRIC) assert_int_equal(read(socket, &bytes, sizeof bytes), sizeof bytes);
    intptr_t shared = type == FABRIC ? (intptr_t)&bytes : pass_descriptor(socket, -1);
    assert_cuda(DRIVER(cuMemImportFromShareableHandle)(&handle, (void *)shared, type));
    if (type != FABRIC) close((int)shared);
    return handle;
}

void meet_peer(int socket) {
    assert_int_equal(write(socket, "", 1), 1);
    assert_int_equal(read(socket, &(char){0}, 1), 1);
}
