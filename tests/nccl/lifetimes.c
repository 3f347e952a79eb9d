/* How NCCL's communicators start, change and end, on the host. Where a call must not block, the ranks that it
 * would wait for come only after it has returned. */
#include "checks.h"
#include "support/ports.h"
#include "support/stock.h"

#include <pthread.h>
#include <stdio.h>

/* So that only an abort can end a wait. */
#define ENDLESS "WEFT_DEVICE=host WEFT_TIMEOUT=0"

/* Each rank gives a bit of its own, so the sum names the members. */
static int members_of(ncclComm_t comm, const struct rank *self) {
    int bits = 1 << self->rank;
    SUCCEEDS(ncclAllReduce(&bits, &bits, 1, WEFT_INT32, WEFT_SUM, comm, NULL));
    return bits;
}

static int rank_in(ncclComm_t comm) {
    int rank = -1;
    SUCCEEDS(ncclCommUserRank(comm, &rank));
    return rank;
}

static ncclResult_t try_sum(ncclComm_t comm) {
    return ncclAllReduce(&(int){1}, &(int){0}, 1, WEFT_INT32, WEFT_SUM, comm, NULL);
}

static ncclComm_t join_nonblocking(const struct rank *self) {
    ncclComm_t comm;
    GIVES(ncclCommInitRankConfig(&comm, self->nranks, id_from(self, 0), self->rank, NONBLOCKING),
          ncclInProgress);
    SUCCEEDS(outcome_of(comm));
    return comm;
}

/* ---- Starting ---- */

static void a_nonblocking_init_returns_at_once(struct rank *self) {
    ncclUniqueId id = id_from(self, 0);
    ncclComm_t comm;
    if (self->rank == 1) meet(self);
    GIVES(ncclCommInitRankConfig(&comm, 2, id, self->rank, NONBLOCKING), ncclInProgress);
    if (self->rank == 0) {
        GIVES(state_of(comm), ncclInProgress);
        FAILS(try_sum(comm), ncclInvalidArgument, "still in progress");
        meet(self);
    }
    SUCCEEDS(outcome_of(comm));
    EXPECT(members_of(comm, self) == 3);
    GIVES(ncclCommFinalize(comm), ncclInProgress);
    SUCCEEDS(outcome_of(comm));
    FAILS(try_sum(comm), ncclInvalidUsage, "finalized");
    SUCCEEDS(ncclCommDestroy(comm));
}

static void *abort_it(void *comm) {
    SUCCEEDS(ncclCommAbort(comm));
    return NULL;
}

/* The other rank never comes. The first abort may find that the start has not got anywhere yet. */
static void a_nonblocking_init_is_aborted(struct rank *self) {
    struct stock stock = take_stock();
    for (int round = 0; round < 2; round++) {
        ncclComm_t comm;
        pthread_t thread;
        GIVES(ncclCommInitRankConfig(&comm, 2, id_from(self, 0), 0, NONBLOCKING), ncclInProgress);
        if (round == 0) {
            abort_it(comm);
            continue;
        }
        sleep_us(20000);
        EXPECT(pthread_create(&thread, NULL, abort_it, comm) == 0 && pthread_join(thread, NULL) == 0);
    }
    EXPECT(!find_leak(stock));
}

static void a_failed_init_keeps_its_handle(struct rank *self) {
    ncclComm_t comm;
    GIVES(ncclCommInitRankConfig(&comm, 2, id_from(self, 0), 0, NONBLOCKING), ncclInProgress);
    FAILS(outcome_of(comm), ncclInvalidUsage, "rank 0 joined twice");
    FAILS(try_sum(comm), ncclInvalidUsage, "rank 0 joined twice");
    SUCCEEDS(ncclCommAbort(comm));
}

static void the_environment_decides_on_blocking(struct rank *self) {
    ncclComm_t comm;
    configure(self, "NCCL_COMM_BLOCKING=1");
    SUCCEEDS(ncclCommInitRankConfig(&comm, 1, id_from(self, 0), 0, NONBLOCKING));
    SUCCEEDS(ncclCommDestroy(comm));
    configure(self, "NCCL_COMM_BLOCKING=0");
    GIVES(ncclCommInitRank(&comm, 1, id_from(self, 0), 0), ncclInProgress);
    SUCCEEDS(ncclCommDestroy(comm));
}

