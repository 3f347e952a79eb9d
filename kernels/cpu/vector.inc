/* One instruction set's kernels. Its file defines the few operations that the compiler's vector notation
 * lacks or does badly, and includes this to get `combiner`, `copy`, `scale` and `weigh`. */
#include "base/cache.h"
#include "kernels/cpu/formats.h"

#define PASTE_NOW(verb, name) verb##_##name
#define PASTE(verb, name) PASTE_NOW(verb, name)

/* ---- Memory ---- */

/* Lines from another core take longer to come than the hardware looks ahead. Cores with the widest vectors
 * keep more of them under way. */
enum { PREFETCH_BYTES = VECTOR_BYTES == 64 ? 4096 : 1024, WRITE_PREFETCH_BYTES = 512 };

enum { FEW_SOURCES = 4 };

#define EACH_SOURCE _Pragma("GCC unroll 4") for (int i = 0; i < nsources; i++)

/* Operands in a form that stays in registers. */
struct few {
    const char *sources[FEW_SOURCES];
    char *first, *second; /* the second may be NULL */
};

INLINE struct few few_of(const struct weft_operands *operands, int nsources) {
    struct few few = {.first = operands->destinations[0],
                      .second = operands->ndestinations > 1 ? operands->destinations[1] : NULL};
    EACH_SOURCE few.sources[i] = operands->sources[i];
    return few;
}

INLINE void prefetch_few(const struct few *few, int nsources, size_t at, bool stream) {
    EACH_SOURCE __builtin_prefetch(few->sources[i] + at + PREFETCH_BYTES);
    if (!stream) weft_prefetch_to_write(few->first + at + WRITE_PREFETCH_BYTES);
    if (few->second) weft_prefetch_to_write(few->second + at + WRITE_PREFETCH_BYTES);
}

INLINE size_t bytes_to_boundary(const void *pointer) {
    return -(uintptr_t)pointer % VECTOR_BYTES;
}

/* Fills a vector of `size` from the `bytes` at `from`, and touches nothing beyond them. */
INLINE void load_lanes(void *vector, size_t size, const void *from, size_t bytes) {
    if (bytes == size) {
        memcpy(vector, from, size);
        return;
    }
    u8v part = load_part(from, bytes);
    memcpy(vector, &part, size);
}

INLINE void store_lanes(void *to, size_t bytes, const void *vector, size_t size, bool stream) {
    u8v whole = {0};
    if (bytes != size) {
        memcpy(&whole, vector, size);
        store_part(to, whole, bytes);
    } else if (stream && size == VECTOR_BYTES && bytes_to_boundary(to) == 0) {
        memcpy(&whole, vector, size);
        store_past_cache(to, whole);
    } else {
        memcpy(to, vector, size);
    }
}

INLINE f32v load_floats(const void *array, size_t at, size_t lanes) {
    f32v floats;
    load_lanes(&floats, sizeof floats, (const char *)array + at * sizeof(float), lanes * sizeof(float));
    return floats;
}

INLINE void store_floats(void *array, size_t at, size_t lanes, f32v floats) {
    floats = canonical_f32(floats);
    store_lanes((char *)array + at * sizeof(float), lanes * sizeof(float), &floats, sizeof floats, false);
}

/* ---- The element types ---- */

struct type_kernels {
    void (*scale)(void *destination, const void *source, const void *scalar, size_t count);
    weft_combine_fn *combine[WEFT_OPS];
    weft_weigh_fn *weigh;
};

/* Sums in registers at once, so that a source's weight and form are looked at seldom. */
enum { SUMMED_VECTORS = 4, WEIGHED_VECTORS = 8 };

#define NAME i8
#define ELEMENT uint8_t
#define PACKED i8v
#define SUM i8v
#define WIDEN
#define NARROW
#define WRAPS u8v
#include "kernels/cpu/combine.inc"

#define NAME u8
#define ELEMENT uint8_t
#define PACKED u8v
#define SUM u8v
#define WIDEN
#define NARROW
#define WRAPS u8v
#include "kernels/cpu/combine.inc"

#define NAME i32
#define ELEMENT uint32_t
#define PACKED i32v
#define SUM i32v
#define WIDEN
#define NARROW
#define WRAPS u32v
#include "kernels/cpu/combine.inc"

#define NAME u32
#define ELEMENT uint32_t
#define PACKED u32v
#define SUM u32v
#define WIDEN
#define NARROW
#define WRAPS u32v
#include "kernels/cpu/combine.inc"

#define NAME i64
#define ELEMENT uint64_t
#define PACKED i64v
#define SUM i64v
#define WIDEN
#define NARROW
#define WRAPS u64v
#include "kernels/cpu/combine.inc"

#define NAME u64
#define ELEMENT uint64_t
#define PACKED u64v
#define SUM u64v
#define WIDEN
#define NARROW
#define WRAPS u64v
#include "kernels/cpu/combine.inc"

