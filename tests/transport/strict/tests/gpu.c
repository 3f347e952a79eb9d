/* The strict fabric on the CUDA double's memory. */
#include "rig.h"

#include <cuda.h>
#include <cuda_runtime_api.h>

#define DRIVER(name) ((__typeof__(&(name)))entry_point(#name))

enum { PAGE = 4096, GRANULE = 2 << 20 };

static void *entry_point(const char *name) {
    void *function;
    OK(cudaGetDriverEntryPointByVersion(name, &function, 12000, 0, NULL));
    return function;
}

static char *device_bytes(void) {
    void *bytes;
    OK(cudaMalloc(&bytes, BYTES));
    OK(cudaMemset(bytes, 0, BYTES));
    OK(cudaDeviceSynchronize());
    return bytes;
}

static char device_byte(const char *address) {
    char byte;
    OK(cudaMemcpy(&byte, address, 1, cudaMemcpyDeviceToHost));
    return byte;
}

static int forbid_cuda_calls(struct side *side) {
    return fi_setopt(&side->ep->fid, FI_OPT_ENDPOINT, OPT_CUDA_API_PERMITTED, &(bool){false}, sizeof(bool));
}

static void open_gpu_pair(bool forbids) {
    for (int nic = 0; nic < 2; nic++) {
        struct side *side = nic ? &b : &a;
        begin_side(side, nic, FI_HMEM);
        if (forbids) OK(forbid_cuda_calls(side));
        finish_side(side);
    }
    introduce(&a, &b);
    introduce(&b, &a);
}

static int register_gpu(struct side *side, const void *description, uint64_t flags) {
    struct fi_mr_attr attr = {
        .mr_iov = description, .iov_count = 1, .access = ANY_ACCESS, .iface = FI_HMEM_CUDA};
    return fi_mr_regattr(side->domain, &attr, flags, &side->mr);
}

static int use_by_address(struct side *side, char *bytes) {
    side->bytes = bytes;
    return register_gpu(side, &(struct iovec){bytes, BYTES}, 0);
}

static CUresult export(int *fd, const char *bytes, size_t size) {
    return DRIVER(cuMemGetHandleForAddressRange)(fd, (uintptr_t)bytes, size,
                                                 CU_MEM_RANGE_HANDLE_TYPE_DMA_BUF_FD, 0);
}

static int use_by_dmabuf(struct side *side, char *bytes) {
    struct mr_dmabuf dmabuf = {.offset = 8, .len = BYTES - 8, .base_addr = bytes};
    OK(export(&dmabuf.fd, bytes, BYTES));
    side->bytes = bytes + dmabuf.offset;
    int code = register_gpu(side, &dmabuf, MR_DMABUF);
    close(dmabuf.fd);
    return code;
}

static void gpus_are_source_and_target(void) {
    open_gpu_pair(true);
    OK(use_by_address(&a, device_bytes()));
    OK(use_by_dmabuf(&b, device_bytes()));
    OK(cudaMemcpy(a.bytes + 100, "\7", 1, cudaMemcpyHostToDevice));
    write_to_b(0, PAGE, 0);
    next_entry(&b);
    assert_int_equal(device_byte(b.bytes + 100), 7);
    assert_int_equal(control(STRICT_COUNT, 0).open_registrations[STRICT_GPU_BY_ADDRESS], 1);
    assert_int_equal(control(STRICT_COUNT, 1).open_registrations[STRICT_GPU_BY_DMABUF], 1);
    assert_int_equal(control(STRICT_COUNT, 1).bytes_landed_in_gpu, PAGE);
    OK(fi_close(&b.mr->fid));
    OK(cudaFree(b.bytes - 8));
}

static void a_write_shows_after_a_flush(void) {
    open_gpu_pair(true);
    struct side host = b;
    fi_addr_t self = introduce(&b, &b);
    OK(use_by_address(&b, device_bytes()));
    a.bytes[0] = 7;
    write_to_b(0, 8, 0);
    next_entry(&b);
    for (int of_gpu = 0; of_gpu < 2; of_gpu++) {
        assert_int_equal(device_byte(b.bytes), 0);
        const struct side *source = of_gpu ? &b : &host;
        POST(fi_read(b.ep, host.bytes, 4, fi_mr_desc(host.mr), self, (uintptr_t)source->bytes + PAGE,
                     fi_mr_key(source->mr), new_context()));
        OK(next_entry(&b).err);
    }
    assert_int_equal(device_byte(b.bytes), 7);
}

/* Two mappings side by side. Returns an address shortly before their seam. */
static char *virtual_bytes(bool rdma_capable) {
    CUmemAllocationProp properties = {.type = CU_MEM_ALLOCATION_TYPE_PINNED,
                                      .location = {CU_MEM_LOCATION_TYPE_DEVICE, 0},
                                      .allocFlags.gpuDirectRDMACapable = rdma_capable};
    CUmemAccessDesc access = {properties.location, CU_MEM_ACCESS_FLAGS_PROT_READWRITE};
    CUdeviceptr start;
    OK(DRIVER(cuMemAddressReserve)(&start, 2 * GRANULE, 0, 0, 0));
    for (int i = 0; i < 2; i++) {
        CUmemGenericAllocationHandle handle;
        OK(DRIVER(cuMemCreate)(&handle, GRANULE, &properties, 0));
        OK(DRIVER(cuMemMap)(start + i * GRANULE, GRANULE, 0, handle, 0));
    }
    OK(DRIVER(cuMemSetAccess)(start, 2 * GRANULE, &access, 1));
    return (char *)start + GRANULE - PAGE;
}

