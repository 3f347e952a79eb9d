/* One channel over the network, on writes that may arrive in any order.
 *
 * A small message is written at once, behind its label, into the next cells of the receiver's eager ring.
 * A large one waits at the sender until the receiver wants it and grants a place: its user's buffer, or a
 * slot from its pool. Labels and notes bring back the count of freed cells.
 */
#include "channel/endpoint.h"

#include <stdlib.h>
#include <string.h>

struct label {
    uint64_t number, signature, bytes;
    uint64_t freed;
};

enum {
    CELL_BYTES = 1024,
    CELLS = 128,
    LONGEST_CELLS = WEFT_SMALL_BYTES / CELL_BYTES + 1,
    RING_BYTES = (CELLS + LONGEST_CELLS) * CELL_BYTES, /* a message runs past the end instead of wrapping */
    REPORT_CELLS = CELLS - 2 * LONGEST_CELLS,          /* freed but unreported, which leaves room for two */
    LARGE_MESSAGE = CELLS,                             /* in an immediate, in place of a cell */
    WAITING = 2,
};

enum note_kind { NOTE_FREED, NOTE_GRANT, NOTE_WAITING };

struct large_message {
    uint64_t number;
    struct weft_header header;
    const void *source;
    struct weft_slot *slot; /* NULL if the source is lent */
    bool shown;
};

struct connection {
    struct weft_channel common;
    struct weft_net *net;
    struct weft_remote *remote;
    char *rings; /* the one that the peer writes, and then a mirror of the peer's, to send from */
    weft_region_t region;
    bool is_open;
    struct weft_letter peer_ring;

    /* Receiving */
    uint64_t received, freed, reported;
    bool arrived[CELLS + 1];
    struct weft_note unwanted; /* the latest large message that the peer says is waiting */
    void *granted;             /* NULL unless the awaited message is large */
    struct weft_slot *granted_slot;
    weft_region_t granted_region; /* of a user's buffer */

    /* Sending */
    uint64_t sent, cells_used, cells_freed;
    int writes, nwaiting;
    struct large_message waiting[WAITING];
    struct weft_note grant;
};

static struct connection *connection_of(struct weft_channel *channel) {
    return (struct connection *)channel;
}

static size_t cells_for(size_t bytes) {
    return (sizeof(struct label) + bytes + CELL_BYTES - 1) / CELL_BYTES;
}

static void send_note(struct connection *connection, struct weft_note note) {
    note.connection = connection->peer_ring.connection;
    note.freed = connection->reported = connection->freed;
    weft_endpoint_note(&connection->common, note, note.kind == NOTE_GRANT);
}

/* ---- Opening and closing ---- */

weft_status_t weft_net_open_channel(const struct weft_channel *common, struct weft_channel **channel) {
    struct weft_net *net = common->mesh->net;
    struct connection *connection = malloc(sizeof *connection);
    if (!connection) return weft_fail_memory("a channel");
    *connection = (struct connection){*common, net, &net->remotes[common->peer],
                                      .rings = aligned_alloc(CELL_BYTES, 2 * RING_BYTES)};
    struct weft_letter letter = {.kind = WEFT_LETTER_RING, .channel = (uint16_t)common->number};
    weft_status_t status = connection->rings ? weft_endpoint_register(net, connection->rings, 2 * RING_BYTES,
                                                                      &connection->region)
                                             : weft_fail_memory("a channel");
    if (status == WEFT_OK) {
        status = weft_endpoint_add(net, &connection->common, &letter.connection);
        if (status != WEFT_OK) net->plugin.deregister_memory(net->endpoint, &connection->region);
    }
    if (status != WEFT_OK) {
        weft_net_free_channel(&connection->common);
        return status;
    }
    letter.address = connection->region.address;
    letter.key = connection->region.key;
    weft_send_letter(common->mesh, common->peer, letter);
    *channel = &connection->common;
    return WEFT_OK;
}

void weft_net_learn_ring(struct weft_channel *channel, const struct weft_letter *letter) {
    connection_of(channel)->peer_ring = *letter;
    connection_of(channel)->is_open = true;
}

