/* One rank's attempt at an agreement. Callers hold the control plane's lock. */
#ifndef WEFT_CONTROL_SESSION_H
#define WEFT_CONTROL_SESSION_H

#include "control/state.h"

/* What one attempt knows of a rank. */
struct party {
    bool is_excluded, has_offer_of_ours, is_present;
    int told_end_to; /* the coordinator that knows of its end, plus 1 */
    int64_t pinged;
};

struct session {
    const struct weft_shrinking *shrinking;
    struct succession *succession;
    int64_t now, start, deadline, warn_at, short_since;
    int coordinator, told_hearsay_to; /* -1 for none */
    int awaited;
    bool is_over;
    struct party parties[];
};

/* ---- offers.c ---- */

/* Whether the peer's offer stands, and is to the same agreement as this rank's. */
bool weft_has_offered(const struct weft_control *control, int peer);

/* Sends it, unless the peer has it. */
void weft_make_offer(struct weft_control *control, int peer);

/* Ends the attempt with this thread's message, here and for those that have made this rank an offer. */
weft_status_t weft_refuse_offers(struct weft_control *control, weft_status_t status);

/* Refuses them if they exclude different ranks. */
weft_status_t weft_compare_offers(struct weft_control *control);

/* ---- presence.c ---- */

enum presence { THERE, DOUBTFUL, UNACCOUNTED, ENDED };

bool weft_has_ended(const struct weft_control *control, int rank);

/* Where there is doubt, these two start finding out, and the second returns -1. */
enum presence weft_presence_of(struct weft_control *control, int rank);
int weft_find_coordinator(struct weft_control *control);

#endif
