#include "control/launchers/scontrol.h"

#include "base/process.h"
#include "base/wait.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <spawn.h>
#include <stdio.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

/* Returns -1 if it cannot be run. */
static pid_t start(const char *node, int output) {
    char *command[] = {"scontrol", "show", "node", (char *)node, NULL};
    posix_spawn_file_actions_t actions;
    pid_t pid = -1;
    if (posix_spawn_file_actions_init(&actions) != 0) return -1;
    bool started = posix_spawn_file_actions_adddup2(&actions, output, STDOUT_FILENO) == 0 &&
                   posix_spawn_file_actions_adddup2(&actions, output, STDERR_FILENO) == 0 &&
                   posix_spawnp(&pid, *command, &actions, NULL, command, environ) == 0;
    posix_spawn_file_actions_destroy(&actions);
    return started ? pid : -1;
}

/* Returns whether it came to the end. */
static bool read_all(int fd, char *text, size_t room, int64_t deadline, const struct weft_fault *cancel) {
    while (room > 0 && weft_poll_unless(cancel, &(struct pollfd){.fd = fd, .events = POLLIN}, 1, deadline)) {
        ssize_t got = read(fd, text, room);
        if (got <= 0) return got == 0;
        text += got;
        room -= (size_t)got;
    }
    return false;
}

bool weft_scontrol_address(const char *node, int64_t deadline, const struct weft_fault *cancel,
                           char address[WEFT_HOST_BYTES]) {
    int ends[2];
    if (pipe2(ends, O_CLOEXEC) != 0) return false;
    int ours = weft_fd_adopt(ends[0]), theirs = weft_fd_adopt(ends[1]);
    pid_t pid = ours >= 0 && theirs >= 0 ? start(node, theirs) : -1;
    weft_fd_close(theirs);
    char text[8192] = "";
    if (pid > 0 && !read_all(ours, text, sizeof text - 1, deadline, cancel)) kill(pid, SIGKILL);
    weft_fd_close(ours);
    while (pid > 0 && waitpid(pid, NULL, 0) < 0 && errno == EINTR) continue;

    const char *field = strstr(text, " NodeAddr=");
    return field && sscanf(field, " NodeAddr=%255[^ \n]", address) == 1;
}
