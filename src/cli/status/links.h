/* Finding a slow link, by looking at both of its ends again and again.
 *
 * A link lags if something that one end had posted at one look has not reached the other at the next, a
 * moment later, though both were polling. No clocks are compared, and a late rank makes no link lag. */
#ifndef WEFT_CLI_STATUS_LINKS_H
#define WEFT_CLI_STATUS_LINKS_H

#include "cli/watch/roll.h"

#define WEFT_BETWEEN_SIGHTINGS (3 * WEFT_MILLISECOND / 2)

/* In one direction. */
struct weft_link_record {
    int from, to;
    int64_t heard;           /* when the receiver's last sighting that counted was */
    int64_t watched, lagged; /* for how long both ends polled, and how much of that it lagged */
    int64_t spanned;         /* all the time between looks */
    double bytes;            /* posted in it */
    int lags;
    bool has_delivered;
};

/* Zeroed at first. */
struct weft_link_records {
    struct weft_link_record *each;
    size_t count;
};

/* After each roll call. The links are those that are in use at the first. */
weft_status_t weft_links_look(struct weft_link_records *links, const struct weft_seen_comm *comm);

/* The one that lags most, if any lags much while it and its two ends are far below the network's rate. */
const struct weft_link_record *weft_slowest_link(const struct weft_link_records *links,
                                                 const struct weft_seen_comm *comm);

#endif
