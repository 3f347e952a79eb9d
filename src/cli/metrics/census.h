/* The ranks that one scrape shows. */
#ifndef WEFT_CLI_METRICS_CENSUS_H
#define WEFT_CLI_METRICS_CENSUS_H

#include "cli/metrics/exposition.h"
#include "cli/watch/ledgers.h"

/* Zeroed takes all. */
struct weft_rank_filter {
    pid_t ancestor; /* that process and those below it */
    const char *job;
};

struct weft_counted_rank {
    struct weft_report *report;
    pid_t pid;
    uid_t user;
    bool is_stopped;
    struct weft_number_text comm, rank;
};

/* Ranks that have started, by communicator and rank. No two have both in common. */
struct weft_census {
    struct weft_counted_rank *ranks;
    size_t count;
    size_t foreign; /* how many more on this node are of another version of Weft */
};

/* It is to be freed after a failure too. */
weft_status_t weft_census_take(const struct weft_rank_filter *filter, struct weft_census *census);
void weft_census_free(struct weft_census *census);

#endif
