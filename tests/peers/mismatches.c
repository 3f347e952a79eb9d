/* One rank makes another call than the rest, in every way that a seed can think of. */
#include "api/trial.h"
#include "support/job.h"
#include "support/memory.h"

#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum difference { IN_COLLECTIVE, IN_COUNT, IN_SIZE, IN_TYPE, IN_OPERATOR, IN_ROOT, IN_ORDER, DIFFERENCES };

struct quarrel {
    struct call usual, odd;
    int odd_rank;
    bool swaps; /* each rank makes the other call next */
};

static bool has_root(const struct call *call) {
    return shapes[call->collective].root_input || shapes[call->collective].root_output;
}

/* Small and large calls take different algorithms, and different ways through a channel. */
static size_t draw_count(uint64_t *state, bool large) {
    if (large) return (on_gpu() ? 9000 : 20000) + (size_t)draw_below(state, on_gpu() ? 9000 : 200000);
    return draw_below(state, 6) == 0 ? 0 : 1 + (size_t)draw_below(state, 300);
}

/* One that can differ in this way. Uneven counts may come out the same from two limits. */
static enum collective draw_collective(uint64_t *state, enum difference difference) {
    for (;;) {
        struct call call = {(enum collective)draw_below(state, COLLECTIVES), .count = 0};
        const struct shape *shape = &shapes[call.collective];
        if (difference == IN_OPERATOR ? shape->reduces
            : difference == IN_ROOT   ? has_root(&call)
                                      : !shape->uneven || (difference != IN_COUNT && difference != IN_SIZE))
            return call.collective;
    }
}

static struct quarrel draw_quarrel(uint64_t seed, enum difference difference, int nranks) {
    uint64_t state = seed;
    bool large = draw_below(&state, 2);
    struct call usual = plain_call(draw_collective(&state, difference), 0, seed);
    usual.count = draw_count(&state, large);
    usual.root = draw_below(&state, (size_t)nranks);
    usual.in_place = draw_below(&state, 2) ? ALL_RANKS : NO_RANKS;
    struct call odd = usual;
    odd.seed = ~seed; /* so that the oracle knows its data from the others' */
    if (difference == IN_COLLECTIVE || difference == IN_ORDER)
        odd.collective = (usual.collective + 1 + draw_below(&state, COLLECTIVES - 1)) % COLLECTIVES;
    if (difference == IN_COUNT) odd.count++;
    if (difference == IN_SIZE) odd.count = draw_count(&state, !large);
    if (difference == IN_TYPE) odd.type = draw_below(&state, 2) ? WEFT_FLOAT32 : WEFT_INT64;
    if (difference == IN_OPERATOR) odd.op = WEFT_MAX;
    if (difference == IN_ROOT) odd.root = (usual.root + 1 + draw_below(&state, (size_t)nranks - 1)) % nranks;
    return (struct quarrel){usual, odd, draw_below(&state, (size_t)nranks), difference == IN_ORDER};
}

/* "called NAME(", and for an even call all of its arguments. */
static void expect_shown(const struct call *call) {
    const struct shape *shape = &shapes[call->collective];
    char text[128], op[16] = "", root[24] = "";
    if (shape->reduces) snprintf(op, sizeof op, ", %s", call->op == WEFT_MAX ? "max" : "sum");
    if (has_root(call)) snprintf(root, sizeof root, ", root %d", call->root);
    if (shape->uneven)
        snprintf(text, sizeof text, "called %s(", shape->name);
    else
        snprintf(text, sizeof text, "called %s(count %zu, %s%s%s)", shape->name, call->count,
                 type_name(call->type), op, root);
    if (!strstr(weft_last_error(), text)) FAIL("the message lacks \"%s\"", text);
}

static void expect_both_shown(weft_status_t status, const struct quarrel *quarrel) {
    char odd_rank[32];
    snprintf(odd_rank, sizeof odd_rank, "rank %d (host", quarrel->odd_rank);
    EXPECT_ERROR(status, WEFT_MISMATCH, odd_rank);
    expect_shown(&quarrel->usual);
    expect_shown(&quarrel->odd);
}

static weft_status_t try_barrier(const struct rank *self) {
    weft_status_t status = weft_barrier(self->comm, own_stream());
    wait_for_stream();
    return status == WEFT_OK && on_gpu() ? weft_comm_check(self->comm) : status;
}

/* try_call() holds a success to the oracle, and checks the guard bytes either way. */
static void quarrel_once(struct rank *self, const struct quarrel *quarrel) {
    bool is_odd = self->rank == quarrel->odd_rank;
    weft_status_t status = try_call(self->comm, is_odd ? quarrel->odd : quarrel->usual);
    if (status == WEFT_OK && quarrel->swaps)
        status = try_call(self->comm, is_odd ? quarrel->usual : quarrel->odd);
    expect_both_shown(status == WEFT_OK ? try_barrier(self) : status, quarrel);
    leave(self);
}

