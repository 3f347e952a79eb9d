/* The flags, the measurements and the table. */
#include "moe.h"

#include "base/clock.h"
#include "base/parse.h"
#include "cli/client.h"
#include "cli/launch.h"
#include "cli/text.h"

#include <inttypes.h>
#include <limits.h>
#include <stdlib.h>

/* ---- Flags ---- */

enum { MOST_SIZES = 16 };

struct flags {
    int sizes[MOST_SIZES], nsizes; /* in tokens */
    int hidden, experts, top_k, type;
    int iterations; /* 0 suits them to the size */
    int gpus, replays, nranks, nnodes;
    bool json, help;
};

static const char usage[] =
    "Usage: weft-bench moe [FLAGS]\n\n"
    "  --tokens N     of each rank; give it again for another row of the table (128 and 4096)\n"
    "  --hidden N     elements in a token (7168)\n"
    "  --experts N    of all ranks (64)\n"
    "  --top-k N      experts for each token (8)\n"
    "  -d TYPE        a floating one (bfloat16)\n"
    "  -n N           timed calls (from 200 for few tokens down to 5)\n"
    "  -g N, -G N, --ranks N, --nodes M, --json   as for the collectives";

static weft_status_t parse_type(const char *flag, const char *text, void *type) {
    const char *names[WEFT_TYPES - WEFT_FLOAT16 + 1] = {0};
    for (int i = 0; WEFT_FLOAT16 + i < WEFT_TYPES; i++) names[i] = weft_type_spellings(WEFT_FLOAT16 + i);
    weft_status_t status = weft_parse_choice(flag, text, names, type);
    *(int *)type += WEFT_FLOAT16;
    return status;
}

static weft_status_t add_size(const char *flag, const char *text, void *into) {
    struct flags *flags = into;
    if (flags->nsizes == MOST_SIZES) return weft_fail(WEFT_INVALID_ARGUMENT, "%s is given too often", flag);
    return weft_parse_int(flag, text, 1, 1 << 24, &flags->sizes[flags->nsizes++]);
}

static weft_status_t parse_flags(int argc, char **argv, struct flags *flags) {
    const struct weft_flag known[] = {
        {"--tokens", .parse = add_size, .into = flags},
        {"--hidden", .number = &flags->hidden, .least = 1, .most = 1 << 24},
        {"--experts", .number = &flags->experts, .least = 1, .most = 1 << 24},
        {"--top-k", .number = &flags->top_k, .least = 1, .most = WEFT_MOE_MOST_TOP_K},
        {"-d", .parse = parse_type, .into = &flags->type},
        {"-n", .number = &flags->iterations, .least = 1, .most = INT_MAX},
        {"-g", .number = &flags->gpus, .most = WEFT_MOST_LOCAL_RANKS},
        {"-G", .number = &flags->replays, .most = INT_MAX},
        {"--ranks", .number = &flags->nranks, .least = 1, .most = WEFT_MOST_LOCAL_RANKS},
        {"--nodes", .number = &flags->nnodes, .least = 1, .most = WEFT_MOST_LOCAL_RANKS},
        {"--json", .is_given = &flags->json},
        {"--help", "-h", .is_given = &flags->help},
        {0},
    };
    *flags = (struct flags){{128, 4096}, 0, 7168, 64, 8, WEFT_BFLOAT16, .gpus = -1};
    weft_status_t status = weft_parse_flags(argc, argv, known, WEFT_NO_WORDS);
    if (status != WEFT_OK) return status;
    if (flags->nsizes == 0) flags->nsizes = 2;
    if (flags->gpus > 1 && flags->nranks == 0) flags->nranks = flags->gpus;
    if (flags->top_k <= flags->experts) return WEFT_OK;
    return weft_fail(WEFT_INVALID_ARGUMENT, "--top-k is %d, but there are only %d experts", flags->top_k,
                     flags->experts);
}

/* ---- Measuring ---- */

enum step { DISPATCH, COMBINE, BOTH, BASELINE, STEPS };

/* Summed over the ranks. */
struct figures {
    int64_t nanoseconds[STEPS], network_bytes[STEPS]; /* of one call */
    int64_t wrong;
};

static weft_status_t dispatch_and_combine(const struct call *call) {
    weft_status_t status = layer_dispatch(call);
    return status == WEFT_OK ? layer_combine(call) : status;
}

