#include "api/numbers.h"

#include <float.h>
#include <math.h>
#include <string.h>

static const struct format {
    const char *name;
    size_t bytes;
    int fraction_bits, bias;
    double largest;
} formats[TYPES] = {
    [WEFT_INT8] = {.name = "int8", .bytes = 1},         [WEFT_UINT8] = {.name = "uint8", .bytes = 1},
    [WEFT_INT32] = {.name = "int32", .bytes = 4},       [WEFT_UINT32] = {.name = "uint32", .bytes = 4},
    [WEFT_INT64] = {.name = "int64", .bytes = 8},       [WEFT_UINT64] = {.name = "uint64", .bytes = 8},
    [WEFT_FLOAT16] = {"float16", 2, 10, 15, 65504},     [WEFT_FLOAT32] = {"float32", 4, 23, 127, FLT_MAX},
    [WEFT_FLOAT64] = {"float64", 8, 52, 1023, DBL_MAX}, [WEFT_BFLOAT16] = {"bfloat16", 2, 7, 127, 0x1.fep127},
    [WEFT_FLOAT8_E4M3] = {"float8_e4m3", 1, 3, 7, 448}, [WEFT_FLOAT8_E5M2] = {"float8_e5m2", 1, 2, 15, 57344},
};

const char *type_name(weft_type_t type) {
    return formats[type].name;
}

size_t type_bytes(weft_type_t type) {
    return formats[type].bytes;
}

bool is_integer(weft_type_t type) {
    return formats[type].fraction_bits == 0;
}

bool is_signed(weft_type_t type) {
    return type != WEFT_UINT8 && type != WEFT_UINT32 && type != WEFT_UINT64;
}

bool op_suits(weft_op_t op, weft_type_t type) {
    return op < WEFT_BAND || is_integer(type);
}

double largest_finite(weft_type_t type) {
    return formats[type].largest;
}

/* Both targets are little-endian. */
uint64_t load_element(weft_type_t type, const void *array, size_t index) {
    uint64_t bits = 0;
    memcpy(&bits, (const char *)array + index * type_bytes(type), type_bytes(type));
    return bits;
}

void store_element(weft_type_t type, void *array, size_t index, uint64_t bits) {
    memcpy((char *)array + index * type_bytes(type), &bits, type_bytes(type));
}

static uint64_t sign_bit(weft_type_t type) {
    return UINT64_C(1) << (8 * type_bytes(type) - 1);
}

static uint64_t truncate_to(weft_type_t type, uint64_t bits) {
    return bits & (2 * sign_bit(type) - 1);
}

static uint64_t infinity_bits(const struct format *format) {
    return (uint64_t)(2 * format->bias + 1) << format->fraction_bits;
}

static uint64_t encode_magnitude(weft_type_t type, double magnitude) {
    const struct format *format = &formats[type];
    if (format->bytes == 1) magnitude = fmin(magnitude, format->largest);
    if (isinf(magnitude)) return infinity_bits(format);
    int lowest = 1 - format->bias;
    int exponent = magnitude == 0 || ilogb(magnitude) < lowest ? lowest : ilogb(magnitude);
    /* The leading one, and a carry out of the fraction, add to the exponent field by themselves. */
    uint64_t significand = (uint64_t)rint(ldexp(magnitude, format->fraction_bits - exponent));
    uint64_t bits = ((uint64_t)(exponent - lowest) << format->fraction_bits) + significand;
    return format->bytes > 1 && bits > infinity_bits(format) ? infinity_bits(format) : bits;
}

uint64_t encode(weft_type_t type, double value) {
    if (is_integer(type)) return truncate_to(type, (uint64_t)(int64_t)value);
    if (isnan(value)) return sign_bit(type) - 1;
    return (signbit(value) ? sign_bit(type) : 0) | encode_magnitude(type, fabs(value));
}

static double decode_magnitude(weft_type_t type, uint64_t bits) {
    const struct format *format = &formats[type];
    if (bits == sign_bit(type) - 1) return NAN;
    if (type != WEFT_FLOAT8_E4M3 && bits >= infinity_bits(format))
        return bits == infinity_bits(format) ? INFINITY : NAN;
    uint64_t one = UINT64_C(1) << format->fraction_bits, fraction = bits & (one - 1);
    int field = (int)(bits >> format->fraction_bits), scale = format->bias + format->fraction_bits;
    return field ? ldexp((double)(one + fraction), field - scale) : ldexp((double)fraction, 1 - scale);
}

double decode(weft_type_t type, uint64_t bits) {
    double magnitude = decode_magnitude(type, bits & (sign_bit(type) - 1));
    return bits & sign_bit(type) ? -magnitude : magnitude;
}

static __int128 widen(weft_type_t type, uint64_t bits) {
    bool negative = is_signed(type) && (bits & sign_bit(type));
    return negative ? (__int128)bits - 2 * (__int128)sign_bit(type) : (__int128)bits;
}

static __int128 combine_integers(weft_op_t op, __int128 a, __int128 b) {
    switch (op) {
    case WEFT_PROD: return (uint64_t)a * (uint64_t)b;
    case WEFT_MAX: return a > b ? a : b;
    case WEFT_MIN: return a < b ? a : b;
    case WEFT_BAND: return a & b;
    case WEFT_BOR: return a | b;
    case WEFT_BXOR: return a ^ b;
    default: return a + b;
    }
}

static uint64_t reduce_integers(weft_type_t type, weft_op_t op, const uint64_t *elements, int nranks) {
    __int128 result = widen(type, elements[0]);
    for (int rank = 1; rank < nranks; rank++)
        result = combine_integers(op, result, widen(type, elements[rank]));
    return truncate_to(type, (uint64_t)(op == WEFT_AVG ? result / nranks : result));
}

static double combine_floats(weft_op_t op, double a, double b) {
    if (op == WEFT_PROD) return a * b;
    if (op != WEFT_MAX && op != WEFT_MIN) return a + b;
    if (isnan(a) || isnan(b)) return NAN;
    bool a_is_less = a == b ? signbit(a) != 0 : a < b;
    return a_is_less == (op == WEFT_MIN) ? a : b;
}

/* A double is so much longer than a float that rounding through it gives a float operation's result. */
static double to_accumulator(weft_type_t type, double value) {
    return type == WEFT_FLOAT64 ? value : (float)value;
}

static uint64_t reduce_floats(weft_type_t type, weft_op_t op, const uint64_t *elements, int nranks) {
    double values[MAX_RANKS] = {0};
    for (int rank = 0; rank < nranks; rank++) values[rank] = decode(type, elements[rank]);
    for (int span = 1; span < nranks; span *= 2)
        for (int rank = 0; rank + span < nranks; rank += 2 * span)
            values[rank] = to_accumulator(type, combine_floats(op, values[rank], values[rank + span]));
    return encode(type, op == WEFT_AVG ? to_accumulator(type, values[0] / nranks) : values[0]);
}

uint64_t reduce_elements(weft_type_t type, weft_op_t op, const uint64_t *elements, int nranks) {
    return (is_integer(type) ? reduce_integers : reduce_floats)(type, op, elements, nranks);
}
