#include "control/proof.h"

#include "base/process.h"

static uint64_t rotate(uint64_t word, int bits) {
    return word << bits | word >> (64 - bits);
}

static void stir(uint64_t *sum, uint64_t *other, int bits) {
    *sum += *other;
    *other = rotate(*other, bits) ^ *sum;
}

static void run_rounds(uint64_t v[4], int rounds) {
    for (; rounds > 0; rounds--) {
        stir(&v[0], &v[1], 13);
        stir(&v[2], &v[3], 16);
        v[0] = rotate(v[0], 32);
        stir(&v[2], &v[1], 17);
        stir(&v[0], &v[3], 21);
        v[2] = rotate(v[2], 32);
    }
}

static void absorb(uint64_t v[4], uint64_t word) {
    v[3] ^= word;
    run_rounds(v, 2);
    v[0] ^= word;
}

uint64_t weft_siphash(struct weft_key key, const void *data, size_t bytes) {
    uint64_t v[4] = {key.words[0] ^ UINT64_C(0x736f6d6570736575), key.words[1] ^ UINT64_C(0x646f72616e646f6d),
                     key.words[0] ^ UINT64_C(0x6c7967656e657261),
                     key.words[1] ^ UINT64_C(0x7465646279746573)};
    uint64_t word = 0;
    for (size_t i = 0; i < bytes; i++) {
        word |= (uint64_t)((const uint8_t *)data)[i] << 8 * (i % 8);
        if (i % 8 == 7) absorb(v, word), word = 0;
    }
    absorb(v, word | (uint64_t)bytes << 56);
    v[2] ^= 0xff;
    run_rounds(v, 4);
    return v[0] ^ v[1] ^ v[2] ^ v[3];
}

struct weft_key weft_key_random(void) {
    return (struct weft_key){{weft_random(), weft_random()}};
}

struct weft_key weft_key_derive(struct weft_key key, const void *data, size_t bytes) {
    struct weft_key derived;
    for (size_t i = 0; i < WEFT_LENGTH(derived.words); i++) {
        key.words[0]++;
        derived.words[i] = weft_siphash(key, data, bytes);
    }
    return derived;
}