void weft_net_free_channel(struct weft_channel *channel) {
    free(connection_of(channel)->rings);
    free(channel);
}

/* ---- Receiving ---- */

static struct label *next_label(const struct connection *connection) {
    return (struct label *)(connection->rings + connection->freed % CELLS * CELL_BYTES);
}

static void learn_freed(struct connection *connection, uint64_t freed) {
    if (freed > connection->cells_freed) connection->cells_freed = freed;
}

void weft_connection_written(struct weft_channel *channel, uint32_t immediate) {
    struct connection *connection = connection_of(channel);
    if (immediate > LARGE_MESSAGE) return;
    connection->arrived[immediate] = true;
    if (immediate < CELLS)
        learn_freed(connection,
                    ((struct label *)(connection->rings + (size_t)immediate * CELL_BYTES))->freed);
}

static void grant(struct connection *connection, const struct weft_header *wanted, void *landing) {
    struct weft_net *net = connection->net;
    const weft_region_t *region = &connection->granted_region;
    /* Registering costs little exactly where sending needs none. */
    if (!landing || !net->info.writes_from_any_memory ||
        weft_endpoint_register(net, landing, wanted->bytes, &connection->granted_region) != WEFT_OK) {
        connection->granted_slot = weft_endpoint_take_slot(net);
        if (!connection->granted_slot) return;
        landing = connection->granted_slot->memory;
        region = &connection->granted_slot->region;
    }
    connection->granted = landing;
    send_note(connection, (struct weft_note){.kind = NOTE_GRANT,
                                             .number = connection->received + 1,
                                             .signature = wanted->signature,
                                             .bytes = wanted->bytes,
                                             .address = region->address,
                                             .key = region->key});
}

bool weft_net_await(struct weft_channel *channel, const struct weft_header *wanted, void *landing,
                    struct weft_header *found) {
    struct connection *connection = connection_of(channel);
    const struct label *label = next_label(connection);
    /* The letter may still be on its way when the peer's first write arrives, and releasing needs it. */
    if (!connection->is_open) return false;
    if (connection->arrived[connection->freed % CELLS] && label->number == connection->received + 1) {
        *found = (struct weft_header){label->signature, label->bytes};
        return true;
    }
    if (!wanted) return false;
    *found = (struct weft_header){connection->unwanted.signature, connection->unwanted.bytes};
    if (connection->unwanted.number == connection->received + 1 && !weft_headers_match(*found, *wanted))
        return true;
    if (wanted->bytes <= WEFT_SMALL_BYTES) return false;
    if (!connection->granted) grant(connection, wanted, landing);
    *found = *wanted; /* the sender writes only if the grant matches its message */
    return connection->arrived[LARGE_MESSAGE];
}

const void *weft_net_read(struct weft_channel *channel) {
    const struct connection *connection = connection_of(channel);
    return connection->granted ? connection->granted : next_label(connection) + 1;
}

void weft_net_release(struct weft_channel *channel) {
    struct connection *connection = connection_of(channel);
    struct weft_net *net = connection->net;
    connection->received++;
    if (!connection->granted) {
        connection->arrived[connection->freed % CELLS] = false;
        connection->freed += cells_for(next_label(connection)->bytes);
        if (connection->freed - connection->reported > REPORT_CELLS)
            send_note(connection, (struct weft_note){.kind = NOTE_FREED});
        return;
    }
    if (connection->granted_slot)
        weft_endpoint_return_slot(net, connection->granted_slot);
    else
        net->plugin.deregister_memory(net->endpoint, &connection->granted_region);
    connection->granted = connection->granted_slot = NULL;
    connection->arrived[LARGE_MESSAGE] = false;
}

/* ---- Sending ---- */

static void start_write(struct connection *connection, weft_write_t write, struct weft_slot *slot) {
    write.immediate |= connection->peer_ring.connection << WEFT_IMMEDIATE_BITS;
    connection->writes++;
    weft_endpoint_write(&connection->common, write, slot);
}

void weft_connection_write_ended(struct weft_channel *channel) {
    connection_of(channel)->writes--;
}

