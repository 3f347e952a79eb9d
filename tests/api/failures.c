/* Every wait ends, in an error that names its cause. */
#include "api/message.h"
#include "api/trial.h"
#include "support/job.h"

#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <sys/uio.h>
#include <sys/wait.h>
#include <unistd.h>

/* Every call that succeeds on the way is held to the oracle. */
static weft_status_t call_until_failure(const struct rank *self) {
    weft_status_t status = WEFT_OK;
    for (uint64_t i = 0; status == WEFT_OK; i++)
        status = try_call(self->comm, random_call(i % COLLECTIVES, i % 3 ? 400 * KIB : 8, self->nranks, i));
    return status;
}

static void expect_broken(struct rank *self, weft_status_t status, const char *words) {
    EXPECT_ERROR(weft_comm_check(self->comm), status, words);
    EXPECT_ERROR(weft_barrier(self->comm, NULL), status, words);
    EXPECT_ERROR(weft_send("", 1, WEFT_INT8, 0, self->comm, NULL), status, words);
}

static void a_killed_rank_is_named(struct rank *self) {
    meet(self);
    if (self->rank == 2) die_after(self, 60000);
    EXPECT_ERROR(call_until_failure(self), WEFT_PEER_FAILED, "rank 2 (host");
    expect_broken(self, WEFT_PEER_FAILED, "rank 2 (host");
}

/* Rank 0 made the id and the segment. */
static void the_first_rank_dies_while_others_sleep(struct rank *self) {
    meet(self);
    if (self->rank == 0) {
        sleep_us(50000);
        die(self);
    }
    char byte;
    EXPECT_ERROR(self->rank % 2
                     ? weft_barrier(self->comm, NULL)
                     : weft_recv_tagged(&byte, 1, WEFT_INT8, WEFT_ANY_SOURCE, 0, NULL, self->comm, NULL),
                 WEFT_PEER_FAILED, "rank 0 (host");
}

/* The child outlives the others' wait, which ends well before WEFT_PEER_TIMEOUT could. */
static void a_forked_child_hides_no_death(struct rank *self) {
    pid_t child = self->rank == 1 ? fork() : -1;
    if (child == 0) {
        alarm(100);
        for (;;) pause();
    }
    share(self, 1, &child, sizeof child);
    if (self->rank == 1) die(self);
    weft_status_t status = weft_barrier(self->comm, NULL);
    EXPECT(child > 0 && kill(child, SIGKILL) == 0);
    EXPECT_ERROR(status, WEFT_PEER_FAILED, "died");
}

static void a_stopped_rank_is_named_and_learns_of_it(struct rank *self) {
    pid_t stopped = getpid();
    share(self, 1, &stopped, sizeof stopped);
    if (self->rank == 0) EXPECT(kill(stopped, SIGSTOP) == 0);
    EXPECT_ERROR(call_until_failure(self), WEFT_PEER_FAILED, "WEFT_PEER_TIMEOUT");
    EXPECT_ERROR(weft_comm_check(self->comm), WEFT_PEER_FAILED, "rank 1 (host");
    if (self->rank != 0) return;
    leave(self);
    EXPECT(kill(stopped, SIGCONT) == 0);
}

static void a_rank_that_leaves_early_is_named(struct rank *self) {
    check_call(self->comm, plain_call(ALL_REDUCE, 1, 0));
    if (self->rank == 3) return;
    EXPECT_ERROR(try_call(self->comm, plain_call(ALL_REDUCE, 100000, 0)), WEFT_PEER_FAILED, "rank 3 (host");
    expect_broken(self, WEFT_PEER_FAILED, "has destroyed its communicator");
}

static void a_late_rank_times_out(struct rank *self) {
    check_call(self->comm, plain_call(ALL_REDUCE, 1, 0));
    if (self->rank == 0)
        EXPECT_ERROR(try_call(self->comm, plain_call(ALL_REDUCE, 5, 0)), WEFT_TIMED_OUT,
                     "all_reduce(count 5, int32, sum)");
    while (weft_comm_check(self->comm) == WEFT_OK) sleep_us(1000);
    expect_broken(self, WEFT_TIMED_OUT, "for rank 1 (host");
}

