#include "cli/doctor/aide.h"

#include "base/clock.h"
#include "base/log.h"
#include "control/socket.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

static const int64_t time_to_die = WEFT_SECOND;

static const char warning_mark[] = "weft warns: ";

/* A callback, so that WEFT_DEBUG_FILE takes no warning away. */
static void write_to_log(void *context, weft_log_level_t level, const char *message) {
    (void)context;
    dprintf(STDERR_FILENO, "%s%s\n", level == WEFT_LOG_WARN ? warning_mark : "weft: ", message);
}

static void close_inherited(int kept) {
    DIR *descriptors = opendir("/proc/self/fd");
    if (!descriptors) return;
    for (const struct dirent *entry; (entry = readdir(descriptors));) {
        int fd = (int)strtol(entry->d_name, NULL, 10);
        if (fd > STDERR_FILENO && fd != kept && fd != dirfd(descriptors)) close(fd);
    }
    closedir(descriptors);
}

static _Noreturn void serve(const struct weft_aide *aide, int line, pid_t parent) {
    if (prctl(PR_SET_PDEATHSIG, SIGKILL) != 0 || getppid() != parent) _exit(EXIT_FAILURE);
    dup2(aide->log, STDERR_FILENO);
    dup2(aide->log, STDOUT_FILENO);
    dup2(open("/dev/null", O_RDONLY | O_CLOEXEC), STDIN_FILENO);
    close_inherited(line);
    weft_log_set_callback(write_to_log, NULL); /* this program's log, and the library's */
    weft_set_log_callback(write_to_log, NULL);
    for (void (*task)(void *); weft_socket_receive(line, (void *)&task, sizeof task, WEFT_NEVER, NULL);) {
        task(aide->shared);
        weft_socket_send(line, "", 1, WEFT_NEVER, NULL);
    }
    _exit(EXIT_SUCCESS);
}

static weft_status_t start(struct weft_aide *aide) {
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0, ends) != 0)
        return weft_fail_errno("cannot start a process");
    pid_t parent = getpid(), pid = fork();
    if (pid == 0) serve(aide, ends[1], parent);
    weft_status_t status = pid > 0 ? WEFT_OK : weft_fail_errno("cannot start a process");
    close(ends[1]);
    if (status != WEFT_OK) return close(ends[0]), status;
    aide->pid = pid;
    aide->line = ends[0];
    return WEFT_OK;
}

/* Returns the signal that ended it, or 0. */
static int stop(struct weft_aide *aide) {
    int status = 0;
    kill(aide->pid, SIGKILL);
    for (int64_t deadline = weft_now() + time_to_die;
         waitpid(aide->pid, &status, WNOHANG) == 0 && weft_now() < deadline;)
        usleep(2000);
    close(aide->line);
    aide->pid = 0;
    return WIFSIGNALED(status) ? WTERMSIG(status) : 0;
}

weft_status_t weft_aide_open(struct weft_aide *aide, size_t bytes) {
    *aide = (struct weft_aide){0};
    void *shared = mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    if (shared == MAP_FAILED) return weft_fail_memory("the checks");
    signal(SIGCHLD, SIG_DFL); /* or its id could be another process's by the time that it is killed */
    *aide = (struct weft_aide){shared, bytes, .log = memfd_create("doctor", MFD_CLOEXEC)};
    if (aide->log < 0) aide->log = open("/dev/null", O_RDWR | O_CLOEXEC);
    return start(aide);
}

void weft_aide_close(struct weft_aide *aide) {
    if (!aide->shared) return;
    if (aide->pid) stop(aide);
    close(aide->log);
    munmap(aide->shared, aide->bytes);
    *aide = (struct weft_aide){0};
}

weft_status_t weft_aide_run(struct weft_aide *aide, void (*task)(void *shared), int64_t timeout) {
    if (!aide->pid && start(aide) != WEFT_OK)
        return weft_fail(WEFT_SYSTEM_ERROR, "has failed: %s", weft_error_text());
    int64_t deadline = weft_deadline(weft_now(), timeout);
    if (weft_socket_send(aide->line, (const void *)&task, sizeof task, deadline, NULL) &&
        weft_socket_receive(aide->line, &(char){0}, 1, deadline, NULL))
        return WEFT_OK;
    bool is_late = errno == ETIMEDOUT;
    int signal = stop(aide);
    if (is_late) return weft_fail(WEFT_TIMED_OUT, "has not ended after %.3g s", weft_seconds(timeout));
    return weft_fail(WEFT_SYSTEM_ERROR, "has crashed (%s)", signal ? strsignal(signal) : "it exited");
}

bool weft_aide_take_warning(struct weft_aide *aide, char *text, size_t bytes) {
    char line[4096];
    for (ssize_t got; (got = pread(aide->log, line, sizeof line - 1, aide->log_read)) > 0;) {
        line[got] = '\0';
        size_t length = strcspn(line, "\n");
        line[length] = '\0';
        aide->log_read += (off_t)length + ((ssize_t)length < got);
        if (strncmp(line, warning_mark, strlen(warning_mark)) == 0)
            return snprintf(text, bytes, "%s", line + strlen(warning_mark)) >= 0;
        fprintf(stderr, "%s\n", line);
    }
    return false;
}
