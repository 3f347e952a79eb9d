#include "kernels/cpu/sets.h"

/* NULL if this CPU does not run them. */
static const struct weft_kernels *kernels_for(enum weft_simd simd) {
#if defined(__x86_64__)
    /* Every CPU with AVX2 has the fp16 conversions too. */
    if (simd == WEFT_SIMD_AVX2 && __builtin_cpu_supports("avx2")) return &weft_kernels_avx2;
    if (simd == WEFT_SIMD_AVX512 && __builtin_cpu_supports("avx512bw") &&
        __builtin_cpu_supports("avx512dq") && __builtin_cpu_supports("avx512vl"))
        return &weft_kernels_avx512;
#elif defined(__aarch64__)
    if (simd == WEFT_SIMD_NEON) return &weft_kernels_neon;
#endif
    return simd == WEFT_SIMD_SCALAR ? &weft_kernels_scalar : NULL;
}

weft_status_t weft_kernels_select(enum weft_simd simd, const struct weft_kernels **kernels) {
    static const char *const names[] = {"auto", "scalar", "avx2", "avx512", "neon"};
    const struct weft_kernels *best = &weft_kernels_scalar;
    for (enum weft_simd candidate = WEFT_SIMD_AVX2; candidate <= WEFT_SIMD_NEON; candidate++)
        if (kernels_for(candidate)) best = kernels_for(candidate);
    *kernels = simd == WEFT_SIMD_AUTO ? best : kernels_for(simd);
    if (*kernels) return WEFT_OK;
    return weft_fail(WEFT_INVALID_ARGUMENT, "WEFT_SIMD is %s, which this CPU does not run; its best is %s",
                     names[simd], best->name);
}
