/* The control thread: heartbeats, the spread of a fault, and goodbyes. */
#include "control/state.h"

#include "base/process.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>

enum { BEATS_PER_TIMEOUT = 4, EVENTS = 32 };

static const int64_t longest_beat = 10 * WEFT_SECOND, shortest_beat = 5 * WEFT_MILLISECOND;
static const int64_t goodbye_time = 500 * WEFT_MILLISECOND;

struct fault_frame {
    uint32_t status;
    char message[WEFT_MESSAGE_BYTES];
};

/* ---- Faults ---- */

static void tell_fault(struct weft_control *control, struct link *link) {
    struct fault_frame frame = {.status = weft_fault_status(control->options.fault)};
    if (frame.status == WEFT_OK || link->peer < 0) return;
    snprintf(frame.message, sizeof frame.message, "%s", control->options.fault->message);
    weft_link_write(control, link, FRAME_FAULT, &frame, sizeof frame);
}

static void spread(struct weft_control *control, weft_status_t status, const char *message) {
    if (!weft_fault_raise(control->options.fault, status, message)) return;
    control->has_news = true;
    for (struct link *link = control->links; link; link = link->next) tell_fault(control, link);
    pthread_cond_broadcast(&control->changed);
}

void weft_control_raise(struct weft_control *control, weft_status_t status) {
    spread(control, status, weft_error_text());
}

void weft_control_fail(struct weft_control *control, weft_status_t status, const char *message) {
    pthread_mutex_lock(&control->lock);
    spread(control, status, message);
    weft_control_unlock(control);
}

void weft_control_unlock(struct weft_control *control) {
    bool has_news = control->has_news;
    control->has_news = false;
    if (has_news) {
        control->notifying++;
        pthread_mutex_unlock(&control->lock);
        control->options.hooks.notify(control->options.hooks.context);
        pthread_mutex_lock(&control->lock);
        control->notifying--;
        pthread_cond_broadcast(&control->changed);
    }
    pthread_mutex_unlock(&control->lock);
}

bool weft_control_await(struct weft_control *control, int64_t deadline) {
    struct timespec until = weft_timespec(deadline);
    return pthread_cond_timedwait(&control->changed, &control->lock, &until) == 0;
}

/* ---- Frames ---- */

static void say_goodbye(struct weft_control *control, struct link *link) {
    uint64_t calls = weft_calls_started(control);
    if (link->peer >= 0) weft_link_write(control, link, FRAME_GOODBYE, &calls, sizeof calls);
}

void weft_control_greet(struct weft_control *control, struct link *link) {
    tell_fault(control, link);
    if (control->closing) say_goodbye(control, link);
}

static void hear_fault(struct weft_control *control, const char *data) {
    struct fault_frame frame;
    memcpy(&frame, data, sizeof frame);
    frame.message[sizeof frame.message - 1] = '\0';
    spread(control, frame.status, frame.message);
}

void weft_control_handle(struct weft_control *control, struct link *link, enum frame_kind kind,
                         const char *data, size_t bytes) {
    struct peer *peer = &control->peers[link->peer];
    if (kind == FRAME_FAULT && bytes == sizeof(struct fault_frame)) hear_fault(control, data);
    if (kind == FRAME_MAIL) weft_parcels_add(control, &control->mail, link->peer, data, bytes);
    if (kind == FRAME_GATHER) weft_parcels_add(control, &control->gathered, link->peer, data, bytes);
    if (kind == FRAME_PROBE) weft_probe_answer(control, link, data, bytes);
    if ((kind == FRAME_ANSWER || kind == FRAME_GOODBYE) && bytes == sizeof peer->calls)
        memcpy(&peer->calls, data, bytes);
    if (kind == FRAME_ANSWER) peer->answered = true;
    if (kind == FRAME_GOODBYE) peer->departed = link->finished = true;
    control->has_news |= kind == FRAME_MAIL || kind == FRAME_ANSWER;
}

