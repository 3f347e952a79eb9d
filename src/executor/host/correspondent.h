/* Sends and receives with one peer. Private to the post. */
#ifndef WEFT_EXECUTOR_HOST_CORRESPONDENT_H
#define WEFT_EXECUTOR_HOST_CORRESPONDENT_H

#include "executor/host/post.h"

enum {
    WEFT_EAGER_BYTES = 16 << 10,
    WEFT_EAGER_BUDGET = 256 << 10, /* of one sender's unmatched messages */
    WEFT_EAGER_OVERHEAD = 64,
};

/* A word's signature holds its kind, and then the tag. */
enum word { WORD_MESSAGE, WORD_ANNOUNCE, WORD_GRANT, WORD_BUDGET };

enum { TAG_BITS = 32 };

/* The body of every word but a message. */
struct terms {
    uint64_t bytes, ticket;
};

/* A message as its receiver first hears of it. */
struct notice {
    struct notice *next;
    int peer, tag;
    size_t bytes;
    uint64_t ticket; /* 0 if the data came with it */
    char data[];
};

/* Each operation passes through some of these, in this order. */
enum { UNSENT, ANNOUNCED, SENDING, SETTLING, UNGRANTED, RECEIVING, STAGES };

/* A rank is its own correspondent too, without channels. */
struct correspondent {
    struct correspondent *next;
    int peer;
    struct weft_channel *words, *stream;
    struct weft_queue stages[STAGES];
    size_t budget_used; /* by this rank's sends */
    size_t budget_owed; /* for the peer's messages that have been matched */
    size_t budget_lent; /* to the peer's messages, matched or not */
};

static inline void weft_post_finish(struct weft_post *post, struct weft_operation *operation) {
    post->open--;
    if (operation->number) weft_end_transfer(post->mesh->options.recorder, operation->number);
    weft_queue_push(post->finished, operation);
}

/* Matches a message, or keeps a notice of it. `data` is read if there is no ticket. */
void weft_post_hear(struct weft_post *post, const struct notice *notice, const void *data);

bool weft_correspondent_advance(struct weft_post *post, struct correspondent *correspondent);

/* Tells the peer of its messages that have been matched, if they are enough and there is room. */
void weft_correspondent_return_budget(struct correspondent *correspondent);

#endif
