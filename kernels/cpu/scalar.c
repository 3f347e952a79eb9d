/* The reference: one element at a time, written to be plainly right. Elements are little-endian. */
#include "kernels/cpu/sets.h"

#include <math.h>
#include <string.h>

/* Sums of two floats are rounded to float afterwards: double is wide enough for that to round only once. */
union number {
    __int128 whole;
    double real;
};

/* ---- Floating types of 8 and 16 bits ---- */

struct format {
    int bits, fraction_bits, bias;
};

static struct format small_format(weft_type_t type) {
    switch (type) {
    case WEFT_FLOAT16: return (struct format){16, 10, 15};
    case WEFT_BFLOAT16: return (struct format){16, 7, 127};
    case WEFT_FLOAT8_E4M3: return (struct format){8, 3, 7};
    default: return (struct format){8, 2, 15};
    }
}

static double decode_small(weft_type_t type, unsigned bits) {
    struct format format = small_format(type);
    unsigned sign = 1U << (format.bits - 1), one = 1U << format.fraction_bits;
    unsigned magnitude = bits & (sign - 1), fraction = magnitude % one;
    int exponent = (int)(magnitude / one);
    double value = ldexp(exponent ? one + fraction : fraction,
                         (exponent ? exponent : 1) - format.bias - format.fraction_bits);
    if (value > weft_largest_finite(type)) value = fraction ? NAN : INFINITY;
    return bits & sign ? -value : value;
}

static unsigned encode_small(weft_type_t type, double value) {
    struct format format = small_format(type);
    unsigned sign = 1U << (format.bits - 1), one = 1U << format.fraction_bits;
    if (isnan(value)) return sign - 1;
    double magnitude = fmin(fabs(value), weft_largest_finite(type) * (format.bits == 8 ? 1 : 2));
    int least = 1 - format.bias;
    int exponent = magnitude < ldexp(1, least) ? least : ilogb(magnitude);
    unsigned steps = (unsigned)nearbyint(ldexp(magnitude, format.fraction_bits - exponent));
    unsigned bits = (unsigned)(exponent - least) * one + steps, infinity = sign - one;
    if (format.bits == 16 && bits > infinity) bits = infinity;
    return signbit(value) ? sign | bits : bits;
}

/* ---- Elements in memory ---- */

static bool is_signed(weft_type_t type) {
    return type == WEFT_INT8 || type == WEFT_INT32 || type == WEFT_INT64;
}

static union number load(weft_type_t type, size_t bytes, const char *from) {
    unsigned __int128 bits = 0;
    memcpy(&bits, from, bytes);
    if (weft_type_is_integer(type)) {
        size_t spare = 8 * (sizeof bits - bytes);
        return (union number){.whole = is_signed(type) ? (__int128)(bits << spare) >> spare : (__int128)bits};
    }
    if (bytes < sizeof(float)) return (union number){.real = decode_small(type, (unsigned)bits)};
    float single;
    double real;
    memcpy(&single, &bits, sizeof single);
    memcpy(&real, &bits, sizeof real);
    return (union number){.real = bytes == sizeof single ? single : real};
}

static void store(weft_type_t type, size_t bytes, char *to, union number number) {
    if (weft_type_is_integer(type)) {
        memcpy(to, &number.whole, bytes);
        return;
    }
    float single = (float)number.real;
    uint64_t bits = 0;
    if (isnan(number.real))
        bits = UINT64_MAX >> (65 - 8 * bytes);
    else if (bytes < sizeof single)
        bits = encode_small(type, number.real);
    else
        memcpy(&bits, bytes == sizeof single ? (void *)&single : (void *)&number.real, bytes);
    memcpy(to, &bits, bytes);
}

/* ---- Arithmetic ---- */

static double accumulated(weft_type_t type, double value) {
    return type == WEFT_FLOAT64 ? value : (float)value;
}

static __int128 apply_whole(weft_op_t op, __int128 a, __int128 b) {
    switch (op) {
    case WEFT_PROD: return (uint64_t)a * (uint64_t)b;
    case WEFT_MAX: return a > b ? a : b;
    case WEFT_MIN: return a < b ? a : b;
    case WEFT_BAND: return a & b;
    case WEFT_BOR: return a | b;
    case WEFT_BXOR: return a ^ b;
    default: return (__int128)((unsigned __int128)a + (unsigned __int128)b);
    }
}

static double apply_real(weft_op_t op, double a, double b) {
    if (op == WEFT_PROD) return a * b;
    if (op != WEFT_MAX && op != WEFT_MIN) return a + b;
    if (isnan(a) || isnan(b)) return NAN;
    bool a_is_less = a < b || (a == b && signbit(a));
    return a_is_less == (op == WEFT_MIN) ? a : b;
}

