/* Shrinking and growing, on the host and on GPUs. */
#include "api/trial.h"
#include "support/job.h"
#include "support/memory.h"
#include "support/ports.h"
#include "support/stock.h"

#include <signal.h>
#include <string.h>
#include <sys/resource.h>
#include <unistd.h>

static weft_status_t reduce_until_failure(const struct rank *self) {
    weft_status_t status = WEFT_OK;
    for (uint64_t i = 0; status == WEFT_OK; i++)
        status = try_call(self->comm, plain_call(ALL_REDUCE, i % 2 ? 30000 : 3, i));
    return status;
}

/* `origins` has a digit for each rank of `next`, or a dash for a newcomer. */
static void move_on(struct rank *self, weft_comm_t next, const char *origins) {
    int nranks = 0, rank = 0, old_rank = -1, origin = 0;
    EXPECT_OK(weft_comm_count(next, &nranks));
    EXPECT(nranks == (int)strlen(origins));
    for (int i = 0; i < nranks; i++) {
        EXPECT_OK(weft_comm_parent_rank(next, i, &origin));
        EXPECT(origin == (origins[i] == '-' ? -1 : origins[i] - '0'));
    }
    EXPECT_OK(weft_comm_rank(next, &rank));
    EXPECT_OK(weft_comm_rank(self->comm, &old_rank));
    EXPECT(origins[rank] - '0' == old_rank);
    leave(self);
    self->comm = next;
    check_call(next, plain_call(ALL_REDUCE, 20000, 5));
    check_call(next, plain_call(ALL_TO_ALL, 3, 6));
}

static void shrink_to(struct rank *self, const char *origins) {
    weft_comm_t shrunk = NULL;
    EXPECT_OK(weft_comm_shrink(self->comm, NULL, 0, &shrunk));
    move_on(self, shrunk, origins);
}

/* The last one alone is no majority, but has seen the other exit. */
static void the_first_dies_again_and_again(struct rank *self) {
    for (int dead = 0; dead < self->nranks - 1; dead++) {
        char origins[] = "123456789";
        meet(self);
        if (self->rank == dead) die_after(self, 5000);
        EXPECT_ERROR(reduce_until_failure(self), WEFT_PEER_FAILED, "rank 0 (host");
        origins[self->nranks - 1 - dead] = '\0';
        shrink_to(self, origins);
    }
}

static void most_die_at_once(struct rank *self) {
    meet(self);
    if (self->rank != 2 && self->rank != 5) die(self);
    EXPECT_ERROR(reduce_until_failure(self), WEFT_PEER_FAILED, "died");
    shrink_to(self, "25");
}

/* The coordinator dies with the others' offers in hand, while it waits for the last rank's. */
static void the_coordinator_dies_meanwhile(struct rank *self) {
    meet(self);
    if (self->rank == 2) die(self);
    EXPECT_ERROR(reduce_until_failure(self), WEFT_PEER_FAILED, "rank 2 (host");
    meet(self);
    if (self->rank == 0) die_after(self, 50000);
    if (self->rank == 4) sleep_us(400000);
    shrink_to(self, "134");
}

/* Rank 1 is stopped with its offer made, so it is in the verdict, and dies before it can set anything up. */
static void a_chosen_rank_dies(struct rank *self) {
    pid_t victim = getpid();
    share(self, 1, &victim, sizeof victim);
    if (self->rank == 1) die_after(self, 700000);
    if (self->rank == 0) {
        sleep_us(200000);
        EXPECT(kill(victim, SIGSTOP) == 0);
        await_stop(victim);
    }
    shrink_to(self, self->nranks == 2 ? "0" : "023");
}

static void all_carry_on_after_an_abort(struct rank *self) {
    weft_comm_t shrunk = NULL, again = NULL;
    meet(self);
    if (self->rank == 1) EXPECT_OK(weft_comm_abort(self->comm));
    EXPECT_ERROR(reduce_until_failure(self), WEFT_ABORTED, "rank 1 (host");
    EXPECT_OK(weft_comm_shrink(self->comm, NULL, 0, &shrunk));
    EXPECT_ERROR(weft_comm_shrink(self->comm, NULL, 0, &again), WEFT_INVALID_USAGE, "already");
    move_on(self, shrunk, "012");
}

/* Rank 0 is stopped in the middle of a call, and wakes when the others have moved on. Its buffers have
 * guards. */
