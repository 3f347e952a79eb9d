#include "base/wait.h"

#include "base/process.h"

#include <errno.h>
#include <inttypes.h>
#include <sched.h>
#include <stdio.h>

/* Waking a sleeper costs tens of microseconds, so that is a few percent of any wait that outlasts the spin.
 */
static const int64_t spin_time = WEFT_MILLISECOND;

/* Even with enough CPUs, the scheduler may have put the peer on this one. */
static const int64_t yield_after = 20 * WEFT_MICROSECOND;

enum { SPINS_PER_CLOCK = 32, MOST_RINGS_DRAINED = 64 };

socklen_t weft_bell_address(uint64_t name, struct sockaddr_un *address) {
    *address = (struct sockaddr_un){.sun_family = AF_UNIX};
    int length = snprintf(address->sun_path + 1, sizeof address->sun_path - 1, "weft-%016" PRIx64, name);
    return (socklen_t)(offsetof(struct sockaddr_un, sun_path) + 1 + (size_t)length);
}

static int open_datagram_socket(void) {
    return weft_fd_adopt(socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0));
}

weft_status_t weft_bell_open(struct weft_bell *bell) {
    struct sockaddr_un address;
    *bell = (struct weft_bell){open_datagram_socket(), weft_random()};
    socklen_t length = weft_bell_address(bell->name, &address);
    if (bell->fd >= 0 && bind(bell->fd, (struct sockaddr *)&address, length) == 0) return WEFT_OK;
    weft_bell_close(bell);
    return weft_fail_errno("cannot open a Unix socket");
}

void weft_bell_close(struct weft_bell *bell) {
    weft_fd_close(bell->fd);
    bell->fd = -1;
}

void weft_bell_ring(const struct weft_bell *own, uint64_t name) {
    struct sockaddr_un address;
    socklen_t length = weft_bell_address(name, &address);
    if (sendto(own->fd, "", 1, MSG_NOSIGNAL, (struct sockaddr *)&address, length) == 1 || errno != EAGAIN)
        return;
    /* Either that bell is ringing already, or unheard rings of other bells have filled this socket. */
    int spare = open_datagram_socket();
    if (spare >= 0) sendto(spare, "", 1, MSG_NOSIGNAL, (struct sockaddr *)&address, length);
    weft_fd_close(spare);
}

static void relax(void) {
#if defined(__x86_64__)
    __builtin_ia32_pause();
#elif defined(__aarch64__)
    __asm__ volatile("isb");
#endif
}

bool weft_wait_spin(struct weft_wait *wait) {
    if (wait->now - wait->since > spin_time) return false;
    bool reads_clock = ++wait->spins % SPINS_PER_CLOCK == 0;
    if (reads_clock) wait->now = weft_now();
    if (wait->since == 0) wait->since = wait->now;
    if (wait->crowded || (reads_clock && wait->now - wait->since > yield_after))
        sched_yield();
    else
        relax();
    return true;
}

bool weft_poll_until(struct pollfd *descriptors, int count, int64_t until) {
    for (;;) {
        int64_t left = until - weft_now();
        struct timespec timeout = weft_timespec(left > 0 ? left : 0);
        int ready = ppoll(descriptors, (nfds_t)count, until == WEFT_NEVER ? NULL : &timeout, NULL);
        if (ready >= 0 || errno != EINTR) return ready > 0;
    }
}

bool weft_poll_unless(const struct weft_fault *cancel, struct pollfd *descriptors, int count, int64_t until) {
    if (!cancel) return weft_poll_until(descriptors, count, until);
    for (;;) {
        int64_t next_look = weft_now() + WEFT_BETWEEN_LOOKS;
        if (weft_poll_until(descriptors, count, next_look < until ? next_look : until)) return true;
        if (next_look >= until || weft_fault_status(cancel) != WEFT_OK) return false;
    }
}

void weft_wait_sleep(struct weft_wait *wait, const struct weft_bell *bell, struct pollfd *descriptors,
                     int count, int64_t until) {
    descriptors[0] = (struct pollfd){.fd = bell->fd, .events = POLLIN};
    weft_poll_until(descriptors, count, until);
    char ring;
    for (int i = 0; descriptors[0].revents && i < MOST_RINGS_DRAINED; i++)
        if (recv(bell->fd, &ring, 1, 0) < 0) break;
    wait->now = weft_now();
}
