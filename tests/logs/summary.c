/* What WEFT_DEBUG=info says, as a callback hears it. */
#include "support/job.h"

#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* The process's, which may have several ranks. */
static struct {
    pthread_mutex_t lock;
    char text[16 * KIB];
} heard = {PTHREAD_MUTEX_INITIALIZER, ""};

static void hear(void *context, weft_log_level_t level, const char *message) {
    EXPECT(context == &heard && level == WEFT_LOG_INFO);
    EXPECT(weft_set_log_callback(NULL, NULL) == WEFT_INVALID_USAGE);
    pthread_mutex_lock(&heard.lock);
    size_t used = strlen(heard.text);
    snprintf(heard.text + used, sizeof heard.text - used, "%s\n", message);
    pthread_mutex_unlock(&heard.lock);
}

static void start(struct rank *self, const char *settings) {
    EXPECT_OK(weft_set_log_callback(hear, &heard));
    rejoin(self, settings);
}

/* Collective: how often the job's processes have said this. */
static int times_said(const struct rank *self, const char *words) {
    int own = 0, all = 0;
    meet(self);
    pthread_mutex_lock(&heard.lock);
    for (const char *at = heard.text; (at = strstr(at, words)); at++) own++;
    pthread_mutex_unlock(&heard.lock);
    for (int rank = 0, last_pid = 0; rank < self->nranks; rank++) {
        int theirs[2] = {getpid(), own};
        share(self, rank, theirs, sizeof theirs);
        if (theirs[0] != last_pid) all += theirs[1];
        last_pid = theirs[0];
    }
    return all;
}

#define EXPECT_SAID(words, times)       \
    (times_said(self, words) == (times) \
         ? (void)0                      \
         : FAIL("\"%s\" was not said %d times:\n%s", words, times, heard.text))

static void the_job_and_each_node_are_described_once(struct rank *self) {
    start(self, "WEFT_DEBUG=info WEFT_SINGLE_COPY=off");
    EXPECT_SAID("5 ranks on host memory, on 2 nodes of up to 3\n", 1);
    EXPECT_SAID("node 0 of 2 has ranks 0 to 2;", 1);
    EXPECT_SAID("node 1 of 2 has ranks 3 to 4;", 1);
    EXPECT_SAID("shared memory, without single copy;", 2);
    EXPECT_SAID("the network is ", 2);
    EXPECT_SAID("\nall_reduce: ", 1);
    int of_job = 7, of_nodes = 2 * 2 + times_said(self, "NVML is not used");
    EXPECT(of_nodes <= 2 * 3);
    EXPECT_SAID("\n", of_job + of_nodes);
}

static void split_and_leave(const struct rank *self, int color, int key) {
    weft_comm_t child = NULL;
    EXPECT_OK(weft_comm_split(self->comm, color, key, &child));
    EXPECT_OK(weft_comm_destroy(child));
}

static void later_communicators_say_little(struct rank *self) {
    start(self, "WEFT_DEBUG=info");
    int lines = times_said(self, "\n");
    split_and_leave(self, 0, 0);
    EXPECT_SAID("\n", lines);
    split_and_leave(self, 0, -self->rank);
    EXPECT_SAID("\n", lines + 1);
    for (int i = 0; i < 3; i++) split_and_leave(self, self->rank / 2, 0);
    EXPECT_SAID("2 ranks on host memory, on 1 node\n", 2);
    EXPECT_SAID("\nall_reduce: ", 2);
    EXPECT_SAID("settings:", 1);
    EXPECT_SAID("shared memory", 1);
}

static void settings_show_where_they_differ(struct rank *self) {
    start(self, "NCCL_DEBUG=INFO WEFT_DEBUG= WEFT_TOKEN=hunter2 WEFT_PEER_TIMEOUT=0.5m WEFT_LANES=2 "
                "WEFT_ACCUMULATE=Auto");
    EXPECT_SAID("settings: WEFT_LANES=2, NCCL_DEBUG=INFO,", 1);
    EXPECT_SAID("WEFT_TOKEN=(hidden)", 1);
    EXPECT_SAID("hunter2", 0);
    EXPECT_SAID("WEFT_PEER_TIMEOUT", 0);
}

/* The line is built anew from what really runs. */
static void algorithms_are_those_that_run(struct rank *self) {
    start(self, "WEFT_DEBUG=info WEFT_ALGO=all_reduce:tree>=1M");
    char wanted[256] = "\nall_reduce: ";
    float *data = memset(allocate(MIB), 0, MIB);
    const char *earlier = "", *name = NULL;
    for (size_t bytes = 64; bytes <= MIB; bytes *= 2, earlier = name) {
        EXPECT_OK(
            weft_all_reduce(data, data, bytes / sizeof *data, WEFT_FLOAT32, WEFT_SUM, self->comm, NULL));
        EXPECT_OK(weft_comm_last_algorithm(self->comm, &name));
        size_t used = strlen(wanted), unit = bytes >= MIB ? MIB : bytes >= KIB ? KIB : 1;
        if (!*earlier)
            snprintf(wanted + used, sizeof wanted - used, "%s", name);
        else if (strcmp(name, earlier) != 0)
            snprintf(wanted + used, sizeof wanted - used, ", %s from %zu%s", name, bytes / unit,
                     unit == MIB   ? "M\n"
                     : unit == KIB ? "K"
                                   : "");
    }
    free(data);
    EXPECT(strstr(wanted, "tree from 1M"));
    EXPECT_SAID(wanted, 1);
}

static void nothing_is_said_by_default(struct rank *self) {
    start(self, "WEFT_DEBUG=");
    EXPECT_SAID("\n", 0);
}

static void each_rank_has_a_file(struct rank *self) {
    char directory[] = "/tmp/weft-test-XXXXXX", text[1024] = "", wanted[64];
    unsetenv("RANK");
    EXPECT(mkdtemp(directory) && chdir(directory) == 0);
    rejoin(self, "WEFT_DEBUG=trace WEFT_DEBUG_FILE=rank%r");
    leave(self);
    snprintf(wanted, sizeof wanted, "rank%d", self->rank);
    FILE *file = fopen(wanted, "re");
    EXPECT(file && fread(text, 1, sizeof text - 1, file) > 0 && fclose(file) == 0);
    EXPECT(unlink(wanted) == 0 && rmdir(directory) == 0);
    snprintf(wanted, sizeof wanted, "trace: rank %d of 2 is on node 0", self->rank);
    EXPECT(strstr(text, wanted));
}

int main(int argc, char **argv) {
    static const struct job jobs[] = {
        LESSER_JOB(the_job_and_each_node_are_described_once, "aaabb", .unjoined = true),
        JOB(the_job_and_each_node_are_described_once, "aaabb", .unjoined = true, .threads = true),
        JOB(later_communicators_say_little, "aaaa", .unjoined = true),
        JOB(settings_show_where_they_differ, "aa", .unjoined = true),
        JOB(algorithms_are_those_that_run, "aaa", .unjoined = true),
        JOB(nothing_is_said_by_default, "aa", .unjoined = true),
        JOB(each_rank_has_a_file, "aa", .unjoined = true),
    };
    return run_jobs(jobs, LENGTH(jobs), argc, argv);
}