static void a_stopped_rank_is_dropped(struct rank *self) {
    pid_t stopped = getpid();
    share(self, 0, &stopped, sizeof stopped);
    if (self->rank == 1) sleep_us(20000), EXPECT(kill(stopped, SIGSTOP) == 0);
    weft_status_t status = reduce_until_failure(self);
    if (self->rank == 0) {
        weft_comm_t shrunk = NULL;
        EXPECT(status == WEFT_DROPPED || status == WEFT_PEER_FAILED);
        EXPECT_ERROR(status, status, "dropped");
        EXPECT_ERROR(weft_comm_shrink(self->comm, NULL, 0, &shrunk), WEFT_DROPPED, "carry on without it");
    } else {
        EXPECT_ERROR(status, WEFT_PEER_FAILED, "rank 0 (host");
        shrink_to(self, "12");
        if (self->rank == 1) EXPECT(kill(stopped, SIGCONT) == 0);
        check_call(self->comm, plain_call(ALL_REDUCE, 30000, 9));
        leave(self);
    }
    meet(self);
}

static void half_is_no_majority(struct rank *self) {
    weft_comm_t shrunk = NULL;
    pid_t stopped = getpid();
    share(self, 1, &stopped, sizeof stopped);
    if (self->rank == 1) {
        raise(SIGSTOP);
        EXPECT_ERROR(weft_comm_shrink(self->comm, NULL, 0, &shrunk), WEFT_DROPPED, "carry on without it");
        return;
    }
    EXPECT_ERROR(weft_comm_shrink(self->comm, NULL, 0, &shrunk), WEFT_NO_MAJORITY, "such as rank 1 (host");
    EXPECT_OK(weft_comm_shrink(self->comm, (int[]){1}, 1, &shrunk));
    move_on(self, shrunk, "0");
    EXPECT(kill(stopped, SIGCONT) == 0);
}

static void a_rank_that_wakes_in_time_stays(struct rank *self) {
    weft_comm_t shrunk = NULL;
    pid_t stopped = getpid();
    share(self, 0, &stopped, sizeof stopped);
    if (self->rank == 0) raise(SIGSTOP);
    if (self->rank == 1) {
        EXPECT_ERROR(weft_comm_shrink(self->comm, NULL, 0, &shrunk), WEFT_NO_MAJORITY, "try again later");
        EXPECT(kill(stopped, SIGCONT) == 0);
    }
    meet(self);
    sleep_us(100000);
    shrink_to(self, "01");
}

static void listed_ranks_are_left_out(struct rank *self) {
    weft_comm_t shrunk = NULL;
    if (self->rank == 0 || self->rank == 3) {
        EXPECT_ERROR(try_call(self->comm, plain_call(ALL_REDUCE, 3, 0)), WEFT_DROPPED, "2 of the 4 ranks");
        return;
    }
    EXPECT_ERROR(weft_comm_shrink(self->comm, &self->rank, 1, &shrunk), WEFT_INVALID_ARGUMENT,
                 "excludes itself");
    EXPECT_ERROR(weft_comm_shrink(self->comm, (int[]){4}, 1, &shrunk), WEFT_INVALID_ARGUMENT, "not 0 to 3");
    EXPECT_ERROR(weft_comm_shrink(self->comm, NULL, 1, &shrunk), WEFT_INVALID_ARGUMENT, "NULL");
    EXPECT_OK(self->rank == 1 ? weft_comm_shrink(self->comm, (int[]){0, 3}, 2, &shrunk)
                              : weft_comm_shrink(self->comm, (int[]){3, 0, 3}, 3, &shrunk));
    EXPECT(weft_comm_check(self->comm) != WEFT_OK);
    move_on(self, shrunk, "12");
}

/* Ranks 1 and 2 even have different coordinators. */
static void lists_must_agree(struct rank *self) {
    weft_comm_t shrunk = NULL;
    if (self->rank == 3) sleep_us(100000);
    EXPECT_ERROR(weft_comm_shrink(self->comm, (int[]){0}, self->rank == 1, &shrunk), WEFT_MISMATCH,
                 "different ranks to exclude");
    meet(self);
    shrink_to(self, "0123");
}

/* Each tries again at once. One that comes late may find the others at their second try. */
static void a_refusal_ends_only_its_own_attempt(struct rank *self) {
    for (int round = 0; round < repeats(12); round++) {
        weft_comm_t shrunk = NULL;
        meet(self);
        if (weft_comm_shrink(self->comm, (int[]){7}, self->rank == 1, &shrunk) == WEFT_MISMATCH)
            EXPECT_OK(weft_comm_shrink(self->comm, NULL, 0, &shrunk));
        EXPECT(shrunk);
        leave(self);
        self->comm = shrunk;
    }
}

