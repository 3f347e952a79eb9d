/* Joining, splitting and leaving, and being a good guest in the process. */
#include "api/message.h"
#include "api/trial.h"
#include "support/job.h"
#include "support/stock.h"

#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static void split_ranks_by_key(struct rank *self) {
    int color = self->rank == 4 ? WEFT_SPLIT_NO_COLOR : self->rank % 2, rank, nranks, nnodes;
    weft_comm_t child, grandchild;
    EXPECT_OK(weft_comm_split(self->comm, color, color ? 0 : -self->rank, &child));
    check_collectives(self->comm, 100, 0);
    leave(self);
    EXPECT(!child == (self->rank == 4));
    if (!child) return;
    EXPECT_OK(weft_comm_rank(child, &rank));
    EXPECT_OK(weft_comm_count(child, &nranks));
    EXPECT_OK(weft_comm_node_count(child, &nnodes));
    EXPECT(rank == ((int[]){1, 0, 0, 1, -1, 2})[self->rank] && nranks == 2 + color && nnodes == 1 + color);
    EXPECT_OK(weft_comm_split(child, rank, 0, &grandchild));
    EXPECT_OK(weft_comm_abort(grandchild));
    check_collectives(child, 50000, 0);
    EXPECT_OK(weft_comm_destroy(grandchild));
    EXPECT_OK(weft_comm_destroy(child));
}

static void some_ranks_split_off_alone(struct rank *self) {
    weft_comm_t child = NULL;
    int origin = -1, nranks = 0;
    if (self->rank % 3 != 0) EXPECT_OK(weft_comm_split_without(self->comm, (int[]){3, 0, 3}, 3, &child));
    check_call(self->comm, plain_call(ALL_REDUCE, 100, 0));
    if (!child) return;
    EXPECT_OK(weft_comm_count(child, &nranks));
    EXPECT_OK(weft_comm_parent_rank(child, 2, &origin));
    EXPECT(nranks == 4 && origin == 4);
    check_call(child, plain_call(ALL_GATHER, 100, 0));
    EXPECT_OK(weft_comm_destroy(child));
}

/* Rank 1 makes its first call after rank 0 has given up on it, and gets that news, but only once. */
static void a_split_without_others_may_be_tried_again(struct rank *self) {
    weft_comm_t child = NULL;
    if (self->rank == 1) meet(self);
    if (self->rank == 0) EXPECT_OK(weft_comm_set_timeout(self->comm, 0.05));
    EXPECT_ERROR(weft_comm_split_without(self->comm, NULL, 0, &child), WEFT_TIMED_OUT,
                 "rank 0 waited WEFT_TIMEOUT for rank 1");
    EXPECT_OK(weft_comm_set_timeout(self->comm, 60));
    if (self->rank == 0) meet(self);
    EXPECT_OK(weft_comm_split_without(self->comm, NULL, 0, &child));
    check_call(child, plain_call(ALL_REDUCE, 100, 0));
    check_call(self->comm, plain_call(ALL_REDUCE, 100, 0));
    EXPECT_OK(weft_comm_destroy(child));
}

static weft_status_t join(struct rank *self, const char *settings, int nranks, int rank) {
    configure(self, settings);
    return weft_comm_init_rank(&self->comm, nranks, share_id(self), rank);
}

static void ranks_that_disagree_all_fail(struct rank *self) {
    EXPECT_ERROR(join(self, NULL, 2, 0), WEFT_MISMATCH, "rank 0 joined twice");
    EXPECT_ERROR(join(self, NULL, 2 + self->rank, self->rank), WEFT_MISMATCH, "expects 3");
    EXPECT_ERROR(join(self, "WEFT_TIMEOUT=1", 4, 2 * self->rank), WEFT_TIMED_OUT,
                 "ranks 1, 3 (2 of 4) have not arrived");
    EXPECT_ERROR(join(self, self->rank ? "WEFT_ALGO=ring" : NULL, 2, self->rank), WEFT_MISMATCH,
                 "WEFT_ALGO is \"auto\" on rank 0 but \"ring\"");
    EXPECT_OK(join(self, self->rank ? "WEFT_ALGO=Ring<1M" : "WEFT_ALGO=ring<1024KiB", 2, self->rank));
}

