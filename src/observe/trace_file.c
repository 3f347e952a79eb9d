#include "observe/trace_file.h"

#include "base/log.h"
#include "base/parse.h"
#include "base/process.h"
#include "base/wait.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

/* ---- The text ---- */

static void print_text(FILE *out, const char *key, const char *text) {
    fprintf(out, "%s\t", key);
    for (const unsigned char *at = (const unsigned char *)text; *at; at++)
        *at < ' ' || *at == '\\' || *at == 0x7f ? fprintf(out, "\\x%02x", *at) : fputc(*at, out);
    fputc('\n', out);
}

static void print_call(FILE *out, const struct weft_report *report, const struct weft_entry *entry,
                       bool is_collective) {
    char began[24] = "-", ended[24] = "-";
    const char *algorithm = weft_kind_of(report, entry)->algorithm.text;
    if (entry->began > 0) snprintf(began, sizeof began, "%" PRId64, weft_get(&entry->began));
    if (entry->ended > 0) snprintf(ended, sizeof ended, "%" PRId64, weft_get(&entry->ended));
    fprintf(out, "%s\t%" PRId64 "\t%s\t%s\t%s\t%s\n", is_collective ? "collective" : "transfer",
            weft_get(&entry->number), began, entry->ended == WEFT_UNFINISHED ? "unfinished" : ended,
            *algorithm ? algorithm : "-",
            (is_collective ? weft_collective_text : weft_transfer_text)(entry).text);
}

void weft_trace_print(FILE *out, const struct weft_report *report) {
    const struct weft_ledger_head *head = &report->head;
    fprintf(out, WEFT_TRACE_OPENING "\t%d\ncommunicator\t%016" PRIx64 "\n", WEFT_TRACE_FORMAT,
            (uint64_t)head->id);
    fprintf(out, "rank\t%d\nranks\t%d\npid\t%d\n", (int)head->rank, (int)head->nranks, (int)head->pid);
    print_text(out, "host", head->host.text);
    print_text(out, "name", head->name.text);
    fprintf(out, "written\t%" PRId64 "\nwall_time\t%" PRId64 "\n", report->now, report->wall_time);
    if (head->failure.status != WEFT_OK) {
        fprintf(out, "failed\t%" PRId64 "\n", weft_get(&head->failure.time));
        print_text(out, "failure", head->failure.message.text);
    }
    for (int i = 0; i < report->ncollectives + report->ntransfers; i++)
        print_call(out, report, &weft_report_collectives(report)[i], i < report->ncollectives);
}

char *weft_trace_text(const struct weft_report *report, size_t *bytes) {
    char *text = NULL;
    FILE *out = open_memstream(&text, bytes);
    if (!out) return NULL;
    weft_trace_print(out, report);
    bool is_whole = !ferror(out);
    if (fclose(out) == 0 && is_whole) return text;
    free(text);
    return NULL;
}

/* ---- The file ---- */

void weft_trace_directory(const char *wanted, char path[PATH_MAX]) {
    const char *temporary = getenv("TMPDIR"), *home = getenv("HOME");
    if (!*wanted)
        snprintf(path, PATH_MAX, "%s/weft-traces-%u", temporary && *temporary ? temporary : "/tmp",
                 geteuid());
    else if (home && wanted[0] == '~' && (wanted[1] == '/' || !wanted[1]))
        snprintf(path, PATH_MAX, "%s%s", home, wanted + 1);
    else
        snprintf(path, PATH_MAX, "%s", wanted);
}

bool weft_trace_is_off(const char *setting) {
    return weft_text_is(weft_text_trim(setting), "none|" WEFT_WORDS_OFF);
}

/* Anyone could have made the default one first. */
static weft_status_t make_directory(char *path, bool is_default) {
    for (char *slash = strchr(path + 1, '/'); slash; slash = strchr(slash + 1, '/')) {
        *slash = '\0';
        mkdir(path, S_IRWXU);
        *slash = '/';
    }
    struct stat found;
    if (mkdir(path, S_IRWXU) != 0 && errno != EEXIST) return weft_fail_errno("cannot make %s", path);
    if (is_default && (lstat(path, &found) != 0 || !S_ISDIR(found.st_mode) || found.st_uid != geteuid()))
        return weft_fail(WEFT_SYSTEM_ERROR, "%s is not this user's directory; see WEFT_TRACE_DIR", path);
    return WEFT_OK;
}

