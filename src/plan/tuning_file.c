/* Reads a tuning table, as it was written or as people edit it. */
#include "plan/tuning.h"

#include "base/parse.h"

#include <stdlib.h>
#include <string.h>

enum { MOST_WORDS = 8 };

struct reader {
    struct weft_tuning *tuning;
    FILE *comments;
    bool has_format;
    struct weft_job job; /* with no ranks before the first */
    int nwords;
    char *words[MOST_WORDS];
};

#define refuse(...) weft_fail(WEFT_INVALID_ARGUMENT, __VA_ARGS__)

static void split_words(struct reader *reader, char *line) {
    char *comment = line + strcspn(line, "#");
    if (*comment && strcmp(comment, WEFT_TUNING_COLUMNS) != 0) fprintf(reader->comments, "%s\n", comment);
    *comment = '\0';
    reader->nwords = 0;
    for (char *word; reader->nwords < MOST_WORDS && (word = strsep(&line, " \t\v\f=,;"));)
        if (*word) reader->words[reader->nwords++] = word;
}

static weft_status_t read_format(struct reader *reader) {
    int format = 0;
    weft_status_t status =
        weft_parse_int("the format", reader->nwords == 2 ? reader->words[1] : "", 1, INT32_MAX, &format);
    if (status == WEFT_OK && format > WEFT_TUNING_FORMAT)
        return refuse("the format is %d, and this Weft reads up to %d; run `weft tune` again", format,
                      WEFT_TUNING_FORMAT);
    reader->has_format = true;
    reader->job = (struct weft_job){0};
    return status;
}

static weft_status_t read_job(struct reader *reader) {
    static const char *const devices[] = {"host|cpu", "gpu|cuda", NULL};
    struct weft_job job = {0};
    int device = 0;
    weft_status_t status = WEFT_OK;
    for (int i = 1; i < reader->nwords && status == WEFT_OK; i += 2) {
        const char *key = reader->words[i], *value = i + 1 < reader->nwords ? reader->words[i + 1] : "";
        status = weft_spells(key, "ranks")   ? weft_parse_int("ranks", value, 1, WEFT_MAX_RANKS, &job.nranks)
                 : weft_spells(key, "nodes") ? weft_parse_int("nodes", value, 1, WEFT_MAX_RANKS, &job.nnodes)
                 : weft_spells(key, "device")
                     ? weft_parse_choice("device", value, devices, &device)
                     : refuse("a job has ranks, nodes and a device, but no \"%.40s\"", key);
    }
    if (status == WEFT_OK && (job.nnodes == 0 || job.nranks < job.nnodes))
        return refuse("a job needs its ranks and no more nodes than those, as in \"job ranks=4 nodes=2\"");
    reader->job = (struct weft_job){job.nranks, job.nnodes, device == 1};
    return status;
}

static weft_status_t read_entry(struct reader *reader) {
    struct weft_tuned entry = {.job = reader->job};
    weft_status_t status = weft_find_collective(reader->words[0], &entry.collective);
    if (status != WEFT_OK) return status;
    if (entry.job.nranks == 0)
        return refuse("a line such as \"job ranks=4 nodes=2\" must come before the entries");
    if (reader->nwords != 3 && reader->nwords != 4)
        return refuse("an entry is a collective, a size and an algorithm");
    char size[64]; /* its unit may stand apart */
    snprintf(size, sizeof size, "%.31s %.31s", reader->words[1], reader->nwords == 4 ? reader->words[2] : "");
    status = weft_parse_size("the size", size, 0, SIZE_MAX, &entry.from);
    if (status != WEFT_OK) return status;
    const char *name = reader->words[reader->nwords - 1];
    entry.algorithm = weft_find_algorithm(entry.collective, name);
    if (!entry.algorithm && !weft_spells(name, "auto"))
        return refuse("\"%.40s\" is not an algorithm of %s; `weft plan` lists them", name,
                      weft_collective_name(entry.collective));
    return weft_tuning_add(reader->tuning, entry);
}

/* Tables may be joined end to end, so the first line may come again. */
static weft_status_t read_line(struct reader *reader, char *line) {
    static const char byte_order_mark[] = "\xef\xbb\xbf";
    if (strncmp(line, byte_order_mark, strlen(byte_order_mark)) == 0) line += strlen(byte_order_mark);
    split_words(reader, line);
    if (reader->nwords == 0) return WEFT_OK;
    if (weft_spells(reader->words[0], "weft_tuning")) return read_format(reader);
    if (!reader->has_format) return refuse("this is not a tuning table, which starts with \"weft-tuning 1\"");
    return weft_spells(reader->words[0], "job") ? read_job(reader) : read_entry(reader);
}

static weft_status_t read_lines(struct reader *reader, const char *path, char *text) {
    for (int number = 1; *text; number++) {
        char *line = text, *end = line + strcspn(line, "\r\n");
        text = end + (*end != '\0') + (end[0] == '\r' && end[1] == '\n');
        *end = '\0';
        weft_status_t status = read_line(reader, line);
        if (status != WEFT_OK) return weft_fail(status, "%s, line %d: %s", path, number, weft_error_text());
    }
    return reader->has_format ? WEFT_OK : refuse("%s is empty, and not a tuning table", path);
}

static weft_status_t read_text(const char *path, char *text, struct weft_tuning *tuning) {
    size_t length = 0;
    struct reader reader = {tuning, .comments = open_memstream(&tuning->comments, &length)};
    if (!reader.comments) return weft_fail_memory("the tuning table");
    weft_status_t status = read_lines(&reader, path, text);
    return fclose(reader.comments) == 0 || status != WEFT_OK ? status : weft_fail_memory("the tuning table");
}

weft_status_t weft_tuning_read(const char *path, struct weft_tuning *tuning) {
    FILE *file = fopen(path, "re");
    if (!file) return weft_set_system_error("cannot open %s", path), WEFT_INVALID_ARGUMENT;
    char *text = calloc(WEFT_MOST_TUNING_BYTES + 2, 1);
    size_t bytes = text ? fread(text, 1, WEFT_MOST_TUNING_BYTES + 1, file) : 0;
    weft_status_t status = WEFT_INVALID_ARGUMENT;
    if (!text)
        status = weft_fail_memory("the tuning table");
    else if (ferror(file))
        weft_set_system_error("cannot read %s", path);
    else if (bytes > WEFT_MOST_TUNING_BYTES)
        weft_set_error("%s is over 1 MiB, and so not a tuning table", path);
    else if (strlen(text) < bytes)
        weft_set_error("%s is not plain text; save it as UTF-8", path);
    else
        status = read_text(path, text, tuning);
    free(text);
    fclose(file);
    return status;
}
