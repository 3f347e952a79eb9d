#include "machine/space.h"

#include "machine/support.h"

#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

/* The name of a file tells an importer which device the memory is on. */
#define FILE_PREFIX "cuda-double-device-"

uintptr_t space_start;
struct page pages[SPACE_BYTES / PAGE_BYTES];
static struct backing *backings;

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
    point_pages(mapping, NULL);
    if (mapping->backing) backing_drop(mapping->backing);
    if (mapping->kind != MAPPING_VMM) space_unreserve(mapping->start);
    free(mapping);
}

static int device_of_file(int fd) {
    static const char prefix[] = "/memfd:" FILE_PREFIX;
    char path[64], name[128] = "";
    snprintf(path, sizeof path, "/proc/self/fd/%d", fd);
    if (readlink(path, name, sizeof name - 1) < 0 || strncmp(name, prefix, strlen(prefix)) != 0) return -1;
    return (int)strtol(name + strlen(prefix), NULL, 10);
}

static struct backing *map_file(int fd, const struct stat *file, int device) {
    char *bytes = mmap(NULL, (size_t)file->st_size, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
    if (bytes == MAP_FAILED) return NULL;
    struct backing *backing = zeroed(sizeof *backing);
    *backing = (struct backing){backings, bytes, (size_t)file->st_size, file->st_ino, fd, device, 0, false};
    return backings = backing;
}

struct backing *backing_adopt(int fd) {
    struct stat file;
    struct backing *backing = NULL;
    int device = device_of_file(fd);
    if (device >= 0 && fstat(fd, &file) == 0) {
        for (backing = backings; backing && backing->inode != file.st_ino;) backing = backing->next;
        if (!backing) backing = map_file(fd, &file, device);
    }
    if (fd >= 0 && (!backing || backing->fd != fd)) close(fd);
    if (backing) backing->users++;
    return backing;
}

struct backing *backing_create(size_t size, int device) {
    char name[64];
    snprintf(name, sizeof name, FILE_PREFIX "%d", device);
    int fd = size <= SPACE_BYTES ? memfd_create(name, MFD_CLOEXEC) : -1;
    if (fd < 0) return NULL;
    if (ftruncate(fd, (off_t)size) != 0) {
        close(fd);
        return NULL;
    }
    struct backing *backing = backing_adopt(fd);
    if (backing) memset(backing->bytes, GARBAGE, size < PAGE_BYTES ? size : PAGE_BYTES);
    return backing;
}

struct backing *backing_find(uintptr_t handle) {
    struct backing *backing = backings;
    while (backing && (uintptr_t)backing != handle) backing = backing->next;
    return backing;
}

void backing_drop(struct backing *backing) {
    if (--backing->users > 0) return;
    struct backing **link = &backings;
    while (*link != backing) link = &(*link)->next;
    *link = backing->next;
    munmap(backing->bytes, backing->size);
    close(backing->fd);
    free(backing);
}
