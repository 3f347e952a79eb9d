#define VECTOR_BYTES 32
#include "kernels/cpu/parts.h"

#include <immintrin.h>

INLINE f32v halves_to_floats(half_vector v) {
    return (f32v)_mm256_cvtph_ps((__m128i)v);
}

INLINE half_vector floats_to_halves(f32v v) {
    return (half_vector)_mm256_cvtps_ph((__m256)v, _MM_FROUND_TO_NEAREST_INT);
}

INLINE u32v widen_halves(half_vector v) {
    return (u32v)_mm256_cvtepu16_epi32((__m128i)v);
}

INLINE half_vector narrow_to_halves(u32v v) {
    return (half_vector)_mm_packus_epi32(_mm256_castsi256_si128((__m256i)v),
                                         _mm256_extracti128_si256((__m256i)v, 1));
}

INLINE half_vector low_half(u32v v) {
    return (half_vector)_mm256_castsi256_si128((__m256i)v);
}

INLINE half_vector high_half(u32v v) {
    return (half_vector)_mm256_extracti128_si256((__m256i)v, 1);
}

INLINE u32v join_halves(half_vector low, half_vector high) {
    return (u32v)_mm256_set_m128i((__m128i)high, (__m128i)low);
}

INLINE u32v widen_bytes(quarter_vector v) {
    return (u32v)_mm256_cvtepu8_epi32(_mm_cvtsi64_si128((long long)v));
}

INLINE quarter_vector narrow_to_bytes(u32v v) {
    __m128i halves = (__m128i)narrow_to_halves(v);
    return (quarter_vector)_mm_cvtsi128_si64(_mm_packus_epi16(halves, halves));
}

INLINE void store_past_cache(void *to, u8v vector) {
    _mm256_stream_si256(to, (__m256i)vector);
}

static void fence(void) {
    _mm_sfence();
}

#include "kernels/cpu/vector.inc"

const struct weft_kernels weft_kernels_avx2 = {"avx2", combiner, copy, scale, weigh, fence};