/* A quarrel in which nobody hears from the other side takes half a second. */
static void any_difference_is_shown(struct rank *self) {
    const char *chosen = getenv("TEST_SEED");
    uint64_t seed = chosen ? strtoull(chosen, NULL, 10) : 0;
    for (const char *node = self->job->layout; *node; node++) seed = derive(seed, (uint64_t)*node);
    int rounds = testing_long() ? 8 * DIFFERENCES : SANITIZED || on_gpu() ? 2 : 3;
    for (int round = 0; round < rounds; round++) {
        struct quarrel quarrel = draw_quarrel(derive(seed, (uint64_t)round),
                                              (seed % DIFFERENCES + round) % DIFFERENCES, self->nranks);
        rejoin(self, NULL);
        if (round % 2) check_call(self->comm, plain_call(ALL_REDUCE, 5, 0));
        meet(self);
        quarrel_once(self, &quarrel);
    }
}

/* No message of that call shows the difference. */
static void a_call_that_moves_nothing_is_compared(struct rank *self) {
    struct quarrel quarrel = {plain_call(ALL_REDUCE, 0, 0), plain_call(ALL_GATHER, 0, 0), .odd_rank = 1};
    quarrel_once(self, &quarrel);
}

/* Rank 0 has gone on for long by the time that rank 1 makes the call in question. */
static void a_rank_may_be_far_ahead(struct rank *self) {
    struct quarrel quarrel = {plain_call(BROADCAST, 7, 0), plain_call(BROADCAST, 8, 1), .odd_rank = 1};
    check_call(self->comm, plain_call(ALL_REDUCE, 5, 0));
    if (self->rank == 0) {
        check_call(self->comm, quarrel.usual);
        for (int i = 0; i < 500; i++) check_call(self->comm, plain_call(BROADCAST, 0, 0));
    }
    meet(self);
    expect_both_shown(self->rank == 0 ? try_barrier(self) : try_call(self->comm, quarrel.odd), &quarrel);
}

/* Rank 1 has made none of rank 0's recent calls, and never waits, so it asks nothing itself. */
static void the_receiver_may_be_far_ahead(struct rank *self) {
    struct quarrel quarrel = {plain_call(BROADCAST, 0, 0), plain_call(BROADCAST, 7, 0), .odd_rank = 1};
    quarrel.odd.root = 1;
    check_call(self->comm, plain_call(ALL_REDUCE, 5, 0));
    check_call(self->comm, self->rank == 1 ? quarrel.odd : quarrel.usual);
    if (self->rank == 0) {
        for (int i = 0; i < 500; i++) check_call(self->comm, quarrel.usual);
        expect_both_shown(try_call(self->comm, quarrel.odd), &quarrel);
    }
    meet(self);
}

static void all_ranks_may_be_far_ahead(struct rank *self) {
    struct quarrel quarrel = {plain_call(ALL_REDUCE, 0, 0), plain_call(ALL_GATHER, 0, 0), .odd_rank = 1};
    check_call(self->comm, self->rank == 1 ? quarrel.odd : quarrel.usual);
    for (int i = 0; i < 500; i++) check_call(self->comm, plain_call(BROADCAST, 0, 0));
    meet(self);
    expect_both_shown(try_barrier(self), &quarrel);
}

static void *wake_soon(void *pid) {
    sleep_us(400000);
    kill(*(pid_t *)pid, SIGCONT);
    return NULL;
}

/* Only rank 0 can tell rank 1 what its call was, and it is stopped for the moment. */
static void a_slow_peer_is_heard_out(struct rank *self) {
    struct quarrel quarrel = {plain_call(BROADCAST, 7, 0), plain_call(BROADCAST, 8, 1), .odd_rank = 1};
    pid_t sender = getpid();
    share(self, 0, &sender, sizeof sender);
    check_call(self->comm, plain_call(ALL_REDUCE, 5, 0));
    if (self->rank == 0) check_call(self->comm, quarrel.usual), raise(SIGSTOP);
    if (self->rank == 1) {
        pthread_t waker;
        await_stop(sender);
        EXPECT(pthread_create(&waker, NULL, wake_soon, &sender) == 0);
        expect_both_shown(try_call(self->comm, quarrel.odd), &quarrel);
        pthread_join(waker, NULL);
    }
    meet(self);
}

int main(int argc, char **argv) {
    const struct job jobs[] = {
        JOB(any_difference_is_shown, "aa", .unjoined = true),
        JOB(any_difference_is_shown, "aaaaa", .unjoined = true, .long_only = on_gpu()),
        JOB(any_difference_is_shown, "aabc", .unjoined = true),
        JOB(any_difference_is_shown, "aaaabbbb", .unjoined = true, .long_only = SANITIZED || on_gpu()),
        JOB(any_difference_is_shown, "ab", .unjoined = true, .long_only = true),
        JOB(any_difference_is_shown, "aaa", .unjoined = true, .long_only = true),
        JOB(any_difference_is_shown, "abcabc", .unjoined = true, .long_only = true),
        JOB(any_difference_is_shown, "aaaaaaa", .unjoined = true, .long_only = true),
        JOB(any_difference_is_shown, "aaaaaaaa", .unjoined = true, .long_only = true),
        JOB(a_call_that_moves_nothing_is_compared, "aaa"),
        JOB(a_rank_may_be_far_ahead, "aa", .long_only = on_gpu()),
        JOB(the_receiver_may_be_far_ahead, "aa", .long_only = on_gpu()),
        JOB(the_receiver_may_be_far_ahead, "ab", .long_only = on_gpu()),
        JOB(all_ranks_may_be_far_ahead, "aaa", .long_only = on_gpu()),
        JOB(a_slow_peer_is_heard_out, "aa", .long_only = true),
    };
    return run_jobs(jobs, LENGTH(jobs), argc, argv);
}
