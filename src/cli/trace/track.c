#include "cli/trace/track.h"

#include "base/text.h"
#include "observe/trace_file.h"

#include <ctype.h>
#include <errno.h>
#include <stdlib.h>

enum { LINE_BYTES = 4096, MOST_CALLS = 1 << 16 };

#define refuse(...) weft_fail(WEFT_INVALID_ARGUMENT, __VA_ARGS__)

/* ---- Fields. Each takes one off the front of a line. ---- */

static const char *take_word(char **rest) {
    *rest += strspn(*rest, " \t");
    char *word = *rest;
    *rest += strcspn(word, " \t");
    if (**rest) *(*rest)++ = '\0';
    return word;
}

/* Times stay far enough from the limit to be added. */
static weft_status_t read_number(const char *word, int64_t *number) {
    char *end = NULL;
    errno = 0;
    *number = strtoll(word, &end, 10);
    if (errno == 0 && end > word && !*end && *number >= 0 && *number <= INT64_MAX >> 2) return WEFT_OK;
    return refuse("\"%.40s\" is not a count or a time", word);
}

static weft_status_t take_time(char **rest, int64_t if_absent, int64_t *time) {
    const char *word = take_word(rest);
    *time = strcmp(word, "-") == 0 ? if_absent : WEFT_UNFINISHED;
    return strcmp(word, "-") == 0 || strcmp(word, "unfinished") == 0 ? WEFT_OK : read_number(word, time);
}

static void take_text(const char *rest, char *text, size_t bytes) {
    size_t length = 0;
    for (; *rest && length < bytes - 1; length++) {
        bool is_escape = rest[0] == '\\' && rest[1] == 'x' && isxdigit((unsigned char)rest[2]) &&
                         isxdigit((unsigned char)rest[3]);
        text[length] = (char)(is_escape ? strtol((char[]){rest[2], rest[3], '\0'}, NULL, 16) : *rest);
        rest += is_escape ? 4 : 1;
    }
    text[length] = '\0';
}

/* ---- Lines ---- */

static weft_status_t read_call(struct weft_track *track, bool is_collective, char *rest) {
    if (track->ncalls == MOST_CALLS) return refuse("a file can have at most %d calls", MOST_CALLS);
    if ((track->ncalls & (track->ncalls - 1)) == 0) {
        struct weft_traced_call *calls = realloc(track->calls, (2 * track->ncalls + 1) * sizeof *calls);
        if (!calls) return weft_fail_memory("the calls");
        track->calls = calls;
    }
    struct weft_traced_call call = {.is_collective = is_collective};
    weft_status_t status = read_number(take_word(&rest), &call.number);
    if (status == WEFT_OK) status = take_time(&rest, 0, &call.began);
    if (status == WEFT_OK) status = take_time(&rest, WEFT_UNTIMED, &call.ended);
    if (status != WEFT_OK) return status;
    const char *algorithm = take_word(&rest);
    take_text(strcmp(algorithm, "-") == 0 ? "" : algorithm, call.algorithm, sizeof call.algorithm);
    take_text(rest + strspn(rest, " \t"), call.call.text, sizeof call.call.text);
    if (!*call.call.text) return refuse("the call is cut short");
    track->calls[track->ncalls++] = call;
    return WEFT_OK;
}

static weft_status_t read_id(const char *word, uint64_t *id) {
    char *end = NULL;
    *id = strtoull(word, &end, 16);
    return end > word && !*end ? WEFT_OK : refuse("\"%.40s\" is not a communicator's id", word);
}

/* Keys that it does not know are a later version's additions. */
static weft_status_t read_line(struct weft_track *track, char *rest) {
    const struct {
        const char *key;
        int64_t *number;
        char *text;
        size_t bytes;
    } fields[] = {{"rank", .number = &track->rank},
                  {"ranks", .number = &track->nranks},
                  {"pid", .number = &track->pid},
                  {"written", .number = &track->written},
                  {"wall_time", .number = &track->wall_time},
                  {"failed", .number = &track->failed},
                  {"host", NULL, track->host, sizeof track->host},
                  {"name", NULL, track->name, sizeof track->name},
                  {"failure", NULL, track->failure, sizeof track->failure}};
    const char *key = take_word(&rest);
    if (strcmp(key, "collective") == 0 || strcmp(key, "transfer") == 0)
        return read_call(track, *key == 'c', rest);
    if (strcmp(key, "communicator") == 0) return read_id(take_word(&rest), &track->id);
    for (size_t i = 0; i < WEFT_LENGTH(fields); i++) {
        if (strcmp(key, fields[i].key) != 0) continue;
        if (fields[i].number) return read_number(take_word(&rest), fields[i].number);
        take_text(rest, fields[i].text, fields[i].bytes);
    }
    return WEFT_OK;
}

