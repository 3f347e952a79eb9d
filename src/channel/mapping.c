#include "channel/mapping.h"

#include <pthread.h>
#include <stdlib.h>
#include <sys/mman.h>

struct mapping {
    struct mapping *next;
    uint64_t key, offset;
    void *start;
    size_t bytes;
    int users;
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct mapping *mappings;

static void lock_mappings(void) {
    pthread_mutex_lock(&lock);
}

static void unlock_mappings(void) {
    pthread_mutex_unlock(&lock);
}

__attribute__((constructor)) static void watch_forks(void) {
    pthread_atfork(lock_mappings, unlock_mappings, unlock_mappings);
}

static struct mapping *add(uint64_t key, int fd, uint64_t offset, size_t bytes) {
    struct mapping *mapping = malloc(sizeof *mapping);
    void *start =
        mapping ? mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_SHARED, fd, (off_t)offset) : MAP_FAILED;
    if (start == MAP_FAILED) {
        free(mapping);
        return NULL;
    }
    madvise(start, bytes, MADV_DONTDUMP); /* mostly holes, which a core dump would fill */
    madvise(start, bytes, MADV_DONTFORK); /* a child would keep the pages after the job */
    *mapping = (struct mapping){mappings, key, offset, start, bytes, 0};
    return mappings = mapping;
}

weft_status_t weft_mapping_open(uint64_t key, int fd, uint64_t offset, size_t bytes, void **start) {
    lock_mappings();
    struct mapping *mapping = mappings;
    while (mapping && (mapping->key != key || mapping->offset != offset)) mapping = mapping->next;
    if (!mapping) mapping = add(key, fd, offset, bytes);
    if (mapping) {
        mapping->users++;
        *start = mapping->start;
    }
    unlock_mappings();
    return mapping ? WEFT_OK
                   : weft_fail_errno("cannot map %zu bytes of shared memory (see ulimit -v)", bytes);
}

void weft_mapping_close(void *start) {
    lock_mappings();
    struct mapping **place = &mappings;
    while (*place && (*place)->start != start) place = &(*place)->next;
    struct mapping *mapping = *place;
    if (mapping && --mapping->users == 0) {
        *place = mapping->next;
        munmap(mapping->start, mapping->bytes);
        free(mapping);
    }
    unlock_mappings();
}
