/* Posting operations, and the rules for their buffers and contexts. */
#include "engine.h"

#include <rdma/fi_rma.h>
#include <stdlib.h>
#include <string.h>

/* From these sizes on, the software protocol has the target read a write's source. */
enum { HOST_READ_THRESHOLD = 64 << 10, GPU_READ_THRESHOLD = 8 << 10, LONGEST_REFUSAL = 12 };
enum { CONTEXT_WORDS = sizeof(struct fi_context2) / sizeof(uint64_t) };

struct request {
    enum verb verb;
    const void *buffer;
    size_t size;
    void *descriptor, *context;
    fi_addr_t peer;
    uint64_t flags, data, remote_address, key;
    bool is_silent;
};

static const char *const verb_names[] = {"send", "write", "read", "receive"};

uint64_t next_serial(void) {
    static uint64_t serial;
    return ++serial;
}

/* ---- Contexts ---- */

static bool owns_context(const struct operation *operation) {
    return operation->endpoint->domain->direct && !operation->is_silent;
}

static void make_scribble(const struct operation *operation, uint64_t words[CONTEXT_WORDS]) {
    words[0] = ADDRESS_MAGIC;
    for (int i = 1; i < CONTEXT_WORDS; i++) words[i] = ~(operation->serial * CONTEXT_WORDS + i);
}

static bool is_held_by(const struct operation *operation, const void *context) {
    while (operation && operation->context != context) operation = operation->next;
    return operation;
}

static void take_context(const struct operation *operation) {
    void *context = operation->context;
    DEMAND(context, "a %s has no context, though the mode is FI_CONTEXT2", verb_names[operation->verb]);
    uint64_t words[CONTEXT_WORDS];
    make_scribble(operation, words);
    if (memcmp(context, words, sizeof *words) == 0)
        for (const struct endpoint *endpoint = endpoints; endpoint; endpoint = endpoint->next)
            DEMAND(!is_held_by(endpoint->transmits, context) && !is_held_by(endpoint->receives, context),
                   "context %p is reused before its completion was read", context);
    memcpy(context, words, sizeof words);
}

void operation_check_context(const struct operation *operation) {
    if (!owns_context(operation)) return;
    uint64_t words[CONTEXT_WORDS];
    make_scribble(operation, words);
    DEMAND(memcmp(operation->context, words, sizeof words) == 0,
           "context %p was changed or freed while a %s held it", operation->context,
           verb_names[operation->verb]);
}

/* ---- Operations ---- */

static struct region *check_buffer(const struct endpoint *endpoint, const struct request *request) {
    static const uint64_t access[] = {FI_SEND, FI_WRITE, FI_READ, FI_RECV};
    const struct domain *domain = endpoint->domain;
    const char *verb = verb_names[request->verb];
    bool is_optional = !domain->needs_descriptors || request->flags & FI_INJECT || !request->buffer;
    if (!request->descriptor && is_optional) return NULL;
    struct region *region = region_of_descriptor(domain, request->descriptor);
    DEMAND(region, "the descriptor of a %s is not of an open registration in its domain", verb);
    DEMAND(region_covers(region, (uintptr_t)request->buffer, request->size),
           "the descriptor of a %s does not cover its %zu bytes at %p", verb, request->size, request->buffer);
    DEMAND(region->access & access[request->verb], "the buffer of a %s is registered without that access",
           verb);
    if (!domain->direct && request->verb == VERB_WRITE &&
        request->size >= (region_is_on_gpu(region) ? GPU_READ_THRESHOLD : HOST_READ_THRESHOLD))
        DEMAND(region->access & FI_REMOTE_READ, "the source of an emulated write needs FI_REMOTE_READ");
    endpoint_check_gpu_use(endpoint, region);
    return region;
}

static size_t *room_for(struct endpoint *endpoint, enum verb verb) {
    return verb == VERB_RECEIVE ? &endpoint->receive_room : &endpoint->transmit_room;
}

static struct operation *operation_new(struct endpoint *endpoint, const struct request *request,
                                       struct region *region) {
    struct operation **list = request->verb == VERB_RECEIVE ? &endpoint->receives : &endpoint->transmits;
    struct operation *operation = zeroed(sizeof *operation);
    *operation = (struct operation){.next = *list,
                                    .place = list,
                                    .endpoint = endpoint,
                                    .serial = next_serial(),
                                    .verb = request->verb,
                                    .context = request->context,
                                    .region = region,
                                    .start = (uintptr_t)request->buffer,
                                    .size = request->size,
                                    .is_silent = request->is_silent};
    if (owns_context(operation)) take_context(operation);
    if (*list) (*list)->place = &operation->next;
    if (region) region->users++;
    --*room_for(endpoint, request->verb);
    return *list = operation;
}

