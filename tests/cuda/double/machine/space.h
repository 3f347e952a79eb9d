/* The addresses that devices know. They lie in one range that the host cannot touch, apart from pinned
 * memory, and a table of pages leads from them to the bytes. Changes need the runtime's lock. */
#ifndef DOUBLE_MACHINE_SPACE_H
#define DOUBLE_MACHINE_SPACE_H

#include "machine/backing.h"
#include "machine/device.h"

#define PAGE_BYTES ((size_t)2 << 20)
#define SPACE_BYTES ((size_t)64 << 30)

enum mapping_kind { MAPPING_ALLOCATED, MAPPING_PINNED, MAPPING_IPC, MAPPING_VMM };

struct mapping {
    enum mapping_kind kind;
    uintptr_t start;
    size_t size;
    char *bytes;
    struct backing *backing; /* none if pinned */
    int device, opened;
    uint64_t readers, writers;   /* devices, as bits */
    struct multicast *multicast; /* in place of the bytes */
};

struct page {
    struct mapping *mapping;
    uintptr_t reservation; /* its start, or 0 if the page is free */
};

extern uintptr_t space_start;
extern struct page pages[SPACE_BYTES / PAGE_BYTES];

static inline struct page *space_page(uintptr_t address) {
    return address - space_start < SPACE_BYTES ? &pages[(address - space_start) / PAGE_BYTES] : NULL;
}

static inline struct mapping *space_find(uintptr_t address) {
    struct page *page = space_page(address);
    struct mapping *mapping = page ? page->mapping : NULL;
    return mapping && address - mapping->start < mapping->size ? mapping : NULL;
}

static inline bool mapping_admits(const struct mapping *mapping, int device, bool writes) {
    if ((writes ? mapping->writers : mapping->readers) & device_bit(device)) return true;
    return mapping->kind == MAPPING_ALLOCATED && devices[device].peers & device_bit(mapping->device);
}

static inline bool mapping_is_orphaned(const struct mapping *mapping) {
    return mapping->kind == MAPPING_IPC && mapping->backing->label->freed;
}

void space_open(void);
/* Returns 0 if there is no room. Freed addresses come back at once, as on a GPU. */
uintptr_t space_reserve(size_t size, size_t alignment);
void space_unreserve(uintptr_t start);
struct mapping *space_map(struct mapping mapping);
void space_unmap(struct mapping *mapping);

#endif
