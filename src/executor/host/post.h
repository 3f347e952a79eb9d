/* Sends and receives. The receiver matches them.
 *
 * A small send travels at once on the word channel, and waits at the receiver within a budget. Any other is
 * announced there, and streams on its own channel once a receive has granted it.
 */
#ifndef WEFT_EXECUTOR_HOST_POST_H
#define WEFT_EXECUTOR_HOST_POST_H

#include "channel/channel.h"
#include "executor/call.h"

/* Zeroed but for the first two, it is ready. */
struct weft_post {
    struct weft_mesh *mesh;
    struct weft_queue *finished;

    size_t open; /* operations */
    struct weft_queue unmatched;
    struct notice *first_notice, *last_notice; /* of messages that no receive has matched */
    struct correspondent **by_peer, *correspondents;
    const struct weft_channel *newest_channel; /* of the mesh's correspondents, that has one here */
    uint64_t tickets;
};

/* Failures go to the mesh. */
void weft_post_add(struct weft_post *post, struct weft_operation *operation);
bool weft_post_advance(struct weft_post *post);

/* Calls `visit` for each open operation. */
void weft_post_visit(const struct weft_post *post,
                     void (*visit)(void *context, const struct weft_operation *operation), void *context);

/* Moves every open operation to the finished ones. Only freeing may follow. */
void weft_post_abandon(struct weft_post *post);
void weft_post_free(struct weft_post *post);

#endif
