/* Vector types of VECTOR_BYTES, in the compiler's own notation, which every instruction set shares. */
#ifndef WEFT_KERNELS_CPU_LANES_H
#define WEFT_KERNELS_CPU_LANES_H

#include "kernels/cpu/sets.h"

#include <string.h>

#define INLINE static inline __attribute__((always_inline))
#define VECTOR_OF(bytes) __attribute__((vector_size(bytes)))

typedef int8_t i8v VECTOR_OF(VECTOR_BYTES);
typedef uint8_t u8v VECTOR_OF(VECTOR_BYTES);
typedef int32_t i32v VECTOR_OF(VECTOR_BYTES);
typedef uint32_t u32v VECTOR_OF(VECTOR_BYTES);
typedef int64_t i64v VECTOR_OF(VECTOR_BYTES);
typedef uint64_t u64v VECTOR_OF(VECTOR_BYTES);
typedef float f32v VECTOR_OF(VECTOR_BYTES);
typedef double f64v VECTOR_OF(VECTOR_BYTES);

/* As many elements as an f32v has. */
typedef uint16_t half_vector VECTOR_OF(VECTOR_BYTES / 2);
typedef uint8_t quarter_vector VECTOR_OF(VECTOR_BYTES / 4);

/* Lane by lane, `yes` where a comparison held and `no` elsewhere. */
#define SELECT(mask, yes, no) ((__typeof__(no))(((u8v)(mask) & (u8v)(yes)) | (~(u8v)(mask) & (u8v)(no))))

#endif