/* Not through stdio, whose buffer an exit would flush too, even a forked child's. It closes the file. */
static bool write_out(int fd, const struct weft_report *report) {
    size_t bytes = 0;
    char *text = weft_trace_text(report, &bytes);
    bool is_whole = text && weft_write_whole(fd, text, bytes);
    free(text);
    return close(fd) == 0 && is_whole;
}

/* The descriptor is not adopted, since that would hold up forks for as long as a file system takes. */
static weft_status_t save_in(const struct weft_report *report, const char *directory) {
    char path[PATH_MAX + 64], draft[sizeof path + 8];
    const struct weft_ledger_head *head = &report->head;
    snprintf(path, sizeof path, "%s/%016" PRIx64 "-%d" WEFT_TRACE_SUFFIX, directory, (uint64_t)head->id,
             (int)head->rank);
    snprintf(draft, sizeof draft, "%s.XXXXXX", path);
    int fd = mkostemp(draft, O_CLOEXEC);
    if (fd >= 0 && write_out(fd, report) && rename(draft, path) == 0) return WEFT_OK;
    weft_set_system_error("cannot write %s", path);
    if (fd >= 0) unlink(draft);
    return WEFT_SYSTEM_ERROR;
}

weft_status_t weft_trace_save(const struct weft_report *report, const char *wanted) {
    char directory[PATH_MAX];
    weft_trace_directory(wanted, directory);
    weft_status_t status = make_directory(directory, !*wanted);
    return status == WEFT_OK ? save_in(report, directory) : status;
}

/* ---- After a failure ---- */

struct weft_trace_writer {
    atomic_int holders; /* its thread and the recorder */
    int64_t patience;   /* until when others wait for it */
    struct weft_report *report;
    bool is_default;
    char directory[PATH_MAX];
};

static void let_go(struct weft_trace_writer *writer) {
    if (atomic_fetch_sub(&writer->holders, 1) > 1) return;
    free(writer->report);
    free(writer);
}

static void *write_trace(void *argument) {
    struct weft_trace_writer *writer = argument;
    int rank = (int)writer->report->head.rank;
    if (make_directory(writer->directory, writer->is_default) == WEFT_OK &&
        save_in(writer->report, writer->directory) == WEFT_OK)
        weft_log(rank == 0 ? WEFT_LOG_WARN : WEFT_LOG_TRACE,
                 "after a failure, the ranks' last calls are in %s, for `weft trace`", writer->directory);
    else
        weft_warn_once("rank %d keeps no record of its last calls: %s", rank, weft_error_text());
    let_go(writer);
    return NULL;
}

static void start_writer(struct weft_recorder *recorder, const char *setting) {
    struct weft_trace_writer *writer = malloc(sizeof *writer), *none = NULL;
    if (!writer) return;
    *writer = (struct weft_trace_writer){
        2, weft_now() + 50 * WEFT_MILLISECOND,
        weft_report_take(recorder->ledger, recorder->nranks, WEFT_LEDGER_CALLS), .is_default = !*setting};
    weft_trace_directory(setting, writer->directory);
    if (!writer->report || !atomic_compare_exchange_strong(&recorder->writer, &none, writer)) {
        free(writer->report), free(writer);
        return;
    }
    pthread_t thread;
    struct weft_error cause = weft_error_copy();
    if (weft_thread_start(&thread, "weft-trace", write_trace, writer) == WEFT_OK)
        pthread_detach(thread);
    else
        writer->holders = 1;
    weft_set_error("%s", cause.text);
}

static void await_writer(const struct weft_trace_writer *writer, int64_t deadline) {
    while (writer->holders > 1 && weft_now() < deadline)
        weft_poll_until(NULL, 0, weft_now() + WEFT_MILLISECOND / 2);
}

void weft_trace_failure(struct weft_recorder *recorder, const char *setting, bool waits) {
    if (!recorder->ledger || weft_get(&recorder->ledger->head.id) == 0 || weft_trace_is_off(setting)) return;
    if (!recorder->writer) start_writer(recorder, setting);
    const struct weft_trace_writer *writer = recorder->writer;
    if (writer && waits) await_writer(writer, writer->patience);
}

void weft_trace_writer_dismiss(struct weft_recorder *recorder) {
    struct weft_trace_writer *writer = recorder->writer;
    if (!writer) return;
    await_writer(writer, writer->patience + WEFT_SECOND);
    let_go(writer);
}
