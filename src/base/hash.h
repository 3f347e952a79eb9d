#ifndef WEFT_BASE_HASH_H
#define WEFT_BASE_HASH_H

#include <stddef.h>
#include <stdint.h>

/* Folds one word into a hash. It tells accidents apart, and resists no attacker. */
static inline uint64_t weft_hash(uint64_t hash, uint64_t word) {
    hash = (hash + word + 1) * UINT64_C(0x9e3779b97f4a7c15);
    return hash ^ (hash >> 29);
}

static inline uint64_t weft_hash_text(uint64_t hash, const char *text) {
    for (; *text; text++) hash = weft_hash(hash, (unsigned char)*text);
    return weft_hash(hash, 0);
}

#endif
