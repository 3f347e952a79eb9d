/* The CUDA executor: each block runs one lane of a schedule, slice by slice. */
#include "kernels/cuda/combine.cuh"
#include "kernels/cuda/loans.cuh"
#include "kernels/cuda/logbook.cuh"
#include "kernels/cuda/program.cuh"
#include "kernels/cuda/switch.cuh"

struct Board {
    char *pointers[WEFT_GPU_MOST_ENDS];
    uint8_t forms[WEFT_GPU_MOST_ENDS];
};

/* A move in hand, on one slice. */
struct Act {
    const weft_gpu_run &run;
    Board &board;
    const weft_gpu_move &move;
    uint64_t first; /* the slice's first element within each block */

    __device__ const weft_gpu_end &end(unsigned index) const {
        return end_of(move, index);
    }
    __device__ weft_gpu_port &port(unsigned index) const {
        return run.site.ports[end(index).where];
    }
    __device__ int block(uint32_t list, unsigned index) const {
        return ((const int32_t *)&move)[list + index];
    }
    __device__ unsigned width(unsigned index) const {
        return run.widths[index < move.nsources ? end(index).form : move.result];
    }
};

/* ---- Blocks ---- */

DEVICE uint64_t block_length(const Act &act, unsigned index) {
    const weft_gpu_run &run = act.run;
    const weft_gpu_side &side = act.move.writes_output ? run.output : run.input;
    int block = act.block(act.move.blocks, index);
    if (side.counts) return block == run.vacant ? 0 : side.counts[block];
    uint64_t start = (uint64_t)block * run.block;
    return start >= run.total ? 0 : min(run.total - start, run.block);
}

DEVICE uint64_t slice_length(const Act &act, unsigned index) {
    uint64_t length = block_length(act, index);
    return length <= act.first ? 0 : min(length - act.first, act.run.slice);
}

DEVICE char *own_scratch(const weft_gpu_run &run, unsigned slot) {
    return run.scratch + (blockIdx.x * WEFT_GPU_BLOCK_SLOTS + slot) * run.site.slot_bytes;
}

DEVICE char *own_tray(const weft_gpu_run &run) {
    return own_scratch(run, WEFT_GPU_BLOCK_SLOTS - 1);
}

DEVICE const weft_gpu_side &side_of(const Act &act, unsigned which) {
    return act.end(which).kind == WEFT_INPUT ? act.run.input : act.run.output;
}

DEVICE char *locate_in_side(const Act &act, unsigned which, unsigned index) {
    const weft_gpu_side &side = side_of(act, which);
    uint64_t block = (uint64_t)act.block(act.end(which).where, index);
    return side.start + ((side.offsets ? side.offsets[block] : block * side.stride) + act.first) *
                            act.run.widths[WEFT_RAW];
}

/* `done` elements of each message belong to earlier blocks. Steps that lend have no earlier ones. */
DEVICE char *locate(const Act &act, unsigned which, unsigned index, uint64_t done) {
    const weft_gpu_run &run = act.run;
    const weft_gpu_end &end = act.end(which);
    if (end.kind == WEFT_INPUT || end.kind == WEFT_OUTPUT) return locate_in_side(act, which, index);
    if (end.kind == WEFT_SCRATCH)
        return own_scratch(run, 0) + act.block(end.where, index) * run.slice * run.widths[WEFT_PARTIAL];
    char *message = end.kind == WEFT_PEERS      ? act.port(which).data
                    : end.kind == WEFT_GPU_TRAY ? own_tray(run)
                                                : next_slot(act.port(which));
    return message + done * act.width(which);
}

/* ---- Loans ---- */

/* That of the memory which the move may lend, or NULL. */
DEVICE const weft_gpu_region *lending_region(const Act &act) {
    const weft_gpu_run &run = act.run;
    if (act.move.lending == WEFT_LEND_NEVER ||
        (act.move.lending == WEFT_LEND_OUT_OF_PLACE && run.input.start == run.output.start) ||
        (run.arithmetic.premultiplied && act.end(act.move.lent).kind == WEFT_INPUT))
        return nullptr;
    return side_of(act, act.move.lent).region;
}

DEVICE const char *lend(const Act &act, unsigned which, uint64_t bytes) {
    const weft_gpu_region *region = lending_region(act);
    return region ? make_loan(region, act.port(which), locate_in_side(act, act.move.lent, 0), bytes)
                  : nullptr;
}

DEVICE bool loans_have_held(const Act &act, uint64_t moves_made) {
    Wait wait(act.run.site, moves_made);
    for (unsigned i = threadIdx.x; i < act.move.nsources; i += blockDim.x)
        if (act.end(i).kind == WEFT_PEERS && act.port(i).loan &&
            !loan_has_held(act.port(i), act.end(i).peer, wait))
            return false;
    return true;
}

DEVICE void settle_move(const Act &act, uint64_t moves_made) {
    if (!lending_region(act)) return;
    Wait wait(act.run.site, moves_made);
    for (unsigned i = act.move.nsources + threadIdx.x; i < act.move.nends; i += blockDim.x)
        if (act.end(i).kind == WEFT_PEERS) settle_loans(act.port(i), act.end(i).peer, wait);
}

/* ---- Moves. Thread i stands for the block at end i, and every blockDim.x-th after it. ---- */

