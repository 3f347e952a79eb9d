/* A packet at the NIC that it was sent to. The endpoint or the key may go between any two of its steps. */
#include "engine.h"

struct packet *held_writes;

static struct strict_counters *counters_of(const struct packet *packet) {
    return &nics[packet->header.to.nic].counters;
}

static void answer(struct packet *packet, int prov_errno) {
    if (packet->was_held) ++*(prov_errno ? &counters_of(packet)->refused : &counters_of(packet)->landed_late);
    engine_transmit(reply_to(&packet->header, prov_errno, 0));
    packet_free(packet);
}

/* These two dispose of the packet if they return NULL. */
static struct endpoint *reach_endpoint(struct packet *packet) {
    if (!packet->was_held && engine_loses(packet->header.to.nic, packet)) return NULL;
    struct endpoint *endpoint = endpoint_at(&packet->header.to);
    if (!endpoint) answer(packet, EFA_NO_SUCH_ENDPOINT);
    return endpoint;
}

static struct region *reach_region(struct packet *packet, uint64_t access) {
    const struct endpoint *endpoint = reach_endpoint(packet);
    if (!endpoint) return NULL;
    const struct header *header = &packet->header;
    struct region *region = region_of_key(endpoint->domain, header->key);
    if (region && region->access & access && region_covers(region, header->remote_address, header->size)) {
        endpoint_check_gpu_use(endpoint, region);
        return region;
    }
    answer(packet, EFA_BAD_REMOTE_KEY);
    return NULL;
}

static void complete(struct endpoint *endpoint, struct operation *receive, const struct header *header,
                     struct fi_cq_err_entry entry) {
    if (header->has_data) {
        entry.flags |= FI_REMOTE_CQ_DATA;
        entry.data = header->data;
    }
    completions_add(
        endpoint->receive_queue,
        (struct completion){endpoint, receive, entry, addresses_find(endpoint->peers, &header->from)});
}

/* ---- Writes ---- */

static bool awaits_flush(const struct region *region) {
    return settings.flush && region_is_on_gpu(region);
}

/* Places the payload from that offset on, last piece first. */
static void place(const struct region *region, const struct packet *packet, size_t from) {
    for (size_t end = packet->header.size; end > from;) {
        size_t piece = end - from - random_below(end - from);
        end -= piece;
        region_store(region, packet->header.remote_address + end, packet->payload + end, piece);
    }
}

void target_flush(struct endpoint *endpoint, uint64_t before, const struct region *only) {
    for (struct packet **link = &endpoint->unflushed, *packet; (packet = *link);) {
        const struct region *region = region_of_key(endpoint->domain, packet->header.key);
        if (packet->header.operation > before || (only && region != only)) {
            link = &packet->next;
            continue;
        }
        place(region, packet, 0);
        *link = packet->next;
        packet_free(packet);
    }
}

static void keep_until_flush(struct endpoint *endpoint, struct packet *packet) {
    struct packet **end = &endpoint->unflushed;
    while (*end) end = &(*end)->next;
    packet->header.operation = next_serial();
    engine_park(end, packet, NULL);
}

static void finish_write(struct packet *packet) {
    const struct region *region = reach_region(packet, FI_REMOTE_WRITE);
    if (!region) return;
    struct endpoint *endpoint = endpoint_at(&packet->header.to);
    if (!awaits_flush(region)) place(region, packet, 0);
    if (region_is_on_gpu(region)) counters_of(packet)->bytes_landed_in_gpu += packet->header.size;
    counters_of(packet)->landed_late += packet->was_held;
    if (packet->header.has_data)
        complete(
            endpoint, NULL, &packet->header,
            (struct fi_cq_err_entry){.flags = FI_RMA | FI_REMOTE_WRITE, .len = random_below(2) * 0xdead});
    engine_transmit(reply_to(&packet->header, 0, 0));
    if (awaits_flush(region))
        keep_until_flush(endpoint, packet);
    else
        packet_free(packet);
}

/* Places the payload's end, or all of it, some time before all of it is placed again. */
static void begin_write(struct packet *packet) {
    const struct region *region = reach_region(packet, FI_REMOTE_WRITE);
    if (!region) return;
    if (!awaits_flush(region)) place(region, packet, one_in(2) ? 0 : packet->header.size / 2);
    engine_schedule(packet, finish_write);
}

static void admit_write(struct packet *packet) {
    if (nics[packet->header.to.nic].holding) {
        counters_of(packet)->held += !packet->was_held;
        packet->was_held = true;
        engine_park(&held_writes, packet, admit_write);
    } else if (one_in(3)) {
        begin_write(packet);
    } else {
        finish_write(packet);
    }
}

/* ---- Reads and sends ---- */

static void serve_read(struct packet *packet) {
    const struct region *region = reach_region(packet, FI_REMOTE_READ);
    if (!region) return;
    struct packet *reply = reply_to(&packet->header, 0, packet->header.size);
    region_load(region, packet->header.remote_address, reply->payload, packet->header.size);
    reply->header.touched_gpu = region_is_on_gpu(region) && packet->header.size > 0;
    engine_transmit(reply);
    packet_free(packet);
}

static void match_send(struct packet *packet) {
    struct endpoint *endpoint = reach_endpoint(packet);
    if (!endpoint) return;
    struct operation *receive = endpoint->first_unmatched;
    if (!receive) {
        engine_park(&endpoint->unreceived, packet, match_send);
        return;
    }
    size_t size = packet->header.size;
    DEMAND(size <= receive->size, "a send of %zu bytes met a receive of %zu", size, (size_t)receive->size);
    endpoint->first_unmatched = receive->next_receive;
    region_store(receive->region, receive->start, packet->payload, size);
    if (region_is_on_gpu(receive->region)) counters_of(packet)->bytes_landed_in_gpu += size;
    complete(
        endpoint, receive, &packet->header,
        (struct fi_cq_err_entry){.op_context = receive->context, .flags = FI_MSG | FI_RECV, .len = size});
    answer(packet, 0);
}

/* ---- Arrival ---- */

static packet_step *first_step(enum verb verb) {
    return verb == VERB_SEND ? match_send : verb == VERB_WRITE ? admit_write : serve_read;
}

static bool is_from_stranger(const struct endpoint *endpoint, const struct header *header) {
    return header->verb != VERB_SEND && addresses_find(endpoint->peers, &header->from) == FI_ADDR_NOTAVAIL;
}

void target_admit(struct packet *packet) {
    const struct header *header = &packet->header;
    if (engine_loses(header->to.nic, packet)) return;
    struct endpoint *endpoint = endpoint_at(&header->to);
    if (settings.silence == SILENT_MUTE)
        packet_free(packet);
    else if (settings.silence == SILENT_ON)
        answer(packet, EFA_UNREACHABLE);
    else if (endpoint && !endpoint->domain->direct)
        engine_park(&endpoint->unnoticed, packet, first_step(header->verb));
    else if (endpoint && is_from_stranger(endpoint, header))
        answer(packet, EFA_UNKNOWN_PEER);
    else
        first_step(header->verb)(packet);
}
