/* Rendezvous: late roots, busy ports, and who gets in. tests/tools/addresses has what needs several hosts. */
#include "api/trial.h"
#include "support/job.h"
#include "support/log.h"
#include "support/ports.h"
#include "support/stock.h"

#include <netinet/in.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/resource.h>
#include <time.h>
#include <unistd.h>

static void start_and_check(struct rank *self) {
    EXPECT_OK(weft_comm_init_from_env(&self->comm));
    check_call(self->comm, plain_call(ALL_REDUCE, 3, 0));
}

static void one_root_serves_again_and_again(struct rank *self) {
    configure_root(self, (struct ports){hold_ports(self, 1), 1}, NULL);
    for (int i = 0; i < 12; i++) {
        if (i % self->nranks == self->rank) sleep_us(i == 0 ? 300000 : 5000);
        weft_unique_id_t id;
        EXPECT_OK(weft_get_unique_id(&id));
        EXPECT_OK(i % 2 ? weft_comm_init_from_env(&self->comm)
                        : weft_comm_init_rank(&self->comm, self->nranks, id, self->rank));
        if (i % 3) check_call(self->comm, plain_call(ALL_REDUCE, 3, 0));
        leave(self);
    }
}

/* ---- Strangers ---- */

enum { SILENT_STRANGERS = 150 };

/* Those that stay are left open until the process ends. */
static void visit_as_strangers(int port) {
    static const uint32_t huge_frame[] = {0, UINT32_MAX};
    static const char request[300] = "GET / HTTP/1.0\r\n\r\n", magic[4000] = "WEFT\3";
    const struct {
        const void *data;
        size_t bytes;
    } words[] = {{"", 0},
                 {magic, 3},
                 {magic, 24},
                 {magic, sizeof magic},
                 {request, sizeof request},
                 {huge_frame, sizeof huge_frame}};
    for (size_t i = 0; i < 2 * LENGTH(words); i++) {
        int fd = connect_to(port);
        send(fd, words[i / 2].data, words[i / 2].bytes, MSG_NOSIGNAL);
        if (i % 2) close(fd);
    }
    for (int i = 0; i < SILENT_STRANGERS; i++) connect_to(port);
}

static int find_own_listener(void) {
    for (int fd = 0; fd < 1024; fd++) {
        int listens = 0;
        struct sockaddr_in address = {0};
        getsockopt(fd, SOL_SOCKET, SO_ACCEPTCONN, &listens, &(socklen_t){sizeof listens});
        if (listens && getsockname(fd, (struct sockaddr *)&address, &(socklen_t){sizeof address}) == 0)
            return ntohs(address.sin_port);
    }
    FAIL("this rank does not listen");
}

/* Rank 0 has too few descriptors for all the silent ones, which no timer would drop within WEFT_TIMEOUT. */
static void strangers_change_nothing(struct rank *self) {
    int port = hold_ports(self, 1);
    configure_root(self, (struct ports){port, 1}, "WEFT_TIMEOUT=4 WEFT_TOKEN=secret");
    if (self->rank == 0) EXPECT(setrlimit(RLIMIT_NOFILE, &(struct rlimit){100, 100}) == 0);
    if (self->rank == 1) visit_as_strangers(port);
    start_and_check(self);

    port = find_own_listener();
    share(self, 0, &port, sizeof port);
    if (self->rank == 1) visit_as_strangers(port);
    meet(self);
    weft_comm_t shrunk = NULL;
    check_call(self->comm, plain_call(ALL_TO_ALL, 30000, 0));
    EXPECT_OK(weft_comm_shrink(self->comm, NULL, 0, &shrunk));
    EXPECT_OK(weft_comm_destroy(shrunk));
}

/* The job's rank 2 tries to be rank 1 first. */
static void a_wrong_token_keeps_a_rank_out(struct rank *self) {
    static const char *const settings[] = {"WEFT_WORLD_SIZE=2 WEFT_TOKEN=right",
                                           "WEFT_WORLD_SIZE=2 WEFT_TOKEN=right",
                                           "WEFT_WORLD_SIZE=2 WEFT_RANK=1 WEFT_TOKEN=Right"};
    configure_root(self, (struct ports){hold_ports(self, 1), 1}, settings[self->rank]);
    if (self->rank == 2)
        EXPECT_ERROR(weft_comm_init_from_env(&self->comm), WEFT_MISMATCH, "WEFT_TOKEN differs");
    if (self->rank == 2) die(self);
    if (self->rank == 1) sleep_us(1500000);
    start_and_check(self);
}

