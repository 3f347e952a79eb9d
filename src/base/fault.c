#include "base/fault.h"

#include <sched.h>
#include <stdio.h>

bool weft_fault_raise(struct weft_fault *fault, weft_status_t status, const char *message) {
    if (atomic_exchange_explicit(&fault->claimed, true, memory_order_relaxed)) {
        while (weft_fault_status(fault) == WEFT_OK) sched_yield(); /* the winner is copying its message */
        return false;
    }
    snprintf(fault->message, sizeof fault->message, "%s", message);
    /* Release: publishes the message. */
    atomic_store_explicit(&fault->status, status, memory_order_release);
    return true;
}