static void a_scalable_init_leaves_no_listener(struct rank *self) {
    struct stock stock = take_stock();
    ncclUniqueId ids[2];
    ncclComm_t comm;
    for (int i = 0; i < 2; i++) ids[i] = id_from(self, 2 * i);
    SUCCEEDS(ncclCommInitRankScalable(&comm, 3, self->rank, 2, ids, NULL));
    EXPECT(members_of(comm, self) == 7 && rank_in(comm) == self->rank);
    SUCCEEDS(ncclCommDestroy(comm));
    EXPECT(!find_leak(stock));
}

/* At WEFT_ROOT, as under `weft run`, the two would meet at one port. */
static void only_nccls_variable_fixes_the_address(struct rank *self) {
    ncclComm_t comms[2];
    ncclUniqueId id;
    char setting[64];
    int port = hold_ports(self, 1);
    snprintf(setting, sizeof setting, "WEFT_ROOT=127.0.0.1:%d", port);
    configure(self, setting);
    SUCCEEDS(ncclGroupStart());
    for (int i = 0; i < 2; i++) SUCCEEDS(ncclCommInitRank(&comms[i], 2, id_from(self, i), self->rank ^ i));
    SUCCEEDS(ncclGroupEnd());
    for (int i = 0; i < 2; i++)
        EXPECT(members_of(comms[i], self) == 3 && ncclCommDestroy(comms[i]) == ncclSuccess);

    snprintf(setting, sizeof setting, "NCCL_COMM_ID=127.0.0.1:%d", port);
    configure(self, setting);
    SUCCEEDS(ncclGetUniqueId(&id));
    SUCCEEDS(ncclCommInitRank(comms, 2, id, self->rank));
    EXPECT(members_of(*comms, self) == 3);
    SUCCEEDS(ncclCommDestroy(*comms));
}

/* ---- Split, shrink and grow ---- */

static void a_nonblocking_split_shows_in_the_parent(struct rank *self) {
    ncclComm_t parent = join_nonblocking(self), child;
    if (self->rank == 2) meet(self);
    GIVES(ncclCommSplit(parent, self->rank == 1 ? NCCL_SPLIT_NOCOLOR : 5, -self->rank, &child, NULL),
          ncclInProgress);
    if (self->rank != 2) {
        GIVES(state_of(parent), ncclInProgress);
        FAILS(try_sum(parent), ncclInvalidArgument, "still in progress");
        meet(self);
    }
    SUCCEEDS(outcome_of(parent));
    EXPECT(self->rank == 1 ? !child : members_of(child, self) == 5 && rank_in(child) == (self->rank == 0));
    EXPECT(members_of(parent, self) == 7);
    if (child) GIVES(ncclCommFinalize(child), ncclInProgress);
    SUCCEEDS(ncclCommDestroy(child));
    SUCCEEDS(ncclCommDestroy(parent));
}

/* Rank 1 never makes the calls. Either handle will do for the abort. */
static void a_split_and_a_shrink_are_aborted(struct rank *self) {
    for (int round = 0; round < 4; round++) {
        ncclComm_t comms[2] = {join_nonblocking(self)};
        describe("round %d", round);
        meet(self);
        if (self->rank == 0) {
            GIVES(round < 2 ? ncclCommSplit(comms[0], 0, 0, &comms[1], NULL)
                            : ncclCommShrink(comms[0], NULL, 0, &comms[1], NULL, NCCL_SHRINK_DEFAULT),
                  ncclInProgress);
            SUCCEEDS(ncclCommAbort(comms[round % 2]));
            GIVES(outcome_of(comms[!(round % 2)]), round == 3 ? ncclSuccess : ncclRemoteError);
            SUCCEEDS(ncclCommAbort(comms[!(round % 2)]));
        }
        meet(self);
        if (self->rank == 1) SUCCEEDS(ncclCommDestroy(comms[0]));
    }
}

static ncclComm_t shrink(ncclComm_t parent, int *excluded, int count, int flags) {
    ncclComm_t child;
    SUCCEEDS(ncclCommShrink(parent, excluded, count, &child, NULL, flags));
    SUCCEEDS(state_of(parent));
    return child;
}

