/* Finding the rank that comes late to one collective after another.
 *
 * A rank was late to a call by as much as it had both stayed outside calls for longer than most, and then
 * stayed inside for less long than another. No clocks are compared, and a rank that was only held up in the
 * call before is not to blame. */
#ifndef WEFT_CLI_STATUS_STRAGGLER_H
#define WEFT_CLI_STATUS_STRAGGLER_H

#include "cli/watch/roll.h"

struct weft_straggler {
    int rank;               /* -1 if there is none */
    int times;              /* that it was late */
    int64_t lateness, span; /* in all; and of the calls that were looked at */
};

/* From the ranks' latest reports. */
weft_status_t weft_find_straggler(const struct weft_seen_comm *comm, struct weft_straggler *straggler);

#endif
