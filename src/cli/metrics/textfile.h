/* A file for node_exporter's textfile collector. */
#ifndef WEFT_CLI_METRICS_TEXTFILE_H
#define WEFT_CLI_METRICS_TEXTFILE_H

#include "cli/metrics/scrape.h"

/* `place` is the file, or a directory for weft.prom. A reader sees the old file or the new one, whole. */
weft_status_t weft_write_textfile(const char *place, const struct weft_sources *sources);

/* The same at each interval, until `stop` is readable. Only a failure of the first write ends it. At the end
 * it removes the file, whose last values would otherwise be served for ever. */
weft_status_t weft_keep_textfile(const char *place, const struct weft_sources *sources, int64_t interval,
                                 int stop);

#endif
