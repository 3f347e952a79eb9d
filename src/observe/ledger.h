/* A ledger: one rank's counters and recent calls in one communicator.
 *
 * It lies in a memfd, which the tools map through /proc. So watching takes nothing from the rank, works when
 * that is stopped, and is open to just those whom the kernel lets read the process. Each word has one writer
 * at a time. Times are the rank's CLOCK_MONOTONIC. */
#ifndef WEFT_OBSERVE_LEDGER_H
#define WEFT_OBSERVE_LEDGER_H

#include "base/clock.h"
#include "base/status.h"

#include <netinet/in.h>
#include <stdatomic.h>

#define WEFT_LEDGER_NAME "weft-ledger"

/* Changes with this file's layout. Ledgers are never stored, so tools read only their own. */
#define WEFT_LEDGER_MARK INT64_C(0x0002726567646557)

enum { WEFT_LEDGER_CALLS = 2048, WEFT_LEDGER_KINDS = 128, WEFT_LEDGER_RAILS = 32, WEFT_NAME_BYTES = 128 };

typedef _Atomic int64_t weft_word;

static inline int64_t weft_get(const weft_word *word) {
    return atomic_load_explicit(word, memory_order_relaxed);
}

/* Release: whoever sees this value sees the words that were set before it. */
static inline void weft_set(weft_word *word, int64_t value) {
    atomic_store_explicit(word, value, memory_order_release);
}

static inline void weft_add(weft_word *word, int64_t amount) {
    atomic_store_explicit(word, (int64_t)((uint64_t)weft_get(word) + (uint64_t)amount), memory_order_relaxed);
}

/* Written and copied as words, and read as text only in a copy. */
#define WEFT_TEXT(bytes)                              \
    union {                                           \
        char text[bytes];                             \
        weft_word words[(bytes) / sizeof(weft_word)]; \
    }

#define weft_set_text(field, value) weft_set_words((field).words, WEFT_LENGTH((field).words), value)
void weft_set_words(weft_word *words, size_t count, const char *text);

/* ---- Calls ---- */

enum { WEFT_UNFINISHED = 0, WEFT_UNTIMED = -1 };

/* One call, in one cache line. Collectives and transfers are numbered apart, from 1. */
struct weft_entry {
    weft_word number; /* 0 while it is being rewritten */
    union {
        struct {
            weft_word signature, lineage, shape[2];
        };
        struct {
            weft_word peer, tag, bytes;
        };
    };
    weft_word
        kind; /* the index, below WEFT_LEDGER_KINDS; and in multiples of that, how many calls it stands for */
    weft_word began; /* 0 unless it was sampled or has waited */
    weft_word ended; /* or one of the two above */
};

/* Bucket i has the calls of up to 2^i microseconds that the one before does not, and the last has the rest.
 */
enum { WEFT_BUCKETS = 28 };

/* A ledger starts with these. */
enum { WEFT_KIND_UNPLANNED, WEFT_KIND_SEND, WEFT_KIND_RECEIVE };

/* All calls of one collective by one algorithm. */
struct weft_kind {
    WEFT_TEXT(24) collective, algorithm;   /* the second may be empty */
    weft_word calls, bytes;                /* exact, and counted as they start */
    weft_word time, buckets[WEFT_BUCKETS]; /* estimated from the timed calls */
};

/* ---- The network ---- */

/* Traffic with a peer on another node. What one end has posted and the other lacks is on its way. */
struct weft_tally {
    weft_word peer;
    weft_word posted, arrived; /* writes and notes, on the rails' present endpoints */
    weft_word bytes;           /* posted */
};

struct weft_rail_counters {
    WEFT_TEXT(40) name;
    weft_word bytes, errors, failovers; /* posted; operations that failed; paths that were given up */
};

/* ---- The rank ---- */

struct weft_ledger_head {
    weft_word mark; /* set last */
    weft_word rank, nranks, pid, opened;
    WEFT_TEXT(64) host, program, job; /* the third is the scheduler's name for it, or empty */
    WEFT_TEXT(WEFT_NAME_BYTES) name;  /* the user's, or empty */
    weft_word device;                 /* CUDA's ordinal, or WEFT_ON_HOST */
    WEFT_TEXT(48) gpu_uuid;           /* as NVML writes it, or empty */

    weft_word id; /* the same on all ranks; 0 until it has started, and set after the members and these two */
    weft_word nnodes, network_rate; /* in bytes a second */

    weft_word collectives, transfers; /* that have started */
    weft_word waiting_since;          /* 0 unless a call has made no progress for a notable time */
    weft_word awaited;                /* 1 + a peer that a long wait is for, or 0 */
    weft_word is_in_background;       /* that wait is a transfer's, for which no thread is known to block */
    weft_word looks, sleeps;          /* the first grows while it polls in vain */
    weft_word waited;                 /* in collectives: see weft_time_waited() */
    weft_word kept_waiting;           /* by how much that fell short of its neighbours' */

    struct weft_failure {
        weft_word status; /* set last */
        weft_word time;
        weft_word lost, is_silent; /* the rank whose end or silence it is, or -1 */
        WEFT_TEXT(WEFT_MESSAGE_BYTES) message;
    } failure;

    weft_word nkinds, ntallies, nrails; /* each is raised once its new item is named */
    struct weft_rail_counters rails[WEFT_LEDGER_RAILS];
};

/* During a wait, `waited` is less by the time at which that began, so that one word tells all. */
static inline int64_t weft_time_waited(const struct weft_ledger_head *head, int64_t now) {
    int64_t waited = weft_get(&head->waited);
    return waited < 0 ? waited + now : waited;
}

struct weft_member {
    struct sockaddr_in6 address; /* of its control plane; it may hold a sockaddr_in */
    int32_t pid;
    char host[64];
};

struct weft_ledger {
    struct weft_ledger_head head;
    uint64_t key[2]; /* lets a tool ask the other ranks for their reports, and nothing else */
    struct weft_kind kinds[WEFT_LEDGER_KINDS];
    _Alignas(64) struct weft_entry collectives[WEFT_LEDGER_CALLS];
    struct weft_entry transfers[WEFT_LEDGER_CALLS];
    struct weft_tally tallies[]; /* with room for each rank, and then a member for each */
};

static inline size_t weft_ledger_bytes(int nranks) {
    return sizeof(struct weft_ledger) +
           (size_t)nranks * (sizeof(struct weft_tally) + sizeof(struct weft_member));
}

static inline struct weft_member *weft_ledger_members(const struct weft_ledger *ledger, int nranks) {
    return (struct weft_member *)(ledger->tallies + nranks);
}

#endif
