/* The thread that serves the kernels. It reads no schedule and never calls CUDA, so graphs replay without it
 * knowing.
 *
 * A relay's messages, each with its label, go as the host engine's sends and receives, tagged with their
 * channel. No kernel can wake a thread, so it polls: soon after any traffic, and then ever less often. */
#include "base/process.h"
#include "channel/message.h"
#include "executor/cuda/state.h"

#include <inttypes.h>

static const int64_t between_looks = 10 * WEFT_MILLISECOND, short_nap = WEFT_MILLISECOND;

/* ---- Messages ---- */

/* Where the kernel expects the data of a message that is not lent. */
static char *slot_of(const struct weft_gpu_executor *gpu, const struct weft_relay *relay, uint64_t number) {
    struct weft_gpu_label *label = weft_relay_label(gpu, relay, number);
    return relay->bulk && label->bytes > WEFT_SMALL_BYTES
               ? relay->bulk + number % WEFT_CHANNEL_ROOM * gpu->site.slot_bytes
               : (char *)label + WEFT_GPU_LABEL_BYTES;
}

static void add_part(struct weft_relay *relay, struct weft_queue *parts, const void *start, size_t bytes) {
    struct weft_operation *part = &relay->operations[parts->first != NULL];
    relay->envelope = (weft_envelope_t){.size = sizeof relay->envelope};
    *part = (struct weft_operation){.request = &relay->request,
                                    .transfer = {relay->sends, relay->peer, relay->channel, (void *)start,
                                                 bytes, relay->sends ? NULL : &relay->envelope}};
    weft_queue_push(parts, part);
}

static void submit(const struct weft_gpu_executor *gpu, struct weft_relay *relay, struct weft_queue parts) {
    weft_request_init(&relay->request, parts.first == parts.last ? 1 : 2);
    weft_progress_submit(gpu->host, &parts);
}

static void start_sending(const struct weft_gpu_executor *gpu, struct weft_relay *relay, uint64_t number) {
    const struct weft_gpu_label *label = weft_relay_label(gpu, relay, number);
    const char *data = label->loan ? label->loan : slot_of(gpu, relay, number);
    bool is_apart = data != (const char *)label + WEFT_GPU_LABEL_BYTES;
    struct weft_queue parts = {0};
    add_part(relay, &parts, label, WEFT_GPU_LABEL_BYTES + (is_apart ? 0 : label->bytes));
    if (is_apart) add_part(relay, &parts, data, label->bytes);
    relay->state = label->loan ? WEFT_RELAY_LENDING : WEFT_RELAY_BUSY;
    submit(gpu, relay, parts);
}

static void start_receiving(const struct weft_gpu_executor *gpu, struct weft_relay *relay, void *start,
                            size_t bytes) {
    struct weft_queue parts = {0};
    add_part(relay, &parts, start, bytes);
    submit(gpu, relay, parts);
}

static bool reject(const struct weft_gpu_executor *gpu, const struct weft_relay *relay, uint64_t bytes) {
    struct weft_control *control = gpu->options->control;
    weft_set_error("%s sent rank %d malformed data: %zu bytes came for a label of %" PRIu64,
                   weft_control_name(control, relay->peer).text, gpu->rank, relay->envelope.bytes, bytes);
    weft_control_fail(control, WEFT_PEER_FAILED, weft_error_text());
    return false;
}

/* Returns whether the message is whole. A peer without GPUDirect sends even a large one behind its label, and
 * the kernel finds it there as if it were lent. */
static bool go_on_receiving(const struct weft_gpu_executor *gpu, struct weft_relay *relay, uint64_t number) {
    struct weft_gpu_label *label = weft_relay_label(gpu, relay, number);
    char *behind = (char *)label + WEFT_GPU_LABEL_BYTES, *slot = slot_of(gpu, relay, number);
    bool is_apart = relay->envelope.bytes != WEFT_GPU_LABEL_BYTES + label->bytes;
    if (label->bytes > gpu->site.slot_bytes || (is_apart && relay->envelope.bytes != WEFT_GPU_LABEL_BYTES))
        return reject(gpu, relay, label->bytes);
    label->loan = is_apart || slot == behind ? NULL : behind;
    label->recalled = 0;
    if (!is_apart) return true;
    relay->state = WEFT_RELAY_AWAITS_DATA;
    start_receiving(gpu, relay, slot, label->bytes);
    return false;
}

