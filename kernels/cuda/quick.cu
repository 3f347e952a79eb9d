/* A small all-reduce in one trip, with no fence. Each rank writes its input onto every other's board, four
 * bytes and a flag in each word, so that a word that shows a flag has its data too.
 *
 * A reader wipes each word that it has read. The two halves of a board take turns, and a rank can be only one
 * call ahead of another, so nobody writes a word again before the launch that wiped it has ended. */
#include "kernels/cuda/combine.cuh"
#include "kernels/cuda/logbook.cuh"

enum { HALF_WORDS = WEFT_GPU_QUICK_BYTES / 4 };

struct Inbox {
    uint32_t words[HALF_WORDS];
    char *pointers[WEFT_GPU_QUICK_RANKS + 1];
    uint8_t forms[WEFT_GPU_QUICK_RANKS];
};

/* Peers get a pre-multiplied input already multiplied. */
template <class F> DEVICE void take_input(const weft_gpu_quick &quick, Inbox &inbox, char *own) {
    if (threadIdx.x == 0) inbox.pointers[0] = (char *)quick.input, inbox.pointers[1] = own;
    __syncthreads();
    copy({inbox.pointers, nullptr, 1, 2, WEFT_RAW, (int)((uintptr_t)quick.input % 16)},
         quick.count * sizeof(typename F::Bits));
    __syncthreads();
    if (!quick.arithmetic.premultiplied) return;
    if (threadIdx.x == 0) inbox.pointers[0] = own, inbox.forms[0] = PREMULTIPLIED;
    __syncthreads();
    reduce<F, IN_SHARED_MEMORY>({inbox.pointers, inbox.forms, 1, 2, WEFT_RAW}, quick.arithmetic, quick.count);
    __syncthreads();
}

/* A thread polls several words at once, and keeps each as it arrives. */
DEVICE bool collect(const weft_gpu_quick &quick, uint64_t *board, Inbox &inbox, unsigned words,
                    unsigned pitch, uint64_t call) {
    constexpr unsigned in_flight = 4, none = ~0U;
    unsigned count = (quick.arithmetic.nranks - 1) * words;
    Wait wait(quick.site, call);
    for (unsigned first = threadIdx.x; first < count; first += in_flight * blockDim.x) {
        unsigned places[in_flight];
#pragma unroll
        for (unsigned i = 0, at = first; i < in_flight; i++, at += blockDim.x) {
            unsigned other = at / words;
            places[i] = at < count ? (other + (other >= quick.position)) * pitch + at % words : none;
        }
        for (;;) {
            uint64_t seen[in_flight] = {};
            unsigned missing = none, strange = none;
#pragma unroll
            for (unsigned i = 0; i < in_flight; i++)
                if (places[i] != none) seen[i] = load_relaxed(board + places[i]);
#pragma unroll
            for (unsigned i = 0; i < in_flight; i++) {
                if (seen[i] >> 32 == quick.flag) {
                    store_relaxed(board + places[i], 0);
                    inbox.words[places[i]] = (uint32_t)seen[i];
                    places[i] = none;
                } else if (seen[i] != 0) {
                    strange = places[i];
                }
                missing = min(missing, places[i]);
            }
            if (missing == none) break;
            if (strange != none) return report_stranger(quick.site, quick.ranks[strange / pitch]), false;
            if (!wait.pause(quick.ranks[missing / pitch])) return false;
        }
    }
    return true;
}

template <class F> DEVICE void sum_quickly(const weft_gpu_quick &quick) {
    __shared__ __align__(16) Inbox inbox;
    int nranks = quick.arithmetic.nranks;
    unsigned bytes = quick.count * sizeof(typename F::Bits), words = (bytes + 3) / 4,
             pitch = HALF_WORDS / nranks / 4 * 4;
    uint64_t call = *quick.calls_made + 1;
    unsigned half = call % 2 * HALF_WORDS, own = quick.position * pitch;

    take_input<F>(quick, inbox, (char *)&inbox.words[own]);
    for (unsigned word = threadIdx.x; word < words; word += blockDim.x) {
        uint32_t data = inbox.words[own + word]; /* the last may end in bytes that nobody reads */
#pragma unroll 1
        for (int position = 0; position < nranks; position++)
            if (position != quick.position)
                store_relaxed(quick.boards[position] + half + own + word, (uint64_t)quick.flag << 32 | data);
    }
    for (int i = threadIdx.x; i < nranks; i += blockDim.x)
        inbox.pointers[i] = (char *)&inbox.words[i * pitch], inbox.forms[i] = WEFT_RAW;
    if (threadIdx.x == 0) inbox.pointers[nranks] = quick.output;
    if (!__syncthreads_and(collect(quick, quick.boards[quick.position] + half, inbox, words, pitch, call)))
        return;

    reduce<F, IN_SHARED_MEMORY>({inbox.pointers, inbox.forms, nranks, nranks + 1, WEFT_FINAL},
                                quick.arithmetic, quick.count);
    if (threadIdx.x == 0) *quick.calls_made = call;
}

#define DEFINE(name, ...)                                                                     \
    extern "C" __global__ __launch_bounds__(WEFT_GPU_MOST_THREADS, 1) void weft_quick_##name( \
        const __grid_constant__ weft_gpu_quick quick) {                                       \
        launch(quick.site, [&] { sum_quickly<__VA_ARGS__>(quick); });                         \
    }
#define LIST(name, ...) (const void *)weft_quick_##name,

WEFT_GPU_TYPES(DEFINE)

const void *weft_gpu_quick_kernel(int type) {
    static const void *const kernels[] = {WEFT_GPU_TYPES(LIST)};
    return kernels[type];
}
