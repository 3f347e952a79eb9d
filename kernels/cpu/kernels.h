/* Reductions and copies on the CPU. Every instruction set gives the scalar reference's bits.
 *
 * No pointer needs any alignment. A destination is disjoint from every source, or exactly a source of the
 * same width.
 */
#ifndef WEFT_KERNELS_CPU_KERNELS_H
#define WEFT_KERNELS_CPU_KERNELS_H

#include "base/types.h"

/* What stays the same through one collective. */
struct weft_reduction {
    weft_type_t type;
    weft_op_t op; /* a built-in one that suits the type */
    int nranks;
    size_t partial_bytes; /* from weft_partial_bytes() */
};

/* One step's work on one run of memory. */
struct weft_operands {
    const void *const *sources;
    const uint8_t *forms; /* of each source: WEFT_RAW or WEFT_PARTIAL */
    void *const *destinations;
    int nsources, ndestinations; /* any number from 1 */
    enum weft_form result;       /* WEFT_PARTIAL or WEFT_FINAL */

    /* Write the first destination past the cache, if that pays. Such stores are not ordered by a release:
     * call `fence` before another thread or device may read them. */
    bool stream;
};

/* Combines `count` elements of the sources as neighbours (0+1, 2+3, ..., an odd one carried up), then the
 * sums likewise, in the accumulator's type, and rounds once into every destination. */
typedef void weft_combine_fn(const struct weft_reduction *reduction, const struct weft_operands *operands,
                             size_t count);

/* Adds weights[i] * source i to 0, for each source in turn, if there is any. Weights, products and sums are
 * rounded to the accumulator's type, and the result once more. The reduction is a wide sum of a floating
 * type. */
typedef void weft_weigh_fn(const struct weft_reduction *reduction, const struct weft_operands *operands,
                           const double *weights, size_t count);

struct weft_kernels {
    const char *name;

    /* The kernel for a reduction; look it up once and keep it. */
    weft_combine_fn *(*combiner)(const struct weft_reduction *reduction);

    /* Copies `bytes` of the one source to every destination. Forms and result are ignored. */
    void (*copy)(const struct weft_operands *operands, size_t bytes);

    /* destination = source * *scalar, all of `type`, rounded as a product is. */
    void (*scale)(weft_type_t type, void *destination, const void *source, const void *scalar, size_t count);

    weft_weigh_fn *weigh;

    void (*fence)(void);
};

enum weft_simd { WEFT_SIMD_AVX2, WEFT_SIMD_AVX512, WEFT_SIMD_NEON };

/* NULL if this CPU does not run them. */
const struct weft_kernels *weft_kernels_for(enum weft_simd simd);

/* The fastest that it does run. */
const struct weft_kernels *weft_best_kernels(void);

#endif
