/* Each allocation and system call that makes a communicator fails in turn. Every rank must then succeed, or
 * fail with a message and without waiting for WEFT_TIMEOUT, and must leak nothing. */
#include "support/job.h"
#include "support/memory.h"
#include "support/ports.h"
#include "sweep/calls.h"
#include "sweep/rounds.h"
#include "sweep/trap.h"

#include <stdio.h>
#include <stdlib.h>

/* ---- Starting ---- */

/* Before its first word to the root, a rank that fails is like one that was never started. */
static weft_status_t release_all_if_unheard(const struct rank *self, weft_status_t status) {
    for (int rank = 0; rank < self->nranks && status != WEFT_OK && !has_spoken; rank++) release(rank);
    return status;
}

static weft_status_t start_by_id(struct round *round) {
    const struct rank *self = round->self;
    weft_status_t status = self->rank == 0 ? weft_get_unique_id(&round->id) : WEFT_OK;
    bool has_id = status == WEFT_OK;
    share(self, 0, &has_id, sizeof has_id);
    if (!has_id) return status;
    share(self, 0, &round->id, sizeof round->id);
    status = weft_comm_init_rank_on(&round->made, self->nranks, round->id, self->rank, device_for(self));
    /* Rank 0 can always tell the others, since it serves the id. */
    return self->rank == 0 || !is_victim() ? status : release_all_if_unheard(self, status);
}

static void by_id(struct rank *self) {
    sweep(self, (struct scene){NULL, start_by_id});
}

static weft_status_t start_by_address(struct round *round) {
    weft_status_t status = weft_comm_init_from_env_on(&round->made, device_for(round->self));
    /* A rank that comes after rank 0 has given up cannot tell it from one that has yet to start. */
    for (int rank = 1; rank < round->self->nranks && round->self->rank == 0 && status != WEFT_OK; rank++)
        release(rank);
    return is_victim() ? release_all_if_unheard(round->self, status) : status;
}

static void by_address(struct rank *self) {
    configure_root(self, (struct ports){hold_ports(self, 1), 1}, NULL);
    sweep(self, (struct scene){NULL, start_by_address});
}

/* ---- From a parent ---- */

static bool is_last(const struct rank *self) {
    return self->rank == self->nranks - 1;
}

static void join_first(struct round *round, int nranks) {
    const struct rank *self = round->self;
    weft_unique_id_t id = share_id(self);
    if (self->rank < nranks)
        EXPECT_OK(weft_comm_init_rank_on(&round->parent, nranks, id, self->rank, device_for(self)));
}

static void join_all(struct round *round) {
    join_first(round, round->self->nranks);
}

static weft_status_t split_in_reverse(struct round *round) {
    return weft_comm_split(round->parent, 0, -round->self->rank, &round->made);
}

static void split(struct rank *self) {
    sweep(self, (struct scene){join_all, split_in_reverse});
}

/* The others wait for a rank for as long as it might try again, so one that gives up has to leave. */
static weft_status_t shrink_by_last(struct round *round) {
    int last = round->self->nranks - 1;
    if (is_last(round->self)) return WEFT_OK;
    weft_status_t status = weft_comm_shrink(round->parent, &last, 1, &round->made);
    if (status == WEFT_OK) return WEFT_OK;
    EXPECT_OK(weft_comm_destroy(round->parent));
    round->parent = NULL;
    return status;
}

static void shrink(struct rank *self) {
    sweep(self, (struct scene){join_all, shrink_by_last});
}

static void join_all_but_last(struct round *round) {
    join_first(round, round->self->nranks - 1);
    round->id = share_id(round->self);
}

static weft_status_t grow_by_last(struct round *round) {
    const struct rank *self = round->self;
    weft_status_t status =
        is_last(self)
            ? weft_comm_init_rank_on(&round->made, self->nranks, round->id, self->rank, device_for(self))
            : weft_comm_grow(round->parent, self->nranks, &round->id, WEFT_SAME_RANK, &round->made);
    if (status == WEFT_OK || !is_victim()) return status;
    if (is_last(self)) return release_all_if_unheard(self, status);
    /* An id that no old rank has come to is still good for another try, so the newcomer waits for that. */
    release(self->nranks - 1);
    return status;
}

static void grow(struct rank *self) {
    sweep(self, (struct scene){join_all_but_last, grow_by_last});
}

/* With no time-out for silence, a failure that only silence would show ends in WEFT_TIMED_OUT. */
#define SWEEP(function, layout, ...) \
    JOB(function, layout, "WEFT_PEER_TIMEOUT=0 WEFT_TIMEOUT=15", .unjoined = true, __VA_ARGS__)

int main(int argc, char **argv) {
    static const struct job jobs[] = {
        SWEEP(by_id, "aa", .long_only = false), SWEEP(by_address, "aa", .long_only = false),
        SWEEP(split, "aa", .long_only = false), SWEEP(shrink, "aaa", .long_only = false),
        SWEEP(grow, "aaa", .long_only = false), SWEEP(by_id, "ab", .long_only = false),
        SWEEP(by_id, "aab", .long_only = true), SWEEP(by_address, "aab", .long_only = true),
        SWEEP(split, "aab", .long_only = true), SWEEP(shrink, "aabb", .long_only = true),
        SWEEP(grow, "aab", .long_only = true),
    };
    trap_create();
    rounds_create();
    if (!divert_weft()) return EXIT_FAILURE;
    int status = run_jobs(jobs, LENGTH(jobs), argc, argv);
    printf("%d cases in all\n", count_cases());
    return status == EXIT_SUCCESS && count_cases() == 0 ? EXIT_FAILURE : status;
}
