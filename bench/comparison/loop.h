/* The timing loop of bench/compare. Every library runs under this one, which is built once, as a shared
 * object. */
#ifndef WEFT_BENCH_COMPARISON_LOOP_H
#define WEFT_BENCH_COMPARISON_LOOP_H

#include <stddef.h>

/* In the order of COLLECTIVES in method.py. */
enum collective { ALL_REDUCE, ALL_REDUCE_IN_PLACE, ALL_TO_ALL, ALL_GATHER, REDUCE_SCATTER };

/* Its functions end the process if they fail. gloo.py has the same struct. */
struct library {
    int rank;

    /* On floats, of which a block has `count`. In place, the two buffers are the same. */
    void (*call)(enum collective collective, float *input, float *output, size_t count);

    /* Makes progress, for a library whose peers may need that after a call has returned. It may be NULL. */
    void (*nudge)(void);

    /* Its own kind of memory. Both may be NULL. */
    void *(*allocate)(size_t bytes);
    void (*release)(void *memory);
};

/* Joins the job that method.py has described in this file, and moves to this process's CPUs. It comes before
 * the library starts, so that the library and its threads find themselves there. */
void loop_join(const char *path);

/* Times each of the job's cases, and leaves the times in the file. A wrong result ends the process. */
void loop_run(const struct library *timed);

#endif
