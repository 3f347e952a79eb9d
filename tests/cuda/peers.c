/* GPUs whose peers disagree where no host sees it, or say what no kernel would. */
#include "cuda/gpu.h"
#include "executor/cuda/state.h"
#include "peers/inside.h"

/* ---- Mismatches ---- */

static atomic_bool is_open;

static void await_opening(void *unused) {
    (void)unused;
    while (!is_open) sleep_us(200);
}

/* Each host is far past the call before any kernel can tell. */
static void a_mismatch_far_back_in_the_queue_is_shown(struct rank *self) {
    struct trial trial;
    trial_prepare(&trial, self->comm, plain_call(ALL_REDUCE, 10 + (size_t)self->rank, 0), NULL);
    EXPECT_CUDA(cudaLaunchHostFunc(own_stream(), await_opening, NULL));
    EXPECT_OK(trial_issue(&trial));
    for (int i = 0; i < 300; i++)
        EXPECT_OK(weft_broadcast(NULL, NULL, 0, WEFT_INT8, 0, self->comm, own_stream()));
    meet(self);
    is_open = true;
    wait_for_stream();
    EXPECT_ERROR(weft_comm_check(self->comm), WEFT_MISMATCH, "all_reduce(count 10, int32, sum)");
    EXPECT_ERROR(weft_comm_check(self->comm), WEFT_MISMATCH, "all_reduce(count 11, int32, sum)");
    trial_discard(&trial);
}

static cudaGraphExec_t capture(struct trial *trial) {
    cudaGraph_t graph;
    cudaGraphExec_t replay;
    EXPECT_CUDA(cudaStreamBeginCapture(own_stream(), cudaStreamCaptureModeThreadLocal));
    EXPECT_OK(trial_issue(trial));
    EXPECT_CUDA(cudaStreamEndCapture(own_stream(), &graph));
    EXPECT_CUDA(cudaGraphInstantiate(&replay, graph, 0));
    EXPECT_CUDA(cudaGraphDestroy(graph));
    return replay;
}

/* Both capture the same two calls, and each replays another. */
static weft_status_t replay_apart(const struct rank *self, size_t first, size_t second) {
    struct trial trials[2];
    cudaGraphExec_t replays[2];
    for (int i = 0; i < 2; i++) {
        trial_prepare(&trials[i], self->comm, plain_call(ALL_REDUCE, i ? second : first, 0), NULL);
        replays[i] = capture(&trials[i]);
    }
    EXPECT_CUDA(cudaGraphLaunch(replays[self->rank], own_stream()));
    wait_for_stream();
    for (int i = 0; i < 2; i++) {
        EXPECT_CUDA(cudaGraphExecDestroy(replays[i]));
        trial_discard(&trials[i]);
    }
    return weft_comm_check(self->comm);
}

static void other_graphs_are_a_mismatch(struct rank *self) {
    EXPECT_ERROR(replay_apart(self, 10, 10), WEFT_MISMATCH, "from rank 0 (host|from rank 1 (host");
}

/* The two kernels have no channel in common, and the hosts' records agree. */
static void graphs_that_never_meet_time_out(struct rank *self) {
    EXPECT_ERROR(replay_apart(self, 10, 20000), WEFT_TIMED_OUT, "for rank 0 (host|for rank 1 (host");
}

/* ---- Labels ---- */

/* As the proxy would, on the channel of the first stripe of sends. */
static void relay(const struct rank *self, void *message, size_t bytes) {
    struct weft_operation send = {.transfer = {true, VICTIM, self->comm->gpu->blocks, message, bytes}};
    weft_progress_run(&self->comm->progress, &(struct weft_queue){&send, &send}, 1);
}

static void labels_are_checked(struct rank *self) {
    static const struct {
        uint64_t says;
        size_t first, second;
    } forgeries[] = {{100, WEFT_GPU_LABEL_BYTES + 99, 0},
                     {100, WEFT_GPU_LABEL_BYTES + 101, 0},
                     {100, 8, 0},
                     {100, WEFT_GPU_LABEL_BYTES, 99},
                     {UINT64_MAX - 99, WEFT_GPU_LABEL_BYTES - 100, 0},
                     {8 * MIB, WEFT_GPU_LABEL_BYTES, 0}};
    static struct weft_gpu_label message[16];
    for (size_t i = 0; i < LENGTH(forgeries); i++) {
        rejoin(self, NULL);
        struct buffer buffer = incoming(100, 0, 0);
        message->bytes = forgeries[i].says;
        if (self->rank == VICTIM) EXPECT_OK(receive_buffer(self->comm, &buffer, FORGER, 0));
        if (self->rank == FORGER) relay(self, message, forgeries[i].first);
        if (self->rank == FORGER && forgeries[i].second) relay(self, message, forgeries[i].second);
        expect_rejection(await_fault(self), "came for a label");
        message_finish(&buffer);
    }
}

static void cards_are_checked(struct rank *self) {
    struct weft_arena_card card = self->comm->gpu->arena.card;
    size_t needed = self->comm->gpu->map.end;
    EXPECT(weft_arena_card_is_sound(&card, needed) && !weft_arena_card_is_sound(&card, card.bytes + 1));
    memset(card.address, '0', sizeof card.address);
    EXPECT(!weft_arena_card_is_sound(&card, needed));
}

int main(int argc, char **argv) {
    static const struct job jobs[] = {
        JOB(a_mismatch_far_back_in_the_queue_is_shown, "aa"),
        JOB(other_graphs_are_a_mismatch, "aa"),
        JOB(other_graphs_are_a_mismatch, "ab", .long_only = true),
        JOB(graphs_that_never_meet_time_out, "aa", .settings = "WEFT_TIMEOUT=3", .long_only = true),
        JOB(labels_are_checked, "ab", .unjoined = true),
        JOB(cards_are_checked, "a"),
    };
    return run_jobs(jobs, LENGTH(jobs), argc, argv);
}
