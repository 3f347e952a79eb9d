/* The offers by which ranks take part in an agreement, and their refusal. */
#include "control/session.h"

#include <stdio.h>

static void send_refusal(struct weft_control *control, int peer) {
    struct refusal refusal = {control->peers[peer].offer.desk, control->refusal};
    control->peers[peer].offer.desk = 0;
    weft_link_send(control, peer, FRAME_REFUSAL, &refusal, sizeof refusal);
}

static bool is_in_this_attempt(const struct weft_control *control, const struct offer *offer) {
    return offer->desk != 0 && offer->attempt == control->offer.attempt &&
           offer->is_in_use == control->offer.is_in_use;
}

void weft_agreement_hear_offer(struct weft_control *control, int peer, struct offer offer) {
    control->peers[peer].offer = offer;
    if (!control->session && control->refusal.status == WEFT_MISMATCH && is_in_this_attempt(control, &offer))
        send_refusal(control, peer);
}

void weft_agreement_hear_refusal(struct weft_control *control, const struct refusal *refusal) {
    if (control->session && refusal->desk == control->offer.desk) control->refusal = refusal->cause;
}

void weft_agreement_lose_link(struct weft_control *control, int peer) {
    struct session *session = control->session;
    if (control->peers[peer].links == 0) control->peers[peer].offer.desk = 0;
    if (!session) return;
    session->parties[peer].has_offer_of_ours = false;
    if (session->coordinator != peer) return;
    session->told_hearsay_to = -1;
    for (int rank = 0; rank < control->options.nranks; rank++) session->parties[rank].told_end_to = 0;
}

bool weft_has_offered(const struct weft_control *control, int peer) {
    const struct offer *offer = &control->peers[peer].offer;
    return offer->desk != 0 && offer->excluded == control->offer.excluded &&
           offer->is_in_use == control->offer.is_in_use;
}

void weft_make_offer(struct weft_control *control, int peer) {
    struct party *party = &control->session->parties[peer];
    if (party->has_offer_of_ours && control->peers[peer].link) return;
    party->has_offer_of_ours = true;
    weft_link_send(control, peer, FRAME_OFFER, &control->offer, sizeof control->offer);
}

/* It must not reach a coordinator, or a rank that has got the same refusal and is trying again. */
weft_status_t weft_refuse_offers(struct weft_control *control, weft_status_t status) {
    control->refusal = (struct fault_frame){status, -1, .message = ""};
    snprintf(control->refusal.message, sizeof control->refusal.message, "%s", weft_error_text());
    for (int peer = 0; peer < control->options.nranks; peer++) {
        const struct offer *offer = &control->peers[peer].offer;
        if (status == WEFT_MISMATCH ? is_in_this_attempt(control, offer)
                                    : offer->desk != 0 && peer > control->options.rank)
            send_refusal(control, peer);
    }
    return weft_fail(status, "%s", control->refusal.message);
}

weft_status_t weft_compare_offers(struct weft_control *control) {
    for (int peer = 0; peer < control->options.nranks; peer++) {
        const struct offer *offer = &control->peers[peer].offer;
        if (!is_in_this_attempt(control, offer) || offer->excluded == control->offer.excluded ||
            control->session->parties[peer].is_excluded)
            continue;
        return weft_refuse_offers(
            control, weft_fail(WEFT_MISMATCH, "%s and %s gave weft_comm_shrink() different ranks to exclude",
                               weft_control_name(control, control->options.rank).text,
                               weft_control_name(control, peer).text));
    }
    return WEFT_OK;
}
