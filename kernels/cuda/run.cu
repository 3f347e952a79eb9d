/* The CUDA executor: each block runs one lane of a schedule, slice by slice. */
#include "kernels/cuda/combine.cuh"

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
        return ((const weft_gpu_end *)(&move + 1))[index];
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

/* `done` elements of each message belong to earlier blocks. */
DEVICE char *locate(const Act &act, unsigned which, unsigned index, uint64_t done) {
    const weft_gpu_run &run = act.run;
    const weft_gpu_end &end = act.end(which);
    if (end.kind == WEFT_PEERS)
        return next_data(run.site, run.site.ports[end.where]) + done * act.width(which);
    uint64_t block = (uint64_t)act.block(end.where, index);
    if (end.kind == WEFT_SCRATCH)
        return run.scratch + blockIdx.x * 2 * run.site.slot_bytes +
               block * run.slice * run.widths[WEFT_PARTIAL];
    const weft_gpu_side &side = end.kind == WEFT_INPUT ? run.input : run.output;
    return side.start +
           ((side.offsets ? side.offsets[block] : block * side.stride) + act.first) * run.widths[WEFT_RAW];
}

/* ---- Moves. Thread i stands for the block at end i, and every blockDim.x-th after it. ---- */

DEVICE bool open_messages(const Act &act, uint64_t count, uint64_t moves_made) {
    const weft_gpu_run &run = act.run;
    uint64_t signature = run.signature + (run.signs_lengths ? block_length(act, 0) : 0);
    Wait wait(run.site, moves_made);
    for (unsigned i = threadIdx.x; i < act.move.nends; i += blockDim.x) {
        const weft_gpu_end &end = act.end(i);
        if (end.kind != WEFT_PEERS) continue;
        const weft_gpu_port &port = run.site.ports[end.where];
        bool sends = i >= act.move.nsources;
        while (!is_ready(port, sends))
            if (!wait.pause(end.peer)) return false;
        if (!open_message(run.site, port, sends, end.peer, {signature, count * act.width(i)})) return false;
    }
    return true;
}

template <class F> DEVICE void process_block(const Act &act, unsigned index, uint64_t done, uint64_t count) {
    const weft_gpu_move &move = act.move;
    bool premultiplied = act.run.arithmetic.premultiplied;
    uintptr_t bits = 0;
    for (unsigned i = threadIdx.x; i < move.nends; i += blockDim.x) {
        bits |= (uintptr_t)(act.board.pointers[i] = locate(act, i, index, done));
        act.board.forms[i] =
            premultiplied && act.end(i).kind == WEFT_INPUT ? (uint8_t)PREMULTIPLIED : act.end(i).form;
    }
    int misalignment = __syncthreads_or(bits % 16 != 0) ? 4 + !!__syncthreads_or(bits % 4 != 0) : 0;
    Operands operands = {act.board.pointers, act.board.forms, (int)move.nsources,
                         (int)move.nends,    move.result,     misalignment};
    if (move.copies && act.board.forms[0] != PREMULTIPLIED)
        copy(operands, count * act.run.widths[move.result]);
    else if constexpr (!std::is_void<F>::value)
        reduce<F, true>(operands, act.run.arithmetic, count);
    __syncthreads();
}

/* Returns false, in all threads, if the launch must end. */
template <class F> DEVICE bool make_move(const Act &act, uint64_t moves_made) {
    uint64_t count = 0;
    for (unsigned index = 0; index < act.move.nblocks; index++) count += slice_length(act, index);
    if (count == 0 && act.first > 0) return true;
    if (!__syncthreads_and(open_messages(act, count, moves_made))) return false;

    uint64_t done = 0;
    for (unsigned index = 0; done < count; index++) {
        uint64_t length = slice_length(act, index);
        if (length > 0) process_block<F>(act, index, done, length);
        done += length;
    }
    for (unsigned i = threadIdx.x; i < act.move.nends; i += blockDim.x)
        if (act.end(i).kind == WEFT_PEERS) close_message(act.run.site.ports[act.end(i).where]);
    __syncthreads(); /* another thread may stand at the same port in the next move */
    return true;
}

DEVICE const uint32_t *load_program(const weft_gpu_run &run, const weft_gpu_lane &lane) {
    uint32_t *program = run.programs + lane.first_word;
    if (__syncthreads_and(*program != 0)) return program;
    for (unsigned i = threadIdx.x; i < lane.words; i += blockDim.x)
        program[i] = run.programs_on_host[lane.first_word + i];
    __syncthreads();
    return program;
}

template <class F> DEVICE void run_lane(const weft_gpu_run &run) {
    __shared__ Board board;
    if (!may_start(run.site)) return;
    const auto &lane = run.lanes[blockIdx.x];
    uint64_t moves_made = run.site.moves_made[blockIdx.x];
    const uint32_t *program = load_program(run, lane);
    for (uint64_t slice = lane.copy; slice < run.nslices; slice += run.copies)
        for (const uint32_t *word = program + 1; word < program + lane.words; word += *word)
            if (!make_move<F>({run, board, *(const weft_gpu_move *)word, slice * run.slice}, ++moves_made))
                return;
    if (threadIdx.x == 0) run.site.moves_made[blockIdx.x] = moves_made;
}

#define DEFINE(name, ...)                                                                   \
    extern "C" __global__ __launch_bounds__(WEFT_GPU_MOST_THREADS, 1) void weft_run_##name( \
        const __grid_constant__ weft_gpu_run run) {                                         \
        run_lane<__VA_ARGS__>(run);                                                         \
    }
#define LIST(name, ...) (const void *)weft_run_##name,

WEFT_GPU_TYPES(DEFINE)
DEFINE(bytes, void)

const void *weft_gpu_run_kernel(int type) {
    static const void *const kernels[] = {WEFT_GPU_TYPES(LIST) LIST(bytes, void)};
    return kernels[type];
}
