/* weft-bench limits: two ranks' all-reduce beside what the machine can do at best. The sides of each
 * comparison take turns, so that the machine's moods affect both. */
#include "bench.h"

#include "base/clock.h"
#include "base/parse.h"
#include "cli/client.h"
#include "cli/command_line.h"
#include "cli/launch.h"
#include "kernels/cpu/kernels.h"

#include <getopt.h>
#include <sched.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#define MIB ((size_t)1 << 20)

enum { MOST_ROUNDS = 99, SMALL_CALLS = 2000, GROWTH = 16, SPINS_PER_LOOK = 1 << 16 };

struct line {
    _Alignas(128) _Atomic uint64_t count;
};

struct flags {
    size_t large, largest;
    int rounds;
    bool help;
    struct line *lines; /* one for each rank, in memory that they share */
};

struct rank {
    const struct flags *flags;
    weft_comm_t comm;
    int rank;
    uint64_t exchanges;
    const struct weft_kernels *kernels;
    void *input, *output;
};

struct trial {
    weft_status_t (*run)(struct rank *self, const struct trial *trial);
    size_t bytes;
    weft_type_t type;
    int calls;
};

/* ---- Flags ---- */

static const char usage[] =
    "Usage: weft-bench limits [FLAGS]\n\n"
    "Times an all-reduce of two ranks on this machine, in the library's memory, beside the best that it "
    "could do.\n\n"
    "  --large SIZE          that is held against a plain copy, and timed in 16-bit types (64M)\n"
    "  -e, --maxbytes SIZE   that is held against a sixteenth of it; it takes four times as much memory "
    "(1G)\n"
    "  -n, --iters N         rounds, of which the median counts (9)";

static weft_status_t take_flags(int argc, char **argv, struct flags *flags) {
    size_t most = (size_t)sysconf(_SC_PHYS_PAGES) * (size_t)sysconf(_SC_PAGESIZE) / 5;
    const struct weft_flag known[] = {
        {"--large", .size = &flags->large, .least = 4096, .most = most},
        {"-e", "--maxbytes", .size = &flags->largest, .least = 4096, .most = most},
        {"-n", "--iters", .number = &flags->rounds, .least = 1, .most = MOST_ROUNDS},
        {"--help", "-h", .is_given = &flags->help},
        {0},
    };
    weft_status_t status = weft_parse_flags(argc, argv, known, WEFT_WORDS_ANYWHERE);
    if (status == WEFT_OK && optind < argc)
        return weft_fail(WEFT_INVALID_ARGUMENT, "\"%s\" is not a flag; see limits --help", argv[optind]);
    return status;
}

/* ---- What is timed ---- */

static weft_status_t all_reduce(struct rank *self, const struct trial *trial) {
    return weft_from_library(weft_all_reduce(self->input, self->output,
                                             trial->bytes / weft_type_bytes(trial->type), trial->type,
                                             WEFT_SUM, self->comm, NULL));
}

/* Each rank writes a line, and waits to see the other's. */
static weft_status_t exchange_line(struct rank *self, const struct trial *trial) {
    (void)trial;
    struct line *lines = self->flags->lines;
    atomic_store_explicit(&lines[self->rank].count, ++self->exchanges, memory_order_relaxed);
    for (unsigned spins = 1;
         atomic_load_explicit(&lines[!self->rank].count, memory_order_relaxed) < self->exchanges; spins++) {
        if (spins % SPINS_PER_LOOK != 0) continue;
        sched_yield();
        weft_status_t status = weft_from_library(weft_comm_check(self->comm));
        if (status != WEFT_OK) return status;
    }
    return WEFT_OK;
}

/* Any all-reduce reads each input once, and writes each output once. */
static weft_status_t copy_past_cache(struct rank *self, const struct trial *trial) {
    self->kernels->copy(&(struct weft_operands){(const void *[]){self->input}, .destinations = &self->output,
                                                .nsources = 1, .ndestinations = 1, .stream = true},
                        trial->bytes);
    self->kernels->fence();
    return WEFT_OK;
}

/* ---- Timing ---- */

/* The slower rank's microseconds for one call. */
static weft_status_t time_trial(struct rank *self, const struct trial *trial, double *time) {
    weft_status_t status = weft_from_library(weft_barrier(self->comm, NULL));
    int64_t start = weft_now();
    for (int call = 0; call < trial->calls && status == WEFT_OK; call++) status = trial->run(self, trial);
    *time = (double)(weft_now() - start) / WEFT_MICROSECOND / trial->calls;
    if (status != WEFT_OK) return status;
    return weft_from_library(weft_all_reduce(time, time, 1, WEFT_FLOAT64, WEFT_MAX, self->comm, NULL));
}

static int compare_numbers(const void *left, const void *right) {
    return (*(const double *)left > *(const double *)right) -
           (*(const double *)left < *(const double *)right);
}

static double median(double *numbers, int count) {
    qsort(numbers, (size_t)count, sizeof *numbers, compare_numbers);
    return numbers[count / 2];
}

