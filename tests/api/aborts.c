/* An abort ends a wait at any stage, needs no peer, and leaves nothing behind. No wait here has a timeout. */
#include "api/trial.h"
#include "support/job.h"
#include "support/ports.h"
#include "support/stock.h"

#include <dlfcn.h>
#include <netdb.h>
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <string.h>
#include <unistd.h>

#define ENDLESS "WEFT_TIMEOUT=0 WEFT_PEER_TIMEOUT=0"

struct aborter {
    _Atomic(weft_comm_t) comm;
    bool aborts_all;
    int delay_us;
    pthread_t thread;
};

static void *abort_later(void *argument) {
    struct aborter *aborter = argument;
    weft_comm_t comm = NULL;
    while (!aborter->aborts_all && !(comm = aborter->comm)) sleep_us(100);
    sleep_us(aborter->delay_us);
    EXPECT_OK(aborter->aborts_all ? weft_abort_all() : weft_comm_abort(comm));
    return NULL;
}

static void start(struct aborter *aborter) {
    EXPECT(pthread_create(&aborter->thread, NULL, abort_later, aborter) == 0);
}

/* The third rank never comes. The delay lets the other two meet first, under a sanitizer too. */
static void a_start_is_aborted_for_all(struct rank *self) {
    struct stock stock = take_stock();
    for (int aborting = 0; aborting < 2; aborting++) {
        struct aborter aborter = {.delay_us = 1000000};
        weft_unique_id_t id = share_id(self);
        if (self->rank == aborting) start(&aborter);
        EXPECT_ERROR(weft_comm_init_rank((weft_comm_t *)&aborter.comm, 3, id, self->rank), WEFT_ABORTED,
                     aborting ? "rank 1 (host" : "rank 0 (host");
        if (self->rank == aborting) pthread_join(aborter.thread, NULL);
        EXPECT(!aborter.comm);
    }
    EXPECT(!find_leak(stock));
}

static void a_search_for_the_root_is_aborted(struct rank *self) {
    struct stock stock = take_stock();
    struct aborter aborter = {.delay_us = 50000};
    configure_root(self, (struct ports){hold_ports(self, 1), 1}, "WEFT_RANK=1 WEFT_WORLD_SIZE=2");
    start(&aborter);
    EXPECT_ERROR(weft_comm_init_from_env((weft_comm_t *)&aborter.comm), WEFT_ABORTED, "aborted");
    pthread_join(aborter.thread, NULL);
    stock.descriptors++;
    EXPECT(!find_leak(stock));
}

static atomic_bool resolver_may_answer;

/* A resolver that hangs, and knows no name. The library finds this before the C library's. */
/* NOLINTBEGIN(readability-inconsistent-*): the header's names are reserved */
__attribute__((visibility("default"))) int
getaddrinfo(const char *name, const char *service, const struct addrinfo *hints, struct addrinfo **found) {
    __typeof__(getaddrinfo) *real = NULL;
    *(void **)&real = dlsym(RTLD_NEXT, "getaddrinfo");
    if (!name || strcmp(name, "slow.invalid") != 0) return real(name, service, hints, found);
    while (!(hints->ai_flags & AI_NUMERICHOST) && !resolver_may_answer) sleep_us(1000);
    return EAI_NONAME;
}
/* NOLINTEND(readability-inconsistent-*) */

static void a_lookup_is_aborted(struct rank *self) {
    struct stock stock = take_stock();
    struct aborter aborter = {.delay_us = 50000};
    configure(self, "WEFT_ROOT=slow.invalid:1 WEFT_RANK=1 WEFT_WORLD_SIZE=2");
    start(&aborter);
    EXPECT_ERROR(weft_comm_init_from_env((weft_comm_t *)&aborter.comm), WEFT_ABORTED, "aborted");
    pthread_join(aborter.thread, NULL);
    resolver_may_answer = true;
    EXPECT(!find_leak(stock));
}

/* It lands anywhere from before the rendezvous to after the start. */
static void starts_are_aborted_at_random(struct rank *self) {
    rejoin(self, NULL);
    leave(self);
    struct stock stock = take_stock();
    uint64_t seed = 1;
    for (int i = 0; i < repeats(24); i++) {
        struct aborter aborter = {.delay_us = draw_below(&seed, 200 << i % 8)};
        bool aborts = self->rank == draw_below(&seed, (size_t)self->nranks);
        weft_unique_id_t id = share_id(self);
        describe("round %d", i);
        if (aborts) start(&aborter);
        weft_status_t status =
            weft_comm_init_rank((weft_comm_t *)&aborter.comm, self->nranks, id, self->rank);
        if (aborts && status != WEFT_OK)
            aborter.comm = (weft_comm_t)self; /* no communicator, so nothing happens */
        if (aborts) pthread_join(aborter.thread, NULL);
        self->comm = status == WEFT_OK ? aborter.comm : NULL;
        while (status == WEFT_OK) status = weft_barrier(self->comm, NULL);
        EXPECT(status == WEFT_ABORTED || status == WEFT_PEER_FAILED);
        leave(self);
    }
    EXPECT(!find_leak(stock));
}

