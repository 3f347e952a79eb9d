/* What the instruction sets' kernels share. Private to kernels/cpu and its tests. */
#ifndef WEFT_KERNELS_CPU_SETS_H
#define WEFT_KERNELS_CPU_SETS_H

#include "kernels/cpu/kernels.h"

extern const struct weft_kernels weft_kernels_scalar, weft_kernels_avx2, weft_kernels_avx512,
    weft_kernels_neon;

/* Sums that wait for their neighbour: one for each bit of a rank count. */
enum { WEFT_PENDING_SUMS = 22 };

/* The power of two by which an average shrinks each contribution, so that no partial sum overflows. Types
 * with a narrow range are summed in fp32 and need none. */
static inline double weft_average_scale(const struct weft_reduction *reduction) {
    weft_type_t type = reduction->type;
    if (reduction->nranks == 1 || (type != WEFT_BFLOAT16 && weft_type_bytes(type) < sizeof(float))) return 1;
    int doublings = 32 - __builtin_clz((unsigned)reduction->nranks - 1);
    return 0.5 / (double)(1U << doublings);
}

static inline double weft_largest_finite(weft_type_t type) {
    switch (type) {
    case WEFT_FLOAT8_E4M3: return 448;
    case WEFT_FLOAT8_E5M2: return 57344;
    case WEFT_FLOAT16: return 65504;
    case WEFT_BFLOAT16: return 0x1.fep127;
    case WEFT_FLOAT32: return 0x1.fffffep127;
    default: return 0x1.fffffffffffffp1023;
    }
}

#endif
