/* Which ranks an agreement has to wait for, and which of them leads it. */
#include "control/session.h"

/* For a rank that another has found silent already. */
static const int64_t time_to_refute = 300 * WEFT_MILLISECOND;

enum { LOOKS_PER_FAILURE = 32 };

bool weft_has_ended(const struct weft_control *control, int rank) {
    return control->peers[rank].said_goodbye || weft_has_died(control, rank);
}

static void ping(struct weft_control *control, int rank) {
    struct party *party = &control->session->parties[rank];
    if (party->pinged != 0 || party->is_excluded) return;
    party->pinged = control->session->now;
    weft_link_send(control, rank, FRAME_PING, NULL, 0);
}

enum presence weft_presence_of(struct weft_control *control, int rank) {
    struct session *session = control->session;
    struct party *party = &session->parties[rank];
    const struct peer *peer = &control->peers[rank];
    if (rank == control->options.rank) return THERE;
    if (party->is_excluded || weft_has_ended(control, rank)) return ENDED;
    if (peer->refuses || peer->is_silent) return UNACCOUNTED;
    if (!peer->is_rumoured || peer->heard > session->start) return THERE;
    ping(control, rank);
    return session->now - party->pinged < time_to_refute ? DOUBTFUL : UNACCOUNTED;
}

/* A rank that is cut off would otherwise spend WEFT_PEER_TIMEOUT on each candidate in turn. */
static void look_ahead(struct weft_control *control, int candidate, int failures) {
    for (int rank = candidate + 1;
         rank < control->options.rank && rank - candidate <= LOOKS_PER_FAILURE * failures; rank++)
        ping(control, rank);
}

int weft_find_coordinator(struct weft_control *control) {
    bool is_sure = true;
    for (int rank = 0, failures = 0;; rank++) {
        enum presence presence = weft_presence_of(control, rank);
        const struct party *party = &control->session->parties[rank];
        failures += control->peers[rank].is_silent && (party->has_offer_of_ours || party->pinged != 0);
        if (presence == THERE && control->peers[rank].heard < control->session->start)
            look_ahead(control, rank, failures);
        if (presence == THERE) return is_sure ? rank : -1;
        if (presence == DOUBTFUL) is_sure = false;
    }
}
