/* A group's sends and receives. A block goes round its errands and moves a message for each one that is
 * ready, so none waits for another, whatever the order in which the ranks issued them. */
#include "kernels/cuda/copy.cuh"
#include "kernels/cuda/loans.cuh"
#include "kernels/cuda/logbook.cuh"

struct Progress {
    uint64_t offsets[WEFT_GPU_MOST_ERRANDS]; /* of each errand's next message, or DONE */
    char *pointers[2];
    int chosen;
};

enum { NOT_READY, READY, FAILED };
constexpr uint64_t DONE = ~(uint64_t)0;

DEVICE uint64_t next_bytes(const weft_gpu_site &site, const weft_gpu_errand &errand, uint64_t offset) {
    return min(errand.bytes - offset, site.slot_bytes);
}

/* By one thread. A message is signed with the length of its whole transfer. */
DEVICE int open_errand(const weft_gpu_site &site, const weft_gpu_errand &errand, uint64_t offset,
                       char **pointers) {
    char *other = (char *)errand.own_source + offset;
    if (!errand.own_source) {
        weft_gpu_port &port = site.ports[errand.port];
        if (!is_ready(port, errand.sends)) return NOT_READY;
        uint64_t bytes = next_bytes(site, errand, offset);
        const char *loan = make_loan(errand.region, port, errand.buffer + offset, bytes);
        if (!open_message(site, port, errand.sends, errand.peer, {errand.bytes, bytes, loan})) return FAILED;
        other = port.data;
    }
    pointers[!errand.sends] = errand.buffer + offset;
    pointers[errand.sends] = other;
    return READY;
}

/* By one thread. Returns false if the launch must end. */
DEVICE bool close_errand(const weft_gpu_site &site, const weft_gpu_errand &errand, uint64_t &offset,
                         uint64_t moves_made) {
    uint64_t next = offset + errand.stripes * site.slot_bytes;
    offset = next < errand.bytes ? next : DONE;
    if (errand.own_source) return true;
    weft_gpu_port &port = site.ports[errand.port];
    Wait wait(site, moves_made, IN_TRANSFER);
    if (!errand.sends && port.loan && !loan_has_held(port, errand.peer, wait)) return false;
    close_message(port);
    return true;
}

/* By one thread: waits for an errand that is ready, from the one after `last` on. Returns -1 if the launch is
 * over. */
DEVICE int find_errand(const weft_gpu_site &site, const weft_gpu_errand *errands, int count, int last,
                       Progress &progress, uint64_t moves_made) {
    Wait wait(site, moves_made, IN_TRANSFER);
    for (int awaited = -1;; awaited = -1) {
        for (int turn = 1; turn <= count; turn++) {
            int i = (last + turn) % count;
            if (progress.offsets[i] == DONE || (errands[i].follows && progress.offsets[i - 1] != DONE))
                continue;
            int verdict = open_errand(site, errands[i], progress.offsets[i], progress.pointers);
            if (verdict != NOT_READY) return verdict == READY ? i : -1;
            awaited = errands[i].peer;
        }
        if (awaited < 0 || !wait.pause(awaited)) return -1;
    }
}

DEVICE void go_round(const weft_gpu_round &round) {
    __shared__ Progress progress;
    __shared__ weft_gpu_errand errands[WEFT_GPU_MOST_ERRANDS];
    const weft_gpu_site &site = round.site;
    int count = (int)(round.starts[blockIdx.x + 1] - round.starts[blockIdx.x]);
    uint64_t moves_made = site.moves_made[blockIdx.x];
    for (int i = threadIdx.x; i < count; i += blockDim.x) {
        errands[i] = round.errands[round.starts[blockIdx.x] + i];
        progress.offsets[i] = errands[i].stripe * site.slot_bytes;
    }
    __syncthreads();
    bool going = true;
    for (int i = -1;;) {
        if (threadIdx.x == 0)
            progress.chosen = going ? find_errand(site, errands, count, i, progress, ++moves_made) : -1;
        __syncthreads();
        if ((i = progress.chosen) < 0) break;
        int misalignment = (int)(((uintptr_t)progress.pointers[0] | (uintptr_t)progress.pointers[1]) % 16);
        if (progress.pointers[1])
            copy({progress.pointers, nullptr, 1, 2, WEFT_RAW, misalignment},
                 next_bytes(site, errands[i], progress.offsets[i]));
        __syncthreads();
        if (threadIdx.x == 0) going = close_errand(site, errands[i], progress.offsets[i], moves_made);
    }
    if (threadIdx.x > 0) return;
    for (int i = 0; i < count; i++) {
        if (!errands[i].region) continue;
        Wait wait(site, ++moves_made, IN_TRANSFER);
        settle_loans(site.ports[errands[i].port], errands[i].peer, wait);
    }
    site.moves_made[blockIdx.x] = moves_made;
}

extern "C" __global__ __launch_bounds__(WEFT_GPU_MOST_THREADS,
                                        1) void weft_round(const __grid_constant__ weft_gpu_round round) {
    launch(round.site, [&] { go_round(round); });
}

const void *weft_gpu_round_kernel(void) {
    return (const void *)weft_round;
}
