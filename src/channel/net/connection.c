/* A connection's opening, its notes, and the calls of a channel, which go to the part for their size. */
#include "channel/net/connection.h"

#include <stdlib.h>

static struct weft_connection *connection_of(struct weft_channel *channel) {
    return (struct weft_connection *)channel;
}

/* A caller that is kept waiting has the paths to its peer watched. */
static bool unless_awaited(const struct weft_connection *connection, bool ready) {
    if (!ready) connection->remote->awaited = true;
    return ready;
}

bool weft_connection_reject(const struct weft_connection *connection, const char *what, uint64_t value) {
    weft_mesh_reject(connection->common.mesh, connection->common.peer, what, value);
    return false;
}

/* ---- Opening and closing ---- */

static weft_status_t enter(struct weft_net *net, struct weft_connection *connection) {
    struct weft_connection **connections =
        realloc(net->connections, (net->nconnections + 1) * sizeof(void *));
    if (!connections) return weft_fail_memory("a channel");
    net->connections = connections;
    connection->next_rail = connection->number = net->nconnections++;
    connection->next = connection->remote->connections;
    connections[connection->number] = connection->remote->connections = connection;
    return WEFT_OK;
}

weft_status_t weft_net_open_channel(const struct weft_channel *common, struct weft_channel **channel) {
    struct weft_net *net = common->mesh->net;
    struct weft_remote *remote = weft_remote_of(net, common->peer);
    struct weft_connection *connection =
        remote ? calloc(1, sizeof *connection + (size_t)net->nrails * sizeof *connection->peer_rings) : NULL;
    if (!connection) return weft_fail_memory("a channel");
    connection->common = *common;
    connection->net = net;
    connection->remote = remote;
    weft_status_t status = weft_rings_open(connection);
    if (status == WEFT_OK) status = enter(net, connection);
    if (status != WEFT_OK) return free(connection), status;
    for (int rail = 0; rail < net->nrails; rail++)
        if (remote->paths[rail].now.connected) weft_connection_offer_ring(connection, rail);
    *channel = &connection->common;
    return WEFT_OK;
}

void weft_net_free_channel(struct weft_channel *channel) {
    free(channel);
}

void weft_connection_offer_ring(struct weft_connection *connection, int rail) {
    struct weft_net *net = connection->net;
    const weft_region_t *region = weft_pool_region(net, connection->rings.memory, rail);
    if (!region) {
        weft_rail_balks(net, connection->remote, rail);
        return;
    }
    weft_send_letter(net->mesh, connection->common.peer,
                     (struct weft_letter){WEFT_LETTER_RING, (uint16_t)connection->common.number,
                                          (uint16_t)rail, .epoch = net->rails[rail].epoch,
                                          .ring = {region->address, region->key, connection->number,
                                                   connection->rings.least_cells}});
}

/* The places of messages in the mirror follow from the least cells, so those cannot change. */
static bool is_sound_ring(const struct weft_connection *connection, const struct weft_letter *letter) {
    uint32_t least = letter->ring.least_cells;
    if (least < 1 || least > WEFT_WIDEST_LEAST_CELLS ||
        (connection->is_open && least != connection->rings.peer_least_cells))
        return weft_connection_reject(connection, "a ring's grain", least);
    return letter->ring.connection <= UINT32_MAX >> WEFT_IMMEDIATE_BITS ||
           weft_connection_reject(connection, "a ring's number", letter->ring.connection);
}

void weft_connection_learn_ring(struct weft_connection *connection, const struct weft_letter *letter) {
    if (!is_sound_ring(connection, letter)) return;
    connection->is_open = true;
    connection->peer_number = letter->ring.connection;
    connection->rings.peer_least_cells = letter->ring.least_cells;
    connection->peer_rings[letter->rail] =
        (struct weft_peer_ring){weft_pool_is_on_rail(connection->net, connection->rings.memory, letter->rail),
                                letter->ring.address, letter->ring.key};
    weft_rings_send_unsent(connection);
}

/* ---- Traffic ---- */

void weft_connection_note(struct weft_connection *connection, int rail, struct weft_note note) {
    struct weft_net *net = connection->net;
    if (rail < 0) rail = weft_remote_next_rail(net, connection->remote, &net->next_for_note);
    if (rail < 0 || !connection->is_open || connection->remote->leaving) return;
    struct weft_net_operation *operation = weft_operation_new(net, connection->remote, rail);
    if (!operation) return;
    note.job = net->job;
    note.sender = (uint32_t)weft_net_rank(net);
    note.connection = connection->peer_number;
    note.epoch = net->rails[rail].epoch;
    note.freed = connection->rings.reported = connection->rings.freed;
    note.landed = connection->bulk.landed;
    operation->kind = WEFT_NOTE;
    operation->note = note;
    weft_operation_start(net, operation);
}

void weft_connection_write(struct weft_connection *connection, int rail, weft_write_t write, int *unended) {
    if (connection->remote->leaving) return;
    struct weft_net_operation *operation = weft_operation_new(connection->net, connection->remote, rail);
    if (!operation) return;
    write.immediate |= connection->peer_number << WEFT_IMMEDIATE_BITS;
    operation->kind = WEFT_WRITE;
    operation->connection = connection;
    operation->unended = unended;
    operation->write = write;
    weft_operation_start(connection->net, operation);
}

