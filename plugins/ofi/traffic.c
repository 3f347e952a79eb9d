/* Writes, messages and their completions. */
#include "endpoint.h"

#include <rdma/fi_rma.h>
#include <string.h>

enum { BATCH = 16, POLLS_PER_EVENT_CHECK = 4096 };

static void *descriptor_of(const weft_region_t *region) {
    return region ? fi_mr_desc(((const struct ofi_registration *)region->handle)->mr) : NULL;
}

void ofi_post_receives(weft_endpoint_t *endpoint) {
    for (struct ofi_request *request; (request = endpoint->unposted_receives);
         endpoint->unposted_receives = request->next)
        if (fi_recv(endpoint->ep, request->message, sizeof request->message,
                    descriptor_of(&endpoint->requests_region), FI_ADDR_UNSPEC, request) != 0)
            return;
}

/* `code` is the provider's answer to the first free transmit. */
static weft_transport_result_t conclude(weft_endpoint_t *endpoint, const char *call, ssize_t code,
                                        void *context) {
    if (code != 0) return code == -FI_EAGAIN ? WEFT_TRANSPORT_AGAIN : ofi_fail(endpoint, call, code);
    endpoint->free_transmits->context = context;
    endpoint->free_transmits = endpoint->free_transmits->next;
    return WEFT_TRANSPORT_OK;
}

weft_transport_result_t ofi_write(weft_endpoint_t *endpoint, const weft_write_t *write) {
    if (!endpoint->free_transmits) return WEFT_TRANSPORT_AGAIN;
    void *descriptor = descriptor_of(write->region);
    struct iovec source = {(void *)write->source, write->bytes};
    struct fi_rma_iov target = {write->address, write->bytes, write->key};
    struct fi_msg_rma rma = {
        &source, &descriptor, 1, write->peer, &target, 1, endpoint->free_transmits, write->immediate};
    return conclude(endpoint, "fi_writemsg",
                    fi_writemsg(endpoint->ep, &rma, endpoint->completion_flags | FI_REMOTE_CQ_DATA),
                    write->context);
}

weft_transport_result_t ofi_send(weft_endpoint_t *endpoint, uint64_t peer, const void *message, size_t bytes,
                                 void *context) {
    struct ofi_request *request = endpoint->free_transmits;
    if (!request) return WEFT_TRANSPORT_AGAIN;
    void *descriptor = descriptor_of(&endpoint->requests_region);
    struct iovec source = {memcpy(request->message, message, bytes), bytes};
    struct fi_msg msg = {&source, &descriptor, 1, peer, request, 0};
    return conclude(endpoint, "fi_sendmsg", fi_sendmsg(endpoint->ep, &msg, endpoint->completion_flags),
                    context);
}

/* Takes a request back from the provider. A receive's message stays until the next poll posts it again. */
static weft_event_t retire(weft_endpoint_t *endpoint, struct ofi_request *request, size_t bytes) {
    bool is_receive = request < endpoint->requests + OFI_RECEIVES;
    struct ofi_request **list = is_receive ? &endpoint->unposted_receives : &endpoint->free_transmits;
    request->next = *list;
    *list = request;
    return (weft_event_t){is_receive ? WEFT_EVENT_MESSAGE : WEFT_EVENT_SENT, 0, request->context,
                          request->message, bytes};
}

static bool is_request(const weft_endpoint_t *endpoint, const void *context) {
    return (uintptr_t)context - (uintptr_t)endpoint->requests < sizeof endpoint->requests;
}

static int read_failure(weft_endpoint_t *endpoint, weft_event_t *event) {
    struct fi_cq_err_entry failure = {0};
    if (fi_cq_readerr(endpoint->completions, &failure, 0) != 1) return 0;
    ofi_fail(endpoint, "a transfer", -failure.err);
    *event = (weft_event_t){.kind = WEFT_EVENT_FAILED};
    if (is_request(endpoint, failure.op_context))
        event->context = retire(endpoint, failure.op_context, 0).context;
    return 1;
}

/* Some providers report here what belongs to no operation, and abort the process if they have no such queue.
 */
static int read_event_queue(weft_endpoint_t *endpoint, weft_event_t *event) {
    struct fi_eq_err_entry failure = {0};
    struct fi_eq_entry ignored;
    uint32_t kind;
    if (fi_eq_read(endpoint->events, &kind, &ignored, sizeof ignored, 0) != -FI_EAVAIL ||
        fi_eq_readerr(endpoint->events, &failure, 0) <= 0)
        return 0;
    ofi_fail(endpoint, "the endpoint", -failure.err);
    *event = (weft_event_t){.kind = WEFT_EVENT_FAILED};
    return 1;
}

int ofi_poll(weft_endpoint_t *endpoint, weft_event_t *events, int capacity) {
    struct fi_cq_data_entry entries[BATCH];
    ofi_post_receives(endpoint);
    ssize_t count = fi_cq_read(endpoint->completions, entries, (size_t)(capacity < BATCH ? capacity : BATCH));
    if (count == -FI_EAVAIL) return read_failure(endpoint, events);
    if (count <= 0)
        return ++endpoint->polls % POLLS_PER_EVENT_CHECK == 0 ? read_event_queue(endpoint, events) : 0;
    for (ssize_t i = 0; i < count; i++)
        /* Providers disagree on the flags of a write's two ends, but only the local one has a request. */
        events[i] = is_request(endpoint, entries[i].op_context)
                        ? retire(endpoint, entries[i].op_context, entries[i].len)
                        : (weft_event_t){WEFT_EVENT_WRITTEN, .immediate = (uint32_t)entries[i].data};
    return (int)count;
}

int ofi_prepare_sleep(weft_endpoint_t *endpoint, struct pollfd *descriptors, int capacity) {
    if (endpoint->wait_fd < 0 || capacity < 1) return WEFT_SLEEP_BLIND;
    int code = fi_trywait(endpoint->fabric, &(struct fid *){&endpoint->completions->fid}, 1);
    if (code != 0) return code == -FI_EAGAIN ? WEFT_SLEEP_NOT_NOW : WEFT_SLEEP_BLIND;
    *descriptors = (struct pollfd){.fd = endpoint->wait_fd, .events = POLLIN};
    return 1;
}
