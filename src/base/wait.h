/* The one way in which the data path waits for a peer: spin briefly, then sleep until a bell rings. */
#ifndef WEFT_BASE_WAIT_H
#define WEFT_BASE_WAIT_H

#include "base/clock.h"
#include "base/fault.h"

#include <poll.h>
#include <stdbool.h>
#include <sys/socket.h>
#include <sys/un.h>

/* A datagram socket with an abstract name, so that it leaves no file. Unlike a futex, it can be waited for
 * together with a network's descriptors. */
struct weft_bell {
    int fd;
    uint64_t name;
};

weft_status_t weft_bell_open(struct weft_bell *bell);
void weft_bell_close(struct weft_bell *bell); /* accepts an fd of -1 */

/* Rings the bell with this name, which may be `own`. It never blocks, and any thread may call it. */
void weft_bell_ring(const struct weft_bell *own, uint64_t name);

socklen_t weft_bell_address(uint64_t name, struct sockaddr_un *address);

/* One stretch without progress. It starts zeroed, but for `crowded`. */
struct weft_wait {
    bool crowded; /* the peer may need this very CPU */
    unsigned spins;
    int64_t since, now; /* 0 until the clock is first read */
};

/* Passes a moment. Returns false, without doing so, once spinning has gone on long enough. */
__attribute__((warn_unused_result)) bool weft_wait_spin(struct weft_wait *wait);

/* Sleeps until the bell rings, one of the others is ready, or the time comes. descriptors[0] is left free for
 * the bell, and is among the `count`. */
void weft_wait_sleep(struct weft_wait *wait, const struct weft_bell *bell, struct pollfd *descriptors,
                     int count, int64_t until);

static inline struct timespec weft_timespec(int64_t time) {
    return (struct timespec){time / WEFT_SECOND, time % WEFT_SECOND};
}

/* poll() up to a time, through signals. Returns whether a descriptor is ready. */
bool weft_poll_until(struct pollfd *descriptors, int count, int64_t until);

/* After how long a wait that will fail at `timeout`, or never if that is 0, is worth a warning. */
static inline int64_t weft_warning_time(int64_t timeout) {
    const int64_t longest = 30 * WEFT_SECOND;
    return timeout > 0 && timeout / 2 < longest ? timeout / 2 : longest;
}

#define WEFT_BETWEEN_LOOKS (25 * WEFT_MILLISECOND)

/* The same for a wait that rings no bell when it is cancelled: it returns false within that time of a fault
 * in `cancel`, which may be NULL. */
bool weft_poll_unless(const struct weft_fault *cancel, struct pollfd *descriptors, int count, int64_t until);

#endif