static void a_shrink_leaves_the_parent_usable(struct rank *self) {
    ncclComm_t parent = join(self);
    for (int round = 0; round < 3; round++) {
        int excluded = round < 2 ? 0 : 3;
        ncclComm_t child = self->rank == excluded ? NULL : shrink(parent, &excluded, 1, NCCL_SHRINK_DEFAULT);
        EXPECT(members_of(parent, self) == 31);
        if (!child) continue;
        EXPECT(members_of(child, self) == 31 - (1 << excluded));
        EXPECT(rank_in(child) == self->rank - (self->rank > excluded));
        SUCCEEDS(ncclCommDestroy(child));
    }
    SUCCEEDS(ncclCommDestroy(parent));
}

static void an_excluded_rank_may_abort(struct rank *self) {
    ncclComm_t parent = join(self);
    meet(self);
    if (self->rank != 1) {
        GIVES(state_after(parent, ncclSuccess), ncclRemoteError);
        ncclComm_t child = shrink(parent, (int[]){1}, 1, NCCL_SHRINK_DEFAULT);
        EXPECT(members_of(child, self) == 5);
        FAILS(try_sum(parent), ncclRemoteError, "rank 1");
        GIVES(state_of(parent), ncclRemoteError);
        SUCCEEDS(ncclCommDestroy(child));
    }
    SUCCEEDS(ncclCommAbort(parent));
}

/* The first list lacks one of the dead. */
static void a_shrink_goes_on_after_deaths(struct rank *self) {
    ncclComm_t parent = join(self), child;
    meet(self);
    if (self->rank == 0 || self->rank == 4) die(self);
    GIVES(state_after(parent, ncclSuccess), ncclRemoteError);
    FAILS(ncclCommShrink(parent, (int[]){0}, 1, &child, NULL, NCCL_SHRINK_ABORT), ncclRemoteError,
          "rank 4 (host");
    EXPECT(!child);
    child = shrink(parent, (int[]){4, 0}, 2, NCCL_SHRINK_ABORT);
    FAILS(try_sum(parent), ncclInvalidUsage, "revoked");
    SUCCEEDS(ncclCommDestroy(parent));
    EXPECT(members_of(child, self) == 14 && rank_in(child) == self->rank - 1);
    SUCCEEDS(ncclCommDestroy(child));
}

/* The members' rank 1 makes the id, and gives it again only in the first round. */
static void a_grow_takes_any_members_id(struct rank *self) {
    ncclUniqueId id = id_from(self, 0);
    ncclComm_t parent = NULL, grown;
    if (self->rank < 2) SUCCEEDS(ncclCommInitRank(&parent, 2, id, self->rank));
    for (int round = 0; round < 2; round++) {
        if (self->rank == 1) SUCCEEDS(ncclCommGetUniqueId(parent, &id));
        share(self, 1, &id, sizeof id);
        bool gives_id = !parent || (self->rank == 1 && round == 0);
        GIVES(ncclCommGrow(parent, 3, gives_id ? &id : NULL, parent ? -1 : 2, &grown,
                           round ? NONBLOCKING : NULL),
              round ? ncclInProgress : ncclSuccess);
        SUCCEEDS(outcome_of(grown));
        EXPECT(members_of(grown, self) == 7 && rank_in(grown) == self->rank);
        SUCCEEDS(ncclCommDestroy(grown));
    }
    SUCCEEDS(ncclCommDestroy(parent));
}

/* The new communicator opens one socket at once, and more only when the members have conferred. */
static void an_aborted_grow_leaves_the_parent_usable(struct rank *self) {
    struct stock stock = take_stock();
    ncclComm_t parent = join(self), grown;
    ncclUniqueId id;
    SUCCEEDS(ncclCommGetUniqueId(parent, &id));
    int sockets = take_stock().sockets;
    GIVES(ncclCommGrow(parent, 2, &id, -1, &grown, NONBLOCKING), ncclInProgress);
    while (take_stock().sockets < sockets + 2) sleep_us(500);
    SUCCEEDS(ncclCommAbort(grown));
    EXPECT(members_of(parent, self) == 1);
    SUCCEEDS(ncclCommGetUniqueId(parent, &id));
    SUCCEEDS(ncclCommGetUniqueId(parent, &id));
    SUCCEEDS(ncclCommDestroy(parent));
    EXPECT(!find_leak(stock));
}

