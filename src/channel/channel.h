/* A channel: messages of up to WEFT_SLOT_BYTES between two ranks, in order in each direction.
 *
 * Nothing here waits. To receive: await, read, check that it is intact, release. To send: see that there is
 * room, and then claim, fill and post, or lend. There is always room for two unreleased messages.
 * Where a function fails it has raised a fault or a suspicion, and the caller has only to stop.
 */
#ifndef WEFT_CHANNEL_CHANNEL_H
#define WEFT_CHANNEL_CHANNEL_H

#include "channel/net.h"
#include "channel/shm.h"

/* Whether the next message has come, or at least is known not to be the `wanted` one; *found describes it.
 * `wanted` may be NULL on a channel of messages up to WEFT_SMALL_BYTES. A `landing` that is not NULL is
 * where the caller will copy the message: the channel may put it there itself, from now on. */
static inline bool weft_channel_await(struct weft_channel *channel, const struct weft_header *wanted,
                                      void *landing, struct weft_header *found) {
    return channel->is_network ? weft_net_await(channel, wanted, landing, found)
                               : weft_shm_await(channel, found);
}

/* The awaited message's bytes, which may be at `landing`, or NULL on failure. */
static inline const void *weft_channel_read(struct weft_channel *channel, void *landing) {
    return channel->is_network ? weft_net_read(channel) : weft_shm_read(channel, landing);
}

/* After reading: false if the bytes were lent by a peer that has since failed and taken them back. */
static inline bool weft_channel_intact(struct weft_channel *channel) {
    return channel->is_network || weft_shm_intact(channel);
}

static inline void weft_channel_release(struct weft_channel *channel) {
    channel->is_network ? weft_net_release(channel) : weft_shm_release(channel);
}

static inline bool weft_channel_has_room(struct weft_channel *channel, size_t bytes) {
    return channel->is_network ? weft_net_has_room(channel, bytes) : weft_shm_has_room(channel, bytes);
}

/* Where to put the next message, or NULL on failure. With `may_overwrite`, that may be exactly the bytes that
 * are being read from this channel, which are then already in this CPU's cache. */
static inline void *weft_channel_claim(struct weft_channel *channel, size_t bytes, bool may_overwrite) {
    return channel->is_network ? weft_net_claim(channel, bytes)
                               : weft_shm_claim(channel, bytes, may_overwrite);
}

/* In place of a claim: whether the channel will take the next message from `data`, which must then stay
 * unchanged from the post until the peer has received it.  */
static inline bool weft_channel_borrow(struct weft_channel *channel, const void *data, size_t bytes,
                                       enum weft_loan_kind kind) {
    return channel->is_network ? weft_net_borrow(channel, data, bytes)
                               : weft_shm_borrow(channel, data, bytes, kind);
}

static inline void weft_channel_post(struct weft_channel *channel, struct weft_header header) {
    channel->is_network ? weft_net_post(channel, header) : weft_shm_post(channel, header);
}

/* Whether what was posted needs neither the caller's memory nor its attention any more. */
static inline bool weft_channel_settled(struct weft_channel *channel) {
    return channel->is_network ? weft_net_settled(channel) : weft_shm_settled(channel);
}

#endif
