/* Frames over non-blocking TCP connections. */
#include "control/state.h"

#include "base/process.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>

/* A real peer's hello follows its connection at once, so it is a stranger only for a moment. */
enum { READ_BYTES = 4096, MOST_STRANGERS = 32, MOST_ACCEPTED_AT_ONCE = 64 };

/* A link that has lost bytes is reset, since closing it would look like this rank's death. */
static void abandon(struct link *link) {
    weft_socket_spoil(link->fd);
    link->finished = true;
}

static void close_link(struct weft_control *control, struct link *link) {
    if (link->fd < 0) return;
    /* A child that is between fork and exec still holds the socket, so closing it would not do this. */
    epoll_ctl(control->epoll, EPOLL_CTL_DEL, link->fd, NULL);
    if (link->out.used > 0) weft_socket_spoil(link->fd);
    weft_fd_close(link->fd);
    control->strangers -= link->peer < 0;
    if (control->lodger == link) control->lodger = NULL, weft_link_accept_later(control);
    link->fd = -1;
    link->finished = true;
}

/* Raising a fault writes frames, so this leaves that to the control thread. */
static void note_shortage(struct weft_control *control, int error, weft_status_t status) {
    control->shortage = error;
    weft_cause_note(control, WEIGHT_SEEN, status);
    weft_bell_ring(&control->roster.desk, control->roster.desk.name);
}

/* Returns whether errno blames this host. Nothing else would then end the connection. */
static bool abandon_if_short(struct weft_control *control, struct link *link) {
    int error = errno;
    if (!weft_is_shortage(error)) return false;
    if (!link->is_observer)
        note_shortage(control, error,
                      weft_fail_errno("%s cannot use a connection",
                                      weft_control_name(control, control->options.rank).text));
    abandon(link);
    return true;
}

static bool reserve(struct weft_control *control, struct bytes *bytes, size_t more) {
    if (bytes->capacity - bytes->used >= more && bytes->data) return true;
    size_t capacity = 2 * bytes->used + more;
    char *data = realloc(bytes->data, capacity);
    if (!data) {
        note_shortage(control, ENOMEM, weft_fail_memory("the control plane"));
        return false;
    }
    *bytes = (struct bytes){data, bytes->used, capacity};
    return true;
}

static void discard_front(struct bytes *bytes, size_t count) {
    bytes->used -= count;
    memmove(bytes->data, bytes->data + count, bytes->used);
}

/* A failure shows only when reading, after whatever the peer had still sent. */
static void flush(struct weft_control *control, struct link *link) {
    while (link->out.used > 0) {
        ssize_t sent = send(link->fd, link->out.data, link->out.used, MSG_NOSIGNAL);
        if (sent < 0 && (errno == EAGAIN || abandon_if_short(control, link))) return;
        if (sent < 0 && !link->error) link->error = errno;
        discard_front(&link->out, sent < 0 ? link->out.used : (size_t)sent);
    }
}

void weft_link_write(struct weft_control *control, struct link *link, enum frame_kind kind, const void *data,
                     size_t bytes) {
    struct frame frame = {kind, (uint32_t)bytes};
    if (link->finished || link->has_said_goodbye || (link->is_witness && kind != FRAME_HELLO)) return;
    if (!reserve(control, &link->out, sizeof frame + bytes)) {
        abandon(link);
        return;
    }
    link->has_said_goodbye = kind == FRAME_GOODBYE;
    memcpy(link->out.data + link->out.used, &frame, sizeof frame);
    if (bytes > 0) memcpy(link->out.data + link->out.used + sizeof frame, data, bytes);
    link->out.used += sizeof frame + bytes;
    if (!link->is_corked) flush(control, link);
}

bool weft_link_reply(struct weft_control *control, struct link *link, enum frame_kind kind, const void *data,
                     size_t bytes) {
    size_t capacity = sizeof(struct frame) + bytes;
    char *room = link->out.used == 0 ? realloc(link->out.data, capacity) : NULL;
    if (!room) return false;
    link->out = (struct bytes){room, 0, capacity};
    weft_link_write(control, link, kind, data, bytes);
    return true;
}

void weft_link_flood(struct weft_control *control, enum frame_kind kind, const void *data, size_t bytes) {
    for (struct link *link = control->links; link; link = link->next)
        if (link->peer >= 0 && !link->is_lifeline) weft_link_write(control, link, kind, data, bytes);
}

/* ---- New links ---- */

/* Returns NULL with errno set on failure. */
static struct link *add_link(struct weft_control *control, int fd) {
    struct link *link = fd < 0 ? NULL : malloc(sizeof *link);
    if (link && epoll_ctl(control->epoll, EPOLL_CTL_ADD, fd,
                          &(struct epoll_event){EPOLLIN | EPOLLOUT | EPOLLET, {link}}) == 0) {
        *link = (struct link){.next = control->links, .fd = fd, .peer = -1, .heard = weft_now()};
        control->strangers++;
        return control->links = link;
    }
    weft_fd_close(fd);
    free(link);
    return NULL;
}

