/* Scattered bytes, taken in order as if they were one run. */
#ifndef WEFT_CHANNEL_EXTENT_H
#define WEFT_CHANNEL_EXTENT_H

#include <stddef.h>
#include <stdint.h>

/* Offsets at the source and at the destination. It is never empty. */
struct weft_extent {
    uint64_t from, to, bytes;
};

/* A place in an array of them. Its user knows how many bytes follow. */
struct weft_trail {
    const struct weft_extent *next;
    uint64_t taken; /* of that one */
};

static inline struct weft_extent weft_trail_take(struct weft_trail *trail, uint64_t most) {
    const struct weft_extent *next = trail->next;
    uint64_t taken = trail->taken, left = next->bytes - taken;
    *trail = left > most ? (struct weft_trail){next, taken + most} : (struct weft_trail){next + 1, 0};
    return (struct weft_extent){next->from + taken, next->to + taken, left > most ? most : left};
}

/* Returns how many takes that was. */
static inline size_t weft_trail_skip(struct weft_trail *trail, uint64_t bytes) {
    size_t count = 0;
    for (; bytes > 0; count++) bytes -= weft_trail_take(trail, bytes).bytes;
    return count;
}

#endif
