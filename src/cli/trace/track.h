/* One rank's calls in one communicator, as its file has them. */
#ifndef WEFT_CLI_TRACE_TRACK_H
#define WEFT_CLI_TRACE_TRACK_H

#include "observe/report.h"

#include <stdio.h>

struct weft_traced_call {
    int64_t number;
    int64_t began, ended; /* as in a weft_entry */
    bool is_collective;
    char algorithm[24]; /* or empty */
    struct weft_call_text call;
};

struct weft_track {
    uint64_t id;
    int64_t rank, nranks, pid;
    char host[64], name[WEFT_NAME_BYTES], failure[WEFT_MESSAGE_BYTES];
    int64_t written, wall_time, failed; /* the first two are one moment */
    struct weft_traced_call *calls;     /* the collectives by number, and then the transfers */
    size_t ncalls;

    int64_t offset,
        uncertainty; /* of its clock from the timeline's; the second is -1 if only wall clocks tell */
};

/* Zeroed is empty. */
struct weft_tracks {
    struct weft_track *each;
    size_t count;
};

/* Adds a file's track. `source` is for messages. */
weft_status_t weft_tracks_read(struct weft_tracks *tracks, FILE *in, const char *source);

/* Sorts them by communicator and rank. It keeps the latest of each, unless that was written before `since`.
 */
void weft_tracks_sift(struct weft_tracks *tracks, int64_t since);
void weft_tracks_free(struct weft_tracks *tracks);

/* ---- Once they are sifted ---- */

/* Sets their offsets. */
weft_status_t weft_tracks_align(struct weft_tracks *tracks);

/* In the JSON format of Chrome's trace viewer, which Perfetto reads too. */
void weft_timeline_print(FILE *out, const struct weft_tracks *tracks);

#endif
