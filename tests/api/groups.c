/* Groups, asynchronous calls, and threads that share a communicator. */
#include "api/message.h"
#include "api/trial.h"
#include "support/job.h"

#include <math.h>
#include <pthread.h>
#include <stdatomic.h>

static void note_collectives(struct trial *trials, const struct rank *self, uint64_t seed) {
    for (enum collective collective = 0; collective < COLLECTIVES; collective++) {
        trial_prepare(&trials[collective], self->comm,
                      random_call(collective, seed % 2 ? 70000 : 50, self->nranks, seed), NULL);
        EXPECT_OK(trial_issue(&trials[collective]));
    }
}

static void finish_all(struct trial *trials) {
    for (int i = 0; i < COLLECTIVES; i++) trial_finish(&trials[i]);
}

static void nested_groups_run_at_the_outermost_end(struct rank *self) {
    struct trial trials[COLLECTIVES];
    struct buffer sent = outgoing(MIB, 1), received = incoming(MIB, MIB, 1);
    EXPECT_OK(weft_group_start());
    EXPECT_OK(weft_group_start());
    EXPECT_OK(receive_buffer(self->comm, &received, (self->rank + 1) % self->nranks, 3));
    note_collectives(trials, self, 1);
    EXPECT_OK(weft_group_end());
    EXPECT_OK(send_buffer(self->comm, &sent, (self->rank + self->nranks - 1) % self->nranks, 3));
    EXPECT_OK(weft_group_end());
    finish_all(trials);
    message_finish(&sent);
    message_finish(&received);
}

static void asynchronous_and_blocking_calls_keep_their_order(struct rank *self) {
    for (int round = 0; round < repeats(12); round++) {
        struct trial trials[2][COLLECTIVES];
        weft_request_t requests[2];
        for (int i = 0; i < 2; i++) {
            EXPECT_OK(weft_group_start());
            note_collectives(trials[i], self, (uint64_t)round + (uint64_t)i);
            EXPECT_OK(weft_group_end_async(&requests[i]));
            if ((round + i) % 3 == 0) check_call(self->comm, plain_call(ALL_GATHER, 9, 0));
        }
        for (int i = 1; i >= 0; i--) {
            EXPECT_OK(weft_wait(requests[i]));
            finish_all(trials[i]);
        }
    }
}

/* Rank 0 makes no call of Weft's until the others' blocking calls have returned. */
static void work_proceeds_in_the_background(struct rank *self) {
    struct trial trials[COLLECTIVES];
    weft_request_t request = NULL;
    EXPECT_OK(weft_group_start());
    note_collectives(trials, self, 1);
    EXPECT_OK(self->rank == 0 ? weft_group_end_async(&request) : weft_group_end());
    meet(self);
    for (int done = 0; request && !done; sleep_us(100)) EXPECT_OK(weft_test(request, &done));
    leave(self);
    if (request) EXPECT_OK(weft_wait(request));
    finish_all(trials);
}

static void count_up(void *counter) {
    ++*(atomic_int *)counter;
}

/* Rank 1 starts only once rank 0 has its thread back. */
static void a_stalled_group_goes_on_in_the_background(struct rank *self) {
    struct trial trials[COLLECTIVES];
    weft_request_t request = NULL;
    atomic_int notices = 0;
    if (self->rank == 1) meet(self);
    EXPECT_OK(weft_group_start());
    note_collectives(trials, self, 1);
    EXPECT_ERROR(weft_group_end_within(NAN, &request), WEFT_INVALID_ARGUMENT, "not 0 or more");
    EXPECT_OK(weft_group_end_within(self->rank == 0 ? 0.002 : INFINITY, &request));
    if (self->rank == 0) {
        EXPECT_OK(weft_on_done(request, count_up, &notices));
        EXPECT_ERROR(weft_on_done(request, count_up, &notices), WEFT_INVALID_USAGE, "already");
        EXPECT(notices == 0);
        meet(self);
        while (notices == 0) sleep_us(100);
    }
    /* Between nodes, the progress thread may have had the engine. */
    EXPECT(self->rank == 0 || !request || self->job->layout[1] != 'a');
    if (request) EXPECT_OK(weft_wait(request));
    EXPECT(notices == (self->rank == 0));
    finish_all(trials);

    EXPECT_OK(weft_group_start());
    EXPECT_OK(weft_group_end_async(&request));
    EXPECT_OK(weft_on_done(request, count_up, &notices));
    EXPECT(notices == 1 + (self->rank == 0));
    EXPECT_OK(weft_wait(request));
}

static void impatient_groups_keep_their_order(struct rank *self) {
    uint64_t state = (uint64_t)self->rank;
    for (int round = 0; round < repeats(12); round++) {
        struct trial trials[2][COLLECTIVES];
        weft_request_t requests[2];
        for (int i = 0; i < 2; i++) {
            sleep_us(draw_below(&state, 400));
            EXPECT_OK(weft_group_start());
            note_collectives(trials[i], self, (uint64_t)round + (uint64_t)i);
            EXPECT_OK(weft_group_end_within(1e-6 * draw_below(&state, 300), &requests[i]));
        }
        for (int i = 0; i < 2; i++) {
            if (requests[i]) EXPECT_OK(weft_wait(requests[i]));
            finish_all(trials[i]);
        }
    }
}

