#include "loop.h"

#include <err.h>
#include <fcntl.h>
#include <sched.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

enum { MOST_RANKS = 128, LEAST_SAMPLES = 5, MOST_SAMPLES = 4000, PAGE = 4096 };
enum { MOST_BATCH = 8, MOST_BATCH_BYTES = 32 << 20 };
static const int64_t patience = 1000000; /* nanoseconds at a meeting, before a rank turns to its library */

struct test_case {
    int64_t collective, count;
    int64_t picoseconds; /* the result */
};

/* The file that the ranks share. method.py writes all but the first page, as 64-bit numbers. */
struct job {
    _Alignas(PAGE) atomic_int seats_taken;
    _Alignas(128) atomic_long arrivals;
    _Alignas(128) int64_t took[MOST_RANKS];
    int64_t clock; /* rank 0's, by which all decide alike when to stop */

    _Alignas(PAGE) int64_t nranks;
    int64_t nanoseconds_per_case, uses_library_memory, ncpus, ncases;
    int64_t cpus[MOST_RANKS];
    struct test_case cases[];
};

/* The buffers of one call. */
struct buffers {
    float *input, *output;
};

struct trial {
    enum collective collective;
    size_t count, input_count, output_count;
    int batch;
    struct buffers calls[MOST_BATCH];
};

static struct job *job;
static const struct library *library;

static int64_t now(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return time.tv_sec * 1000000000 + time.tv_nsec;
}

static bool is_crowded(void) {
    return job->nranks > job->ncpus;
}

/* ---- Meeting ---- */