static void a_shrink_ends_the_calls_that_wait_for_it(struct rank *self) {
    if (self->rank != 1) EXPECT_ERROR(reduce_until_failure(self), WEFT_ABORTED, "is shrinking");
    shrink_to(self, "012");
}

static void a_rank_that_never_shrinks_is_named(struct rank *self) {
    weft_comm_t shrunk = NULL;
    if (self->rank != 2)
        EXPECT_ERROR(weft_comm_shrink(self->comm, NULL, 0, &shrunk), WEFT_TIMED_OUT, "rank 2 (host");
    meet(self);
}

/* The new coordinator's soft limit has room for its next communicator's sockets only if no rank dials it. */
static void the_coordinator_makes_room_for_all(struct rank *self) {
    struct rlimit limit;
    EXPECT(getrlimit(RLIMIT_NOFILE, &limit) == 0);
    meet(self);
    limit.rlim_cur = (rlim_t)take_stock().descriptors + 3;
    if (self->rank == 1) EXPECT(setrlimit(RLIMIT_NOFILE, &limit) == 0);
    meet(self);
    if (self->rank == 0) die(self);
    await_failure(self);
    weft_comm_t shrunk = NULL;
    EXPECT_OK(weft_comm_shrink(self->comm, NULL, 0, &shrunk));
    EXPECT_OK(weft_comm_destroy(shrunk));
}

static void a_rank_at_its_limit_makes_room_to_shrink(struct rank *self) {
    struct rlimit limit;
    weft_comm_t shrunk = NULL;
    int lowest_free = dup(STDERR_FILENO);
    EXPECT(close(lowest_free) == 0 && getrlimit(RLIMIT_NOFILE, &limit) == 0);
    EXPECT(setrlimit(RLIMIT_NOFILE, &(struct rlimit){(rlim_t)lowest_free, limit.rlim_max}) == 0);
    EXPECT_OK(weft_comm_shrink(self->comm, NULL, 0, &shrunk));
    EXPECT_OK(weft_comm_destroy(shrunk));
}

/* WEFT_TIMEOUT is too short for trying each of the others as the coordinator in turn. */
static void a_lone_rank_soon_knows_that_it_is_outvoted(struct rank *self) {
    pid_t pids[MAX_RANKS] = {0};
    weft_comm_t shrunk = NULL;
    for (int rank = 0; rank < self->nranks; rank++)
        pids[rank] = getpid(), share(self, rank, &pids[rank], sizeof *pids);
    if (self->rank < self->nranks - 1) {
        raise(SIGSTOP);
        return;
    }
    for (int rank = 0; rank < self->rank; rank++) await_stop(pids[rank]);
    EXPECT_ERROR(weft_comm_shrink(self->comm, NULL, 0, &shrunk), WEFT_NO_MAJORITY, "1 left here");
    for (int rank = 0; rank < self->rank; rank++) EXPECT(kill(pids[rank], SIGCONT) == 0);
}

/* ---- Growing ---- */

static void come_as(struct rank *self, weft_unique_id_t id, int nranks, int rank) {
    EXPECT_OK(weft_comm_init_rank_on(&self->comm, nranks, id, rank, device_for(self)));
    check_call(self->comm, plain_call(ALL_REDUCE, 20000, 5));
    check_call(self->comm, plain_call(ALL_TO_ALL, 3, 6));
}

/* The job's rank 3 is a spare, which takes the place of its rank 1. */
static void a_replacement_takes_the_empty_place(struct rank *self) {
    weft_unique_id_t first = share_id(self), second = share_id(self);
    weft_comm_t grown = NULL;
    if (self->rank == 3) {
        come_as(self, second, 3, 1);
        return;
    }
    come_as(self, first, 3, self->rank);
    if (self->rank == 1) sleep_us(100000), die(self);
    EXPECT_ERROR(reduce_until_failure(self), WEFT_PEER_FAILED, "rank 1 (host");
    shrink_to(self, "02");
    EXPECT_OK(weft_comm_grow(self->comm, 3, self->rank == 0 ? &second : NULL, self->rank, &grown));
    move_on(self, grown, "0-1");
}

