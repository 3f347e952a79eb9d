#include "machine/backing.h"

#include "machine/multicast.h"
#include "machine/space.h"
#include "machine/support.h"

#include <fcntl.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

enum { MAGIC = 0x0d0ab1e, LABEL_BYTES = 4096 };

static struct backing *backings;

static struct backing *find_inode(ino_t inode) {
    struct backing *backing = backings;
    while (backing && backing->inode != inode) backing = backing->next;
    return backing;
}

static struct backing *map_file(int fd, ino_t inode, size_t size) {
    void *file = mmap(NULL, LABEL_BYTES + size, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
    if (file == MAP_FAILED) return NULL;
    struct backing *backing = zeroed(sizeof *backing);
    *backing =
        (struct backing){backings, file, (char *)file + LABEL_BYTES, inode, .fd = fd, .imported = true};
    if (backing->label->members) backing->multicast = multicast_open(backing);
    return backings = backing;
}

struct backing *backing_adopt(int fd) {
    if (fd < 0) return NULL;
    struct stat file;
    struct label label;
    struct backing *backing = NULL;
    if (pread(fd, &label, sizeof label, 0) == sizeof label && label.magic == MAGIC && fstat(fd, &file) == 0) {
        backing = find_inode(file.st_ino);
        if (!backing) backing = map_file(fd, file.st_ino, label.size);
    }
    if (!backing || backing->fd != fd) close(fd);
    if (backing) backing->users++;
    return backing;
}

struct backing *backing_create(struct label label) {
    int fd = label.size <= SPACE_BYTES ? memfd_create("cuda-double", MFD_CLOEXEC) : -1;
    if (fd < 0) return NULL;
    label.magic = MAGIC;
    if (ftruncate(fd, (off_t)(LABEL_BYTES + label.size)) != 0 ||
        pwrite(fd, &label, sizeof label, 0) != sizeof label) {
        close(fd);
        return NULL;
    }
    struct backing *backing = backing_adopt(fd);
    if (!backing) return NULL;
    backing->imported = false;
    if (!label.members) memset(backing->bytes, GARBAGE, label.size < PAGE_BYTES ? label.size : PAGE_BYTES);
    return backing;
}

struct locator backing_locate(const struct backing *backing) {
    return (struct locator){getpid(), backing->fd, backing->inode};
}

struct backing *backing_open(const struct locator *locator) {
    char path[64];
    struct stat file;
    snprintf(path, sizeof path, "/proc/%d/fd/%d", locator->process, locator->fd);
    /* The number may be another file's by now, or by the time that it is open. */
    if (stat(path, &file) != 0 || file.st_ino != locator->inode) return NULL;
    struct backing *backing = backing_adopt(open(path, O_RDWR | O_CLOEXEC));
    if (!backing || backing->inode == locator->inode) return backing;
    backing_drop(backing);
    return NULL;
}

struct backing *backing_find(uintptr_t handle) {
    struct backing *backing = backings;
    while (backing && (uintptr_t)backing != handle) backing = backing->next;
    return backing && backing->handles > 0 ? backing : NULL;
}

void backing_drop(struct backing *backing) {
    if (--backing->users > 0) return;
    if (backing->multicast) multicast_close(backing->multicast);
    struct backing **link = &backings;
    while (*link != backing) link = &(*link)->next;
    *link = backing->next;
    munmap(backing->label, LABEL_BYTES + backing->label->size);
    close(backing->fd);
    free(backing);
}
