/* What both kinds of channel have in common. */
#ifndef WEFT_CHANNEL_MESSAGE_H
#define WEFT_CHANNEL_MESSAGE_H

#include "channel/mesh.h"

/* Up to here, a message can be received without knowing its length. */
enum { WEFT_SMALL_BYTES = 32 << 10 };

/* Up to here, no channel borrows. */
enum { WEFT_NEVER_LENT_BYTES = 1024 };

struct weft_header {
    uint64_t signature; /* the sender's idea of what the message belongs to */
    size_t bytes;
};

static inline bool weft_headers_match(struct weft_header a, struct weft_header b) {
    return a.signature == b.signature && a.bytes == b.bytes;
}

/* What a loan is, which decides whether it beats a copy. */
enum weft_loan_kind {
    WEFT_LOAN_COPIED,   /* the peer only copies it */
    WEFT_LOAN_COMBINED, /* the peer reduces it */
    WEFT_LOAN_CHANGING, /* this rank's reduction writes it, so its cache lines would cross twice */
};

/* The first member of each kind's own state. */
struct weft_channel {
    bool is_network;
    int peer, number;
    struct weft_mesh *mesh;
    struct weft_channel *next_correspondent;
};

#endif
