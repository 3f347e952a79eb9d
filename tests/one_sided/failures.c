/* Peers that come, go, die and stop, and networks that fail. */
#include "containers/common.h"
#include "one_sided/post.h"
#include "support/fabric.h"

#include <errno.h>
#include <signal.h>
#include <stdlib.h>
#include <time.h>
#include <unistd.h>

enum { FLOOD = 200 };

#define WINDOW (2 * MIB)
#define SOON "WEFT_PEER_TIMEOUT=2"

/* So many that the blow falls amid one, as a rule. Nothing that is checked depends on that. */
struct flood {
    weft_request_t requests[FLOOD];
};

static struct flood start_flood(const struct post *post, enum direction direction) {
    struct flood flood;
    for (int i = 0; i < FLOOD; i++) flood.requests[i] = start_whole(post, direction, OWNER, NULL);
    for (int done = 0; !done;) EXPECT_OK(weft_test_within(flood.requests[0], 1, &done));
    return flood;
}

static void end_flood(const struct flood *flood) {
    for (int i = 0; i < FLOOD; i++) weft_wait(flood->requests[i]);
}

static void stop(const struct post *post, int rank) {
    EXPECT(kill(post->pids[rank], SIGSTOP) == 0);
    await_stop(post->pids[rank]);
}

static void wake(const struct post *post, int rank) {
    EXPECT(kill(post->pids[rank], SIGCONT) == 0);
}

/* ---- Coming and going ---- */

static void callers_come_and_go(struct rank *self) {
    struct post post = open_post(self, 256 * KIB);
    int descriptors = 0, threads = 0;
    for (int round = 0; round < 1 + repeats(4); round++) {
        check_pieces(&post, 200 * KIB, 200 * KIB, (uint64_t)round);
        if (self->rank == CALLER) {
            EXPECT_OK(weft_agent_destroy(post.agent));
            EXPECT_OK(weft_agent_create(&post.agent, NULL));
            EXPECT_OK(weft_window_register(post.agent, post.memory, post.bytes, 0, &post.window));
        }
        if (round == 0)
            descriptors = count_entries("/proc/self/fd"), threads = count_entries("/proc/self/task");
    }
    describe("waiting for the last caller's descriptors and threads to go");
    while (count_entries("/proc/self/fd") > descriptors || count_entries("/proc/self/task") > threads)
        sleep_us(1000);
    close_post(&post);
}

/* The caller's last write is acknowledged, though the owner ends as soon as it is notified. */
static void an_owner_leaves(struct rank *self) {
    struct post post = open_post(self, 256 * KIB);
    if (self->rank == OWNER) {
        expect_notification(&post, "last");
        close_post(&post);
        meet(self);
        return;
    }
    EXPECT_OK(weft_wait(start_whole(&post, WRITE, OWNER, "last")));
    meet(self);
    EXPECT_ERROR(weft_wait(start_whole(&post, READ, OWNER, NULL)), WEFT_PEER_FAILED, "destroyed");
    EXPECT_ERROR(weft_wait(start_whole(&post, READ, OWNER, NULL)), WEFT_PEER_FAILED, "Connection refused");
    expect_window(&post, CALLER);
    close_post(&post);
}

static void an_idle_owner_is_roused(struct rank *self) {
    struct post post = open_post(self, 256 * KIB);
    check_pieces(&post, PAGE, PAGE, 0);
    sleep_us(1300000);
    check_pieces(&post, PAGE, PAGE, 1);
    close_post(&post);
}

/* The source has no part in it, and so no other sign that it goes on. */
static void a_long_mapped_copy_does_not_time_out(struct rank *self) {
    struct post post = open_post(self, WINDOW);
    time_t took = 0; /* in ticks of a second, so two are more than the timeout */
    for (size_t count = 1024; self->rank == CALLER && took < 2; count *= 2) {
        struct list list = {allocate(count * sizeof *list.pieces), count};
        for (size_t i = 0; i < count; i++) list.pieces[i] = (weft_piece_t){0, 0, post.bytes};
        time_t start = time(NULL);
        EXPECT_OK(weft_wait(start_transfer(&post, WRITE, &post.descriptors[OWNER], list, NULL)));
        took = time(NULL) - start;
        free(list.pieces);
    }
    meet(self);
    close_post(&post);
}

/* ---- Deaths ---- */

static void a_dead_owner_fails_only_its_transfers(struct rank *self) {
    struct post post = open_post(self, WINDOW);
    if (self->rank == OWNER) expect_notification(&post, "die"), die(self);
    if (self->rank == CALLER) {
        struct list third = {&(weft_piece_t){0, 0, PAGE}, 1};
        EXPECT_OK(weft_wait(start_transfer(&post, WRITE, &post.descriptors[THIRD], third, NULL)));
        weft_wait(start_whole(&post, WRITE, OWNER, "die"));
        while (weft_wait(start_whole(&post, WRITE, OWNER, NULL)) == WEFT_OK) continue;
        EXPECT_ERROR(weft_wait(start_whole(&post, WRITE, OWNER, NULL)), WEFT_PEER_FAILED, "dead|died");
        EXPECT_OK(weft_wait(start_whole(&post, WRITE, THIRD, "well")));
    } else {
        expect_notification(&post, "well");
        expect_window(&post, CALLER);
    }
    close_post(&post);
}

