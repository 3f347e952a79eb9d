/* A call that has passed its checks, as executors take it. */
#ifndef WEFT_EXECUTOR_CALL_H
#define WEFT_EXECUTOR_CALL_H

#include "base/shape.h"

/* The blocks of one buffer, in elements. Both are NULL unless the shape is uneven. */
struct weft_extents {
    const size_t *counts, *offsets;
};

struct weft_collective_call {
    struct weft_shape shape;
    uint64_t signature; /* of the shape, and of uneven counts that all ranks know */
    const void *input;
    void *output;
    struct weft_extents input_blocks, output_blocks;
    const void *deferred_scalar; /* if NULL, a pre-multiplied sum's scalar is the next field */
    uint64_t scalar;
    struct weft_routing *routing; /* or NULL; the call's own, which its executor may change */
    size_t input_bytes;           /* in an uneven all-to-all: up to the end of its last block */
};

struct weft_transfer_call {
    bool sends;
    int peer, tag;
    void *buffer;
    size_t bytes;
    weft_envelope_t *envelope;
};

struct weft_mesh;

/* Brief work for whoever owns a host engine. It is done at once, after a fault too. */
typedef void weft_chore_fn(struct weft_mesh *mesh, void *argument);

/* One call on its way through an executor. */
struct weft_operation {
    struct weft_operation *next; /* in whichever list holds it now */
    struct weft_request *request;
    void *stream;         /* on a GPU */
    weft_chore_fn *chore; /* NULL for a call */
    bool is_collective;
    union {
        void *argument; /* of the chore */
        struct weft_collective_call collective;
        struct {
            struct weft_transfer_call transfer;
            uint64_t ticket; /* pairs a large send with its grant */
            size_t moved;
            int64_t number; /* in the ledger, or 0 */
        };
    };
};

struct weft_queue {
    struct weft_operation *first, *last;
};

static inline void weft_queue_push(struct weft_queue *queue, struct weft_operation *operation) {
    operation->next = NULL;
    *(queue->last ? &queue->last->next : &queue->first) = operation;
    queue->last = operation;
}

/* Takes the one after `before`, or the first if that is NULL. */
static inline struct weft_operation *weft_queue_take(struct weft_queue *queue,
                                                     struct weft_operation *before) {
    struct weft_operation **place = before ? &before->next : &queue->first, *operation = *place;
    *place = operation->next;
    if (queue->last == operation) queue->last = before;
    return operation;
}

static inline void weft_queue_join(struct weft_queue *queue, struct weft_queue *more) {
    if (!more->first) return;
    *(queue->last ? &queue->last->next : &queue->first) = more->first;
    queue->last = more->last;
    *more = (struct weft_queue){0};
}

#endif