static void an_id_with_another_secret_is_refused(struct rank *self) {
    weft_unique_id_t id = share_id(self), wrong = id;
    wrong.bytes[8] ^= 1;
    EXPECT_ERROR(weft_comm_init_rank(&self->comm, 2, wrong, self->rank), WEFT_PEER_FAILED,
                 "another job's rendezvous");
    wrong = id;
    wrong.bytes[4]++;
    EXPECT_ERROR(weft_comm_init_rank(&self->comm, 2, wrong, self->rank), WEFT_MISMATCH, "different versions");
    EXPECT_OK(weft_comm_init_rank(&self->comm, 2, id, self->rank));
}

/* ---- Ports ---- */

static void a_busy_port_is_named(struct rank *self) {
    int port = hold_ports(self, 1);
    listen_at(port);
    configure_root(self, (struct ports){port, 1}, "WEFT_WORLD_SIZE=2");
    EXPECT_ERROR(weft_comm_init_from_env(&self->comm), WEFT_SYSTEM_ERROR,
                 "Address already in use; WEFT_ROOT must");
    configure_root(self, (struct ports){port, 1}, "WEFT_WORLD_SIZE=2 WEFT_RANK=1 WEFT_TIMEOUT=0.3");
    EXPECT_ERROR(weft_comm_init_from_env(&self->comm), WEFT_TIMED_OUT, "something listens but says nothing");
}

/* Jobs of two ranks share one range, whose first port something else has. */
static void jobs_share_a_range_of_ports(struct rank *self) {
    char settings[96];
    struct ports ports = {hold_ports(self, self->nranks / 2 + 1), self->nranks / 2 + 1};
    if (self->rank == 0) listen_at(ports.first);
    snprintf(settings, sizeof settings, "WEFT_WORLD_SIZE=2 WEFT_RANK=%d WEFT_TOKEN=job%d", self->rank % 2,
             self->rank / 2);
    configure_root(self, ports, settings);
    if (self->rank % 2) sleep_us(50000);
    EXPECT_OK(weft_comm_init_from_env(&self->comm));
    int sum = self->rank;
    EXPECT_OK(weft_all_reduce(&sum, &sum, 1, WEFT_INT32, WEFT_SUM, self->comm, NULL));
    EXPECT(sum == self->rank + (self->rank ^ 1));
}

static void ranks_listen_within_their_range(struct rank *self) {
    char settings[64];
    int first = hold_ports(self, 8);
    snprintf(settings, sizeof settings, "WEFT_PORT_RANGE=%d-%d", first, first + 7);
    rejoin(self, settings);
    EXPECT(find_own_listener() >= first && find_own_listener() < first + 8);
    leave(self);

    /* The root has one, and one rank the other. */
    snprintf(settings, sizeof settings, "WEFT_PORT_RANGE=%d-%d", first, first + 1);
    configure(self, settings);
    EXPECT_ERROR(weft_comm_init_rank(&self->comm, self->nranks, share_id(self), self->rank),
                 WEFT_SYSTEM_ERROR, "WEFT_PORT_RANGE needs a free port");
}

/* ---- Starts that cannot complete ---- */

/* The survivors need two of the three ports that are free. */
static void a_dead_ranks_port_is_left_alone(struct rank *self) {
    char settings[64];
    weft_comm_t shrunk = NULL;
    int first = hold_ports(self, 5);
    snprintf(settings, sizeof settings, "WEFT_PORT_RANGE=%d-%d", first, first + 4);
    rejoin(self, settings);
    int dead = find_own_listener();
    share(self, 2, &dead, sizeof dead);
    if (self->rank == 2) die(self);
    await_failure(self);
    EXPECT_OK(weft_comm_shrink(self->comm, NULL, 0, &shrunk));
    leave(self);
    self->comm = shrunk;
    EXPECT(find_own_listener() != dead);
}

static void missing_ranks_are_named(struct rank *self) {
    char settings[64];
    snprintf(settings, sizeof settings, "WEFT_TIMEOUT=1.5 WEFT_WORLD_SIZE=1000 WEFT_RANK=%d",
             self->rank * self->rank * 3);
    configure_root(self, (struct ports){hold_ports(self, 1), 1}, settings);
    keep_log();
    EXPECT_ERROR(weft_comm_init_from_env(&self->comm), WEFT_TIMED_OUT,
                 "ranks 1-2, 4-11, 13-999 (997 of 1000) have not arrived");
    EXPECT(any_has_logged(self, "to start") && times_logged("(997 of 1000)") == 1);
}

