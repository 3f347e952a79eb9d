/* A running kernel. The thread of its stream takes turns among the CUDA threads of all its resident blocks.
 */
#ifndef DOUBLE_MACHINE_GRID_H
#define DOUBLE_MACHINE_GRID_H

#include "machine/ptx.h"
#include "machine/sanitizer.h"

#include <driver_types.h>
#include <setjmp.h>

struct launch {
    const struct ptx_kernel *kernel;
    const char *name;
    dim3 blocks, threads;
    int device;
};

enum thread_state { THREAD_READY, THREAD_AT_BARRIER, THREAD_PAST_BARRIER, THREAD_DONE };

struct thread {
    struct ptx_thread visible; /* first, so that a kernel's pointer leads here */
    struct block *block;
    enum thread_state state;
    int pause;
    union ptx_register *kept;
    void *fiber;
    void *last_polled; /* what a fence would acquire */
    u32 fence_scope;   /* the scope with which a fence makes relaxed stores release */
    u8 unfenced;       /* these two are for aliases.h, and date from the last barrier */
    bool has_fenced;
};

/* A place for a resident block, which the grid's blocks use one after another. */
struct block {
    struct grid *grid;
    struct thread *threads;
    union ptx_register *kept;
    char *shared;
    bool resident;
    u32 running, waiting, barriers;
    uint16_t domain;
    u8 unfenced; /* at its last barrier */
    /* Keys for the sanitizer. With one for all barriers, a slow thread would learn of a fast one's next
     * steps. */
    u64 barrier_keys[2], start_key, end_key;
};

struct grid {
    struct launch launch;
    char *parameters;
    union ptx_register *registers;
    struct block *places;
    u32 place_count, block_size;
    u64 block_count, started, finished, stores;
    void *own_fiber;
    jmp_buf on_fault;
};

/* Returns when the kernel has ended, or its device has a fault. */
void grid_run(const struct launch *launch, char *parameters, struct fibers *fibers);
_Noreturn void grid_fault(struct thread *thread, cudaError_t error, const char *what, u64 address);

#endif