/* ---- The thread ---- */

/* Often enough for the least patient rank. */
static int64_t beat_interval(const struct weft_control *control) {
    int64_t interval = longest_beat;
    for (int rank = 0; rank < control->options.nranks; rank++) {
        int64_t wanted = control->roster.cards[rank].peer_timeout / BEATS_PER_TIMEOUT;
        if (wanted > 0 && wanted < interval) interval = wanted;
    }
    return interval > shortest_beat ? interval : shortest_beat;
}

/* `missed` is time for which this thread did not run, as when the whole job is suspended. */
static void beat(struct weft_control *control, int64_t now, int64_t missed) {
    int64_t timeout = control->options.settings->peer_timeout;
    for (struct link *link = control->links; link; link = link->next) {
        link->heard = now - link->heard > missed ? link->heard + missed : now;
        if (link->greeted) weft_link_write(control, link, FRAME_BEAT, NULL, 0);
        if (link->peer < 0 && now - link->heard > (timeout ? timeout : longest_beat)) link->finished = true;
        if (link->finished || now < weft_deadline(link->heard, timeout)) continue;
        weft_control_raise(control,
                           weft_fail(WEFT_PEER_FAILED,
                                     "%s has been silent for %g s (WEFT_PEER_TIMEOUT): it is stopped, or "
                                     "its host or the network is down",
                                     weft_control_name(control, link->peer).text, weft_seconds(timeout)));
    }
}

static void *run(void *argument) {
    struct weft_control *control = argument;
    int64_t interval = beat_interval(control), next_beat = weft_now() + interval;
    for (bool stopping = false; !stopping;) {
        struct epoll_event events[EVENTS];
        int64_t left = next_beat - weft_now();
        int count =
            epoll_wait(control->epoll, events, EVENTS, left > 0 ? (int)(left / WEFT_MILLISECOND) + 1 : 0);
        pthread_mutex_lock(&control->lock);
        for (int i = 0; i < count; i++) {
            void *source = events[i].data.ptr;
            if (source == &control->desk)
                weft_desk_serve(control);
            else if (source == &control->roster)
                weft_link_accept_all(control);
            else
                weft_link_serve(control, source);
        }
        int64_t now = weft_now();
        if (now >= next_beat) {
            beat(control, now, now - next_beat);
            next_beat = now + interval;
        }
        weft_link_free_finished(control);
        stopping = control->stopping;
        pthread_cond_broadcast(&control->changed);
        weft_control_unlock(control);
    }
    return NULL;
}

/* ---- Opening and closing ---- */

static bool watch(struct weft_control *control, int fd, void *source) {
    return epoll_ctl(control->epoll, EPOLL_CTL_ADD, fd, &(struct epoll_event){EPOLLIN | EPOLLET, {source}}) ==
           0;
}

static weft_status_t start(struct weft_control *control) {
    control->epoll = weft_fd_adopt(epoll_create1(EPOLL_CLOEXEC));
    if (control->epoll < 0 || !watch(control, control->roster.listener, &control->roster) ||
        !watch(control, control->desk.fd, &control->desk))
        return weft_fail_errno("cannot set up epoll");
    /* Those at the same distances behind dial this rank. */
    int nranks = control->options.nranks;
    for (int distance = 1; distance < nranks; distance *= 2)
        weft_link_send(control, (control->options.rank + distance) % nranks, FRAME_BEAT, NULL, 0);
    weft_status_t status = weft_thread_start(&control->thread, "weft-control", run, control);
    control->has_thread = status == WEFT_OK;
    return status;
}