/* Returns whether there was one. The caller may still have events of it, so only its descriptor goes now. */
static bool drop_oldest_stranger(struct weft_control *control, bool must_be_observer) {
    struct link *oldest = NULL;
    for (struct link *link = control->links; link; link = link->next)
        if (link->peer < 0 && link->fd >= 0 && (link->is_observer || !must_be_observer)) oldest = link;
    if (oldest) close_link(control, oldest);
    return oldest != NULL;
}

/* A shrink's coordinator dials each rank, and may be dialled by each. */
bool weft_link_make_room(struct weft_control *control) {
    if (control->has_made_room) return false;
    control->has_made_room = true;
    return weft_allow_more_descriptors(2 * control->options.nranks + MOST_STRANGERS);
}

/* After a failure, which errno tells of. */
static bool make_room(struct weft_control *control) {
    return errno == EMFILE && weft_link_make_room(control);
}

/* As make_room(), for the job's own needs. */
static bool make_room_for_peer(struct weft_control *control) {
    return make_room(control) || (errno == EMFILE && drop_oldest_stranger(control, true));
}

static uint64_t proof_between(const struct weft_control *control, enum weft_proof_use purpose, int from,
                              int to) {
    return weft_proof(control->roster.job, purpose, (uint64_t)from, (uint64_t)to);
}

static void introduce(struct weft_control *control, struct link *link, int peer, bool is_lifeline,
                      enum weft_proof_use purpose) {
    int rank = control->options.rank;
    link->peer = peer;
    link->is_lifeline = is_lifeline;
    link->is_witness = is_lifeline && purpose == WEFT_FOR_ACCEPTOR;
    control->strangers--;
    if (!is_lifeline) control->peers[peer].links++;
    if (!is_lifeline && !control->peers[peer].link) control->peers[peer].link = link;
    struct hello hello = {proof_between(control, purpose, rank, peer), rank, is_lifeline};
    /* In one piece, since a death after a bare hello would say that there was no verdict. */
    link->is_corked = true;
    weft_link_write(control, link, FRAME_HELLO, &hello, sizeof hello);
    weft_frame_brief(control, link);
    link->is_corked = false;
    flush(control, link);
}

void weft_link_dial(struct weft_control *control, int peer, bool is_lifeline) {
    struct link *link = NULL;
    do link = add_link(control, weft_socket_dial(&control->roster.cards[peer].address));
    while (!link && make_room_for_peer(control));
    if (link)
        introduce(control, link, peer, is_lifeline, WEFT_FOR_DIALLER);
    else
        weft_note_failed_dial(control, peer, errno);
}

void weft_link_send(struct weft_control *control, int peer, enum frame_kind kind, const void *data,
                    size_t bytes) {
    struct peer *known = &control->peers[peer];
    if (known->said_goodbye || known->refuses) return;
    if (kind == FRAME_GATHER && control->shortage) return; /* it would be taken for one that was lost */
    if (!known->link) weft_link_dial(control, peer, false);
    if (known->link) weft_link_write(control, known->link, kind, data, bytes);
}

static bool has_callers(const struct weft_control *control) {
    return weft_poll_until(&(struct pollfd){.fd = control->roster.listener, .events = POLLIN}, 1, 0);
}

static void raise_for_caller(struct weft_control *control, int error) {
    control->shortage = errno = error;
    weft_control_raise(control, weft_fail_errno("%s cannot accept a connection (see ulimit -n)",
                                                weft_control_name(control, control->options.rank).text));
}

void weft_link_keep_spare(struct weft_control *control) {
    if (control->spare >= 0) return;
    bool lodges_peer = control->lodger && control->lodger->peer >= 0;
    do control->spare = weft_fd_adopt(eventfd(0, EFD_CLOEXEC));
    while (control->spare < 0 && lodges_peer && make_room_for_peer(control));
    if (!control->lodger || (control->spare < 0 && !lodges_peer)) return;
    if (control->spare < 0) raise_for_caller(control, errno);
    control->lodger = NULL;
    weft_link_accept_later(control);
}

/* Only a connection that has been accepted can show that it is a tool's, and so no reason to fail. Returns
 * NULL with errno set on failure. */
static struct link *accept_link(struct weft_control *control) {
    struct link *link = NULL;
    weft_link_keep_spare(control);
    do link = add_link(control, weft_socket_accept(control->roster.listener));
    while (!link && make_room(control));
    if (link || (errno != EMFILE && errno != ENFILE) || control->spare < 0) return link;
    if (!has_callers(control)) return errno = EAGAIN, NULL;
    weft_fd_close(control->spare);
    control->spare = -1;
    return control->lodger = add_link(control, weft_socket_accept(control->roster.listener));
}

