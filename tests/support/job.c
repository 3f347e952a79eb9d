#include "support/board.h"

#include <fnmatch.h>
#include <setjmp.h>
#include <signal.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#include <cmocka.h>

enum { HANG_SECONDS = 90, MAX_JOBS = 128, NAME_BYTES = 256 };

struct launch {
    const struct job *job;
    struct board *board;
    int nranks, running;
    pid_t pids[MAX_RANKS]; /* of the process that each rank leads, while it runs */
    char verdict[128];     /* empty while all is well */
};

/* cmocka catches these to go on with the next test, which a child must not do. */
static const int crash_signals[] = {SIGSEGV, SIGBUS, SIGFPE, SIGILL, SIGSYS};
static struct sigaction crash_actions[LENGTH(crash_signals)];
static bool skipped_any;

/* libfabric 1.17 never frees its description of a TCP endpoint or connection. */
__attribute__((visibility("default"))) const char *__lsan_default_suppressions(void);
const char *__lsan_default_suppressions(void) {
    return "leak:libfabric.so";
}

static void start_process(struct launch *launch, int leader) {
    fflush(NULL);
    pid_t pid = fork();
    if (pid == 0) {
        prctl(PR_SET_PDEATHSIG, SIGKILL);
        for (size_t i = 0; i < LENGTH(crash_signals); i++)
            sigaction(crash_signals[i], &crash_actions[i], NULL);
        run_process(launch->job, launch->board, leader);
    }
    if (pid < 0) {
        snprintf(launch->verdict, sizeof launch->verdict, "cannot fork rank %d", leader);
        return;
    }
    launch->pids[leader] = pid;
    launch->running++;
}

static void reap(struct launch *launch, int rank) {
    int status;
    if (!launch->pids[rank] || waitpid(launch->pids[rank], &status, WNOHANG) <= 0) return;
    launch->pids[rank] = 0;
    launch->running--;
    if (WIFEXITED(status) && WEXITSTATUS(status) != 0)
        snprintf(launch->verdict, sizeof launch->verdict, "the process of rank %d exited with %d", rank,
                 WEXITSTATUS(status));
    if (WIFSIGNALED(status) && !(WTERMSIG(status) == SIGKILL && launch->board->seats[rank].doomed))
        snprintf(launch->verdict, sizeof launch->verdict, "the process of rank %d died: %s", rank,
                 strsignal(WTERMSIG(status)));
}

static void watch(struct launch *launch) {
    unsigned cases = 0;
    time_t progress = time(NULL);
    while (launch->running > 0 && !*launch->verdict) {
        sleep_us(3000);
        for (int rank = 0; rank < launch->nranks; rank++) reap(launch, rank);
        if (launch->board->cases != cases) progress = time(NULL);
        cases = launch->board->cases;
        if (time(NULL) - progress > HANG_SECONDS)
            snprintf(launch->verdict, sizeof launch->verdict, "no rank has moved for %d s", HANG_SECONDS);
    }
}

static void stop(const struct launch *launch) {
    for (int rank = 0; rank < launch->nranks; rank++)
        if (launch->pids[rank]) kill(launch->pids[rank], SIGKILL);
    for (int rank = 0; rank < launch->nranks; rank++)
        if (launch->pids[rank]) waitpid(launch->pids[rank], NULL, 0);
}

static void report(const struct launch *launch) {
    if (launch->board->failed) fprintf(stderr, "%s\n", launch->board->failure);
    for (int rank = 0; rank < launch->nranks; rank++)
        fprintf(stderr, "  rank %d was at: %s\n", rank, launch->board->seats[rank].doing);
}

static bool has_its_plugin(const struct job *job) {
    bool one_node = job->layout[strspn(job->layout, (char[]){job->layout[0], '\0'})] == '\0';
    return one_node | HAVE_OFI_PLUGIN;
}

static void run_job(void **state) {
    const struct job *job = *state;
    if (!has_its_plugin(job)) {
        skipped_any = true;
        skip();
    }
    struct launch launch = {.job = job, .nranks = (int)strlen(job->layout)};
    assert_in_range(launch.nranks, 1, MAX_RANKS);
    launch.board =
        mmap(NULL, sizeof *launch.board, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    assert_ptr_not_equal(launch.board, MAP_FAILED);

    for (int rank = 0; rank < launch.nranks; rank++)
        if (leads_process(job, rank)) start_process(&launch, rank);
    watch(&launch);
    stop(&launch);
    bool failed = *launch.verdict || launch.board->failed;
    if (failed) report(&launch);
    munmap(launch.board, sizeof *launch.board);
    if (failed) fail_msg("%s", launch.verdict);
}

static void name_job(const struct job *job, char name[NAME_BYTES]) {
    snprintf(name, NAME_BYTES, "%s %s%s%s%s%s", job->name, job->layout, job->threads ? " threads" : "",
             job->unruly ? " unruly" : "", job->settings ? " " : "", job->settings ? job->settings : "");
}

static bool needs_the_double(const struct job *job) {
    return job->settings && strstr(job->settings, "CUDA_DOUBLE_");
}

int run_jobs(const struct job *jobs, size_t count, int argc, char **argv) {
    static struct job copies[MAX_JOBS];
    static char names[MAX_JOBS][NAME_BYTES];
    static struct CMUnitTest tests[MAX_JOBS];
    size_t chosen = 0, left_out = 0;
    for (size_t i = 0; i < count && count <= MAX_JOBS; i++) {
        struct job *job = &copies[i];
        *job = jobs[i];
        if (getenv("TEST_THREADS")) job->threads = true;
        name_job(job, names[i]);
        if (argc > 1 ? fnmatch(argv[1], names[i], FNM_EXTMATCH) != 0 : job->long_only && !testing_long())
            continue;
        if (getenv("TEST_ON_REAL_GPU") && needs_the_double(job))
            left_out++;
        else
            tests[chosen++] =
                (struct CMUnitTest){.name = names[i], .test_func = run_job, .initial_state = job};
    }
    if (chosen == 0 && left_out > 0) {
        puts("skipped: these jobs need the double of CUDA");
        return EXIT_SKIPPED;
    }
    if (chosen == 0) {
        fprintf(stderr, "no job matches, or there are more than %d\n", MAX_JOBS);
        return EXIT_FAILURE;
    }
    for (size_t i = 0; i < LENGTH(crash_signals); i++) sigaction(crash_signals[i], NULL, &crash_actions[i]);
    if (_cmocka_run_group_tests(argv[0], tests, chosen, NULL, NULL) != 0) return EXIT_FAILURE;
    return skipped_any ? EXIT_SKIPPED : EXIT_SUCCESS;
}
