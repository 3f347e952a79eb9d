/* The memory that a job's ranks share with the process that watches them. Private to the harness. */
#ifndef TESTS_SUPPORT_BOARD_H
#define TESTS_SUPPORT_BOARD_H

#include "support/job.h"

#include <stdatomic.h>

struct seat {
    atomic_int meetings; /* that this rank has come to */
    atomic_bool doomed;  /* it dies on purpose, and nobody waits for it */
    char doing[256];
};

struct board {
    struct seat seats[MAX_RANKS];
    atomic_uint cases; /* begun by any rank: a job in which this stands still hangs */
    atomic_bool failed;
    char failure[2048]; /* written by the first to set `failed` */
    char parcel[256];
};

/* Whether this rank is the first of a process. */
bool leads_process(const struct job *job, int rank);

/* Runs the ranks of the process that `leader` leads, and exits. */
_Noreturn void run_process(const struct job *job, struct board *shared, int leader);

#endif
