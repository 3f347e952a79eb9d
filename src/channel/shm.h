/* Channels through shared memory. channel.h has the contracts. */
#ifndef WEFT_CHANNEL_SHM_H
#define WEFT_CHANNEL_SHM_H

#include "channel/message.h"
#include "channel/node.h"

weft_status_t weft_shm_open_channel(const struct weft_channel *common, struct weft_channel **channel);
void weft_shm_free_channel(struct weft_channel *channel);

bool weft_shm_await(struct weft_channel *channel, struct weft_header *found);
const void *weft_shm_read(struct weft_channel *channel, void *landing);

/* Awaits and reads at once. It gives NULL for anything but the wanted message, and for a loan. */
const void *weft_shm_peek(struct weft_channel *channel, struct weft_header wanted);

bool weft_shm_intact(struct weft_channel *channel);
void weft_shm_release(struct weft_channel *channel);

bool weft_shm_has_room(struct weft_channel *channel, size_t bytes);
void *weft_shm_claim(struct weft_channel *channel, size_t bytes, bool may_overwrite);
bool weft_shm_borrow(struct weft_channel *channel, const void *data, size_t bytes, enum weft_loan_kind kind);
void weft_shm_post(struct weft_channel *channel, struct weft_header header);
bool weft_shm_settled(struct weft_channel *channel);

#endif
