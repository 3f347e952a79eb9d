/* Showing that one knows a secret, without sending it. */
#ifndef WEFT_CONTROL_PROOF_H
#define WEFT_CONTROL_PROOF_H

#include <stddef.h>
#include <stdint.h>

struct weft_key {
    uint64_t words[2];
};

/* SipHash-2-4, as Aumasson and Bernstein define it. */
uint64_t weft_siphash(struct weft_key key, const void *data, size_t bytes);

/* A proof that was made for one purpose is of no use for another. */
enum weft_proof_use {
    WEFT_FOR_GUEST,
    WEFT_FOR_ROOT,
    WEFT_FOR_DIALLER,
    WEFT_FOR_ACCEPTOR,
    WEFT_FOR_DESK,
    WEFT_FOR_KNOCK,
    WEFT_FOR_DOOR,
    WEFT_FOR_WINDOW,
    WEFT_FOR_OBSERVER,
};

static inline uint64_t weft_proof(struct weft_key key, enum weft_proof_use purpose, uint64_t first,
                                  uint64_t second) {
    return weft_siphash(key, (uint64_t[]){purpose, first, second}, 3 * sizeof first);
}

struct weft_key weft_key_random(void);

/* A key that only those can know who know both `key` and these bytes. */
struct weft_key weft_key_derive(struct weft_key key, const void *data, size_t bytes);

#endif
