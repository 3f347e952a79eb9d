/* Ranks that have less CPU than they could use. These count CPU time, which other load does not add to. */
#include "containers/common.h"

#include <dirent.h>
#include <sched.h>
#include <stdlib.h>
#include <time.h>

static double cpu_seconds(void) {
    struct timespec used;
    EXPECT(clock_gettime(CLOCK_PROCESS_CPUTIME_ID, &used) == 0);
    return (double)used.tv_sec + 1e-9 * (double)used.tv_nsec;
}

/* Not the first, to which libraries under libfabric move a thread. */
static cpu_set_t keep_to_the_last_cpu(void) {
    cpu_set_t mask;
    EXPECT(sched_getaffinity(0, sizeof mask, &mask) == 0);
    for (int cpu = 0; CPU_COUNT(&mask) > 1; cpu++) CPU_CLR(cpu, &mask);
    EXPECT(sched_setaffinity(0, sizeof mask, &mask) == 0);
    return mask;
}

static void expect_threads_within(const cpu_set_t *mask) {
    DIR *threads = opendir("/proc/self/task");
    int count = 0, strays = 0;
    EXPECT(threads);
    for (const struct dirent *entry; (entry = readdir(threads));) {
        cpu_set_t found;
        pid_t thread = (pid_t)strtol(entry->d_name, NULL, 10);
        if (thread <= 0 || sched_getaffinity(thread, sizeof found, &found) != 0) continue;
        strays += !CPU_EQUAL(&found, mask);
        count++;
    }
    closedir(threads);
    /* A sanitizer may have a thread from before the mask. */
    EXPECT(count >= 2 && strays <= SANITIZED);
}

/* A rank that spun would take a whole share of the CPU: an eighth at least. */
static void waiting_and_idle_ranks_sleep(struct rank *self) {
    const double late = testing_long() ? 5 : 0.7;
    cpu_set_t mask = keep_to_the_last_cpu();
    keep_log();
    rejoin(self, "WEFT_DEBUG=info");
    EXPECT(any_has_logged(self, "ranks outnumber CPUs"));
    check_traffic(self, NO_RANKS);
    EXPECT_OK(weft_barrier(self->comm, NULL));
    meet(self);
    double before = cpu_seconds();
    if (self->rank == 0) sleep_us((int)(late * 1e6));
    double idle = cpu_seconds() - before;
    EXPECT_OK(weft_barrier(self->comm, NULL));
    double waiting = cpu_seconds() - before;
    if (idle > 0.01 * late || waiting > 0.06 * late)
        FAIL("in %g s, it used %g s of CPU while idle and %g s in all", late, idle, waiting);
    expect_threads_within(&mask);
}

int main(int argc, char **argv) {
    static const struct job jobs[] = {
        JOB(waiting_and_idle_ranks_sleep, "aaaaaaaa", .unjoined = true),
        JOB(waiting_and_idle_ranks_sleep, "aab", .unjoined = true, .long_only = true),
    };
    return run_jobs(jobs, LENGTH(jobs), argc, argv);
}
