/* Keeping a ledger. Whoever runs the communicator's calls may use these, unless one says otherwise.
 *
 * A clock costs a good part of a small call. So a call is timed only if it is large, has waited, or is one of
 * a sample: all of them where they are a millisecond apart, and as few as one in 64 where they are closer. */
#ifndef WEFT_OBSERVE_RECORDER_H
#define WEFT_OBSERVE_RECORDER_H

#include "base/shape.h"
#include "observe/ledger.h"

#include <string.h>

enum { WEFT_ALWAYS_TIMED_BYTES = 256 << 10 };

#define WEFT_NOTABLE_WAIT (20 * WEFT_MICROSECOND)

/* Zeroed is closed. */
struct weft_recorder {
    struct weft_ledger *ledger;
    /* A hash of all collectives so far, for messages to carry. Ranks that once differed then fail at their
     * next exchange, even if no message of that call passed between them. */
    uint64_t lineage;
    int countdown, stride;
    int64_t sampled_at;
    int64_t transfers_marked; /* by a wait */
    struct weft_known_kind {
        const char *name;
        int kind;
    } empty_kinds[WEFT_COLLECTIVES]; /* the latest of each collective's calls that move nothing */
    int nranks, fd;
    _Atomic(struct weft_trace_writer *) writer; /* after a failure */
};

/* Tools find it if it `is_public` and the system has a memfd for it. */
weft_status_t weft_recorder_open(struct weft_recorder *recorder, int rank, int nranks, bool is_public);
void weft_recorder_close(struct weft_recorder *recorder);

/* Adds the kind if it is new. */
int weft_recorder_kind(struct weft_recorder *recorder, const char *collective, const char *algorithm);

static inline int weft_kind_of_empty_call(struct weft_recorder *recorder, const struct weft_shape *shape) {
    struct weft_known_kind *known = &recorder->empty_kinds[shape->collective];
    const char *name = weft_shape_name(shape);
    if (known->name != name) *known = (struct weft_known_kind){name, weft_recorder_kind(recorder, name, "")};
    return known->kind;
}

/* Once for each peer. */
struct weft_tally *weft_recorder_tally(struct weft_recorder *recorder, int peer);

/* ---- A call: it is entered, started, perhaps marked as waiting, and ended ---- */

static inline struct weft_entry *weft_collective_entry(const struct weft_recorder *recorder, int64_t number) {
    return &recorder->ledger->collectives[(uint64_t)number % WEFT_LEDGER_CALLS];
}

/* Any thread may ask. */
static inline int64_t weft_latest_collective(const struct weft_recorder *recorder) {
    return weft_get(&recorder->ledger->head.collectives);
}

static inline void weft_entry_clear(struct weft_entry *entry) {
    weft_set(&entry->number, 0);
    weft_set(&entry->kind, WEFT_KIND_UNPLANNED);
    weft_set(&entry->began, 0);
    weft_set(&entry->ended, WEFT_UNFINISHED);
}

static inline struct weft_entry *weft_enter_collective(struct weft_recorder *recorder,
                                                       const struct weft_shape *shape, uint64_t signature) {
    struct weft_ledger *ledger = recorder->ledger;
    int64_t number = weft_get(&ledger->head.collectives) + 1, words[2];
    struct weft_entry *entry = &ledger->collectives[(uint64_t)number % WEFT_LEDGER_CALLS];
    _Static_assert(sizeof words == sizeof *shape, "a shape is two words");
    memcpy(words, shape, sizeof words);
    /* A signature is well mixed already. The factor tells orders apart, and is odd so that nothing fades. */
    uint64_t lineage = recorder->lineage = 3 * recorder->lineage + signature;
    weft_entry_clear(entry);
    weft_set(&entry->signature, (int64_t)signature);
    weft_set(&entry->lineage, (int64_t)lineage);
    weft_set(&entry->shape[0], words[0]);
    weft_set(&entry->shape[1], words[1]);
    weft_set(&entry->number, number);
    weft_set(&ledger->head.collectives, number);
    return entry;
}

