/* Every wait of a kernel ends too. A block that has waited a while says for whom, and goes on until it is
 * told that the communicator is aborted. */
#include "executor/cuda/state.h"
#include "executor/routing.h"

#include <stdio.h>

/* What a peer sent before it left or died may still be arriving, or be waiting for its block's turn. */
static const int64_t grace = 200 * WEFT_MILLISECOND, patience_with_leavers = 2 * WEFT_SECOND;

static void watch_strangers(const struct weft_gpu_executor *gpu, struct weft_watch *watch, int64_t now) {
    if (watch->stranger == 0) watch->stranger = (int)weft_read_posted(&gpu->site.report->stranger);
    int peer = watch->stranger - 1;
    if (peer < 0 || !weft_control_hear_out(gpu->options->control, &watch->hearing, peer, WEFT_MISMATCH, now))
        return;
    weft_gpu_fail(
        gpu, weft_fail(
                 WEFT_MISMATCH,
                 "rank %d got a message from %s that belongs to another call, or to one with other arguments",
                 gpu->rank, weft_control_name(gpu->options->control, peer).text));
}

static void watch_complaints(const struct weft_gpu_executor *gpu) {
    const struct weft_complaint *complaint = &gpu->site.report->complaint;
    /* Acquire: the kernel wrote the rest first. */
    if (atomic_load_explicit((const _Atomic uint64_t *)&complaint->kind, memory_order_acquire) !=
        WEFT_NO_COMPLAINT)
        weft_gpu_fail(gpu, weft_hear_complaint(gpu->options, *complaint));
}

static void watch_block(const struct weft_gpu_executor *gpu, struct weft_block_watch *block, uint64_t wait,
                        int64_t now) {
    int peer = weft_awaited_peer(wait);
    struct weft_lookout *lookout = &gpu->host->engine.lookout;
    /* A block of several waiting threads shows 0 for a moment whenever one is done. */
    if (peer < 0 || block->moves != wait >> WEFT_GPU_PEER_BITS) {
        weft_vigil_end(&block->vigil, lookout);
        *block = (struct weft_block_watch){.moves = wait >> WEFT_GPU_PEER_BITS};
        return;
    }
    if (weft_vigil_look(&block->vigil, lookout, now) && peer != gpu->rank)
        weft_vigil_probe(&block->vigil, lookout, peer);
    if (block->left_at == 0 && weft_control_peer(gpu->options->control, peer).left) block->left_at = now;
    bool is_deserted = block->left_at != 0 && now - block->left_at >= patience_with_leavers;
    if (!is_deserted && (block->left_at != 0 || !weft_vigil_is_long(&block->vigil, lookout))) return;

    char what[160];
    snprintf(what, sizeof what, "rank %d's GPU is in a call%s", gpu->rank,
             gpu->launches_block ? " (with CUDA_LAUNCH_BLOCKING=1, each rank needs a thread of its own)"
                                 : "");
    struct weft_hold_up hold_up = {WEFT_IN_KERNEL, peer, what};
    weft_status_t status = is_deserted ? weft_vigil_mourn(lookout, &hold_up)
                                       : weft_vigil_judge(&block->vigil, lookout, &hold_up);
    if (status != WEFT_OK) weft_gpu_fail(gpu, status);
}

void weft_watch_kernels(struct weft_gpu_executor *gpu, struct weft_watch *watch, bool lending, int64_t now) {
    struct weft_gpu_report *report = gpu->site.report;
    weft_status_t status = weft_fault_status(gpu->options->fault);
    if (status == WEFT_OK) {
        watch_complaints(gpu);
        watch_strangers(gpu, watch, now);
        for (int block = 0; block < gpu->blocks; block++)
            watch_block(gpu, &watch->blocks[block], weft_read_posted(&report->waits[block]), now);
        return;
    }
    if (watch->fault_seen == 0) watch->fault_seen = now;
    if (lending || (weft_fault_has_grace(gpu->options->fault) && now - watch->fault_seen < grace)) return;
    /* The trace comes first, since the program may exit once the kernel has ended. */
    if (weft_logbook_shut(gpu)) weft_gpu_trace_failure(gpu);
    atomic_store_explicit((_Atomic uint64_t *)&report->aborted, 1, memory_order_relaxed);
}
