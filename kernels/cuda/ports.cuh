/* How a block waits for its peers, and tells them of its own work.
 *
 * One thread stands for the block at each port. Its acquire comes before a barrier and its release after one,
 * which extends both to all of the block's threads. */
#ifndef WEFT_KERNELS_CUDA_PORTS_CUH
#define WEFT_KERNELS_CUDA_PORTS_CUH

#include "kernels/cuda/launch.h"

#define DEVICE static __device__ __forceinline__

DEVICE uint64_t load_acquire(const uint64_t *word) {
    uint64_t value;
    asm volatile("ld.acquire.sys.u64 %0, [%1];" : "=l"(value) : "l"(word) : "memory");
    return value;
}

DEVICE void store_release(uint64_t *word, uint64_t value) {
    asm volatile("st.release.sys.u64 [%0], %1;" ::"l"(word), "l"(value) : "memory");
}

DEVICE uint64_t load_relaxed(const uint64_t *word) {
    uint64_t value;
    asm volatile("ld.relaxed.sys.u64 %0, [%1];" : "=l"(value) : "l"(word) : "memory");
    return value;
}

DEVICE void store_relaxed(uint64_t *word, uint64_t value) {
    asm volatile("st.relaxed.sys.u64 [%0], %1;" ::"l"(word), "l"(value) : "memory");
}

DEVICE bool must_give_up(const weft_gpu_site &site) {
    if (!load_relaxed(&site.report->aborted)) return false;
    store_relaxed(site.broken, 1);
    return true;
}

DEVICE uint64_t read_clock() {
    uint64_t nanoseconds;
    asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(nanoseconds));
    return nanoseconds;
}

/* Threads wait side by side, so each adds only the time that no other has added yet. */
DEVICE void count_wait(const weft_gpu_site &site, uint64_t since, uint64_t now) {
    uint64_t counted = atomicExch((unsigned long long *)&site.counters->counted_until, now);
    uint64_t more = now - max(since, counted);
    store_relaxed(&site.report->waited, atomicAdd((unsigned long long *)&site.counters->waited, more) + more);
}

enum Waiter { IN_COLLECTIVE, IN_TRANSFER };

/* The one way to wait. Host memory is far, so it is looked at seldom. */
class Wait {
    static constexpr uint64_t nanoseconds_per_look = 20000;
    const weft_gpu_site &site;
    uint64_t moves_made, looked = 0;
    Waiter waiter;
    bool is_shown = false;

  public:
    __device__ Wait(const weft_gpu_site &where, uint64_t moves, Waiter who = IN_COLLECTIVE)
        : site(where), moves_made(moves), waiter(who) {
    }

    __device__ ~Wait() {
        if (is_shown) store_relaxed(&site.report->waits[blockIdx.x], 0);
    }

    /* Returns false once the communicator is aborted. */
    __device__ bool pause(int peer) {
        if (looked == 0) looked = read_clock();
        __nanosleep(20);
        uint64_t now = read_clock();
        if (now - looked < nanoseconds_per_look) return true;
        if (waiter == IN_COLLECTIVE) count_wait(site, looked, now);
        store_relaxed(&site.report->waits[blockIdx.x],
                      moves_made << WEFT_GPU_PEER_BITS | (uint64_t)(peer + 1));
        looked = now;
        is_shown = true;
        return !must_give_up(site);
    }
};

/* The launch must not end before the communicator shows the failure, or its output would be taken for good.
 */
DEVICE void report_stranger(const weft_gpu_site &site, int peer) {
    store_relaxed(&site.report->stranger, (uint64_t)peer + 1);
    while (!must_give_up(site)) __nanosleep(1000);
}

/* By all of a block's threads: whether none has a complaint. The grid's first is reported, like a stranger.
 */
DEVICE bool is_content(const weft_gpu_site &site, weft_complaint complaint) {
    if (complaint.kind != WEFT_NO_COMPLAINT && atomicExch((unsigned long long *)site.broken, 1) == 0) {
        weft_complaint &report = site.report->complaint;
        report.found = complaint.found, report.limit = complaint.limit, report.where = complaint.where;
        store_release(&report.kind, complaint.kind); /* the host reads the rest after it */
        while (!must_give_up(site)) __nanosleep(1000);
    }
    return __syncthreads_and(complaint.kind == WEFT_NO_COMPLAINT);
}

DEVICE weft_gpu_label *next_label(const weft_gpu_port &port) {
    return port.labels[port.count % WEFT_CHANNEL_ROOM];
}

DEVICE char *next_slot(const weft_gpu_port &port) {
    return port.slots[port.count % WEFT_CHANNEL_ROOM];
}

/* Acquire: a sender comes after the receiver's reads of the slot, and a receiver after the sender's writes.
 */
DEVICE bool is_ready(const weft_gpu_port &port, bool sends) {
    if (port.wanted) store_relaxed(port.wanted, port.count + 1);
    return load_acquire(port.heard) + (sends ? WEFT_CHANNEL_ROOM : 0) > port.count;
}

/* Returns false once the communicator is aborted. */
DEVICE bool await_port(const weft_gpu_port &port, bool sends, int peer, Wait &wait) {
    const weft_gpu_port in_registers = port; /* each acquire empties the multiprocessor's cache */
    while (!is_ready(in_registers, sends))
        if (!wait.pause(peer)) return false;
    return true;
}

/* At a port that is ready: a sender writes the label, and a receiver checks it. */
DEVICE bool open_message(const weft_gpu_site &site, weft_gpu_port &port, bool sends, int peer,
                         weft_gpu_label wanted) {
    weft_gpu_label *label = next_label(port);
    if (sends) *label = wanted;
    port.loan = sends ? wanted.loan : label->loan;
    char *slot = port.bulk && wanted.bytes > port.most_small
                     ? port.bulk + port.count % WEFT_CHANNEL_ROOM * site.slot_bytes
                     : next_slot(port);
    port.data = !port.loan ? slot : sends ? nullptr : (char *)port.loan;
    if (sends || (label->signature == wanted.signature && label->bytes == wanted.bytes)) return true;
    report_stranger(site, peer);
    return false;
}

/* Release: the block's writes to the slot, or its reads of it, come before the other end's next use. */
DEVICE void close_message(weft_gpu_port &port) {
    store_release(port.told, ++port.count);
}

#endif
