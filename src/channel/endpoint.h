/* This rank's endpoint, as its connections use it: operations that cannot be refused, and a pool of slots. */
#ifndef WEFT_CHANNEL_ENDPOINT_H
#define WEFT_CHANNEL_ENDPOINT_H

#include "channel/net.h"

/* An immediate is a connection's number above this many bits of the connection's own. */
enum { WEFT_IMMEDIATE_BITS = 8 };

/* A small message about a connection. */
struct weft_note {
    uint32_t connection; /* the receiver's number for it */
    uint32_t kind;
    uint64_t freed;                    /* cells of the note's sender's eager ring */
    uint64_t number, signature, bytes; /* of a large message */
    uint64_t address, key;
};

/* WEFT_SLOT_BYTES of registered memory. */
struct weft_slot {
    struct weft_slot *next_free, *next;
    char *memory;
    weft_region_t region;
};

struct weft_remote {
    uint8_t address[WEFT_TRANSPORT_ADDRESS_BYTES];
    uint64_t handle;
    bool connected;
    bool leaving; /* it takes no more messages, and failures to reach it do not matter */
    uint64_t written, arrived;
    uint64_t its_writes; /* in all, once it is leaving */
    bool to_confirm;     /* it awaits this rank's confirmation of those */
    bool unconfirmed;    /* this rank awaits its */
};

struct weft_net {
    struct weft_mesh *mesh;
    weft_transport_t plugin;
    weft_endpoint_t *endpoint;
    weft_endpoint_info_t info;
    struct weft_remote *remotes; /* by rank */
    int parting;                 /* confirmations that are outstanding, in either direction */

    struct weft_channel **connections; /* by number */
    uint32_t nconnections;

    struct operation *operations, *free_operations, *refused;
    struct weft_slot *slots, *free_slots;
    char error[WEFT_TRANSPORT_TEXT_BYTES];
};

/* Connects to the channel's peer if need be, and gives the channel a number. */
weft_status_t weft_endpoint_add(struct weft_net *net, struct weft_channel *channel, uint32_t *number);

weft_status_t weft_endpoint_register(struct weft_net *net, void *start, size_t bytes, weft_region_t *region);

/* NULL after raising a fault. Each connection holds at most one for receiving and a few for sending. */
struct weft_slot *weft_endpoint_take_slot(struct weft_net *net);
void weft_endpoint_return_slot(struct weft_net *net, struct weft_slot *slot);

/* Fills in the write's peer and context. `slot`, if any, is returned when the write ends. */
void weft_endpoint_write(struct weft_channel *channel, weft_write_t write, struct weft_slot *slot);

/* A failure to send a note that is not `needed` is ignored. */
void weft_endpoint_note(struct weft_channel *channel, struct weft_note note, bool needed);

/* ---- What the endpoint tells a connection ---- */

void weft_connection_write_ended(struct weft_channel *channel);
void weft_connection_written(struct weft_channel *channel, uint32_t immediate);
void weft_connection_hear(struct weft_channel *channel, const struct weft_note *note);
void weft_connection_show_waiting(struct weft_channel *channel);

#endif
