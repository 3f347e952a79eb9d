#include "cli/metrics/exposition.h"

#include "base/clock.h"
#include "cli/text.h"

#include <assert.h>
#include <inttypes.h>

struct weft_labels weft_with_label(struct weft_labels labels, const char *name, const char *value) {
    assert(labels.count < WEFT_MOST_LABELS);
    if (*value) labels.each[labels.count++] = (struct weft_label){name, value};
    return labels;
}

struct weft_number_text weft_number_text(int64_t number) {
    struct weft_number_text shown;
    snprintf(shown.text, sizeof shown.text, "%" PRId64, number);
    return shown;
}

struct weft_number_text weft_seconds_text(int64_t duration) {
    struct weft_number_text shown;
    if (duration < 0) duration = 0;
    int end = snprintf(shown.text, sizeof shown.text, "%" PRId64 ".%09" PRId64, duration / WEFT_SECOND,
                       duration % WEFT_SECOND);
    while (shown.text[end - 1] == '0') end--;
    shown.text[shown.text[end - 1] == '.' ? end - 1 : end] = '\0';
    return shown;
}

static void write_value(FILE *out, const char *text) {
    while (*text) {
        size_t length = weft_utf8_length(text);
        if (length == 0)
            fputs("\xef\xbf\xbd", out); /* U+FFFD */
        else if (*text == '"' || *text == '\\' || *text == '\n')
            fprintf(out, "\\%c", *text == '\n' ? 'n' : *text);
        else if (weft_is_control(text) &&
                 *text != '\t') /* the format allows these, but a terminal would obey */
            fprintf(out, "\\\\x%02x", (unsigned char)text[length - 1]);
        else
            fwrite(text, 1, length, out);
        text += length > 0 ? length : 1;
    }
}

static void write_series(FILE *out, const char *name, const struct weft_labels *labels) {
    fputs(name, out);
    for (int i = 0; i < labels->count; i++) {
        fprintf(out, "%c%s=\"", i == 0 ? '{' : ',', labels->each[i].name);
        write_value(out, labels->each[i].value);
        fputs(i + 1 < labels->count ? "\"" : "\"}", out);
    }
}

void weft_write_heading(FILE *out, const char *name, const char *type, const char *help) {
    fprintf(out, "# HELP %s %s\n# TYPE %s %s\n", name, help, name, type);
}

void weft_write_count(FILE *out, const char *name, struct weft_labels labels, uint64_t count) {
    write_series(out, name, &labels);
    fprintf(out, " %" PRIu64 "\n", count);
}

void weft_write_seconds(FILE *out, const char *name, struct weft_labels labels, int64_t duration) {
    write_series(out, name, &labels);
    fprintf(out, " %s\n", weft_seconds_text(duration).text);
}
