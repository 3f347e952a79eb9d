/* A control plane's life, and its thread. */
#include "base/process.h"
#include "control/state.h"

#include <stdio.h>
#include <stdlib.h>
#include <sys/epoll.h>
#include <unistd.h>

enum { EVENTS = 32, MOST_EXTRA_LOOKS = 8 };

/* After a failure a peer may well be stopped, and its kernel keeps a goodbye for it. */
static const int64_t goodbye_time = 500 * WEFT_MILLISECOND, hurried_goodbye_time = 20 * WEFT_MILLISECOND;

void weft_control_unlock(struct weft_control *control) {
    bool has_news = control->has_news;
    control->has_news = false;
    pthread_mutex_unlock(&control->lock);
    if (has_news) control->options.hooks.notify(control->options.hooks.context);
}

bool weft_control_await(struct weft_control *control, int64_t deadline) {
    struct timespec until = weft_timespec(deadline);
    return pthread_cond_clockwait(&control->changed, &control->lock, CLOCK_MONOTONIC, &until) == 0;
}

/* ---- The thread ---- */

static void serve(struct weft_control *control, const struct epoll_event *events, int count) {
    for (int i = 0; i < count; i++) {
        void *source = events[i].data.ptr;
        if (source == &control->roster.desk)
            weft_desk_serve(control);
        else if (source == &control->roster.listener)
            weft_link_accept_all(control);
        else
            weft_link_serve(control, source);
    }
}

static void *run(void *argument) {
    struct weft_control *control = argument;
    int64_t next_beat = weft_now() + control->roster.beat, next_look = next_beat;
    for (bool stopping = false; !stopping;) {
        struct epoll_event events[EVENTS];
        int64_t left = next_look - weft_now();
        int count =
            epoll_wait(control->epoll, events, EVENTS, left > 0 ? (int)(left / WEFT_MILLISECOND) + 1 : 0);
        pthread_mutex_lock(&control->lock);
        serve(control, events, count);
        for (int i = 0; i < MOST_EXTRA_LOOKS && count > 0 && control->weight != WEIGHT_NONE; i++)
            serve(control, events, count = epoll_wait(control->epoll, events, EVENTS, 0));
        weft_cause_raise(control);

        int64_t now = weft_now();
        bool beats = now >= next_beat;
        if (beats)
            weft_link_flood(control, FRAME_BEAT, &(int64_t){weft_own_waiting(control)}, sizeof(int64_t));
        if (beats) next_beat = now + control->roster.beat;
        if (now >= next_look) next_look = weft_watch_links(control, now, now - next_look);
        if (next_beat < next_look) next_look = next_beat;
        weft_link_free_finished(control);
        weft_link_keep_spare(control);
        if (beats || control->ring_is_torn) weft_mend_ring(control);
        stopping = control->stopping;
        pthread_cond_broadcast(&control->changed);
        weft_control_unlock(control);
    }
    return NULL;
}

/* ---- Starting ---- */

weft_status_t weft_control_create(const struct weft_control_options *options, struct weft_control **created) {
    size_t nranks = (size_t)options->nranks;
    struct weft_control *control = malloc(sizeof *control);
    struct weft_card *cards = calloc(nranks, sizeof *cards);
    struct peer *peers = calloc(nranks, sizeof *peers);
    if (!control || !cards || !peers) {
        free(control), free(cards), free(peers);
        return weft_fail_memory("the control plane");
    }
    *control = (struct weft_control){.options = *options,
                                     .roster = {.listener = -1, .desk.fd = -1, .cards = cards},
                                     .epoll = -1,
                                     .spare = -1,
                                     .lock = PTHREAD_MUTEX_INITIALIZER,
                                     .changed = PTHREAD_COND_INITIALIZER,
                                     .peers = peers};
    cards[options->rank].pid = getpid();
    gethostname(cards[options->rank].host, sizeof cards->host - 1);
    *created = control;
    return WEFT_OK;
}

static bool watch(const struct weft_control *control, int fd, void *source) {
    return epoll_ctl(control->epoll, EPOLL_CTL_ADD, fd, &(struct epoll_event){EPOLLIN | EPOLLET, {source}}) ==
           0;
}

weft_status_t weft_control_start(struct weft_control *control) {
    struct weft_roster *roster = &control->roster;
    int rank = control->options.rank, nranks = control->options.nranks;
    control->address = weft_address_text(&roster->cards[rank].address);
    if (nranks == 1) return WEFT_OK;
    control->epoll = weft_fd_adopt(epoll_create1(EPOLL_CLOEXEC));
    if (control->epoll < 0 || !watch(control, roster->listener, &roster->listener) ||
        !watch(control, roster->desk.fd, &roster->desk))
        return weft_fail_errno("cannot set up epoll (see ulimit -n)");

    /* Those at the same distances behind dial this rank. */
    pthread_mutex_lock(&control->lock);
    for (int distance = 1; distance < nranks; distance *= 2)
        weft_link_dial(control, (rank + distance) % nranks, false);
    weft_link_dial(control, (rank + 1) % nranks, true);
    if (nranks > 2) weft_link_dial(control, (rank + nranks - 1) % nranks, true);
    weft_link_keep_spare(control);
    weft_status_t status = weft_thread_start(&control->thread, "weft-control", run, control);
    control->has_thread = status == WEFT_OK;
    weft_control_unlock(control);
    return status;
}

