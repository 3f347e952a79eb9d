/* Asking a peer how it is, and comparing recent calls with it. */
#include "control/state.h"

#include <inttypes.h>
#include <string.h>

static uint64_t recall(const struct weft_control *control, uint64_t number, struct weft_call_record *record) {
    *record = (struct weft_call_record){0};
    return control->options.hooks.recall(control->options.hooks.context, number, record);
}

uint64_t weft_calls_started(const struct weft_control *control) {
    struct weft_call_record none;
    return recall(control, 0, &none);
}

void weft_control_probe(struct weft_control *control, int peer, uint64_t number) {
    struct weft_call_record records[WEFT_RECENT_CALLS];
    size_t count = 0;
    for (uint64_t call = number > WEFT_RECENT_CALLS ? number - WEFT_RECENT_CALLS + 1 : 1; call <= number;
         call++) {
        recall(control, call, &records[count]);
        count += records[count].number != 0;
    }
    pthread_mutex_lock(&control->lock);
    control->peers[peer].answered = false;
    weft_link_send(control, peer, FRAME_PROBE, records, count * sizeof *records);
    weft_control_unlock(control);
}

void weft_probe_answer(struct weft_control *control, struct link *link, const char *data, size_t bytes) {
    struct weft_call_record theirs, ours;
    for (size_t at = 0; at + sizeof theirs <= bytes; at += sizeof theirs) {
        memcpy(&theirs, data + at, sizeof theirs);
        recall(control, theirs.number, &ours);
        if (ours.number == 0 || ours.signature == theirs.signature) continue;
        weft_control_raise(
            control,
            weft_fail(WEFT_MISMATCH,
                      "the ranks disagree on collective number %" PRIu64 ": %s called %.*s, but %s called %s",
                      ours.number, weft_control_name(control, link->peer).text, (int)sizeof theirs.text,
                      theirs.text, weft_control_name(control, control->options.rank).text, ours.text));
        break;
    }
    uint64_t calls = weft_calls_started(control);
    weft_link_write(control, link, FRAME_ANSWER, &calls, sizeof calls);
}

struct weft_peer_news weft_control_peer(struct weft_control *control, int peer) {
    pthread_mutex_lock(&control->lock);
    const struct peer *known = &control->peers[peer];
    struct weft_peer_news news = {weft_peer_has_left(known), known->answered, known->calls};
    pthread_mutex_unlock(&control->lock);
    return news;
}
