/* Dispatch and combine: each block runs one lane of a schedule, tile by tile. Data goes straight between
 * buffers and messages. */
#include "kernels/cuda/elements.cuh"
#include "kernels/cuda/logbook.cuh"
#include "kernels/cuda/program.cuh"
#include "kernels/cuda/words.cuh"
#include "kernels/routing/tiles.h"

/* A thread takes so many words of one token, evenly apart. So it has that many loads in flight however few of
 * the token's terms are here, and goes through its entries once for all of them. */
enum { IN_FLIGHT = 4 };

struct Desk {
    weft_tile_places places;
    bool is_open[WEFT_GPU_MOST_ENDS];
};

/* ---- Dispatch ---- */

template <class W> DEVICE void spread_words(const weft_tile &tile, const weft_tile_places &places) {
    unsigned each = tile.columns / sizeof(W), apart = (each + IN_FLIGHT - 1) / IN_FLIGHT;
#pragma unroll 1
    for (unsigned at = threadIdx.x; at < tile.tokens * apart; at += blockDim.x) {
        unsigned token = at / apart, first = at % apart;
        const W *source = (const W *)places.tokens[token];
        if (!source) continue;
        W words[IN_FLIGHT] = {};
#pragma unroll
        for (unsigned i = 0, index = first; i < IN_FLIGHT; i++, index += apart)
            if (index < each) words[i] = source[index];
#pragma unroll 1
        for (unsigned slot = token * tile.top_k; slot < (token + 1) * tile.top_k; slot++) {
            W *term = (W *)places.terms[slot];
            if (!term) continue;
#pragma unroll
            for (unsigned i = 0, index = first; i < IN_FLIGHT; i++, index += apart)
                if (index < each) term[index] = words[i];
        }
    }
}

/* The low bits of all its lines' addresses together. */
DEVICE unsigned misalignment_of(const weft_cargo &cargo) {
    return (unsigned)(((uintptr_t)cargo.tokens | (uintptr_t)cargo.rows | cargo.columns * cargo.width) % 16);
}

DEVICE void spread(const weft_tile &tile, const weft_tile_places &places) {
    unsigned misalignment = misalignment_of(*tile.cargo);
    if (misalignment == 0) return spread_words<uint4>(tile, places);
    misalignment % 4 == 0 ? spread_words<uint32_t>(tile, places) : spread_words<uint8_t>(tile, places);
}

/* ---- Combine ---- */

/* A thread's part of a token's sum, in words of N elements of format F. Rows and the own tokens' sums have
 * that format, and messages its Partial. */
template <class F, int N> struct Sum {
    using Value = typename F::Value;
    static constexpr unsigned in_flight = N > 1 ? IN_FLIGHT : 1;
    unsigned first, apart, end;
    Value values[in_flight][N] = {};

    template <class Format> __device__ __forceinline__ void take(const char *line, Value weight) {
        using Bits = Row<typename Format::Bits, N>;
        uint4 words[in_flight] = {};
#pragma unroll
        for (unsigned i = 0, index = first; i < in_flight; i++, index += apart)
            if (index < end) words[i] = fetch<sizeof(Bits), N == 1>(line + index * sizeof(Bits));
#pragma unroll
        for (unsigned i = 0; i < in_flight; i++) {
            Bits bits = bits_of<Bits>(words[i]);
#pragma unroll
            for (int j = 0; j < N; j++)
                values[i][j] = add(values[i][j], multiply(Format::widen(bits.items[j]), weight));
        }
    }

    template <class Format> __device__ __forceinline__ void store(char *line) const {
#pragma unroll
        for (unsigned i = 0, index = first; i < in_flight; i++, index += apart) {
            Row<typename Format::Bits, N> bits;
#pragma unroll
            for (int j = 0; j < N; j++) bits.items[j] = Format::narrow(values[i][j]);
            if (index < end) deposit<sizeof bits, N == 1>(line + index * sizeof bits, bits_of<uint4>(bits));
        }
    }
};

template <class F, int N>
DEVICE void add_up_by(const weft_table &table, const weft_tile &tile, const weft_tile_places &places) {
    using P = typename F::Partial;
    const auto *weights = (const typename F::Value *)table.weights + tile.first_entry;
    unsigned each = tile.columns / N, apart = (each + Sum<F, N>::in_flight - 1) / Sum<F, N>::in_flight;
#pragma unroll 1
    for (unsigned at = threadIdx.x; at < tile.tokens * apart; at += blockDim.x) {
        unsigned token = at / apart;
        if (!places.tokens[token]) continue;
        Sum<F, N> sum = {at % apart, apart, each};
#pragma unroll 1
        for (unsigned slot = token * tile.top_k; slot < (token + 1) * tile.top_k; slot++)
            if (const char *term = places.terms[slot])
                tile.entries[slot] >= 0 ? sum.template take<F>(term, weights[slot])
                                        : sum.template take<P>(term, 1);
        tile.is_own ? sum.template store<F>(places.tokens[token])
                    : sum.template store<P>(places.tokens[token]);
    }
}

