#include "bench.h"

#include "base/parse.h"
#include "cli/launch.h"

#include <getopt.h>
#include <limits.h>
#include <string.h>

enum { MOST_SIZES = 100000 };

#define MOST_BYTES ((size_t)1 << 40)

/* In the order of their values, and then "all". */
static const char *const op_names[] = {"sum",      "prod|product", "max",      "min", "avg|average|mean",
                                       "band|and", "bor|or",       "bxor|xor", "all", NULL};

void print_usage(void) {
    printf(
        "Usage: weft-bench COLLECTIVE [FLAGS]\n"
        "       weft-bench limits [FLAGS]  against the machine's limits; see weft-bench limits --help\n"
        "       weft-bench pages [FLAGS]   one-sided transfers; see weft-bench pages --help\n\nCollectives:");
    for (const struct benchmark *each = benchmarks; each->name; each++)
        printf("%s%s", (each - benchmarks) % 6 ? " " : "\n  ", each->name);
    puts("\n  moe, which has flags of its own: see weft-bench moe --help\n\nFlags:\n"
         "  -b, --minbytes SIZE   the first size, such as 8 or 4M (8)\n"
         "  -e, --maxbytes SIZE   the last size (32M, or the first if that is larger)\n"
         "  -f, --stepfactor N    multiply the size by this (2)\n"
         "  -i, --stepbytes SIZE  or else add this\n"
         "  -n, --iters N         timed calls at each size (from 2000 for small sizes down to 10)\n"
         "  -w, --warmup_iters N  calls before those (a tenth as many)\n"
         "  -d, --datatype TYPE   float32, bfloat16, int8, ..., or all (float32)\n"
         "  -o, --op OP           sum, prod, max, min, avg, band, bor, bxor or all (sum)\n"
         "  -r, --root RANK       (0)\n"
         "  -c, --check N         checked calls at each size (1)\n"
         "  -g, --ngpus N         1 puts each rank on a GPU, the default if there is one; more starts that "
         "many\n"
         "                        ranks; 0 uses host memory\n"
         "  -G, --cudagraph N     capture the timed calls in a graph, and replay it N times (0)\n"
         "  --alloc KIND          buffers from malloc or the library, or on a GPU registered (malloc)\n"
         "  --json                print JSON in place of the table\n"
         "  -J, --output_file F   write JSON to a file as well\n"
         "  --ranks N             start N ranks on this machine (2, unless a launcher started this)\n"
         "  --nodes M             treat them as M nodes, which talk through the network plugin");
}

static weft_status_t parse_set(const char *flag, const char *text, const char *const *names, int count,
                               unsigned *set) {
    int index = 0;
    weft_status_t status = weft_parse_choice(flag, text, names, &index);
    *set = index == count ? (1U << count) - 1 : 1U << index;
    return status;
}

static weft_status_t parse_types(const char *flag, const char *text, void *types) {
    const char *names[WEFT_TYPES + 2] = {[WEFT_TYPES] = "all"};
    for (int type = 0; type < WEFT_TYPES; type++) names[type] = weft_type_spellings(type);
    return parse_set(flag, text, names, WEFT_TYPES, types);
}

static weft_status_t parse_ops(const char *flag, const char *text, void *ops) {
    return parse_set(flag, text, op_names, WEFT_OPS, ops);
}

static weft_status_t parse_alloc(const char *flag, const char *text, void *into) {
    struct options *options = into;
    int choice = 0;
    weft_status_t status = weft_parse_choice(
        flag, text, (const char *const[]){"malloc", "library", "registered", NULL}, &choice);
    options->library_memory = choice > 0;
    options->registered = choice == 2;
    return status;
}

