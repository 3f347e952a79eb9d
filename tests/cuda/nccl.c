/* NCCL's ABI on GPUs, with one thread that drives them all. */
#include "cuda/gpu.h"

#include "nccl/checks.h"

#include <pthread.h>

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

static void open_all(struct gpu *gpus, ncclComm_t *comms, int *devices) {
    int count = 0;
    EXPECT_CUDA(cudaGetDeviceCount(&count));
    for (int rank = 0; rank < RANKS; rank++) {
        gpus[rank].device = devices[rank] = (RANKS - rank) % count;
        open_gpu(&gpus[rank], rank);
    }
    EXPECT(ncclCommInitAll(comms, RANKS, devices) == ncclSuccess);
}

static void close_all(struct gpu *gpus, ncclComm_t *comms) {
    for (int rank = 0; rank < RANKS; rank++)
        EXPECT(ncclCommDestroy(comms[rank]) == ncclSuccess && ncclMemFree(gpus[rank].sums) == ncclSuccess);
}

static void one_thread_drives_several_gpus(struct rank *self) {
    (void)self;
    struct gpu gpus[RANKS];
    ncclComm_t comms[RANKS];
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
static ncclResult_t sum_often_in_a_group(struct gpu *gpus, ncclComm_t *comms) {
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
    ncclComm_t comms[RANKS];
    open_all(gpus, comms, (int[RANKS]){0});
    EXPECT(sum_often_in_a_group(gpus, comms) == ncclSuccess);
    for (int rank = 0; rank < RANKS; rank++)
        expect_multiples(&gpus[rank], gpus[rank].sums, 6 * 3 * 3 * 3 * 3);
    close_all(gpus, comms);
}

static void blocking_launches_are_explained(struct rank *self) {
    (void)self;
    struct gpu gpus[RANKS];
    ncclComm_t comms[RANKS];
    open_all(gpus, comms, (int[RANKS]){0});
    EXPECT(sum_often_in_a_group(gpus, comms) == ncclInvalidUsage);
    EXPECT(
        strstr(ncclGetLastError(NULL), "with CUDA_LAUNCH_BLOCKING=1, one thread cannot drive ranks 0 and 1"));
    close_all(gpus, comms);
}

static void sum_on_all(struct gpu *gpus, ncclComm_t *comms, int count) {
    FOR_EACH_IN_A_GROUP(
        count,
        ncclAllReduce(gpus[i].sums, gpus[i].sums, COUNT, WEFT_INT32, WEFT_SUM, comms[i], gpus[i].stream),
        ncclSuccess);
}

static void register_all(struct gpu *gpus, ncclComm_t *comms, ncclWindow_t *windows) {
    FOR_EACH_IN_A_GROUP(RANKS,
                        ncclCommWindowRegister(comms[i], gpus[i].sums, sizeof(int[COUNT]), &windows[i], 1),
                        ncclSuccess);
}

/* The scalars are read at each replay. */
static void a_graph_replays_scaled_sums_on_windows(struct rank *self) {
    (void)self;
    struct gpu gpus[RANKS];
    ncclComm_t comms[RANKS];
    ncclWindow_t windows[RANKS];
    cudaGraphExec_t replays[RANKS];
    open_all(gpus, comms, (int[RANKS]){0});
    register_all(gpus, comms, windows);
    FAILS(ncclMemFree(gpus[0].sums), ncclInvalidUsage, "still registered");
    for (int rank = 0; rank < RANKS; rank++) {
        struct gpu *gpu = &gpus[rank];
        cudaGraph_t graph;
        ncclRedOp_t op;
        EXPECT_CUDA(cudaSetDevice(gpu->device));
        EXPECT_CUDA(cudaStreamBeginCapture(gpu->stream, cudaStreamCaptureModeGlobal));
        SUCCEEDS(
            ncclRedOpCreatePreMulSum(&op, gpu->neighbours, WEFT_INT32, WEFT_SCALAR_DEFERRED, comms[rank]));
        SUCCEEDS(ncclAllReduce(gpu->sums, gpu->sums, COUNT, WEFT_INT32, op, comms[rank], gpu->stream));
        SUCCEEDS(ncclRedOpDestroy(op, comms[rank]));
        EXPECT_CUDA(cudaStreamEndCapture(gpu->stream, &graph));
        EXPECT_CUDA(cudaGraphInstantiate(&replays[rank], graph, 0));
        EXPECT_CUDA(cudaGraphDestroy(graph));
    }
    for (int scalar = 1; scalar <= 2; scalar++) {
        for (int rank = 0; rank < RANKS; rank++)
            EXPECT_CUDA(cudaMemcpyAsync(gpus[rank].neighbours, &scalar, sizeof scalar, cudaMemcpyHostToDevice,
                                        gpus[rank].stream));
        for (int rank = 0; rank < RANKS; rank++)
            EXPECT_CUDA(cudaGraphLaunch(replays[rank], gpus[rank].stream));
        for (int rank = 0; rank < RANKS; rank++)
            expect_multiples(&gpus[rank], gpus[rank].sums, scalar == 1 ? 6 : 36);
        if (scalar == 1) SUCCEEDS(ncclCommWindowDeregister(comms[1], windows[1]));
    }
    for (int rank = 0; rank < RANKS; rank++) EXPECT_CUDA(cudaGraphExecDestroy(replays[rank]));
    close_all(gpus, comms);
}

/* As PyTorch does after a timeout. Rank 2 never makes the call. */
static void windows_go_before_the_abort_of_a_hang(struct rank *self) {
    (void)self;
    struct gpu gpus[RANKS];
    ncclComm_t comms[RANKS];
    ncclWindow_t windows[RANKS];
    open_all(gpus, comms, (int[RANKS]){0});
    register_all(gpus, comms, windows);
    sum_on_all(gpus, comms, RANKS - 1);
    for (int rank = 0; rank < RANKS - 1; rank++)
        SUCCEEDS(ncclCommWindowDeregister(comms[rank], windows[rank]));
    EXPECT(cudaStreamQuery(gpus[0].stream) == cudaErrorNotReady);
    SUCCEEDS(state_of(comms[0]));
    FOR_EACH_IN_A_GROUP(RANKS - 1, ncclCommAbort(comms[i]), ncclSuccess);
    EXPECT_CUDA(cudaStreamQuery(gpus[0].stream));
    GIVES(state_after(comms[2], ncclSuccess), ncclRemoteError);
    SUCCEEDS(ncclCommWindowDeregister(comms[2], windows[2]));
    for (int rank = 0; rank < RANKS; rank++) SUCCEEDS(ncclMemFree(gpus[rank].sums));
    SUCCEEDS(ncclCommAbort(comms[2]));
}

static void *abort_soon(void *comm) {
    sleep_us(200000);
    SUCCEEDS(ncclCommAbort(comm));
    return NULL;
}

/* The queue is full after two of the calls. */
static void an_abort_ends_a_blocked_launch(struct rank *self) {
    (void)self;
    struct gpu gpus[RANKS];
    ncclComm_t comms[RANKS];
    pthread_t watchdog;
    open_all(gpus, comms, (int[RANKS]){0});
    SUCCEEDS(ncclGroupStart());
    for (int i = 0; i < 6; i++) sum_on_all(gpus, comms, 1);
    EXPECT(pthread_create(&watchdog, NULL, abort_soon, comms[0]) == 0);
    GIVES(ncclGroupEnd(), ncclRemoteError);
    pthread_join(watchdog, NULL);
    comms[0] = NULL;
    close_all(gpus, comms);
}

static void a_shrink_ends_a_hang(struct rank *self) {
    (void)self;
    struct gpu gpus[RANKS];
    ncclComm_t comms[RANKS], shrunk[RANKS - 1];
    open_all(gpus, comms, (int[RANKS]){0});
    SUCCEEDS(ncclRecv(gpus[0].neighbours, COUNT, WEFT_INT32, 2, comms[0], gpus[0].stream));
    FOR_EACH_IN_A_GROUP(
        RANKS - 1, ncclCommShrink(comms[i], (int[]){2}, 1, &shrunk[i], NULL, NCCL_SHRINK_ABORT), ncclSuccess);
    sum_on_all(gpus, shrunk, RANKS - 1);
    for (int rank = 0; rank < RANKS - 1; rank++) expect_multiples(&gpus[rank], gpus[rank].sums, 1 + 2);
    FOR_EACH_IN_A_GROUP(RANKS - 1, ncclCommDestroy(shrunk[i]), ncclSuccess);
    close_all(gpus, comms);
}

static void a_finalize_lasts_as_long_as_the_calls(struct rank *self) {
    struct gpu gpus[2] = {{.device = 0}, {.device = 0}};
    ncclComm_t comms[2];
    ncclUniqueId id = id_from(self, 0);
    uint64_t bytes = 0;
    FAILS(ncclCommInitAll(comms, 2, (int[]){0, 99}), ncclInvalidArgument, "rank 1's device is 99");
    for (int rank = 0; rank < 2; rank++) open_gpu(&gpus[rank], rank);
    for (int rank = 0; rank < 2; rank++)
        GIVES(ncclCommInitRankConfig(&comms[rank], 2, id, rank, NONBLOCKING), ncclInProgress);
    for (int rank = 0; rank < 2; rank++) SUCCEEDS(outcome_of(comms[rank]));
    SUCCEEDS(ncclCommMemStats(comms[0], ncclStatGpuMemTotal, &bytes));
    EXPECT(bytes > MIB);

    sum_on_all(gpus, comms, 1);
    GIVES(ncclCommFinalize(comms[0]), ncclInProgress);
    sleep_us(50000);
    GIVES(state_of(comms[0]), ncclInProgress);
    sum_on_all(gpus + 1, comms + 1, 1);
    SUCCEEDS(outcome_of(comms[0]));
    expect_multiples(&gpus[0], gpus[0].sums, 1 + 2);
    FOR_EACH_IN_A_GROUP(2, ncclCommDestroy(comms[i]), ncclSuccess);
}

int main(int argc, char **argv) {
    static const struct job jobs[] = {
        JOB(one_thread_drives_several_gpus, "a", .unjoined = true),
        JOB(a_long_group_fits_a_short_queue, "a", .settings = "CUDA_DOUBLE_QUEUE_DEPTH=2", .unjoined = true),
        JOB(blocking_launches_are_explained, "a", .settings = "CUDA_LAUNCH_BLOCKING=1", .unjoined = true),
        JOB(a_graph_replays_scaled_sums_on_windows, "a", .unjoined = true),
        JOB(windows_go_before_the_abort_of_a_hang, "a", .unjoined = true),
        JOB(an_abort_ends_a_blocked_launch, "a", .settings = "CUDA_DOUBLE_QUEUE_DEPTH=2", .unjoined = true),
        JOB(a_shrink_ends_a_hang, "a", .unjoined = true),
        JOB(a_finalize_lasts_as_long_as_the_calls, "a", .unjoined = true),
    };
    return run_jobs(jobs, LENGTH(jobs), argc, argv);
}
