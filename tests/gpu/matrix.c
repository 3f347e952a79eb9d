/* The matrix of collectives at each rank count. The ranks are threads, since processes would take turns on a
 * GPU that they share, at milliseconds for each hop. */
#include "api/matrix.h"
#include "api/trial.h"
#include "support/job.h"

#include <stdlib.h>

/* Long enough to use every slot of every channel again, which the double has no time for. */
static void long_messages(struct rank *self) {
    size_t count = (getenv("TEST_REHEARSAL") ? 64 * KIB : 44 * MIB) / sizeof(int32_t) + 3;
    struct call in_place = plain_call(ALL_REDUCE, count, 1);
    in_place.in_place = ALL_RANKS;
    check_call(self->comm, plain_call(ALL_REDUCE, count, 0));
    check_call(self->comm, in_place);
    check_call(self->comm, plain_call(BROADCAST, count, 2));
    check_call(self->comm, plain_call(ALL_TO_ALL, count / (size_t)self->nranks, 3));
}

/* A lone rank's kernels wait for nobody, so they are the first to try, and any tool can watch them. */
static void scaled_sums(struct rank *self) {
    for (int type = 0; type < TYPES; type++)
        check_call(self->comm, (struct call){ALL_REDUCE, type, WEFT_SUM, PREMUL_IMMEDIATE, .count = 20001});
}

#define JOBS_ON(layout)                                                                             \
    JOB(all_sizes, layout, .threads = true), JOB(all_types_and_operators, layout, .threads = true), \
        JOB(all_algorithms, layout, .threads = true), JOB(long_messages, layout, .threads = true)

int main(int argc, char **argv) {
    static const struct job jobs[] = {
        JOB(all_sizes, "a"), JOB(scaled_sums, "a"), JOBS_ON("aa"),      JOBS_ON("aaa"),      JOBS_ON("aaaa"),
        JOBS_ON("aaaaa"),    JOBS_ON("aaaaaa"),     JOBS_ON("aaaaaaa"), JOBS_ON("aaaaaaaa"),
    };
    return run_jobs(jobs, LENGTH(jobs), argc, argv);
}
