#include "machine/space.h"

#include "machine/dma.h"
#include "machine/support.h"

#include <sys/mman.h>

uintptr_t space_start;
struct page pages[SPACE_BYTES / PAGE_BYTES];

void space_open(void) {
    void *range =
        mmap(NULL, SPACE_BYTES + PAGE_BYTES, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (range == MAP_FAILED) give_up("cannot reserve the devices' addresses");
    space_start = ((uintptr_t)range + PAGE_BYTES - 1) / PAGE_BYTES * PAGE_BYTES;
}

uintptr_t space_reserve(size_t size, size_t alignment) {
    uintptr_t start = space_start;
    for (uintptr_t at = start; space_page(at); at += PAGE_BYTES) {
        if (space_page(at)->reservation || (alignment && start % alignment)) {
            start = at + PAGE_BYTES;
        } else if (at + PAGE_BYTES - start >= size) {
            for (; at >= start; at -= PAGE_BYTES) space_page(at)->reservation = start;
            return start;
        }
    }
    return 0;
}

void space_unreserve(uintptr_t start) {
    for (uintptr_t at = start; space_page(at) && space_page(at)->reservation == start; at += PAGE_BYTES)
        space_page(at)->reservation = 0;
}

static void point_pages(const struct mapping *range, struct mapping *at) {
    for (size_t offset = 0; offset < range->size; offset += PAGE_BYTES)
        space_page(range->start + offset)->mapping = at;
}

struct mapping *space_map(struct mapping mapping) {
    struct mapping *kept = zeroed(sizeof *kept);
    *kept = mapping;
    point_pages(kept, kept);
    return kept;
}

void space_unmap(struct mapping *mapping) {
    if (settings.strict && dma_is_pinned(mapping->start))
        give_up("device memory is freed while a NIC's registration covers it");
    point_pages(mapping, NULL);
    if (mapping->backing) backing_drop(mapping->backing);
    if (mapping->kind != MAPPING_VMM) space_unreserve(mapping->start);
    free(mapping);
}
