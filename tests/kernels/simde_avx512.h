/* AVX-512 through SIMDe. The instructions that Debian's SIMDe lacks are made of ones that it has. */
#ifndef TESTS_KERNELS_SIMDE_AVX512_H
#define TESTS_KERNELS_SIMDE_AVX512_H

#define SIMDE_ENABLE_NATIVE_ALIASES
#include <simde/x86/avx512.h>
#include <simde/x86/f16c.h>
#include <stdlib.h>

#define HALF_OF(vector, half) simde_mm256_extracti128_si256(vector, half)

static inline simde__m512i join(simde__m256i low, simde__m256i high) {
    return simde_mm512_inserti64x4(simde_mm512_inserti64x4((simde__m512i){0}, low, 0), high, 1);
}

static inline simde__m256i floats_to_halves_emulated(simde__m512i v) {
    return simde_mm256_set_m128i(simde_mm256_cvtps_ph((simde__m256)simde_mm512_extracti64x4_epi64(v, 1), 0),
                                 simde_mm256_cvtps_ph((simde__m256)simde_mm512_extracti64x4_epi64(v, 0), 0));
}

static inline simde__m512i load_masked(uint64_t mask, const char *from) {
    u8v vector = {0};
    for (int i = 0; i < VECTOR_BYTES; i++)
        if (mask >> i & 1) vector[i] = (uint8_t)from[i];
    return (simde__m512i)vector;
}

static inline void store_masked(char *to, uint64_t mask, simde__m512i vector) {
    for (int i = 0; i < VECTOR_BYTES; i++)
        if (mask >> i & 1) to[i] = (char)((u8v)vector)[i];
}

#undef _mm512_cvtph_ps
#undef _mm512_maskz_cvtps_ph
#undef _mm512_cvtepu16_epi32
#undef _mm512_cvtepu8_epi32
#undef _mm512_maskz_loadu_epi8
#undef _mm512_mask_storeu_epi8
#undef _mm512_stream_si512
#define _mm512_cvtph_ps(v) \
    join((simde__m256i)simde_mm256_cvtph_ps(HALF_OF(v, 0)), (simde__m256i)simde_mm256_cvtph_ps(HALF_OF(v, 1)))
#define _mm512_maskz_cvtps_ph(all, v, nearest) floats_to_halves_emulated((simde__m512i)(v))
#define _mm512_cvtepu16_epi32(v) \
    join(simde_mm256_cvtepu16_epi32(HALF_OF(v, 0)), simde_mm256_cvtepu16_epi32(HALF_OF(v, 1)))
#define _mm512_cvtepu8_epi32(v) \
    join(simde_mm256_cvtepu8_epi32(v), simde_mm256_cvtepu8_epi32(simde_mm_bsrli_si128(v, 8)))
#define _mm512_maskz_loadu_epi8 load_masked
#define _mm512_mask_storeu_epi8 store_masked
#define _mm512_stream_si512(to, v) \
    ((uintptr_t)(to) % VECTOR_BYTES ? abort() : simde_mm512_storeu_si512(to, v))

#endif
