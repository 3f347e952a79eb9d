/* The first cause of a communicator's failure. Any thread may raise or read it. */
#ifndef WEFT_BASE_FAULT_H
#define WEFT_BASE_FAULT_H

#include "base/status.h"

#include <stdatomic.h>
#include <stdbool.h>

/* Zeroed is healthy. */
struct weft_fault {
    atomic_bool claimed;
    _Atomic weft_status_t status;
    char message[WEFT_MESSAGE_BYTES];
};

/* Returns whether this was the first cause. Either way the status is set on return. */
bool weft_fault_raise(struct weft_fault *fault, weft_status_t status, const char *message);

static inline weft_status_t weft_fault_status(const struct weft_fault *fault) {
    /* Acquire: the message is complete once a status shows. */
    return atomic_load_explicit(&fault->status, memory_order_acquire);
}

/* The status, with the message made this thread's last error if it is a failure. */
static inline weft_status_t weft_fault_report(const struct weft_fault *fault) {
    weft_status_t status = weft_fault_status(fault);
    return status == WEFT_OK ? WEFT_OK : weft_fail(status, "%s", fault->message);
}

#endif
