/* A transmit at the NIC that it was posted to: leaving, and ending in a completion. */
#include "engine.h"

#include <stdlib.h>

#define TIME_TO_GIVE_UP (100 * MILLISECOND)
/* Lets the replies that a process sent before it died come first. */
#define TIME_TO_MOURN (100 * MILLISECOND)

static int error_of(int prov_errno) {
    switch (prov_errno) {
    case EFA_BAD_REMOTE_KEY: return FI_EINVAL;
    case EFA_NO_SUCH_ENDPOINT:
    case EFA_UNKNOWN_PEER: return FI_ENOTCONN;
    case EFA_UNREACHABLE: return FI_EHOSTUNREACH;
    default: return 0;
    }
}

struct packet *reply_to(const struct header *request, int prov_errno, size_t payload_size) {
    return packet_new((struct header){.from = request->to,
                                      .to = request->from,
                                      .operation = request->operation,
                                      .payload_size = payload_size,
                                      .verb = VERB_REPLY,
                                      .err = error_of(prov_errno),
                                      .prov_errno = prov_errno});
}

/* NULL if it has ended, or its endpoint is closed. */
static struct operation *find_transmit(const struct address *address, uint64_t serial) {
    const struct endpoint *endpoint = endpoint_at(address);
    struct operation *operation = endpoint ? endpoint->transmits : NULL;
    while (operation && operation->serial != serial) operation = operation->next;
    return operation && !operation->is_complete ? operation : NULL;
}

static void answer_locally(const struct operation *operation, int prov_errno, int64_t delay) {
    struct header request = {
        .from = operation->endpoint->address, .to = operation->peer, .operation = operation->serial};
    engine_schedule_after(delay, reply_to(&request, prov_errno, 0), initiator_conclude);
}

/* Dooms the operation if its turn has come. Returns whether it is to be delivered all the same. */
static bool survives_failure(struct operation *operation, struct nic *nic) {
    if (!nic->failure.every || ++nic->transmits_since_failing % nic->failure.every) return true;
    operation->err = nic->failure.err;
    operation->prov_errno = nic->failure.prov_errno;
    return ++nic->counters.failed % 2 == 0;
}

/* The source is read only now, unless it was injected. */
static struct packet *load_payload(struct packet *packet, const struct operation *operation) {
    if (operation->verb == VERB_READ || packet->header.payload_size) return packet;
    packet = resized(packet, sizeof *packet + operation->size);
    packet->header.payload_size = operation->size;
    region_load(operation->region, operation->start, packet->payload, operation->size);
    return packet;
}

void initiator_depart(struct packet *packet) {
    if (engine_loses(packet->header.from.nic, packet)) return;
    struct operation *operation = find_transmit(&packet->header.from, packet->header.operation);
    if (!operation || settings.silence == SILENT_MUTE) {
        packet_free(packet);
    } else if (settings.silence == SILENT_ON) {
        answer_locally(operation, EFA_UNREACHABLE, TIME_TO_GIVE_UP);
        packet_free(packet);
    } else if (!survives_failure(operation, &nics[packet->header.from.nic])) {
        answer_locally(operation, 0, 0);
        packet_free(packet);
    } else {
        operation->has_left = true;
        engine_transmit(load_payload(packet, operation));
    }
}

static void complete(struct operation *operation, const struct header *reply) {
    static const uint64_t flags[] = {
        [VERB_SEND] = FI_MSG | FI_SEND, [VERB_WRITE] = FI_RMA | FI_WRITE, [VERB_READ] = FI_RMA | FI_READ};
    struct fi_cq_err_entry entry = {.op_context = operation->context,
                                    .flags = flags[operation->verb],
                                    .err = operation->err ? operation->err : reply->err,
                                    .prov_errno = operation->err ? operation->prov_errno : reply->prov_errno};
    operation->is_complete = true;
    if (operation->is_silent && !entry.err)
        operation_free(operation);
    else
        completions_add(operation->endpoint->transmit_queue,
                        (struct completion){operation->endpoint, operation, entry, FI_ADDR_NOTAVAIL});
}

void initiator_conclude(struct packet *packet) {
    const struct header *reply = &packet->header;
    if (engine_loses(reply->to.nic, packet)) return;
    struct operation *operation = find_transmit(&reply->to, reply->operation);
    if (operation) {
        region_store(operation->region, operation->start, packet->payload, reply->payload_size);
        if (reply->touched_gpu && !operation->err && endpoint_at(&reply->from) == operation->endpoint)
            target_flush(operation->endpoint, operation->serial, NULL);
        complete(operation, reply);
    }
    packet_free(packet);
}

void initiator_mourn(struct process dead) {
    for (const struct endpoint *endpoint = endpoints; endpoint; endpoint = endpoint->next) {
        for (struct operation *operation = endpoint->transmits; operation; operation = operation->next) {
            if (!operation->has_left || !same_process(operation->peer.process, dead)) continue;
            operation->has_left = false;
            answer_locally(operation, EFA_NO_SUCH_ENDPOINT, TIME_TO_MOURN);
        }
    }
}
