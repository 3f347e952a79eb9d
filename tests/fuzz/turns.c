#include "fuzz/turns.h"

#include "base/process.h"
#include "control/state.h"
#include "fuzz/peers.h"
#include "fuzz/script.h"
#include "fuzz/stand_in.h"

#include <errno.h>
#include <sys/epoll.h>

static const int64_t longest_wait = 30 * WEFT_SECOND;

static int64_t now, quiet_until;

static struct {
    void *(*run)(void *);
    void *argument;
} latest_thread;

void turns_reset(void) {
    now = quiet_until = 1000 * WEFT_SECOND;
}

void turns_pause(int64_t duration) {
    quiet_until = now + duration;
}

/* Something happens, at that time or before. */
static void wait_until(int64_t until) {
    if (now >= quiet_until && peers_move()) {
        if (quiet_until < now) quiet_until = now;
        return;
    }
    now = now < quiet_until && quiet_until < until ? quiet_until : until;
    require(now - quiet_until < longest_wait, "every wait ends once the peers are silent");
}

/* ---- Threads ---- */

void turns_run_root(void) {
    latest_thread.run(latest_thread.argument);
}

/* A thread that is to stop still has its turn. */
void turns_run_control(struct weft_control *control) {
    if (!control->has_thread) {
        wait_until(now + WEFT_BETWEEN_LOOKS);
        return;
    }
    control->stopping = true;
    latest_thread.run(control);
    control->stopping = false;
}

STAND_IN(weft_thread_start, weft_status_t,
         (pthread_t * thread, const char *name, void *(*run)(void *), void *argument)) {
    (void)name;
    *thread = pthread_self();
    latest_thread.run = run;
    latest_thread.argument = argument;
    return WEFT_OK;
}

STAND_IN(pthread_detach, int, (pthread_t thread)) {
    (void)thread;
    return 0;
}

STAND_IN(pthread_join, int, (pthread_t thread, void **result)) {
    (void)thread, (void)result;
    return 0;
}

/* ---- Waits ---- */

static int64_t nanoseconds(const struct timespec *time) {
    return time->tv_sec * WEFT_SECOND + time->tv_nsec;
}

STAND_IN(clock_gettime, int, (clockid_t clock, struct timespec *time)) {
    (void)clock;
    *time = weft_timespec(now += WEFT_MICROSECOND);
    return 0;
}

STAND_IN(ppoll, int,
         (struct pollfd * fds, nfds_t count, const struct timespec *timeout, const sigset_t *mask)) {
    (void)mask;
    for (int64_t until = timeout ? now + nanoseconds(timeout) : WEFT_NEVER;; wait_until(until)) {
        int ready = poll(fds, count, 0);
        if (ready != 0 || now >= until) return ready;
    }
}

STAND_IN(epoll_wait, int, (int epoll, struct epoll_event *events, int most, int milliseconds)) {
    int ready = __real_epoll_wait(epoll, events, most, 0);
    if (ready != 0 || milliseconds == 0) return ready;
    wait_until(now + milliseconds * WEFT_MILLISECOND);
    return __real_epoll_wait(epoll, events, most, 0);
}

/* Only a control plane's callers wait like this. */
STAND_IN(pthread_cond_clockwait, int,
         (pthread_cond_t * changed, pthread_mutex_t *lock, clockid_t clock, const struct timespec *until)) {
    (void)changed, (void)clock;
    pthread_mutex_unlock(lock);
    turns_run_control((struct weft_control *)((char *)lock - offsetof(struct weft_control, lock)));
    pthread_mutex_lock(lock);
    return now >= nanoseconds(until) ? ETIMEDOUT : 0;
}

STAND_IN(weft_random, uint64_t, (void)) {
    return RANDOM_WORD;
}
