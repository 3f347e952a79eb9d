/* The instructions on bits and small floats that C has no operator for. */
#include "machine/ptx.h"

#include <math.h>

u64 ptx_clz(u64 value, u32 bits) {
    return value ? (u32)__builtin_clzll(value) - (64 - bits) : bits;
}

u64 ptx_popc(u64 value, u32 bits) {
    return (u64)__builtin_popcountll(value << (64 - bits));
}

u64 ptx_brev(u64 value, u32 bits) {
    u64 reversed = 0;
    for (u32 i = 0; i < bits; i++) reversed = reversed << 1 | (value >> i & 1);
    return reversed;
}

static u64 low_bits(u32 count) {
    return count < 64 ? ((u64)1 << count) - 1 : ~(u64)0;
}

u64 ptx_bfe(u64 value, u32 start, u32 length, u32 bits, bool is_signed) {
    if (length == 0) return 0;
    u32 end = start + length < bits ? start + length : bits;
    u64 mask = start < end ? low_bits(end - start) : 0;
    u64 field = mask ? value >> start & mask : 0;
    return is_signed && value >> (end - 1) & 1 ? field | ~mask : field;
}

u64 ptx_bfi(u64 field, u64 value, u32 start, u32 length) {
    if (start >= 64) return value;
    u64 mask = low_bits(length) << start;
    return (value & ~mask) | (field << start & mask);
}

u32 ptx_prmt(u32 low, u32 high, u32 selectors) {
    u64 bytes = (u64)high << 32 | low;
    u32 result = 0;
    for (u32 i = 0; i < 4; i++, selectors >>= 4) {
        u32 byte = bytes >> 8 * (selectors & 7) & 0xff;
        if (selectors & 8) byte = byte & 0x80 ? 0xff : 0;
        result |= byte << 8 * i;
    }
    return result;
}

u32 ptx_lop3(u32 a, u32 b, u32 c, u32 table) {
    u32 result = 0;
    for (u32 row = 0; row < 8; row++)
        if (table >> row & 1) result |= (row & 4 ? a : ~a) & (row & 2 ? b : ~b) & (row & 1 ? c : ~c);
    return result;
}

static const struct format {
    int fraction_bits, bias;
    u32 sign, largest;
    bool has_infinity; /* which follows the largest number */
} formats[] = {
    [PTX_F16] = {10, 15, 0x8000, 0x7bff, true},
    [PTX_BF16] = {7, 127, 0x8000, 0x7f7f, true},
    [PTX_E4M3] = {3, 7, 0x80, 0x7e, false},
    [PTX_E5M2] = {2, 15, 0x80, 0x7b, true},
};

double ptx_widen(u32 bits, enum ptx_format format) {
    const struct format *of = &formats[format];
    u32 size = bits & (of->sign - 1), one = 1U << of->fraction_bits;
    int exponent = (int)(size >> of->fraction_bits);
    double value = exponent ? ldexp(one + size % one, exponent - of->bias - of->fraction_bits)
                            : ldexp(size, 1 - of->bias - of->fraction_bits);
    if (size > of->largest) value = of->has_infinity && size == of->largest + 1 ? INFINITY : NAN;
    return bits & of->sign ? -value : value;
}

u32 ptx_narrow(double value, enum ptx_format format, bool saturate) {
    const struct format *of = &formats[format];
    if (isnan(value)) return of->sign - 1;
    u32 sign = signbit(value) ? of->sign : 0, limit = saturate ? of->largest : of->largest + 1;
    if (isinf(value)) return sign | limit;
    int exponent = ilogb(value) > 1 - of->bias ? ilogb(value) : 1 - of->bias;
    /* The leading 1 adds to the exponent's field, and so does a carry out of the rounding. */
    u32 size = ((u32)(exponent + of->bias - 1) << of->fraction_bits) +
               (u32)rint(ldexp(fabs(value), of->fraction_bits - exponent));
    return sign | (size < limit ? size : limit);
}

float ptx_canonical(float value) {
    return isnan(value) ? (union ptx_register){.u32 = 0x7fffffff}.f32 : value;
}

double ptx_min(double a, double b, bool nan_wins) {
    if (isnan(a) || isnan(b)) return (isnan(a) != 0) == nan_wins ? a : b;
    return a < b || (a == b && signbit(a)) ? a : b;
}

double ptx_max(double a, double b, bool nan_wins) {
    return -ptx_min(-a, -b, nan_wins);
}

u64 ptx_saturate(double whole, u32 bits, bool is_signed) {
    if (isnan(whole)) return bits == 64 ? (u64)1 << 63 : 0;
    u32 value_bits = bits - is_signed;
    double limit = ldexp(1, (int)value_bits);
    if (whole >= limit) return low_bits(value_bits);
    if (!is_signed) return whole > 0 ? (u64)whole : 0;
    return (u64)(s64)fmax(whole, -limit);
}