static void a_dead_caller_holds_no_window(struct rank *self) {
    struct post post = open_post(self, WINDOW);
    if (self->rank == CALLER) start_flood(&post, WRITE), die(self);
    meet(self);
    EXPECT_OK(weft_window_deregister(post.window));
    expect_window(&post, CALLER);
    close_post(&post);
}

/* ---- Peers that wake later ---- */

static void a_stopped_owner_touches_nothing_later(struct rank *self) {
    struct post post = open_post(self, WINDOW);
    if (self->rank == CALLER) {
        struct flood flood = start_flood(&post, READ);
        stop(&post, OWNER);
        EXPECT_ERROR(weft_wait(start_whole(&post, READ, OWNER, "never")), WEFT_PEER_FAILED,
                     "has been silent");
        end_flood(&flood);
        fill_window(&post, 5);
        wake(&post, OWNER);
    }
    meet(self);
    if (self->rank == OWNER) EXPECT_OK(weft_agent_destroy(post.agent)), post.agent = NULL;
    meet(self);
    expect_window(&post, self->rank == CALLER ? 5 : OWNER);
    close_post(&post);
}

static void a_stopped_caller_touches_nothing_later(struct rank *self) {
    struct post post = open_post(self, WINDOW);
    if (self->rank == CALLER) {
        struct flood flood = start_flood(&post, WRITE);
        raise(SIGSTOP);
        end_flood(&flood);
        EXPECT(weft_wait(start_whole(&post, WRITE, OWNER, NULL)) != WEFT_OK);
        EXPECT_ERROR(weft_wait(start_whole(&post, WRITE, OWNER, NULL)), WEFT_INVALID_ARGUMENT, "stale");
    } else {
        await_stop(post.pids[CALLER]);
        EXPECT_OK(weft_window_deregister(post.window));
        fill_window(&post, 5);
        wake(&post, CALLER);
    }
    meet(self);
    expect_window(&post, self->rank == OWNER ? 5 : CALLER);
    close_post(&post);
}

/* The owner wakes to an order whose source has been handed back, and to the caller's next pair. */
static void a_disconnect_takes_the_source_back(struct rank *self) {
    struct post post = open_post(self, WINDOW);
    if (self->rank == CALLER) {
        int done = 1;
        EXPECT_OK(weft_wait(start_whole(&post, WRITE, OWNER, NULL)));
        stop(&post, OWNER);
        weft_request_t request = start_whole(&post, WRITE, OWNER, "never");
        EXPECT_OK(weft_test_within(request, 0.02, &done));
        EXPECT(!done);
        EXPECT_OK(weft_agent_disconnect(post.agent, &post.descriptors[OWNER]));
        EXPECT_ERROR(weft_wait(request), WEFT_ABORTED, "has disconnected");
        fill_window(&post, 5);
        request = start_whole(&post, WRITE, OWNER, "again");
        wake(&post, OWNER);
        EXPECT_OK(weft_wait(request));
    } else {
        expect_notification(&post, "again");
        EXPECT_OK(weft_window_deregister(post.window));
        expect_no_notification(&post);
    }
    expect_window(&post, 5);
    close_post(&post);
}

static void an_owner_that_never_answers_is_given_up(struct rank *self) {
    struct post post = open_post(self, PAGE);
    if (self->rank == CALLER) {
        stop(&post, OWNER);
        EXPECT_ERROR(weft_wait(start_whole(&post, READ, OWNER, NULL)), WEFT_PEER_FAILED, "says nothing");
        weft_request_t request = start_whole(&post, READ, OWNER, NULL);
        EXPECT_OK(weft_agent_disconnect(post.agent, NULL));
        EXPECT_ERROR(weft_wait(request), WEFT_ABORTED, "has disconnected");
        wake(&post, OWNER);
    }
    meet(self);
    close_post(&post);
}

/* ---- Networks ---- */

static void expect_closed_keys(void *unused) {
    (void)unused;
    EXPECT(count_nic(0).open_registrations[STRICT_HOST] == 0);
}

/* The caller's NIC holds up what its reads bring, as a slow path would. */
static void late_writes_land_nowhere(struct rank *self) {
    struct post post = open_post(self, WINDOW);
    if (self->rank == CALLER) {
        struct flood flood = start_flood(&post, READ);
        act_on_nic(STRICT_HOLD, 0);
        weft_request_t request = start_whole(&post, READ, OWNER, NULL);
        EXPECT_OK(weft_on_done(request, expect_closed_keys, NULL));
        EXPECT_ERROR(weft_wait(request), WEFT_TIMED_OUT, "(WEFT_TIMEOUT)");
        end_flood(&flood);
        fill_window(&post, 5);
        struct strict_counters counters = act_on_nic(STRICT_RELEASE, 0);
        while (counters.refused + counters.landed_late < counters.held) counters = count_nic(0);
        EXPECT(counters.held > 0 && counters.landed_late == 0);
        expect_window(&post, 5);
    }
    meet(self);
    close_post(&post);
}

