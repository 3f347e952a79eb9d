/* A scrape: all metrics of a node, at one moment. */
#ifndef WEFT_CLI_METRICS_SCRAPE_H
#define WEFT_CLI_METRICS_SCRAPE_H

#include "cli/metrics/census.h"
#include "cli/metrics/surveyor.h"

struct weft_sources {
    struct weft_rank_filter filter;
    const char *sysfs;
    struct weft_surveyor *gpus; /* or NULL */
    bool is_lasting;            /* the program stays to see XID events */
};

struct weft_scrape {
    char *text;
    size_t bytes;
};

/* The text is freed with free(), after a failure too. */
weft_status_t weft_scrape(const struct weft_sources *sources, struct weft_scrape *scrape);

#endif
