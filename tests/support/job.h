/* Runs a function on every rank of a job, as one cmocka test.
 *
 * The ranks live in child processes, so each job starts afresh, and one that crashes or hangs fails alone.
 * They start with no WEFT_ or NCCL_ setting but WEFT_DEBUG, and use only the loopback interface.
 */
#ifndef TESTS_SUPPORT_JOB_H
#define TESTS_SUPPORT_JOB_H

#include "support/rank.h"

struct job {
    const char *name;
    void (*body)(struct rank *self);
    const char *layout;   /* a letter for each rank, which names its node: "aabb" */
    const char *settings; /* "WEFT_ALGO=ring WEFT_LANES=2", or NULL */
    bool threads;         /* a node's ranks are threads of one process */
    bool unruly;          /* the network is the test plugin that delays and reorders */
    bool unjoined;        /* the body makes its own communicators, and self->comm starts as NULL */
    bool long_only;       /* runs only with TEST_LONG=1 */
};

/* JOB(body, "aabb", .threads = true) */
#define JOB(function, ...) \
    { .name = #function, .body = function, .layout = __VA_ARGS__ }

/* One that the sanitizers run only with TEST_LONG=1: it is slow there, and other jobs take the same paths. */
#define LESSER_JOB(...) JOB(__VA_ARGS__, .long_only = SANITIZED)

/* Returns the program's exit status: 77 if nothing failed but a job's network plugin was not built.
 * argv[1], if given, selects jobs by name: it is a pattern as in bash, with *, ?, @(a|b) and !(a).
 * TEST_THREADS=1 gives every job `threads`. TEST_ON_REAL_GPU=1 leaves out those that set up the double. */
int run_jobs(const struct job *jobs, size_t count, int argc, char **argv);

enum { EXIT_SKIPPED = 77 };

#endif
