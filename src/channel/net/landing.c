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

static bool is_scattered(const struct weft_landing *landing) {
    return landing->scattering.base != NULL;
}

/* What a grant names. The sender adds the offsets of a scattered message's extents itself. */
static const char *place_of(const struct weft_landing *landing, int stripe) {
    return landing->start + (is_scattered(landing) ? 0 : start_of(landing, stripe));
}

static size_t count_writes(const struct weft_landing *landing, uint32_t offset, uint32_t length) {
    struct weft_trail extents = landing->scattering.extents;
    if (!is_scattered(landing)) return 1;
    weft_trail_skip(&extents, offset);
    return weft_trail_skip(&extents, length);
}

static void grant_stripe(struct weft_connection *connection, int stripe, int rail) {
    struct weft_landing *landing = &connection->bulk.landing;
    const weft_region_t *region = weft_pool_region(connection->net, landing->memory, rail);
    if (!region) {
        weft_rail_balks(connection->net, connection->remote, rail);
        return;
    }
    uint32_t offset = start_of(landing, stripe), length = start_of(landing, stripe + 1) - offset;
    landing->stripes[stripe] =
        (struct weft_stripe){WEFT_GRANTED, rail, count_writes(landing, offset, length)};
    weft_connection_note(
        connection, rail,
        (struct weft_note){.kind = WEFT_NOTE_GRANT,
                           .stripe = (uint32_t)stripe,
                           .number = connection->received + 1,
                           .signature = landing->header.signature,
                           .bytes = landing->header.bytes,
                           .serial = ++connection->bulk.grants,
                           .offset = offset,
                           .length = length,
                           .address = weft_address_in(landing->memory, region, place_of(landing, stripe)),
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
    struct weft_net_memory *in_place = NULL;
    if (is_scattered(landing)) {
        place = landing->scattering.base;
        in_place = weft_pool_take_buffer(net, landing->scattering.buffer);
    } else if (place) {
        in_place = weft_pool_take_in_place(net, place, wanted.bytes);
    }
    struct weft_net_memory *memory = in_place ? in_place : weft_pool_take_slot(net);
    if (!memory) {
        weft_mesh_fail(net->mesh, WEFT_OUT_OF_MEMORY);
        return false;
    }
    int nstripes = count_stripes(connection, wanted.bytes);
    *landing = (struct weft_landing){
        in_place ? place : memory->buffer.start, memory, wanted, nstripes, .missing = nstripes,
        .scattering = landing->scattering};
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
    operation->write =
        (weft_write_t){.region = region,
                       .address = weft_address_in(landing->memory, region, place_of(landing, (int)stripe)),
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
    if (--landing->stripes[stripe].writes > 0) return;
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
    landing->scattering = (struct weft_scattering){0};
}

void weft_net_expect_scattered(struct weft_channel *channel, const struct weft_scattering *target) {
    ((struct weft_connection *)channel)->bulk.landing.scattering = *target;
}

/* Each is an arrival in the completion queue. */
size_t weft_net_most_extents(const struct weft_net *net, int channels) {
    enum { MOST = 256 };
    size_t room = (net->most_arrivals - net->arrivals_promised) / (size_t)channels;
    return net->most_arrivals == 0 || room > MOST ? MOST : room;
}

/* A write costs a NIC next to nothing, and a provider in software a system call on each side. */
size_t weft_net_shortest_extent(const struct weft_net *net) {
    return net->writes_from_any_memory ? 256 << 10 : 2 << 10;
}