#define NAME f16
#define ELEMENT uint16_t
#define PACKED half_vector
#define SUM f32v
#define WIDEN halves_to_floats
#define NARROW narrow_f16
#define SPLIT split_f16
#define JOIN join_f16
#define REAL float
#include "kernels/cpu/combine.inc"

#define NAME f32
#define ELEMENT uint32_t
#define PACKED f32v
#define SUM f32v
#define WIDEN
#define NARROW canonical_f32
#define REAL float
#include "kernels/cpu/combine.inc"

#define NAME f64
#define ELEMENT uint64_t
#define PACKED f64v
#define SUM f64v
#define WIDEN
#define NARROW canonical_f64
#define REAL double
#include "kernels/cpu/combine.inc"

#define NAME bf16
#define ELEMENT uint16_t
#define PACKED half_vector
#define SUM f32v
#define WIDEN widen_bf16
#define NARROW narrow_bf16
#define SPLIT split_bf16
#define JOIN join_bf16
#define REAL float
#include "kernels/cpu/combine.inc"

#define NAME e4m3
#define ELEMENT uint8_t
#define PACKED quarter_vector
#define SUM f32v
#define WIDEN widen_e4m3
#define NARROW narrow_e4m3
#define REAL float
#include "kernels/cpu/combine.inc"

#define NAME e5m2
#define ELEMENT uint8_t
#define PACKED quarter_vector
#define SUM f32v
#define WIDEN widen_e5m2
#define NARROW narrow_e5m2
#define REAL float
#include "kernels/cpu/combine.inc"

static const struct type_kernels *const by_type[WEFT_TYPES] = {
    &kernels_i8,  &kernels_u8,  &kernels_i32, &kernels_u32,  &kernels_i64,  &kernels_u64,
    &kernels_f16, &kernels_f32, &kernels_f64, &kernels_bf16, &kernels_e4m3, &kernels_e5m2};

/* ---- The table's entries ---- */

static weft_combine_fn *combiner(const struct weft_reduction *reduction) {
    weft_combine_fn *combine = by_type[reduction->type]->combine[reduction->op];
    /* No instruction set divides vectors of integers, so their averages are the reference's. */
    return combine ? combine : weft_kernels_scalar.combiner(reduction);
}

static void scale(weft_type_t type, void *destination, const void *source, const void *scalar, size_t count) {
    by_type[type]->scale(destination, source, scalar, count);
}

static void weigh(const struct weft_reduction *reduction, const struct weft_operands *operands,
                  const double *weights, size_t count) {
    by_type[reduction->type]->weigh(reduction, operands, weights, count);
}

INLINE void copy_vector(char *first, char *second, const char *from, size_t at, bool stream) {
    u8v vector;
    memcpy(&vector, from + at, sizeof vector);
    stream ? store_past_cache(first + at, vector) : (void)memcpy(first + at, &vector, sizeof vector);
    if (second) memcpy(second + at, &vector, sizeof vector);
}

/* At least a vector, to one place or two. Its two ends overlap the middle, which is aligned in `first`. */
INLINE void copy_vectors(char *first, char *second, const char *from, size_t bytes, bool stream) {
    size_t at = bytes_to_boundary(first);
    if (at > 0) copy_vector(first, second, from, 0, false);
    for (; bytes - at > (stream ? WEFT_LINE_BYTES : PREFETCH_BYTES); at += WEFT_LINE_BYTES) {
        prefetch_few(&(struct few){{from}, first, second}, 1, at, stream);
#pragma GCC unroll 4
        for (size_t i = 0; i < WEFT_LINE_BYTES; i += VECTOR_BYTES)
            copy_vector(first, second, from, at + i, stream);
    }
    for (; bytes - at >= VECTOR_BYTES; at += VECTOR_BYTES) copy_vector(first, second, from, at, stream);
    if (at < bytes) copy_vector(first, second, from, bytes - VECTOR_BYTES, false);
}

__attribute__((noinline)) static void copy_ahead(char *first, char *second, const char *from, size_t bytes,
                                                 bool stream) {
    if (second)
        stream ? copy_vectors(first, second, from, bytes, true)
               : copy_vectors(first, second, from, bytes, false);
    else
        stream ? copy_vectors(first, NULL, from, bytes, true) : copy_vectors(first, NULL, from, bytes, false);
}

/* memcpy is as fast while all is in the first cache, but does not look ahead for another core's lines. */
static void copy(const struct weft_operands *operands, size_t bytes) {
    enum { SHORTEST_STREAM = 1 << 10, SHORTEST_AHEAD = 32 << 10 };
    const char *from = operands->sources[0];
    for (int d = 0; d < operands->ndestinations; d++) {
        char *to = operands->destinations[d];
        bool stream = d == 0 && operands->stream;
        if (to == from) continue;
        if (bytes < (stream ? SHORTEST_STREAM : SHORTEST_AHEAD)) {
            memcpy(to, from, bytes);
            continue;
        }
        bool has_second = d + 1 < operands->ndestinations && operands->destinations[d + 1] != from;
        copy_ahead(to, has_second ? operands->destinations[++d] : NULL, from, bytes, stream);
    }
}
