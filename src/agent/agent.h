/* One-sided transfers, as the API sees them. one_sided.h has the contracts.
 *
 * An agent that calls on another forms a pair with it: two ranks with a control plane and a mesh of their
 * own, so that a failure, and the closing of endpoints that fences it, touches no other peer. */
#ifndef WEFT_AGENT_AGENT_H
#define WEFT_AGENT_AGENT_H

#include "agent/descriptor.h"
#include "agent/gpu.h"
#include "channel/extent.h"
#include "executor/request.h"
#include "kernels/cpu/kernels.h"

struct weft_window {
    struct weft_agent *agent;
    uint64_t number;
    char *start;
    size_t bytes;
    unsigned access;
    struct weft_gpu_window *gpu; /* NULL on the host */
    atomic_bool is_closed;

    /* Under the agent's lock. */
    struct weft_window *next;
    size_t users; /* transfers, and pairs that have bound it */
};

/* How a source can be had, other than by a copy through the channels. */
struct weft_offer {
    struct weft_loan loan;
    uint32_t is_on_gpu, nics_reach_it;
};

/* A transfer as it is sent. The notification follows the extents. */
struct weft_order {
    uint64_t window, proof;
    uint32_t reads, nextents;
    uint64_t notification_bytes;
    struct weft_offer offer; /* of a write */
    struct weft_extent extents[];
};

static inline size_t weft_order_bytes(const struct weft_order *order) {
    return sizeof *order + order->nextents * sizeof *order->extents + order->notification_bytes;
}

struct weft_transfer {
    struct weft_transfer *next;
    struct weft_window *window;
    struct weft_key key; /* of the peer's window */
    struct weft_request *request;
    void *mark; /* in its stream, or NULL */
    struct weft_order *order;
};

struct weft_notification {
    struct weft_notification *next;
    size_t bytes;
    char text[];
};

struct weft_agent {
    unsigned generation;
    int device;
    struct weft_attachment attachment; /* of that GPU */
    struct weft_settings settings;
    const struct weft_kernels *kernels;
    uint64_t name;        /* in its descriptors */
    uint64_t caller_name; /* known only to those that it calls on */
    struct weft_door *door;
    atomic_bool is_closing;

    pthread_mutex_t lock;
    pthread_cond_t changed; /* a window, a transfer or a pair has been let go */
    struct weft_window *windows;
    uint64_t windows_made;
    size_t unfinished; /* transfers of its own */

    struct weft_pair *pairs; /* latest first */
    size_t running;          /* threads of pairs, some of which have left that list */
    bool has_ended_thread;
    pthread_t ended_thread; /* the latest, which the next to end joins */

    pthread_cond_t notified;
    struct weft_notification *first_notification, *last_notification;
    size_t notifications; /* with those of transfers under way */
};

/* ---- agent.c ---- */

weft_status_t weft_agent_open(int device, struct weft_agent **opened);
void weft_agent_close(struct weft_agent *agent);

/* On success it takes the transfer over, and will finish its request. */
weft_status_t weft_agent_submit(const struct weft_target *target, struct weft_transfer *transfer);

/* Accepts one that is half built. It leaves the request alone. */
void weft_transfer_free(struct weft_transfer *transfer);

/* With the agent that has this name, or with all if it is NULL. */
void weft_agent_abort_pairs(struct weft_agent *agent, const uint64_t *name);

/* ---- windows.c ---- */

weft_status_t weft_window_open(struct weft_agent *agent, void *start, size_t bytes, unsigned access,
                               struct weft_window **opened);
void weft_window_close(struct weft_window *window);

static inline bool weft_fits(uint64_t offset, uint64_t bytes, uint64_t room) {
    return offset <= room && bytes <= room - offset;
}

/* Each of these two counts a user, until weft_window_let_go(). The first gives NULL if there is none. */
struct weft_window *weft_window_find(struct weft_agent *agent, uint64_t number);
void weft_window_hold(struct weft_window *window);
void weft_window_let_go(struct weft_window *window);

/* ---- notifications.c ---- */

enum { WEFT_MOST_NOTIFICATIONS = 1 << 16 };

/* Made before the data moves, so that nothing can fail after it. NULL if there is no room. */
struct weft_notification *weft_notification_prepare(struct weft_agent *agent, const void *text, size_t bytes);

/* Delivers it, or else frees it. It accepts NULL. */
void weft_notification_conclude(struct weft_agent *agent, struct weft_notification *notification,
                                bool delivers);

/* Returns the length, or 0 if none has come by the deadline. */
size_t weft_notification_take(struct weft_agent *agent, int64_t deadline, void *text);

#endif