static void *abort_soon(void *comm) {
    sleep_us(40000);
    EXPECT_OK(weft_comm_abort(comm));
    EXPECT_OK(weft_comm_abort(comm));
    return NULL;
}

static void abort_ends_every_call(struct rank *self) {
    for (int busy = 0; busy < 2; busy++) {
        pthread_t thread;
        weft_request_t request;
        char byte;
        bool aborts = self->rank == 1;
        rejoin(self, NULL);
        EXPECT_OK(weft_group_start());
        EXPECT_OK(weft_recv(&byte, 1, WEFT_INT8, 0, self->comm, NULL));
        EXPECT_OK(weft_group_end_async(&request));
        meet(self);
        if (aborts) EXPECT(pthread_create(&thread, NULL, abort_soon, self->comm) == 0);
        if (busy) EXPECT_ERROR(call_until_failure(self), WEFT_ABORTED, "rank 1 (host");
        EXPECT_ERROR(weft_wait(request), WEFT_ABORTED, "rank 1 (host");
        expect_broken(self, WEFT_ABORTED, "aborted");
        if (aborts) pthread_join(thread, NULL);
    }
}

/* By rank 1, through the kernel. */
static bool root_is_readable(const struct rank *self) {
    char byte = 0;
    struct {
        pid_t pid;
        struct iovec place;
    } root = {getpid(), {&byte, 1}};
    share(self, 0, &root, sizeof root);
    bool is =
        self->rank == 1 && process_vm_readv(root.pid, &(struct iovec){&byte, 1}, 1, &root.place, 1, 0) == 1;
    share(self, 1, &is, sizeof is);
    return is;
}

/* Rank 1 is stopped within a broadcast. Rank 2's death fails the root, which then overwrites what it lent. */
static void no_success_from_a_buffer_taken_back(struct rank *self) {
    struct trial trial;
    weft_request_t request;
    pid_t reader = getpid();
    bool lends = root_is_readable(self);
    check_call(self->comm, plain_call(BROADCAST, 1, 0));
    share(self, 1, &reader, sizeof reader);
    trial_prepare(&trial, self->comm, plain_call(BROADCAST, 8000, 1), NULL);
    if (self->rank == 0) {
        sleep_us(100000);
        EXPECT(kill(reader, SIGSTOP) == 0);
        sleep_us(100000);
    }
    EXPECT_OK(weft_group_start());
    EXPECT_OK(trial_issue(&trial));
    EXPECT_OK(weft_group_end_async(&request));
    weft_status_t status = weft_wait(request);
    if (self->rank == 2) die(self);
    if (self->rank == 0) {
        buffer_scribble(&trial.input.buffer);
        buffer_scribble(&trial.output.buffer);
        EXPECT(kill(reader, SIGCONT) == 0);
        if (status == WEFT_OK) EXPECT(!lends);
    }
    meet(self);
    (status == WEFT_OK && self->rank != 0 ? trial_finish : trial_discard)(&trial);
}

