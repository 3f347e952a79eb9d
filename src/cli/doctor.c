#include "cli/doctor.h"

#include "cli/doctor/exam.h"
#include "cli/doctor/job.h"
#include "cli/launch.h"
#include "control/launcher.h"
#include "topology/machine.h"

#include <getopt.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static int print_usage(void) {
    puts(
        "Usage: weft doctor [OPTION...]\n"
        "\n"
        "Checks whether this node is fit for a job. Started by a launcher, with any number of ranks on each\n"
        "node, it checks them all and measures every pair. It exits with 0 if they are fit, 1 if not, and 2\n"
        "after a bad flag.\n"
        "\n"
        "  --gpus N             a node must have at least so many GPUs; with 0, none are looked for\n"
        "  --nics N             and at least so many RDMA NICs that can be used\n"
        "  --strict             a warning makes it unfit too\n"
        "  --ignore CHECK,...   accept what these checks find, such as pcie or peers\n"
        "  --timeout TIME       for a driver to answer, and for the ranks to meet (60s)\n"
        "  --sysroot DIRECTORY  where the node's sys and proc are mounted (/)\n"
        "  --local              check only this node, whatever has started it\n"
        "  --json               print the report as JSON\n"
        "\n"
        "Under a launcher:\n"
        "  --min-percent N      a link below this share of the typical rate is slow (50)\n"
        "  --min-gbps N         and so is one below this many Gb/s\n"
        "  --rounds N           measure each node with only so many others (all)\n"
        "  --bytes SIZE         the largest message (64M)\n"
        "  --pair-timeout TIME  silence after which a pair counts as dead (10s)");
    return EXIT_SUCCESS;
}

static weft_status_t parse_ignored(char *list, uint32_t *ignored) {
    for (const char *name; (name = strsep(&list, ", "));) {
        int check;
        if (!*name) continue;
        weft_status_t status = weft_parse_choice("--ignore", name, weft_check_names, &check);
        if (status != WEFT_OK) return status;
        *ignored |= 1U << check;
    }
    return WEFT_OK;
}

static weft_status_t parse_timeout(const char *flag, const char *text, int64_t *timeout) {
    const int64_t shortest = 10 * WEFT_MILLISECOND, longest = 24 * (3600 * WEFT_SECOND);
    weft_status_t status = weft_parse_duration(flag, text, timeout);
    if (status != WEFT_OK || (*timeout >= shortest && *timeout <= longest)) return status;
    return weft_fail(WEFT_INVALID_ARGUMENT, "%s must be from 10ms to 24h", flag);
}

/* A mistake in it would make any node look healthy. */
static weft_status_t parse_sysroot(const char *text, const char **sysroot) {
    char sys[PATH_MAX];
    snprintf(sys, sizeof sys, "%s/sys", text);
    *sysroot = text;
    if (strpbrk(text, "*?[\\"))
        return weft_fail(WEFT_INVALID_ARGUMENT, "--sysroot may have none of * ? [ \\");
    return access(sys, R_OK) == 0 ? WEFT_OK : weft_fail_errno("--sysroot: cannot read %s", sys);
}

static weft_status_t parse_flag(int flag, char **argv, struct weft_doctor_options *options) {
    switch (flag) {
    case 'g': return weft_parse_int("--gpus", optarg, 0, WEFT_MOST_GPUS, &options->gpus);
    case 'n': return weft_parse_int("--nics", optarg, 0, WEFT_MOST_EXAMINED_NICS, &options->nics);
    case 's': options->is_strict = true; return WEFT_OK;
    case 'i': return parse_ignored(optarg, &options->ignored);
    case 't': return parse_timeout("--timeout", optarg, &options->timeout);
    case 'R': return parse_sysroot(optarg, &options->sysroot);
    case 'l': options->is_local = true; return WEFT_OK;
    case 'j': options->json = true; return WEFT_OK;
    case 'p': return weft_parse_int("--min-percent", optarg, 0, 100, &options->least_share);
    case 'G': return weft_parse_int("--min-gbps", optarg, 0, 1000000, &options->least_rate);
    case 'r': return weft_parse_int("--rounds", optarg, 0, WEFT_MAX_RANKS, &options->rounds);
    case 'b': return weft_parse_size("--bytes", optarg, 1 << 10, 1 << 30, &options->bytes);
    case 'T': return parse_timeout("--pair-timeout", optarg, &options->pair_timeout);
    case 'h': options->help = true; return WEFT_OK;
    default: return weft_refuse_flag(flag, argv);
    }
}

static weft_status_t parse_options(int argc, char **argv, struct weft_doctor_options *options) {
    static const struct option flags[] = {{"gpus", required_argument, NULL, 'g'},
                                          {"nics", required_argument, NULL, 'n'},
                                          {"strict", no_argument, NULL, 's'},
                                          {"ignore", required_argument, NULL, 'i'},
                                          {"timeout", required_argument, NULL, 't'},
                                          {"sysroot", required_argument, NULL, 'R'},
                                          {"local", no_argument, NULL, 'l'},
                                          {"json", no_argument, NULL, 'j'},
                                          {"min-percent", required_argument, NULL, 'p'},
                                          {"min-gbps", required_argument, NULL, 'G'},
                                          {"rounds", required_argument, NULL, 'r'},
                                          {"bytes", required_argument, NULL, 'b'},
                                          {"pair-timeout", required_argument, NULL, 'T'},
                                          {"help", no_argument, NULL, 'h'},
                                          {0}};
    *options = (struct weft_doctor_options){.gpus = -1,
                                            .nics = -1,
                                            .sysroot = "",
                                            .timeout = 60 * WEFT_SECOND,
                                            .pair_timeout = 10 * WEFT_SECOND,
                                            .bytes = 64 << 20,
                                            .rounds = INT_MAX,
                                            .least_share = -1};
    weft_status_t status = WEFT_OK;
    for (int flag; status == WEFT_OK && (flag = getopt_long(argc, argv, ":h", flags, NULL)) != -1;)
        status = parse_flag(flag, argv, options);
    if (status == WEFT_OK && optind < argc)
        return weft_fail(WEFT_INVALID_ARGUMENT, "\"%s\" is not a flag; see --help", argv[optind]);
    return status;
}

static int check_this_node(const struct weft_doctor_options *options, struct weft_aide *examiner) {
    struct weft_node node = {0};
    weft_name_this_node("", &node);
    weft_examine(examiner, &node.findings);
    return weft_report_print(&(struct weft_report){.nnodes = 1, .nodes = &node}, options);
}

int weft_command_doctor(int argc, char **argv) {
    struct weft_doctor_options options;
    if (parse_options(argc, argv, &options) != WEFT_OK) return weft_complain(WEFT_DOCTOR, WEFT_EXIT_USAGE);
    if (options.help) return print_usage();
    struct weft_aide examiner;
    struct weft_settings settings;
    int exit_status;
    if (weft_exam_open(&examiner, &options) != WEFT_OK)
        exit_status = weft_complain(WEFT_DOCTOR, EXIT_FAILURE);
    else if (!options.is_local && weft_settings_read(&settings) == WEFT_OK &&
             weft_launcher_is_present(&settings))
        exit_status = weft_doctor_job(&options, &settings, &examiner);
    else
        exit_status = check_this_node(&options, &examiner);
    weft_aide_close(&examiner);
    return exit_status;
}