/* After a transfer that ended well in this state. */
static bool is_whole(const struct weft_gpu_executor *gpu, struct weft_relay *relay, int state,
                     uint64_t number) {
    if (relay->sends) return true;
    if (state == WEFT_RELAY_BUSY) return go_on_receiving(gpu, relay, number);
    uint64_t bytes = weft_relay_label(gpu, relay, number)->bytes;
    return relay->envelope.bytes == bytes || reject(gpu, relay, bytes);
}

/* Returns whether anything happened. A failure has raised the fault, which ends the kernel's wait. */
static bool serve(const struct weft_gpu_executor *gpu, struct weft_relay *relay) {
    struct weft_relay_counters *counters = relay->counters;
    uint64_t served = atomic_load_explicit(&counters->proxy, memory_order_relaxed);
    bool ended = relay->state != WEFT_RELAY_IDLE;
    if (ended && !weft_request_is_done(&relay->request)) return false;
    int state = relay->state;
    relay->state = WEFT_RELAY_IDLE;
    /* Release: the kernel comes after the host's and the NIC's reads of the slot, or their writes. */
    if (ended && weft_request_collect(&relay->request) == WEFT_OK && is_whole(gpu, relay, state, served))
        atomic_store_explicit(&counters->proxy, ++served, memory_order_release);
    if (relay->state != WEFT_RELAY_IDLE || weft_fault_status(gpu->options->fault) != WEFT_OK) return ended;

    /* Acquire: the host comes after the kernel's. A receive is issued only once a kernel waits for it. */
    uint64_t kernel = atomic_load_explicit(&counters->kernel, memory_order_acquire);
    if (relay->sends && served < kernel) start_sending(gpu, relay, served);
    if (!relay->sends && served == kernel &&
        served < atomic_load_explicit(&counters->wanted, memory_order_relaxed)) {
        relay->state = WEFT_RELAY_BUSY;
        start_receiving(gpu, relay, weft_relay_label(gpu, relay, served), weft_relayed_slot_bytes(gpu));
    }
    return ended || relay->state != WEFT_RELAY_IDLE;
}

/* ---- The thread ---- */

static void nap(struct weft_gpu_executor *gpu, int64_t until) {
    struct timespec deadline = weft_timespec(until);
    pthread_mutex_lock(&gpu->nap_lock);
    if (!gpu->stopping) pthread_cond_clockwait(&gpu->nap_ended, &gpu->nap_lock, CLOCK_MONOTONIC, &deadline);
    pthread_mutex_unlock(&gpu->nap_lock);
}

static void *run_proxy(void *argument) {
    struct weft_gpu_executor *gpu = argument;
    struct weft_watch watch = {0};
    bool kernel_runs = false;
    for (int64_t last_traffic = 0, next_look = 0;;) {
        bool stopping = gpu->stopping, busy = false, lending = false;
        int64_t now = weft_now();
        /* Acquire: pairs with whoever added a relay. */
        for (int i = atomic_load_explicit(&gpu->nrelays, memory_order_acquire) - 1; i >= 0; i--) {
            if (serve(gpu, &gpu->relays[i])) last_traffic = now;
            busy |= gpu->relays[i].state != WEFT_RELAY_IDLE;
            lending |= gpu->relays[i].state == WEFT_RELAY_LENDING;
        }
        if (stopping || now - gpu->logbook.looked >= short_nap) kernel_runs = weft_logbook_read(gpu);
        if (stopping && !busy) return NULL;
        if (now >= next_look) weft_watch_kernels(gpu, &watch, lending, now), next_look = now + between_looks;
        int64_t quiet = (now - last_traffic) / 16,
                longest = gpu->most_relays > 0 || kernel_runs ? short_nap : between_looks;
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
