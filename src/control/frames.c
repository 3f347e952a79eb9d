/* Checking each frame that a peer sends, and passing it to the part that it concerns. */
#include "control/state.h"

#include <string.h>

/* A frame has its fixed part, and then a whole number of items. */
static const struct {
    size_t fixed, item, most_items, most_items_per_rank;
} shapes[FRAME_KINDS] = {
    [FRAME_BEAT] = {.fixed = sizeof(int64_t)},
    [FRAME_GOODBYE] = {.fixed = sizeof(struct weft_standing)},
    [FRAME_FAULT] = {.fixed = sizeof(struct fault_frame)},
    [FRAME_MAIL] = {.fixed = WEFT_MAIL_BYTES},
    [FRAME_GATHER] = {.item = 1, .most_items_per_rank = WEFT_MOST_GATHERED_BYTES},
    [FRAME_PROBE] = {sizeof(struct probe), sizeof(struct weft_call_record), .most_items = WEFT_RECENT_CALLS},
    [FRAME_ANSWER] = {.fixed = sizeof(struct answer)},
    [FRAME_PAST] = {.item = sizeof(struct weft_call_record), .most_items = WEFT_RECENT_CALLS},
    [FRAME_LAGGARD] = {.fixed = sizeof(struct laggard)},
    [FRAME_LOSS] = {.fixed = sizeof(struct loss)},
    [FRAME_OFFER] = {.fixed = sizeof(struct offer)},
    [FRAME_REFUSAL] = {.fixed = sizeof(struct refusal)},
    [FRAME_VERDICT] = {sizeof(struct verdict), sizeof(struct member), .most_items_per_rank = 1},
    [FRAME_SUMMONS] = {.fixed = sizeof(struct summons)},
};

bool weft_frame_fits(const struct weft_control *control, struct frame frame) {
    if (frame.kind == FRAME_HELLO || frame.kind >= FRAME_QUERY || frame.bytes < shapes[frame.kind].fixed)
        return false;
    size_t rest = frame.bytes - shapes[frame.kind].fixed, item = shapes[frame.kind].item;
    size_t most = shapes[frame.kind].most_items +
                  shapes[frame.kind].most_items_per_rank * (size_t)control->options.nranks;
    return item == 0 ? rest == 0 : rest % item == 0 && rest / item <= most;
}

static bool is_rank(const struct weft_control *control, int32_t rank) {
    return rank >= 0 && rank < control->options.nranks;
}

static const struct fault_frame *tame(struct fault_frame *frame) {
    frame->status = weft_foreign_failure(frame->status);
    frame->message[sizeof frame->message - 1] = '\0';
    return frame;
}

static void hear_goodbye(struct weft_control *control, struct link *link, struct weft_standing standing) {
    link->finished = true;
    if (link->is_lifeline) return; /* it may overtake what the other link still carries */
    control->peers[link->peer].said_goodbye = true;
    control->peers[link->peer].standing = standing;
    control->ring_is_torn |= weft_control_has_failed(control);
}

static void hear_answer(struct weft_control *control, struct peer *peer, struct answer answer) {
    peer->answered = answer.probe_sent;
    peer->standing = answer.standing;
    control->has_news = true;
}

bool weft_frame_handle(struct weft_control *control, struct link *link, struct frame frame,
                       const char *data) {
    union {
        int64_t waited;
        struct weft_standing standing;
        struct fault_frame fault;
        struct answer answer;
        struct laggard laggard;
        struct loss loss;
        struct offer offer;
        struct refusal refusal;
        struct summons summons;
    } body; /* aligned, unlike the data */
    memcpy(&body, data, shapes[frame.kind].fixed);
    switch (frame.kind) {
    case FRAME_BEAT: weft_compare_waits(control, &control->peers[link->peer], body.waited); break;
    case FRAME_PING:
        weft_link_write(control, link, FRAME_BEAT, &(int64_t){weft_own_waiting(control)}, sizeof(int64_t));
        break;
    case FRAME_GOODBYE: hear_goodbye(control, link, body.standing); break;
    case FRAME_FAULT: weft_cause_hear(control, tame(&body.fault)); break;
    case FRAME_MAIL:
        weft_parcels_add(control, &control->mail, link->peer, data, frame.bytes);
        control->has_news = true;
        break;
    case FRAME_GATHER: weft_parcels_add(control, &control->gathered, link->peer, data, frame.bytes); break;
    case FRAME_PROBE: weft_probe_answer(control, link, data, frame.bytes); break;
    case FRAME_ANSWER: hear_answer(control, &control->peers[link->peer], body.answer); break;
    case FRAME_PAST: weft_probe_compare(control, link->peer, data, frame.bytes); break;
    case FRAME_LAGGARD:
        if (!is_rank(control, body.laggard.standing.rank)) return false;
        weft_probe_hear_laggard(control, &body.laggard);
        break;
    case FRAME_LOSS:
        if (!is_rank(control, body.loss.rank) || body.loss.kind > LOSS_DIED) return false;
        weft_note_loss(control, body.loss);
        break;
    case FRAME_IN_USE: weft_agreement_hear_in_use(control, link->peer); break;
    case FRAME_OFFER: weft_agreement_hear_offer(control, link->peer, body.offer); break;
    case FRAME_REFUSAL:
        tame(&body.refusal.cause);
        weft_agreement_hear_refusal(control, &body.refusal);
        break;
    case FRAME_VERDICT: return weft_verdict_hear(control, link->peer, data, frame.bytes);
    case FRAME_MOVED_ON: control->peers[link->peer].has_moved_on = true; break;
    case FRAME_SUMMONS: weft_parcels_add(control, &control->summonses, link->peer, data, frame.bytes); break;
    default: break;
    }
    return true;
}

void weft_frame_say_goodbye(struct weft_control *control, struct link *link) {
    struct weft_standing standing = weft_own_standing(control);
    if (link->peer >= 0) weft_link_write(control, link, FRAME_GOODBYE, &standing, sizeof standing);
    link->finished |= link->is_witness;
}

/* The order matters: each of these changes what those after it mean. */
void weft_frame_brief(struct weft_control *control, struct link *link) {
    if (control->has_shown_use && !link->is_lifeline) weft_link_write(control, link, FRAME_IN_USE, NULL, 0);
    weft_verdict_tell(control, link);
    if (control->told.status != WEFT_OK && !link->is_lifeline)
        weft_link_write(control, link, FRAME_FAULT, &control->told, sizeof control->told);
    if (control->closing) weft_frame_say_goodbye(control, link);
}