static void a_missing_root_is_named(struct rank *self) {
    configure_root(self, (struct ports){hold_ports(self, 3), 3},
                   "WEFT_TIMEOUT=0.3 WEFT_WORLD_SIZE=2 WEFT_RANK=1 WEFT_TOKEN=x");
    EXPECT_ERROR(weft_comm_init_from_env(&self->comm), WEFT_TIMED_OUT, "rank 0 has not arrived");
    EXPECT(strstr(weft_last_error(), "(Connection refused)"));
}

/* The fourth rank never comes. */
static void die_while_meeting(struct rank *self, int victim) {
    char words[64];
    pid_t pid = getpid();
    share(self, victim, &pid, sizeof pid);
    snprintf(words, sizeof words, "pid %d) died", pid);
    configure_root(self, (struct ports){hold_ports(self, 1), 1}, "WEFT_WORLD_SIZE=4");
    if (self->rank == victim) die_after(self, 500000);
    EXPECT_ERROR(weft_comm_init_from_env(&self->comm), WEFT_PEER_FAILED, words);
    EXPECT(strstr(weft_last_error(), victim ? "rank 1 (host" : "rank 0 (host"));
}

static void the_root_dies_while_ranks_meet(struct rank *self) {
    die_while_meeting(self, 0);
}

static void a_rank_dies_while_ranks_meet(struct rank *self) {
    die_while_meeting(self, 1);
}

static void a_stopped_root_is_named(struct rank *self) {
    pid_t root = getpid();
    timer_t timer;
    share(self, 0, &root, sizeof root);
    configure_root(self, (struct ports){hold_ports(self, 1), 1}, "WEFT_WORLD_SIZE=3 WEFT_PEER_TIMEOUT=0.5");
    if (self->rank == 0) {
        EXPECT(timer_create(CLOCK_MONOTONIC,
                            &(struct sigevent){.sigev_notify = SIGEV_SIGNAL, .sigev_signo = SIGSTOP},
                            &timer) == 0);
        EXPECT(timer_settime(timer, 0, &(struct itimerspec){.it_value.tv_nsec = 700000000}, NULL) == 0);
    }
    EXPECT_ERROR(weft_comm_init_from_env(&self->comm), WEFT_PEER_FAILED, "has been silent");
    if (self->rank == 1) await_stop(root), EXPECT(kill(root, SIGCONT) == 0);
}

/* Rank 0's soft limit has room for its own links, but not for a connection from every rank. */
static void the_root_makes_room_for_all(struct rank *self) {
    struct rlimit limit;
    weft_unique_id_t id = share_id(self);
    EXPECT(getrlimit(RLIMIT_NOFILE, &limit) == 0);
    limit.rlim_cur = (rlim_t)take_stock().descriptors + 8;
    if (self->rank == 0) EXPECT(setrlimit(RLIMIT_NOFILE, &limit) == 0);
    if (self->rank != 0) sleep_us(100000);
    EXPECT_OK(weft_comm_init_rank(&self->comm, self->nranks, id, self->rank));
}

int main(int argc, char **argv) {
    static const struct job jobs[] = {
        JOB(one_root_serves_again_and_again, "aab", .unjoined = true),
        JOB(strangers_change_nothing, "aaa", .unjoined = true),
        JOB(a_wrong_token_keeps_a_rank_out, "aaa", .unjoined = true),
        JOB(an_id_with_another_secret_is_refused, "aa", .unjoined = true),
        JOB(a_busy_port_is_named, "a", .unjoined = true),
        JOB(jobs_share_a_range_of_ports, "aaaaaaaaaaaa", .unjoined = true),
        JOB(ranks_listen_within_their_range, "aaa", .unjoined = true),
        JOB(a_dead_ranks_port_is_left_alone, "aaa", .unjoined = true),
        JOB(missing_ranks_are_named, "aaa", .unjoined = true),
        JOB(a_missing_root_is_named, "a", .unjoined = true),
        JOB(the_root_dies_while_ranks_meet, "aaa", .unjoined = true),
        JOB(a_rank_dies_while_ranks_meet, "aaa", .unjoined = true),
        JOB(a_stopped_root_is_named, "aa", .unjoined = true),
        JOB(the_root_makes_room_for_all, "aaaaaaaaaaaa", .unjoined = true),
    };
    return run_jobs(jobs, LENGTH(jobs), argc, argv);
}
