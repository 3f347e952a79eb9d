/* What the double tells ThreadSanitizer. Each of these does nothing in a program without it.
 *
 * Neither the double nor the kernels are instrumented, and the double's lock is hidden. So the sanitizer sees
 * the accesses of kernels and copies, ordered by what CUDA promises and not by how the double works. */
#ifndef DOUBLE_MACHINE_SANITIZER_H
#define DOUBLE_MACHINE_SANITIZER_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

void __tsan_acquire(void *key) __attribute__((weak));

static inline bool sanitizer_present(void) {
    return __tsan_acquire != NULL;
}

void sanitizer_acquire(void *key);
void sanitizer_release(void *key);
/* A key for an address that only those in the same domain share. */
void *sanitizer_key(const void *address, uint16_t domain);
void sanitizer_access(void *address, size_t size, bool writes, void *caller);
void sanitizer_hide_accesses(bool hidden);
void sanitizer_hide_ordering(bool hidden);

/* The fibers of one stream. Its kernels run in order, so that reusing them hides no race. */
struct fibers {
    void **all;
    size_t count;
};

/* Grows to `wanted` fibers while the process can afford them, and to `least` in any case. */
void fibers_grow(struct fibers *fibers, size_t least, size_t wanted);
void fibers_shrink(struct fibers *fibers, size_t most);
void *fiber_current(void);
void fiber_switch(void *fiber);

#endif