void weft_link_accept_all(struct weft_control *control) {
    for (int i = 0; i < MOST_ACCEPTED_AT_ONCE; i++) {
        struct link *link = accept_link(control);
        int error = link ? 0 : errno;
        if (link) weft_link_serve(control, link);
        if (control->strangers > MOST_STRANGERS + control->options.nranks)
            drop_oldest_stranger(control, false);
        /* A few may all be peers whose greetings are on the way, and which would then wait in vain. */
        bool is_besieged = control->strangers > 2 * control->options.nranks;
        if (link || (error == EMFILE && is_besieged && drop_oldest_stranger(control, false))) continue;
        bool was_taken = error == ENOMEM || error == ENOSPC; /* and closed again, so it waits no longer */
        /* A caller waits for the lodger to leave, or to turn out to be a peer. */
        if (was_taken || (error != EAGAIN && !control->lodger && has_callers(control)))
            raise_for_caller(control, error);
        return;
    }
    /* The rest wait for another turn, so that a flood of them cannot keep this thread from its peers. */
    weft_link_accept_later(control);
}

void weft_link_accept_later(struct weft_control *control) {
    epoll_ctl(control->epoll, EPOLL_CTL_MOD, control->roster.listener,
              &(struct epoll_event){EPOLLIN | EPOLLET, {&control->roster.listener}});
}

/* ---- Reading ---- */

static bool hear_hello(struct weft_control *control, struct link *link, const char *data) {
    struct hello hello;
    memcpy(&hello, data, sizeof hello);
    bool was_dialled = link->peer >= 0;
    int rank = control->options.rank;
    if (hello.rank < 0 || hello.rank >= control->options.nranks || hello.rank == rank ||
        (was_dialled && hello.rank != link->peer) ||
        hello.proof !=
            proof_between(control, was_dialled ? WEFT_FOR_ACCEPTOR : WEFT_FOR_DIALLER, hello.rank, rank))
        return false;
    if (!was_dialled) introduce(control, link, hello.rank, hello.is_lifeline, WEFT_FOR_ACCEPTOR);
    link->greeted = true;
    return true;
}

/* What answers at a peer's address, and is not that peer, has taken over its port. */
static void reject(struct weft_control *control, struct link *link) {
    abandon(link);
    if (link->greeted)
        weft_cause_note(control, WEIGHT_SEEN,
                        weft_fail(WEFT_INTERNAL_ERROR, "%s sent a malformed message",
                                  weft_control_name(control, link->peer).text));
    else if (link->peer >= 0)
        weft_note_failed_dial(control, link->peer, ECONNREFUSED);
}

static bool can_open(const struct link *link, struct frame frame) {
    return (frame.kind == FRAME_HELLO && frame.bytes == sizeof(struct hello)) ||
           (frame.kind == FRAME_QUERY && frame.bytes == sizeof(struct query) && link->peer < 0);
}

static bool handle_frame(struct weft_control *control, struct link *link, struct frame frame,
                         const char *data) {
    if (link->greeted) return weft_frame_handle(control, link, frame, data);
    return (frame.kind == FRAME_HELLO ? hear_hello : weft_observer_answer)(control, link, data);
}

static void handle_frames(struct weft_control *control, struct link *link) {
    size_t done = 0;
    while (!link->finished && link->in.used - done >= sizeof(struct frame)) {
        struct frame frame;
        memcpy(&frame, link->in.data + done, sizeof frame);
        const char *data = link->in.data + done + sizeof frame;
        bool fits = link->greeted ? weft_frame_fits(control, frame) : can_open(link, frame);
        if (fits && link->in.used - done - sizeof frame < frame.bytes) break;
        if (fits && handle_frame(control, link, frame, data))
            done += sizeof frame + frame.bytes;
        else
            reject(control, link);
    }
    discard_front(&link->in, done);
}

static void note_end(struct weft_control *control, struct link *link, int error) {
    /* A reset that follows a close shows as EPIPE. */
    if (link->error != 0 && link->error != EPIPE) error = link->error;
    link->finished = true;
    if (link->peer < 0 || control->closing) return;
    if (link->greeted)
        weft_note_end(control, link, error);
    else
        weft_note_failed_dial(control, link->peer, error ? error : ECONNRESET);
}

void weft_link_serve(struct weft_control *control, struct link *link) {
    if (!link->finished) flush(control, link);
    while (!link->finished) {
        if (!reserve(control, &link->in, READ_BYTES)) {
            abandon(link);
            return;
        }
        ssize_t got = recv(link->fd, link->in.data + link->in.used, link->in.capacity - link->in.used, 0);
        if (got < 0 && (errno == EAGAIN || abandon_if_short(control, link))) return;
        if (got <= 0) {
            note_end(control, link, got < 0 ? errno : 0);
            return;
        }
        link->in.used += (size_t)got;

        handle_frames(control, link);
        if (!link->greeted) continue;
        struct peer *peer = &control->peers[link->peer];
        link->heard = peer->heard = weft_now();
        peer->is_silent = peer->refuses = false;
    }
}

void weft_link_free_finished(struct weft_control *control) {
    for (struct link **place = &control->links, *link; (link = *place);) {
        if (!link->finished) {
            place = &link->next;
            continue;
        }
        *place = link->next;
        if (link->peer >= 0 && !link->is_lifeline) {
            struct peer *peer = &control->peers[link->peer];
            peer->links--;
            if (peer->link == link) peer->link = NULL;
            if (!peer->link) weft_agreement_lose_link(control, link->peer);
            control->has_news = true;
        }
        close_link(control, link);
        free(link->in.data);
        free(link->out.data);
        free(link);
    }
}
