#include "cli/watch/process.h"

#include <fcntl.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

struct process {
    char state;
    pid_t parent;
};

static struct process read_process(pid_t pid) {
    char path[32], line[160] = "";
    snprintf(path, sizeof path, "/proc/%d/stat", pid);
    int fd = open(path, O_RDONLY | O_CLOEXEC);
    bool is_read = fd >= 0 && read(fd, line, sizeof line - 1) > 0;
    if (fd >= 0) close(fd);
    const char *name_end = is_read ? strrchr(line, ')') : NULL;
    if (!name_end || strlen(name_end) <= strlen(") S")) return (struct process){'X', 0};
    return (struct process){name_end[2], (pid_t)strtol(name_end + strlen(") S"), NULL, 10)};
}

enum weft_process_state weft_process_state(pid_t pid) {
    char state = read_process(pid).state;
    return strchr("ZX", state)   ? WEFT_PROCESS_GONE
           : strchr("Tt", state) ? WEFT_PROCESS_STOPPED
                                 : WEFT_PROCESS_RUNS;
}

pid_t weft_process_parent(pid_t pid) {
    return read_process(pid).parent;
}
