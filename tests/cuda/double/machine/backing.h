/* Device memory: a file, mapped once in a process so that the sanitizer sees one address for each byte.
 * Everything here needs the runtime's lock. */
#ifndef DOUBLE_MACHINE_BACKING_H
#define DOUBLE_MACHINE_BACKING_H

#include <stdatomic.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <sys/types.h>

/* The start of the file, which tells an importer what it holds. */
struct label {
    uint64_t magic;
    size_t size;
    int device;
    int members; /* of a multicast object, or 0 */
    unsigned handle_types;
    bool rdma_capable;
    atomic_bool freed; /* by cudaFree, under those who opened it */
};

struct backing {
    struct backing *next;
    struct label *label;
    char *bytes;
    ino_t inode;
    int fd, users;
    int handles; /* those of its users that the program has yet to release */
    bool imported;
    struct multicast *multicast;
};

/* Plain bytes that lead to a backing, for as long as that process has it. */
struct locator {
    pid_t process;
    int fd;
    ino_t inode;
};

/* These add a user, or return NULL. Adopting takes the descriptor over. */
struct backing *backing_create(struct label label);
struct backing *backing_adopt(int fd);
struct backing *backing_open(const struct locator *locator);

struct locator backing_locate(const struct backing *backing);
/* NULL unless the program holds that handle. */
struct backing *backing_find(uintptr_t handle);
void backing_drop(struct backing *backing);

#endif
