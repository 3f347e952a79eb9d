/* A rank's recent calls as a text file, for `weft trace`. docs/tracing.md has the format. */
#ifndef WEFT_OBSERVE_TRACE_FILE_H
#define WEFT_OBSERVE_TRACE_FILE_H

#include "observe/recorder.h"
#include "observe/report.h"

#include <limits.h>
#include <stdio.h>

#define WEFT_TRACE_OPENING "weft-calls"
#define WEFT_TRACE_SUFFIX ".calls"

enum { WEFT_TRACE_FORMAT = 1 };

void weft_trace_print(FILE *out, const struct weft_report *report);

/* The same in memory, to be freed. NULL if that is short. */
char *weft_trace_text(const struct weft_report *report, size_t *bytes);

/* Where files go: `wanted`, or if that is empty, a directory of the user's own among the temporary files. */
void weft_trace_directory(const char *wanted, char path[PATH_MAX]);

/* Makes that directory if need be, and replaces the rank's file there in one step. */
weft_status_t weft_trace_save(const struct weft_report *report, const char *wanted);

/* Whether a value of WEFT_TRACE_DIR asks for no files after a failure. */
bool weft_trace_is_off(const char *setting);

/* After a failure, from any thread: has the file written, once, by a thread of its own, since a file system
 * may hang. If it `waits`, because the program may exit next, that is for 50 ms at most. */
void weft_trace_failure(struct weft_recorder *recorder, const char *setting, bool waits);

/* For the recorder's closing. */
void weft_trace_writer_dismiss(struct weft_recorder *recorder);

#endif
