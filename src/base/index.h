/* Numbers keys from 0, in the order in which they are first seen. */
#ifndef WEFT_BASE_INDEX_H
#define WEFT_BASE_INDEX_H

#include <stddef.h>
#include <stdint.h>

/* It starts zeroed. */
struct weft_index {
    int count;
    size_t capacity;
    struct weft_index_entry *entries;
};

/* The key's number, which is the old `count` if the key is new, or -1 if memory ran out. */
int weft_index_number(struct weft_index *index, uint64_t key);

/* Leaves it zeroed. */
void weft_index_free(struct weft_index *index);

#endif
