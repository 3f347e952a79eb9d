/* Ranks in namespaces of their own, as a container's are. */
#include "containers/common.h"

#include <fcntl.h>
#include <sched.h>
#include <signal.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mount.h>
#include <sys/shm.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

static bool own_mounts(void) {
    return unshare(CLONE_NEWNS) == 0 && mount("none", "/", NULL, MS_REC | MS_PRIVATE, NULL) == 0;
}

static void cover(const char *directory, unsigned long flags) {
    EXPECT(own_mounts() && mount("tmpfs", directory, "tmpfs", flags, "size=4k") == 0);
}

static void take_name(const char *name) {
    EXPECT(unshare(CLONE_NEWUTS) == 0 && sethostname(name, strlen(name)) == 0);
}

/* ---- Files and names ---- */

static void dev_shm_is_tiny_or_read_only_or_absent(struct rank *self) {
    cover(self->rank == 2 ? "/dev" : "/dev/shm", self->rank == 1 ? MS_RDONLY : 0);
    rejoin(self, NULL);
    expect_nodes(self, 1);
    check_traffic(self, ALL_RANKS);
}

static void other_names_and_mounts_do_not_part_ranks(struct rank *self) {
    take_name(self->rank ? "one" : "other");
    cover("/dev/shm", 0);
    EXPECT(unshare(CLONE_NEWIPC) == 0);
    rejoin(self, NULL);
    expect_nodes(self, 1);
    check_traffic(self, ALL_RANKS);
}

static _Noreturn void work_until_killed(struct rank *self, uint64_t seed) {
    weft_unique_id_t id = share_id(self);
    timer_t timer;
    struct sigevent death = {.sigev_notify = SIGEV_SIGNAL, .sigev_signo = SIGKILL};
    struct itimerspec when = {.it_value.tv_nsec = (1000L + draw_below(&seed, 1000)) << draw_below(&seed, 16)};
    EXPECT(timer_create(CLOCK_MONOTONIC, &death, &timer) == 0 && timer_settime(timer, 0, &when, NULL) == 0);
    struct call call = plain_call(ALL_TO_ALL, 20000, 0);
    call.shared_input = ALL_RANKS;
    if (weft_comm_init_rank(&self->comm, self->nranks, id, self->rank) == WEFT_OK)
        while (try_call(self->comm, call) == WEFT_OK) continue;
    for (;;) pause();
}

static void killed_ranks_leave_no_file(struct rank *self) {
    cover("/dev/shm", 0);
    EXPECT(unshare(CLONE_NEWIPC) == 0 && chdir("/dev/shm") == 0 && setenv("TMPDIR", "/dev/shm", 1) == 0);
    for (int round = 0; round < repeats(16); round++) {
        struct shm_info segments;
        pid_t worker = start_child();
        if (worker == 0) work_until_killed(self, derive(1, (uint64_t)round));
        int status = reap(worker);
        EXPECT(WIFSIGNALED(status) && WTERMSIG(status) == SIGKILL);
        EXPECT(count_entries("/dev/shm") == 0);
        EXPECT(shmctl(0, SHM_INFO, (struct shmid_ds *)&segments) >= 0 && segments.used_ids == 0);
    }
}

/* ---- Process ids ---- */

/* Forks copy the layout, so a rank that trusted its peer's pid would read its own buffer without an error. */
static _Noreturn void be_pid_1(struct rank *self) {
    EXPECT(getpid() == 1);
    rejoin(self, "WEFT_SINGLE_COPY=on");
    expect_nodes(self, 1);
    check_traffic(self, ODD_RANKS);
    meet(self);
    if (self->rank == 0) EXPECT_ERROR(weft_barrier(self->comm, NULL), WEFT_PEER_FAILED, "rank 1 (host");
    _exit(EXIT_SUCCESS);
}

/* The process that unshares can start no thread, which a sanitizer needs at its exit, so it is another. */
static void each_rank_is_pid_1(struct rank *self) {
    pid_t runtime = start_child();
    if (runtime == 0) {
        EXPECT(unshare(CLONE_NEWPID) == 0);
        pid_t first = start_child();
        if (first == 0) be_pid_1(self);
        _exit(reap(first) != 0);
    }
    EXPECT(reap(runtime) == 0);
}

/* ---- Networks ---- */

static bool PRINTF_LIKE(1) shell(const char *format, ...) {
    char command[256];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(command, sizeof command, format, arguments);
    va_end(arguments);
    return system(command) == 0; /* NOLINT(cert-env33-c) */
}

