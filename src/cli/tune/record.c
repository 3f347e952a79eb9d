#include "base/parse.h"
#include "cli/json.h"
#include "cli/text.h"
#include "cli/tune/contest.h"

#include <limits.h>
#include <math.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

/* A lead that is smaller than this is taken for noise, and changes no entry. */
static const double margin = 1.03;

enum { TINY_BYTES = 64 };

/* ---- The file ---- */

/* A new file takes the old one's place in one step, so a job that starts meanwhile reads either whole. */
static weft_status_t replace(const char *path, const struct stat *old, const struct weft_tuning *table,
                             bool rehearses) {
    char target[PATH_MAX], draft[PATH_MAX + 32];
    if (!realpath(path, target)) snprintf(target, sizeof target, "%s", path);
    snprintf(draft, sizeof draft, "%s.%d.new", target, (int)getpid());
    FILE *file = fopen(draft, "wxe");
    if (!file) return weft_fail_errno("cannot write %s", path);
    if (old) fchmod(fileno(file), old->st_mode & ALLPERMS);
    weft_tuning_print(table, file);
    bool written = fclose(file) == 0 && (rehearses || rename(draft, target) == 0);
    weft_status_t status = written ? WEFT_OK : weft_fail_errno("cannot write %s", path);
    if (rehearses || !written) unlink(draft);
    return status;
}

/* The file is read just before, since another job may have been tuned meanwhile. */
static weft_status_t save(const struct weft_record *record, bool rehearses) {
    struct stat old;
    struct weft_tuning table = {0};
    bool exists = stat(record->path, &old) == 0;
    if (exists && !S_ISREG(old.st_mode))
        return weft_fail(WEFT_INVALID_ARGUMENT, "%s is not a plain file", record->path);
    weft_status_t status = exists && old.st_size > 0 ? weft_tuning_read(record->path, &table) : WEFT_OK;
    if (status != WEFT_OK) weft_set_error("%s; it is left alone, so name another with -o", weft_error_text());
    if (status == WEFT_OK) status = weft_tuning_merge(&table, &record->table);
    if (status == WEFT_OK) status = replace(record->path, exists ? &old : NULL, &table, rehearses);
    weft_tuning_free(&table);
    return status;
}

weft_status_t weft_record_open(struct weft_record *record, struct weft_job job, int total) {
    weft_status_t status = save(record, true);
    if (status != WEFT_OK) return status;
    record->job = job;
    record->total = total;
    if (record->json) {
        printf("{\"format\": 1, \"ranks\": %d, \"nodes\": %d, \"device\": \"%s\", \"file\": ", job.nranks,
               job.nnodes, job.on_gpus ? "gpu" : "host");
        weft_json_text(stdout, record->path);
        printf(", \"results\": [");
    }
    fprintf(stderr, "Tuning %d %s on %d node%s\n%9s %-14s %6s  %-16s %12s  %s\n", job.nranks,
            job.on_gpus ? "GPU ranks" : "ranks", job.nnodes, weft_plural(job.nnodes), "", "collective",
            "size", "fastest", "time (us)", "the planner's choice");
    return WEFT_OK;
}

/* ---- Entries ---- */

static weft_status_t enter(struct weft_record *record, enum weft_collective collective, size_t from,
                           const struct weft_algorithm *algorithm) {
    record->holder = algorithm;
    return weft_tuning_add(&record->table, (struct weft_tuned){record->job, collective, from, algorithm});
}

/* Sizes well beyond those that were measured go back to the planner. */
static weft_status_t end_collective(struct weft_record *record) {
    if (record->ncontests == 0 || record->last.bytes == 0) return WEFT_OK;
    return enter(record, record->last.collective, record->last.bytes * (size_t)record->factor, NULL);
}

static bool holds_on(const struct weft_record *record, const struct weft_contest *contest) {
    for (int i = 0; i < contest->nentrants; i++)
        if (contest->entrants[i].algorithm == record->holder)
            return contest->entrants[i].time_us <= margin * contest->entrants[contest->fastest].time_us;
    return false;
}

/* Halfway down to the size before, on a logarithmic scale, and to three binary digits. */
static size_t threshold_of(size_t bytes, int factor) {
    size_t threshold = (size_t)((double)bytes / sqrt(factor)), unit = 1;
    while (threshold / unit >= 8) unit *= 2;
    return threshold / unit * unit;
}

static weft_status_t update_table(struct weft_record *record, const struct weft_contest *contest) {
    bool is_first = record->ncontests == 0 || record->last.collective != contest->collective;
    weft_status_t status = is_first ? end_collective(record) : WEFT_OK;

    if (status != WEFT_OK || holds_on(record, contest)) return status;
    return enter(record, contest->collective,
                 is_first && contest->bytes <= TINY_BYTES ? 0 : threshold_of(contest->bytes, record->factor),
                 contest->entrants[contest->fastest].algorithm);
}

/* ---- Reports ---- */

static void print_json(const struct weft_record *record, const struct weft_contest *contest) {
    const struct weft_entrant *fastest = &contest->entrants[contest->fastest];
    printf("%s\n  {\"collective\": \"%s\", \"bytes\": %zu, \"algorithm\": \"%s\", \"time_us\": %.6g, "
           "\"automatic\": \"%s\", \"times_us\": {",
           record->ncontests ? "," : "", weft_collective_name(contest->collective), contest->bytes,
           fastest->algorithm->name, fastest->time_us, contest->entrants[contest->automatic].algorithm->name);
    for (int i = 0; i < contest->nentrants; i++)
        printf("%s\"%s\": %.6g", i ? ", " : "", contest->entrants[i].algorithm->name,
               contest->entrants[i].time_us);
    printf("}}");
}

static void print_progress(const struct weft_record *record, const struct weft_contest *contest) {
    const struct weft_entrant *fastest = &contest->entrants[contest->fastest],
                              *automatic = &contest->entrants[contest->automatic];
    char loss[64] = "the same";
    if (automatic != fastest)
        snprintf(loss, sizeof loss, "%s, %.0f%% slower", automatic->algorithm->name,
                 100 * (automatic->time_us / fastest->time_us - 1));
    fprintf(stderr, "[%3d/%3d] %-14s %6s  %-16s %12.2f  %s\n", record->ncontests + 1, record->total,
            weft_collective_name(contest->collective), weft_size_text(contest->bytes).text,
            fastest->algorithm->name, fastest->time_us, loss);
}

weft_status_t weft_record_add(struct weft_record *record, const struct weft_contest *contest) {
    print_progress(record, contest);
    if (record->json) print_json(record, contest);
    weft_status_t status = update_table(record, contest);
    record->last = *contest;
    record->ncontests++;
    return status;
}

weft_status_t weft_record_close(struct weft_record *record, bool complete) {
    weft_status_t status = complete ? end_collective(record) : WEFT_OK;
    if (complete && status == WEFT_OK) status = save(record, false);
    complete = complete && status == WEFT_OK;
    if (record->json && record->total > 0) printf("\n], \"complete\": %s}\n", complete ? "true" : "false");
    if (complete && !record->json)
        printf("Wrote %s. Set WEFT_TUNING_FILE to it on every rank.\n", record->path);
    weft_tuning_free(&record->table);
    return status;
}
