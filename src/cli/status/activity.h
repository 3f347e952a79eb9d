/* What one rank is doing, as its report tells. */
#ifndef WEFT_CLI_STATUS_ACTIVITY_H
#define WEFT_CLI_STATUS_ACTIVITY_H

#include "observe/report.h"

struct weft_activity {
    const struct weft_entry *call; /* its oldest unfinished collective, else such a transfer, else NULL */
    bool is_collective;
    bool is_queued;  /* the call is enqueued, and the GPU has not reached it */
    int64_t reached; /* collectives that it has begun */
    int64_t lasted;  /* in the call, or without one, since the last timed one; -1 if unknown */
    int64_t waited;  /* without progress, or 0 */
    int awaited;     /* a peer, or -1 */
};

struct weft_activity weft_activity_of(const struct weft_report *report);

static inline bool weft_is_in_call(const struct weft_activity *activity) {
    return activity->call && !activity->is_queued;
}

struct weft_call_text weft_activity_text(const struct weft_activity *activity);

struct weft_duration_text {
    char text[24];
};

/* "830 us", "21.4 ms", "3.2 s", "12 min". */
struct weft_duration_text weft_duration_text(int64_t time);

#endif