weft_status_t weft_control_open(const struct weft_control_options *options, struct weft_control **opened) {
    struct weft_control *control = malloc(sizeof *control);
    if (!control) return weft_fail_memory("the control plane");
    size_t nranks = (size_t)options->nranks;
    *control =
        (struct weft_control){.options = *options,
                              .roster = {.listener = -1, .cards = calloc(nranks, sizeof(struct weft_card))},
                              .desk.fd = -1,
                              .epoll = -1,
                              .lock = PTHREAD_MUTEX_INITIALIZER,
                              .peers = calloc(nranks, sizeof(struct peer))};
    pthread_condattr_t monotonic;
    pthread_condattr_init(&monotonic);
    pthread_condattr_setclock(&monotonic, CLOCK_MONOTONIC);
    pthread_cond_init(&control->changed, &monotonic);
    pthread_condattr_destroy(&monotonic);

    weft_status_t status =
        control->roster.cards && control->peers ? WEFT_OK : weft_fail_memory("the control plane");
    if (status == WEFT_OK && nranks > 1) status = weft_bell_open(&control->desk);
    if (status == WEFT_OK) status = weft_rendezvous_join(options, control->desk.name, &control->roster);
    if (status == WEFT_OK)
        control->address = weft_address_text(&control->roster.cards[options->rank].address);
    if (status == WEFT_OK && nranks > 1) status = start(control);
    if (status == WEFT_OK)
        *opened = control;
    else
        weft_control_close(control);
    return status;
}

/* Whether some peer does not yet know a link for this rank's, and so would not wait for what is on it. */
static bool has_ungreeted_link(const struct weft_control *control) {
    for (const struct link *link = control->links; link; link = link->next)
        if (link->peer >= 0 && !link->greeted) return true;
    return false;
}

static bool has_peer_link(const struct weft_control *control) {
    for (const struct link *link = control->links; link; link = link->next)
        if (link->peer >= 0) return true;
    return false;
}

/* Peers close a link when they read its goodbye. Closing it first could reset it, and lose what is unread. */
static void take_leave(struct weft_control *control) {
    pthread_mutex_lock(&control->lock);
    int64_t deadline = weft_now() + goodbye_time;
    while (has_ungreeted_link(control) && weft_control_await(control, deadline)) continue;
    control->closing = true;
    for (struct link *link = control->links; link; link = link->next) say_goodbye(control, link);
    deadline = weft_now() + goodbye_time;
    while (has_peer_link(control) && weft_control_await(control, deadline)) continue;
    control->stopping = true;
    pthread_mutex_unlock(&control->lock);
    weft_bell_ring(&control->desk, control->desk.name);
    pthread_join(control->thread, NULL);
}

void weft_control_close(struct weft_control *control) {
    if (!control) return;
    if (control->has_thread) take_leave(control);
    /* The abort that ended the closer's last call may still be on its way out. */
    pthread_mutex_lock(&control->lock);
    while (control->notifying > 0) pthread_cond_wait(&control->changed, &control->lock);
    pthread_mutex_unlock(&control->lock);

    for (struct link *link = control->links; link; link = link->next) link->finished = true;
    weft_link_free_finished(control);
    weft_fd_close(control->roster.listener);
    weft_fd_close(control->epoll);
    weft_bell_close(&control->desk);
    weft_parcels_free(&control->mail);
    weft_parcels_free(&control->gathered);
    pthread_cond_destroy(&control->changed);
    pthread_mutex_destroy(&control->lock);
    free(control->roster.cards);
    free(control->peers);
    free(control);
}

struct weft_peer_name weft_control_name(const struct weft_control *control, int peer) {
    const struct weft_card *card = &control->roster.cards[peer];
    struct weft_peer_name name;
    snprintf(name.text, sizeof name.text, "rank %d (host %.63s, pid %d)", peer, card->host, card->pid);
    return name;
}

weft_status_t weft_id_create_beside(const struct weft_control *control, weft_unique_id_t *id) {
    if (control->options.nranks == 1) return weft_id_create(control->options.settings, id);
    return weft_id_create_at(control->roster.cards[control->options.rank].address, id);
}

const char *weft_control_ip_address(const struct weft_control *control) {
    return control->address.ip;
}
