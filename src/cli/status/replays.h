/* Finding a straggler among GPUs that only replay graphs. Those calls leave no entries, so all that shows is
 * who has waited for how long since the first look. */
#ifndef WEFT_CLI_STATUS_REPLAYS_H
#define WEFT_CLI_STATUS_REPLAYS_H

#include "cli/watch/roll.h"

/* Whether any communicator could need such a look. */
bool weft_may_replay(const struct weft_roll *roll);

/* The rank that has waited far less than most, or -1. *share is of the time, by which the others' mean is
 * more. */
int weft_find_late_replayer(const struct weft_seen_comm *comm, double *share);

#endif
