/* What a rank's process writes to standard error. A process must have one rank. */
#ifndef TESTS_SUPPORT_LOG_H
#define TESTS_SUPPORT_LOG_H

#include "support/rank.h"

/* Holds it back from now on. */
void keep_log(void);

/* Collective: lets out what was kept, and tells whether any rank's has these words. */
bool any_has_logged(const struct rank *self, const char *words);

/* How often this rank's has them, after any_has_logged(). */
int times_logged(const char *words);

#endif
