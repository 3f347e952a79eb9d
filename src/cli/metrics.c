#include "cli/metrics.h"

#include "cli/launch.h"
#include "cli/metrics/listen.h"
#include "cli/metrics/server.h"
#include "cli/metrics/textfile.h"

#include <getopt.h>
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

static weft_status_t take_text(const char *name, const char *text, const char **value) {
    *value = text;
    return *text ? WEFT_OK : weft_fail(WEFT_INVALID_ARGUMENT, "%s needs a value; see --help", name);
}

static weft_status_t parse_pid(const char *text, pid_t *pid) {
    weft_status_t status = weft_parse_int("--pid", text, 1, INT32_MAX, pid);
    if (status != WEFT_OK || weft_process_state(*pid) != WEFT_PROCESS_GONE) return status;
    return weft_fail(WEFT_INVALID_ARGUMENT, "there is no process %d", *pid);
}

static weft_status_t parse_interval(const char *text, int64_t *interval) {
    weft_status_t status = weft_parse_duration("--interval", text, interval);
    if (status != WEFT_OK || *interval == 0 || *interval >= shortest_interval) return status;
    return weft_fail(WEFT_INVALID_ARGUMENT, "--interval must be at least 10ms");
}

static weft_status_t parse_sysfs(const char *text, const char **sysfs) {
    struct stat file;
    *sysfs = text;
    if (stat(text, &file) != 0) return weft_fail_errno("invalid --sysfs \"%s\"", text);
    return S_ISDIR(file.st_mode)
               ? WEFT_OK
               : weft_fail(WEFT_INVALID_ARGUMENT, "--sysfs \"%s\" is not a directory", text);
}

static weft_status_t check(const struct options *options) {
    if (options->listen && (options->textfile || options->is_once))
        return weft_fail(WEFT_INVALID_ARGUMENT, "--listen goes with neither --textfile nor --once");
    if (options->interval && (!options->textfile || options->is_once))
        return weft_fail(WEFT_INVALID_ARGUMENT, "--interval goes with --textfile, and not with --once");
    return WEFT_OK;
}

static weft_status_t parse(int argc, char **argv, struct options *options) {
    static const struct option flags[] = {
        {"listen", required_argument, NULL, 'L'},   {"textfile", required_argument, NULL, 'T'},
        {"interval", required_argument, NULL, 'I'}, {"once", no_argument, NULL, 'O'},
        {"pid", required_argument, NULL, 'P'},      {"job", required_argument, NULL, 'J'},
        {"sysfs", required_argument, NULL, 'S'},    {"no-gpus", no_argument, NULL, 'G'},
        {"help", no_argument, NULL, 'h'},           {0}};
    weft_status_t status = WEFT_OK;
    for (int flag; status == WEFT_OK && (flag = getopt_long(argc, argv, ":h", flags, NULL)) != -1;) {
        switch (flag) {
        case 'L': options->listen = optarg; break;
        case 'T': status = take_text("--textfile", optarg, &options->textfile); break;
        case 'I': status = parse_interval(optarg, &options->interval); break;
        case 'O': options->is_once = true; break;
        case 'P': status = parse_pid(optarg, &options->sources.filter.ancestor); break;
        case 'J': status = take_text("--job", optarg, &options->sources.filter.job); break;
        case 'S': status = parse_sysfs(optarg, &options->sources.sysfs); break;
        case 'G': options->skips_gpus = true; break;
        case 'h': options->wants_help = true; return WEFT_OK;
        default: status = weft_refuse_flag(flag, argv);
        }
    }
    if (status == WEFT_OK && optind < argc)
        status = weft_fail(WEFT_INVALID_ARGUMENT, "\"%s\" is not a flag; see --help", argv[optind]);
    if (status == WEFT_OK) status = check(options);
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