static int count_iterations(const struct flags *flags, const struct layer *layer) {
    enum { LEAST = 5, MOST = 200, BYTES = 128 << 20 };
    size_t suited = BYTES / layer->tokens.bytes;
    return flags->iterations ? flags->iterations
           : suited < LEAST  ? LEAST
           : suited > MOST   ? MOST
                             : (int)suited;
}

/* The first call warms up, and is the one whose bytes are counted and whose sums are checked. */
static weft_status_t measure_step(const struct flags *flags, struct layer *layer, enum step step,
                                  struct figures *figures) {
    static const struct benchmark steps[STEPS] = {{.call = layer_dispatch},
                                                  {.call = layer_combine},
                                                  {.call = dispatch_and_combine},
                                                  {.call = baseline_step}};
    int iterations = count_iterations(flags, layer);
    size_t before = 0, after = 0;
    layer->call.benchmark = &steps[step];
    weft_comm_network_bytes(layer->call.comm, &before);
    weft_status_t status = repeat_call(&layer->call, 1);
    if (status == WEFT_OK && step != DISPATCH) status = layer_count_wrong(layer, &figures->wrong);
    weft_comm_network_bytes(layer->call.comm, &after);
    figures->network_bytes[step] = (int64_t)(after - before);
    if (status == WEFT_OK)
        status = time_calls(&layer->call, iterations, flags->replays, &figures->nanoseconds[step]);
    figures->nanoseconds[step] /= iterations;
    return status;
}

static weft_status_t add_up(const struct layer *layer, struct figures *figures) {
    const struct call *call = &layer->call;
    struct array array;
    weft_status_t status = array_open(layer, &array, sizeof *figures);
    if (status == WEFT_OK) *(struct figures *)array.host = *figures, status = array_upload(layer, &array);
    if (status == WEFT_OK)
        status =
            weft_from_library(weft_all_reduce(array.device, array.device, sizeof *figures / sizeof(int64_t),
                                              WEFT_INT64, WEFT_SUM, call->comm, call->stream));
    status = weft_finish_calls(call->comm, call->stream, status);
    if (status == WEFT_OK) status = array_download(layer, &array);
    if (status == WEFT_OK) *figures = *(struct figures *)array.host;
    array_close(&array);
    return status;
}

static weft_status_t measure(const struct flags *flags, struct layer *layer, struct figures *figures) {
    weft_status_t status = layer_open(layer);
    if (status == WEFT_OK && !layer->call.stream) status = baseline_open(layer);
    for (enum step step = DISPATCH; step < (layer->baseline ? STEPS : BASELINE) && status == WEFT_OK; step++)
        status = measure_step(flags, layer, step, figures);
    if (status == WEFT_OK) status = add_up(layer, figures);
    baseline_close(layer);
    layer_close(layer);
    return status;
}

/* ---- The table ---- */

static void print_head(const struct flags *flags, const struct call *call) {
    const char *type = weft_type_name(call->type), *memory = call->stream ? "gpu" : "malloc";
    int nnodes = 0;
    weft_comm_node_count(call->comm, &nnodes);
    if (flags->json) {
        printf("{\"format\": 1, \"collective\": \"moe\", \"ranks\": %d, \"nodes\": %d, \"alloc\": \"%s\", "
               "\"hidden\": %d, \"type\": \"%s\", \"experts\": %d, \"top_k\": %d, \"results\": [",
               call->nranks, nnodes, memory, flags->hidden, type, flags->experts, flags->top_k);
        return;
    }
    printf("# weft-bench moe: %d rank%s on %d node%s, %s buffers, top %d of %d experts, tokens of %d %s\n",
           call->nranks, weft_plural(call->nranks), nnodes, weft_plural(nnodes), memory, flags->top_k,
           flags->experts, flags->hidden, type);
    printf("#%55s%36s\n", "time (us)", "network (B)");
    printf("#%7s %11s %11s %11s %11s %7s %13s %13s %7s\n", "tokens", "dispatch", "combine", "both",
           "baseline", "ratio", "both", "baseline", "#wrong");
}