static void virtual_memory_must_be_rdma_capable(void) {
    open_gpu_pair(true);
    int fd;
    assert_int_equal(use_by_address(&b, virtual_bytes(false)), -FI_EFAULT);
    assert_int_equal(export(&fd, b.bytes, PAGE), CUDA_ERROR_INVALID_VALUE);
    assert_int_equal(export(&fd, device_bytes(), PAGE + 1), CUDA_ERROR_INVALID_VALUE);
    OK(use_by_dmabuf(&b, virtual_bytes(true)));
    memset(a.bytes, 7, 2 * PAGE);
    write_to_b(0, 2 * PAGE, 0);
    next_entry(&b);
    assert_int_equal(device_byte(b.bytes) + device_byte(b.bytes + 2 * PAGE - 1), 14);
}

static void one_way_of_registering_works(void) {
    open_gpu_pair(true);
    const char *way = getenv("STRICT_HMEM");
    bool by_address = way && strcmp(way, "address") == 0;
    assert_int_equal(use_by_address(&a, device_bytes()) == 0, by_address);
    assert_int_equal(use_by_dmabuf(&b, device_bytes()) == 0, !by_address);
}

static void the_provider_insists_on_copies(void) {
    begin_side(&a, 0, FI_HMEM);
    assert_int_equal(forbid_cuda_calls(&a), -FI_EOPNOTSUPP);
}

static void gpus_are_not_offered(void) {
    struct fi_info *hints = usual_hints();
    hints->caps |= FI_HMEM;
    assert_int_equal(count_offers(hints, NULL), 0);
}

static void expect_attributes(int rdma, int dmabuf, int atomics) {
    const int expected[][2] = {
        {CU_DEVICE_ATTRIBUTE_GPU_DIRECT_RDMA_SUPPORTED, rdma},
        {CU_DEVICE_ATTRIBUTE_GPU_DIRECT_RDMA_WITH_CUDA_VMM_SUPPORTED, rdma},
        {CU_DEVICE_ATTRIBUTE_DMA_BUF_SUPPORTED, dmabuf},
        {CU_DEVICE_ATTRIBUTE_HOST_NATIVE_ATOMIC_SUPPORTED, atomics},
        {CU_DEVICE_ATTRIBUTE_GPU_DIRECT_RDMA_WRITES_ORDERING, CU_GPU_DIRECT_RDMA_WRITES_ORDERING_OWNER}};
    int value;
    for (int i = 0; i < 5; i++) {
        OK(DRIVER(cuDeviceGetAttribute)(&value, expected[i][0], 0));
        assert_int_equal(value, expected[i][1]);
    }
    assert_int_equal(export(&value, device_bytes(), PAGE), dmabuf ? CUDA_SUCCESS : CUDA_ERROR_NOT_SUPPORTED);
}

static void devices_have_rdma(void) {
    expect_attributes(1, !getenv("CUDA_DOUBLE_DMABUF"), 0);
}

static void devices_have_only_c2c(void) {
    expect_attributes(0, 0, 1);
}

static void registered_as_host_memory(void) {
    open_gpu_pair(true);
    a.bytes = device_bytes();
    register_bytes(&a, BYTES, ANY_ACCESS);
}

static void cuda_calls_stay_permitted(void) {
    open_gpu_pair(false);
    OK(use_by_address(&b, device_bytes()));
    write_to_b(0, 8, 0);
    next_entry(&b);
}

static void freed_while_registered(void) {
    open_gpu_pair(true);
    OK(use_by_address(&a, device_bytes()));
    cudaFree(a.bytes);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        PASSES(gpus_are_source_and_target, "CUDA_DOUBLE_STRICT=on"),
        PASSES(a_write_shows_after_a_flush, "STRICT_FLUSH=on"),
        PASSES(virtual_memory_must_be_rdma_capable, ""),
        PASSES(one_way_of_registering_works, "STRICT_HMEM=address"),
        PASSES(one_way_of_registering_works, "STRICT_HMEM=dmabuf"),
        PASSES(the_provider_insists_on_copies, "STRICT_HMEM=copies"),
        PASSES(gpus_are_not_offered, "STRICT_HMEM=off"),
        PASSES(devices_have_rdma, ""),
        PASSES(devices_have_rdma, "CUDA_DOUBLE_DMABUF=off"),
        PASSES(devices_have_only_c2c, "CUDA_DOUBLE_RDMA=off CUDA_DOUBLE_C2C=on"),
        ABORTS(registered_as_host_memory, "", "registered as host memory"),
        ABORTS(cuda_calls_stay_permitted, "", "without FI_OPT_CUDA_API_PERMITTED=false"),
        ABORTS(freed_while_registered, "CUDA_DOUBLE_STRICT=on", "freed while"),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