static void send_if_granted(struct connection *connection) {
    const struct weft_note *granted = &connection->grant;
    struct large_message message = connection->waiting[0];
    if (connection->nwaiting == 0 || granted->number != message.number ||
        !weft_headers_match(message.header, (struct weft_header){granted->signature, granted->bytes}))
        return;
    memmove(connection->waiting, connection->waiting + 1, (size_t)--connection->nwaiting * sizeof message);
    start_write(connection,
                (weft_write_t){.source = message.source,
                               .region = message.slot ? &message.slot->region : NULL,
                               .bytes = message.header.bytes,
                               .address = granted->address,
                               .key = granted->key,
                               .immediate = LARGE_MESSAGE},
                message.slot);
}

void weft_connection_hear(struct weft_channel *channel, const struct weft_note *note) {
    struct connection *connection = connection_of(channel);
    learn_freed(connection, note->freed);
    if (note->kind == NOTE_WAITING && note->number > connection->unwanted.number)
        connection->unwanted = *note;
    if (note->kind != NOTE_GRANT) return;
    connection->grant = *note;
    send_if_granted(connection);
}

void weft_connection_show_waiting(struct weft_channel *channel) {
    struct connection *connection = connection_of(channel);
    struct large_message *message = connection->waiting;
    if (connection->nwaiting == 0 || message->shown) return;
    message->shown = true;
    send_note(connection, (struct weft_note){.kind = NOTE_WAITING,
                                             .number = message->number,
                                             .signature = message->header.signature,
                                             .bytes = message->header.bytes});
}

bool weft_net_has_room(struct weft_channel *channel, size_t bytes) {
    const struct connection *connection = connection_of(channel);
    if (!connection->is_open || connection->remote->leaving) return false;
    if (bytes > WEFT_SMALL_BYTES) return connection->nwaiting < WAITING;
    return connection->cells_used + cells_for(bytes) - connection->cells_freed <= CELLS;
}

static struct label *label_to_send(const struct connection *connection) {
    return (struct label *)(connection->rings + RING_BYTES + connection->cells_used % CELLS * CELL_BYTES);
}

void *weft_net_claim(struct weft_channel *channel, size_t bytes) {
    struct connection *connection = connection_of(channel);
    if (bytes <= WEFT_SMALL_BYTES) return label_to_send(connection) + 1;
    struct weft_slot *slot = weft_endpoint_take_slot(connection->net);
    if (!slot) return NULL;
    connection->waiting[connection->nwaiting] = (struct large_message){.source = slot->memory, .slot = slot};
    return slot->memory;
}

bool weft_net_borrow(struct weft_channel *channel, const void *data, size_t bytes) {
    struct connection *connection = connection_of(channel);
    if (bytes <= WEFT_SMALL_BYTES || !connection->net->info.writes_from_any_memory) return false;
    connection->waiting[connection->nwaiting] = (struct large_message){.source = data};
    return true;
}

void weft_net_post(struct weft_channel *channel, struct weft_header header) {
    struct connection *connection = connection_of(channel);
    connection->sent++;
    if (header.bytes > WEFT_SMALL_BYTES) {
        struct large_message *message = &connection->waiting[connection->nwaiting++];
        message->number = connection->sent;
        message->header = header;
        send_if_granted(connection);
        return;
    }
    struct label *label = label_to_send(connection);
    uint32_t cell = connection->cells_used % CELLS;
    *label = (struct label){connection->sent, header.signature, header.bytes,
                            connection->reported = connection->freed};
    connection->cells_used += cells_for(header.bytes);
    start_write(connection,
                (weft_write_t){.source = label,
                               .region = &connection->region,
                               .bytes = sizeof *label + header.bytes,
                               .address = connection->peer_ring.address + (uint64_t)cell * CELL_BYTES,
                               .key = connection->peer_ring.key,
                               .immediate = cell},
                NULL);
}

bool weft_net_settled(struct weft_channel *channel) {
    const struct connection *connection = connection_of(channel);
    /* A peer that has left in good order has all that it wanted, whether or not its writes' ends show. */
    return connection->nwaiting == 0 && (connection->writes == 0 || connection->remote->leaving);
}
