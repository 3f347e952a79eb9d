/* Stands between Weft and the system: each call that can fail asks the trap first. */
#ifndef TESTS_SWEEP_CALLS_H
#define TESTS_SWEEP_CALLS_H

#include <stdbool.h>

/* Diverts the library and its plugin. Returns false, after naming them, if they import functions that this
 * file's tables do not know. */
bool divert_weft(void);

/* Set whenever this thread has sent something on a connection. */
extern _Thread_local bool has_spoken;

#endif
