#include "cli/commands.h"

#include "cli/command_line.h"
#include "cli/doctor/exam.h"
#include "cli/doctor/job.h"
#include "control/launcher.h"
#include "topology/machine.h"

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

static weft_status_t parse_ignored(const char *flag, const char *text, void *ignored) {
    char *list = strdupa(text);
    for (const char *name; (name = strsep(&list, ", "));) {
        int check;
        if (!*name) continue;
        weft_status_t status = weft_parse_choice(flag, name, weft_check_names, &check);
        if (status != WEFT_OK) return status;
        *(uint32_t *)ignored |= 1U << check;
    }
    return WEFT_OK;
}

static weft_status_t parse_timeout(const char *flag, const char *text, void *into) {
    int64_t *timeout = into;
    const int64_t shortest = 10 * WEFT_MILLISECOND, longest = 24 * (3600 * WEFT_SECOND);
    weft_status_t status = weft_parse_duration(flag, text, timeout);
    if (status != WEFT_OK || (*timeout >= shortest && *timeout <= longest)) return status;
    return weft_fail(WEFT_INVALID_ARGUMENT, "%s must be from 10ms to 24h", flag);
}

/* A mistake in it would make any node look healthy. */
static weft_status_t parse_sysroot(const char *flag, const char *text, void *sysroot) {
    char sys[PATH_MAX];
    snprintf(sys, sizeof sys, "%s/sys", text);
    *(const char **)sysroot = text;
    if (strpbrk(text, "*?[\\")) return weft_fail(WEFT_INVALID_ARGUMENT, "%s may have none of * ? [ \\", flag);
    return access(sys, R_OK) == 0 ? WEFT_OK : weft_fail_errno("%s: cannot read %s", flag, sys);
}

static weft_status_t parse_options(int argc, char **argv, struct weft_doctor_options *options) {
    const struct weft_flag flags[] = {
        {"--gpus", .number = &options->gpus, .most = WEFT_MOST_GPUS},
        {"--nics", .number = &options->nics, .most = WEFT_MOST_EXAMINED_NICS},
        {"--strict", .is_given = &options->is_strict},
        {"--ignore", .parse = parse_ignored, .into = &options->ignored},
        {"--timeout", .parse = parse_timeout, .into = &options->timeout},
        {"--sysroot", .parse = parse_sysroot, .into = &options->sysroot},
        {"--local", .is_given = &options->is_local},
        {"--json", .is_given = &options->json},
        {"--min-percent", .number = &options->least_share, .most = 100},
        {"--min-gbps", .number = &options->least_rate, .most = 1000000},
        {"--rounds", .number = &options->rounds, .most = WEFT_MAX_RANKS},
        {"--bytes", .size = &options->bytes, .least = 1 << 10, .most = 1 << 30},
        {"--pair-timeout", .parse = parse_timeout, .into = &options->pair_timeout},
        {"--help", "-h", .is_given = &options->help},
        {0},
    };
    *options = (struct weft_doctor_options){.gpus = -1,
                                            .nics = -1,
                                            .sysroot = "",
                                            .timeout = 60 * WEFT_SECOND,
                                            .pair_timeout = 10 * WEFT_SECOND,
                                            .bytes = 64 << 20,
                                            .rounds = INT_MAX,
                                            .least_share = -1};
    return weft_parse_flags(argc, argv, flags, WEFT_NO_WORDS);
}

static int check_this_node(const struct weft_doctor_options *options, struct weft_aide *examiner) {
    struct weft_examined_node node = {0};
    weft_name_this_node("", &node);
    weft_examine(examiner, &node.findings);
    return weft_report_print(&(struct weft_doctor_report){.nnodes = 1, .nodes = &node}, options);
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
