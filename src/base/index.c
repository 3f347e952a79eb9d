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
    struct weft_index larger = {index->count, index->capacity ? 2 * index->capacity : 64, NULL};
    larger.entries = calloc(larger.capacity, sizeof *larger.entries);
    if (!larger.entries) return false;
    for (size_t i = 0; i < index->capacity; i++)
        if (index->entries[i].taken) *find(&larger, index->entries[i].key) = index->entries[i];
    free(index->entries);
    *index = larger;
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
