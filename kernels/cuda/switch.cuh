/* Sums and copies by an NVSwitch. A multicast address stands for the same place on every GPU of a domain. */
#ifndef WEFT_KERNELS_CUDA_SWITCH_CUH
#define WEFT_KERNELS_CUDA_SWITCH_CUH

#include "kernels/cuda/elements.cuh"

#include <type_traits>

template <class F>
constexpr bool switch_can_sum =
#if __CUDA_ARCH__ >= 900
    std::is_same<F, Float32>::value || std::is_same<F, Float16>::value || std::is_same<F, BFloat16>::value;
#else
    false;
#endif

#define LOAD_SUM(kind, sum, terms)                                                    \
    asm volatile("multimem.ld_reduce.weak.global.add" kind " {%0, %1, %2, %3}, [%4];" \
                 : "=r"(sum.x), "=r"(sum.y), "=r"(sum.z), "=r"(sum.w)                 \
                 : "l"(terms)                                                         \
                 : "memory")

template <class F> DEVICE uint4 load_sum(const uint4 *terms) {
    uint4 sum;
    if constexpr (std::is_same<F, Float32>::value) LOAD_SUM(".v4.f32", sum, terms);
    if constexpr (std::is_same<F, Float16>::value) LOAD_SUM(".acc::f32.v4.f16x2", sum, terms);
    if constexpr (std::is_same<F, BFloat16>::value) LOAD_SUM(".acc::f32.v4.bf16x2", sum, terms);
    return sum;
}

DEVICE void store_to_all(uint4 *copies, uint4 word) {
    asm volatile("multimem.st.weak.global.v4.f32 [%0], {%1, %2, %3, %4};" ::"l"(copies), "r"(word.x),
                 "r"(word.y), "r"(word.z), "r"(word.w)
                 : "memory");
}

/* Orders accesses by multicast addresses with those to the same memory by plain ones. It costs as much as a
 * full fence, and any one thread on the way from the first access to the second may run it. */
DEVICE void fence_aliases() {
    asm volatile("fence.proxy.alias;" ::: "memory");
}

/* Sums `terms` into the tray, and copies the tray to `copies`. Either of the two may be NULL, and so may the
 * tray where neither is. All are aligned, and have room for whole words. The caller fences before and after.
 */
template <class F> DEVICE void pass_switch(const uint4 *terms, uint4 *tray, uint4 *copies, unsigned bytes) {
    if constexpr (switch_can_sum<F>) {
        constexpr int in_flight = 8;
        unsigned count = (bytes + 15) / 16;
#pragma unroll 1
        for (unsigned first = threadIdx.x; first < count; first += in_flight * blockDim.x) {
            uint4 words[in_flight] = {};
#pragma unroll
            for (unsigned i = 0, at = first; i < in_flight; i++, at += blockDim.x)
                if (at < count) words[i] = terms ? load_sum<F>(terms + at) : tray[at];
#pragma unroll
            for (unsigned i = 0, at = first; i < in_flight; i++, at += blockDim.x) {
                if (at < count && copies) store_to_all(copies + at, words[i]);
                if (at < count && terms && tray) tray[at] = words[i];
            }
        }
    }
}

#endif
