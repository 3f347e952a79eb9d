/* weft-faults [RANKS [NODES [TRIALS]]]: how soon the slowest rank learns of a fault, and is back at work
 * after it. The ranks loop over all-reduces when it strikes. */
#include "base/clock.h"
#include "cli/times.h"

#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>
#include <weft/weft.h>

enum { MOST_RANKS = 256, MOST_TRIALS = 1000, COUNT = 1024, CALM_CALLS = 5 };

/* Shared by a trial's ranks. */
struct clocks {
    _Atomic int64_t start, end;
};

struct trial {
    int rank, nranks, nnodes, victim;
    weft_comm_t comm;
    struct clocks *clocks;
};

static void require(weft_status_t status, weft_status_t wanted) {
    if (status == wanted) return;
    fprintf(stderr, "weft-faults: %s in place of %s: %s\n", weft_status_string(status),
            weft_status_string(wanted), weft_last_error());
    exit(EXIT_FAILURE);
}

/* Returns whether this rank is the victim, which alone starts it. */
static bool start_clock(const struct trial *trial) {
    if (trial->rank == trial->victim) trial->clocks->start = weft_now();
    return trial->rank == trial->victim;
}

static void stop_clock(const struct trial *trial) {
    int64_t now = weft_now(), latest = 0;
    while (latest < now && !atomic_compare_exchange_weak(&trial->clocks->end, &latest, now)) continue;
}

static weft_status_t reduce(weft_comm_t comm, size_t count) {
    static float data[COUNT];
    return weft_all_reduce(data, data, count, WEFT_FLOAT32, WEFT_SUM, comm, NULL);
}

static weft_status_t reduce_until_failure(weft_comm_t comm) {
    weft_status_t status = WEFT_OK;
    while (status == WEFT_OK) status = reduce(comm, COUNT);
    return status;
}

/* ---- The faults ---- */

static void await_death(struct trial *trial) {
    if (start_clock(trial)) raise(SIGKILL);
    require(reduce_until_failure(trial->comm), WEFT_PEER_FAILED);
}

static void time_death(struct trial *trial) {
    await_death(trial);
    stop_clock(trial);
}

static void time_shrink(struct trial *trial) {
    weft_comm_t shrunk = NULL;
    await_death(trial);
    require(weft_comm_shrink(trial->comm, NULL, 0, &shrunk), WEFT_OK);
    require(reduce(shrunk, COUNT), WEFT_OK);
    stop_clock(trial);
    weft_comm_destroy(shrunk);
}

static void time_other_count(struct trial *trial) {
    if (start_clock(trial)) reduce(trial->comm, 1);
    require(reduce_until_failure(trial->comm), WEFT_MISMATCH);
    stop_clock(trial);
}

/* Each waits for a broadcast from the next, so that no message shows the difference. */
static void time_other_root(struct trial *trial) {
    char byte = 0;
    start_clock(trial);
    weft_broadcast(&byte, &byte, 1, WEFT_UINT8, (trial->rank + 1) % trial->nranks, trial->comm, NULL);
    require(reduce_until_failure(trial->comm), WEFT_MISMATCH);
    stop_clock(trial);
}

static void *abort_soon(void *argument) {
    const struct trial *trial = argument;
    usleep(10000);
    start_clock(trial);
    weft_comm_abort(trial->comm);
    return NULL;
}

static void time_abort(struct trial *trial) {
    pthread_t thread;
    bool aborts = trial->rank == trial->victim && pthread_create(&thread, NULL, abort_soon, trial) == 0;
    require(reduce_until_failure(trial->comm), WEFT_ABORTED);
    stop_clock(trial);
    if (aborts) pthread_join(thread, NULL);
}

static const struct fault {
    const char *name;
    void (*strike)(struct trial *trial);
} faults[] = {
    {"a kill, until the error", time_death},
    {"a kill, until an all-reduce after the shrink", time_shrink},
    {"an abort, until the error", time_abort},
    {"another count, until the error", time_other_count},
    {"ranks that wait for each other, until the error", time_other_root},
};

/* ---- Trials ---- */

static _Noreturn void run_rank(const struct fault *fault, struct trial trial, weft_unique_id_t id) {
    char node[16];
    snprintf(node, sizeof node, "%d", trial.rank * trial.nnodes / trial.nranks);
    setenv("WEFT_HOSTID", node, 1);
    require(weft_comm_init_rank(&trial.comm, trial.nranks, id, trial.rank), WEFT_OK);
    /* A fault may overtake the last of these, which the next call then shows. */
    for (int i = 0; i < CALM_CALLS; i++) reduce(trial.comm, COUNT);
    fault->strike(&trial);
    weft_comm_destroy(trial.comm);
    _exit(EXIT_SUCCESS);
}

static int64_t run_trial(const struct fault *fault, struct trial trial) {
    weft_unique_id_t id;
    trial.clocks->start = trial.clocks->end = 0;
    require(weft_get_unique_id(&id), WEFT_OK);
    fflush(stdout);
    for (trial.rank = 0; trial.rank < trial.nranks; trial.rank++) {
        pid_t pid = fork();
        if (pid == 0) run_rank(fault, trial, id);
        if (pid < 0) perror("weft-faults: fork"), exit(EXIT_FAILURE);
    }
    for (int status = 0; wait(&status) > 0;)
        if (status != 0 && !(WIFSIGNALED(status) && WTERMSIG(status) == SIGKILL)) exit(EXIT_FAILURE);
    return trial.clocks->end - trial.clocks->start;
}

static int read_number(const char *text, int least, int most, const char *name) {
    char *end = NULL;
    long number = strtol(text, &end, 10);
    if (!*end && number >= least && number <= most) return (int)number;
    fprintf(stderr, "weft-faults [RANKS [NODES [TRIALS]]]: %s is \"%s\", not %d to %d\n", name, text, least,
            most);
    exit(2);
}

int main(int argc, char **argv) {
    struct trial trial = {.nranks = argc > 1 ? read_number(argv[1], 2, MOST_RANKS, "RANKS") : 8};
    trial.nnodes = argc > 2 ? read_number(argv[2], 1, trial.nranks, "NODES") : 1;
    int trials = argc > 3 ? read_number(argv[3], 1, MOST_TRIALS, "TRIALS") : 16;
    trial.clocks =
        mmap(NULL, sizeof *trial.clocks, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    if (trial.clocks == MAP_FAILED) return perror("weft-faults: mmap"), EXIT_FAILURE;

    printf("%-48s %10s %10s\n", "From", "median, ms", "worst, ms");
    for (const struct fault *fault = faults; fault < faults + sizeof faults / sizeof *faults; fault++) {
        int64_t times[MOST_TRIALS];
        for (int i = 0; i < trials; i++) trial.victim = i % trial.nranks, times[i] = run_trial(fault, trial);
        weft_sort_times(times, trials);
        printf("%-48s %10.1f %10.1f\n", fault->name, 1e3 * weft_seconds(times[trials / 2]),
               1e3 * weft_seconds(times[trials - 1]));
    }
    return 0;
}