/* The root gives out only the cards of neighbours, or its work would grow with the square of the job. */
static weft_status_t gather_cards(struct weft_control *control) {
    struct weft_card *cards = control->roster.cards,
                     *all = calloc((size_t)control->options.nranks, sizeof *all);
    weft_status_t status =
        all ? weft_control_all_gather(control, &cards[control->options.rank], all, sizeof *all)
            : weft_fail_memory("the control plane");
    pthread_mutex_lock(&control->lock);
    for (int rank = 0; rank < control->options.nranks && status == WEFT_OK; rank++)
        if (!cards[rank].pid) cards[rank] = all[rank];
    weft_control_unlock(control);
    free(all);
    return status;
}

weft_status_t weft_control_meet(struct weft_control *control, const weft_unique_id_t *id,
                                const struct weft_fault *parent_fault) {
    struct weft_roster *roster = &control->roster;
    weft_status_t status = control->options.nranks > 1 ? weft_bell_open(&roster->desk) : WEFT_OK;
    roster->cards[control->options.rank].desk = roster->desk.name;
    if (status == WEFT_OK) status = weft_rendezvous_join(&control->options, id, parent_fault, roster);
    if (status == WEFT_OK) status = weft_control_start(control);
    return status == WEFT_OK ? gather_cards(control) : status;
}

bool weft_control_has_arrived(const struct weft_control *control) {
    return control && control->roster.has_arrived;
}

struct version_text {
    char text[24];
};

static struct version_text spell(uint32_t version) {
    struct version_text spelt;
    snprintf(spelt.text, sizeof spelt.text, "%u.%u.%u", version / 10000, version / 100 % 100, version % 100);
    return spelt;
}

weft_status_t weft_control_compare_versions(struct weft_control *control, uint32_t version) {
    int nranks = control->options.nranks;
    uint32_t *all = calloc((size_t)nranks, sizeof version);
    weft_status_t status = all ? weft_control_all_gather(control, &version, all, sizeof version)
                               : weft_fail_memory("the ranks' versions");
    for (int rank = 1; rank < nranks && status == WEFT_OK; rank++)
        if (all[rank] != all[0])
            status = weft_fail(WEFT_MISMATCH, "%s has Weft %s, but %s has %s: all ranks need one version",
                               weft_control_name(control, 0).text, spell(all[0]).text,
                               weft_control_name(control, rank).text, spell(all[rank]).text);
    free(all);
    return status;
}

weft_status_t weft_control_begin_use(struct weft_control *control) {
    weft_status_t status = weft_control_all_gather(control, "", NULL, 0);
    pthread_mutex_lock(&control->lock);
    if (status == WEFT_OK) weft_put_in_use(control);
    if (control->is_in_use) status = WEFT_OK;
    if (control->is_in_use && weft_control_has_failed(control)) weft_show_use(control);
    weft_control_unlock(control);
    return status;
}

/* ---- Closing ---- */

/* If `ungreeted`, one that its peer does not yet know for this rank's, and so would not wait for what is on
 * it. */
static bool has_peer_link(const struct weft_control *control, bool ungreeted) {
    for (const struct link *link = control->links; link; link = link->next)
        if (link->peer >= 0 && !link->finished && !(ungreeted && link->greeted)) return true;
    return false;
}

static void await_links(struct weft_control *control, bool ungreeted) {
    for (int64_t start = weft_now(); has_peer_link(control, ungreeted);)
        if (!weft_control_await(
                control, start + (weft_control_has_failed(control) ? hurried_goodbye_time : goodbye_time)))
            break;
}

/* Peers close a link when they read its goodbye. Closing it first could reset it, and lose what is unsent. */
void weft_control_take_leave(struct weft_control *control) {
    if (!control || !control->has_thread) return;
    pthread_mutex_lock(&control->lock);
    await_links(control, true);
    control->closing = true;
    for (struct link *link = control->links; link; link = link->next) weft_frame_say_goodbye(control, link);
    await_links(control, false);
    control->stopping = true;
    pthread_mutex_unlock(&control->lock);
    weft_bell_ring(&control->roster.desk, control->roster.desk.name);
    pthread_join(control->thread, NULL);
}

void weft_control_close(struct weft_control *control) {
    if (!control) return;

    for (struct link *link = control->links; link; link = link->next) {
        weft_frame_say_goodbye(control, link);
        link->finished = true;
    }
    weft_link_free_finished(control);
    weft_socket_stop_listening(control->roster.listener);
    weft_fd_close(control->spare);
    weft_fd_close(control->epoll);
    weft_bell_close(&control->roster.desk);
    weft_parcels_free(&control->mail);
    weft_parcels_free(&control->gathered);
    weft_parcels_free(&control->summonses);
    weft_parcels_free(&control->musters);
    weft_parcels_free(&control->hearsay);
    pthread_cond_destroy(&control->changed);
    pthread_mutex_destroy(&control->lock);
    free(control->verdict);
    free(control->roster.cards);
    free(control->peers);
    free(control);
}

/* ---- Questions ---- */

struct weft_peer_name weft_control_name(const struct weft_control *control, int peer) {
    const struct weft_card *card = &control->roster.cards[peer];
    struct weft_peer_name name;
    snprintf(name.text, sizeof name.text, "rank %d (host %.63s, pid %d)", peer, card->host, card->pid);
    return name;
}

weft_status_t weft_id_create_beside(const struct weft_control *control, weft_unique_id_t *id) {
    const union weft_address *own = &control->roster.cards[control->options.rank].address;
    return weft_id_serve(control->options.settings, own->any.sa_family == AF_UNSPEC ? NULL : own, id);
}

const char *weft_control_ip_address(const struct weft_control *control) {
    return control->address.ip;
}
