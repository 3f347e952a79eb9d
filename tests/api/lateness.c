/* A late rank is told from a dead one and from a stuck link, on the host and on GPUs. */
#include "api/message.h"
#include "api/trial.h"
#include "support/job.h"
#include "support/log.h"
#include "support/memory.h"

#include <pthread.h>
#include <signal.h>
#include <unistd.h>

/* In a ring, most ranks wait for one that is waiting itself. */
static void every_waiter_names_the_late_rank(struct rank *self) {
    check_call(self->comm, plain_call(ALL_REDUCE, 5000, 0));
    keep_log();
    meet(self);
    if (self->rank != 2) (void)try_call(self->comm, plain_call(ALL_REDUCE, 5000, 1));
    EXPECT_ERROR(await_failure(self), WEFT_TIMED_OUT, "(WEFT_TIMEOUT) for rank 2 (host");
    EXPECT_ERROR(await_failure(self), WEFT_TIMED_OUT,
                 "has not reached collective number 2, all_reduce(count 5000, int32, sum)");
    EXPECT(any_has_logged(self, "late"));
    EXPECT(times_logged("has waited") == (self->rank != 2));
    EXPECT(times_logged("for rank 2 (host") == (self->rank != 2));
    EXPECT(times_logged("has not reached collective number 2, all_reduce(") == (self->rank != 2));
}

/* It is later than a dead rank may be silent. */
static void a_late_rank_may_still_come(struct rank *self) {
    keep_log();
    meet(self);
    if (self->rank == 1) sleep_us(2900000);
    check_call(self->comm, plain_call(ALL_GATHER, 10, 0));
    EXPECT(any_has_logged(self, "for rank 1 (host"));
}

static void a_pipeline_names_its_late_start(struct rank *self) {
    struct buffer buffer = incoming(8, 8, 0);
    keep_log();
    meet(self);
    if (self->rank > 0) (void)receive_buffer(self->comm, &buffer, self->rank - 1, 0);
    EXPECT_ERROR(await_failure(self), WEFT_TIMED_OUT, "has not reached the matching call");
    EXPECT_ERROR(await_failure(self), WEFT_TIMED_OUT, "for rank 0 (host");
    EXPECT(any_has_logged(self, "late"));
    EXPECT(times_logged("for rank 0 (host") == (self->rank > 0));
    wait_for_stream();
    buffer_close(&buffer);
}

static void ranks_that_wait_for_each_other_are_not_late(struct rank *self) {
    struct buffer buffer = incoming(8, 8, 0);
    meet(self);
    (void)receive_buffer(self->comm, &buffer, !self->rank, 0);
    EXPECT_ERROR(await_failure(self), WEFT_TIMED_OUT, "the calls wait for each other");
    wait_for_stream();
    buffer_close(&buffer);
}

static void a_stuck_link_is_no_late_rank(struct rank *self) {
    meet(self);
    EXPECT_ERROR(try_call(self->comm, plain_call(ALL_REDUCE, 5, 0)), WEFT_TIMED_OUT, "link is stuck");
}

/* WEFT_PEER_TIMEOUT is still far off. */
static void a_stopped_rank_is_not_called_alive(struct rank *self) {
    pid_t stopped = getpid();
    share(self, 2, &stopped, sizeof stopped);
    if (self->rank == 2) raise(SIGSTOP);
    if (self->rank != 2) await_stop(stopped), (void)try_call(self->comm, plain_call(ALL_REDUCE, 5000, 0));
    EXPECT_ERROR(await_failure(self), WEFT_TIMED_OUT, "does not answer");
    EXPECT_ERROR(await_failure(self), WEFT_TIMED_OUT, "for rank 2 (host");
    if (self->rank == 0) EXPECT(kill(stopped, SIGCONT) == 0);
}

static void *chatter(void *argument) {
    const struct rank *self = argument;
    char byte = 0;
    for (weft_status_t status = WEFT_OK; status == WEFT_OK;) {
        status = self->rank ? weft_recv(&byte, 1, WEFT_INT8, 0, self->comm, NULL)
                            : weft_send(&byte, 1, WEFT_INT8, 1, self->comm, NULL);
        if (status == WEFT_OK)
            status = self->rank ? weft_send(&byte, 1, WEFT_INT8, 0, self->comm, NULL)
                                : weft_recv(&byte, 1, WEFT_INT8, 1, self->comm, NULL);
    }
    return NULL;
}

