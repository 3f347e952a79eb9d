/* What deterministic mode costs. Each rank has three communicators: a default one, a deterministic one, and a
 * second default one as a control. They take turns on the same buffers, so that whatever else changes the
 * machine's speed changes all three. Start it with: weft run -n 2 weft-deterministic [LEAST [MOST]] */
#include "base/clock.h"
#include "base/parse.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <weft/weft.h>

enum mode { DEFAULT, DETERMINISTIC, CONTROL, MODES };

/* A round has one batch of calls for each mode. Multiples of 6 give each order of the modes equally often. */
enum { FEWEST_ROUNDS = 12, MOST_ROUNDS = 48, FIRST_CALLS = 10, FIRST_BYTES = 256 << 10 };
static const double batch_seconds = 1e-3;

enum collective { ALL_REDUCE, REDUCE_SCATTER, REDUCE, COLLECTIVES };
static const char *const collective_names[] = {"all_reduce", "reduce_scatter", "reduce"};

struct call {
    enum collective collective;
    weft_type_t type;
    size_t bytes; /* of the input */
};

struct job {
    weft_comm_t world, comms[MODES];
    int rank, nranks;
    void *input, *output;
};

static void must(weft_status_t status) {
    if (status == WEFT_OK) return;
    fprintf(stderr, "weft-deterministic: %s\n", weft_last_error());
    exit(EXIT_FAILURE);
}

static weft_comm_t join(const struct job *job, enum mode mode) {
    weft_unique_id_t id;
    weft_comm_t comm = NULL;
    weft_options_t options = WEFT_OPTIONS_INITIALIZER;
    options.deterministic = mode == DETERMINISTIC;
    if (job->rank == 0) must(weft_serve_unique_id(&id));
    must(weft_broadcast(&id, &id, sizeof id, WEFT_UINT8, 0, job->world, NULL));
    must(weft_comm_init_rank_with(&comm, job->nranks, id, job->rank, &options));
    return comm;
}

static size_t count_of(const struct job *job, struct call call) {
    size_t count = call.bytes / (call.type == WEFT_FLOAT32 ? 4 : 2);
    return call.collective == REDUCE_SCATTER ? count / (size_t)job->nranks : count;
}

static weft_status_t make_call(const struct job *job, struct call call, weft_comm_t comm) {
    size_t count = count_of(job, call);
    if (call.collective == REDUCE)
        return weft_reduce(job->input, job->output, count, call.type, WEFT_SUM, 0, comm, NULL);
    return (call.collective == ALL_REDUCE ? weft_all_reduce : weft_reduce_scatter)(
        job->input, job->output, count, call.type, WEFT_SUM, comm, NULL);
}

/* Seconds for one call, from the first rank's start to the last one's end. A node's ranks share the clock. */
static double time_batch(const struct job *job, struct call call, weft_comm_t comm, int calls) {
    must(weft_barrier(job->world, NULL));
    int64_t span[2] = {-weft_now()};
    for (int i = 0; i < calls; i++) must(make_call(job, call, comm));
    span[1] = weft_now();
    must(weft_all_reduce(span, span, 2, WEFT_INT64, WEFT_MAX, job->world, NULL));
    return weft_seconds(span[0] + span[1]) / calls;
}

/* Also warms the communicators up, with at least 16 MiB each where a batch would move less. */
static int count_calls_in_batch(const struct job *job, struct call call) {
    size_t warming = (16 << 20) / call.bytes;
    for (int mode = 0; mode < MODES; mode++)
        time_batch(job, call, job->comms[mode], warming > 100 ? 100 : (int)warming + 1);
    int calls = 1;
    while (time_batch(job, call, job->comms[DEFAULT], calls) * calls < batch_seconds / 2) calls *= 2;
    return calls;
}

static enum mode whose_turn(int round, int turn) {
    return (enum mode)((round + (round / MODES % 2 ? MODES - turn : turn)) % MODES);
}

static int compare(const void *a, const void *b) {
    return (*(const double *)a > *(const double *)b) - (*(const double *)a < *(const double *)b);
}

static double median(double *values, int count) {
    qsort(values, (size_t)count, sizeof *values, compare);
    return (values[count / 2] + values[(count - 1) / 2]) / 2;
}

