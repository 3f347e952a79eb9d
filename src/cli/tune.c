#include "cli/commands.h"

#include "cli/launch.h"
#include "cli/tune/contest.h"

#include <getopt.h>
#include <stdlib.h>
#include <unistd.h>

static const char tool[] = "weft tune";

/* Gather and scatter have one algorithm, and uneven all-to-all is planned without its sizes. */
static const unsigned tunable =
    ((1U << WEFT_COLLECTIVES) - 1) & ~(1U << WEFT_GATHER | 1U << WEFT_SCATTER | 1U << WEFT_ALL_TO_ALL_V);

struct options {
    unsigned collectives; /* a bit for each */
    size_t least_bytes, most_bytes;
    int samples, nranks, nnodes, gpus;
    bool help;
    struct weft_record record;
};

static int print_usage(void) {
    puts("Usage: weft tune [COLLECTIVE...] [OPTION...]\n"
         "\n"
         "Times the algorithms of each collective, or of all, and writes the fastest to a table for "
         "WEFT_TUNING_FILE.\n"
         "Start it as you start the job, once for each rank. Without a launcher it starts its own "
         "ranks.\n"
         "\n"
         "  -o, --output FILE    the table, which keeps its other entries (weft-tuning.txt)\n"
         "  -b, --minbytes SIZE  the first size (8)\n"
         "  -e, --maxbytes SIZE  the last size (32M, or the first if that is larger)\n"
         "  -f, --stepfactor N   multiply the size by this (4)\n"
         "  -g, --ngpus N        1 puts each rank on a GPU, the default if there is one; "
         "more starts that many ranks;\n"
         "                       0 tunes for host memory\n"
         "  --samples N          of each algorithm at each size, up to 99 (5)\n"
         "  -n, --ranks N        start that many ranks on this machine (2)\n"
         "  --nodes N            and treat them as that many nodes\n"
         "  --json               print every time as JSON");
    return EXIT_SUCCESS;
}

static weft_status_t parse_collective(const char *text, struct options *options) {
    enum weft_collective collective;
    weft_status_t status = weft_find_collective(text, &collective);
    if (status != WEFT_OK) return status;
    options->collectives |= 1U << collective;
    return tunable >> collective & 1
               ? WEFT_OK
               : weft_fail(WEFT_INVALID_ARGUMENT, "%s has nothing to tune", weft_collective_name(collective));
}

static weft_status_t parse_options(int argc, char **argv, struct options *options) {
    const size_t most = (size_t)1 << 40;
    const struct weft_flag flags[] = {
        {"-o", "--output", .text = &options->record.path},
        {"-b", "--minbytes", .size = &options->least_bytes, .least = 4, .most = most},
        {"-e", "--maxbytes", .size = &options->most_bytes, .least = 4, .most = most},
        {"-f", "--stepfactor", .number = &options->record.factor, .least = 2, .most = 1024},
        {"-g", "--ngpus", .number = &options->gpus, .most = WEFT_MOST_LOCAL_RANKS},
        {"--samples", .number = &options->samples, .least = 1, .most = WEFT_MOST_SAMPLES},
        {"--ranks", "-n", .number = &options->nranks, .least = 2, .most = WEFT_MOST_LOCAL_RANKS},
        {"--nodes", .number = &options->nnodes, .least = 1, .most = WEFT_MOST_LOCAL_RANKS},
        {"--json", .is_given = &options->record.json},
        {"--help", "-h", .is_given = &options->help},
        {0},
    };
    *options = (struct options){
        .least_bytes = 8, .samples = 5, .gpus = -1, .record = {"weft-tuning.txt", .factor = 4}};
    weft_status_t status = weft_parse_flags(argc, argv, flags, WEFT_WORDS_ANYWHERE);
    for (int i = optind; i < argc && status == WEFT_OK; i++) status = parse_collective(argv[i], options);
    if (status != WEFT_OK) return status;
    if (!options->collectives) options->collectives = tunable;
    if (options->gpus > 1 && options->nranks == 0) options->nranks = options->gpus;
    if (!options->most_bytes)
        options->most_bytes = options->least_bytes > 32 << 20 ? options->least_bytes : 32 << 20;
    if (!*options->record.path) return weft_fail(WEFT_INVALID_ARGUMENT, "-o needs a file's name");
    return options->least_bytes <= options->most_bytes
               ? WEFT_OK
               : weft_fail(WEFT_INVALID_ARGUMENT, "-b is more than -e");
}

/* Steps from a contest with no entrants, or from the last one, to the next. Returns false after the last. */
static bool next_contest(const struct options *options, struct weft_contest *contest) {
    size_t bytes = contest->bytes * (size_t)options->record.factor;
    int collective = (int)contest->collective;
    if (bytes == 0 || bytes > options->most_bytes) {
        collective += contest->nentrants > 0;
        while (collective < WEFT_COLLECTIVES && !(options->collectives >> collective & 1)) collective++;
        bytes = collective == WEFT_BARRIER ? 0 : options->least_bytes;
    }
    *contest = (struct weft_contest){collective, .bytes = bytes};
    return collective < WEFT_COLLECTIVES;
}

static int count_contests(const struct options *options) {
    int count = 0;
    for (struct weft_contest contest = {0}; next_contest(options, &contest); contest.nentrants = 1) count++;
    return count;
}

static int run_rank(void *argument) {
    struct options *options = argument;
    struct weft_contest_arena arena = {0};
    weft_status_t status = weft_arena_open(&arena, options->gpus, options->most_bytes);
    bool records = status == WEFT_OK && arena.rank == 0;
    if (records)
        status = weft_record_open(&options->record, weft_job_of(&arena.cluster), count_contests(options));
    for (struct weft_contest contest = {0}; status == WEFT_OK && next_contest(options, &contest);) {
        status = weft_contest_hold(&arena, options->samples, &contest);
        if (status == WEFT_OK && records) status = weft_record_add(&options->record, &contest);
    }
    if (records && weft_record_close(&options->record, status == WEFT_OK) != WEFT_OK)
        status = WEFT_SYSTEM_ERROR;
    if (status == WEFT_OK) status = weft_flush_output("the results");
    if (status != WEFT_OK) weft_complain(tool, EXIT_FAILURE);
    if (status != WEFT_OK && arena.comm) weft_comm_abort(arena.comm);
    if (status != WEFT_OK && arena.meeting) weft_comm_abort(arena.meeting);
    weft_arena_close(&arena);
    return status == WEFT_OK ? EXIT_SUCCESS : EXIT_FAILURE;
}

int weft_command_tune(int argc, char **argv) {
    struct options options;
    if (parse_options(argc, argv, &options) != WEFT_OK) return weft_complain(tool, WEFT_EXIT_USAGE);
    if (options.help) return print_usage();
    return weft_join_or_launch(
        (struct weft_launch){tool, options.nranks, options.nnodes, true, run_rank, &options, .joins = false},
        options.most_bytes);
}
