#include "cli/launch.h"

#include "base/process.h"
#include "base/text.h"
#include "base/wait.h"
#include "control/launcher.h"

#include <fcntl.h>
#include <inttypes.h>
#include <netinet/in.h>
#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

/* After a failure, the other ranks get this long to report theirs, and as long again to heed SIGTERM. */
static const int64_t grace = 2 * WEFT_SECOND;

struct job {
    const struct weft_launch *launch;
    int first_rank, world_size;
    int root;                          /* the socket that holds the port, or -1 */
    pid_t pids[WEFT_MOST_LOCAL_RANKS]; /* 0 once reaped */
    int running, exit_status;
    int next_signal;
    int64_t next_signal_at;
};

static void set_number(const char *name, const char *prefix, int number) {
    char value[32];
    snprintf(value, sizeof value, "%s%d", prefix, number);
    setenv(name, value, 1);
}

/* A bound socket that does not listen keeps the port from others, yet lets rank 0 take it. */
static int reserve_root(void) {
    struct sockaddr_in address = {.sin_family = AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
    int fd = weft_fd_adopt(socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0));
    if (fd < 0 || setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &(int){1}, sizeof(int)) != 0 ||
        bind(fd, (struct sockaddr *)&address, sizeof address) != 0 ||
        getsockname(fd, (struct sockaddr *)&address, &(socklen_t){sizeof address}) != 0) {
        weft_fd_close(fd);
        return -1;
    }
    set_number("WEFT_ROOT", "127.0.0.1:", ntohs(address.sin_port));
    return fd;
}

static weft_status_t found_job(struct job *job) {
    job->world_size = job->launch->nranks;
    job->root = reserve_root();
    if (job->root < 0) return weft_fail_errno("cannot get a port on the loopback interface");
    char token[33];
    snprintf(token, sizeof token, "%016" PRIx64 "%016" PRIx64, weft_random(), weft_random());
    if (weft_text_trim(getenv("WEFT_TOKEN")).length == 0) setenv("WEFT_TOKEN", token, 1);
    return WEFT_OK;
}

static weft_status_t join_job(struct job *job) {
    struct weft_settings settings;
    struct weft_launcher outer;
    weft_status_t status = weft_settings_read(&settings);
    if (status == WEFT_OK) status = weft_launcher_detect(&settings, &outer);
    if (status != WEFT_OK) return status;
    int each = job->launch->nranks;
    if (outer.passes_ids)
        return weft_fail(WEFT_INVALID_USAGE, "under %s, --join needs WEFT_ROOT", outer.name);
    if (outer.nranks > WEFT_MAX_RANKS / each)
        return weft_fail(WEFT_INVALID_ARGUMENT, "%d times %d ranks are more than %d", outer.nranks, each,
                         WEFT_MAX_RANKS);
    job->first_rank = outer.rank * each;
    job->world_size = outer.nranks * each;
    return WEFT_OK;
}

static void bind_to_cpu(int rank, int nranks) {
    cpu_set_t cpus;
    if (sched_getaffinity(0, sizeof cpus, &cpus) != 0 || CPU_COUNT(&cpus) < nranks) return;
    for (int cpu = 0, place = 0; cpu < CPU_SETSIZE; cpu++)
        if (CPU_ISSET(cpu, &cpus) && place++ != rank) CPU_CLR(cpu, &cpus);
    sched_setaffinity(0, sizeof cpus, &cpus);
}

static _Noreturn void become_rank(const struct job *job, int rank, pid_t launcher, const sigset_t *mask) {
    const struct weft_launch *launch = job->launch;
    if (prctl(PR_SET_PDEATHSIG, SIGKILL) != 0 || getppid() != launcher) _exit(EXIT_FAILURE);
    sigprocmask(SIG_SETMASK, mask, NULL);
    set_number("WEFT_RANK", "", job->first_rank + rank);
    set_number("WEFT_WORLD_SIZE", "", job->world_size);
    if (launch->nnodes > 0) set_number("WEFT_HOSTID", "node", rank * launch->nnodes / launch->nranks);
    if (launch->bind) bind_to_cpu(rank, launch->nranks);
    if (rank > 0) dup2(open("/dev/null", O_RDONLY | O_CLOEXEC), STDIN_FILENO);
    exit(launch->run(launch->argument));
}

static void signal_ranks(const struct job *job, int signal) {
    for (int rank = 0; rank < job->launch->nranks; rank++)
        if (job->pids[rank] > 0) kill(job->pids[rank], signal);
}

