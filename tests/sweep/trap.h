/* Which call fails. All processes of the test share one trap, and it springs once for each time it is set. */
#ifndef TESTS_SWEEP_TRAP_H
#define TESTS_SWEEP_TRAP_H

#include <stdbool.h>
#include <stdint.h>

struct aim {
    int nth;       /* from 1; or 0 for the first call from a place where none has failed yet */
    int depth;     /* how many callers make a place */
    uint64_t salt; /* places under different salts differ */
};

/* Before any fork. */
void trap_create(void);

/* For all threads of this process. */
void trap_set(struct aim aim);
void trap_lift(void);

/* Whether this call is to fail. Only the substitute of `function` may ask. */
bool trap_springs(const char *function);

/* Since it was last set. */
bool trap_has_sprung(void);

/* Prints the call that failed, and its callers. */
void trap_explain(void);

#endif
