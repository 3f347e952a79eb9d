/* A reduction on one run of memory, shared among a block's threads. */
#ifndef WEFT_KERNELS_CUDA_COMBINE_CUH
#define WEFT_KERNELS_CUDA_COMBINE_CUH

#include "kernels/cuda/copy.cuh"
#include "kernels/cuda/elements.cuh"
#include "kernels/cuda/words.cuh"

#include <type_traits>

enum { PREMULTIPLIED = WEFT_FINAL + 1 }; /* a form: this rank's input to a pre-multiplied sum */

/* Loads from a GPU's memory must be wide and many at once. The quick kernel's few sources are in shared
 * memory, where it is better that each thread has little to do. */
enum Sources { IN_GPU_MEMORY, IN_SHARED_MEMORY };

constexpr __host__ __device__ int count_halvings(int number) {
    return number > 1 ? 1 + count_halvings(number / 2) : 0;
}

/* N elements of format F at a time. With `wide`, partial results have its Partial format. */
template <class F, Sources sources, bool wide, int N> class Reduction {
    using P = typename F::Partial;
    using Value = typename std::conditional<wide, typename P::Value, typename F::Value>::type;
    using Values = Row<Value, N>;
    static constexpr int narrow_bytes = N * sizeof(typename F::Bits),
                         wide_bytes = wide ? N * sizeof(typename P::Bits) : 1;

    /* Each doubling of the sources takes N more registers. */
    static constexpr int most_reals = sources == IN_SHARED_MEMORY ? WEFT_GPU_QUICK_RANKS
                                      : N > 1                     ? 32
                                                                  : WEFT_GPU_MOST_ENDS;

    /* Sources come in fours, whose loads are in flight together. The order of integers does not matter. */
    static constexpr int group = 4, depth = F::is_real ? count_halvings(most_reals / group) : 0;

    const Operands &operands;
    const weft_gpu_arithmetic &arithmetic;
    uint64_t scalar;

    template <class Function> DEVICE void each(Values &values, Function function) {
#pragma unroll
        for (int i = 0; i < N; i++) values.items[i] = function(values.items[i], i);
    }

    __device__ __forceinline__ void apply(Values &a, const Values &b) const {
        int op = wide && !F::is_real ? WEFT_AVG : arithmetic.op;
        if (op == WEFT_SUM || op == WEFT_AVG)
            each(a, [&](Value value, int i) { return add(value, b.items[i]); });
        else if (op == WEFT_PROD)
            each(a, [&](Value value, int i) { return multiply(value, b.items[i]); });
        else if (F::is_real || op <= WEFT_MIN)
            each(a, [&](Value value, int i) { return extreme(value, b.items[i], op == WEFT_MIN); });
        else if constexpr (!F::is_real)
            each(a, [&](Value value, int i) {
                return op == WEFT_BAND  ? value & b.items[i]
                       : op == WEFT_BOR ? value | b.items[i]
                                        : value ^ b.items[i];
            });
    }

    __device__ __forceinline__ uint4 load(int source, unsigned index) const {
        if (wide && operands.forms[source] == WEFT_PARTIAL)
            return fetch<wide_bytes, N == 1>(operands.pointers[source] + index * wide_bytes);
        return fetch<narrow_bytes, N == 1>(operands.pointers[source] + index * narrow_bytes);
    }

    __device__ __forceinline__ Values widen(int source, uint4 word) const {
        Values values = {};
        int form = operands.forms[source];
        if (wide && form == WEFT_PARTIAL) {
            auto bits = bits_of<Row<typename P::Bits, wide ? N : 1>>(word);
            each(values, [&](Value, int i) { return (Value)P::widen(bits.items[wide ? i : 0]); });
            return values;
        }
        auto bits = bits_of<Row<typename F::Bits, N>>(word);
        each(values, [&](Value, int i) { return (Value)F::widen(bits.items[i]); });
        if (form == PREMULTIPLIED) {
            typename F::Value factor = F::widen((typename F::Bits)scalar);
            each(values, [&](Value value, int) {
                return (Value)F::widen(F::narrow(multiply((typename F::Value)value, factor)));
            });
        }
        if (F::is_real && form == WEFT_RAW && arithmetic.op == WEFT_AVG)
            each(values, [&](Value value, int) { return multiply(value, (Value)arithmetic.scale); });
        return values;
    }

    __device__ __forceinline__ Values sum_group(int first, unsigned index) const {
        int count = operands.nsources - first;
        uint4 words[group] = {};
#pragma unroll
        for (int i = 0; i < group; i++)
            if (i == 0 || i < count) words[i] = load(first + i, index);
        Values sum = widen(first, words[0]);
        if (count > 1) apply(sum, widen(first + 1, words[1]));
        if (count <= 2) return sum;
        Values other = widen(first + 2, words[2]);
        if (count > 3) apply(other, widen(first + 3, words[3]));
        apply(sum, other);
        return sum;
    }

    /* pending[k] is the sum of 2^k groups, where the count of those so far has bit k. */
    __device__ __forceinline__ Values sum_all(unsigned index) const {
        Values pending[depth + 1] = {}, sum = {};
#pragma unroll 1
        for (int done = 0; done * group < operands.nsources; done++) {
            sum = sum_group(done * group, index);
            bool last = (done + 1) * group >= operands.nsources, carrying = true;
            if (depth == 0 && done > 0) apply(sum, pending[0]);
            if (depth == 0) pending[0] = sum;
#pragma unroll
            for (int level = 0; level < depth; level++) {
                if (carrying && (done >> level & 1))
                    apply(sum, pending[level]);
                else if (carrying && !last)
                    pending[level] = sum, carrying = false;
            }
        }
        return sum;
    }

    template <class Format>
    __device__ __forceinline__ void store(const Values &values, unsigned index) const {
        Row<typename Format::Bits, N> bits;
#pragma unroll
        for (int i = 0; i < N; i++) bits.items[i] = Format::narrow((typename Format::Value)values.items[i]);
#pragma unroll 1
        for (int end = operands.nsources; end < operands.nends; end++)
            if (operands.pointers[end])
                deposit<sizeof bits, N == 1>(operands.pointers[end] + index * sizeof bits,
                                             bits_of<uint4>(bits));
    }

    __device__ __forceinline__ void deliver(Values sum, unsigned index) const {
        if constexpr (F::is_real || wide)
            if (arithmetic.op == WEFT_AVG && operands.result == WEFT_FINAL)
                each(sum, [&](Value value, int) { return mean(value, arithmetic); });
        if constexpr (wide)
            if (operands.result == WEFT_PARTIAL) return store<P>(sum, index);
        store<F>(sum, index);
    }

    /* One or two sources have too few loads in flight, unless a thread takes several places at once. */
    __device__ __forceinline__ void run_few(unsigned first, unsigned end) const {
        constexpr int places = 4;
        bool both = operands.nsources == 2;
#pragma unroll 1
        for (unsigned index = first + threadIdx.x; index < end;) {
            uint4 left[places] = {}, right[places] = {};
#pragma unroll
            for (int i = 0; i < places; i++) {
                unsigned at = index + i * blockDim.x;
                if (at < end) left[i] = load(0, at);
                if (at < end && both) right[i] = load(1, at);
            }
#pragma unroll 1
            for (int done = 0; done < places && index < end; done++, index += blockDim.x) {
                Values sum = widen(0, left[0]);
                if (both) apply(sum, widen(1, right[0]));
                deliver(sum, index);
#pragma unroll
                for (int i = 1; i < places; i++) left[i - 1] = left[i], right[i - 1] = right[i];
            }
        }
    }

  public:
    static constexpr int most_sources = F::is_real ? most_reals : WEFT_GPU_MOST_ENDS;

    __device__ Reduction(const Operands &of, const weft_gpu_arithmetic &by, uint64_t factor)
        : operands(of), arithmetic(by), scalar(factor) {
    }

    /* In units of N elements. */
    __device__ __forceinline__ void run(unsigned first, unsigned end) const {
        if constexpr (sources == IN_GPU_MEMORY)
            if (operands.nsources <= 2) return run_few(first, end);
#pragma unroll 1
        for (unsigned index = first + threadIdx.x; index < end; index += blockDim.x)
            deliver(sum_all(index), index);
    }
};

