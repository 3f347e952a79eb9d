/* Messages, and memory for the double's own records. */
#ifndef DOUBLE_MACHINE_SUPPORT_H
#define DOUBLE_MACHINE_SUPPORT_H

#include <stdio.h>
#include <stdlib.h>

/* Fresh memory on a GPU holds anything, so here it does not hold zeros. */
enum { GARBAGE = 0xa5 };

#define complain(format, ...) fprintf(stderr, "CUDA double: " format "\n", __VA_ARGS__)

static inline _Noreturn void give_up(const char *reason) {
    complain("%s", reason);
    abort();
}

static inline void *zeroed(size_t size) {
    void *memory = calloc(1, size ? size : 1);
    if (!memory) give_up("out of memory");
    return memory;
}

static inline void *resized(void *memory, size_t size) {
    void *moved = realloc(memory, size);
    if (!moved) give_up("out of memory");
    return moved;
}

#endif
