/* Prometheus's text format, version 0.0.4. A family's samples must follow its heading, with no others
 * between.
 */
#ifndef WEFT_CLI_METRICS_EXPOSITION_H
#define WEFT_CLI_METRICS_EXPOSITION_H

#include <stdint.h>
#include <stdio.h>

enum { WEFT_MOST_LABELS = 10 };

/* Zeroed is none. It points at its texts, and does not copy them. */
struct weft_labels {
    int count;
    struct weft_label {
        const char *name, *value;
    } each[WEFT_MOST_LABELS];
};

/* The value may hold any bytes. An empty one is left out, which to Prometheus is the same. */
struct weft_labels weft_with_label(struct weft_labels labels, const char *name, const char *value);

struct weft_number_text {
    char text[24];
};

struct weft_number_text weft_number_text(int64_t number);

/* Nanoseconds as seconds, exactly and with no trailing zeros. */
struct weft_number_text weft_seconds_text(int64_t duration);

/* `type` is counter, gauge or histogram. */
void weft_write_heading(FILE *out, const char *name, const char *type, const char *help);

void weft_write_count(FILE *out, const char *name, struct weft_labels labels, uint64_t count);
void weft_write_seconds(FILE *out, const char *name, struct weft_labels labels, int64_t duration);

#endif