static union number apply(weft_type_t type, weft_op_t op, union number a, union number b) {
    if (weft_type_is_integer(type)) return (union number){.whole = apply_whole(op, a.whole, b.whole)};
    return (union number){.real = accumulated(type, apply_real(op, a.real, b.real))};
}

static union number finish_average(const struct weft_reduction *reduction, union number sum) {
    weft_type_t type = reduction->type;
    if (weft_type_is_integer(type)) return (union number){.whole = sum.whole / reduction->nranks};
    double mean = accumulated(type, sum.real / (reduction->nranks * weft_average_scale(reduction)));
    /* Rounding must not carry the mean of finite numbers past the largest one. */
    if (isfinite(sum.real) && fabs(mean) > weft_largest_finite(type))
        mean = copysign(weft_largest_finite(type), mean);
    return (union number){.real = mean};
}

static size_t form_bytes(const struct weft_reduction *reduction, enum weft_form form) {
    return form == WEFT_PARTIAL ? reduction->partial_bytes : weft_type_bytes(reduction->type);
}

static union number take(const struct weft_reduction *reduction, const struct weft_operands *operands,
                         int source, size_t index) {
    weft_type_t type = reduction->type;
    enum weft_form form = operands->forms[source];
    size_t bytes = form_bytes(reduction, form);
    union number number = load(type, bytes, (const char *)operands->sources[source] + index * bytes);
    if (reduction->op == WEFT_AVG && form == WEFT_RAW && !weft_type_is_integer(type))
        number.real = accumulated(type, number.real * weft_average_scale(reduction));
    return number;
}

static union number reduce_one(const struct weft_reduction *reduction, const struct weft_operands *operands,
                               size_t index) {
    union number pending[WEFT_PENDING_SUMS], sum = {0};
    int depth = 0;
    for (int source = 0; source < operands->nsources; source++) {
        sum = take(reduction, operands, source, index);
        int merges = source + 1 == operands->nsources ? depth : __builtin_ctz(~(unsigned)source);
        for (; merges > 0 && depth > 0; merges--)
            sum = apply(reduction->type, reduction->op, pending[--depth], sum);
        pending[depth++] = sum;
    }
    return reduction->op == WEFT_AVG && operands->result == WEFT_FINAL ? finish_average(reduction, sum) : sum;
}

/* ---- The table ---- */

static void combine(const struct weft_reduction *reduction, const struct weft_operands *operands,
                    size_t count) {
    size_t bytes = form_bytes(reduction, operands->result);
    for (size_t i = 0; i < count; i++) {
        union number result = reduce_one(reduction, operands, i);
        for (int d = 0; d < operands->ndestinations; d++)
            store(reduction->type, bytes, (char *)operands->destinations[d] + i * bytes, result);
    }
}

static weft_combine_fn *combiner(const struct weft_reduction *reduction) {
    (void)reduction;
    return combine;
}

static void copy(const struct weft_operands *operands, size_t bytes) {
    for (int d = 0; d < operands->ndestinations; d++)
        if (operands->destinations[d] != operands->sources[0])
            memcpy(operands->destinations[d], operands->sources[0], bytes);
}

static void scale(weft_type_t type, void *destination, const void *source, const void *scalar, size_t count) {
    size_t bytes = weft_type_bytes(type);
    union number factor = load(type, bytes, scalar);
    for (size_t at = 0; at < count * bytes; at += bytes)
        store(type, bytes, (char *)destination + at,
              apply(type, WEFT_PROD, load(type, bytes, (const char *)source + at), factor));
}

static void weigh(const struct weft_reduction *reduction, const struct weft_operands *operands,
                  const double *weights, size_t count) {
    weft_type_t type = reduction->type;
    size_t bytes = form_bytes(reduction, operands->result);
    for (size_t i = 0; i < count; i++) {
        union number sum = {.real = 0};
        for (int source = 0; source < operands->nsources; source++) {
            union number weight = {.real = accumulated(type, weights[source])};
            sum = apply(type, WEFT_SUM, sum,
                        apply(type, WEFT_PROD, take(reduction, operands, source, i), weight));
        }
        for (int d = 0; d < operands->ndestinations; d++)
            store(type, bytes, (char *)operands->destinations[d] + i * bytes, sum);
    }
}

static void fence(void) {
}

const struct weft_kernels weft_kernels_scalar = {"scalar", combiner, copy, scale, weigh, fence};