/* The ranks name the two communicators in opposite orders, which only a concurrent group survives. */
static void a_group_spans_communicators(struct rank *self) {
    weft_comm_t comms[2] = {self->comm};
    struct trial trials[2];
    EXPECT_OK(weft_comm_split(self->comm, 0, -self->rank, &comms[1]));
    EXPECT_OK(weft_group_start());
    for (int i = 0; i < 2; i++) {
        trial_prepare(&trials[i], comms[(i + self->rank) % 2], plain_call(ALL_REDUCE, 100000, 0), NULL);
        EXPECT_OK(trial_issue(&trials[i]));
    }
    EXPECT_OK(weft_group_end());
    for (int i = 0; i < 2; i++) trial_finish(&trials[i]);
    EXPECT_OK(weft_comm_destroy(comms[1]));
}

struct talker {
    const struct rank *self;
    int tag;
    pthread_t thread;
};

static void *talk(void *argument) {
    const struct talker *talker = argument;
    int rank = talker->self->rank;
    for (int i = 0; i < repeats(200); i++) {
        size_t bytes = i % 5 ? 40 : 70000;
        struct buffer buffer =
            i % 2 == rank ? outgoing(bytes, (uint64_t)i) : incoming(bytes, bytes, (uint64_t)i);
        EXPECT_OK(i % 2 == rank ? send_buffer(talker->self->comm, &buffer, !rank, talker->tag)
                                : receive_buffer(talker->self->comm, &buffer, !rank, talker->tag));
        message_finish(&buffer);
    }
    return NULL;
}

static void threads_share_a_communicator(struct rank *self) {
    struct talker talkers[3];
    for (int i = 0; i < 3; i++) {
        talkers[i] = (struct talker){self, .tag = i};
        EXPECT(pthread_create(&talkers[i].thread, NULL, talk, &talkers[i]) == 0);
    }
    for (int i = 0; i < repeats(200); i++) check_call(self->comm, plain_call(ALL_REDUCE, 50, (uint64_t)i));
    for (int i = 0; i < 3; i++) pthread_join(talkers[i].thread, NULL);
}

static void a_refused_call_spoils_its_group(struct rank *self) {
    int value = 7;
    weft_request_t request;
    EXPECT_OK(weft_group_start());
    EXPECT_OK(weft_all_reduce(&value, &value, 1, WEFT_INT32, WEFT_SUM, self->comm, NULL));
    EXPECT_ERROR(weft_send(&value, 1, WEFT_INT32, 99, self->comm, NULL), WEFT_INVALID_ARGUMENT, "99");
    EXPECT_ERROR(weft_group_end(), WEFT_INVALID_ARGUMENT, "the peer is 99");
    EXPECT(value == 7);
    EXPECT_ERROR(weft_group_end(), WEFT_INVALID_USAGE, "no group");
    EXPECT_ERROR(weft_group_end_async(&request), WEFT_INVALID_USAGE, "no group");

    EXPECT_OK(weft_group_start());
    EXPECT_OK(weft_group_start());
    EXPECT_ERROR(weft_group_end_async(&request), WEFT_INVALID_USAGE, "outermost");
    EXPECT_OK(weft_group_end());
    EXPECT_OK(weft_group_end_async(&request));
    EXPECT_OK(weft_wait(request));
    check_collectives(self->comm, 10, 0);
}

static void a_communicator_ends_under_an_open_group(struct rank *self) {
    for (int way = 0; way < 3; way++) {
        weft_comm_t doomed = NULL;
        weft_request_t request = NULL;
        int lost = 1, kept = 1;
        EXPECT_OK(weft_comm_split(self->comm, 0, 0, &doomed));
        meet(self);
        EXPECT_OK(weft_group_start());
        EXPECT_OK(weft_all_reduce(&lost, &lost, 1, WEFT_INT32, WEFT_SUM, doomed, NULL));
        if (way == 2) EXPECT_OK(weft_all_reduce(&kept, &kept, 1, WEFT_INT32, WEFT_SUM, self->comm, NULL));
        EXPECT_OK(weft_comm_destroy(doomed));
        EXPECT_ERROR(way == 1 ? weft_group_end_within(1, &request) : weft_group_end(), WEFT_ABORTED,
                     "was destroyed");
        EXPECT(lost == 1 && kept == (way == 2 ? self->nranks : 1));
    }
}

int main(int argc, char **argv) {
    static const struct job jobs[] = {
        JOB(nested_groups_run_at_the_outermost_end, "a"),
        JOB(nested_groups_run_at_the_outermost_end, "aab"),
        JOB(asynchronous_and_blocking_calls_keep_their_order, "aaa", .threads = true),
        JOB(asynchronous_and_blocking_calls_keep_their_order, "aab"),
        JOB(work_proceeds_in_the_background, "aab"),
        JOB(a_stalled_group_goes_on_in_the_background, "aa"),
        JOB(a_stalled_group_goes_on_in_the_background, "ab"),
        JOB(impatient_groups_keep_their_order, "aaa"),
        JOB(impatient_groups_keep_their_order, "aab"),
        JOB(a_group_spans_communicators, "aab"),
        JOB(threads_share_a_communicator, "aa"),
        JOB(threads_share_a_communicator, "ab"),
        JOB(a_refused_call_spoils_its_group, "aa"),
        JOB(a_communicator_ends_under_an_open_group, "aa"),
    };
    return run_jobs(jobs, LENGTH(jobs), argc, argv);
}
