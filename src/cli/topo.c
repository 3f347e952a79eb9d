#include "cli/topo.h"

#include "base/settings.h"
#include "cli/command_line.h"
#include "cli/commands.h"
#include "cli/topo/views.h"

#include <getopt.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static const char tool[] = "weft topo";

struct request {
    const char *input, *name;
    bool json, dot, help;
};

static int print_usage(void) {
    fputs("Usage: weft topo [--input FILE | --machine NAME] [--json | --dot]\n"
          "\n"
          "Shows a machine's GPUs, NICs and links: by default this one's, with WEFT_TOPO_FILE laid over it.\n"
          "  --input FILE    read hwloc's or NCCL's XML instead; - is standard input\n"
          "  --machine NAME  use a built-in description instead\n"
          "  --json          write JSON\n"
          "  --dot           write a graph for Graphviz\n"
          "\n"
          "Built in:",
          stdout);
    for (int i = 0; weft_machine_builtin(i); i++) printf(" %s", weft_machine_builtin(i));
    putchar('\n');
    return EXIT_SUCCESS;
}

static weft_status_t parse(int argc, char **argv, struct request *request) {
    const struct weft_flag flags[] = {
        {"--input", .text = &request->input},
        {"--machine", .text = &request->name},
        {"--json", .is_given = &request->json},
        {"--dot", .is_given = &request->dot},
        {"--help", "-h", .is_given = &request->help, .is_final = true},
        {0},
    };
    weft_status_t status = weft_parse_flags(argc, argv, flags, WEFT_WORDS_AFTER_FLAGS);
    if (status != WEFT_OK || request->help) return status;
    if (optind < argc)
        return weft_fail(WEFT_INVALID_ARGUMENT, "\"%s\" needs --input or --machine before it", argv[optind]);
    if (request->input && !*request->input)
        return weft_fail(WEFT_INVALID_ARGUMENT, "--input needs a file's name");
    if (request->json && request->dot)
        return weft_fail(WEFT_INVALID_ARGUMENT, "give --json or --dot, not both");
    return WEFT_OK;
}

weft_status_t weft_choose_machine(const char *input, const char *name, struct weft_machine *machine) {
    *machine = (struct weft_machine){0};
    if (input && name) return weft_fail(WEFT_INVALID_ARGUMENT, "give --input or --machine, not both");
    if (name) return weft_machine_recall(name, machine);
    if (input) return weft_machine_read(strcmp(input, "-") == 0 ? "/dev/stdin" : input, machine);
    struct weft_settings settings;
    weft_status_t status = weft_settings_read(&settings);
    if (status != WEFT_OK) return status;
    return weft_machine_detect(*settings.topo_file ? settings.topo_file : settings.nccl_topo_file, machine);
}

int weft_command_topo(int argc, char **argv) {
    struct request request = {0};
    if (parse(argc, argv, &request) != WEFT_OK) return weft_complain(tool, WEFT_EXIT_USAGE);
    if (request.help) return print_usage();

    struct weft_machine machine;
    if (weft_choose_machine(request.input, request.name, &machine) != WEFT_OK)
        return weft_complain(tool, request.name ? WEFT_EXIT_USAGE : EXIT_FAILURE);
    if (request.json)
        weft_show_json(&machine);
    else if (request.dot)
        weft_show_dot(&machine);
    else
        weft_show_text(&machine);
    weft_machine_free(&machine);

    return weft_flush_output("the output") == WEFT_OK ? EXIT_SUCCESS : weft_complain(tool, EXIT_FAILURE);
}
