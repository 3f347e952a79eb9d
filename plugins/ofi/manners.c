/* Libraries under libfabric take signals over as they load, which turns a crash into an exit, and move the
 * thread to CPU 0. Its shm provider takes signals with its first endpoint. */
#include "process.h"

#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <sys/random.h>
#include <time.h>

/* Not all signals: a handler that another thread installs meanwhile would be undone too. */
static const int coveted[] = {SIGHUP, SIGINT, SIGILL, SIGABRT, SIGBUS, SIGFPE, SIGSEGV, SIGTERM};
enum { COVETED = sizeof coveted / sizeof *coveted, MOST_CPUS = 8192 };

/* Without it, one thread could save the handlers that another is about to remove. */
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct sigaction handlers[COVETED];
static cpu_set_t cpus[MOST_CPUS / CPU_SETSIZE];
static bool knows_cpus;

/* The thread that was in libfabric is gone, and has left that library's locks held. */
static bool was_forked_midway;

static void unlock_in_child(void) {
    if (pthread_mutex_trylock(&lock) == 0)
        pthread_mutex_unlock(&lock);
    else
        was_forked_midway = true;
}

__attribute__((constructor)) static void prepare_for_fork(void) {
    pthread_atfork(NULL, NULL, unlock_in_child);
}

bool ofi_enter(char *error) {
    if (was_forked_midway) {
        snprintf(error, WEFT_TRANSPORT_TEXT_BYTES,
                 "this process was forked while another thread was starting libfabric; fork before or after "
                 "that, or exec");
        return false;
    }
    pthread_mutex_lock(&lock);
    for (int i = 0; i < COVETED; i++) sigaction(coveted[i], NULL, &handlers[i]);
    knows_cpus = sched_getaffinity(0, sizeof cpus, cpus) == 0;
    return true;
}

void ofi_leave(void) {
    if (knows_cpus) sched_setaffinity(0, sizeof cpus, cpus);
    for (int i = 0; i < COVETED; i++) sigaction(coveted[i], &handlers[i], NULL);
    pthread_mutex_unlock(&lock);
}

uint32_t ofi_random(void) {
    uint32_t value = 0;
    struct timespec now;
    if (getrandom(&value, sizeof value, GRND_NONBLOCK) == sizeof value) return value;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (uint32_t)now.tv_nsec;
}