static void begin_ending(struct job *job, int exit_status) {
    if (job->exit_status != 0) return;
    job->exit_status = exit_status;
    job->next_signal_at = weft_now() + grace;
}

static void reap(struct job *job) {
    for (int rank = 0, status; rank < job->launch->nranks; rank++) {
        if (job->pids[rank] <= 0 || waitpid(job->pids[rank], &status, WNOHANG) <= 0) continue;
        job->pids[rank] = 0;
        job->running--;
        if (status == 0 || job->exit_status != 0) continue;
        if (WIFSIGNALED(status))
            fprintf(stderr, "%s: rank %d died of signal %d (%s)\n", job->launch->tool, job->first_rank + rank,
                    WTERMSIG(status), strsignal(WTERMSIG(status)));
        else
            fprintf(stderr, "%s: rank %d exited with status %d\n", job->launch->tool, job->first_rank + rank,
                    WEXITSTATUS(status));
        begin_ending(job, WIFSIGNALED(status) ? 128 + WTERMSIG(status) : WEXITSTATUS(status));
    }
}

static void watch(struct job *job, const sigset_t *signals) {
    for (reap(job); job->running > 0; reap(job)) {
        int64_t left = job->next_signal_at - weft_now();
        struct timespec timeout = weft_timespec(left > 0 ? left : 0);
        int signal = sigtimedwait(signals, NULL, job->exit_status ? &timeout : NULL);
        if (signal > 0 && signal != SIGCHLD) {
            signal_ranks(job, signal);
            begin_ending(job, 128 + signal);
        } else if (job->exit_status && left <= 0) {
            signal_ranks(job, job->next_signal);
            job->next_signal = SIGKILL;
            job->next_signal_at = weft_now() + grace;
        }
    }
}

int weft_launch(const struct weft_launch *launch) {
    if (launch->nnodes > launch->nranks) {
        weft_set_error("%d nodes are more than the %d ranks", launch->nnodes, launch->nranks);
        return weft_complain(launch->tool, WEFT_EXIT_USAGE);
    }
    struct job job = {.launch = launch, .root = -1, .next_signal = SIGTERM};
    if ((launch->joins ? join_job(&job) : found_job(&job)) != WEFT_OK)
        return weft_complain(launch->tool, EXIT_FAILURE);
    sigset_t signals, before;
    sigemptyset(&signals);
    for (const int *each = (const int[]){SIGCHLD, SIGINT, SIGTERM, SIGHUP, 0}; *each; each++) {
        struct sigaction action;
        if (*each == SIGCHLD) signal(SIGCHLD, SIG_DFL);
        if (sigaction(*each, NULL, &action) == 0 && action.sa_handler != SIG_IGN)
            sigaddset(&signals, *each); /* as under nohup */
    }
    sigprocmask(SIG_BLOCK, &signals, &before);
    fflush(NULL);

    for (pid_t launcher = getpid(); job.running < launch->nranks; job.running++) {
        pid_t pid = job.pids[job.running] = fork();
        if (pid == 0) become_rank(&job, job.running, launcher, &before);
        if (pid > 0) continue;
        weft_set_system_error("cannot start rank %d", job.running);
        begin_ending(&job, weft_complain(launch->tool, EXIT_FAILURE));
        break;
    }
    watch(&job, &signals);
    weft_fd_close(job.root);
    return job.exit_status;
}

int weft_join_or_launch(struct weft_launch launch, size_t buffer_bytes) {
    struct weft_settings settings;
    if (!launch.nranks && !launch.nnodes) {
        if (weft_settings_read(&settings) != WEFT_OK) return weft_complain(launch.tool, EXIT_FAILURE);
        if (weft_launcher_is_present(&settings)) return launch.run(launch.argument);
    }

    if (!launch.nranks) launch.nranks = launch.nnodes > 2 ? launch.nnodes : 2;
    size_t memory = (size_t)sysconf(_SC_PHYS_PAGES) * (size_t)sysconf(_SC_PAGESIZE);
    if (buffer_bytes <= memory / 2 / (size_t)launch.nranks) return weft_launch(&launch);
    weft_set_error(
        "two buffers of %zu bytes on each of %d ranks are more memory than this machine has; ask for less",
        buffer_bytes, launch.nranks);
    return weft_complain(launch.tool, WEFT_EXIT_USAGE);
}