template <class F>
DEVICE void add_up(const weft_table &table, const weft_tile &tile, const weft_tile_places &places) {
    if constexpr (F::is_real) {
        constexpr int N = 16 / sizeof(typename F::Value);
        misalignment_of(*tile.cargo) % (N * sizeof(typename F::Bits)) == 0
            ? add_up_by<F, N>(table, tile, places)
            : add_up_by<F, 1>(table, tile, places);
    }
}

DEVICE void process(const weft_gpu_rows &rows, const weft_tile &tile, const weft_tile_places &places) {
    if (!rows.routing.shipment.combines) return spread(tile, places);
    int type = 0;
#define ADD_UP(name, ...) \
    if (type++ == rows.type) return add_up<__VA_ARGS__>(rows.routing.table, tile, places);
    WEFT_GPU_TYPES(ADD_UP)
}

/* ---- Moves. Thread i stands for the block at end i, and every blockDim.x-th after it. ---- */

DEVICE bool open_messages(const weft_gpu_rows &rows, const weft_gpu_move &move, const weft_tile &tile,
                          Desk &desk, uint64_t moves_made) {
    const weft_gpu_site &site = rows.run.site;
    Wait wait(site, moves_made);
    for (unsigned i = threadIdx.x; i < move.nends; i += blockDim.x) {
        const weft_gpu_end &end = end_of(move, i);
        bool sends = i >= move.nsources, is_on_experts_side = sends != rows.routing.shipment.combines;
        uint64_t bytes = end.kind == WEFT_PEERS
                             ? weft_place_message(&tile, end.peer, is_on_experts_side, nullptr, nullptr)
                             : 0;
        desk.is_open[i] = end.kind == WEFT_PEERS && (bytes > 0 || tile.is_first);
        if (!desk.is_open[i]) continue;
        weft_gpu_port &port = site.ports[end.where];
        if (!await_port(port, sends, end.peer, wait)) return false;
        if (!open_message(site, port, sends, end.peer,
                          {rows.run.signature + rows.routing.table.head->digest, bytes}))
            return false;
        weft_place_message(&tile, end.peer, is_on_experts_side, port.data, &desk.places);
    }
    return true;
}

/* Returns false, in all threads, if the launch must end. A move's first barrier also hands the ports over
 * from the threads that stood at them in the move before. */
DEVICE bool make_move(const weft_gpu_rows &rows, const weft_gpu_move &move, uint64_t slice, Desk &desk,
                      uint64_t moves_made) {
    weft_tile tile = weft_tile_of(&rows.routing, ((const uint32_t *)&move)[move.blocks], slice);
    if (!__syncthreads_or(weft_place_lines(&rows.routing, &tile, &desk.places, threadIdx.x, blockDim.x)))
        return true;
    if (!__syncthreads_and(open_messages(rows, move, tile, desk, moves_made))) return false;
    process(rows, tile, desk.places);
    __syncthreads();
    for (unsigned i = threadIdx.x; i < move.nends; i += blockDim.x)
        if (desk.is_open[i]) close_message(rows.run.site.ports[end_of(move, i).where]);
    return true;
}

DEVICE void run_lane(const weft_gpu_rows &rows) {
    __shared__ Desk desk;
    const weft_gpu_run &run = rows.run;
    if (!is_content(run.site, weft_check_table(&rows.routing))) return;
    const weft_gpu_lane &lane = run.lanes[blockIdx.x];
    uint64_t moves_made = run.site.moves_made[blockIdx.x];
    const uint32_t *program = load_program(run, lane);
    for (uint64_t slice = lane.copy; slice < run.nslices; slice += run.copies)
        for (const uint32_t *word = program + 1; word < program + lane.words; word += *word)
            if (!make_move(rows, *(const weft_gpu_move *)word, slice, desk, ++moves_made)) return;
    if (threadIdx.x == 0) run.site.moves_made[blockIdx.x] = moves_made;
}

extern "C" __global__ __launch_bounds__(WEFT_GPU_MOST_THREADS,
                                        1) void weft_rows(const __grid_constant__ weft_gpu_rows rows) {
    launch(rows.run.site, [&] { run_lane(rows); });
}

const void *weft_gpu_rows_kernel(void) {
    return (const void *)weft_rows;
}
