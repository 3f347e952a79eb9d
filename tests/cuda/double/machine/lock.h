/* The runtime's lock, which guards all of the double's records. The sanitizer does not see it. */
#ifndef DOUBLE_MACHINE_LOCK_H
#define DOUBLE_MACHINE_LOCK_H

#include <pthread.h>

void runtime_lock(void);
void runtime_unlock(void);
/* Gives up the lock until the condition is signalled. */
void runtime_wait(pthread_cond_t *condition);
/* For the child of a fork, which lacks the thread that may have held it. */
void runtime_reset_lock(void);

#endif