/* The first round warms up. */
static weft_status_t compare(struct rank *self, const char *what, struct trial trial, const char *against,
                             struct trial bound) {
    int rounds = self->flags->rounds;
    double times[MOST_ROUNDS + 1], bounds[MOST_ROUNDS + 1], ratios[MOST_ROUNDS + 1];
    for (int round = 0; round <= rounds; round++) {
        weft_status_t status = time_trial(self, &trial, &times[round]);
        if (status == WEFT_OK) status = time_trial(self, &bound, &bounds[round]);
        if (status != WEFT_OK) return status;
        ratios[round] = times[round] / bounds[round];
    }
    if (self->rank == 0)
        printf("%-9s %8s %13.3f   %-22s %13.3f %7.2f\n", what, weft_size_text(trial.bytes).text,
               median(times + 1, rounds), against, median(bounds + 1, rounds), median(ratios + 1, rounds));
    return WEFT_OK;
}

static long resident_kib(void) {
    char line[128] = "", *second = line;
    FILE *file = fopen("/proc/self/statm", "re");
    if (file && fgets(line, sizeof line, file)) second += strcspn(line, " ");
    if (file) fclose(file);
    return strtol(second, NULL, 10) * (sysconf(_SC_PAGESIZE) / 1024);
}

/* In place, no rank maps the other's buffer, which would count as its own. */
static weft_status_t measure_memory(struct rank *self) {
    struct rank in_place = *self;
    struct trial largest = {all_reduce, self->flags->largest, WEFT_FLOAT32, 1}, smaller = largest;
    in_place.output = in_place.input;
    smaller.bytes /= GROWTH;
    weft_status_t status = all_reduce(&in_place, &smaller);
    long before = resident_kib();
    if (status == WEFT_OK) status = all_reduce(&in_place, &largest);
    if (status == WEFT_OK && self->rank == 0)
        printf("# From %s to %s, the rank's memory grew by %ld KiB.\n", weft_size_text(smaller.bytes).text,
               weft_size_text(largest.bytes).text, resident_kib() - before);
    return status;
}

static weft_status_t compare_all(struct rank *self) {
    size_t bytes = self->flags->large, largest = self->flags->largest;
    struct trial large = {all_reduce, bytes, WEFT_FLOAT32, 1};
    if (self->rank == 0)
        printf("%-9s %8s %13s   %-22s %13s %7s\n", "# type", "size", "us", "against", "us", "ratio");
    weft_status_t status = compare(self, "float32", (struct trial){all_reduce, 8, WEFT_FLOAT32, SMALL_CALLS},
                                   "exchanging a line", (struct trial){exchange_line, .calls = SMALL_CALLS});
    if (status == WEFT_OK)
        status = compare(self, "float32", large, "a copy on each rank",
                         (struct trial){copy_past_cache, bytes, .calls = 1});
    if (status == WEFT_OK)
        status =
            compare(self, "bfloat16", (struct trial){all_reduce, bytes, WEFT_BFLOAT16, 1}, "float32", large);
    if (status == WEFT_OK)
        status =
            compare(self, "float16", (struct trial){all_reduce, bytes, WEFT_FLOAT16, 1}, "float32", large);
    if (status != WEFT_OK) return status;
    return compare(self, "float32", (struct trial){all_reduce, largest, WEFT_FLOAT32, 1}, "a sixteenth of it",
                   (struct trial){all_reduce, largest / GROWTH, WEFT_FLOAT32, 1});
}

/* ---- A rank ---- */

/* The bytes are ordinary numbers in each type. */
static weft_status_t set_up(struct rank *self) {
    size_t bytes = self->flags->large > self->flags->largest ? self->flags->large : self->flags->largest;
    weft_status_t status = weft_comm_init_from_env(&self->comm);
    if (status == WEFT_OK) status = weft_comm_rank(self->comm, &self->rank);
    if (status == WEFT_OK) status = weft_mem_alloc(&self->input, bytes);
    if (status == WEFT_OK) status = weft_mem_alloc(&self->output, bytes);
    if (status != WEFT_OK) return weft_from_library(status);
    memset(self->input, 0x3c, bytes);
    memset(self->output, 0, bytes);
    self->kernels = weft_best_kernels();
    return WEFT_OK;
}

static int run_rank(void *flags) {
    struct rank self = {.flags = flags};
    weft_status_t status = set_up(&self);
    if (status == WEFT_OK) status = measure_memory(&self);
    if (status == WEFT_OK) status = compare_all(&self);
    if (status != WEFT_OK) weft_complain("weft-bench", EXIT_FAILURE);
    if (status != WEFT_OK && self.comm) weft_comm_abort(self.comm);
    if (self.comm) weft_comm_destroy(self.comm);
    weft_mem_free(self.input);
    weft_mem_free(self.output);
    return status == WEFT_OK ? EXIT_SUCCESS : EXIT_FAILURE;
}

int time_limits(int argc, char **argv) {
    struct flags flags = {64 * MIB, 1024 * MIB, 9, .help = false};
    if (take_flags(argc, argv, &flags) != WEFT_OK) return weft_complain("weft-bench", WEFT_EXIT_USAGE);
    if (flags.help) return puts(usage), EXIT_SUCCESS;
    flags.lines =
        mmap(NULL, 2 * sizeof *flags.lines, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    if (flags.lines == MAP_FAILED)
        return weft_set_system_error("cannot map a page"), weft_complain("weft-bench", EXIT_FAILURE);
    return weft_join_or_launch(
        (struct weft_launch){"weft-bench", 2, 0, true, run_rank, &flags, .joins = false}, flags.largest);
}