DEVICE bool open_messages(const Act &act, uint64_t count, uint64_t moves_made) {
    const weft_gpu_run &run = act.run;
    uint64_t signature = run.signature + (run.signs_lengths ? block_length(act, 0) : 0);
    Wait wait(run.site, moves_made);
    for (unsigned i = threadIdx.x; i < act.move.nends; i += blockDim.x) {
        const weft_gpu_end &end = act.end(i);
        if (end.kind != WEFT_PEERS) continue;
        bool sends = i >= act.move.nsources;
        uint64_t bytes = count * act.width(i);
        const char *loan = sends ? lend(act, i, bytes) : nullptr;
        if (!await_port(act.port(i), sends, end.peer, wait)) return false;
        while (act.move.action == WEFT_GPU_SWITCH && load_relaxed(run.site.unbound))
            if (!wait.pause(end.peer)) return false;
        if (!open_message(run.site, act.port(i), sends, end.peer, {signature, bytes, loan})) return false;
    }
    return true;
}

template <class F> DEVICE void process_block(const Act &act, unsigned index, uint64_t done, uint64_t count) {
    const weft_gpu_move &move = act.move;
    bool premultiplied = act.run.arithmetic.premultiplied, delivers = false;
    uintptr_t bits = 0;
    for (unsigned i = threadIdx.x; i < move.nends; i += blockDim.x) {
        bits |= (uintptr_t)(act.board.pointers[i] = locate(act, i, index, done));
        delivers |= i >= move.nsources && act.board.pointers[i];
        act.board.forms[i] =
            premultiplied && act.end(i).kind == WEFT_INPUT ? (uint8_t)PREMULTIPLIED : act.end(i).form;
    }
    if (!__syncthreads_or(delivers)) return;
    int misalignment = __syncthreads_or(bits % 16 != 0) ? 4 + !!__syncthreads_or(bits % 4 != 0) : 0;
    Operands operands = {act.board.pointers, act.board.forms, (int)move.nsources,
                         (int)move.nends,    move.result,     misalignment};
    if (move.action == WEFT_GPU_COPY && act.board.forms[0] != PREMULTIPLIED)
        copy(operands, count * act.run.widths[move.result]);
    else if constexpr (!std::is_void<F>::value)
        reduce<F, IN_GPU_MEMORY>(operands, act.run.arithmetic, count);
    __syncthreads();
}

template <class F> DEVICE void process_blocks(const Act &act, uint64_t count) {
    uint64_t done = 0;
    for (unsigned index = 0; done < count; index++) {
        uint64_t length = slice_length(act, index);
        if (length > 0) process_block<F>(act, index, done, length);
        done += length;
    }
}

/* The ports of one sum, or of one copy, move in step, so any of them tells the slot. */
template <class F> DEVICE void process_in_switch(const Act &act, uint64_t count) {
    const weft_gpu_move &move = act.move;
    auto multicast = [&](unsigned which) {
        return (uint4 *)((uintptr_t)next_slot(act.port(which)) + act.run.site.to_switch);
    };
    pass_switch<F>(move.nsources > 0 ? multicast(0) : nullptr, (uint4 *)own_tray(act.run),
                   move.nends > move.nsources ? multicast(move.nsources) : nullptr,
                   (unsigned)count * act.run.widths[WEFT_RAW]);
    __syncthreads();
}

/* Returns false, in all threads, if the launch must end. */
template <class F> DEVICE bool make_move(const Act &act, uint64_t moves_made) {
    uint64_t count = 0;
    for (unsigned index = 0; index < act.move.nblocks; index++) count += slice_length(act, index);
    if (count == 0 && act.first > 0) return true;
    bool in_switch = switch_can_sum<F> && act.move.action == WEFT_GPU_SWITCH;
    bool stands_at_switch = in_switch && threadIdx.x < act.move.nends;
    bool is_open = open_messages(act, count, moves_made);
    if (stands_at_switch) fence_aliases();
    if (!__syncthreads_and(is_open)) return false;
    if (in_switch)
        process_in_switch<F>(act, count);
    else
        process_blocks<F>(act, count);
    if (act.run.may_borrow && !__syncthreads_and(loans_have_held(act, moves_made))) return false;
    if (stands_at_switch) fence_aliases();
    for (unsigned i = threadIdx.x; i < act.move.nends; i += blockDim.x)
        if (act.end(i).kind == WEFT_PEERS) close_message(act.port(i));
    __syncthreads(); /* another thread may stand at the same port in the next move */
    return true;
}

DEVICE uint64_t count_slices(const weft_gpu_run &run) {
    return run.deferred_nslices ? *run.deferred_nslices : run.nslices;
}

template <class F> DEVICE void run_lane(const weft_gpu_run &run) {
    __shared__ Board board;
    const auto &lane = run.lanes[blockIdx.x];
    uint64_t moves_made = run.site.moves_made[blockIdx.x];
    const uint32_t *program = load_program(run, lane);
    const uint32_t *first = program + 1, *end = program + lane.words;
    bool going = true;
    for (uint64_t slice = lane.copy; slice < count_slices(run) && going; slice += run.copies)
        for (const uint32_t *word = first; word < end && going; word += *word)
            going = make_move<F>({run, board, *(const weft_gpu_move *)word, slice * run.slice}, ++moves_made);
    if (run.input.region || run.output.region)
        for (const uint32_t *word = first; word < end; word += *word)
            settle_move({run, board, *(const weft_gpu_move *)word, 0}, ++moves_made);
    if (threadIdx.x == 0) run.site.moves_made[blockIdx.x] = moves_made;
}

#define DEFINE(name, ...)                                                                   \
    extern "C" __global__ __launch_bounds__(WEFT_GPU_MOST_THREADS, 1) void weft_run_##name( \
        const __grid_constant__ weft_gpu_run run) {                                         \
        launch(run.site, [&] { run_lane<__VA_ARGS__>(run); });                              \
    }
#define LIST(name, ...) (const void *)weft_run_##name,

WEFT_GPU_TYPES(DEFINE)
DEFINE(bytes, void)

const void *weft_gpu_run_kernel(int type) {
    static const void *const kernels[] = {WEFT_GPU_TYPES(LIST) LIST(bytes, void)};
    return kernels[type];
}