static void an_id_serves_once(struct rank *self) {
    weft_unique_id_t id = share_id(self);
    weft_comm_t again;
    EXPECT_OK(weft_comm_init_rank(&self->comm, 1, id, 0));
    EXPECT_ERROR(weft_comm_init_rank(&again, 1, id, 0), WEFT_PEER_FAILED, "an id serves one start");
}

static void unusable_networks_are_named(struct rank *self) {
    EXPECT_ERROR(join(self, self->rank ? "WEFT_TRANSPORT=nosuch" : NULL, 2, self->rank), WEFT_SYSTEM_ERROR,
                 "libweft-nosuch.so");
    EXPECT_ERROR(join(self,
                      "WEFT_TRANSPORT=future WEFT_PLUGIN_PATH=/nowhere:" BUILD_DIRECTORY "/tests/plugins", 2,
                      self->rank),
                 WEFT_SYSTEM_ERROR, "has ABI 99");
}

static void no_provider_is_named(struct rank *self) {
    EXPECT_ERROR(join(self, NULL, 2, self->rank), WEFT_SYSTEM_ERROR, "FI_PROVIDER=nosuch");
}

static void use_and_leave(struct rank *self, bool aborts) {
    rejoin(self, NULL);
    struct call call = plain_call(ALL_TO_ALL, 50000, 0);
    call.shared_input = ALL_RANKS;
    check_call(self->comm, call);
    check_shift(self->comm, 1, MIB, 0);
    EXPECT(take_stock().mappings > 0);
    meet(self);
    if (aborts) EXPECT_OK(weft_comm_abort(self->comm));
    leave(self);
}

static void nothing_is_left_behind(struct rank *self) {
    struct sigaction before, after;
    sigaction(SIGTERM, NULL, &before);
    use_and_leave(self, false);
    sigaction(SIGTERM, NULL, &after);
    EXPECT(before.sa_handler == after.sa_handler);

    struct stock stock = take_stock();
    for (int i = 0; i < 4; i++) use_and_leave(self, i % 2);
    EXPECT(find_leak(stock) == NULL && stock.mappings == 0);
}

/* The root is done and gone before the others begin. */
static void a_finished_rank_may_leave(struct rank *self) {
    check_call(self->comm, plain_call(BROADCAST, 1, 0));
    if (self->rank != 0) meet(self);
    check_call(self->comm, plain_call(BROADCAST, 1000, 1));
    if (self->rank != 0) return;
    leave(self);
    meet(self);
}

static void split_keeps_the_tuning_table(struct rank *self) {
    char path[] = "/tmp/weft-tuning-XXXXXX", setting[64];
    FILE *file = fdopen(mkstemp(path), "w");
    EXPECT(file && fputs("weft-tuning 1\njob ranks=2 nodes=1\nall_reduce 0 tree\n", file) >= 0 &&
           fclose(file) == 0);
    snprintf(setting, sizeof setting, "WEFT_TUNING_FILE=%s", path);
    rejoin(self, setting);
    unlink(path);
    weft_comm_t child;
    const char *name = "";
    EXPECT_OK(weft_comm_split(self->comm, self->rank / 2, 0, &child));
    check_call(child, plain_call(ALL_REDUCE, 100, 0));
    EXPECT_OK(weft_comm_last_algorithm(child, &name));
    EXPECT(strcmp(name, "tree") == 0);
    EXPECT_OK(weft_comm_destroy(child));
}

int main(int argc, char **argv) {
    static const struct job jobs[] = {
        JOB(split_keeps_the_tuning_table, "aaaa"),
        JOB(split_ranks_by_key, "aaabbb"),
        JOB(split_ranks_by_key, "aaabbb", .threads = true),
        JOB(some_ranks_split_off_alone, "aaaaaa"),
        JOB(a_split_without_others_may_be_tried_again, "aa"),

        JOB(ranks_that_disagree_all_fail, "aa", .unjoined = true),
        JOB(an_id_serves_once, "a", .unjoined = true),
        JOB(unusable_networks_are_named, "ab", .unjoined = true),
        JOB(no_provider_is_named, "ab", .unjoined = true, .settings = "FI_PROVIDER=nosuch"),
        JOB(nothing_is_left_behind, "aabb", .unjoined = true),
        JOB(a_finished_rank_may_leave, "aab"),
        JOB(a_finished_rank_may_leave, "abc", .unruly = true),
    };
    return run_jobs(jobs, LENGTH(jobs), argc, argv);
}
