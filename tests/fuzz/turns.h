/* Time, threads and chance. All runs on one thread: whenever Weft would wait, its peers move or the clock
 * jumps. So an input always does the same, and no time-out takes any time. */
#ifndef TESTS_FUZZ_TURNS_H
#define TESTS_FUZZ_TURNS_H

#include "control/control.h"

/* What weft_random() gives, and so every challenge. */
enum { RANDOM_WORD = 0x5eed };

void turns_reset(void);

/* The peers make no move for this long. */
void turns_pause(int64_t duration);

/* Runs the thread that a root has started, to its end. */
void turns_run_root(void);

/* One turn of its thread, if it has one. */
void turns_run_control(struct weft_control *control);

#endif
