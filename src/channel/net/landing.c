/* Receiving a large message. The receiver cuts it into stripes and chooses their rails, so after a fence it
 * has only to grant the missing ones again. */
#include "channel/net/connection.h"

enum { LEAST_STRIPE_BYTES = 64 << 10, STRIPE_ALIGNMENT = 128 };

static int count_stripes(const struct weft_connection *connection, size_t bytes) {
    int rails = weft_remote_count_up(connection->net, connection->remote),
        fit = (int)(bytes / LEAST_STRIPE_BYTES);
    int count = rails < fit ? rails : fit;
    return count < 1 ? 1 : count < WEFT_STRIPES ? count : WEFT_STRIPES;
}

static uint32_t start_of(const struct weft_landing *landing, int stripe) {
    size_t start = landing->header.bytes * (size_t)stripe / (size_t)landing->nstripes;
    return (uint32_t)(stripe == landing->nstripes ? start : start / STRIPE_ALIGNMENT * STRIPE_ALIGNMENT);
}

static void grant_stripe(struct weft_connection *connection, int stripe, int rail) {
    struct weft_landing *landing = &connection->bulk.landing;
    const weft_region_t *region = weft_pool_region(connection->net, landing->memory, rail);
    if (!region) {
        weft_rail_balks(connection->net, connection->remote, rail);
        return;
    }
    uint32_t offset = start_of(landing, stripe);
    landing->stripes[stripe] = (struct weft_stripe){WEFT_GRANTED, rail};
    weft_connection_note(
        connection, rail,
        (struct weft_note){.kind = WEFT_NOTE_GRANT,
                           .stripe = (uint32_t)stripe,
                           .number = connection->received + 1,
                           .signature = landing->header.signature,
                           .bytes = landing->header.bytes,
                           .serial = ++connection->bulk.grants,
                           .offset = offset,
                           .length = start_of(landing, stripe + 1) - offset,
                           .address = weft_address_in(landing->memory, region, landing->start + offset),
                           .key = region->key});
}

void weft_landing_grant(struct weft_connection *connection) {
    struct weft_net *net = connection->net;
    const struct weft_landing *landing = &connection->bulk.landing;
    for (int stripe = 0; stripe < landing->nstripes; stripe++) {
        if (landing->stripes[stripe].state != WEFT_UNGRANTED) continue;
        int rail = weft_remote_next_rail(net, connection->remote, &net->next_for_stripe);
        if (rail >= 0) grant_stripe(connection, stripe, rail);
    }
}

bool weft_landing_await(struct weft_connection *connection, struct weft_header wanted, void *place) {
    struct weft_net *net = connection->net;
    struct weft_landing *landing = &connection->bulk.landing;
    if (landing->start) return landing->missing == 0;
    struct weft_net_memory *in_place = place ? weft_pool_take_in_place(net, place, wanted.bytes) : NULL,
                           *memory = in_place ? in_place : weft_pool_take_slot(net);
    if (!memory) {
        weft_mesh_fail(net->mesh, WEFT_OUT_OF_MEMORY);
        return false;
    }
    int nstripes = count_stripes(connection, wanted.bytes);
    *landing = (struct weft_landing){in_place ? place : memory->buffer.start, memory, wanted, nstripes,
                                     .missing = nstripes};
    weft_landing_grant(connection);
    return false;
}

void weft_landing_flushed(struct weft_connection *connection, uint32_t stripe) {
    struct weft_landing *landing = &connection->bulk.landing;
    landing->stripes[stripe].state = WEFT_LANDED;
    if (--landing->missing > 0) return;
    connection->bulk.landed = connection->received + 1;
    /* This rank may not poll again, and that rail has just shown that it needs no handshake. */
    if (weft_net_fails_over(connection->net))
        weft_connection_note(connection, landing->stripes[stripe].rail,
                             (struct weft_note){.kind = WEFT_NOTE_CREDIT});
    weft_parting_count_message(connection->net, connection->remote);
}

/* A read by the NIC that wrote comes after its writes, all the way to the GPU. */
static void flush(struct weft_connection *connection, int rail, uint32_t stripe) {
    const struct weft_landing *landing = &connection->bulk.landing;
    const weft_region_t *region = &landing->memory->rails[rail].region;
    struct weft_net_operation *operation = weft_operation_new(connection->net, connection->remote, rail);
    if (!operation) return;
    operation->kind = WEFT_FLUSH;
    operation->connection = connection;
    operation->write = (weft_write_t){
        .region = region,
        .address = weft_address_in(landing->memory, region, landing->start + start_of(landing, (int)stripe)),
        .immediate = stripe};
    weft_operation_start(connection->net, operation);
}

void weft_landing_written(struct weft_connection *connection, int rail, uint32_t stripe) {
    struct weft_landing *landing = &connection->bulk.landing;
    if (stripe >= (uint32_t)landing->nstripes || landing->stripes[stripe].state != WEFT_GRANTED ||
        landing->stripes[stripe].rail != rail) {
        weft_connection_reject(connection, "a write's stripe", stripe);
        return;
    }
    landing->stripes[stripe].state = WEFT_FLUSHING;
    landing->memory->buffer.needs_flush ? flush(connection, rail, stripe)
                                        : weft_landing_flushed(connection, stripe);
}

void weft_landing_fence(struct weft_connection *connection, int rail) {
    struct weft_landing *landing = &connection->bulk.landing;
    for (struct weft_stripe *each = landing->stripes; each < landing->stripes + landing->nstripes; each++)
        if (each->state != WEFT_LANDED && each->rail == rail) each->state = WEFT_UNGRANTED;
}

void weft_landing_release(struct weft_connection *connection) {
    struct weft_landing *landing = &connection->bulk.landing;
    weft_pool_give_back(connection->net, landing->memory);
    landing->start = NULL;
    landing->nstripes = 0;
}
