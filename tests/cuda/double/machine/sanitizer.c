#include "machine/sanitizer.h"

#include "machine/support.h"

#include <stdatomic.h>

#define WEAK __attribute__((weak))
WEAK void __tsan_release(void *key);
WEAK void __tsan_read1_pc(void *address, void *caller), __tsan_write1_pc(void *address, void *caller);
WEAK void __tsan_read2_pc(void *address, void *caller), __tsan_write2_pc(void *address, void *caller);
WEAK void __tsan_read4_pc(void *address, void *caller), __tsan_write4_pc(void *address, void *caller);
WEAK void __tsan_read8_pc(void *address, void *caller), __tsan_write8_pc(void *address, void *caller);
WEAK void *__tsan_get_current_fiber(void);
WEAK void *__tsan_create_fiber(unsigned flags);
WEAK void __tsan_destroy_fiber(void *fiber);
WEAK void __tsan_switch_to_fiber(void *fiber, unsigned flags);
WEAK void AnnotateIgnoreWritesBegin(const char *file, int line),
    AnnotateIgnoreWritesEnd(const char *file, int line);
WEAK void AnnotateIgnoreSyncBegin(const char *file, int line),
    AnnotateIgnoreSyncEnd(const char *file, int line);

/* gcc 12's sanitizer dies at 8,128 live threads, and each makes every acquire slower. */
enum { AFFORDABLE_FIBERS = 2048, WITHOUT_ORDERING = 1, KEY_BITS = 20 };

static atomic_size_t live_fibers;

void sanitizer_acquire(void *key) {
    if (sanitizer_present()) __tsan_acquire(key);
}

void sanitizer_release(void *key) {
    if (sanitizer_present()) __tsan_release(key);
}

void *sanitizer_key(const void *address, uint16_t domain) {
    static _Atomic uint64_t keys[1 << KEY_BITS];
    uint64_t name = (uintptr_t)address | (uint64_t)domain << 48;
    size_t first = name * 0x9e3779b97f4a7c15 >> (64 - KEY_BITS);
    for (size_t i = 0; i < 1 << KEY_BITS; i++) {
        _Atomic uint64_t *key = &keys[(first + i) % (1 << KEY_BITS)];
        uint64_t found = 0;
        if (atomic_compare_exchange_strong(key, &found, name) || found == name) return (void *)key;
    }
    give_up("kernels acquire or release too many addresses");
}

void sanitizer_access(void *address, size_t size, bool writes, void *caller) {
    switch (size) {
    case 1: (writes ? __tsan_write1_pc : __tsan_read1_pc)(address, caller); break;
    case 2: (writes ? __tsan_write2_pc : __tsan_read2_pc)(address, caller); break;
    case 4: (writes ? __tsan_write4_pc : __tsan_read4_pc)(address, caller); break;
    default:
        for (size_t i = 0; i < size; i += 8)
            (writes ? __tsan_write8_pc : __tsan_read8_pc)((char *)address + i, caller);
    }
}

/* Despite its name, the annotation hides reads too. */
void sanitizer_hide_accesses(bool hidden) {
    if (sanitizer_present())
        (hidden ? AnnotateIgnoreWritesBegin : AnnotateIgnoreWritesEnd)(__FILE__, __LINE__);
}

void sanitizer_hide_ordering(bool hidden) {
    if (sanitizer_present()) (hidden ? AnnotateIgnoreSyncBegin : AnnotateIgnoreSyncEnd)(__FILE__, __LINE__);
}

void fibers_grow(struct fibers *fibers, size_t least, size_t wanted) {
    if (!sanitizer_present() || fibers->count >= wanted) return;
    fibers->all = resized(fibers->all, wanted * sizeof *fibers->all);
    while (fibers->count < least || (fibers->count < wanted && live_fibers < AFFORDABLE_FIBERS)) {
        fibers->all[fibers->count++] = __tsan_create_fiber(0);
        live_fibers++;
    }
}

void fibers_shrink(struct fibers *fibers, size_t most) {
    for (; fibers->count > most; live_fibers--) __tsan_destroy_fiber(fibers->all[--fibers->count]);
}

void *fiber_current(void) {
    return sanitizer_present() ? __tsan_get_current_fiber() : NULL;
}

void fiber_switch(void *fiber) {
    if (fiber) __tsan_switch_to_fiber(fiber, WITHOUT_ORDERING);
}
