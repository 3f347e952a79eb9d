/* NCCL's ABI on GPUs, with one thread that drives them all. */
#include "cuda/gpu.h"

#include "../../plugins/nccl/abi.h"

#include <string.h>

enum { RANKS = 3, COUNT = 30000 };

struct gpu {
    int device;
    cudaStream_t stream;
    void *sums, *neighbours;
};

static void open_gpu(struct gpu *gpu, int rank) {
    static int values[COUNT];
    for (int i = 0; i < COUNT; i++) values[i] = i * (rank + 1);
    EXPECT_CUDA(cudaSetDevice(gpu->device));
    EXPECT_CUDA(cudaStreamCreateWithFlags(&gpu->stream, cudaStreamNonBlocking));
    EXPECT(ncclMemAlloc(&gpu->sums, sizeof values) == ncclSuccess);
    EXPECT_CUDA(cudaMalloc(&gpu->neighbours, sizeof values));
    EXPECT_CUDA(cudaMemcpy(gpu->sums, values, sizeof values, cudaMemcpyHostToDevice));
    EXPECT_CUDA(cudaDeviceSynchronize());
}

static void expect_multiples(const struct gpu *gpu, const void *buffer, int factor) {
    static int values[COUNT];
    EXPECT_CUDA(cudaMemcpyAsync(values, buffer, sizeof values, cudaMemcpyDeviceToHost, gpu->stream));
    EXPECT_CUDA(cudaStreamSynchronize(gpu->stream));
    for (int i = 0; i < COUNT; i++) EXPECT(values[i] == i * factor);
}

static void open_all(struct gpu *gpus, weft_comm_t *comms, int *devices) {
    int count = 0;
    EXPECT_CUDA(cudaGetDeviceCount(&count));
    for (int rank = 0; rank < RANKS; rank++) {
        gpus[rank].device = devices[rank] = (RANKS - rank) % count;
        open_gpu(&gpus[rank], rank);
    }
    EXPECT(ncclCommInitAll(comms, RANKS, devices) == ncclSuccess);
}

static void close_all(struct gpu *gpus, weft_comm_t *comms) {
    for (int rank = 0; rank < RANKS; rank++)
        EXPECT(ncclCommDestroy(comms[rank]) == ncclSuccess && ncclMemFree(gpus[rank].sums) == ncclSuccess);
}

static void one_thread_drives_several_gpus(struct rank *self) {
    (void)self;
    struct gpu gpus[RANKS];
    weft_comm_t comms[RANKS];
    int devices[RANKS], device = -1;
    open_all(gpus, comms, devices);
    EXPECT_CUDA(cudaSetDevice(devices[0]));
    EXPECT(ncclGroupStart() == ncclSuccess);
    for (int rank = 0; rank < RANKS; rank++) {
        EXPECT(ncclSend(gpus[rank].sums, COUNT, WEFT_INT32, (rank + 1) % RANKS, comms[rank],
                        gpus[rank].stream) == ncclSuccess);
        EXPECT(ncclRecv(gpus[rank].neighbours, COUNT, WEFT_INT32, (rank + RANKS - 1) % RANKS, comms[rank],
                        gpus[rank].stream) == ncclSuccess);
    }
    EXPECT(ncclGroupEnd() == ncclSuccess);
    for (int rank = 0; rank < RANKS; rank++)
        EXPECT(ncclAllReduce(gpus[rank].sums, gpus[rank].sums, COUNT, WEFT_INT32, WEFT_SUM, comms[rank],
                             gpus[rank].stream) == ncclSuccess);
    EXPECT_CUDA(cudaGetDevice(&device));
    EXPECT(device == devices[0]);

    for (int rank = 0; rank < RANKS; rank++) {
        EXPECT(ncclCommCuDevice(comms[rank], &device) == ncclSuccess && device == devices[rank]);
        expect_multiples(&gpus[rank], gpus[rank].neighbours, 1 + (rank + RANKS - 1) % RANKS);
        expect_multiples(&gpus[rank], gpus[rank].sums, 1 + 2 + 3);
    }
    close_all(gpus, comms);
}

/* Each rank's calls come together, and are more than the driver's queue holds. */
static ncclResult_t sum_often_in_a_group(struct gpu *gpus, weft_comm_t *comms) {
    EXPECT(ncclGroupStart() == ncclSuccess);
    for (int rank = 0; rank < RANKS; rank++)
        for (int i = 0; i < 5; i++)
            ncclAllReduce(gpus[rank].sums, gpus[rank].sums, COUNT, WEFT_INT32, WEFT_SUM, comms[rank],
                          gpus[rank].stream);
    return ncclGroupEnd();
}

static void a_long_group_fits_a_short_queue(struct rank *self) {
    (void)self;
    struct gpu gpus[RANKS];
    weft_comm_t comms[RANKS];
    open_all(gpus, comms, (int[RANKS]){0});
    EXPECT(sum_often_in_a_group(gpus, comms) == ncclSuccess);
    for (int rank = 0; rank < RANKS; rank++)
        expect_multiples(&gpus[rank], gpus[rank].sums, 6 * 3 * 3 * 3 * 3);
    close_all(gpus, comms);
}

static void blocking_launches_are_explained(struct rank *self) {
    (void)self;
    struct gpu gpus[RANKS];
    weft_comm_t comms[RANKS];
    open_all(gpus, comms, (int[RANKS]){0});
    EXPECT(sum_often_in_a_group(gpus, comms) == ncclInvalidUsage);
    EXPECT(
        strstr(ncclGetLastError(NULL), "with CUDA_LAUNCH_BLOCKING=1, one thread cannot drive ranks 0 and 1"));
    close_all(gpus, comms);
}

int main(int argc, char **argv) {
    static const struct job jobs[] = {
        JOB(one_thread_drives_several_gpus, "a", .unjoined = true),
        JOB(a_long_group_fits_a_short_queue, "a", .settings = "CUDA_DOUBLE_QUEUE_DEPTH=2", .unjoined = true),
        JOB(blocking_launches_are_explained, "a", .settings = "CUDA_LAUNCH_BLOCKING=1", .unjoined = true),
    };
    return run_jobs(jobs, LENGTH(jobs), argc, argv);
}
