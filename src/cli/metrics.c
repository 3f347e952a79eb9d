#include "cli/commands.h"

#include "cli/command_line.h"
#include "cli/metrics/listen.h"
#include "cli/metrics/server.h"
#include "cli/metrics/textfile.h"
#include "cli/watch/process.h"

#include <pthread.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/signalfd.h>
#include <sys/stat.h>
#include <unistd.h>

static const char tool[] = "weft metrics";

static const int64_t shortest_interval = 10 * WEFT_MILLISECOND;

/* Prometheus gives a scrape 10 s. A single one must also wait for NVML to start, which can take longer. */
static const int64_t patience_in_scrapes = 2 * WEFT_SECOND, patience_once = 30 * WEFT_SECOND;

struct options {
    struct weft_sources sources;
    const char *listen, *textfile;
    union weft_address address;
    int64_t interval;
    bool is_once, skips_gpus, wants_help;
};

static int print_usage(void) {
    printf(
        "Usage: weft metrics [--listen ADDRESS] [OPTION...]\n"
        "       weft metrics --textfile PATH [--interval TIME] [OPTION...]\n"
        "       weft metrics --once [OPTION...]\n"
        "\n"
        "Gives Prometheus the counters of this node's ranks, EFA devices and GPUs. It sees the user's own\n"
        "ranks, or as root, everyone's. Whoever can reach the port or read the file sees them too.\n"
        "\n"
        "  --listen ADDRESS  serve HTTP at PORT, HOST, HOST:PORT, or :PORT for all addresses (127.0.0.1:%d)\n"
        "  --textfile PATH   write a file for node_exporter instead, or weft.prom in a directory\n"
        "  --interval TIME   keep writing it, such as every 15s, and remove it at the end\n"
        "  --once            print the metrics instead\n"
        "  --pid PID         only the ranks in that process and those that it started\n"
        "  --job ID          only the ranks of the scheduler's job of that name\n"
        "  --sysfs PATH      where sysfs is mounted (/sys)\n"
        "  --no-gpus         leave NVML alone\n",
        WEFT_METRICS_PORT);
    return EXIT_SUCCESS;
}

static weft_status_t take_text(const char *flag, const char *text, void *value) {
    *(const char **)value = text;
    return *text ? WEFT_OK : weft_fail(WEFT_INVALID_ARGUMENT, "%s needs a value; see --help", flag);
}

static weft_status_t parse_pid(const char *flag, const char *text, void *into) {
    pid_t *pid = into;
    weft_status_t status = weft_parse_int(flag, text, 1, INT32_MAX, pid);
    if (status != WEFT_OK || weft_process_state(*pid) != WEFT_PROCESS_GONE) return status;
    return weft_fail(WEFT_INVALID_ARGUMENT, "there is no process %d", *pid);
}

static weft_status_t parse_interval(const char *flag, const char *text, void *into) {
    int64_t *interval = into;
    weft_status_t status = weft_parse_duration(flag, text, interval);
    if (status != WEFT_OK || *interval == 0 || *interval >= shortest_interval) return status;
    return weft_fail(WEFT_INVALID_ARGUMENT, "%s must be at least 10ms", flag);
}

static weft_status_t parse_directory(const char *flag, const char *text, void *directory) {
    struct stat file;
    *(const char **)directory = text;
    if (stat(text, &file) != 0) return weft_fail_errno("invalid %s \"%s\"", flag, text);
    return S_ISDIR(file.st_mode)
               ? WEFT_OK
               : weft_fail(WEFT_INVALID_ARGUMENT, "%s \"%s\" is not a directory", flag, text);
}

static weft_status_t check(const struct options *options) {
    if (options->listen && (options->textfile || options->is_once))
        return weft_fail(WEFT_INVALID_ARGUMENT, "--listen goes with neither --textfile nor --once");
    if (options->interval && (!options->textfile || options->is_once))
        return weft_fail(WEFT_INVALID_ARGUMENT, "--interval goes with --textfile, and not with --once");
    return WEFT_OK;
}

static weft_status_t parse(int argc, char **argv, struct options *options) {
    const struct weft_flag flags[] = {
        {"--listen", .text = &options->listen},
        {"--textfile", .parse = take_text, .into = &options->textfile},
        {"--interval", .parse = parse_interval, .into = &options->interval},
        {"--once", .is_given = &options->is_once},
        {"--pid", .parse = parse_pid, .into = &options->sources.filter.ancestor},
        {"--job", .parse = take_text, .into = &options->sources.filter.job},
        {"--sysfs", .parse = parse_directory, .into = &options->sources.sysfs},
        {"--no-gpus", .is_given = &options->skips_gpus},
        {"--help", "-h", .is_given = &options->wants_help, .is_final = true},
        {0},
    };
    weft_status_t status = weft_parse_flags(argc, argv, flags, WEFT_NO_WORDS);
    if (status != WEFT_OK || options->wants_help) return status;
    status = check(options);
    if (status != WEFT_OK) return status;
    return weft_parse_listen(options->listen ? options->listen : "127.0.0.1", &options->address);
}

static weft_status_t print(const struct weft_sources *sources) {
    struct weft_scrape scrape;
    weft_status_t status = weft_scrape(sources, &scrape);
    if (status == WEFT_OK &&
        (fwrite(scrape.text, 1, scrape.bytes, stdout) < scrape.bytes || fflush(stdout) != 0))
        status = weft_fail_errno("cannot print the metrics");
    free(scrape.text);
    return status;
}

static weft_status_t run_once(const struct options *options) {
    return options->textfile ? weft_write_textfile(options->textfile, &options->sources)
                             : print(&options->sources);
}

static weft_status_t run_until_stopped(const struct options *options) {
    sigset_t signals;
    sigemptyset(&signals);
    sigaddset(&signals, SIGINT);
    sigaddset(&signals, SIGTERM);
    int stop = signalfd(-1, &signals, SFD_CLOEXEC);
    if (stop < 0) return weft_fail_errno("cannot watch for signals");
    pthread_sigmask(SIG_BLOCK, &signals, NULL);
    weft_status_t status =
        options->textfile ? weft_keep_textfile(options->textfile, &options->sources, options->interval, stop)
                          : weft_serve_metrics(options->address, &options->sources, stop);
    close(stop);
    return status;
}

static weft_status_t run(struct options *options) {
    struct weft_sources *sources = &options->sources;
    sources->is_lasting = options->textfile ? options->interval > 0 : !options->is_once;
    int64_t patience = sources->is_lasting ? patience_in_scrapes : patience_once;
    weft_status_t status = options->skips_gpus ? WEFT_OK : weft_surveyor_start(patience, &sources->gpus);
    if (status == WEFT_OK) status = sources->is_lasting ? run_until_stopped(options) : run_once(options);
    weft_surveyor_stop(sources->gpus);
    return status;
}

int weft_command_metrics(int argc, char **argv) {
    struct options options = {.sources.sysfs = "/sys"};
    if (parse(argc, argv, &options) != WEFT_OK) return weft_complain(tool, WEFT_EXIT_USAGE);
    if (options.wants_help) return print_usage();
    return run(&options) == WEFT_OK ? EXIT_SUCCESS : weft_complain(tool, EXIT_FAILURE);
}
