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

/* The last word may be short. */
DEVICE uint32_t read_input(const char *input, unsigned word, unsigned bytes) {
    const char *from = input + 4 * word;
    if (4 * word + 4 <= bytes && (uintptr_t)from % 4 == 0) return *(const uint32_t *)from;
    uint32_t data = 0;
#pragma unroll 1
    for (unsigned i = 0; i < 4 && 4 * word + i < bytes; i++) data |= (uint32_t)(uint8_t)from[i] << 8 * i;
    return data;
}

/* Peers get a pre-multiplied input already multiplied. */
template <class F> DEVICE const char *prepare_input(const weft_gpu_quick &quick, Inbox &inbox, char *own) {
    if (!quick.arithmetic.premultiplied) return quick.input;
    if (threadIdx.x == 0)
        inbox.pointers[0] = (char *)quick.input, inbox.pointers[1] = own, inbox.forms[0] = PREMULTIPLIED;
    __syncthreads();
    reduce<F, false>({inbox.pointers, inbox.forms, 1, 2, WEFT_RAW, 1}, quick.arithmetic, quick.count);
    __syncthreads();
    return own;
}

DEVICE bool collect(const weft_gpu_quick &quick, uint64_t *board, Inbox &inbox, unsigned words,
                    unsigned pitch, uint64_t call) {
    Wait wait(quick.site, call);
    for (unsigned i = threadIdx.x; i < quick.arithmetic.nranks * words; i += blockDim.x) {
        unsigned position = i / words, place = position * pitch + i % words;
        if (position == quick.position) continue;
        uint64_t word;
        while ((word = load_relaxed(board + place)) == 0)
            if (!wait.pause(quick.ranks[position])) return false;
        if (word >> 32 != quick.flag) return report_stranger(quick.site, quick.ranks[position]), false;
        store_relaxed(board + place, 0);
        inbox.words[place] = (uint32_t)word;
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

    const char *input = prepare_input<F>(quick, inbox, (char *)&inbox.words[own]);
    for (unsigned word = threadIdx.x; word < words; word += blockDim.x) {
        uint32_t data = inbox.words[own + word] = read_input(input, word, bytes);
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

    reduce<F, false>({inbox.pointers, inbox.forms, nranks, nranks + 1, WEFT_FINAL, 1}, quick.arithmetic,
                     quick.count);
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