bool weft_connection_hear(struct weft_connection *connection, int rail, const struct weft_note *note) {
    struct weft_bulk *bulk = &connection->bulk;
    if (note->landed > connection->sent)
        return weft_connection_reject(connection, "the count of landed messages", note->landed);
    bool is_news = note->freed > connection->rings.peer_freed || note->landed > bulk->peer_landed;
    weft_rings_learn_freed(connection, note->freed);
    if (note->landed > bulk->peer_landed) {
        bulk->peer_landed = note->landed;
        connection->remote->strikes = 0;
        weft_bulk_retire(connection);
    }
    if (note->kind == WEFT_NOTE_WAITING && note->number > bulk->unwanted.number) bulk->unwanted = *note;
    if (note->kind == WEFT_NOTE_GRANT) weft_bulk_hear_grant(connection, rail, note);
    return is_news || (note->kind == WEFT_NOTE_GRANT && note->number <= connection->sent);
}

/* ---- Failing over ---- */

void weft_connection_fence(struct weft_connection *connection, int rail) {
    connection->peer_rings[rail].is_usable = false;
    weft_bulk_fence(connection, rail);
    weft_landing_fence(connection, rail);
    weft_rings_report(connection, rail);
}

void weft_connection_repair(struct weft_connection *connection) {
    if (connection->received > 0 || connection->bulk.landed > 0)
        weft_connection_note(connection, -1, (struct weft_note){.kind = WEFT_NOTE_CREDIT});
    weft_landing_grant(connection);
    weft_rings_send_unsent(connection);
    weft_bulk_show_waiting(connection, true);
}

/* ---- Receiving ---- */

static bool has_come(struct weft_connection *connection, const struct weft_header *wanted, void *landing,
                     struct weft_header *found) {
    /* The letter may still be on its way when the peer's first write arrives, and releasing needs it. */
    if (!connection->is_open) return false;
    if (weft_rings_peek(connection, found)) return true;
    if (!wanted) return false;
    const struct weft_note *unwanted = &connection->bulk.unwanted;
    *found = (struct weft_header){unwanted->signature, unwanted->bytes};
    if (unwanted->number == connection->received + 1 && !weft_headers_match(*found, *wanted)) return true;
    *found = *wanted; /* the sender writes only if the grant matches its message */
    return wanted->bytes > WEFT_SMALL_BYTES && weft_landing_await(connection, *wanted, landing);
}

bool weft_net_await(struct weft_channel *channel, const struct weft_header *wanted, void *landing,
                    struct weft_header *found) {
    return unless_awaited(connection_of(channel), has_come(connection_of(channel), wanted, landing, found));
}

const void *weft_net_read(struct weft_channel *channel) {
    const struct weft_connection *connection = connection_of(channel);
    const void *large = connection->bulk.landing.start;
    return large ? large : weft_rings_read(connection);
}

void weft_net_release(struct weft_channel *channel) {
    struct weft_connection *connection = connection_of(channel);
    connection->received++;
    connection->bulk.landing.start ? weft_landing_release(connection) : weft_rings_release(connection);
}

/* ---- Sending ---- */

bool weft_net_has_room(struct weft_channel *channel, size_t bytes) {
    const struct weft_connection *connection = connection_of(channel);
    return unless_awaited(connection,
                          connection->is_open && !connection->remote->leaving &&
                              (bytes > WEFT_SMALL_BYTES ? weft_bulk_has_room(connection)
                                                        : weft_rings_have_room(connection, bytes)));
}

void *weft_net_claim(struct weft_channel *channel, size_t bytes) {
    struct weft_connection *connection = connection_of(channel);
    return bytes > WEFT_SMALL_BYTES ? weft_bulk_claim(connection) : weft_rings_claim(connection);
}

bool weft_net_borrow(struct weft_channel *channel, const void *data, size_t bytes) {
    return bytes > WEFT_SMALL_BYTES && weft_bulk_borrow(connection_of(channel), data, bytes);
}

void weft_net_post(struct weft_channel *channel, struct weft_header header) {
    struct weft_connection *connection = connection_of(channel);
    connection->sent++;
    atomic_fetch_add_explicit(&channel->mesh->network_bytes, header.bytes, memory_order_relaxed);
    header.bytes > WEFT_SMALL_BYTES ? weft_bulk_post(connection, header)
                                    : weft_rings_post(connection, header);
}

bool weft_net_settled(struct weft_channel *channel) {
    const struct weft_connection *connection = connection_of(channel);
    const struct weft_rings *rings = &connection->rings;
    /* A peer that has left in good order has all that it wanted, whether or not its writes' ends show. */
    return unless_awaited(connection, weft_bulk_settled(connection) && (rings->unended + rings->unsent == 0 ||
                                                                        connection->remote->leaving));
}

void weft_net_show_waiting(struct weft_net *net) {
    for (uint32_t i = 0; i < net->nconnections; i++) weft_bulk_show_waiting(net->connections[i], false);
}