void operation_free(struct operation *operation) {
    *operation->place = operation->next;
    if (operation->next) operation->next->place = operation->place;
    if (operation->region) operation->region->users--;
    ++*room_for(operation->endpoint, operation->verb);
    free(operation);
}

/* ---- Posting ---- */

static void check_transmit(const struct endpoint *endpoint, const struct request *request) {
    const char *verb = verb_names[request->verb];
    bool is_send = request->verb == VERB_SEND;
    size_t limit = request->flags & FI_INJECT  ? (is_send ? INJECT_LIMIT : 0)
                   : !endpoint->domain->direct ? SIZE_MAX
                   : is_send                   ? SEND_LIMIT
                                               : RMA_LIMIT;
    DEMAND(request->size <= limit, "a %s of %zu bytes exceeds the limit of %zu", verb, request->size, limit);
    DEMAND(endpoint->caps & (is_send ? FI_MSG : FI_RMA), "a %s on an endpoint without that capability", verb);
    DEMAND(!(request->flags & FI_REMOTE_CQ_DATA) || request->data <= UINT32_MAX,
           "the immediate of a %s has more than 4 bytes", verb);
    DEMAND(!(request->flags & FI_FENCE), "EFA has no FI_FENCE");
    DEMAND(request->peer < endpoint->peers->count && endpoint->peers->entries[request->peer].magic,
           "the peer of a %s is not in the address vector", verb);
}

static bool refuses_for_now(struct endpoint *endpoint) {
    if (!endpoint->refusals_left && one_in(64)) endpoint->refusals_left = 1 + random_below(LONGEST_REFUSAL);
    if (!endpoint->refusals_left) return false;
    endpoint->refusals_left--;
    return true;
}

static void count(struct strict_counters *counters, const struct request *request) {
    counters->sends += request->verb == VERB_SEND;
    counters->reads += request->verb == VERB_READ;
    counters->writes += request->verb == VERB_WRITE;
    counters->bytes_written += request->verb == VERB_WRITE ? request->size : 0;
}

static void start_transmit(struct operation *operation, const struct request *request) {
    const struct endpoint *endpoint = operation->endpoint;
    operation->peer = endpoint->peers->entries[request->peer];
    struct packet *packet =
        packet_new((struct header){.from = endpoint->address,
                                   .to = operation->peer,
                                   .operation = operation->serial,
                                   .remote_address = request->remote_address,
                                   .key = request->key,
                                   .size = request->size,
                                   .data = request->data,
                                   .payload_size = request->flags & FI_INJECT ? request->size : 0,
                                   .verb = request->verb,
                                   .has_data = request->flags & FI_REMOTE_CQ_DATA});
    region_load(operation->region, operation->start, packet->payload, packet->header.payload_size);
    count(&nics[endpoint->domain->nic].counters, request);
    engine_schedule(packet, initiator_depart);
}

static void start_receive(struct operation *receive) {
    struct endpoint *endpoint = receive->endpoint;
    *(endpoint->first_unmatched ? &endpoint->last_unmatched->next_receive : &endpoint->first_unmatched) =
        receive;
    endpoint->last_unmatched = receive;
    engine_resume(&endpoint->unreceived);
}

static ssize_t post(struct fid_ep *handle, struct request request) {
    struct endpoint *endpoint = (struct endpoint *)handle;
    ENTER(endpoint->domain);
    bool is_receive = request.verb == VERB_RECEIVE;
    DEMAND(endpoint->is_enabled, "a %s before fi_enable", verb_names[request.verb]);
    DEMAND(request.buffer || !request.size, "a %s has no buffer", verb_names[request.verb]);
    if (!is_receive) check_transmit(endpoint, &request);
    struct region *region = check_buffer(endpoint, &request);
    if (!*room_for(endpoint, request.verb) || (!is_receive && refuses_for_now(endpoint))) return -FI_EAGAIN;
    struct operation *operation = operation_new(endpoint, &request, region);
    if (is_receive)
        start_receive(operation);
    else
        start_transmit(operation, &request);
    return 0;
}

/* ---- libfabric's forms of it ---- */

