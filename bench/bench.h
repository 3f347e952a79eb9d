/* weft-bench: times one collective over a range of sizes, and checks its results. */
#ifndef WEFT_BENCH_H
#define WEFT_BENCH_H

#include "base/status.h"
#include "base/types.h"

#include <stdio.h>

/* ---- cases.c: what can be timed ---- */

/* One call, as one rank makes it. */
struct call {
    const struct benchmark *benchmark;
    weft_comm_t comm;
    void *stream; /* NULL on the host */
    int rank, nranks, root;
    weft_type_t type;
    weft_op_t op;
    size_t count; /* of one block */
    char *input, *output;
    size_t *counts; /* `count` for each rank */
};

/* Where block b of a rank's output comes from, if nothing is reduced. */
enum origin { FROM_RANK_B, FROM_ROOT, FROM_PREVIOUS };

struct benchmark {
    const char *name, *spellings;
    weft_status_t (*call)(const struct call *call);
    double (*bus_factor)(double nranks); /* nccl-tests' ratio of bus bandwidth to algorithm bandwidth */
    enum origin origin;
    bool split_input, split_output; /* into a block for each rank */
    bool reduces, has_root, root_output;
    bool never_in_place, moves_nothing, unplanned;
};

extern const struct benchmark benchmarks[]; /* ends with a NULL name */

/* ---- options.c ---- */

struct options {
    const struct benchmark *benchmark;
    size_t least_bytes, most_bytes, step_bytes; /* without step_bytes, sizes grow by the factor */
    int factor;
    int iterations, warmups; /* -1 suits them to the size */
    int checks, root;
    unsigned types, ops; /* a bit for each */
    int nranks, nnodes;  /* to start; 0 where not given */
    int gpus;            /* -1 is a GPU for each rank if there is any, and 0 is the host */
    int replays;         /* of a graph of the timed calls; 0 makes none */
    bool library_memory, registered, json, help;
    const char *json_path;
};

weft_status_t parse_options(int argc, char **argv, struct options *options);
void print_usage(void);

/* ---- data.c ---- */

/* From 0 to 3, which every type holds. */
uint64_t encode_number(weft_type_t type, unsigned value);

void fill_input(const struct call *call);

/* In elements, or -1 if memory ran out. */
int64_t count_wrong(const struct call *call);

/* ---- main.c. Both wait for their calls. ---- */

weft_status_t repeat_call(const struct call *call, int times);

/* After a barrier. With `replays` they are a graph, and *elapsed is of one replay. */
weft_status_t time_calls(const struct call *call, int iterations, int replays, int64_t *elapsed);

/* ---- moe/ ---- */

/* Returns the exit status. */
int moe_command(int argc, char **argv);

/* ---- limits.c and pages.c: commands with flags of their own. They return the exit status. ---- */

int time_limits(int argc, char **argv);
int time_pages(int argc, char **argv);

/* ---- report.c ---- */

struct measurement {
    bool taken;
    double microseconds;
    int64_t wrong; /* over all ranks; -1 if not checked */
};

struct report {
    const struct options *options;
    FILE *table, *json; /* either may be NULL */
    int rows, measurements;
    double bus_total;
    int64_t wrong;
};

weft_status_t report_open(struct report *report, int nranks, int nnodes, bool on_gpu);

/* Out of place, and then in place. */
void report_row(struct report *report, const struct call *call, const char *algorithm,
                const struct measurement measured[2]);

weft_status_t report_close(struct report *report, bool complete);

static inline size_t blocks_of(const struct call *call) {
    return call->benchmark->split_input || call->benchmark->split_output ? (size_t)call->nranks : 1;
}

static inline size_t bytes_of(const struct call *call) {
    return call->count * blocks_of(call) * weft_type_bytes(call->type);
}

#endif
