/* One rank's part in a collective call: its buffers, the call itself, and the check of every byte. */
#ifndef TESTS_API_TRIAL_H
#define TESTS_API_TRIAL_H

#include "api/buffer.h"
#include "api/call.h"

/* The input or the output. Counts and offsets are in elements. */
struct side {
    struct buffer buffer; /* closed if this side lies within the other, or is passed as NULL */
    unsigned char *data, *expected, *mirror;
    bool used;
    int blocks;
    size_t counts[MAX_RANKS], offsets[MAX_RANKS], extent;
};

struct trial {
    struct call call;
    weft_comm_t comm;
    int rank, nranks; /* in comm */
    struct side input, output;
    uint64_t scalar, *deferred_scalar; /* the latter is the mirror of the former */
};

/* Buffers come from `pool` if it is not NULL. */
void trial_prepare(struct trial *trial, weft_comm_t comm, struct call call, struct pool *pool);
weft_status_t trial_issue(struct trial *trial);

/* Checks that the output is right and that nothing else has changed, then discards the trial. */
void trial_finish(struct trial *trial);

/* Checks only the guard bytes, and overwrites and frees the buffers. */
void trial_discard(struct trial *trial);

/* Prepares, issues and finishes. */
void check_call(weft_comm_t comm, struct call call);

/* The same for a call that may fail: only a success is held to the oracle. */
weft_status_t try_call(weft_comm_t comm, struct call call);

/* Checks random_call() of each collective. */
void check_collectives(weft_comm_t comm, size_t bytes, uint64_t seed);

/* An out-of-place sum of int32. */
struct call plain_call(enum collective collective, size_t count, uint64_t seed);

#endif