template <class F, Sources sources, bool wide>
DEVICE void reduce_as(const Operands &operands, const weft_gpu_arithmetic &arithmetic, uint64_t scalar,
                      unsigned count) {
    /* More than 8 accumulators at each level would not fit in registers. */
    constexpr int widest = wide ? sizeof(typename F::Partial::Bits) : sizeof(typename F::Bits);
    constexpr int N = sources == IN_SHARED_MEMORY ? 1 : widest == 1 ? 8 : 16 / widest;
    using InVectors = Reduction<F, sources, wide, N>;
    unsigned done = 0;
    if constexpr (N > 1)
        if (operands.misalignment == 0 && operands.nsources <= InVectors::most_sources) {
            InVectors(operands, arithmetic, scalar).run(0, count / N);
            done = count / N * N;
        }
    Reduction<F, sources, wide, 1>(operands, arithmetic, scalar).run(done, count);
}

template <class F, Sources sources>
DEVICE void reduce(const Operands &operands, const weft_gpu_arithmetic &arithmetic, unsigned count) {
    uint64_t scalar = arithmetic.scalar;
    if (arithmetic.deferred_scalar)
        scalar = bits_of<uint64_t>(
            fetch<sizeof(typename F::Bits), true>((const char *)arithmetic.deferred_scalar));
    if constexpr (sizeof(typename F::Partial::Bits) > sizeof(typename F::Bits))
        if (arithmetic.wide) return reduce_as<F, sources, true>(operands, arithmetic, scalar, count);
    reduce_as<F, sources, false>(operands, arithmetic, scalar, count);
}

#endif
