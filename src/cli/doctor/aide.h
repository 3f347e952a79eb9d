/* A child process that does whatever may hang or crash: all that touches a driver. */
#ifndef WEFT_CLI_DOCTOR_AIDE_H
#define WEFT_CLI_DOCTOR_AIDE_H

#include "base/status.h"

#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

/* Zeroed is closed. */
struct weft_aide {
    void *shared; /* zeroed at first; what a task has written stays, however it ends */
    size_t bytes;
    pid_t pid; /* 0 between processes */
    int line;  /* a socket to it */
    int log;   /* a file that is its standard error */
    off_t log_read;
};

/* Starts the process. After a failure too, the aide is to be closed. */
weft_status_t weft_aide_open(struct weft_aide *aide, size_t bytes);

/* Waits at most a moment for the process, since one that is stuck in a driver cannot be ended. That one holds
 * none of this process's descriptors, so nobody who reads the output waits for it either. */
void weft_aide_close(struct weft_aide *aide);

/* Has it call task(shared). WEFT_TIMED_OUT or WEFT_SYSTEM_ERROR, with a message such as "has not ended after
 * 30 s", if it hangs or dies; the next task then gets a new process. */
weft_status_t weft_aide_run(struct weft_aide *aide, void (*task)(void *shared), int64_t timeout);

/* Takes the next warning that Weft has logged there. Other lines go on to standard error. */
bool weft_aide_take_warning(struct weft_aide *aide, char *text, size_t bytes);

#endif