static void pages_go_round_a_failing_rail(struct rank *self) {
    struct post post = open_post(self, WINDOW);
    check_pieces(&post, PAGE, PAGE, 0);
    keep_log();
    command_nic((struct strict_command){STRICT_FAIL, 1, 11, ECONNABORTED, 13});
    for (uint64_t seed = 1; seed < 3; seed++) check_pieces(&post, PAGE, PAGE, seed);
    EXPECT(any_has_logged(self, "stops using rail 1"));
    close_post(&post);
}

static void a_window_that_nics_refuse_is_copied(struct rank *self) {
    struct post post = open_post(self, WINDOW);
    check_pieces(&post, 500, 1000, 0); /* which leaves slots */
    keep_log();
    if (self->rank == CALLER) act_on_nic(STRICT_REFUSE_MEMORY, 0);
    check_pieces(&post, PAGE, PAGE, 1);
    EXPECT(any_has_logged(self, "a window will be copied"));
    close_post(&post);
}

/* ---- Forks ---- */

static void a_child_neither_uses_nor_harms_the_agent(struct rank *self) {
    struct post post = open_post(self, 256 * KIB);
    weft_request_t request;
    check_pieces(&post, PAGE, PAGE, 0);
    pid_t child = start_child();
    if (child == 0) {
        EXPECT_ERROR(weft_write(post.window, post.descriptors, NULL, 0, NULL, &request), WEFT_INVALID_USAGE,
                     "forked from");
        EXPECT_OK(weft_agent_destroy(post.agent));
        _exit(0);
    }
    EXPECT(reap(child) == 0);
    check_pieces(&post, PAGE, PAGE, 1);
    close_post(&post);
}

static void a_child_does_not_wait_for_its_parents_transfer(struct rank *self) {
    struct post post = open_post(self, PAGE);
    if (self->rank == CALLER) {
        stop(&post, OWNER);
        weft_request_t request = start_whole(&post, WRITE, OWNER, NULL);
        pid_t child = start_child();
        if (child == 0) {
            int done = 0;
            EXPECT_ERROR(weft_test(request, &done), WEFT_INVALID_USAGE, "forked from");
            EXPECT_ERROR(weft_test_within(request, 1, &done), WEFT_INVALID_USAGE, "forked from");
            EXPECT_ERROR(weft_on_done(request, free, NULL), WEFT_INVALID_USAGE, "forked from");
            EXPECT_ERROR(weft_wait(request), WEFT_INVALID_USAGE, "forked from");
            _exit(0);
        }
        wake(&post, OWNER);
        EXPECT(reap(child) == 0);
        EXPECT_OK(weft_wait(request));
    }
    meet(self);
    close_post(&post);
}

int main(int argc, char **argv) {
    static const struct job jobs[] = {
        ALONE(callers_come_and_go, "aa", .settings = LIBRARY),
        ALONE(callers_come_and_go, "ab", .long_only = true),
        ALONE(an_owner_leaves, "aa"),
        COSTLY(an_owner_leaves, "ab", .unruly = true),
        ALONE(an_idle_owner_is_roused, "ab", .long_only = true),
        ALONE(a_long_mapped_copy_does_not_time_out, "aa", .settings = LIBRARY " WEFT_TIMEOUT=1",
              .long_only = true),
        ALONE(a_dead_owner_fails_only_its_transfers, "aaa"),
        COSTLY(a_dead_owner_fails_only_its_transfers, "abc"),
        ALONE(a_dead_caller_holds_no_window, "aa", .settings = LIBRARY),
        ALONE(a_dead_caller_holds_no_window, "ab", .long_only = true),
        COSTLY(a_stopped_owner_touches_nothing_later, "ab", .settings = SOON),
        ALONE(a_stopped_caller_touches_nothing_later, "aa", .settings = SOON, .long_only = true),
        ALONE(a_stopped_caller_touches_nothing_later, "ab", .settings = SOON),
        ALONE(a_disconnect_takes_the_source_back, "aa", .settings = LIBRARY),
        ALONE(a_disconnect_takes_the_source_back, "ab", .long_only = true),
        ALONE(an_owner_that_never_answers_is_given_up, "aa", .settings = "WEFT_PEER_TIMEOUT=1"),
        ALONE(late_writes_land_nowhere, "ab", .settings = EFA(1) " WEFT_TIMEOUT=2"),
        ALONE(pages_go_round_a_failing_rail, "ab", .settings = EFA(2) " WEFT_RAIL_TIMEOUT=300ms"),
        COSTLY(a_window_that_nics_refuse_is_copied, "ab", .settings = EFA(1)),
        ALONE(a_child_neither_uses_nor_harms_the_agent, "aa"),
        ALONE(a_child_does_not_wait_for_its_parents_transfer, "aa"),
    };
    return run_jobs(jobs, LENGTH(jobs), argc, argv);
}
