/* weft trace: its flags, and where it gets the ranks' calls. */
#include "cli/commands.h"

#include "cli/command_line.h"
#include "cli/trace/track.h"
#include "cli/watch/roll.h"
#include "observe/trace_file.h"

#include <dirent.h>
#include <getopt.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

static const int64_t time_to_answer = 5 * WEFT_SECOND;

/* The files of one failure are written within this, in any job that notices it. */
static const int64_t one_failure = 120 * WEFT_SECOND;

struct errand {
    const char *output, *save_to;
    int pid;
    bool needs_help, has_erred;
    struct weft_tracks tracks;
};

static int print_usage(void) {
    puts("Usage: weft trace [-o FILE] [FILE|DIRECTORY...]\n"
         "       weft trace [-o FILE] [--pid PID] [--save DIRECTORY]\n"
         "\n"
         "Merges the ranks' last calls into one timeline, for ui.perfetto.dev or chrome://tracing. It reads "
         "the files\n"
         "that ranks have written. With none named, it asks the jobs that run on this node, and if there are "
         "none,\n"
         "takes the files of the last failure from WEFT_TRACE_DIR.\n"
         "\n"
         "  -o, --output FILE     in place of standard output\n"
         "  -p, --pid PID         only the communicators of this process\n"
         "      --save DIRECTORY  write each running rank's file there, and a timeline only with -o");
    return EXIT_SUCCESS;
}

static weft_status_t parse_flags(int argc, char **argv, struct errand *errand) {
    const struct weft_flag flags[] = {
        {"--output", "-o", .text = &errand->output},
        {"--pid", "-p", .number = &errand->pid, .least = 1, .most = INT_MAX},
        {"--save", .text = &errand->save_to},
        {"--help", "-h", .is_given = &errand->needs_help, .is_final = true},
        {0},
    };
    weft_status_t status = weft_parse_flags(argc, argv, flags, WEFT_WORDS_ANYWHERE);
    if (status != WEFT_OK || errand->needs_help) return status;
    if (optind < argc && (errand->pid || errand->save_to))
        return weft_fail(WEFT_INVALID_ARGUMENT, "--pid and --save are for running jobs, not for files");
    if (!errand->output && !errand->save_to && isatty(STDOUT_FILENO))
        return weft_fail(WEFT_INVALID_ARGUMENT, "name a file for the timeline, as in -o trace.json");
    return WEFT_OK;
}

/* One bad source does not cost the others. */
static void note(struct errand *errand, weft_status_t status) {
    if (status != WEFT_OK) errand->has_erred = weft_complain("weft trace", true);
}

/* ---- Files ---- */

static weft_status_t read_file(struct errand *errand, const char *path) {
    FILE *in = fopen(path, "re");
    if (!in) return weft_fail_errno("cannot read %s", path);
    weft_status_t status = weft_tracks_read(&errand->tracks, in, path);
    fclose(in);
    return status;
}

static bool is_named_as_calls(const char *name) {
    const char *suffix = strrchr(name, '.');
    return *name != '.' && suffix && strcmp(suffix, WEFT_TRACE_SUFFIX) == 0;
}

static weft_status_t read_path(struct errand *errand, const char *path) {
    DIR *directory = opendir(path);
    if (!directory) return read_file(errand, path);
    for (struct dirent *entry; (entry = readdir(directory));) {
        char file[PATH_MAX + NAME_MAX + 2];
        snprintf(file, sizeof file, "%s/%s", path, entry->d_name);
        if (is_named_as_calls(entry->d_name)) note(errand, read_file(errand, file));
    }
    closedir(directory);
    return WEFT_OK;
}

static weft_status_t read_last_failure(struct errand *errand) {
    char setting[WEFT_SETTING_BYTES], directory[PATH_MAX];
    const char *typed = getenv("WEFT_TRACE_DIR");
    weft_status_t status = weft_parse_text("WEFT_TRACE_DIR", typed ? typed : "", setting, sizeof setting);
    if (status != WEFT_OK) return status;
    weft_trace_directory(weft_trace_is_off(setting) ? "" : setting, directory);
    if (access(directory, F_OK) == 0) status = read_path(errand, directory);
    int64_t newest = 0;
    for (size_t i = 0; i < errand->tracks.count; i++)
        if (errand->tracks.each[i].wall_time > newest) newest = errand->tracks.each[i].wall_time;
    weft_tracks_sift(&errand->tracks, newest - one_failure);
    if (status == WEFT_OK && errand->tracks.count == 0)
        return weft_fail(WEFT_INVALID_USAGE, "no job is running here, and %s has no ranks' calls", directory);
    return status;
}

