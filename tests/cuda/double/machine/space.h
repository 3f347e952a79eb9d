/* The addresses that devices know. They lie in one range that the host cannot touch, apart from pinned
 * memory, and a table of pages leads from them to the bytes. Changes need the runtime's lock. */
#ifndef DOUBLE_MACHINE_SPACE_H
#define DOUBLE_MACHINE_SPACE_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <sys/types.h>

#define PAGE_BYTES ((size_t)2 << 20)
#define SPACE_BYTES ((size_t)64 << 30)

/* Device memory: a file, mapped once in a process so that the sanitizer sees one address for each byte. */
struct backing {
    struct backing *next;
    char *bytes;
    size_t size;
    ino_t inode;
    int fd, device, users;
    bool exportable;
};

enum mapping_kind { MAPPING_ALLOCATED, MAPPING_PINNED, MAPPING_IPC, MAPPING_VMM };

struct mapping {
    enum mapping_kind kind;
    uintptr_t start;
    size_t size;
    char *bytes;
    struct backing *backing; /* none if pinned */
    int device, opened;
    uint64_t readers, writers; /* devices, as bits */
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

void space_open(void);
/* Returns 0 if there is no room. Freed addresses come back at once, as on a GPU. */
uintptr_t space_reserve(size_t size, size_t alignment);
void space_unreserve(uintptr_t start);
struct mapping *space_map(struct mapping mapping);
void space_unmap(struct mapping *mapping);

/* These return NULL on failure. The second takes the descriptor over. */
struct backing *backing_create(size_t size, int device);
struct backing *backing_adopt(int fd);
struct backing *backing_find(uintptr_t handle);
void backing_drop(struct backing *backing);

#endif
