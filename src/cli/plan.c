#include "cli/commands.h"

#include "base/parse.h"
#include "cli/command_line.h"
#include "cli/plan/forecast.h"
#include "cli/topo.h"

#include <getopt.h>
#include <stdlib.h>
#include <string.h>

static const char tool[] = "weft plan";

struct options {
    const char *input, *machine, *svg_path;
    enum weft_collective collective;
    weft_type_t type;
    int nnodes;
    size_t bytes;
    bool has_bytes, simulates, json, svg, help;
};

static int print_usage(void) {
    puts(
        "Usage: weft plan COLLECTIVE [--machine NAME | --input FILE] [--nodes N] [--bytes SIZE] [OPTION...]\n"
        "\n"
        "Predicts each algorithm's time, and shows the choice. Without --bytes it sweeps "
        "from 8 bytes to 16 GiB.\n"
        "It follows WEFT_ALGO and the other settings, as a job would.\n"
        "\n"
        "  --machine NAME  a built-in machine, such as p5; `weft topo --help` lists them\n"
        "  --input FILE    a machine from hwloc's or NCCL's XML; with neither, this machine\n"
        "  --nodes N       how many of them, with a rank on each GPU (1)\n"
        "  --bytes SIZE    of the larger buffer, as nccl-tests counts it\n"
        "  --type TYPE     of the elements that are summed (float32)\n"
        "  --simulate      also run each candidate's schedules in the simulator, which may take minutes\n"
        "  --json          print JSON\n"
        "  --svg [FILE]    draw the sweep");
    return EXIT_SUCCESS;
}

static weft_status_t parse_type(const char *flag, const char *text, void *into) {
    weft_type_t *type = into;
    for (*type = 0; (int)*type < WEFT_TYPES; ++*type)
        if (weft_text_is(weft_text_trim(text), weft_type_spellings(*type))) return WEFT_OK;
    return weft_fail(WEFT_INVALID_ARGUMENT, "%s is \"%.40s\", not a type such as float32 or bfloat16", flag,
                     text);
}

static bool has_size(enum weft_collective collective) {
    return collective != WEFT_BARRIER && collective != WEFT_ALL_TO_ALL_V;
}

/* A word beside the collective is the file of --svg, wherever it stands. */
static weft_status_t parse_words(char **words, int count, struct options *options) {
    if (count == 0) return weft_fail(WEFT_INVALID_ARGUMENT, "name a collective, such as all_reduce");
    bool takes_file = options->svg && !options->svg_path;
    if (count > 1 + takes_file)
        return weft_fail(WEFT_INVALID_ARGUMENT, "\"%.80s\" is one argument too many", words[count - 1]);
    int named = count == 2 && weft_find_collective(words[0], &options->collective) != WEFT_OK &&
                weft_find_collective(words[1], &options->collective) == WEFT_OK;
    if (count == 2) options->svg_path = words[!named];
    return weft_find_collective(words[named], &options->collective);
}

static weft_status_t parse_options(int argc, char **argv, struct options *options) {
    const struct weft_flag flags[] = {
        {"--input", .text = &options->input},
        {"--machine", .text = &options->machine},
        {"--nodes", .number = &options->nnodes, .least = 1, .most = WEFT_MAX_RANKS},
        {"--bytes", .is_given = &options->has_bytes, .size = &options->bytes, .most = (size_t)1 << 48},
        {"--type", .parse = parse_type, .into = &options->type},
        {"--simulate", .is_given = &options->simulates},
        {"--json", .is_given = &options->json},
        {"--svg", .is_given = &options->svg, .text = &options->svg_path, .may_lack_value = true},
        {"--help", "-h", .is_given = &options->help},
        {0},
    };
    *options = (struct options){.type = WEFT_FLOAT32, .nnodes = 1};
    weft_status_t status = weft_parse_flags(argc, argv, flags, WEFT_WORDS_ANYWHERE);
    if (status != WEFT_OK || options->help) return status;
    status = parse_words(argv + optind, argc - optind, options);
    if (status != WEFT_OK) return status;
    if (options->svg_path && strcmp(options->svg_path, "-") == 0) options->svg_path = NULL;
    if (options->svg && options->json && !options->svg_path)
        return weft_fail(WEFT_INVALID_ARGUMENT, "with --json, --svg needs a file");
    if (options->svg && (options->has_bytes || !has_size(options->collective)))
        return weft_fail(WEFT_INVALID_ARGUMENT,
                         "--svg draws a sweep, so it needs a collective that has a size, and no --bytes");
    return WEFT_OK;
}

