/* The weft command. */
#include "base/parse.h"
#include "cli/commands.h"
#include "cli/launch.h"
#include "cli/nccl.h"
#include "control/launcher.h"
#include "plan/plan.h"

#include <errno.h>
#include <getopt.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { EXIT_CANNOT_RUN = 126, EXIT_NOT_FOUND = 127 };

static int print_usage(void) {
    puts(
        "Usage: weft run -n RANKS [--nodes NODES | --join] [--bind] [--nccl] PROGRAM [ARGUMENTS...]\n"
        "       weft run --nccl PROGRAM [ARGUMENTS...]\n"
        "       weft env\n"
        "       weft topo|plan|tune|status|trace|metrics|doctor [--help]\n"
        "       weft --version\n"
        "\n"
        "run   starts ranks on this machine, with WEFT_ROOT, WEFT_RANK, WEFT_WORLD_SIZE and WEFT_TOKEN set.\n"
        "       -n, --ranks RANKS  how many, up to 1024\n"
        "       --nodes NODES      treat them as that many nodes, which talk through the network plugin\n"
        "       --join             put them in this process's place in a larger job, as in a pod\n"
        "       --bind             give each rank a CPU of its own, if there are enough\n"
        "       --nccl             put Weft in NCCL's place; with no -n, or -n 1, just run the program,\n"
        "                          which may be another launcher\n"
        "env   lists the settings with their values, checks them, and names the launcher.\n"
        "topo  shows a machine's GPUs, NICs and links.\n"
        "plan  predicts each algorithm's time on a cluster, and shows the choice.\n"
        "tune  times the algorithms on a job, and writes a table for WEFT_TUNING_FILE.\n"
        "\n"
        "status   shows what each rank of a running job is doing, and which rank or link holds it up.\n"
        "trace    merges the ranks' last calls into one timeline, for Perfetto or Chrome.\n"
        "metrics  serves this node's counters to Prometheus.\n"
        "doctor   checks a node before a job, and under a launcher, the links between nodes.");
    return EXIT_SUCCESS;
}

static int execute(void *argument) {
    char **command = argument;
    execvp(*command, command);
    int exit_status = errno == ENOENT ? EXIT_NOT_FOUND : EXIT_CANNOT_RUN;
    weft_set_system_error("cannot run %s", *command);
    return weft_complain("weft run", exit_status);
}

/* Such a program starts its own ranks, if any. Weft's variables would make each of them rank 0 of 1. */
static bool is_alone(const struct weft_launch *launch) {
    return launch->nranks <= 1 && launch->nnodes == 0 && !launch->joins && !launch->bind;
}

static int run(int argc, char **argv) {
    struct weft_launch launch = {.tool = "weft run", .run = execute};
    bool replaces_nccl = false, help = false;
    const struct weft_flag flags[] = {
        {"-n", "--ranks", .number = &launch.nranks, .least = 1, .most = WEFT_MOST_LOCAL_RANKS},
        {"--nodes", .number = &launch.nnodes, .least = 1, .most = WEFT_MOST_LOCAL_RANKS},
        {"--join", .is_given = &launch.joins},
        {"--bind", .is_given = &launch.bind},
        {"--nccl", .is_given = &replaces_nccl},
        {"--help", "-h", .is_given = &help, .is_final = true},
        {0},
    };
    weft_status_t status = weft_parse_flags(argc, argv, flags, WEFT_WORDS_AFTER_FLAGS);
    if (help) return print_usage();
    bool only_executes = replaces_nccl && is_alone(&launch);
    if (status == WEFT_OK && launch.nranks == 0 && !only_executes)
        status = weft_fail(WEFT_INVALID_ARGUMENT, "say how many ranks with -n");
    if (status == WEFT_OK && launch.joins && launch.nnodes > 0)
        status = weft_fail(WEFT_INVALID_ARGUMENT, "--join and --nodes do not go together");
    if (status == WEFT_OK && optind == argc)
        status = weft_fail(WEFT_INVALID_ARGUMENT, "name a program to run");
    if (status != WEFT_OK) return weft_complain(launch.tool, WEFT_EXIT_USAGE);
    if (replaces_nccl && weft_preload_nccl() != WEFT_OK) return weft_complain(launch.tool, EXIT_FAILURE);
    launch.argument = argv + optind;
    return only_executes ? execute(launch.argument) : weft_launch(&launch);
}

static weft_status_t show_launcher(const struct weft_settings *settings) {
    if (!weft_launcher_is_present(settings)) {
        puts("Not started as a rank of a job.");
        return WEFT_OK;
    }
    struct weft_launcher launcher;
    weft_status_t status = weft_launcher_detect(settings, &launcher);
    if (status == WEFT_OK) printf("Started by %s.\n", weft_launcher_text(&launcher).text);
    return status;
}

static int list_settings(void) {
    struct weft_setting_info info;
    for (size_t i = 0; weft_setting_describe(i, &info); i++) {
        printf("%s=%s", info.name, info.value);
        if (!info.source) printf("  (%s)", *info.fallback ? "default" : "unset");
        if (info.source && info.source != info.name) printf("  (from %s)", info.source);
        printf("\n    %s.%s\n", info.help, info.shared ? " The same on all ranks." : "");
    }
    struct weft_settings settings;
    fflush(stdout);
    if (weft_settings_read(&settings) == WEFT_OK && weft_planner_check_settings(&settings) == WEFT_OK &&
        show_launcher(&settings) == WEFT_OK)
        return EXIT_SUCCESS;
    return weft_complain("weft env", EXIT_FAILURE);
}

#define COMMAND_NAMES "run, env, topo, plan, tune, status, trace, metrics or doctor"

static const struct {
    const char *name;
    int (*run)(int argc, char **argv);
} commands[] = {{"run", run},
                {"topo", weft_command_topo},
                {"plan", weft_command_plan},
                {"tune", weft_command_tune},
                {"status", weft_command_status},
                {"trace", weft_command_trace},
                {"metrics", weft_command_metrics},
                {"doctor", weft_command_doctor}};

int main(int argc, char **argv) {
    struct weft_text command = weft_text_trim(argv[1]), next = weft_text_trim(argc > 2 ? argv[2] : NULL);
    for (size_t i = 0; i < WEFT_LENGTH(commands); i++)
        if (weft_text_is(command, commands[i].name)) return commands[i].run(argc - 1, argv + 1);
    if (weft_text_is(command, "help|--help|-h") || weft_text_is(next, "--help|-h")) return print_usage();
    if (weft_text_is(command, "env") && argc == 2) return list_settings();
    if (weft_text_is(command, "version|--version")) {
        printf("weft %d.%d.%d\n", WEFT_VERSION_MAJOR, WEFT_VERSION_MINOR, WEFT_VERSION_PATCH);
        return EXIT_SUCCESS;
    }
    if (argc < 2)
        weft_set_error("name a command: " COMMAND_NAMES "; see --help");
    else if (weft_text_is(command, "env"))
        weft_set_error("env takes no arguments");
    else
        weft_set_error("\"%s\" is not a command; use " COMMAND_NAMES, argv[1]);
    return weft_complain("weft", WEFT_EXIT_USAGE);
}