/* A ratio is of two times from one round, and the median over the rounds. */
static void report(const struct job *job, struct call call, double times[MODES][MOST_ROUNDS], int rounds) {
    const char *algorithms[MODES];
    for (int mode = 0; mode < MODES; mode++) {
        must(weft_comm_last_algorithm(job->comms[mode], &algorithms[mode]));
        for (int round = 0; round < rounds && mode != DEFAULT; round++)
            times[mode][round] /= times[DEFAULT][round];
    }
    if (job->rank > 0) return;
    printf("%-15s %-9s %9zu %11.2f %6.2f %8.2f  %s, %s\n", collective_names[call.collective],
           call.type == WEFT_FLOAT32 ? "float32" : "bfloat16", call.bytes,
           1e6 * median(times[DEFAULT], rounds), median(times[DETERMINISTIC], rounds),
           median(times[CONTROL], rounds), algorithms[DEFAULT], algorithms[DETERMINISTIC]);
    fflush(stdout);
}

static void compare_warm_calls(const struct job *job, struct call call) {
    double times[MODES][MOST_ROUNDS];
    int calls = count_calls_in_batch(job, call), rounds = call.bytes > 2 << 20 ? FEWEST_ROUNDS : MOST_ROUNDS;
    for (int round = 0; round < rounds; round++)
        for (int turn = 0; turn < MODES; turn++) {
            enum mode mode = whose_turn(round, turn);
            times[mode][round] = time_batch(job, call, job->comms[mode], calls);
        }
    report(job, call, times, rounds);
}

/* These plan, and touch shared memory for the first time. */
static void compare_first_calls(struct job *job, struct call call) {
    double times[MODES][MOST_ROUNDS];
    for (int round = 0; round < FEWEST_ROUNDS; round++)
        for (int turn = 0; turn < MODES; turn++) {
            enum mode mode = whose_turn(round, turn);
            must(weft_comm_destroy(job->comms[mode]));
            job->comms[mode] = join(job, mode);
            times[mode][round] = time_batch(job, call, job->comms[mode], FIRST_CALLS);
        }
    report(job, call, times, FEWEST_ROUNDS);
}

static void print_heading(const struct job *job, const char *title) {
    if (job->rank == 0)
        printf("%s, on %d ranks\n%-15s %-9s %9s %11s %6s %8s  %s\n", title, job->nranks, "collective", "type",
               "bytes", "default, us", "ratio", "control", "algorithms");
}

static void compare_all(struct job *job, size_t least, size_t most) {
    static const weft_type_t types[] = {WEFT_FLOAT32, WEFT_BFLOAT16};
    print_heading(job, "Warm calls");
    for (int i = 0; i < 2 * COLLECTIVES; i++)
        for (struct call call = {i / 2, types[i % 2], least}; call.bytes <= most; call.bytes *= 2)
            if (count_of(job, call) > 0) compare_warm_calls(job, call);
    if (least > FIRST_BYTES || most < FIRST_BYTES) return;
    print_heading(job, "A communicator's first ten calls");
    for (int i = 0; i < 2; i++) compare_first_calls(job, (struct call){ALL_REDUCE, types[i], FIRST_BYTES});
}

static size_t read_size(const char *text) {
    size_t bytes = 0;
    if (weft_read_size(weft_text_trim(text), &bytes) && bytes > 0 && bytes <= 1 << 30) return bytes;
    fprintf(stderr, "weft-deterministic: \"%s\" is not a size from 1 to 1G\n", text);
    exit(2);
}

int main(int argc, char **argv) {
    size_t least = read_size(argc > 1 ? argv[1] : "8"), most = read_size(argc > 2 ? argv[2] : "64M");
    struct job job = {.input = malloc(most), .output = calloc(1, most)};
    if (!job.input || !job.output) {
        perror("weft-deterministic");
        exit(EXIT_FAILURE);
    }
    memset(job.input, 0x3c, most); /* about 0.01 in both types */
    must(weft_comm_init_from_env(&job.world));
    must(weft_comm_rank(job.world, &job.rank));
    must(weft_comm_count(job.world, &job.nranks));
    for (int mode = 0; mode < MODES; mode++) job.comms[mode] = join(&job, mode);
    compare_all(&job, least, most);
    for (int mode = 0; mode < MODES; mode++) must(weft_comm_destroy(job.comms[mode]));
    must(weft_comm_destroy(job.world));
    free(job.input);
    free(job.output);
    return 0;
}
