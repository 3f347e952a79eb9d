#include "sweep/holdings.h"

#include "support/rank.h"

#include <dirent.h>
#include <fcntl.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <unistd.h>

enum { MOST_BLOCKS = 1 << 16, MOST_LOOKS = 10000, MICROSECONDS_BETWEEN_LOOKS = 1000 };

/* AddressSanitizer's word on whether a block is still allocated. gcc has no header for it. */
int __sanitizer_get_ownership(const volatile void *block);

/* Inverted, or the leak checker would take them to be in reach. */
static uintptr_t blocks[MOST_BLOCKS];
static atomic_long nblocks, pages;

void *note_block(void *block) {
    long index = nblocks++;
    EXPECT(index < MOST_BLOCKS);
    blocks[index] = ~(uintptr_t)block;
    return block;
}

/* Calls of free() are not counted, since libfabric frees some of Weft's blocks. The environment is for good.
 */
static long count_blocks(void) {
    long kept = 0;
    for (long i = 0; i < nblocks; i++)
        if ((char **)~blocks[i] != environ && __sanitizer_get_ownership((void *)~blocks[i]))
            blocks[kept++] = blocks[i];
    nblocks = kept;
    return kept;
}

static long pages_in(size_t bytes) {
    return ((long)bytes + getpagesize() - 1) / getpagesize();
}

void *note_mapping(void *start, size_t bytes) {
    if (start != MAP_FAILED) pages += pages_in(bytes);
    return start;
}

int unmap(void *start, size_t bytes) {
    pages -= pages_in(bytes);
    return munmap(start, bytes);
}

/* If a call of the plugin's fails, it may miss a connection that libfabric 1.17 forgets. Weft's
 * own are all close-on-exec. */
static bool is_libfabrics_connection(int fd) {
    int listens = 0;
    return fcntl(fd, F_GETFD) == 0 &&
           getsockopt(fd, SOL_SOCKET, SO_ACCEPTCONN, &listens, &(socklen_t){sizeof listens}) == 0 && !listens;
}

/* Of a directory whose names are numbers. `is_exempt` may be NULL. */
static long count_entries(const char *path, bool (*is_exempt)(int number)) {
    DIR *directory = opendir(path);
    EXPECT(directory);
    long count = 0;
    for (const struct dirent *entry; (entry = readdir(directory));)
        count += *entry->d_name != '.' && !(is_exempt && is_exempt((int)strtol(entry->d_name, NULL, 10)));
    closedir(directory);
    return count;
}

static long count_threads(void) {
    return count_entries("/proc/self/task", NULL);
}

/* A rendezvous may outlast the calls of the process that serves it. */
static struct holdings count_with(long threads) {
    for (int i = 0; i < MOST_LOOKS && count_threads() > threads; i++) sleep_us(MICROSECONDS_BETWEEN_LOOKS);
    return (struct holdings){count_blocks(), pages, count_entries("/proc/self/fd", is_libfabrics_connection),
                             count_threads()};
}

struct holdings count_holdings(void) {
    return count_with(1);
}

bool holds_only(struct holdings usual) {
    struct holdings now = count_with(usual.threads);
    if (now.blocks <= usual.blocks && now.pages <= usual.pages && now.descriptors <= usual.descriptors &&
        now.threads <= usual.threads)
        return true;
    fprintf(stderr, "left over: %ld blocks of memory, %ld mapped pages, %ld descriptors, %ld threads\n",
            now.blocks - usual.blocks, now.pages - usual.pages, now.descriptors - usual.descriptors,
            now.threads - usual.threads);
    return false;
}