static struct request request_of(enum verb verb, const struct fi_msg *message, uint64_t flags) {
    DEMAND(message->iov_count <= 1, "a %s has more than one local iov", verb_names[verb]);
    struct iovec local = message->iov_count ? *message->msg_iov : (struct iovec){0};
    void *descriptor = message->iov_count && message->desc ? *message->desc : NULL;
    return (struct request){verb,          local.iov_base, local.iov_len,        descriptor, message->context,
                            message->addr, flags,          .data = message->data};
}

static ssize_t post_rma(struct fid_ep *ep, enum verb verb, const struct fi_msg_rma *rma, uint64_t flags) {
    struct fi_msg message = {rma->msg_iov, rma->desc, rma->iov_count, rma->addr, rma->context, rma->data};
    struct request request = request_of(verb, &message, flags);
    DEMAND(rma->rma_iov_count == 1 && rma->rma_iov->len == request.size,
           "a %s needs one remote iov, as long as the local one", verb_names[verb]);
    request.remote_address = rma->rma_iov->addr;
    request.key = rma->rma_iov->key;
    return post(ep, request);
}

static ssize_t receive_message(struct fid_ep *ep, const struct fi_msg *message, uint64_t flags) {
    return post(ep, request_of(VERB_RECEIVE, message, flags));
}

static ssize_t send_message(struct fid_ep *ep, const struct fi_msg *message, uint64_t flags) {
    return post(ep, request_of(VERB_SEND, message, flags));
}

static ssize_t write_message(struct fid_ep *ep, const struct fi_msg_rma *message, uint64_t flags) {
    return post_rma(ep, VERB_WRITE, message, flags);
}

static ssize_t read_message(struct fid_ep *ep, const struct fi_msg_rma *message, uint64_t flags) {
    return post_rma(ep, VERB_READ, message, flags);
}

static ssize_t receive_plain(struct fid_ep *ep, void *buffer, size_t size, void *descriptor, fi_addr_t peer,
                             void *context) {
    return post(ep, (struct request){VERB_RECEIVE, buffer, size, descriptor, context, .peer = peer});
}

static ssize_t send_plain(struct fid_ep *ep, const void *buffer, size_t size, void *descriptor,
                          fi_addr_t peer, void *context) {
    return post(ep, (struct request){VERB_SEND, buffer, size, descriptor, context, .peer = peer});
}

static ssize_t send_data(struct fid_ep *ep, const void *buffer, size_t size, void *descriptor, uint64_t data,
                         fi_addr_t peer, void *context) {
    return post(ep, (struct request){VERB_SEND, buffer, size, descriptor, context, peer, FI_REMOTE_CQ_DATA,
                                     .data = data});
}

static ssize_t inject(struct fid_ep *ep, const void *buffer, size_t size, fi_addr_t peer) {
    return post(ep, (struct request){VERB_SEND, buffer, size, .peer = peer, FI_INJECT, .is_silent = true});
}

static ssize_t read_plain(struct fid_ep *ep, void *buffer, size_t size, void *descriptor, fi_addr_t peer,
                          uint64_t address, uint64_t key, void *context) {
    return post(ep, (struct request){VERB_READ, buffer, size, descriptor, context, peer,
                                     .remote_address = address, key});
}

static ssize_t write_plain(struct fid_ep *ep, const void *buffer, size_t size, void *descriptor,
                           fi_addr_t peer, uint64_t address, uint64_t key, void *context) {
    return post(ep, (struct request){VERB_WRITE, buffer, size, descriptor, context, peer,
                                     .remote_address = address, key});
}

static ssize_t write_data(struct fid_ep *ep, const void *buffer, size_t size, void *descriptor, uint64_t data,
                          fi_addr_t peer, uint64_t address, uint64_t key, void *context) {
    return post(ep, (struct request){VERB_WRITE, buffer, size, descriptor, context, peer, FI_REMOTE_CQ_DATA,
                                     data, address, .key = key});
}

struct fi_ops_msg message_calls = {.size = sizeof message_calls,
                                   .recv = receive_plain,
                                   .recvmsg = receive_message,
                                   .send = send_plain,
                                   .sendmsg = send_message,
                                   .senddata = send_data,
                                   .inject = inject};

struct fi_ops_rma rma_calls = {.size = sizeof rma_calls,
                               .read = read_plain,
                               .readmsg = read_message,
                               .write = write_plain,
                               .writemsg = write_message,
                               .writedata = write_data};