static void mismatched_calls_are_shown(struct rank *self) {
    static const struct {
        struct call usual, odd;
        const char *words;
    } cases[] = {
        {{ALL_REDUCE, WEFT_INT32, .count = 8},
         {ALL_REDUCE, WEFT_INT32, .count = 9},
         "all_reduce(count 9, int32, sum)"},
        {{ALL_REDUCE, WEFT_INT32, .count = 8}, {ALL_REDUCE, WEFT_FLOAT32, .count = 8}, "float32"},
        {{ALL_REDUCE, WEFT_INT32, .count = MIB}, {ALL_REDUCE, WEFT_INT32, WEFT_MAX, .count = MIB}, "max"},
        {{ALL_REDUCE, WEFT_INT32, .count = 8}, {ALL_REDUCE, WEFT_INT32, .count = MIB}, "count 1048576"},
        {{ALL_REDUCE, WEFT_INT32, .count = 8}, {ALL_REDUCE, WEFT_INT32, .count = 0}, "count 0"},
        {{ALL_GATHER, WEFT_INT32, .count = 8}, {ALL_TO_ALL, WEFT_INT32, .count = 8}, "all_to_all("},
        {{BROADCAST, WEFT_INT32, .count = 8, .root = 1}, {BROADCAST, WEFT_INT32, .count = 8}, "root 0"},
    };
    for (size_t i = 0; i < LENGTH(cases); i++) {
        rejoin(self, NULL);
        meet(self);
        struct call call = self->rank == 1 ? cases[i].odd : cases[i].usual;
        weft_status_t status = try_call(self->comm, call);
        if (call.count == 0) status = weft_barrier(self->comm, NULL);
        EXPECT_ERROR(status, WEFT_MISMATCH, cases[i].words);
    }
}

static void uneven_lengths_are_compared(struct rank *self) {
    static const size_t pairs[][2] = {{3, 4}, {0, 1}, {MIB, 5}, {5, MIB}, {2 * MIB, 3 * MIB}};
    char *input = allocate(4 * MIB), *output = allocate(4 * MIB);
    for (size_t i = 0; i < LENGTH(pairs); i++) {
        char words[64];
        size_t given[2] = {0, self->rank == 0 ? pairs[i][0] : 0},
               wanted[2] = {self->rank == 1 ? pairs[i][1] : 0, 0};
        snprintf(words, sizeof words, "sends %zu elements to rank 1, which expects %zu", pairs[i][0],
                 pairs[i][1]);
        rejoin(self, NULL);
        meet(self);
        weft_status_t status =
            weft_all_to_all_v(input, given, NULL, output, wanted, NULL, WEFT_INT8, self->comm, NULL);
        if (self->rank == 0 && status == WEFT_OK) status = weft_barrier(self->comm, NULL);
        EXPECT_ERROR(status, WEFT_MISMATCH, words);
    }
    free(input);
    free(output);
}

static void a_failed_network_is_named(struct rank *self) {
    EXPECT_ERROR(call_until_failure(self), WEFT_PEER_FAILED, "the cable is cut");
}

static void a_failed_send_says_so(struct rank *self) {
    char byte = 0;
    EXPECT_ERROR(self->rank ? weft_recv(&byte, 1, WEFT_INT8, 0, self->comm, NULL)
                            : weft_send(&byte, 1, WEFT_INT8, 1, self->comm, NULL),
                 WEFT_PEER_FAILED, "the cable is cut");
}

/* The send ends after 400 ms. By the time of the death, it has waited for longer than the grace already. */
static void a_call_under_way_outlives_a_death(struct rank *self) {
    (self->rank ? receive_message : send_message)(self->comm, !self->rank, 0, 8, 0);
    if (self->rank == 0) return;
    sleep_us(380000);
    die(self);
}

/* Rank 1 has too few descriptors to take part, and then too few to come to the rendezvous. */
static void a_rank_that_cannot_split_says_so(struct rank *self) {
    for (int spare = 0; spare < 3; spare++) {
        weft_comm_t child;
        struct rlimit limit;
        rejoin(self, NULL);
        EXPECT_OK(weft_comm_split(self->comm, WEFT_SPLIT_NO_COLOR, 0, &child));
        EXPECT(getrlimit(RLIMIT_NOFILE, &limit) == 0);
        meet(self);
        int lowest_free = dup(STDERR_FILENO);
        close(lowest_free);
        if (self->rank == 1)
            EXPECT(setrlimit(RLIMIT_NOFILE,
                             &(struct rlimit){(rlim_t)(lowest_free + spare), limit.rlim_max}) == 0);
        EXPECT_ERROR(weft_comm_split(self->comm, 0, 0, &child), WEFT_SYSTEM_ERROR, "Too many open files");
        EXPECT(setrlimit(RLIMIT_NOFILE, &limit) == 0);
    }
}

