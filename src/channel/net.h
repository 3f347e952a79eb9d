/* Channels through the network plugin. mesh.h and channel.h have the contracts. */
#ifndef WEFT_CHANNEL_NET_H
#define WEFT_CHANNEL_NET_H

#include "channel/extent.h"
#include "channel/letter.h"
#include "channel/message.h"

/* Collective. It sets mesh->net, which closing clears; the channels stay to be freed. */
weft_status_t weft_net_open(struct weft_mesh *mesh);
void weft_net_close(struct weft_mesh *mesh);

bool weft_net_progress(struct weft_net *net);
bool weft_net_needs_polling(const struct weft_net *net);

/* Returns what a plugin's prepare_sleep does, for all rails together, and may bring *until forward. */
int weft_net_prepare_sleep(struct weft_net *net, struct pollfd *descriptors, int capacity, int64_t *until);

/* Tells receivers of the large messages that wait for their grant, in case they expect something else. */
void weft_net_show_waiting(struct weft_net *net);

/* Takes any letter but a knock. Returns whether it may let a call go on. */
bool weft_net_read_letter(struct weft_net *net, int peer, const struct weft_letter *letter);

void weft_net_start_leaving(struct weft_net *net);
int weft_net_unconfirmed_peer(const struct weft_net *net);

weft_status_t weft_net_register(struct weft_net *net, const struct weft_buffer *buffer, uintptr_t *number);
void weft_net_deregister(struct weft_net *net, uintptr_t number);

weft_status_t weft_net_open_channel(const struct weft_channel *common, struct weft_channel **channel);
void weft_net_free_channel(struct weft_channel *channel); /* after the network is closed */

bool weft_net_await(struct weft_channel *channel, const struct weft_header *wanted, void *landing,
                    struct weft_header *found);
const void *weft_net_read(struct weft_channel *channel);
void weft_net_release(struct weft_channel *channel);

bool weft_net_has_room(struct weft_channel *channel, size_t bytes);
void *weft_net_claim(struct weft_channel *channel, size_t bytes);
bool weft_net_borrow(struct weft_channel *channel, const void *data, size_t bytes);
void weft_net_post(struct weft_channel *channel, struct weft_header header);
bool weft_net_settled(struct weft_channel *channel);

/* ---- Scattered messages ----
 *
 * A large message may go from extents of one registered buffer to extents of another, with no copy. Both
 * sides must then say so, with the same extents, which they have checked and which outlast the message. */

struct weft_scattering {
    uintptr_t buffer; /* from weft_net_register() */
    char *base;       /* in that buffer; this side's offsets count from here */
    struct weft_trail extents;
};

/* Shorter extents are better copied together. */
size_t weft_net_shortest_extent(const struct weft_net *net);

/* How many a message may have, if so many channels receive such messages at once. It may be 0. */
size_t weft_net_most_extents(const struct weft_net *net, int channels);

/* In place of a claim. */
void weft_net_borrow_scattered(struct weft_channel *channel, const struct weft_scattering *source);

/* Before the next message is first awaited. It is then only to be released. */
void weft_net_expect_scattered(struct weft_channel *channel, const struct weft_scattering *target);

#endif
