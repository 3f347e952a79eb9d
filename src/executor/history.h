/* A rank's latest collectives. Its owner records them, and any thread may recall them meanwhile. */
#ifndef WEFT_EXECUTOR_HISTORY_H
#define WEFT_EXECUTOR_HISTORY_H

#include "control/control.h"
#include "executor/call.h"

#include <string.h>

/* Zeroed is empty. */
struct weft_history {
    _Atomic uint64_t started;
    /* The owner's hash of all calls so far, for messages to carry. Ranks that once differed then fail at
     * their next exchange, even if no message of that call passed between them. */
    uint64_t lineage;
    struct weft_history_entry {
        _Atomic uint64_t number; /* 0 while it is being rewritten */
        _Atomic uint64_t signature, lineage, shape[2];
    } entries[WEFT_REMEMBERED_CALLS];
};

static inline uint64_t weft_history_latest(const struct weft_history *history) {
    return atomic_load_explicit(&history->started, memory_order_relaxed);
}

/* Returns the call's number, from 1. */
static inline uint64_t weft_history_record(struct weft_history *history,
                                           const struct weft_collective_call *call) {
    uint64_t number = weft_history_latest(history) + 1, shape[2];
    struct weft_history_entry *entry = &history->entries[number % WEFT_REMEMBERED_CALLS];
    _Static_assert(sizeof shape == sizeof call->shape, "a shape is two words");
    memcpy(shape, &call->shape, sizeof shape);
    /* A signature is well mixed already. The factor tells orders apart, and is odd so that nothing fades. */
    uint64_t lineage = history->lineage = 3 * history->lineage + call->signature;
    atomic_store_explicit(&entry->number, 0, memory_order_relaxed);
    /* Releases: whoever sees a new word also sees the 0, and whoever sees the number sees the words. */
    atomic_store_explicit(&entry->signature, call->signature, memory_order_release);
    atomic_store_explicit(&entry->lineage, lineage, memory_order_release);
    atomic_store_explicit(&entry->shape[0], shape[0], memory_order_release);
    atomic_store_explicit(&entry->shape[1], shape[1], memory_order_release);
    atomic_store_explicit(&entry->number, number, memory_order_release);
    atomic_store_explicit(&history->started, number, memory_order_relaxed);
    return number;
}

/* Fills *record, or leaves it alone if the call is not among the recent ones. */
void weft_history_recall(const struct weft_history *history, uint64_t number,
                         struct weft_call_record *record);

#endif