static void other_traffic_hides_nothing(struct rank *self) {
    pthread_t thread;
    EXPECT(pthread_create(&thread, NULL, chatter, self) == 0);
    if (self->rank == 0)
        EXPECT_ERROR(weft_barrier(self->comm, NULL), WEFT_TIMED_OUT,
                     "has not reached collective number 1, barrier()");
    pthread_join(thread, NULL);
}

/* Rank 0 is stopped within a call for longer than WEFT_TIMEOUT, as by a scheduler that suspends a job. */
static void time_asleep_is_nobodys_fault(struct rank *self) {
    pid_t sleeper = getpid();
    share(self, 0, &sleeper, sizeof sleeper);
    if (self->rank == 1) {
        sleep_us(100000);
        EXPECT(kill(sleeper, SIGSTOP) == 0);
        sleep_us(2200000);
        EXPECT(kill(sleeper, SIGCONT) == 0);
        sleep_us(400000);
    }
    check_call(self->comm, plain_call(ALL_REDUCE, 5, 0));
}

static void the_program_sets_the_timeout(struct rank *self) {
    weft_options_t options = WEFT_OPTIONS_INITIALIZER, blank = {0};
    weft_unique_id_t id;
    if (self->rank == 0) EXPECT_OK(weft_serve_unique_id(&id));
    share(self, 0, &id, sizeof id);
    EXPECT_ERROR(weft_comm_init_rank_with(&self->comm, 2, id, self->rank, &blank), WEFT_INVALID_ARGUMENT,
                 "WEFT_OPTIONS_INITIALIZER");
    options.timeout = 0;
    EXPECT_OK(weft_comm_init_rank_with(&self->comm, 2, id, self->rank, &options));
    if (self->rank == 1) sleep_us(400000);
    check_call(self->comm, plain_call(ALL_REDUCE, 5, 0));
    EXPECT_ERROR(weft_comm_set_timeout(self->comm, -1), WEFT_INVALID_ARGUMENT, "not 0 or more");
    EXPECT_OK(weft_comm_set_timeout(self->comm, 0.125));
    if (self->rank == 0) (void)try_call(self->comm, plain_call(ALL_REDUCE, 5, 0));
    EXPECT_ERROR(await_failure(self), WEFT_TIMED_OUT, "has waited 0.125 s");
}

int main(int argc, char **argv) {
    static const struct job jobs[] = {
        JOB(every_waiter_names_the_late_rank, "aaabb", .settings = "WEFT_TIMEOUT=3 WEFT_ALGO=ring"),
        JOB(a_pipeline_names_its_late_start, "aaaa", .settings = "WEFT_TIMEOUT=2"),
        JOB(ranks_that_wait_for_each_other_are_not_late, "aa", .settings = "WEFT_TIMEOUT=2"),
        /* The rest are the host's alone. */
        JOB(a_late_rank_may_still_come, "aa", .settings = "WEFT_TIMEOUT=5 WEFT_PEER_TIMEOUT=2"),
        JOB(a_stuck_link_is_no_late_rank, "ab", .unruly = true,
            .settings = "WEFT_TIMEOUT=1.5 UNRULY_DELAY_MS=100000"),
        JOB(a_stopped_rank_is_not_called_alive, "aaaa", .settings = "WEFT_TIMEOUT=1.5 WEFT_ALGO=ring"),
        JOB(other_traffic_hides_nothing, "aa", .settings = "WEFT_TIMEOUT=1"),
        JOB(the_program_sets_the_timeout, "aa", .unjoined = true,
            .settings = "WEFT_TIMEOUT=0.05 WEFT_ROOT=not-an-address"),
        JOB(time_asleep_is_nobodys_fault, "aa", .settings = "WEFT_TIMEOUT=2"),
    };
    return run_jobs(jobs, on_gpu() ? 3 : LENGTH(jobs), argc, argv);
}