static void print_row(const struct flags *flags, int row, int nranks, bool has_baseline,
                      const struct figures *figures) {
    static const char *const keys[STEPS] = {"dispatch", "combine", "both", "baseline"};
    double times[STEPS];
    for (int step = 0; step < STEPS; step++)
        times[step] = (double)figures->nanoseconds[step] / nranks / WEFT_MICROSECOND;
    if (flags->json) {
        printf("%s\n  {\"tokens\": %d", row ? "," : "", flags->sizes[row]);
        for (int step = 0; step < (has_baseline ? STEPS : BASELINE); step++)
            printf(", \"%s\": {\"time_us\": %.6g, \"network_bytes\": %" PRId64 "}", keys[step], times[step],
                   figures->network_bytes[step]);
        printf(", \"wrong\": %" PRId64 "}", figures->wrong);
        return;
    }
    printf("%8d %11.1f %11.1f %11.1f ", flags->sizes[row], times[DISPATCH], times[COMBINE], times[BOTH]);
    if (has_baseline)
        printf("%11.1f %7.2f %13" PRId64 " %13" PRId64, times[BASELINE], times[BASELINE] / times[BOTH],
               figures->network_bytes[BOTH], figures->network_bytes[BASELINE]);
    else
        printf("%11s %7s %13" PRId64 " %13s", "N/A", "N/A", figures->network_bytes[BOTH], "N/A");
    printf(" %7" PRId64 "\n", figures->wrong);
    fflush(stdout);
}

/* ---- A rank ---- */

static weft_status_t sweep(const struct flags *flags, struct layer *layer) {
    const struct call *call = &layer->call;
    weft_status_t status = WEFT_OK;
    int64_t wrong = 0;
    if (call->rank == 0) print_head(flags, call);
    for (int row = 0; row < flags->nsizes && status == WEFT_OK; row++) {
        struct figures figures = {0};
        size_t tokens = (size_t)flags->sizes[row];
        layer->moe = (weft_moe_t){sizeof layer->moe, flags->experts, flags->top_k, tokens, .tokens = tokens};
        status = measure(flags, layer, &figures);
        if (status == WEFT_OK && call->rank == 0)
            print_row(flags, row, call->nranks, !call->stream, &figures);
        wrong += figures.wrong;
    }
    if (call->rank == 0 && flags->json)
        printf("\n], \"complete\": %s, \"wrong\": %" PRId64 "}\n", status == WEFT_OK ? "true" : "false",
               wrong);
    if (status != WEFT_OK) return status;
    if (fflush(stdout) != 0 || ferror(stdout))
        return weft_fail(WEFT_SYSTEM_ERROR, "cannot write the results");
    return wrong > 0 && call->rank == 0 ? weft_fail(WEFT_INTERNAL_ERROR, "some results were wrong") : WEFT_OK;
}

static weft_status_t join(const struct flags *flags, struct layer *layer) {
    struct call *call = &layer->call;
    layer->kernels = weft_best_kernels();
    weft_status_t status = weft_take_device(flags->gpus, &layer->device, &call->stream);
    if (status == WEFT_OK && flags->replays > 0 && !call->stream)
        status = weft_fail(WEFT_INVALID_USAGE, "-G needs a GPU, and this run is on host memory");
    if (status == WEFT_OK) status = weft_from_library(weft_comm_init_from_env_on(&call->comm, layer->device));
    if (status == WEFT_OK)
        weft_comm_rank(call->comm, &call->rank), weft_comm_count(call->comm, &call->nranks);
    return status;
}

static int run_rank(void *argument) {
    const struct flags *flags = argument;
    struct layer layer = {.call = {.type = flags->type, .count = (size_t)flags->hidden}};
    weft_status_t status = join(flags, &layer);
    if (status == WEFT_OK) status = sweep(flags, &layer);
    if (status != WEFT_OK) weft_complain("weft-bench", EXIT_FAILURE);
    if (layer.call.comm) weft_comm_destroy(layer.call.comm);
    return status == WEFT_OK ? EXIT_SUCCESS : EXIT_FAILURE;
}

int moe_command(int argc, char **argv) {
    struct flags flags;
    if (parse_flags(argc, argv, &flags) != WEFT_OK) return weft_complain("weft-bench", WEFT_EXIT_USAGE);
    if (flags.help) return puts(usage), EXIT_SUCCESS;
    size_t rows = 0;
    for (int row = 0; row < flags.nsizes; row++)
        if ((size_t)flags.sizes[row] > rows) rows = (size_t)flags.sizes[row];
    rows *= (size_t)flags.top_k + 1; /* and the tokens or their sums */
    return weft_join_or_launch((struct weft_launch){"weft-bench", flags.nranks, flags.nnodes, true, run_rank,
                                                    &flags, .joins = false},
                               rows * (size_t)flags.hidden * weft_type_bytes(flags.type));
}
