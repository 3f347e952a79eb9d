/* The inside of a control plane. Unless a function says otherwise, its caller holds the lock. */
#ifndef WEFT_CONTROL_STATE_H
#define WEFT_CONTROL_STATE_H

#include "base/wait.h"
#include "control/rendezvous.h"

#include <pthread.h>

enum frame_kind {
    FRAME_HELLO,
    FRAME_BEAT,
    FRAME_GOODBYE,
    FRAME_FAULT,
    FRAME_MAIL,
    FRAME_GATHER,
    FRAME_PROBE,
    FRAME_ANSWER
};

struct bytes {
    char *data;
    size_t used, capacity;
};

/* One TCP connection. Two ranks that dial each other at once have two. Only the control thread frees one. */
struct link {
    struct link *next;
    int fd;
    int peer; /* -1 until an accepted link says hello */
    bool greeted, finished;
    int error; /* the first that a send met, which the socket will not report again */
    int64_t heard;
    struct bytes in, out;
};

struct peer {
    struct link *link; /* the one to send on, which keeps frames in order */
    int links;
    bool departed; /* it counts as having left once all that it sent has been read */
    bool answered;
    uint64_t calls;
};

/* A frame that waits for another thread. */
struct parcel {
    struct parcel *next;
    int peer;
    size_t bytes;
    char data[];
};

struct parcels {
    struct parcel *first, *last;
};

struct weft_control {
    struct weft_control_options options;
    struct weft_roster roster;
    struct weft_address_text address;
    struct weft_bell desk;
    int epoll;
    pthread_t thread;
    bool has_thread;

    pthread_mutex_t lock;
    pthread_cond_t changed;
    struct link *links;
    struct peer *peers;
    struct parcels mail, gathered;
    bool has_news; /* for the notify hook */
    int notifying; /* threads that are in that hook */
    bool closing, stopping;
};

/* ---- link.c ---- */

/* Queues a frame, dialling if need be. It is dropped if the peer has left. */
void weft_link_send(struct weft_control *control, int peer, enum frame_kind kind, const void *data,
                    size_t bytes);
void weft_link_write(struct weft_control *control, struct link *link, enum frame_kind kind, const void *data,
                     size_t bytes);
void weft_link_accept_all(struct weft_control *control);

/* Sends and reads what it can, and handles whole frames. It may finish the link, but does not free it. */
void weft_link_serve(struct weft_control *control, struct link *link);
void weft_link_free_finished(struct weft_control *control);

/* ---- control.c ---- */

/* Spreads this thread's last error, if it is the first fault. */
void weft_control_raise(struct weft_control *control, weft_status_t status);
void weft_control_greet(struct weft_control *control, struct link *link);
void weft_control_handle(struct weft_control *control, struct link *link, enum frame_kind kind,
                         const char *data, size_t bytes);

/* Drops the lock, and calls the notify hook if there is news. */
void weft_control_unlock(struct weft_control *control);

/* Waits for a change. Returns false once the deadline has passed. */
bool weft_control_await(struct weft_control *control, int64_t deadline);

static inline bool weft_peer_has_left(const struct peer *peer) {
    return peer->departed && peer->links == 0;
}

/* ---- exchange.c, probe.c and desk.c ---- */

void weft_parcels_add(struct weft_control *control, struct parcels *parcels, int peer, const char *data,
                      size_t bytes);
void weft_parcels_free(struct parcels *parcels);
void weft_probe_answer(struct weft_control *control, struct link *link, const char *data, size_t bytes);
uint64_t weft_calls_started(const struct weft_control *control);

/* Answers the requests for shared memory. It needs no lock. */
void weft_desk_serve(struct weft_control *control);

#endif
