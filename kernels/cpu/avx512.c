#define VECTOR_BYTES 64
#include "kernels/cpu/lanes.h"

/* The tests name a header here that emulates the instructions. */
#ifdef WEFT_AVX512_HEADER
#include WEFT_AVX512_HEADER
#else
#include <immintrin.h>
#endif

INLINE f32v halves_to_floats(half_vector v) {
    return (f32v)_mm512_cvtph_ps((__m256i)v);
}

INLINE half_vector floats_to_halves(f32v v) {
    return (half_vector)_mm512_maskz_cvtps_ph(UINT16_MAX, (__m512)v, _MM_FROUND_TO_NEAREST_INT);
}

INLINE u32v widen_halves(half_vector v) {
    return (u32v)_mm512_cvtepu16_epi32((__m256i)v);
}

INLINE half_vector narrow_to_halves(u32v v) {
    return __builtin_convertvector(v, half_vector);
}

INLINE half_vector low_half(u32v v) {
    return (half_vector)_mm512_castsi512_si256((__m512i)v);
}

INLINE half_vector high_half(u32v v) {
    return (half_vector)_mm512_extracti64x4_epi64((__m512i)v, 1);
}

INLINE u32v join_halves(half_vector low, half_vector high) {
    return (u32v)_mm512_inserti64x4(_mm512_castsi256_si512((__m256i)low), (__m256i)high, 1);
}

INLINE u32v widen_bytes(quarter_vector v) {
    return (u32v)_mm512_cvtepu8_epi32((__m128i)v);
}

INLINE quarter_vector narrow_to_bytes(u32v v) {
    return __builtin_convertvector(v, quarter_vector);
}

INLINE u8v load_part(const void *from, size_t bytes) {
    return (u8v)_mm512_maskz_loadu_epi8((UINT64_C(1) << bytes) - 1, from);
}

INLINE void store_part(void *to, u8v vector, size_t bytes) {
    _mm512_mask_storeu_epi8(to, (UINT64_C(1) << bytes) - 1, (__m512i)vector);
}

INLINE void store_past_cache(void *to, u8v vector) {
    _mm512_stream_si512(to, (__m512i)vector);
}

static void fence(void) {
    _mm_sfence();
}

#include "kernels/cpu/vector.inc"

const struct weft_kernels weft_kernels_avx512 = {"avx512", combiner, copy, scale, weigh, fence};
