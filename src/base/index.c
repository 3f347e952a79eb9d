#include "base/index.h"

#include "base/hash.h"

#include <stdbool.h>
#include <stdlib.h>

struct weft_index_entry {
    uint64_t key;
    int number;
    bool taken;
};

static struct weft_index_entry *find(const struct weft_index *index, uint64_t key) {
    size_t mask = index->capacity - 1, place = weft_hash(weft_hash(0, key), 0) & mask;
    while (index->entries[place].taken && index->entries[place].key != key) place = (place + 1) & mask;
    return &index->entries[place];
}

static bool grow(struct weft_index *index) {
    size_t old_capacity = index->capacity, capacity = old_capacity ? 2 * old_capacity : 64;
    struct weft_index_entry *old = index->entries, *entries = calloc(capacity, sizeof *entries);
    if (!entries) return false;
    index->entries = entries;
    index->capacity = capacity;
    for (size_t i = 0; i < old_capacity; i++)
        if (old[i].taken) *find(index, old[i].key) = old[i];
    free(old);
    return true;
}

int weft_index_number(struct weft_index *index, uint64_t key) {
    if (2 * (size_t)index->count >= index->capacity && !grow(index)) return -1;
    struct weft_index_entry *entry = find(index, key);
    if (!entry->taken) *entry = (struct weft_index_entry){key, index->count++, true};
    return entry->number;
}

void weft_index_free(struct weft_index *index) {
    free(index->entries);
    *index = (struct weft_index){0};
}