static inline void weft_count_call(struct weft_recorder *recorder, struct weft_entry *entry, int kind,
                                   size_t bytes) {
    struct weft_kind *counters = &recorder->ledger->kinds[kind];
    weft_add(&counters->calls, 1);
    weft_add(&counters->bytes, (int64_t)bytes);
    weft_set(&entry->kind, kind);
}

void weft_sample_call(struct weft_recorder *recorder, struct weft_entry *entry);

static inline void weft_start_call(struct weft_recorder *recorder, struct weft_entry *entry, int kind,
                                   size_t bytes) {
    weft_count_call(recorder, entry, kind, bytes);
    if (bytes >= WEFT_ALWAYS_TIMED_BYTES || --recorder->countdown <= 0) weft_sample_call(recorder, entry);
}

/* Makes it a timed call that stands for itself alone. It keeps an earlier beginning. */
void weft_time_call(struct weft_entry *entry, int64_t began);

/* Adds so many calls, which each took that long, to a kind's latencies. */
void weft_count_duration(struct weft_recorder *recorder, int kind, int64_t duration, int64_t calls);

/* For a timed call. */
void weft_end_call_at(struct weft_recorder *recorder, struct weft_entry *entry, int64_t time);

static inline void weft_end_call(struct weft_recorder *recorder, struct weft_entry *entry) {
    if (weft_get(&entry->began))
        weft_end_call_at(recorder, entry, weft_now());
    else
        weft_set(&entry->ended, WEFT_UNTIMED);
}

static inline struct weft_entry *weft_enter_transfer(struct weft_recorder *recorder, int kind, int peer,
                                                     int tag, size_t bytes) {
    struct weft_ledger *ledger = recorder->ledger;
    int64_t number = weft_get(&ledger->head.transfers) + 1;
    struct weft_entry *entry = &ledger->transfers[(uint64_t)number % WEFT_LEDGER_CALLS];
    weft_entry_clear(entry);
    weft_set(&entry->peer, peer);
    weft_set(&entry->tag, tag);
    weft_set(&entry->bytes, (int64_t)bytes);
    weft_set(&entry->kind, kind);
    weft_set(&entry->number, number);
    weft_set(&ledger->head.transfers, number);
    return entry;
}

/* Enters and starts it, and returns its number. */
static inline int64_t weft_start_transfer(struct weft_recorder *recorder, bool sends, int peer, int tag,
                                          size_t bytes) {
    int kind = sends ? WEFT_KIND_SEND : WEFT_KIND_RECEIVE;
    struct weft_entry *entry = weft_enter_transfer(recorder, kind, peer, tag, bytes);
    weft_start_call(recorder, entry, kind, bytes);
    return weft_get(&entry->number);
}

/* Later transfers may have taken its place. */
static inline void weft_end_transfer(struct weft_recorder *recorder, int64_t number) {
    struct weft_entry *entry = &recorder->ledger->transfers[(uint64_t)number % WEFT_LEDGER_CALLS];
    if (weft_get(&entry->number) == number) weft_end_call(recorder, entry);
}

/* ---- Waits ---- */

/* Nothing has moved `since` then. It times the open transfers, and the collective if there is one. */
void weft_begin_wait(struct weft_recorder *recorder, struct weft_entry *collective, int64_t since);
void weft_end_wait(struct weft_recorder *recorder, int64_t now);

/* Any thread may ask. On a GPU, whose calls are seen to end only some milliseconds later, it must be waiting.
 */
bool weft_has_open_call(const struct weft_recorder *recorder);

/* ---- Reading: any thread or process ---- */

/* Copies call `number` from its ring. Returns false if it is not there. */
bool weft_entry_copy(const struct weft_entry ring[WEFT_LEDGER_CALLS], int64_t number,
                     struct weft_entry *copy);

void weft_copy_words(void *to, const void *from, size_t bytes);

#endif
