/* The first cause of a communicator's failure. Any thread may raise or read it. */
#ifndef WEFT_BASE_FAULT_H
#define WEFT_BASE_FAULT_H

#include "base/status.h"

#include <stdatomic.h>
#include <stdbool.h>

/* Zeroed is healthy. */
struct weft_fault {
    atomic_bool claimed;
    atomic_bool aborted; /* by this very rank, first or not, so nothing is to wait any longer */
    _Atomic weft_status_t status;
    char message[WEFT_MESSAGE_BYTES];
};

/* Returns whether this was the first cause. Either way the status is set on return. */
bool weft_fault_raise(struct weft_fault *fault, weft_status_t status, const char *message);

static inline weft_status_t weft_fault_status(const struct weft_fault *fault) {
    /* Acquire: the message is complete once a status shows. */
    return atomic_load_explicit(&fault->status, memory_order_acquire);
}

/* For a wait that a fault in `cancel` ends, unless that is NULL. */
static inline bool weft_is_cancelled(const struct weft_fault *cancel) {
    return cancel && weft_fault_status(cancel) != WEFT_OK;
}

static inline bool weft_fault_is_aborted(const struct weft_fault *fault) {
    return atomic_load_explicit(&fault->aborted, memory_order_relaxed);
}

/* A rank may exit, or shrink the communicator, as soon as its own part of a call is done. So after such a
 * fault the call may still finish. */
static inline bool weft_fault_has_grace(const struct weft_fault *fault) {
    weft_status_t status = weft_fault_status(fault);
    return (status == WEFT_PEER_FAILED || status == WEFT_DROPPED) && !weft_fault_is_aborted(fault);
}

/* The status, with the message made this thread's last error if it is a failure. */
static inline weft_status_t weft_fault_report(const struct weft_fault *fault) {
    weft_status_t status = weft_fault_status(fault);
    return status == WEFT_OK ? WEFT_OK : weft_fail(status, "%s", fault->message);
}

#endif