static weft_status_t read_opening(char *rest) {
    static const char byte_order_mark[] = "\xef\xbb\xbf";
    int64_t format = 0;
    if (strncmp(rest, byte_order_mark, strlen(byte_order_mark)) == 0) rest += strlen(byte_order_mark);
    if (strcmp(take_word(&rest), WEFT_TRACE_OPENING) != 0 ||
        read_number(take_word(&rest), &format) != WEFT_OK)
        return refuse("it is not a rank's calls, which start with \"" WEFT_TRACE_OPENING "\"");
    return format <= WEFT_TRACE_FORMAT ? WEFT_OK
                                       : refuse("its format, %lld, needs a later Weft", (long long)format);
}

static weft_status_t read_lines(struct weft_track *track, FILE *in, const char *source) {
    char line[LINE_BYTES];
    for (int number = 1, opening = 0; fgets(line, sizeof line, in); number++) {
        bool is_whole = strchr(line, '\n') || feof(in);
        line[strcspn(line, "\r\n")] = '\0';
        if (is_whole && number <= MOST_CALLS && line[strspn(line, " \t")] == '\0') continue;
        if (opening == 0) opening = number;
        weft_status_t status = number == opening         ? read_opening(line)
                               : number > 2 * MOST_CALLS ? refuse("the file is too long")
                               : is_whole
                                   ? read_line(track, line)
                                   : refuse("it is not text, or is longer than %d bytes", LINE_BYTES - 2);
        if (status != WEFT_OK) return weft_fail(status, "%s, line %d: %s", source, number, weft_error_text());
    }
    if (ferror(in)) return weft_fail_errno("cannot read %s", source);
    if (!track->written || !track->wall_time || track->rank >= track->nranks)
        return refuse("%s is cut short: it lacks its rank or its time", source);
    return WEFT_OK;
}

/* ---- Tracks ---- */

static int compare(int64_t a, int64_t b) {
    return (a > b) - (a < b);
}

static int compare_calls(const void *left, const void *right) {
    const struct weft_traced_call *a = left, *b = right;
    return a->is_collective != b->is_collective ? b->is_collective - a->is_collective
                                                : compare(a->number, b->number);
}

weft_status_t weft_tracks_read(struct weft_tracks *tracks, FILE *in, const char *source) {
    struct weft_track track = {0}, *each = realloc(tracks->each, (tracks->count + 1) * sizeof track);
    if (!each) return weft_fail_memory("the ranks");
    tracks->each = each;
    weft_status_t status = read_lines(&track, in, source);
    if (status != WEFT_OK) return free(track.calls), status;
    if (track.calls) qsort(track.calls, track.ncalls, sizeof *track.calls, compare_calls);
    each[tracks->count++] = track;
    return WEFT_OK;
}

static int compare_tracks(const void *left, const void *right) {
    const struct weft_track *a = left, *b = right;
    if (a->id != b->id) return a->id < b->id ? -1 : 1;
    return a->rank != b->rank ? compare(a->rank, b->rank) : compare(b->written, a->written);
}

void weft_tracks_sift(struct weft_tracks *tracks, int64_t since) {
    struct weft_track *each = tracks->each;
    size_t kept = 0;
    if (each) qsort(each, tracks->count, sizeof *each, compare_tracks);
    for (size_t i = 0; each && i < tracks->count; i++) {
        bool is_older = kept > 0 && each[kept - 1].id == each[i].id && each[kept - 1].rank == each[i].rank;
        if (is_older || each[i].wall_time < since)
            free(each[i].calls);
        else
            each[kept++] = each[i];
    }
    tracks->count = kept;
}

void weft_tracks_free(struct weft_tracks *tracks) {
    for (size_t i = 0; i < tracks->count; i++) free(tracks->each[i].calls);
    free(tracks->each);
}