static void a_failed_grow_leaves_the_parent_working(struct rank *self) {
    weft_unique_id_t id = share_id(self);
    weft_comm_t grown = NULL;
    EXPECT_ERROR(weft_comm_grow(self->comm, 1, &id, 0, &grown), WEFT_INVALID_ARGUMENT, "the rank count is 1");
    EXPECT_ERROR(weft_comm_grow(self->comm, 3, &id, 2, &grown), WEFT_INVALID_ARGUMENT,
                 "both ask to be rank 2");
    EXPECT_ERROR(weft_comm_grow(self->comm, 3, &id, 3 * self->rank, &grown), WEFT_INVALID_ARGUMENT,
                 "asks to be 3");
    EXPECT_ERROR(weft_comm_grow(self->comm, 3 + self->rank, &id, WEFT_SAME_RANK, &grown),
                 WEFT_INVALID_ARGUMENT, "rank 1 for 4");
    EXPECT_ERROR(weft_comm_grow(self->comm, 4, &id, WEFT_SAME_RANK, &grown), WEFT_TIMED_OUT,
                 "ranks 2-3 (2 of 4) have not arrived");
    EXPECT(!grown);
    check_call(self->comm, plain_call(ALL_REDUCE, 3, 0));
}

static void a_death_ends_a_grow(struct rank *self) {
    weft_unique_id_t id = share_id(self);
    weft_comm_t grown = NULL;
    if (self->rank == 1) die_after(self, 100000);
    EXPECT_ERROR(weft_comm_grow(self->comm, 4, &id, WEFT_SAME_RANK, &grown), WEFT_PEER_FAILED,
                 "rank 1 (host");
    shrink_to(self, "02");
}

/* The newcomer would be the root. */
static void a_death_ends_a_grow_that_has_no_root_yet(struct rank *self) {
    weft_unique_id_t id;
    weft_comm_t grown = NULL;
    configure_root(self, (struct ports){hold_ports(self, 1), 1}, NULL);
    EXPECT_OK(weft_get_unique_id(&id));
    if (self->rank == 1) die_after(self, 100000);
    EXPECT_ERROR(weft_comm_grow(self->comm, 3, &id, self->rank + 1, &grown), WEFT_PEER_FAILED,
                 "rank 1 (host");
}

int main(int argc, char **argv) {
    static const struct job jobs[] = {
        LESSER_JOB(the_first_dies_again_and_again, "aaaa"),
        JOB(the_first_dies_again_and_again, "abb"),
        LESSER_JOB(most_die_at_once, "aaaaaa"),
        JOB(the_coordinator_dies_meanwhile, "aaaaa"),
        JOB(a_chosen_rank_dies, "aa"),
        JOB(a_chosen_rank_dies, "aabb"),
        JOB(all_carry_on_after_an_abort, "aaa", .threads = true),
        JOB(a_stopped_rank_is_dropped, "aaa", .settings = "WEFT_PEER_TIMEOUT=1.5 WEFT_SINGLE_COPY=on"),
        LESSER_JOB(a_stopped_rank_is_dropped, "abc", .settings = "WEFT_PEER_TIMEOUT=1.5"),
        JOB(half_is_no_majority, "aa", .settings = "WEFT_PEER_TIMEOUT=1"),
        JOB(a_rank_that_wakes_in_time_stays, "aa", .settings = "WEFT_PEER_TIMEOUT=1"),
        JOB(listed_ranks_are_left_out, "aaaa"),
        JOB(lists_must_agree, "aaaa"),
        LESSER_JOB(a_refusal_ends_only_its_own_attempt, "aaaaaaaa"),
        JOB(a_shrink_ends_the_calls_that_wait_for_it, "aaa"),
        JOB(a_rank_that_never_shrinks_is_named, "aaa", .settings = "WEFT_TIMEOUT=2"),
        JOB(the_coordinator_makes_room_for_all, "aaaaaaaaaaaaaaaa", .settings = "WEFT_TIMEOUT=20"),
        JOB(a_rank_at_its_limit_makes_room_to_shrink, "a"),
        LESSER_JOB(a_lone_rank_soon_knows_that_it_is_outvoted, "aaaaaaaaaaaaaaaa",
                   .settings = "WEFT_PEER_TIMEOUT=1.5 WEFT_TIMEOUT=8"),
        JOB(a_replacement_takes_the_empty_place, "aaab", .unjoined = true),
        JOB(a_failed_grow_leaves_the_parent_working, "aa", .settings = "WEFT_TIMEOUT=2"),
        JOB(a_death_ends_a_grow, "aaa"),
        JOB(a_death_ends_a_grow_that_has_no_root_yet, "aa", .settings = "WEFT_TIMEOUT=10"),
    };
    return run_jobs(jobs, LENGTH(jobs), argc, argv);
}
