#define VECTOR_BYTES 16
#include "kernels/cpu/parts.h"

#include <arm_neon.h>

INLINE f32v halves_to_floats(half_vector v) {
    return (f32v)vcvt_f32_f16(vreinterpret_f16_u16((uint16x4_t)v));
}

INLINE half_vector floats_to_halves(f32v v) {
    return (half_vector)vreinterpret_u16_f16(vcvt_f16_f32((float32x4_t)v));
}

INLINE u32v widen_halves(half_vector v) {
    return (u32v)vmovl_u16((uint16x4_t)v);
}

INLINE half_vector narrow_to_halves(u32v v) {
    return (half_vector)vmovn_u32((uint32x4_t)v);
}

INLINE half_vector low_half(u32v v) {
    return (half_vector)vget_low_u16((uint16x8_t)v);
}

INLINE half_vector high_half(u32v v) {
    return (half_vector)vget_high_u16((uint16x8_t)v);
}

INLINE u32v join_halves(half_vector low, half_vector high) {
    return (u32v)vcombine_u16((uint16x4_t)low, (uint16x4_t)high);
}

INLINE u32v widen_bytes(quarter_vector v) {
    return __builtin_convertvector(v, u32v);
}

INLINE quarter_vector narrow_to_bytes(u32v v) {
    return __builtin_convertvector(v, quarter_vector);
}

/* Arm's server cores notice a stream of stores and bypass the cache by themselves. */
INLINE void store_past_cache(void *to, u8v vector) {
    memcpy(to, &vector, sizeof vector);
}

static void fence(void) {
}

#include "kernels/cpu/vector.inc"

const struct weft_kernels weft_kernels_neon = {"neon", combiner, copy, scale, weigh, fence};
