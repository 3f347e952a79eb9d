/* A kernel's accesses to memory: what may be touched, and what orders what. */
#include "machine/access.h"

#include "machine/aliases.h"

static void check_alignment(struct thread *thread, u64 address, u32 size) {
    if (address & (size - 1)) grid_fault(thread, cudaErrorMisalignedAddress, "misaligned access", address);
}

static char *reach_window(struct thread *thread, char *window, u32 window_size, u64 offset, u32 size) {
    check_alignment(thread, offset, size);
    if ((u64)(u32)offset + size > window_size)
        grid_fault(thread, cudaErrorIllegalAddress, "access beyond shared memory or parameters", offset);
    return window + (u32)offset;
}

static u32 space_of(u64 address, u32 manner) {
    if ((manner & PTX_SPACE_MASK) != PTX_GENERIC) return manner & PTX_SPACE_MASK;
    if (address >> 32 == PTX_SHARED_WINDOW >> 32) return PTX_SHARED;
    return address >> 32 == PTX_PARAM_WINDOW >> 32 ? PTX_PARAM : PTX_GLOBAL;
}

inline const struct mapping *access_check(struct thread *thread, u64 address, u32 size, bool writes) {
    struct grid *grid = thread->block->grid;
    check_alignment(thread, address, size);
    const struct mapping *mapping = space_find(address);
    if (!mapping || address - mapping->start + size > mapping->size)
        grid_fault(thread, cudaErrorIllegalAddress, "access outside device and pinned memory", address);
    if (mapping_is_orphaned(mapping))
        grid_fault(thread, cudaErrorIllegalAddress, "access to memory that its exporter has freed", address);
    if (!mapping_admits(mapping, grid->launch.device, writes))
        grid_fault(thread, cudaErrorIllegalAddress, "access that this device was not granted", address);
    return mapping;
}

static inline void *reach(struct thread *thread, u64 address, u32 manner, bool writes) {
    struct grid *grid = thread->block->grid;
    const struct ptx_kernel *kernel = grid->launch.kernel;
    u32 size = manner & PTX_SIZE_MASK, space = space_of(address, manner);
    if (space == PTX_SHARED)
        return reach_window(thread, thread->block->shared, kernel->shared_size, address, size);
    if (space == PTX_PARAM && !writes)
        return reach_window(thread, grid->parameters, kernel->parameters_size, address, size);

    const struct mapping *mapping = access_check(thread, address, size, writes);
    /* A kernel that waits makes relaxed stores, to say so, and is idle none the less. */
    grid->stores += writes && (manner & PTX_ORDER_MASK) != PTX_RELAXED;
    if (mapping->multicast)
        grid_fault(thread, cudaErrorIllegalAddress, "ordinary access to a multicast address", address);
    return mapping->bytes + (address - mapping->start);
}

/* Acquires or releases in the given scope and each narrower one, so that two threads meet only if both name
 * a scope that holds the other. The system's key is the address itself, as for the host's atomics. */
static void order(void (*annotate)(void *key), const struct thread *thread, void *bytes, u32 manner) {
    if (!sanitizer_present()) return;
    u32 scope = manner & PTX_SCOPE_MASK;
    if (scope == PTX_CTA) annotate(sanitizer_key(bytes, thread->block->domain));
    if (scope >= PTX_GPU) annotate(sanitizer_key(bytes, (uint16_t)thread->block->grid->launch.device));
    if (scope == PTX_SYS) annotate(bytes);
}

static void acquire(struct thread *thread, void *bytes, u32 manner) {
    aliases_acquire(thread, manner);
    order(sanitizer_acquire, thread, bytes, manner);
}

static void before_strong_write(struct thread *thread, void *bytes, u32 manner) {
    aliases_strong_write(thread, manner);
    if (manner & PTX_RELEASE) order(sanitizer_release, thread, bytes, manner);
    if (thread->fence_scope) order(sanitizer_release, thread, bytes, thread->fence_scope);
}

static void after_strong_read(struct thread *thread, void *bytes, u32 manner) {
    if (manner & PTX_ACQUIRE) acquire(thread, bytes, manner);
    thread->last_polled = bytes;
}

/* Up to 8 bytes move as one. 16 may tear, as on a GPU. */
static inline void move(void *to, const void *from, u32 size) {
#define MOVE(type, index)                                                                                   \
    __atomic_store_n((type *)to + (index), __atomic_load_n((const type *)from + (index), __ATOMIC_ACQUIRE), \
                     __ATOMIC_RELEASE)
    switch (size) {
    case 1: MOVE(u8, 0); break;
    case 2: MOVE(u16, 0); break;
    case 4: MOVE(u32, 0); break;
    case 8: MOVE(u64, 0); break;
    default: MOVE(u64, 1), MOVE(u64, 0);
    }
#undef MOVE
}

inline void access_read(struct thread *thread, union ptx_vector *value, void *bytes, u32 manner,
                        void *caller) {
    move(value, bytes, manner & PTX_SIZE_MASK);
    if (manner & PTX_ORDER_MASK)
        after_strong_read(thread, bytes, manner);
    else if (sanitizer_present())
        sanitizer_access(bytes, manner & PTX_SIZE_MASK, false, caller);
}

inline void access_write(struct thread *thread, const union ptx_vector *value, void *bytes, u32 manner,
                         void *caller) {
    if (manner & PTX_ORDER_MASK)
        before_strong_write(thread, bytes, manner);
    else if (sanitizer_present())
        sanitizer_access(bytes, manner & PTX_SIZE_MASK, true, caller);
    move(bytes, value, manner & PTX_SIZE_MASK);
}

void ptx_load(struct ptx_thread *self, union ptx_vector *value, u64 address, u32 manner) {
    struct thread *thread = (struct thread *)self;
    void *bytes = reach(thread, address, manner, false);
    if (space_of(address, manner) == PTX_PARAM)
        move(value, bytes, manner & PTX_SIZE_MASK);
    else
        access_read(thread, value, bytes, manner, __builtin_return_address(0));
}

void ptx_store(struct ptx_thread *self, const union ptx_vector *value, u64 address, u32 manner) {
    struct thread *thread = (struct thread *)self;
    access_write(thread, value, reach(thread, address, manner, true), manner, __builtin_return_address(0));
}

static u64 apply(enum ptx_operation operation, u64 old, u64 operand) {
    if (operation == PTX_INC) return old >= operand ? 0 : old + 1;
    return operation == PTX_ADD ? old + operand : operand;
}

static bool replace(void *bytes, u32 size, u64 old, u64 new) {
    return size == 4 ? __sync_bool_compare_and_swap((u32 *)bytes, (u32)old, (u32) new)
                     : __sync_bool_compare_and_swap((u64 *)bytes, old, new);
}

u64 ptx_atomic(struct ptx_thread *self, enum ptx_operation operation, u64 operand, u64 address, u32 manner) {
    struct thread *thread = (struct thread *)self;
    void *bytes = reach(thread, address, manner, true);
    u32 size = manner & PTX_SIZE_MASK;
    union ptx_vector old = {0};
    before_strong_write(thread, bytes, manner);
    do {
        move(&old, bytes, size);
    } while (!replace(bytes, size, old.u64[0], apply(operation, old.u64[0], operand)));
    after_strong_read(thread, bytes, manner);
    return old.u64[0];
}

void ptx_fence(struct ptx_thread *self, u32 scope) {
    struct thread *thread = (struct thread *)self;
    atomic_thread_fence(memory_order_seq_cst);
    if (thread->last_polled) acquire(thread, thread->last_polled, scope);
    aliases_memory_fence(thread);
    thread->fence_scope = scope;
}