/* ---- Ending ---- */

static void *block(void *comm) {
    int sent = 1, received;
    SUCCEEDS(ncclGroupStart());
    SUCCEEDS(ncclRecv(&received, 1, WEFT_INT32, 1, comm, NULL));
    SUCCEEDS(ncclSend(&sent, 1, WEFT_INT32, 1, comm, NULL));
    FAILS(ncclGroupEnd(), ncclRemoteError, "aborted");
    return NULL;
}

/* Returns once rank 0 has a thread in a call that rank 1 will not finish. */
static pthread_t block_rank_0(const struct rank *self, ncclComm_t comm) {
    pthread_t thread = pthread_self();
    if (self->rank == 0) EXPECT(pthread_create(&thread, NULL, block, comm) == 0);
    if (self->rank == 1) SUCCEEDS(ncclRecv(&(int){0}, 1, WEFT_INT32, 0, comm, NULL));
    meet(self);
    return thread;
}

static void abort_frees_a_communicator_that_is_in_use(struct rank *self) {
    ncclComm_t comm = join(self);
    pthread_t thread = block_rank_0(self, comm);
    if (self->rank == 1) FAILS(state_after(comm, ncclSuccess), ncclRemoteError, "rank 0");
    SUCCEEDS(ncclCommAbort(comm));
    if (self->rank == 0) pthread_join(thread, NULL);
}

static void a_revoked_communicator_still_has_children(struct rank *self) {
    ncclComm_t parent = join(self), children[2];
    pthread_t thread = block_rank_0(self, parent);
    SUCCEEDS(ncclCommRevoke(parent, NCCL_REVOKE_DEFAULT));
    if (self->rank == 0) pthread_join(thread, NULL);
    SUCCEEDS(state_of(parent));
    FAILS(try_sum(parent), ncclInvalidUsage, "revoked");
    FAILS(ncclCommFinalize(parent), ncclInvalidUsage, "revoked");
    SUCCEEDS(ncclCommSplit(parent, self->rank % 2, 0, &children[0], NULL));
    children[1] = self->rank == 2 ? NULL : shrink(parent, (int[]){2}, 1, NCCL_SHRINK_DEFAULT);
    SUCCEEDS(ncclCommDestroy(parent));
    EXPECT(members_of(children[0], self) == (self->rank == 1 ? 2 : 5));
    EXPECT(!children[1] || members_of(children[1], self) == 3);
    for (int i = 0; i < 2; i++) SUCCEEDS(ncclCommDestroy(children[i]));
}

/* ---- One thread for all ranks ---- */

static void expect_sums(ncclComm_t *comms, int count, const int *sums) {
    int bits[] = {1, 2, 4};
    for (int i = 0; i < count; i++) SUCCEEDS(outcome_of(comms[i]));
    FOR_EACH_IN_A_GROUP(count, ncclAllReduce(&bits[i], &bits[i], 1, WEFT_INT32, WEFT_SUM, comms[i], NULL),
                        ncclSuccess);
    EXPECT(memcmp(bits, sums, (size_t)count * sizeof *sums) == 0);
}

static void drive_all_ranks(ncclComm_t *comms, ncclConfig_t *config) {
    ncclComm_t split[3], shrunk[3] = {0}, grown[3];
    ncclWindow_t windows[3];
    ncclUniqueId id;
    ncclResult_t ending = config ? ncclInProgress : ncclSuccess;
    expect_sums(comms, 3, (int[]){7, 7, 7});
    FOR_EACH_IN_A_GROUP(3, ncclCommSplit(comms[i], i % 2, -i, &split[i], NULL), ending);
    expect_sums(split, 3, (int[]){5, 2, 5});
    FOR_EACH_IN_A_GROUP(2, ncclCommShrink(comms[i], (int[]){2}, 1, &shrunk[i], NULL, 0), ending);
    expect_sums(shrunk, 2, (int[]){3, 3});
    SUCCEEDS(ncclCommGetUniqueId(shrunk[0], &id));
    FOR_EACH_IN_A_GROUP(3, ncclCommGrow(shrunk[i], 3, &id, i < 2 ? -1 : i, &grown[i], config), ending);
    expect_sums(grown, 3, (int[]){7, 7, 7});
    FOR_EACH_IN_A_GROUP(3, ncclCommWindowRegister(grown[i], &id, sizeof id, &windows[i], 0), ending);
    expect_sums(grown, 3, (int[]){7, 7, 7});
    FOR_EACH_IN_A_GROUP(3, ncclCommWindowDeregister(grown[i], windows[i]), ncclSuccess);

    FOR_EACH_IN_A_GROUP(3, ncclCommFinalize(grown[i]), ending);
    FOR_EACH_IN_A_GROUP(3, ncclCommRevoke(split[i], 0), ending);
    FOR_EACH_IN_A_GROUP(6, ncclCommDestroy(i < 3 ? grown[i] : split[i - 3]), ncclSuccess);
    FOR_EACH_IN_A_GROUP(5, ncclCommAbort(i < 3 ? comms[i] : shrunk[i - 3]), ncclSuccess);
}

