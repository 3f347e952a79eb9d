/* Frames over non-blocking TCP connections. */
#include "control/state.h"

#include "base/process.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>

enum { READ_BYTES = 4096 };

struct frame {
    uint32_t kind, bytes;
};

struct hello {
    uint64_t job, rank;
};

static bool reserve(struct weft_control *control, struct bytes *bytes, size_t more) {
    if (bytes->capacity - bytes->used >= more && bytes->data) return true;
    size_t capacity = 2 * bytes->used + more;
    char *data = realloc(bytes->data, capacity);
    if (!data) {
        weft_control_raise(control, weft_fail_memory("the control plane"));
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
static void flush(struct link *link) {
    while (link->out.used > 0) {
        ssize_t sent = send(link->fd, link->out.data, link->out.used, MSG_NOSIGNAL);
        if (sent < 0 && errno == EAGAIN) return;
        if (sent < 0 && !link->error) link->error = errno;
        discard_front(&link->out, sent < 0 ? link->out.used : (size_t)sent);
    }
}

void weft_link_write(struct weft_control *control, struct link *link, enum frame_kind kind, const void *data,
                     size_t bytes) {
    struct frame frame = {kind, (uint32_t)bytes};
    if (link->finished || !reserve(control, &link->out, sizeof frame + bytes)) return;
    memcpy(link->out.data + link->out.used, &frame, sizeof frame);
    if (bytes > 0) memcpy(link->out.data + link->out.used + sizeof frame, data, bytes);
    link->out.used += sizeof frame + bytes;
    flush(link);
}

static struct link *add_link(struct weft_control *control, int fd) {
    struct link *link = calloc(1, sizeof *link);
    struct epoll_event event = {.events = EPOLLIN | EPOLLOUT | EPOLLET, .data.ptr = link};
    if (!link || epoll_ctl(control->epoll, EPOLL_CTL_ADD, fd, &event) != 0) {
        weft_control_raise(control,
                           weft_fail_errno("rank %d cannot watch a connection", control->options.rank));
        weft_fd_close(fd);
        free(link);
        return NULL;
    }
    *link = (struct link){.next = control->links, .fd = fd, .peer = -1, .heard = weft_now()};
    return control->links = link;
}

static void introduce(struct weft_control *control, struct link *link, int peer) {
    link->peer = peer;
    control->peers[peer].links++;
    if (!control->peers[peer].link) control->peers[peer].link = link;
    struct hello hello = {control->roster.job, (uint64_t)control->options.rank};
    weft_link_write(control, link, FRAME_HELLO, &hello, sizeof hello);
}

/* A rank that has closed refuses or drops new connections. If it died instead, its neighbours will say so. */
static void note_failed_dial(struct weft_control *control, int peer, int error) {
    if (error == ECONNREFUSED || error == ECONNRESET || error == EPIPE) {
        control->peers[peer].departed = control->has_news = true;
        return;
    }
    errno = error;
    weft_control_raise(
        control, weft_fail_errno("rank %d cannot connect to %s at %s (see WEFT_SOCKET_IFNAME and ulimit -n)",
                                 control->options.rank, weft_control_name(control, peer).text,
                                 weft_address_text(&control->roster.cards[peer].address).text));
}

void weft_link_send(struct weft_control *control, int peer, enum frame_kind kind, const void *data,
                    size_t bytes) {
    if (control->peers[peer].departed) return;
    if (!control->peers[peer].link) {
        int fd = weft_socket_dial(&control->roster.cards[peer].address);
        if (fd < 0) note_failed_dial(control, peer, errno);
        struct link *link = fd < 0 ? NULL : add_link(control, fd);
        if (!link) return;
        introduce(control, link, peer);
    }
    weft_link_write(control, control->peers[peer].link, kind, data, bytes);
}

void weft_link_accept_all(struct weft_control *control) {
    for (int fd; (fd = weft_socket_accept(control->roster.listener)) >= 0;) add_link(control, fd);
    if (errno != EAGAIN)
        weft_control_raise(control, weft_fail_errno("rank %d cannot accept a connection (see ulimit -n)",
                                                    control->options.rank));
}

static void hear_hello(struct weft_control *control, struct link *link, const char *data) {
    struct hello hello;
    memcpy(&hello, data, sizeof hello);
    if (hello.job != control->roster.job || hello.rank >= (uint64_t)control->options.nranks) {
        link->finished = true;
        if (link->peer >= 0) note_failed_dial(control, link->peer, ECONNREFUSED);
        return;
    }
    if (link->peer < 0) introduce(control, link, (int)hello.rank);
    link->greeted = true;
    weft_control_greet(control, link);
}

static void handle_frames(struct weft_control *control, struct link *link) {
    size_t done = 0;
    while (!link->finished && link->in.used - done >= sizeof(struct frame)) {
        struct frame frame;
        memcpy(&frame, link->in.data + done, sizeof frame);
        const char *data = link->in.data + done + sizeof frame;
        if (!link->greeted && (frame.kind != FRAME_HELLO || frame.bytes != sizeof(struct hello))) {
            link->finished = true;
            if (link->peer >= 0) note_failed_dial(control, link->peer, ECONNREFUSED);
        }
        if (link->finished || link->in.used - done - sizeof frame < frame.bytes) break;
        if (link->greeted)
            weft_control_handle(control, link, frame.kind, data, frame.bytes);
        else
            hear_hello(control, link, data);
        done += sizeof frame + frame.bytes;
    }
    discard_front(&link->in, done);
}

static void note_end(struct weft_control *control, struct link *link, int error) {
    link->finished = true;
    if (link->peer < 0 || control->closing) return;
    if (!link->greeted)
        note_failed_dial(control, link->peer, link->error ? link->error : error);
    else if (!control->peers[link->peer].departed)
        weft_control_raise(control, weft_fail(WEFT_PEER_FAILED,
                                              "%s died, or exited without destroying its communicator",
                                              weft_control_name(control, link->peer).text));
}

void weft_link_serve(struct weft_control *control, struct link *link) {
    flush(link);
    while (!link->finished && reserve(control, &link->in, READ_BYTES)) {
        ssize_t got = recv(link->fd, link->in.data + link->in.used, link->in.capacity - link->in.used, 0);
        if (got < 0 && errno == EAGAIN) return;
        if (got <= 0) {
            note_end(control, link, got < 0 ? errno : ECONNRESET);
            return;
        }
        link->in.used += (size_t)got;
        link->heard = weft_now();
        handle_frames(control, link);
    }
}

void weft_link_free_finished(struct weft_control *control) {
    for (struct link **place = &control->links, *link; (link = *place);) {
        if (!link->finished) {
            place = &link->next;
            continue;
        }
        *place = link->next;
        if (link->peer >= 0) {
            struct peer *peer = &control->peers[link->peer];
            peer->links--;
            if (peer->link == link) peer->link = NULL;
            control->has_news = true;
        }
        /* A child that is between fork and exec still holds the socket, so closing it would not do this. */
        epoll_ctl(control->epoll, EPOLL_CTL_DEL, link->fd, NULL);
        weft_fd_close(link->fd);
        free(link->in.data);
        free(link->out.data);
        free(link);
    }
}
