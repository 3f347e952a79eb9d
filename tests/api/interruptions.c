/* A rank loses its CPU at the worst moment. This program's clock stands in for that. */
#include "api/trial.h"
#include "support/job.h"

#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

static _Thread_local bool is_interrupted;

/* It replaces the C library's, for Weft too. */
__attribute__((visibility("default"))) int read_clock(clockid_t clock,
                                                      struct timespec *time) __asm__("clock_gettime");

int read_clock(clockid_t clock, struct timespec *time) {
    if (is_interrupted) sleep_us(2000);
    return (int)syscall(SYS_clock_gettime, clock, time);
}

/* Each look at the clock outlasts all the spinning that a wait may do. */
static void a_short_call_still_learns_of_an_abort(struct rank *self) {
    check_call(self->comm, plain_call(ALL_REDUCE, 2, 0));
    meet(self);
    if (self->rank == 1) {
        sleep_us(200000);
        EXPECT_OK(weft_comm_abort(self->comm));
        return;
    }
    is_interrupted = true;
    weft_status_t status = try_call(self->comm, plain_call(ALL_REDUCE, 2, 1));
    is_interrupted = false;
    EXPECT_ERROR(status, WEFT_ABORTED, "rank 1 (host");
}

int main(int argc, char **argv) {
    static const struct job jobs[] = {JOB(a_short_call_still_learns_of_an_abort, "aa")};
    return run_jobs(jobs, LENGTH(jobs), argc, argv);
}