void loop_join(const char *path) {
    struct stat file;
    int fd = path ? open(path, O_RDWR | O_CLOEXEC) : -1;
    if (fd < 0 || fstat(fd, &file) != 0)
        errx(EXIT_FAILURE, "there is no job: bench/compare starts this program");
    job = mmap(NULL, (size_t)file.st_size, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
    if (job == MAP_FAILED) err(EXIT_FAILURE, "cannot map %s", path);
    close(fd);

    int seat = atomic_fetch_add(&job->seats_taken, 1);
    cpu_set_t cpus;
    CPU_ZERO(&cpus);
    for (int i = 0; i < job->ncpus; i++)
        if (is_crowded() || i == seat) CPU_SET((size_t)job->cpus[i], &cpus);
    if (sched_setaffinity(0, sizeof cpus, &cpus) != 0) err(EXIT_FAILURE, "cannot move to its CPU");
}

/* Returns once all ranks are here, and orders what they wrote before against what they read afterwards. */
static void meet(void) {
    long everybody = (atomic_fetch_add(&job->arrivals, 1) / job->nranks + 1) * job->nranks;
    int64_t since = now();
    for (unsigned spins = 1; atomic_load(&job->arrivals) < everybody; spins++) {
        if (is_crowded()) sched_yield();
        if (library->nudge && spins % 256 == 0 && now() - since > patience) library->nudge();
    }
}

/* ---- Data ----
 *
 * An element of input is its rank's base, plus a number below 1024 that depends on its place and its call. So
 * sums are exact in any order, and data that is stale or misplaced shows. */

static float base_of(int64_t rank) {
    return (float)(1024 * rank);
}

static float pattern(size_t place, uint32_t stamp) {
    return (float)(int32_t)(((uint32_t)place * 2654435761U + stamp * 2246822519U) >> 22);
}

static void fill(float *input, size_t count, uint32_t stamp) {
    float base = base_of(library->rank);
    for (size_t i = 0; i < count; i++) input[i] = base + pattern(i, stamp);
}

/* Against the sum of the inputs of ranks `first` to `last`, from `place` on. */
static size_t count_wrong(const float *block, size_t count, int64_t first, int64_t last, size_t place,
                          uint32_t stamp) {
    float terms = (float)(last - first + 1), bases = terms * base_of(first + last) / 2;
    size_t wrong = 0;
    for (size_t i = 0; i < count; i++) wrong += block[i] != bases + terms * pattern(place + i, stamp);
    return wrong;
}

static void check(const struct trial *trial, const float *output, uint32_t stamp) {
    size_t count = trial->count, wrong = 0;
    bool scatters = trial->collective == ALL_TO_ALL || trial->collective == REDUCE_SCATTER;
    size_t place = scatters ? (size_t)library->rank * count : 0;
    if (trial->collective == ALL_TO_ALL || trial->collective == ALL_GATHER)
        for (int64_t rank = 0; rank < job->nranks; rank++)
            wrong += count_wrong(output + (size_t)rank * count, count, rank, rank, place, stamp);
    else
        wrong = count_wrong(output, count, 0, job->nranks - 1, place, stamp);
    if (wrong > 0)
        errx(EXIT_FAILURE, "rank %d got %zu wrong elements of %zu", library->rank, wrong,
             trial->output_count);
}

/* ---- Buffers ---- */

static bool uses_library_memory(void) {
    return job->uses_library_memory && library->allocate;
}

static float *allocate(size_t count) {
    float *buffer = (uses_library_memory() ? library->allocate : malloc)(count * sizeof(float));
    if (!buffer) errx(EXIT_FAILURE, "there is no memory for %zu floats", count);
    return buffer;
}

static struct trial open_trial(enum collective collective, size_t count) {
    size_t all = count * (size_t)job->nranks;
    struct trial trial = {collective, count, .batch = 1};
    trial.input_count = collective == ALL_TO_ALL || collective == REDUCE_SCATTER ? all : count;
    trial.output_count = collective == ALL_TO_ALL || collective == ALL_GATHER ? all : count;

    /* Crowded ranks leave a meeting one after another, which would be most of one call's time. */
    size_t bytes = sizeof(float) * (collective == ALL_GATHER ? all : trial.input_count);
    while (is_crowded() && trial.batch < MOST_BATCH && (size_t)(trial.batch + 1) * bytes <= MOST_BATCH_BYTES)
        trial.batch++;
    for (struct buffers *call = trial.calls; call < trial.calls + trial.batch; call++) {
        call->input = allocate(trial.input_count);
        call->output = collective == ALL_REDUCE_IN_PLACE ? call->input : allocate(trial.output_count);
    }
    return trial;
}

static void close_trial(const struct trial *trial) {
    void (*release)(void *) = uses_library_memory() ? library->release : free;
    for (const struct buffers *call = trial->calls; call < trial->calls + trial->batch; call++) {
        if (call->output != call->input) release(call->output);
        release(call->input);
    }
}

/* ---- Timing ---- */

/* The slowest rank's nanoseconds for one batch. */
static int64_t sample(const struct trial *trial) {
    static uint32_t stamp;
    for (int i = 0; i < trial->batch; i++)
        fill(trial->calls[i].input, trial->input_count, stamp + (uint32_t)i);
    meet();
    int64_t start = now();
    for (int i = 0; i < trial->batch; i++)
        library->call(trial->collective, trial->calls[i].input, trial->calls[i].output, trial->count);
    int64_t end = now();

    job->took[library->rank] = end - start;
    if (library->rank == 0) job->clock = end;
    meet();
    for (int i = 0; i < trial->batch; i++) check(trial, trial->calls[i].output, stamp++);
    int64_t slowest = 0;
    for (int rank = 0; rank < job->nranks; rank++)
        if (job->took[rank] > slowest) slowest = job->took[rank];
    return slowest;
}

/* Takes at least so many, goes on for so long, and returns their number. */
static int take_samples(const struct trial *trial, int least, int64_t nanoseconds, int64_t *samples) {
    samples[0] = sample(trial);
    int64_t deadline = job->clock + nanoseconds;
    int taken = 1;
    while (taken < least || (taken < MOST_SAMPLES && job->clock < deadline)) samples[taken++] = sample(trial);
    return taken;
}

static int compare_samples(const void *left, const void *right) {
    int64_t a = *(const int64_t *)left, b = *(const int64_t *)right;
    return (a > b) - (a < b);
}

static void time_case(struct test_case *test_case) {
    static int64_t samples[MOST_SAMPLES];
    struct trial trial = open_trial((enum collective)test_case->collective, (size_t)test_case->count);
    take_samples(&trial, 2, job->nanoseconds_per_case / 4, samples); /* to warm up */
    int taken = take_samples(&trial, LEAST_SAMPLES, job->nanoseconds_per_case, samples);
    qsort(samples, (size_t)taken, sizeof *samples, compare_samples);
    if (library->rank == 0) test_case->picoseconds = samples[taken / 2] * 1000 / trial.batch;
    close_trial(&trial);
}

void loop_run(const struct library *timed) {
    library = timed;
    for (int i = 0; i < job->ncases; i++) time_case(&job->cases[i]);
    meet();
}
