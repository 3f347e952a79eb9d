/* Mail and all-gather: what other threads send through the control plane. */
#include "control/state.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

struct parcel *weft_parcel_new(struct weft_control *control, int peer, const void *data, size_t bytes) {
    struct parcel *parcel = malloc(sizeof *parcel + bytes);
    if (!parcel) {
        control->shortage = ENOMEM;
        weft_control_raise(control, weft_fail_memory("the control plane"));
        return NULL;
    }
    *parcel = (struct parcel){.peer = peer, .bytes = bytes};
    memcpy(parcel->data, data, bytes);
    return parcel;
}

void weft_parcels_add(struct weft_control *control, struct parcels *parcels, int peer, const char *data,
                      size_t bytes) {
    struct parcel *parcel = weft_parcel_new(control, peer, data, bytes);
    if (!parcel) return;
    *(parcels->first ? &parcels->last->next : &parcels->first) = parcel;
    parcels->last = parcel;
}

struct parcel *weft_parcels_find(const struct parcels *parcels, int peer) {
    struct parcel *parcel = parcels->first;
    while (parcel && parcel->peer != peer) parcel = parcel->next;
    return parcel;
}

/* The oldest from this peer, or from any if it is -1. */
static struct parcel *take(struct parcels *parcels, int peer) {
    struct parcel *before = NULL, *parcel = parcels->first;
    for (; parcel && peer >= 0 && parcel->peer != peer; parcel = parcel->next) before = parcel;
    if (!parcel) return NULL;
    *(before ? &before->next : &parcels->first) = parcel->next;
    if (parcels->last == parcel) parcels->last = before;
    return parcel;
}

void weft_parcels_free(struct parcels *parcels) {
    while (parcels->first) free(take(parcels, -1));
}

weft_status_t weft_control_post(struct weft_control *control, int peer, const void *body, size_t bytes) {
    uint8_t padded[WEFT_MAIL_BYTES] = {0};
    memcpy(padded, body, bytes);
    pthread_mutex_lock(&control->lock);
    weft_link_send(control, peer, FRAME_MAIL, padded, sizeof padded);
    weft_control_unlock(control);
    return weft_fault_report(control->options.fault);
}

bool weft_control_collect(struct weft_control *control, struct weft_mail *mail) {
    pthread_mutex_lock(&control->lock);
    struct parcel *parcel = take(&control->mail, -1);
    pthread_mutex_unlock(&control->lock);
    if (!parcel) return false;
    *mail = (struct weft_mail){.peer = parcel->peer};
    memcpy(mail->body, parcel->data, parcel->bytes < sizeof mail->body ? parcel->bytes : sizeof mail->body);
    free(parcel);
    return true;
}

/* A share may have been lost in it, and the next would be taken for that one. */
static weft_status_t report_shortage(struct weft_control *control) {
    weft_cause_raise(control);
    return weft_fault_report(control->options.fault);
}

static weft_status_t receive_share(struct weft_control *control, int peer, char *share, size_t bytes,
                                   int64_t deadline) {
    struct parcel *parcel;
    while (!(parcel = take(&control->gathered, peer))) {
        if (weft_fault_status(control->options.fault) != WEFT_OK)
            return weft_fault_report(control->options.fault);
        if (weft_peer_has_left(&control->peers[peer]))
            return weft_fail(WEFT_PEER_FAILED, "%s died or left while the ranks were setting up",
                             weft_control_name(control, peer).text);
        if (!weft_control_await(control, deadline))
            return weft_fail(WEFT_TIMED_OUT,
                             "rank %d waited WEFT_TIMEOUT for %s while the ranks were setting up",
                             control->options.rank, weft_control_name(control, peer).text);
    }
    if (control->shortage) return free(parcel), report_shortage(control);
    bool fits = parcel->bytes == bytes;
    if (fits) memcpy(share, parcel->data, bytes);
    free(parcel);
    return fits ? WEFT_OK
                : weft_fail(WEFT_MISMATCH, "%s is at another stage of setting up",
                            weft_control_name(control, peer).text);
}

/* The rank behind dials this one, so dialling it too would double the sockets. If it is lost instead, then
 * some rank finds that of the one ahead of it. */
static void await_link(struct weft_control *control, int behind, int ahead, int64_t deadline) {
    const struct peer *peer = &control->peers[behind];
    while (!peer->link && !peer->heard && !weft_peer_is_gone(&control->peers[ahead]) &&
           !weft_control_has_failed(control))
        if (!weft_control_await(control, deadline)) return;
}

/* Bruck's: entry i of `held` is from the rank i ahead, and each round doubles how many are there. */
weft_status_t weft_control_all_gather(struct weft_control *control, const void *mine, void *all,
                                      size_t bytes) {
    int rank = control->options.rank, nranks = control->options.nranks;
    char *held = malloc((size_t)nranks * bytes + 1);
    weft_status_t status = held ? WEFT_OK : weft_fail_memory("the control plane");
    if (held) memcpy(held, mine, bytes);
    pthread_mutex_lock(&control->lock);
    for (int have = 1; have < nranks && status == WEFT_OK; have *= 2) {
        size_t share = (size_t)(have < nranks - have ? have : nranks - have) * bytes;
        int behind = (rank + nranks - have) % nranks, ahead = (rank + have) % nranks;
        int64_t deadline = weft_deadline(weft_now(), control->options.settings->timeout);
        await_link(control, behind, ahead, deadline);
        weft_link_send(control, behind, FRAME_GATHER, held, share);
        status = receive_share(control, ahead, held + (size_t)have * bytes, share, deadline);
    }
    if (status != WEFT_OK) weft_control_raise(control, status);
    weft_control_unlock(control);
    for (int i = 0; i < nranks && status == WEFT_OK && bytes > 0; i++)
        memcpy((char *)all + (size_t)((rank + i) % nranks) * bytes, held + (size_t)i * bytes, bytes);
    free(held);
    return status;
}
