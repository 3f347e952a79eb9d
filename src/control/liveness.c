/* Finding the ranks that are gone or silent, and spreading the first fault. */
#include "control/state.h"

#include "observe/trace_file.h"

#include <errno.h>
#include <stdio.h>

static const int64_t time_to_say_hello = 30 * WEFT_SECOND;

/* ---- Faults ---- */

static struct fault_frame frame_of(const struct weft_control *control, weft_status_t status,
                                   const char *message) {
    struct fault_frame frame = {status, -1, .broke_call = weft_has_open_call(control->options.recorder)};
    snprintf(frame.message, sizeof frame.message, "%s", message);
    return frame;
}

/* With this thread's message. */
static struct fault_frame frame_of_loss(const struct weft_control *control, int peer, bool is_silent) {
    struct fault_frame frame = frame_of(control, WEFT_PEER_FAILED, weft_error_text());
    frame.lost = peer;
    frame.is_silent = is_silent;
    return frame;
}

static void spread(struct weft_control *control, struct fault_frame frame) {
    struct weft_fault *fault = control->options.fault;
    char dropped[WEFT_MESSAGE_BYTES];
    snprintf(dropped, sizeof dropped, "the other ranks have dropped this one: %.700s", frame.message);
    if (control->told.status != WEFT_OK) return;
    bool is_own_silence = frame.is_silent && frame.lost == control->options.rank;
    /* First, so that a call that meets the fault writes a trace that has it. */
    weft_show_fault(control, &frame);
    /* One that was raised before there was a control plane has yet to be told. */
    if (!weft_fault_raise(fault, frame.status, is_own_silence ? dropped : frame.message))
        frame = frame_of(control, weft_fault_status(fault), fault->message);
    if (frame.status == WEFT_DROPPED) {
        frame.status = WEFT_PEER_FAILED;
        snprintf(frame.message, sizeof frame.message, "%s has been dropped",
                 weft_control_name(control, control->options.rank).text);
    }
    control->told = frame;
    if (control->is_in_use) weft_show_use(control);
    weft_link_flood(control, FRAME_FAULT, &frame, sizeof frame);
    control->has_news = control->ring_is_torn = true;
    if (control->has_thread) weft_bell_ring(&control->roster.desk, control->roster.desk.name);
    pthread_cond_broadcast(&control->changed);
    if (frame.broke_call)
        weft_trace_failure(control->options.recorder, control->options.settings->trace_dir, false);
}

void weft_control_raise(struct weft_control *control, weft_status_t status) {
    spread(control, frame_of(control, status, weft_error_text()));
}

void weft_control_fail(struct weft_control *control, weft_status_t status, const char *message) {
    pthread_mutex_lock(&control->lock);
    spread(control, frame_of(control, status, message));
    control->has_news = true; /* an abort also ends the grace after an earlier fault */
    weft_control_unlock(control);
}

static void weigh(struct weft_control *control, enum weight weight, const struct fault_frame *frame) {
    if (weight <= control->weight || control->told.status != WEFT_OK) return;
    control->weight = weight;
    control->cause = *frame;
}

void weft_cause_note(struct weft_control *control, enum weight weight, weft_status_t status) {
    struct fault_frame frame = frame_of(control, status, weft_error_text());
    weigh(control, weight, &frame);
}

void weft_cause_hear(struct weft_control *control, const struct fault_frame *frame) {
    weigh(control, WEIGHT_TOLD, frame);
}

void weft_cause_raise(struct weft_control *control) {
    if (control->weight != WEIGHT_NONE) spread(control, control->cause);
    control->weight = WEIGHT_NONE;
}

/* ---- Peers that are lost ---- */

void weft_note_loss(struct weft_control *control, struct loss loss) {
    struct peer *peer = &control->peers[loss.rank];
    if (loss.rank == control->options.rank) return;
    if (loss.verdict != 0) peer->verdict = loss.verdict;
    if (loss.kind == LOSS_DIED) peer->died = true;
    if (loss.kind == LOSS_LEFT) peer->said_goodbye = true;
    if (loss.kind != LOSS_SILENT || peer->is_rumoured) return;
    peer->is_rumoured = true;
    weft_link_flood(control, FRAME_LOSS, &loss, sizeof loss);
}

