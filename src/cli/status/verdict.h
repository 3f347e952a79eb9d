/* What holds a communicator up, if anything does. */
#ifndef WEFT_CLI_STATUS_VERDICT_H
#define WEFT_CLI_STATUS_VERDICT_H

#include "cli/status/activity.h"
#include "cli/status/links.h"

enum weft_verdict_kind {
    WEFT_IS_HEALTHY,
    WEFT_IS_STARTING,
    WEFT_HAS_LATE_RANK,
    WEFT_HAS_STOPPED_RANK,
    WEFT_HAS_DEAD_RANK,
    WEFT_HAS_UNREACHABLE_RANK,
    WEFT_HAS_SLOW_LINK,
    WEFT_HAS_STUCK_LINK,
    WEFT_HAS_DIFFERENT_CALLS,
    WEFT_HAS_FAILED,
};

struct weft_verdict {
    enum weft_verdict_kind kind;
    int ranks[2];                        /* whom it names, or -1; a link's sender comes first */
    char text[WEFT_MESSAGE_BYTES + 256]; /* it may hold users' names, unescaped */
};

/* As JSON has it. */
const char *weft_verdict_name(enum weft_verdict_kind kind);

/* The communicator has some report. */
weft_status_t weft_judge(const struct weft_seen_comm *comm, const struct weft_link_records *links,
                         struct weft_verdict *verdict);

#endif