static struct weft_question ask(const struct options *options, const struct weft_settings *settings) {
    size_t width = weft_type_bytes(options->type);
    bool wide = settings->deterministic || settings->accumulate == WEFT_ACCUMULATE_WIDE;
    size_t partial = weft_collective_reduces(options->collective)
                         ? weft_partial_bytes(options->type, WEFT_SUM, wide)
                         : width;
    return (struct weft_question){options->collective, 0, width, partial,
                                  .switch_can_reduce =
                                      settings->in_switch != WEFT_OFF &&
                                      weft_switch_can_reduce(options->type, WEFT_SUM, partial)};
}

static weft_status_t draw(const struct weft_forecast *forecast, const char *path) {
    FILE *file = path ? fopen(path, "we") : stdout;
    if (!file) return weft_fail_errno("cannot write %s", path);
    weft_forecast_draw(forecast, file);
    return !path || fclose(file) == 0 ? WEFT_OK : weft_fail_errno("cannot write %s", path);
}

static weft_status_t show(const struct options *options, struct weft_forecast *forecast) {
    weft_status_t status = !has_size(options->collective) ? weft_forecast_size(forecast, 0)
                           : options->has_bytes           ? weft_forecast_size(forecast, options->bytes)
                                                          : weft_forecast_sweep(forecast);
    if (status == WEFT_OK && options->svg) status = draw(forecast, options->svg_path);
    if (status != WEFT_OK) return status;
    if (options->json)
        weft_forecast_print_json(forecast);
    else if (!options->svg || options->svg_path)
        weft_forecast_print(forecast);
    return weft_flush_output("the plan");
}

static weft_status_t plan(const struct options *options, const struct weft_machine *machine,
                          const struct weft_cluster *cluster) {
    static struct weft_forecast forecast;
    struct weft_settings settings;
    struct weft_planner *planner = NULL;
    weft_status_t status = weft_settings_read(&settings);
    if (status == WEFT_OK) status = weft_planner_create(&settings, &planner);
    if (status == WEFT_OK) status = weft_planner_load_tuning(planner, &settings, NULL);
    if (status == WEFT_OK) status = weft_planner_survey(planner, cluster);
    if (status != WEFT_OK) return weft_planner_destroy(planner), status;
    forecast = (struct weft_forecast){machine, cluster, planner, ask(options, &settings),
                                      .simulates = options->simulates};
    status = show(options, &forecast);
    weft_planner_destroy(planner);
    return status;
}

int weft_command_plan(int argc, char **argv) {
    struct options options;
    if (parse_options(argc, argv, &options) != WEFT_OK) return weft_complain(tool, WEFT_EXIT_USAGE);
    if (options.help) return print_usage();
    struct weft_machine machine;
    if (weft_choose_machine(options.input, options.machine, &machine) != WEFT_OK)
        return weft_complain(tool, options.machine ? WEFT_EXIT_USAGE : EXIT_FAILURE);
    struct weft_cluster cluster;
    int exit_status = EXIT_SUCCESS;
    if (weft_cluster_imagine(&machine, options.nnodes, &cluster) != WEFT_OK)
        exit_status = weft_complain(tool, WEFT_EXIT_USAGE);
    else if (plan(&options, &machine, &cluster) != WEFT_OK)
        exit_status = weft_complain(tool, EXIT_FAILURE);
    weft_cluster_free(&cluster);
    weft_machine_free(&machine);
    return exit_status;
}
