/* Other processes, as /proc shows them. */
#ifndef WEFT_CLI_WATCH_PROCESS_H
#define WEFT_CLI_WATCH_PROCESS_H

#include <sys/types.h>

enum weft_process_state { WEFT_PROCESS_RUNS, WEFT_PROCESS_STOPPED, WEFT_PROCESS_GONE };
enum weft_process_state weft_process_state(pid_t pid);

/* 0 if it has none, or has gone. */
pid_t weft_process_parent(pid_t pid);

#endif
