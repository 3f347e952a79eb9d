/* Channels through the network plugin. mesh.h and channel.h have the contracts. */
#ifndef WEFT_CHANNEL_NET_H
#define WEFT_CHANNEL_NET_H

#include "channel/letter.h"
#include "channel/message.h"

#include <weft/transport.h>

/* Collective. It sets mesh->net, which closing clears; the channels stay to be freed. */
weft_status_t weft_net_open(struct weft_mesh *mesh);
void weft_net_close(struct weft_mesh *mesh);

bool weft_net_progress(struct weft_net *net);

/* Returns what the plugin's prepare_sleep does. */
int weft_net_prepare_sleep(struct weft_net *net, struct pollfd *descriptors, int capacity);

/* Tells receivers of the large messages that wait for their grant, in case they expect something else. */
void weft_net_show_waiting(struct weft_net *net);

void weft_net_start_leaving(struct weft_net *net);
void weft_net_hear_parting(struct weft_net *net, int peer, const struct weft_letter *letter);
int weft_net_unconfirmed_peer(const struct weft_net *net);

weft_status_t weft_net_open_channel(const struct weft_channel *common, struct weft_channel **channel);
void weft_net_learn_ring(struct weft_channel *channel, const struct weft_letter *letter);
void weft_net_free_channel(struct weft_channel *channel); /* after the endpoint is closed */

bool weft_net_await(struct weft_channel *channel, const struct weft_header *wanted, void *landing,
                    struct weft_header *found);
const void *weft_net_read(struct weft_channel *channel);
void weft_net_release(struct weft_channel *channel);

bool weft_net_has_room(struct weft_channel *channel, size_t bytes);
void *weft_net_claim(struct weft_channel *channel, size_t bytes);
bool weft_net_borrow(struct weft_channel *channel, const void *data, size_t bytes);
void weft_net_post(struct weft_channel *channel, struct weft_header header);
bool weft_net_settled(struct weft_channel *channel);

#endif