/* Those with two names have nccl-tests' own. */
static weft_status_t parse_flags(int argc, char **argv, struct options *options) {
    const struct weft_flag flags[] = {
        {"-b", "--minbytes", .size = &options->least_bytes, .most = MOST_BYTES},
        {"-e", "--maxbytes", .size = &options->most_bytes, .most = MOST_BYTES},
        {"-i", "--stepbytes", .size = &options->step_bytes, .least = 1, .most = MOST_BYTES},
        {"-f", "--stepfactor", .number = &options->factor, .least = 1, .most = 1 << 20},
        {"-n", "--iters", .number = &options->iterations, .least = 1, .most = INT_MAX},
        {"-w", "--warmup_iters", .number = &options->warmups, .most = INT_MAX},
        {"-d", "--datatype", .parse = parse_types, .into = &options->types},
        {"-o", "--op", .parse = parse_ops, .into = &options->ops},
        {"-r", "--root", .number = &options->root, .most = WEFT_MAX_RANKS - 1},
        {"-c", "--check", .number = &options->checks, .most = INT_MAX},
        {"-g", "--ngpus", .number = &options->gpus, .most = WEFT_MOST_LOCAL_RANKS},
        {"-G", "--cudagraph", .number = &options->replays, .most = INT_MAX},
        {"-J", "--output_file", .text = &options->json_path},
        {"--ranks", .number = &options->nranks, .least = 1, .most = WEFT_MOST_LOCAL_RANKS},
        {"--nodes", .number = &options->nnodes, .least = 1, .most = WEFT_MOST_LOCAL_RANKS},
        {"--alloc", .parse = parse_alloc, .into = options},
        {"--json", .is_given = &options->json},
        {"--help", "-h", .is_given = &options->help},
        {0},
    };
    return weft_parse_flags(argc, argv, flags, WEFT_WORDS_ANYWHERE);
}

/* all_reduce, AllReduce, all-reduce, or nccl-tests' all_reduce_perf. */
static weft_status_t find_benchmark(const char *typed, struct options *options) {
    char letters[32];
    size_t length = 0;
    for (const char *c = typed; *c && length < sizeof letters; c++)
        if (!strchr("_- ", *c)) letters[length++] = *c;
    if (length > 4 && memcmp(letters + length - 4, "perf", 4) == 0) length -= 4;
    for (options->benchmark = benchmarks; options->benchmark->name; options->benchmark++)
        if (weft_text_is((struct weft_text){letters, length}, options->benchmark->spellings)) return WEFT_OK;
    return weft_fail(WEFT_INVALID_ARGUMENT, "\"%s\" is not a collective; --help lists them", typed);
}

static weft_status_t settle_sizes(struct options *options) {
    size_t usual_least = 8, usual_most = (size_t)32 << 20;
    if (options->least_bytes == SIZE_MAX)
        options->least_bytes = options->most_bytes < usual_least ? options->most_bytes : usual_least;
    if (options->most_bytes == SIZE_MAX)
        options->most_bytes = options->least_bytes > usual_most ? options->least_bytes : usual_most;
    if (options->least_bytes > options->most_bytes)
        return weft_fail(WEFT_INVALID_ARGUMENT, "-b is %zu bytes, which is more than -e, %zu",
                         options->least_bytes, options->most_bytes);
    /* As in nccl-tests: a factor wins, and a factor of 1 means steps. */
    if (options->factor > 1) options->step_bytes = 0;
    if (options->factor == 1 && options->step_bytes == 0) options->step_bytes = (size_t)1 << 20;
    if (options->factor == 0) options->factor = 2;
    if (options->step_bytes &&
        (options->most_bytes - options->least_bytes) / options->step_bytes >= MOST_SIZES)
        return weft_fail(WEFT_INVALID_ARGUMENT, "-i gives more than %d sizes", MOST_SIZES);
    if (options->benchmark->moves_nothing) options->least_bytes = options->most_bytes = 0;
    return WEFT_OK;
}

weft_status_t parse_options(int argc, char **argv, struct options *options) {
    *options = (struct options){.least_bytes = SIZE_MAX,
                                .most_bytes = SIZE_MAX,
                                .iterations = -1,
                                .warmups = -1,
                                .checks = 1,
                                .gpus = -1,
                                .types = 1U << WEFT_FLOAT32,
                                .ops = 1U << WEFT_SUM};
    weft_status_t status = parse_flags(argc, argv, options);
    if (status != WEFT_OK || options->help) return status;
    if (argc - optind != 1)
        return weft_fail(WEFT_INVALID_ARGUMENT, "name one collective, such as all_reduce; see --help");
    status = find_benchmark(argv[optind], options);
    if (status != WEFT_OK) return status;
    if (!options->benchmark->reduces) options->ops = 1U << WEFT_SUM;
    if (options->ops % (1U << WEFT_BAND) == 0 && options->types % (1U << WEFT_FLOAT16) == 0)
        return weft_fail(WEFT_INVALID_ARGUMENT, "bitwise operators take integer types; choose one with -d");
    return settle_sizes(options);
}
