/* GPU communicators on the strict fabric, with and without GPUDirect RDMA. */
#include "api/matrix.h"
#include "api/message.h"
#include "api/trial.h"
#include "cuda/gpu.h"
#include "support/fabric.h"

#include <errno.h>

enum { LARGE_BYTES = 200000 };

static struct strict_counters after_traffic(const struct rank *self, uint64_t seed) {
    check_call(self->comm, plain_call(ALL_REDUCE, LARGE_BYTES / 4, seed));
    check_shift(self->comm, 1, LARGE_BYTES, seed);
    return count_nic(STRICT_EVERY_NIC);
}

static void expect_direct(const struct rank *self, enum strict_memory kind, bool flushes) {
    struct strict_counters counters = after_traffic(self, 0);
    EXPECT(counters.bytes_landed_in_gpu > LARGE_BYTES && (counters.reads > 0) == flushes);
    EXPECT(counters.open_registrations[kind] == 2 &&
           counters.open_registrations[STRICT_GPU_BY_DMABUF + STRICT_GPU_BY_ADDRESS - kind] == 0);
}

static void dmabuf_comes_first(struct rank *self) {
    expect_direct(self, STRICT_GPU_BY_DMABUF, false);
}

static void addresses_come_next(struct rank *self) {
    expect_direct(self, STRICT_GPU_BY_ADDRESS, false);
}

static void writes_are_flushed(struct rank *self) {
    expect_direct(self, STRICT_GPU_BY_DMABUF, true);
}

static void data_is_staged(struct rank *self) {
    EXPECT(after_traffic(self, 0).bytes_landed_in_gpu == 0);
}

static void staging_can_be_forbidden(struct rank *self) {
    data_is_staged(self);
    leave(self);
    configure(self, "WEFT_GPU_DIRECT=on");
    EXPECT_ERROR(
        weft_comm_init_rank_on(&self->comm, self->nranks, share_id(self), self->rank, device_for(self)),
        WEFT_SYSTEM_ERROR, "has no GPUDirect RDMA");
}

static void ranks_need_not_agree(struct rank *self) {
    rejoin(self, self->rank == 1 ? "WEFT_GPU_DIRECT=off" : NULL);
    register_heap(self->comm, self->rank == 2);
    check_collectives(self->comm, LARGE_BYTES, 0);
    EXPECT((count_nic(STRICT_EVERY_NIC).bytes_landed_in_gpu > 0) == (self->rank != 1));
}

static void each_gpu_has_its_own_nics(struct rank *self) {
    after_traffic(self, 0);
    for (int nic = 0; nic < 4; nic++) EXPECT((count_nic(nic).writes > 0) == (nic / 2 == self->rank));
}

static uint64_t open_on_gpu(void) {
    return count_nic(STRICT_EVERY_NIC).open_registrations[STRICT_GPU_BY_DMABUF];
}

/* The sender changes its message while the receiver is late, which gets the new one only if it was lent. */
static void expect_loan(struct rank *self, bool lends) {
    enum { BYTES = 50000 };
    unsigned char *message = mirror_open(NULL, BYTES), last = 0;
    EXPECT_CUDA(cudaMemsetAsync(message, 1, BYTES, own_stream()));
    if (self->rank == 0) {
        cudaStream_t beside;
        wait_for_stream();
        EXPECT_OK(weft_send(message, BYTES, WEFT_UINT8, 1, self->comm, own_stream()));
        lends ? sleep_us(300000) : wait_for_stream();
        EXPECT_CUDA(cudaStreamCreateWithFlags(&beside, cudaStreamNonBlocking));
        EXPECT_CUDA(cudaMemsetAsync(message, 2, BYTES, beside));
        EXPECT_CUDA(cudaStreamSynchronize(beside));
        EXPECT_CUDA(cudaStreamDestroy(beside));
        count_nic(0); /* ThreadSanitizer sees this order the NIC's read, but not the way through rank 1 */
    }
    meet(self);
    if (self->rank == 1) EXPECT_OK(weft_recv(message, BYTES, WEFT_UINT8, 0, self->comm, own_stream()));
    wait_for_stream();
    mirror_read(&last, message + BYTES - 1, 1);
    EXPECT(self->rank == 0 || last == 1 + lends);
    mirror_close(message);
}

