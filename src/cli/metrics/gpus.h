#ifndef WEFT_CLI_METRICS_GPUS_H
#define WEFT_CLI_METRICS_GPUS_H

#include "cli/metrics/surveyor.h"

#include <stdio.h>

/* A program that has only just started has seen no XID, and so must not say that there was none. */
void weft_write_gpus(FILE *out, const struct weft_node_survey *survey, bool with_xids);

#endif
