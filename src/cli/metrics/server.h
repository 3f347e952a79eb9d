#ifndef WEFT_CLI_METRICS_SERVER_H
#define WEFT_CLI_METRICS_SERVER_H

#include "cli/metrics/scrape.h"
#include "control/socket.h"

/* Prints its URL, and answers scrapes until `stop` is readable. It never waits for one client. */
weft_status_t weft_serve_metrics(union weft_address address, const struct weft_sources *sources, int stop);

#endif
