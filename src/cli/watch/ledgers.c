#include "cli/watch/ledgers.h"

#include <dirent.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

static bool is_known(const struct weft_ledgers *found, ino_t inode) {
    for (size_t i = 0; i < found->count; i++)
        if (found->each[i].inode == inode) return true;
    return false;
}

/* Any process can make such a file, so it is trusted only once it cannot shrink and is as long as it says. */
static struct weft_found_ledger map_ledger(int fd, struct weft_ledgers *found) {
    struct weft_found_ledger none = {0};
    struct stat file;
    int64_t start[3]; /* the mark, the rank and their number */
    int seals = fcntl(fd, F_GET_SEALS);
    if (seals < 0 || !(seals & F_SEAL_SHRINK) || fstat(fd, &file) != 0 || is_known(found, file.st_ino) ||
        pread(fd, start, sizeof start, 0) != sizeof start || start[0] == 0)
        return none;
    found->foreign += start[0] != WEFT_LEDGER_MARK;
    if (start[0] != WEFT_LEDGER_MARK || start[2] < 1 || start[2] > WEFT_MAX_RANKS ||
        (size_t)file.st_size != weft_ledger_bytes((int)start[2]))
        return none;
    void *ledger = mmap(NULL, (size_t)file.st_size, PROT_READ, MAP_SHARED, fd, 0);
    return ledger == MAP_FAILED
               ? none
               : (struct weft_found_ledger){ledger, (int)start[2], .user = file.st_uid, .inode = file.st_ino};
}

static weft_status_t add_if_ledger(int descriptors, const char *number, pid_t pid,
                                   struct weft_ledgers *found) {
    static const char name[] = "/memfd:" WEFT_LEDGER_NAME " (deleted)";
    char target[sizeof name];
    if (readlinkat(descriptors, number, target, sizeof target) != sizeof name - 1 ||
        memcmp(target, name, sizeof name - 1) != 0)
        return WEFT_OK;
    struct weft_found_ledger *each = realloc(found->each, (found->count + 1) * sizeof *each);
    if (!each) return weft_fail_memory("the list of ranks");
    found->each = each;
    int fd = openat(descriptors, number, O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOCTTY);
    if (fd < 0) return WEFT_OK;
    struct weft_found_ledger mapped = map_ledger(fd, found);
    close(fd);
    mapped.pid = pid;
    if (mapped.ledger) each[found->count++] = mapped;
    return WEFT_OK;
}

static weft_status_t search_process(pid_t pid, bool must_exist, struct weft_ledgers *found) {
    char path[32];
    snprintf(path, sizeof path, "/proc/%d/fd", pid);
    DIR *descriptors = opendir(path);
    if (!descriptors) return must_exist ? weft_fail_errno("cannot look into process %d", pid) : WEFT_OK;
    weft_status_t status = WEFT_OK;
    for (struct dirent *entry; status == WEFT_OK && (entry = readdir(descriptors));)
        status = add_if_ledger(dirfd(descriptors), entry->d_name, pid, found);
    closedir(descriptors);
    return status;
}

weft_status_t weft_ledgers_find(pid_t only, struct weft_ledgers *found) {
    *found = (struct weft_ledgers){0};
    if (only) return search_process(only, true, found);
    DIR *processes = access("/proc/self", F_OK) == 0 ? opendir("/proc") : NULL;
    if (!processes) return weft_fail_errno("cannot look for jobs without /proc");
    weft_status_t status = WEFT_OK;
    for (struct dirent *entry; status == WEFT_OK && (entry = readdir(processes));) {
        pid_t pid = (pid_t)strtol(entry->d_name, NULL, 10);
        if (pid > 0) status = search_process(pid, false, found);
    }
    closedir(processes);
    return status;
}

void weft_ledgers_close(struct weft_ledgers *found) {
    for (size_t i = 0; i < found->count; i++)
        munmap((void *)found->each[i].ledger, weft_ledger_bytes(found->each[i].nranks));
    free(found->each);
    *found = (struct weft_ledgers){0};
}