static void *abort_now(void *comm) {
    EXPECT_OK(weft_comm_abort(comm));
    return NULL;
}

/* The sanitizers see it if the abort still uses the communicator. */
static void destroy_may_follow_an_abort_at_once(struct rank *self) {
    for (int i = 0; i < repeats(200); i++) {
        pthread_t thread;
        rejoin(self, NULL);
        EXPECT(pthread_create(&thread, NULL, abort_now, self->comm) == 0);
        while (weft_comm_check(self->comm) == WEFT_OK) continue;
        leave(self);
        pthread_join(thread, NULL);
    }
}

static void a_forked_child_cannot_disturb_its_parent(struct rank *self) {
    check_call(self->comm, plain_call(ALL_REDUCE, 5, 0));
    weft_op_t op;
    EXPECT_OK(weft_op_create_premul_sum(&op, "", WEFT_INT8, WEFT_SCALAR_IMMEDIATE, self->comm));
    pid_t child = fork();
    if (child == 0) {
        alarm(30);
        _exit(weft_barrier(self->comm, NULL) != WEFT_INVALID_USAGE ||
              weft_op_destroy(op, self->comm) != WEFT_INVALID_USAGE ||
              weft_op_create_premul_sum(&op, "", WEFT_INT8, WEFT_SCALAR_IMMEDIATE, self->comm) !=
                  WEFT_INVALID_USAGE ||
              weft_comm_set_timeout(self->comm, 1) != WEFT_INVALID_USAGE ||
              weft_comm_abort(self->comm) != WEFT_OK || weft_comm_destroy(self->comm) != WEFT_OK);
    }
    int status = -1;
    EXPECT(waitpid(child, &status, 0) == child && status == 0);
    check_collectives(self->comm, 100000, 0);
}

int main(int argc, char **argv) {
    static const struct job jobs[] = {
        JOB(a_killed_rank_is_named, "aaa"),
        JOB(a_killed_rank_is_named, "aabb"),
        LESSER_JOB(a_killed_rank_is_named, "abc"),
        LESSER_JOB(a_killed_rank_is_named, "aaaaaaaaaa", .settings = "WEFT_ALGO=ring"),
        JOB(the_first_rank_dies_while_others_sleep, "aaabb"),
        JOB(a_forked_child_hides_no_death, "aa"),
        JOB(a_forked_child_cannot_disturb_its_parent, "aab"),
        JOB(a_failed_send_says_so, "ab", .unruly = true, .settings = "UNRULY_WRITES=0"),
        JOB(a_call_under_way_outlives_a_death, "ab", .unruly = true, .settings = "UNRULY_DELAY_MS=400"),
        JOB(a_rank_that_cannot_split_says_so, "aa"),
        JOB(destroy_may_follow_an_abort_at_once, "a"),
        LESSER_JOB(a_stopped_rank_is_named_and_learns_of_it, "aa", .settings = "WEFT_PEER_TIMEOUT=2"),
        JOB(a_stopped_rank_is_named_and_learns_of_it, "ab", .settings = "WEFT_PEER_TIMEOUT=2"),
        JOB(a_rank_that_leaves_early_is_named, "aaaaaaaa"),
        JOB(a_rank_that_leaves_early_is_named, "aabb"),
        JOB(a_late_rank_times_out, "aa", .settings = "WEFT_TIMEOUT=2"),
        JOB(abort_ends_every_call, "aaa", .threads = true),
        JOB(abort_ends_every_call, "aab"),
        JOB(no_success_from_a_buffer_taken_back, "aaa", .settings = "WEFT_SINGLE_COPY=on"),
        JOB(mismatched_calls_are_shown, "aa"),
        JOB(mismatched_calls_are_shown, "ab"),
        JOB(uneven_lengths_are_compared, "aa"),
        JOB(uneven_lengths_are_compared, "ab"),
        JOB(a_failed_network_is_named, "aab", .unruly = true, .settings = "UNRULY_WRITES=20"),
    };
    return run_jobs(jobs, LENGTH(jobs), argc, argv);
}
