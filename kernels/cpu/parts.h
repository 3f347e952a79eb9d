/* The first bytes of a vector, for instruction sets without masked loads and stores. */
#ifndef WEFT_KERNELS_CPU_PARTS_H
#define WEFT_KERNELS_CPU_PARTS_H

#include "kernels/cpu/lanes.h"

INLINE u8v load_part(const void *from, size_t bytes) {
    u8v vector = {0};
    memcpy(&vector, from, bytes);
    return vector;
}

INLINE void store_part(void *to, u8v vector, size_t bytes) {
    memcpy(to, &vector, bytes);
}

#endif
