#include "base/process.h"

#include "base/clock.h"
#include "base/hash.h"
#include "base/log.h"

#include <errno.h>
#include <linux/futex.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>
#include <sys/eventfd.h>
#include <sys/random.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <unistd.h>

/* The lock is held across fork(), and from opening a descriptor to noting it, so a child sees a whole table.
 */
static struct {
    pthread_mutex_t lock;
    bool *adopted; /* by descriptor */
    size_t capacity;
    bool watching_forks;
} descriptors = {.lock = PTHREAD_MUTEX_INITIALIZER};

static void lock_descriptors(void) {
    pthread_mutex_lock(&descriptors.lock);
}

static void unlock_descriptors(void) {
    pthread_mutex_unlock(&descriptors.lock);
}

static void close_if_adopted(size_t fd) {
    if (fd >= descriptors.capacity || !descriptors.adopted[fd]) return;
    descriptors.adopted[fd] = false;
    close((int)fd);
}

static unsigned generation;

bool weft_allow_more_descriptors(int count) {
    int error = errno;
    struct rlimit limit;
    bool rises = getrlimit(RLIMIT_NOFILE, &limit) == 0 && limit.rlim_cur < limit.rlim_max;
    if (rises) {
        limit.rlim_cur =
            (rlim_t)count < limit.rlim_max - limit.rlim_cur ? limit.rlim_cur + (rlim_t)count : limit.rlim_max;
        rises = setrlimit(RLIMIT_NOFILE, &limit) == 0;
    }
    if (rises) weft_log(WEFT_LOG_INFO, "the soft limit on descriptors is now %ju", (uintmax_t)limit.rlim_cur);
    errno = error;
    return rises;
}

unsigned weft_generation(void) {
    return generation;
}

void weft_hold_forks(void) {
    lock_descriptors();
}

static void close_all_in_child(void) {
    generation++;
    for (size_t fd = 0; fd < descriptors.capacity; fd++) close_if_adopted(fd);
    unlock_descriptors();
}

/* At load time, so that no fork can come between taking the lock and registering its handlers. */
__attribute__((constructor)) static void watch_forks(void) {
    descriptors.watching_forks =
        pthread_atfork(lock_descriptors, unlock_descriptors, close_all_in_child) == 0;
}

static bool make_room(size_t fd) {
    if (fd < descriptors.capacity) return true;
    size_t capacity = 2 * fd + 64;
    bool *adopted = realloc(descriptors.adopted, capacity * sizeof *adopted);
    if (!adopted) return false;
    memset(adopted + descriptors.capacity, 0, (capacity - descriptors.capacity) * sizeof *adopted);
    descriptors.adopted = adopted;
    descriptors.capacity = capacity;
    return true;
}

static int note(int fd) {
    if (fd < 0) return fd;
    bool noted = descriptors.watching_forks && make_room((size_t)fd);
    if (noted) descriptors.adopted[fd] = true;
    if (noted) return fd;
    close(fd);
    errno = ENOMEM;
    return -1;
}

int weft_fd_note_and_allow_forks(int fd) {
    fd = note(fd);
    unlock_descriptors();
    return fd;
}

void weft_fd_close(int fd) {
    if (fd < 0) return;
    int saved_errno = errno;
    lock_descriptors();
    close_if_adopted((size_t)fd);
    unlock_descriptors();
    errno = saved_errno;
}

bool weft_write_whole(int fd, const char *bytes, size_t length) {
    while (length > 0) {
        ssize_t written = write(fd, bytes, length);
        if (written < 0 && errno != EINTR) return false;
        if (written > 0) bytes += written, length -= (size_t)written;
    }
    return true;
}

bool weft_has_descriptors(int count) {
    int fds[16], opened = 0;
    while (opened < count && (fds[opened] = weft_fd_adopt(eventfd(0, EFD_CLOEXEC))) >= 0) opened++;
    bool has_them = opened == count || errno != EMFILE;
    while (opened > 0) weft_fd_close(fds[--opened]);
    return has_them;
}

weft_status_t weft_thread_start(pthread_t *thread, const char *name, void *(*run)(void *), void *argument) {
    /* A blocked fault would kill the process without running the user's crash handler. */
    static const int faults[] = {SIGSEGV, SIGBUS, SIGFPE, SIGILL};
    sigset_t blocked;
    sigset_t callers;
    sigfillset(&blocked);
    for (size_t i = 0; i < WEFT_LENGTH(faults); i++) sigdelset(&blocked, faults[i]);

    pthread_sigmask(SIG_SETMASK, &blocked, &callers);
    int error = pthread_create(thread, NULL, run, argument);
    pthread_sigmask(SIG_SETMASK, &callers, NULL);
    if (error != 0) {
        errno = error;
        return weft_fail_errno("cannot start the thread %s (see ulimit -u)", name);
    }
    pthread_setname_np(*thread, name);
    return WEFT_OK;
}

uint64_t weft_random(void) {
    static _Atomic uint64_t calls;
    uint64_t value = 0;
    /* A sandbox may refuse the call. The time, the process and its address layout then keep values apart. */
    if (getrandom(&value, sizeof value, GRND_NONBLOCK) != sizeof value) {
        value = weft_hash((uint64_t)weft_now(), (uint64_t)getpid());
        value = weft_hash(weft_hash(value, (uintptr_t)&value), atomic_fetch_add(&calls, 1));
    }
    return value != 0 ? value : 1;
}

/* This futex call compares the word and then moves no waiter. No sandbox forbids it. */
bool weft_is_readable(const void *address) {
    uint32_t other = 0;
    uintptr_t word = (uintptr_t)address / sizeof other * sizeof other;
    return syscall(SYS_futex, word, FUTEX_CMP_REQUEUE_PRIVATE, 0, 0L, &other, 0) >= 0 || errno != EFAULT;
}

/* This one atomically ors the word with 0, and would wake its waiters only if it were -1. */
bool weft_is_writable(void *address) {
    uint32_t other = 0;
    uintptr_t word = (uintptr_t)address / sizeof other * sizeof other;
    return syscall(SYS_futex, &other, FUTEX_WAKE_OP_PRIVATE, 0, 0L, word,
                   FUTEX_OP(FUTEX_OP_OR, 0, FUTEX_OP_CMP_EQ, -1)) >= 0 ||
           errno != EFAULT;
}
