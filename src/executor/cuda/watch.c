/* Every wait of a kernel ends too. A block that has waited a while says for whom, and goes on until it is
 * told that the communicator is aborted. */
#include "executor/cuda/state.h"

#include <inttypes.h>

static const int64_t first_probe = 500 * WEFT_MILLISECOND, longest_between_probes = 8 * WEFT_SECOND;

/* What a peer sent before it left or died may still be arriving, or be waiting for its block's turn. */
static const int64_t grace = 200 * WEFT_MILLISECOND, patience_with_leavers = 2 * WEFT_SECOND;

static uint64_t read_word(const uint64_t *word) {
    return atomic_load_explicit((const _Atomic uint64_t *)word, memory_order_relaxed);
}

static void probe(const struct weft_gpu_executor *gpu, int peer) {
    weft_control_probe(gpu->options->control, peer, weft_history_latest(&gpu->host->engine.history));
}

static void fail(const struct weft_gpu_executor *gpu, weft_status_t status) {
    weft_control_fail(gpu->options->control, status, weft_error_text());
}

/* The probe may find the two calls that differ, which says more. */
static void watch_strangers(const struct weft_gpu_executor *gpu, struct weft_watch *watch, int64_t now) {
    int peer = (int)read_word(&gpu->site.report->stranger) - 1;
    if (peer < 0) return;
    if (watch->stranger_seen == 0) watch->stranger_seen = now, probe(gpu, peer);
    if (now - watch->stranger_seen < grace) return;
    fail(gpu,
         weft_fail(
             WEFT_MISMATCH,
             "rank %d got a message from %s that belongs to another call, or to one with other arguments",
             gpu->rank, weft_control_name(gpu->options->control, peer).text));
}

static void watch_block(const struct weft_gpu_executor *gpu, struct weft_block_watch *block, uint64_t wait,
                        int64_t now) {
    int peer = (int)(wait % (1U << WEFT_GPU_PEER_BITS)) - 1;
    if (peer < 0 || block->since == 0 || block->moves != wait >> WEFT_GPU_PEER_BITS) {
        /* A block of several waiting threads shows 0 for a moment whenever one is done. */
        *block = (struct weft_block_watch){wait >> WEFT_GPU_PEER_BITS, peer < 0 ? 0 : now,
                                           .next_probe = now + first_probe};
        return;
    }
    if (now >= block->next_probe) {
        probe(gpu, peer);
        block->next_probe =
            now + (now - block->since < longest_between_probes ? now - block->since : longest_between_probes);
    }
    struct weft_peer_news news = weft_control_peer(gpu->options->control, peer);
    struct weft_peer_name name = weft_control_name(gpu->options->control, peer);
    int64_t timeout = gpu->options->settings->timeout;
    if (news.left && block->left_at == 0) block->left_at = now;
    if (news.left && now - block->left_at >= patience_with_leavers)
        fail(gpu, weft_fail(WEFT_PEER_FAILED,
                            "%s has destroyed its communicator, after starting %" PRIu64
                            " collectives, but rank %d's GPU waits for it",
                            name.text, news.calls, gpu->rank));
    if (now >= weft_deadline(block->since, timeout))
        fail(gpu, weft_fail(WEFT_TIMED_OUT,
                            "rank %d's GPU has waited %g s (WEFT_TIMEOUT) for %s, which is alive%s",
                            gpu->rank, weft_seconds(timeout), name.text,
                            gpu->launches_block
                                ? "; with CUDA_LAUNCH_BLOCKING=1, each rank needs a thread of its own"
                                : ""));
}

void weft_watch_kernels(struct weft_gpu_executor *gpu, struct weft_watch *watch, bool lending, int64_t now) {
    struct weft_gpu_report *report = gpu->site.report;
    weft_status_t status = weft_fault_status(gpu->options->fault);
    if (status == WEFT_OK) {
        watch_strangers(gpu, watch, now);
        for (int block = 0; block < gpu->blocks; block++)
            watch_block(gpu, &watch->blocks[block], read_word(&report->waits[block]), now);
        return;
    }
    if (watch->fault_seen == 0) watch->fault_seen = now;
    if (!lending && (status != WEFT_PEER_FAILED || now - watch->fault_seen >= grace))
        atomic_store_explicit((_Atomic uint64_t *)&report->aborted, 1, memory_order_relaxed);
}
