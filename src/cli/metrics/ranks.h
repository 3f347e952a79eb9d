#ifndef WEFT_CLI_METRICS_RANKS_H
#define WEFT_CLI_METRICS_RANKS_H

#include "cli/metrics/census.h"

/* The metrics that come from ledgers: of each rank, its calls and its rails. */
void weft_write_ranks(FILE *out, const struct weft_census *census);

#endif
