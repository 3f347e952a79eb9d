/* Children that are started at the worst moments. */
#include "containers/common.h"

#include <fcntl.h>
#include <pthread.h>
#include <spawn.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <unistd.h>

enum { DESCRIPTORS = 256 };

struct forker {
    void (*start_one)(void);
    atomic_bool stops;
};

static void *fork_on_and_on(void *argument) {
    struct forker *forker = argument;
    do forker->start_one();
    while (!forker->stops);
    return NULL;
}

static void work_beside(struct rank *self, void (*start_one)(void), int rounds) {
    struct forker forker = {start_one, false};
    pthread_t thread;
    EXPECT(pthread_create(&thread, NULL, fork_on_and_on, &forker) == 0);
    for (int round = 0; round < rounds; round++) {
        EXPECT_OK(weft_comm_init_rank(&self->comm, self->nranks, share_id(self), self->rank));
        if (round % 8 == 0) check_traffic(self, ALL_RANKS);
        leave(self);
    }
    forker.stops = true;
    pthread_join(thread, NULL);
}

/* ---- What a child holds ---- */

static int sockets_at_first;

/* Those of netlink are the C library's, as it lists interfaces, and lead to no peer. */
static int count_sockets(void) {
    int count = 0;
    for (int fd = 0; fd < DESCRIPTORS; fd++) {
        int domain = 0;
        count += getsockopt(fd, SOL_SOCKET, SO_DOMAIN, &domain, &(socklen_t){sizeof domain}) == 0 &&
                 domain != AF_NETLINK;
    }
    return count;
}

static void fork_and_count(void) {
    pid_t child = start_child();
    if (child == 0) _exit(count_sockets() != sockets_at_first);
    if (reap(child) != 0) FAIL("a child has one of its parent's sockets");
}

/* Stands in for the C library's, and lingers, so that forks come while a socket is new. */
__attribute__((visibility("default"))) int socket(int domain, int type, int protocol) {
    int fd = (int)syscall(SYS_socket, domain, type, protocol);
    if (domain == AF_UNIX) sleep_us(1000);
    return fd;
}

static void no_child_keeps_a_socket(struct rank *self) {
    work_beside(self, fork_and_count, repeats(8));
}

static bool maps_a_segment(void) {
    static char maps[1 << 20];
    int fd = open("/proc/self/maps", O_RDONLY | O_CLOEXEC);
    size_t used = 0;
    for (ssize_t got; (got = read(fd, maps + used, sizeof maps - 1 - used)) > 0;) used += (size_t)got;
    maps[used] = '\0';
    close(fd);
    return strstr(maps, "memfd:weft") != NULL;
}

/* A data loader's workers may outlive the job. */
static void no_child_keeps_the_nodes_memory(struct rank *self) {
    check_traffic(self, ALL_RANKS);
    EXPECT(maps_a_segment() && !is_possible(maps_a_segment));
}

/* ---- Other programs ---- */

static void run_programs(void) {
    pid_t child;
    char *arguments[] = {"sh", "-c", "! ls -l /proc/self/fd/ | grep -q memfd:weft", NULL};
    EXPECT(posix_spawnp(&child, "sh", NULL, NULL, arguments, environ) == 0 && reap(child) == 0);
    EXPECT(system("exit 0") == 0); /* NOLINT(cert-env33-c) */
}

static void programs_run_beside_a_job(struct rank *self) {
    rejoin(self, NULL); /* the network's start adds to the environment */
    leave(self);
    work_beside(self, run_programs, 2);
}

/* ---- A child with a job of its own ---- */

static void *join_as_second(void *id) {
    weft_comm_t comm;
    if (weft_comm_init_rank(&comm, 2, *(weft_unique_id_t *)id, 1) != WEFT_OK) _exit(EXIT_FAILURE);
    check_call(comm, plain_call(ALL_REDUCE, 1000, 0));
    return NULL;
}

static void fork_a_job(void) {
    pid_t child = start_child();
    if (child != 0) {
        EXPECT(reap(child) == 0);
        return;
    }
    weft_unique_id_t id;
    weft_comm_t comm;
    pthread_t second;
    alarm(60);
    EXPECT_OK(weft_get_unique_id(&id));
    EXPECT(pthread_create(&second, NULL, join_as_second, &id) == 0);
    EXPECT_OK(weft_comm_init_rank(&comm, 2, id, 0));
    check_call(comm, plain_call(ALL_REDUCE, 1000, 0));
    pthread_join(second, NULL);
    _exit(EXIT_SUCCESS);
}

static void a_child_runs_a_job_of_its_own(struct rank *self) {
    work_beside(self, fork_a_job, repeats(8));
}

int main(int argc, char **argv) {
    static const struct job jobs[] = {
        JOB(no_child_keeps_a_socket, "aa", .unjoined = true),
        JOB(no_child_keeps_the_nodes_memory, "aa"),
        JOB(programs_run_beside_a_job, "aab", .unjoined = true),
#if !SANITIZED /* a sanitizer's own locks do not survive such a fork */
        JOB(a_child_runs_a_job_of_its_own, "aa", .unjoined = true),
#endif
    };
    (void)a_child_runs_a_job_of_its_own;
    sockets_at_first = count_sockets();
    return run_jobs(jobs, LENGTH(jobs), argc, argv);
}
