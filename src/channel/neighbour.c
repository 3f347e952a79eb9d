/* The two ways to read a neighbour's own memory: through the kernel, and through a mapping. */
#include "channel/node.h"

#include "base/process.h"
#include "channel/passing.h"

#include <errno.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/uio.h>
#include <unistd.h>

bool weft_neighbour_read(const struct weft_neighbour *neighbour, void *to, uint64_t from, size_t bytes) {
    struct iovec local = {to, bytes}, remote = {(void *)(uintptr_t)from, bytes};
    ssize_t got = process_vm_readv((pid_t)neighbour->contact.pid, &local, 1, &remote, 1, 0);
    if (got >= 0) errno = EFAULT;
    return got == (ssize_t)bytes;
}

/* Ptrace rules or seccomp may refuse, and in another pid namespace the number means another process. */
bool weft_neighbour_is_readable(const struct weft_neighbour *neighbour) {
    uint64_t proof = 0;
    return weft_neighbour_read(neighbour, &proof, neighbour->contact.proof_address, sizeof proof) &&
           proof == neighbour->contact.proof;
}

static double kernel_copy_cost = INFINITY;

static void time_kernel_copy(void) {
    enum { BYTES = 128 << 10, TRIES = 4 };
    void *(*volatile copy)(void *, const void *, size_t) = memcpy; /* so that it is not optimised away */
    const struct weft_neighbour self = {.contact.pid = getpid()};
    char *from = malloc(2 * BYTES);
    if (!from) return;
    memset(from, 1, 2 * BYTES);
    int64_t own = WEFT_NEVER, kernels = WEFT_NEVER;
    for (int i = 0; i < TRIES; i++) {
        int64_t start = weft_now();
        copy(from + BYTES, from, BYTES);
        int64_t middle = weft_now();
        bool read = weft_neighbour_read(&self, from + BYTES, (uintptr_t)from, BYTES);
        int64_t end = weft_now();
        if (middle - start < own) own = middle - start;
        if (read && end - middle < kernels) kernels = end - middle;
    }
    free(from);
    if (kernels != WEFT_NEVER) kernel_copy_cost = (double)kernels / (double)own;
}

double weft_kernel_copy_cost(void) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, time_kernel_copy);
    return kernel_copy_cost;
}

/* Either way the data crosses between cores once. The kernel's way adds the pinning of pages, and the other
 * adds a local copy, so it pays if it takes less than two of those. Machines differ severalfold in this. */
bool weft_kernel_copy_pays(void) {
    return weft_kernel_copy_cost() < 2;
}

static weft_status_t open_view(const struct weft_node *node, int peer, struct weft_view *view) {
    int fd = -1;
    weft_status_t status = weft_import_memory(node->mesh->options.control, peer, view->key, &fd);
    if (status != WEFT_OK) return status;
    struct stat file;
    view->bytes = fstat(fd, &file) == 0 ? (size_t)file.st_size : 0;
    view->start = mmap(NULL, view->bytes, PROT_READ, MAP_SHARED, fd, 0);
    weft_fd_close(fd);
    if (view->start == MAP_FAILED)
        return weft_fail_errno("cannot map %zu bytes of rank %d's memory", view->bytes, peer);
    madvise(view->start, view->bytes, MADV_DONTDUMP);
    madvise(view->start, view->bytes, MADV_DONTFORK);
    return WEFT_OK;
}

weft_status_t weft_neighbour_view(const struct weft_node *node, struct weft_neighbour *neighbour,
                                  uint64_t key, struct weft_view *found) {
    if (!neighbour->views) neighbour->views = calloc(WEFT_VIEWS, sizeof *neighbour->views);
    struct weft_view *views = neighbour->views, view = {.key = key};
    if (!views) return weft_fail_memory("a peer's mappings");
    size_t place = 0;
    while (place < WEFT_VIEWS - 1 && views[place].key != key) place++;
    if (views[place].key == key) {
        view = views[place];
    } else {
        weft_status_t status = open_view(node, neighbour->rank, &view);
        if (status != WEFT_OK) return status;
        if (views[place].key) munmap(views[place].start, views[place].bytes);
    }
    memmove(views + 1, views, place * sizeof view);
    *found = views[0] = view;
    return WEFT_OK;
}

bool weft_neighbour_still_lends(const struct weft_node *node, const struct weft_neighbour *neighbour) {
    /* Acquire: the reads of the loan come before this look at the flag, which is set before any reuse. */
    atomic_thread_fence(memory_order_acquire);
    if (!atomic_load_explicit(&neighbour->seat->withdrawn, memory_order_relaxed)) return true;
    weft_mesh_suspect(
        node->mesh, neighbour->rank,
        weft_fail(WEFT_PEER_FAILED, "rank %d failed while its buffer was being read", neighbour->rank));
    return false;
}

void weft_neighbour_close_views(struct weft_neighbour *neighbour) {
    for (int i = 0; neighbour->views && i < WEFT_VIEWS && neighbour->views[i].key; i++)
        munmap(neighbour->views[i].start, neighbour->views[i].bytes);
    free(neighbour->views);
}