static void note_silence(struct weft_control *control, int peer) {
    control->peers[peer].is_silent = true;
    control->ring_is_torn = true;
    weft_note_loss(control, (struct loss){peer, LOSS_SILENT, 0});
}

/* A rank that has closed refuses or drops new connections. If it died instead, its neighbours will say so. */
void weft_note_failed_dial(struct weft_control *control, int peer, int error) {
    if (error == ECONNREFUSED || error == ECONNRESET || error == EPIPE) {
        control->peers[peer].refuses = control->has_news = control->ring_is_torn = true;
        return;
    }
    bool is_own = weft_is_shortage(error) || error == EADDRNOTAVAIL;
    if (is_own)
        control->shortage = error;
    else
        note_silence(control, peer);
    errno = error;
    weft_set_system_error(
        "%s cannot connect to %s at %s (see %s)", weft_control_name(control, control->options.rank).text,
        weft_control_name(control, peer).text, weft_address_text(&control->roster.cards[peer].address).text,
        is_own ? "ulimit -n" : "WEFT_SOCKET_IFNAME, and any firewall");
    weft_control_raise(control, is_own ? WEFT_SYSTEM_ERROR : WEFT_PEER_FAILED);
}

void weft_note_end(struct weft_control *control, const struct link *link, int error) {
    struct peer *peer = &control->peers[link->peer];
    if (peer->said_goodbye || (link->is_lifeline && !link->is_witness)) return;
    /* A frame that is cut short may have been a verdict. */
    if (error == 0 && link->in.used == 0 && !peer->has_moved_on) peer->died = true;
    control->ring_is_torn = true;
    if (link->is_lifeline) return; /* the other link may still bring an earlier cause */
    struct weft_peer_name name = weft_control_name(control, link->peer);
    errno = error;
    if (error == 0)
        weft_set_error("%s died, or exited without destroying its communicator", name.text);
    else
        weft_set_system_error("%s died, or its connection to rank %d broke", name.text,
                              control->options.rank);
    struct fault_frame frame = frame_of_loss(control, link->peer, false);
    weigh(control, WEIGHT_SEEN, &frame);
}

static void blame_silence(struct weft_control *control, const struct link *link) {
    int peer = link->peer;
    double seconds = weft_seconds(control->options.settings->peer_timeout);
    if (control->peers[peer].heard)
        weft_set_error("%s has been silent for %g s (WEFT_PEER_TIMEOUT): it is stopped, or its host or its "
                       "link to rank %d is down",
                       weft_control_name(control, peer).text, seconds, control->options.rank);
    else
        weft_set_error(
            "%s has been silent for %g s (WEFT_PEER_TIMEOUT) since rank %d dialled it at %s: it is stopped, "
            "or a firewall is in the way, or WEFT_SOCKET_IFNAME must choose another interface",
            weft_control_name(control, peer).text, seconds, control->options.rank,
            weft_address_text(&control->roster.cards[peer].address).text);
    note_silence(control, peer);
    spread(control, frame_of_loss(control, peer, true));
}

int64_t weft_watch_links(struct weft_control *control, int64_t now, int64_t missed) {
    int64_t timeout = control->options.settings->peer_timeout, next = WEFT_NEVER;
    /* A thread that is a little late has missed nothing. */
    if (missed < control->roster.beat) missed = 0;
    for (struct link *link = control->links; link; link = link->next) {
        if (link->finished || link->is_lifeline) continue;
        link->heard = now - link->heard > missed ? link->heard + missed : now;
        int64_t deadline =
            weft_deadline(link->heard, link->peer < 0 && !timeout ? time_to_say_hello : timeout);
        if (now < deadline)
            next = deadline < next ? deadline : next;
        else if (link->peer < 0)
            link->finished = true;
        else
            blame_silence(control, link);
    }
    return next;
}

void weft_mend_ring(struct weft_control *control) {
    int rank = control->options.rank, nranks = control->options.nranks;
    for (int distance = 1; distance < nranks && !control->closing; distance++) {
        int next = (rank + distance) % nranks;
        const struct peer *peer = &control->peers[next];
        if (!control->roster.cards[next].pid) break;
        if (!weft_peer_is_gone(peer) && !peer->is_silent && !peer->link) weft_link_dial(control, next, false);
        if (!weft_peer_is_gone(peer) && !peer->is_silent) break;
    }
    control->ring_is_torn = false;
}
