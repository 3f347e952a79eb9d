#include "topology/turns.h"

#include <pthread.h>

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static bool was_forked_midway;

static void unlock_in_child(void) {
    if (pthread_mutex_trylock(&lock) == 0)
        pthread_mutex_unlock(&lock);
    else
        was_forked_midway = true;
}

__attribute__((constructor)) static void watch_forks(void) {
    pthread_atfork(NULL, NULL, unlock_in_child);
}

bool weft_hwloc_enter(void) {
    return !was_forked_midway && pthread_mutex_lock(&lock) == 0;
}

void weft_hwloc_leave(void) {
    pthread_mutex_unlock(&lock);
}
