/* The ways to show what `weft status` has found. */
#ifndef WEFT_CLI_STATUS_VIEWS_H
#define WEFT_CLI_STATUS_VIEWS_H

#include "cli/status/verdict.h"

#include <stdio.h>

struct weft_case {
    const struct weft_seen_comm *comm;
    struct weft_link_records links;
    struct weft_verdict verdict;
};

/* One word, such as "waiting". */
const char *weft_state_of(const struct weft_seen_comm *comm, const struct weft_seen_rank *seen);

void weft_status_as_text(FILE *out, const struct weft_case *cases, size_t count);

/* On one line. */
void weft_status_as_json(FILE *out, const struct weft_case *cases, size_t count);

#endif