static void nics_read_registered_buffers(struct rank *self) {
    uint64_t before = open_on_gpu();
    weft_registration_t registration = register_heap(self->comm, true);
    EXPECT(open_on_gpu() == 2 * before);
    expect_loan(self, true);
    check_collectives(self->comm, LARGE_BYTES, 0);
    check_collectives(self->comm, 20000, 1);
    EXPECT_OK(weft_comm_deregister(self->comm, registration));
    EXPECT(open_on_gpu() == before);
    expect_loan(self, false);
}

static void an_abort_ends_a_loan_once_the_nics_are_closed(struct rank *self) {
    char *buffer = mirror_open(NULL, LARGE_BYTES);
    register_heap(self->comm, true);
    if (self->rank == 0) {
        EXPECT_OK(weft_send(buffer, LARGE_BYTES, WEFT_INT8, 1, self->comm, own_stream()));
        sleep_us(100000);
        EXPECT_OK(weft_comm_abort(self->comm));
        wait_for_stream();
        EXPECT(open_on_gpu() == 0);
    }
    meet(self);
    mirror_close(buffer);
}

static void a_rail_fails_under_a_gpu(struct rank *self) {
    register_heap(self->comm, self->rank == 0);
    after_traffic(self, 0);
    if (self->rank == 0) act_on_nic(STRICT_CUT, 1);
    after_traffic(self, 1);
    act_on_nic(STRICT_MEND, 1);
    command_nic((struct strict_command){STRICT_FAIL, 0, 9, EIO, 13});
    EXPECT(after_traffic(self, 2).endpoints_opened > 2);
}

static void eight_ranks_hold_under_64_mib(struct rank *self) {
    size_t device_bytes = 0, pinned_bytes = 0;
    EXPECT_OK(weft_comm_gpu_memory(self->comm, &device_bytes, &pinned_bytes));
    EXPECT(open_on_gpu() > 0 && device_bytes < 64 * MIB);
}

#define EFA "STRICT_NICS=2"
#define FLUSHED EFA " STRICT_FLUSH=on CUDA_DOUBLE_C2C=on"

int main(int argc, char **argv) {
    static const struct job jobs[] = {
        LESSER_JOB(all_sizes, "ab", .settings = FLUSHED),
        LESSER_JOB(all_sizes, "aab", .settings = EFA " STRICT_GENERATION=p4d", .threads = true),
        LESSER_JOB(hierarchical_algorithms, "aabb", .settings = EFA, .threads = true),
        JOB(all_algorithms, "abc", .settings = EFA, .long_only = true),
        JOB(all_types_and_operators, "abb", .settings = EFA, .long_only = true),
        JOB(dmabuf_comes_first, "ab", .settings = EFA),
        JOB(addresses_come_next, "ab", .settings = EFA " STRICT_HMEM=address"),
        JOB(addresses_come_next, "ab", .settings = EFA " CUDA_DOUBLE_DMABUF=off"),
        JOB(writes_are_flushed, "ab", .settings = FLUSHED),
        JOB(staging_can_be_forbidden, "ab", .settings = EFA " STRICT_HMEM=off"),
        JOB(data_is_staged, "ab", .settings = EFA " STRICT_HMEM=copies"),
        JOB(data_is_staged, "ab", .settings = EFA " CUDA_DOUBLE_RDMA=off"),
        JOB(data_is_staged, "aabb", .settings = EFA " CUDA_DOUBLE_PEER_ACCESS=off"),
        LESSER_JOB(ranks_need_not_agree, "abc", .settings = EFA, .unjoined = true),
        JOB(each_gpu_has_its_own_nics, "ab",
            .settings = "STRICT_NICS=4 STRICT_PCI=0000:20:00.0,0000:21:00.0,0000:30:00.0,0000:31:00.0 "
                        "WEFT_TOPO_FILE=" SOURCE_DIRECTORY "/tests/cuda/rails.xml"),
        JOB(nics_read_registered_buffers, "ab", .settings = EFA),
        JOB(an_abort_ends_a_loan_once_the_nics_are_closed, "ab", .settings = EFA),
        JOB(a_rail_fails_under_a_gpu, "ab", .settings = FLUSHED " WEFT_RAIL_TIMEOUT=300ms"),
        LESSER_JOB(eight_ranks_hold_under_64_mib, "aaaabbbb", .settings = EFA " WEFT_GPU_BLOCKS=16",
                   .threads = true),
    };
    heaps_are_shareable = true;
    return run_jobs(jobs, LENGTH(jobs), argc, argv);
}
