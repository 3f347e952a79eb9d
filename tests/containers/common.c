#include "containers/common.h"

#include <dirent.h>
#include <signal.h>
#include <stdio.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

void check_traffic(const struct rank *self, unsigned ranks_with_library_memory) {
    struct call lent = plain_call(ALL_TO_ALL, 40000, 1);
    lent.shared_input = ranks_with_library_memory;
    check_call(self->comm, plain_call(ALL_REDUCE, 3, 0));
    check_call(self->comm, plain_call(ALL_REDUCE, MIB / 2, 0));
    check_call(self->comm, lent);
    check_shift(self->comm, 1, 300 * KIB, 2);
}

void expect_nodes(const struct rank *self, int nnodes) {
    int found = 0;
    EXPECT_OK(weft_comm_node_count(self->comm, &found));
    if (found != nnodes) FAIL("%d nodes, not %d", found, nnodes);
}

int count_entries(const char *directory) {
    DIR *entries = opendir(directory);
    int count = -2;
    EXPECT(entries);
    while (readdir(entries)) count++;
    closedir(entries);
    return count;
}

pid_t start_child(void) {
    pid_t child = fork();
    EXPECT(child >= 0);
    if (child == 0) prctl(PR_SET_PDEATHSIG, SIGKILL);
    return child;
}

int reap(pid_t child) {
    int status = -1;
    EXPECT(waitpid(child, &status, 0) == child);
    return status;
}

bool is_possible(bool (*attempt)(void)) {
    int status = -1;
    pid_t child = fork();
    if (child == 0) _exit(!attempt());
    return child > 0 && waitpid(child, &status, 0) == child && status == 0;
}

int skip_because(const char *reason) {
    printf("skipped: %s\n", reason);
    return EXIT_SKIPPED;
}
