#include "machine/aliases.h"

#include "machine/device.h"

enum { AN_ACQUIRE = 1, AN_ACCESS = 2, AN_ACCESS_THEN_A_MEMORY_FENCE = 4 };

/* Whether such a thing comes before the thread's next step, with no fence between. */
static bool is_unfenced(const struct thread *thread, u8 what) {
    return settings.strict && (thread->unfenced | (thread->has_fenced ? 0 : thread->block->unfenced)) & what;
}

static bool leaves_block(u32 manner) {
    return (manner & PTX_SCOPE_MASK) > PTX_CTA;
}

void ptx_alias_fence(struct ptx_thread *self) {
    struct thread *thread = (struct thread *)self;
    thread->unfenced = 0;
    thread->has_fenced = true;
}

void aliases_acquire(struct thread *thread, u32 manner) {
    if (leaves_block(manner)) thread->unfenced |= AN_ACQUIRE;
}

void aliases_access(struct thread *thread, u64 address) {
    if (is_unfenced(thread, AN_ACQUIRE))
        grid_fault(thread, cudaErrorLaunchFailure,
                   "no fence.proxy.alias between an acquire and a multimem access", address);
    thread->unfenced |= AN_ACCESS;
}

void aliases_memory_fence(struct thread *thread) {
    if (is_unfenced(thread, AN_ACCESS)) thread->unfenced |= AN_ACCESS_THEN_A_MEMORY_FENCE;
}

void aliases_strong_write(struct thread *thread, u32 manner) {
    bool by_itself = manner & PTX_RELEASE && leaves_block(manner) && is_unfenced(thread, AN_ACCESS);
    bool by_fence = leaves_block(thread->fence_scope) && is_unfenced(thread, AN_ACCESS_THEN_A_MEMORY_FENCE);
    if (by_itself || by_fence)
        grid_fault(thread, cudaErrorLaunchFailure,
                   "no fence.proxy.alias between a multimem access and a release", 0);
}

void aliases_pass_barrier(struct block *block) {
    u8 recent = 0;
    for (struct thread *thread = block->threads; thread < block->threads + block->grid->block_size;
         thread++) {
        if (thread->has_fenced) block->unfenced = 0;
        recent |= thread->unfenced;
        thread->unfenced = 0;
        thread->has_fenced = false;
    }
    block->unfenced |= recent;
}
