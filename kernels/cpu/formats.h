/* Vectors of each floating type to and from their accumulator's. Results hold only canonical NaNs. */
#ifndef WEFT_KERNELS_CPU_FORMATS_H
#define WEFT_KERNELS_CPU_FORMATS_H

#include "kernels/cpu/lanes.h"

enum { F32_FRACTION_BITS = 23, F32_BIAS = 127, F32_INFINITY = 0x7f800000 };

/* A lane differs from itself exactly where it holds a NaN. */
#define IS_NAN(v) ((v) != (v)) /* NOLINT(misc-redundant-expression) */

INLINE f32v canonical_f32(f32v v) {
    return SELECT(IS_NAN(v), (i32v){0} + INT32_MAX, v);
}

INLINE f64v canonical_f64(f64v v) {
    return SELECT(IS_NAN(v), (i64v){0} + INT64_MAX, v);
}

/* Drops the low `bits` of each lane, rounding to nearest even. */
INLINE u32v round_off(u32v v, int bits) {
    return (v + ((1U << (bits - 1)) - 1) + ((v >> bits) & 1)) >> bits;
}

INLINE half_vector narrow_f16(f32v v) {
    return floats_to_halves(canonical_f32(v));
}

INLINE void split_f16(u32v v, f32v *first, f32v *second) {
    *first = halves_to_floats(low_half(v));
    *second = halves_to_floats(high_half(v));
}

INLINE u32v join_f16(f32v first, f32v second) {
    return join_halves(narrow_f16(first), narrow_f16(second));
}

INLINE f32v widen_bf16(half_vector v) {
    return (f32v)(widen_halves(v) << 16);
}

/* The result is each lane's upper half. */
INLINE u32v round_to_bf16(f32v v) {
    u32v bits = (u32v)v;
    return SELECT(IS_NAN(v), (u32v){0} + INT32_MAX, bits + INT16_MAX + ((bits >> 16) & 1));
}

INLINE half_vector narrow_bf16(f32v v) {
    return narrow_to_halves(round_to_bf16(v) >> 16);
}

/* Into the even and the odd elements, so that none leaves its lane. */
INLINE void split_bf16(u32v v, f32v *even, f32v *odd) {
    *even = (f32v)(v << 16);
    *odd = (f32v)(v & ~(unsigned)UINT16_MAX);
}

INLINE u32v join_bf16(f32v even, f32v odd) {
    return round_to_bf16(even) >> 16 | (round_to_bf16(odd) & ~(unsigned)UINT16_MAX);
}

INLINE f32v widen_f8(quarter_vector v, int fraction_bits, int bias, int first_special) {
    i32v bits = (i32v)widen_bytes(v), magnitude = bits & INT8_MAX;
    i32v shifted = magnitude << (F32_FRACTION_BITS - fraction_bits);
    f32v subnormal = __builtin_convertvector(magnitude, f32v) / (float)(1 << (bias - 1 + fraction_bits));
    i32v value = shifted + ((F32_BIAS - bias) << F32_FRACTION_BITS);
    value = SELECT(magnitude < (1 << fraction_bits), subnormal, value);
    value = SELECT(magnitude >= first_special, shifted | (int)F32_INFINITY, value);
    return (f32v)((u32v)value | ((u32v)bits >> 7 << 31));
}

INLINE quarter_vector narrow_f8(f32v v, int fraction_bits, int bias, float largest) {
    f32v zero = {0}, magnitude = (f32v)((i32v)v & INT32_MAX);
    magnitude = SELECT(magnitude > largest, zero + largest, magnitude);
    u32v bits = round_off((u32v)magnitude - ((unsigned)(F32_BIAS - bias) << F32_FRACTION_BITS),
                          F32_FRACTION_BITS - fraction_bits);
    /* Beside this number, a float's last bit is worth one subnormal step, so the addition rounds. */
    f32v anchor = zero + (float)(1 << (F32_FRACTION_BITS + 1 - bias - fraction_bits));
    bits =
        SELECT(magnitude < 1.0F / (float)(1 << (bias - 1)), (u32v)(magnitude + anchor) - (u32v)anchor, bits);
    return narrow_to_bytes(SELECT(IS_NAN(v), (u32v){0} + INT8_MAX, bits | ((u32v)v >> 31 << 7)));
}

INLINE f32v widen_e4m3(quarter_vector v) {
    return widen_f8(v, 3, 7, 0x7f);
}

INLINE quarter_vector narrow_e4m3(f32v v) {
    return narrow_f8(v, 3, 7, (float)weft_largest_finite(WEFT_FLOAT8_E4M3));
}

INLINE f32v widen_e5m2(quarter_vector v) {
    return widen_f8(v, 2, 15, 0x7c);
}

INLINE quarter_vector narrow_e5m2(f32v v) {
    return narrow_f8(v, 2, 15, (float)weft_largest_finite(WEFT_FLOAT8_E5M2));
}

#endif