/* ---- Running jobs ---- */

/* By way of its text, so that a running rank and its file give the same. */
static weft_status_t take_report(struct errand *errand, const struct weft_report *report) {
    size_t bytes = 0;
    char *text = weft_trace_text(report, &bytes);
    FILE *in = text ? fmemopen(text, bytes, "r") : NULL;
    weft_status_t status =
        in ? weft_tracks_read(&errand->tracks, in, "a rank's report") : weft_fail_memory("a rank's calls");
    if (in) fclose(in);
    free(text);
    return status == WEFT_OK && errand->save_to ? weft_trace_save(report, errand->save_to) : status;
}

static weft_status_t ask_jobs(struct errand *errand) {
    struct weft_roll roll;
    weft_status_t status = weft_roll_open(errand->pid, &roll);
    if (status == WEFT_OK) status = weft_roll_call(&roll, WEFT_LEDGER_CALLS, weft_now() + time_to_answer);
    for (const struct weft_seen_comm *comm = roll.comms; status == WEFT_OK && comm < roll.comms + roll.ncomms;
         comm++)
        for (int rank = 0; rank < comm->nranks && comm->id != 0 && status == WEFT_OK; rank++)
            if (comm->ranks[rank].latest.report)
                status = take_report(errand, comm->ranks[rank].latest.report);
    weft_roll_close(&roll);
    if (status != WEFT_OK || errand->tracks.count > 0) return status;
    if (errand->pid) return weft_fail(WEFT_INVALID_USAGE, "process %d has no communicator", errand->pid);
    return errand->save_to ? weft_fail(WEFT_INVALID_USAGE, "no job is running here")
                           : read_last_failure(errand);
}

/* ---- The timeline ---- */

/* The rank that is missing is often the one to look for. */
static void name_missing_ranks(const struct weft_tracks *tracks) {
    for (size_t first = 0, end = 0; first < tracks->count; first = end) {
        const struct weft_track *track = &tracks->each[first];
        int64_t missing = 0;
        for (; end < tracks->count && tracks->each[end].id == track->id; end++)
            missing += tracks->each[end].rank == missing;
        if (missing >= track->nranks) continue;
        fprintf(stderr,
                "weft trace: communicator %016llx has %zu of its %lld ranks here; rank %lld is the first "
                "that is missing\n",
                (unsigned long long)track->id, end - first, (long long)track->nranks, (long long)missing);
    }
}

static bool holds_calls(const char *path) {
    char start[sizeof WEFT_TRACE_OPENING] = "";
    struct stat file;
    FILE *in = stat(path, &file) == 0 && S_ISREG(file.st_mode) ? fopen(path, "re") : NULL;
    bool does = in && fgets(start, sizeof start, in) && strcmp(start, WEFT_TRACE_OPENING) == 0;
    if (in) fclose(in);
    return does;
}

static weft_status_t write_timeline(struct errand *errand) {
    const char *path = errand->output && strcmp(errand->output, "-") != 0 ? errand->output : NULL;
    if (path && holds_calls(path))
        return weft_fail(WEFT_INVALID_ARGUMENT, "%s has a rank's calls, which the timeline would replace",
                         path);
    weft_status_t status = weft_tracks_align(&errand->tracks);
    if (status != WEFT_OK) return status;
    FILE *out = path ? fopen(path, "we") : stdout;
    if (out) weft_timeline_print(out, &errand->tracks);
    bool is_whole = out && !ferror(out);
    return out && fclose(out) == 0 && is_whole
               ? WEFT_OK
               : weft_fail_errno("cannot write %s", path ? path : "the timeline");
}

int weft_command_trace(int argc, char **argv) {
    struct errand errand = {0};
    if (parse_flags(argc, argv, &errand) != WEFT_OK) return weft_complain("weft trace", WEFT_EXIT_USAGE);
    if (errand.needs_help) return print_usage();
    if (optind == argc) note(&errand, ask_jobs(&errand));
    for (int i = optind; i < argc; i++) note(&errand, read_path(&errand, argv[i]));
    weft_tracks_sift(&errand.tracks, 0);
    name_missing_ranks(&errand.tracks);
    if (errand.tracks.count == 0 && !errand.has_erred)
        note(&errand,
             weft_fail(WEFT_INVALID_ARGUMENT, "%s has no " WEFT_TRACE_SUFFIX " files", argv[optind]));
    if (errand.tracks.count > 0 && (errand.output || !errand.save_to)) note(&errand, write_timeline(&errand));
    weft_tracks_free(&errand.tracks);
    return errand.has_erred ? EXIT_FAILURE : EXIT_SUCCESS;
}
