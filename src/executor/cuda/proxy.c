/* The thread that serves the kernels. It reads no schedule and never calls CUDA, so graphs replay without it
 * knowing.
 *
 * A relay's messages, each with its label, go as the host engine's sends and receives, tagged with their
 * channel. No kernel can wake a thread, so it polls: soon after any traffic, and then ever less often. */
#include "base/process.h"
#include "executor/cuda/state.h"

static const int64_t between_looks = 10 * WEFT_MILLISECOND, longest_nap_with_relays = WEFT_MILLISECOND;

static void start_message(struct weft_gpu_executor *gpu, struct weft_relay *relay, uint64_t number) {
    size_t bytes = WEFT_GPU_LABEL_BYTES + gpu->site.slot_bytes;
    char *slot = relay->slots + number % WEFT_CHANNEL_ROOM * bytes;
    if (relay->sends) bytes = WEFT_GPU_LABEL_BYTES + ((const struct weft_gpu_label *)slot)->bytes;
    relay->envelope = (weft_envelope_t){.size = sizeof relay->envelope};
    relay->operation = (struct weft_operation){.request = &relay->request,
                                               .transfer = {relay->sends, relay->peer, relay->channel, slot,
                                                            bytes, relay->sends ? NULL : &relay->envelope}};
    weft_request_init(&relay->request, 1);
    relay->busy = true;
    weft_progress_submit(gpu->host, &(struct weft_queue){&relay->operation, &relay->operation});
}

/* Returns whether a message ended. A failure has raised the fault, which ends the kernel's wait. */
static bool serve(struct weft_gpu_executor *gpu, struct weft_relay *relay) {
    struct weft_relay_counters *counters = relay->counters;
    uint64_t served = atomic_load_explicit(&counters->proxy, memory_order_relaxed);
    bool ended = relay->busy && weft_request_is_done(&relay->request);
    if (ended) relay->busy = false;
    /* Release: the kernel comes after the host's reads of the slot, or its writes. */
    if (ended && weft_request_collect(&relay->request) == WEFT_OK)
        atomic_store_explicit(&counters->proxy, ++served, memory_order_release);
    if (relay->busy || weft_fault_status(gpu->options->fault) != WEFT_OK) return ended;

    /* Acquire: the host comes after the kernel's. A receive is issued only once a kernel waits for it. */
    uint64_t kernel = atomic_load_explicit(&counters->kernel, memory_order_acquire);
    if (relay->sends
            ? served < kernel
            : served == kernel && served < atomic_load_explicit(&counters->wanted, memory_order_relaxed))
        start_message(gpu, relay, served);
    return ended;
}

static void nap(struct weft_gpu_executor *gpu, int64_t until) {
    struct timespec deadline = weft_timespec(until);
    pthread_mutex_lock(&gpu->nap_lock);
    if (!gpu->stopping) pthread_cond_clockwait(&gpu->nap_ended, &gpu->nap_lock, CLOCK_MONOTONIC, &deadline);
    pthread_mutex_unlock(&gpu->nap_lock);
}

static void *run_proxy(void *argument) {
    struct weft_gpu_executor *gpu = argument;
    struct weft_watch watch = {0};
    for (int64_t last_traffic = 0, next_look = 0;;) {
        bool stopping = gpu->stopping, busy = false;
        int64_t now = weft_now();
        /* Acquire: pairs with whoever added a relay. */
        for (int i = atomic_load_explicit(&gpu->nrelays, memory_order_acquire) - 1; i >= 0; i--) {
            bool was_busy = gpu->relays[i].busy;
            if (serve(gpu, &gpu->relays[i]) || gpu->relays[i].busy != was_busy) last_traffic = now;
            busy |= gpu->relays[i].busy;
        }
        if (stopping && !busy) return NULL;
        if (now >= next_look) weft_watch_kernels(gpu, &watch, now), next_look = now + between_looks;
        int64_t quiet = (now - last_traffic) / 16,
                longest = gpu->most_relays > 0 ? longest_nap_with_relays : between_looks;
        if (stopping || quiet < 20 * WEFT_MICROSECOND)
            sched_yield();
        else
            nap(gpu, now + (quiet < longest ? quiet : longest));
    }
}

weft_status_t weft_proxy_start(struct weft_gpu_executor *gpu) {
    weft_status_t status = weft_thread_start(&gpu->proxy, "weft-proxy", run_proxy, gpu);
    gpu->has_proxy = status == WEFT_OK;
    return status;
}

void weft_proxy_stop(struct weft_gpu_executor *gpu) {
    pthread_mutex_lock(&gpu->nap_lock);
    gpu->stopping = true;
    pthread_cond_signal(&gpu->nap_ended);
    pthread_mutex_unlock(&gpu->nap_lock);
    if (gpu->has_proxy) pthread_join(gpu->proxy, NULL);
}
