/* Sending large messages: a write for each grant, for as long as the receiver may want one. */
#include "channel/net/connection.h"

static struct weft_large_message *message_at(struct weft_bulk *bulk, uint64_t index) {
    return &bulk->messages[index % WEFT_LARGE_MESSAGES];
}

bool weft_bulk_has_room(const struct weft_connection *connection) {
    return connection->bulk.posted - connection->bulk.ended < WEFT_LARGE_MESSAGES;
}

static void prepare(struct weft_bulk *bulk, const void *source, struct weft_net_memory *memory) {
    *message_at(bulk, bulk->posted) = (struct weft_large_message){.source = source, .memory = memory};
}

void *weft_bulk_claim(struct weft_connection *connection) {
    struct weft_net_memory *slot = weft_pool_take_slot(connection->net);
    if (!slot) {
        weft_mesh_fail(connection->net->mesh, WEFT_OUT_OF_MEMORY);
        return NULL;
    }
    prepare(&connection->bulk, slot->buffer.start, slot);
    return slot->buffer.start;
}

bool weft_bulk_borrow(struct weft_connection *connection, const void *data, size_t bytes) {
    struct weft_net *net = connection->net;
    bool needs_region = !net->writes_from_any_memory || net->takes_gpu_memory;
    struct weft_net_memory *memory = needs_region ? weft_pool_take_in_place(net, data, bytes) : NULL;
    if (needs_region && !memory) return false;
    prepare(&connection->bulk, data, memory);
    return true;
}

void weft_net_borrow_scattered(struct weft_channel *channel, const struct weft_scattering *source) {
    struct weft_connection *connection = (struct weft_connection *)channel;
    struct weft_bulk *bulk = &connection->bulk;
    prepare(bulk, source->base, weft_pool_take_buffer(connection->net, source->buffer));
    message_at(bulk, bulk->posted)->extents = source->extents;
}

/* A write for each extent, or each part of one, that lies in the stripe. The receiver counts them alike. */
static void write_extents(struct weft_connection *connection, struct weft_large_message *message, int rail,
                          const struct weft_note *grant, weft_write_t write) {
    struct weft_trail extents = message->extents;
    weft_trail_skip(&extents, grant->offset);
    for (uint64_t left = grant->length; left > 0; left -= write.bytes) {
        struct weft_extent extent = weft_trail_take(&extents, left);
        write.source = message->source + extent.from;
        write.address = grant->address + extent.to;
        write.bytes = extent.bytes;
        weft_connection_write(connection, rail, write, &message->unended);
    }
}

static void write_stripe(struct weft_connection *connection, struct weft_large_message *message, int rail,
                         const struct weft_note *grant) {
    if (!weft_headers_match(message->header, (struct weft_header){grant->signature, grant->bytes})) return;
    const weft_region_t *region = NULL;
    if (message->memory && !(region = weft_pool_region(connection->net, message->memory, rail))) {
        weft_rail_balks(connection->net, connection->remote, rail);
        return;
    }
    connection->remote->sent += !message->started;
    message->started = true;
    weft_write_t write = {.source = message->source + grant->offset,
                          .region = region,
                          .bytes = grant->length,
                          .address = grant->address,
                          .key = grant->key,
                          .immediate = WEFT_CELLS + grant->stripe};
    if (message->extents.next)
        write_extents(connection, message, rail, grant, write);
    else
        weft_connection_write(connection, rail, write, &message->unended);
}

void weft_bulk_post(struct weft_connection *connection, struct weft_header header) {
    struct weft_bulk *bulk = &connection->bulk;
    struct weft_large_message *message = message_at(bulk, bulk->posted++);
    message->number = connection->sent;
    message->header = header;
    for (struct weft_early_grant *early = bulk->early; early < bulk->early + WEFT_STRIPES; early++)
        if (early->note.number == message->number)
            write_stripe(connection, message, early->rail, &early->note);
}

/* A grant is used only for a message of its own length, which is thus the bound of its stripe. */
static bool is_sound(const struct weft_connection *connection, const struct weft_note *grant) {
    uint64_t end = (uint64_t)grant->offset + grant->length;
    if (grant->stripe >= WEFT_STRIPES)
        return weft_connection_reject(connection, "a grant's stripe", grant->stripe);
    if (grant->number > connection->sent + 1)
        return weft_connection_reject(connection, "a grant's number", grant->number);
    return (grant->length > 0 && end <= grant->bytes) ||
           weft_connection_reject(connection, "a grant's end", end);
}

void weft_bulk_hear_grant(struct weft_connection *connection, int rail, const struct weft_note *grant) {
    struct weft_bulk *bulk = &connection->bulk;
    if (!is_sound(connection, grant) || grant->number <= bulk->peer_landed) return;
    /* One from a rail that the peer has fenced may come after the one that replaces it. */
    struct weft_early_grant *early = &bulk->early[grant->stripe];
    if (grant->serial < early->note.serial) return;
    *early = (struct weft_early_grant){*grant, rail};
    for (uint64_t i = bulk->ended; i < bulk->posted; i++)
        if (message_at(bulk, i)->number == grant->number)
            write_stripe(connection, message_at(bulk, i), rail, grant);
}

static bool has_ended(const struct weft_connection *connection, const struct weft_large_message *message) {
    bool may_be_granted_again = weft_net_fails_over(connection->net) && !connection->remote->leaving;
    return message->unended == 0 &&
           (may_be_granted_again ? message->number <= connection->bulk.peer_landed : message->started);
}

void weft_bulk_retire(struct weft_connection *connection) {
    struct weft_bulk *bulk = &connection->bulk;
    while (bulk->ended < bulk->posted && has_ended(connection, message_at(bulk, bulk->ended)))
        weft_pool_give_back(connection->net, message_at(bulk, bulk->ended++)->memory);
}

bool weft_bulk_settled(const struct weft_connection *connection) {
    const struct weft_bulk *bulk = &connection->bulk;
    return bulk->ended == bulk->posted ||
           (connection->remote->leaving && bulk->messages[(bulk->posted - 1) % WEFT_LARGE_MESSAGES].started);
}

void weft_bulk_show_waiting(struct weft_connection *connection, bool again) {
    struct weft_bulk *bulk = &connection->bulk;
    uint64_t first = bulk->ended;
    while (first < bulk->posted && message_at(bulk, first)->started) first++;
    struct weft_large_message *message = message_at(bulk, first);
    if (first == bulk->posted || message->shown != again) return;
    message->shown = true;
    weft_connection_note(connection, -1,
                         (struct weft_note){.kind = WEFT_NOTE_WAITING,
                                            .number = message->number,
                                            .signature = message->header.signature,
                                            .bytes = message->header.bytes});
}

void weft_bulk_fence(struct weft_connection *connection, int rail) {
    struct weft_bulk *bulk = &connection->bulk;
    for (struct weft_early_grant *early = bulk->early; early < bulk->early + WEFT_STRIPES; early++)
        if (early->rail == rail) early->note.number = 0;
}
