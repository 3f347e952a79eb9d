#include "channel/memory.h"

#include "base/process.h"

#include <fcntl.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/sysinfo.h>
#include <unistd.h>

struct file {
    struct file *next;
    uint64_t key;
    int fd;      /* -1 in a forked child, which shares the pages with its parent */
    char *start; /* NULL unless it is an allocation */
    size_t bytes;
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct file *files;
static atomic_size_t allocations;

static void lock_files(void) {
    pthread_mutex_lock(&lock);
}

static void unlock_files(void) {
    pthread_mutex_unlock(&lock);
}

static void forget_descriptors(void) {
    for (struct file *file = files; file; file = file->next) file->fd = -1;
    unlock_files();
}

/* Early, so that a fork takes this lock last, as weft_memory_export() does. */
__attribute__((constructor(101))) static void watch_forks(void) {
    pthread_atfork(lock_files, unlock_files, forget_descriptors);
}

static void destroy(struct file *file) {
    if (file->start) munmap(file->start, file->bytes);
    weft_fd_close(file->fd);
    free(file);
}

static weft_status_t create(size_t bytes, struct file **created) {
    /* Going past this limit would raise SIGXFSZ. */
    struct rlimit limit;
    if (getrlimit(RLIMIT_FSIZE, &limit) == 0 && bytes > limit.rlim_cur)
        return weft_fail(WEFT_SYSTEM_ERROR,
                         "shared memory needs a sparse file of %zu bytes, more than ulimit -f allows", bytes);
    struct file *file = malloc(sizeof *file);
    if (!file) return weft_fail_memory("shared memory");
    *file = (struct file){
        .key = weft_random(), .fd = weft_fd_adopt(memfd_create("weft", MFD_CLOEXEC)), .bytes = bytes};
    if (file->fd < 0 || ftruncate(file->fd, (off_t)bytes) != 0) {
        weft_set_system_error("cannot create %zu bytes of shared memory", bytes);
        destroy(file);
        return WEFT_SYSTEM_ERROR;
    }
    *created = file;
    return WEFT_OK;
}

static void add(struct file *file) {
    lock_files();
    file->next = files;
    files = file;
    unlock_files();
}

/* By key, or by start if the key is 0. */
static struct file *take(uint64_t key, const void *start) {
    lock_files();
    struct file **place = &files;
    while (*place && (key ? (*place)->key != key : (*place)->start != start)) place = &(*place)->next;
    struct file *file = *place;
    if (file) *place = file->next;
    unlock_files();
    return file;
}

weft_status_t weft_memory_publish(size_t bytes, uint64_t *key) {
    struct file *file = NULL;
    weft_status_t status = create(bytes, &file);
    if (status != WEFT_OK) return status;
    *key = file->key;
    add(file);
    return WEFT_OK;
}

weft_status_t weft_memory_offer(int fd, uint64_t *key) {
    struct file *file = malloc(sizeof *file);
    if (!file) return weft_fd_close(fd), weft_fail_memory("shared memory");
    *file = (struct file){.key = *key = weft_random(), .fd = fd};
    add(file);
    return WEFT_OK;
}

void weft_memory_withdraw(uint64_t key) {
    struct file *file = take(key, NULL);
    if (file) destroy(file);
}

static int duplicate(uint64_t key) {
    int fd = -1;
    lock_files();
    for (const struct file *file = files; file; file = file->next)
        if (file->key == key) fd = fcntl(file->fd, F_DUPFD_CLOEXEC, 0);
    unlock_files();
    return fd;
}

int weft_memory_export(void *unused, uint64_t key) {
    (void)unused;
    return weft_fd_adopt(duplicate(key));
}

weft_status_t weft_memory_allocate(size_t bytes, void **pointer) {
    /* A sparse file of any size can be made, and would fail only when it is filled. */
    struct sysinfo system;
    if (sysinfo(&system) == 0 && bytes / system.mem_unit > system.totalram + system.totalswap)
        return weft_fail(WEFT_OUT_OF_MEMORY, "%zu bytes are more memory than this machine has", bytes);
    struct file *file = NULL;
    weft_status_t status = create(bytes, &file);
    if (status != WEFT_OK) return status;
    void *start = mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_SHARED, file->fd, 0);
    if (start == MAP_FAILED) {
        weft_set_system_error("cannot map %zu bytes of shared memory", bytes);
        destroy(file);
        return WEFT_OUT_OF_MEMORY;
    }
    madvise(start, bytes, MADV_HUGEPAGE);
    *pointer = file->start = start;
    add(file);
    allocations++;
    return WEFT_OK;
}

weft_status_t weft_memory_free(void *pointer) {
    struct file *file = take(0, pointer);
    if (!file)
        return weft_fail(WEFT_INVALID_ARGUMENT, "%p is not from weft_mem_alloc(), or was freed already",
                         pointer);
    allocations--;
    /* Peers keep their mappings, which must not keep the pages. */
    if (file->fd >= 0) madvise(file->start, file->bytes, MADV_REMOVE);
    destroy(file);
    return WEFT_OK;
}

bool weft_memory_locate(const void *data, size_t bytes, uint64_t *key, uint64_t *offset) {
    if (atomic_load_explicit(&allocations, memory_order_relaxed) == 0) return false;
    lock_files();
    const struct file *file = files;
    for (; file; file = file->next) {
        *key = file->key;
        *offset = (uintptr_t)data - (uintptr_t)file->start;
        if (file->start && file->fd >= 0 && *offset < file->bytes && bytes <= file->bytes - *offset) break;
    }
    unlock_files();
    return file != NULL;
}