enum stage { IN_CALL, IN_SPLIT, IN_SHRINK, IN_GROW, IN_DESTROY, STAGES };

static weft_status_t wait_in(struct rank *self, enum stage stage) {
    weft_comm_t next = NULL;
    weft_request_t request = NULL;
    weft_unique_id_t id;
    switch (stage) {
    case IN_CALL: return try_call(self->comm, plain_call(ALL_REDUCE, MIB, 0));
    case IN_SPLIT: return weft_comm_split(self->comm, 0, 0, &next);
    case IN_SHRINK: return weft_comm_shrink(self->comm, NULL, 0, &next);
    case IN_GROW: EXPECT_OK(weft_get_unique_id(&id)); return weft_comm_grow(self->comm, 3, &id, 0, &next);
    default:
        EXPECT_OK(weft_group_start());
        EXPECT_OK(weft_barrier(self->comm, NULL));
        EXPECT_OK(weft_group_end_async(&request));
        leave(self);
        return weft_wait(request);
    }
}

static void each_stage_is_aborted_while_the_peer_is_stopped(struct rank *self) {
    pid_t peer = getpid();
    share(self, 1, &peer, sizeof peer);
    rejoin(self, NULL);
    check_call(self->comm, plain_call(ALL_REDUCE, MIB, 0));
    leave(self);
    struct stock stock = take_stock();
    for (enum stage stage = 0; stage < STAGES; stage++) {
        rejoin(self, NULL);
        describe("stage %d", stage);
        meet(self);
        if (self->rank == 1) {
            raise(SIGSTOP);
            EXPECT_ERROR(await_failure(self), WEFT_ABORTED, "rank 0 (host");
            continue;
        }
        struct aborter aborter = {self->comm, .delay_us = 100000};
        await_stop(peer);
        start(&aborter);
        EXPECT_ERROR(wait_in(self, stage), WEFT_ABORTED, "aborted");
        pthread_join(aborter.thread, NULL);
        leave(self);
        EXPECT(!find_leak(stock));
        EXPECT(kill(peer, SIGCONT) == 0);
    }
}

static void a_grow_is_aborted_while_it_waits_for_newcomers(struct rank *self) {
    weft_unique_id_t id = share_id(self);
    weft_comm_t grown = NULL;
    struct aborter aborter = {self->comm, .delay_us = 100000};
    if (self->rank == 1) start(&aborter);
    EXPECT_ERROR(weft_comm_grow(self->comm, 3, &id, WEFT_SAME_RANK, &grown), WEFT_ABORTED, "rank 1 (host");
    if (self->rank == 1) pthread_join(aborter.thread, NULL);
}

/* Each rank waits in the communicator that the other does not. */
static void one_call_aborts_all(struct rank *self) {
    weft_comm_t comms[2] = {self->comm};
    struct aborter aborter = {.aborts_all = true, .delay_us = 50000};
    EXPECT_OK(weft_comm_split(self->comm, 0, 0, &comms[1]));
    meet(self);
    if (self->rank == 0) start(&aborter);
    EXPECT_ERROR(weft_barrier(comms[self->rank], NULL), WEFT_ABORTED, "rank 0 (host");
    if (self->rank == 0) pthread_join(aborter.thread, NULL);
    meet(self); /* or rank 1 might leave the second before its turn has come */
    EXPECT_OK(weft_comm_destroy(comms[1]));
}

static void an_abort_spares_other_communicators(struct rank *self) {
    weft_comm_t child = NULL;
    weft_request_t request = NULL;
    EXPECT_OK(weft_comm_split(self->comm, 0, 0, &child));
    if (self->rank == 0) {
        EXPECT_OK(weft_group_start());
        EXPECT_OK(weft_barrier(child, NULL));
        EXPECT_OK(weft_group_end_async(&request));
        EXPECT_OK(weft_comm_abort(self->comm));
        leave(self);
    }
    meet(self);
    EXPECT_OK(request ? weft_wait(request) : weft_barrier(child, NULL));
    EXPECT_OK(weft_comm_destroy(child));
}

int main(int argc, char **argv) {
    static const struct job jobs[] = {
        JOB(a_start_is_aborted_for_all, "aa", .unjoined = true, .settings = ENDLESS),
        JOB(a_search_for_the_root_is_aborted, "a", .unjoined = true, .settings = ENDLESS),
        JOB(a_lookup_is_aborted, "a", .unjoined = true, .settings = ENDLESS),
        JOB(starts_are_aborted_at_random, "aaa", .unjoined = true),
        JOB(starts_are_aborted_at_random, "aab", .unjoined = true),
        JOB(each_stage_is_aborted_while_the_peer_is_stopped, "aa", .unjoined = true, .settings = ENDLESS),
        JOB(each_stage_is_aborted_while_the_peer_is_stopped, "ab", .unjoined = true, .settings = ENDLESS),
        JOB(a_grow_is_aborted_while_it_waits_for_newcomers, "aa", .settings = ENDLESS),
        JOB(one_call_aborts_all, "aa", .settings = ENDLESS),
        JOB(an_abort_spares_other_communicators, "aa", .settings = ENDLESS),
    };
    return run_jobs(jobs, LENGTH(jobs), argc, argv);
}