/* The even ranks get one network namespace and the odd ranks another, with a cable between. */
static void part_networks(const struct rank *self) {
    pid_t owners[2] = {getpid(), getpid()};
    char path[64];
    if (self->rank < 2) EXPECT(unshare(CLONE_NEWNET) == 0);
    for (int side = 0; side < 2; side++) share(self, side, &owners[side], sizeof *owners);
    if (self->rank == 0) EXPECT(shell("ip link add cable type veth peer name cable netns %d", owners[1]));
    meet(self);
    if (self->rank < 2)
        EXPECT(shell("ip link set lo up && ip address add 192.0.2.%d/24 dev cable && ip link set cable up",
                     self->rank + 1));
    meet(self);
    if (self->rank < 2) EXPECT(shell("until ip link show cable | grep -q 'state UP'; do sleep 0.01; done"));
    /* Each rank holds both to its end: the cable goes with either, and takes the other side's address along.
     */
    int networks[2];
    for (int side = 0; side < 2; side++) {
        snprintf(path, sizeof path, "/proc/%d/ns/net", owners[side]);
        EXPECT((networks[side] = open(path, O_RDONLY | O_CLOEXEC)) >= 0);
    }
    EXPECT(setns(networks[self->rank % 2], CLONE_NEWNET) == 0);
}

static void equal_names_do_not_join_ranks(struct rank *self) {
    part_networks(self);
    take_name("same");
    keep_log();
    rejoin(self, "WEFT_SOCKET_IFNAME=cable");
    EXPECT(!any_has_logged(self, "does not share memory"));
    expect_nodes(self, 2);
    check_traffic(self, ALL_RANKS);
}

/* Without /proc, the name is all that Weft can see of a machine, so these are as alike as clones. */
static void clones_regroup(struct rank *self) {
    weft_comm_t child;
    int nnodes = 0;
    part_networks(self);
    take_name("same");
    cover("/proc", 0);
    keep_log();
    rejoin(self, "WEFT_SOCKET_IFNAME=cable");
    EXPECT(any_has_logged(self, "rank 1 does not share memory") &&
           any_has_logged(self, "Connection refused"));
    EXPECT(!any_has_logged(self, "rank 0 does not share") && !any_has_logged(self, "rank 3 does not share"));
    expect_nodes(self, 2);
    check_traffic(self, ALL_RANKS);
    EXPECT_OK(weft_comm_split(self->comm, self->rank % 2, 0, &child));
    EXPECT_OK(weft_comm_node_count(child, &nnodes));
    EXPECT(nnodes == 1);
    EXPECT_OK(weft_comm_destroy(child));
    EXPECT(umount("/proc") == 0);
}

/* ---- Whether all that can be done here ---- */

static bool write_file(const char *path, const char *text) {
    FILE *file = fopen(path, "we");
    return file && (fputs(text, file) >= 0) + (fclose(file) == 0) == 2;
}

static bool become_root(void) {
    char users[32], groups[32];
    snprintf(users, sizeof users, "0 %u 1", geteuid());
    snprintf(groups, sizeof groups, "0 %u 1", getegid());
    return geteuid() == 0 ||
           (unshare(CLONE_NEWUSER) == 0 && write_file("/proc/self/setgroups", "deny") &&
            write_file("/proc/self/uid_map", users) && write_file("/proc/self/gid_map", groups));
}

static bool make_namespaces(void) {
    return own_mounts() && mount("tmpfs", "/dev/shm", "tmpfs", 0, NULL) == 0 &&
           unshare(CLONE_NEWUTS | CLONE_NEWIPC | CLONE_NEWNET | CLONE_NEWPID) == 0 &&
           shell("ip link add one type veth peer name other");
}

int main(int argc, char **argv) {
    static const struct job jobs[] = {
        JOB(dev_shm_is_tiny_or_read_only_or_absent, "aaa", .unjoined = true),
        JOB(other_names_and_mounts_do_not_part_ranks, "aa", .unjoined = true),
        JOB(killed_ranks_leave_no_file, "aaa", .unjoined = true),
        JOB(each_rank_is_pid_1, "aa", .unjoined = true),
        JOB(equal_names_do_not_join_ranks, "aa", .unjoined = true, .long_only = true),
        JOB(clones_regroup, "aaaaa", .unjoined = true),
    };
    if (!HAVE_OFI_PLUGIN || !become_root() || !is_possible(make_namespaces))
        return skip_because("this needs namespaces, the ip command and the ofi plugin");
    return run_jobs(jobs, LENGTH(jobs), argc, argv);
}
