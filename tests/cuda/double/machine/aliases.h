/* Finds a missing fence.proxy.alias. A multicast address is an alias of the members' own, so that fence must
 * lie between an acquire and a multimem access, and between such an access and a release. The thread that
 * fences may be any of the block that barriers put between the two. */
#ifndef DOUBLE_MACHINE_ALIASES_H
#define DOUBLE_MACHINE_ALIASES_H

#include "machine/grid.h"

/* A thread tells of each such step. Acquires and releases count only in a scope wider than the block. */
void aliases_acquire(struct thread *thread, u32 manner);
void aliases_access(struct thread *thread, u64 address);
void aliases_memory_fence(struct thread *thread);
void aliases_strong_write(struct thread *thread, u32 manner);

void aliases_pass_barrier(struct block *block);

#endif