static void one_thread_drives_all_ranks(struct rank *self) {
    struct stock stock = take_stock();
    ncclComm_t comms[3];
    SUCCEEDS(ncclCommInitAll(comms, 3, NULL));
    drive_all_ranks(comms, NULL);
    ncclUniqueId id = id_from(self, 0);
    FOR_EACH_IN_A_GROUP(3, ncclCommInitRankConfig(&comms[i], 3, id, i, NONBLOCKING), ncclInProgress);
    drive_all_ranks(comms, NONBLOCKING);
    EXPECT(!find_leak(stock));
}

/* A destroy waits for the calls before it, and an abort ends them. Both happen even if the group is refused.
 */
static void a_group_ends_communicators_last(struct rank *self) {
    (void)self;
    struct stock stock = take_stock();
    for (int round = 0; round < 3; round++) {
        ncclComm_t comms[2];
        int bits[] = {1, 2};
        SUCCEEDS(ncclCommInitAll(comms, 2, NULL));
        SUCCEEDS(ncclGroupStart());
        for (int i = 0; i < 2; i++) {
            SUCCEEDS(ncclAllReduce(&bits[i], &bits[i], 1, WEFT_INT32, WEFT_SUM, comms[i], NULL));
            SUCCEEDS(round == 1 ? ncclCommAbort(comms[i]) : ncclCommDestroy(comms[i]));
        }
        if (round == 2) FAILS(try_sum(comms[0]), ncclInvalidUsage, "being destroyed");
        GIVES(ncclGroupEnd(), ((ncclResult_t[]){ncclSuccess, ncclRemoteError, ncclInvalidUsage})[round]);
        EXPECT(bits[0] == (round == 0 ? 3 : 1) && !find_leak(stock));
    }
}

int main(int argc, char **argv) {
    static const struct job jobs[] = {
        HOST_JOB(a_nonblocking_init_returns_at_once, "aa"),
        JOB(a_nonblocking_init_is_aborted, "a", .unjoined = true, .settings = ENDLESS),
        HOST_JOB(a_failed_init_keeps_its_handle, "aa"),
        HOST_JOB(the_environment_decides_on_blocking, "a"),
        HOST_JOB(a_scalable_init_leaves_no_listener, "aaa"),
        HOST_JOB(only_nccls_variable_fixes_the_address, "aa"),
        HOST_JOB(a_nonblocking_split_shows_in_the_parent, "aaa"),
        JOB(a_split_and_a_shrink_are_aborted, "aa", .unjoined = true, .settings = ENDLESS),
        HOST_JOB(a_shrink_leaves_the_parent_usable, "aaaaa"),
        HOST_JOB(an_excluded_rank_may_abort, "aab"),
        HOST_JOB(a_shrink_goes_on_after_deaths, "aaaaa"),
        HOST_JOB(a_grow_takes_any_members_id, "aaa"),
        JOB(an_aborted_grow_leaves_the_parent_usable, "a", .unjoined = true, .settings = ENDLESS),
        HOST_JOB(abort_frees_a_communicator_that_is_in_use, "aa"),
        HOST_JOB(a_revoked_communicator_still_has_children, "aaa"),
        HOST_JOB(one_thread_drives_all_ranks, "a"),
        HOST_JOB(a_group_ends_communicators_last, "a"),
    };
    return run_jobs(jobs, LENGTH(jobs), argc, argv);
}
