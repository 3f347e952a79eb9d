#include "machine/lock.h"

#include "machine/sanitizer.h"

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;

void runtime_lock(void) {
    sanitizer_hide_accesses(true);
    sanitizer_hide_ordering(true);
    pthread_mutex_lock(&lock);
    sanitizer_hide_ordering(false);
}

void runtime_unlock(void) {
    sanitizer_hide_ordering(true);
    pthread_mutex_unlock(&lock);
    sanitizer_hide_ordering(false);
    sanitizer_hide_accesses(false);
}

void runtime_wait(pthread_cond_t *condition) {
    sanitizer_hide_ordering(true);
    pthread_cond_wait(condition, &lock);
    sanitizer_hide_ordering(false);
}

void runtime_reset_lock(void) {
    lock = (pthread_mutex_t)PTHREAD_MUTEX_INITIALIZER;
}
