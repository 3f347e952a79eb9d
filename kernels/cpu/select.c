#include "kernels/cpu/sets.h"

const struct weft_kernels *weft_kernels_for(enum weft_simd simd) {
#if defined(__x86_64__)
    /* Every CPU with AVX2 has the fp16 conversions too. */
    if (simd == WEFT_SIMD_AVX2 && __builtin_cpu_supports("avx2")) return &weft_kernels_avx2;
    if (simd == WEFT_SIMD_AVX512 && __builtin_cpu_supports("avx512bw") &&
        __builtin_cpu_supports("avx512dq") && __builtin_cpu_supports("avx512vl"))
        return &weft_kernels_avx512;
#elif defined(__aarch64__)
    if (simd == WEFT_SIMD_NEON) return &weft_kernels_neon;
#endif
    return NULL;
}

const struct weft_kernels *weft_best_kernels(void) {
    const struct weft_kernels *best = &weft_kernels_scalar;
    for (enum weft_simd simd = WEFT_SIMD_AVX2; simd <= WEFT_SIMD_NEON; simd++)
        if (weft_kernels_for(simd)) best = weft_kernels_for(simd);
    return best;
}
