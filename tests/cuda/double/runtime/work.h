/* What a stream can be asked to do. A graph holds the same, and submits a copy at each launch. */
#ifndef DOUBLE_RUNTIME_WORK_H
#define DOUBLE_RUNTIME_WORK_H

#include "machine/grid.h"

enum work_kind { WORK_NOTHING, WORK_KERNEL, WORK_COPY, WORK_FILL, WORK_CALL };

struct work {
    enum work_kind kind;
    struct launch launch;
    char *held; /* a kernel's parameters, or the source of a copy as it was at the call */
    size_t held_size;
    uintptr_t to, from;
    size_t size;
    int filler;
    cudaHostFn_t function;
    void *argument;
};

/* A copy with its own `held`, which the caller frees. */
struct work work_copy(const struct work *work);
/* Runs without the lock, with accesses hidden from the sanitizer; it shows those that are the user's. */
void work_run(const struct work *work, int device, struct fibers *fibers);

#endif
