/* The first bytes of a vector, for instruction sets without masked loads and stores. They go by words,
 * through registers: a vector that is loaded from smaller stores waits for those to retire. */
#ifndef WEFT_KERNELS_CPU_PARTS_H
#define WEFT_KERNELS_CPU_PARTS_H

#include "kernels/cpu/lanes.h"

#define EACH_WORD _Pragma("GCC unroll 4") for (size_t i = 0; i < VECTOR_BYTES / sizeof(uint64_t); i++)
#define EACH_PIECE \
    _Pragma("GCC unroll 3") for (size_t piece = sizeof(uint32_t), at = 0; piece > 0; piece /= 2)

/* Little-endian, and of fewer than 8 bytes. */
INLINE uint64_t load_short_word(const char *from, size_t bytes) {
    uint64_t word = 0;
    EACH_PIECE {
        uint32_t bits = 0;
        if (bytes & piece) memcpy(&bits, from + at, piece), word |= (uint64_t)bits << 8 * at, at += piece;
    }
    return word;
}

INLINE void store_short_word(char *to, uint64_t word, size_t bytes) {
    EACH_PIECE if (bytes & piece) memcpy(to + at, &word, piece), word >>= 8 * piece, at += piece;
}

__attribute__((noinline)) static u8v load_part(const void *from, size_t bytes) {
    u64v vector = {0};
    EACH_WORD {
        const char *at = (const char *)from + i * sizeof(uint64_t);
        uint64_t word;
        if (bytes < sizeof word) return vector[i] = bytes ? load_short_word(at, bytes) : 0, (u8v)vector;
        memcpy(&word, at, sizeof word);
        vector[i] = word, bytes -= sizeof word;
    }
    return (u8v)vector;
}

__attribute__((noinline)) static void store_part(void *to, u8v vector, size_t bytes) {
    EACH_WORD {
        char *at = (char *)to + i * sizeof(uint64_t);
        uint64_t word = ((u64v)vector)[i];
        if (bytes < sizeof word) {
            if (bytes) store_short_word(at, word, bytes);
            return;
        }
        memcpy(at, &word, sizeof word);
        bytes -= sizeof word;
    }
}

#undef EACH_WORD
#undef EACH_PIECE

#endif
