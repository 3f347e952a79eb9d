/* Writes, messages and their completions. */
#include "endpoint.h"

#include <rdma/fi_rma.h>
#include <string.h>

enum { BATCH = 16, POLLS_PER_EVENT_CHECK = 4096 };

bool ofi_post_receives(weft_endpoint_t *endpoint) {
    for (struct ofi_request *request; (request = endpoint->unposted_receives);
         endpoint->unposted_receives = request->next) {
        ssize_t code = fi_recv(endpoint->ep, request->message, sizeof request->message,
                               endpoint->requests_descriptor, FI_ADDR_UNSPEC, request);
        if (code != 0) return code == -FI_EAGAIN || ofi_succeeds(endpoint, "fi_recv", code);
    }
    return true;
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
    void *descriptor = ofi_descriptor_of(write->region);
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
    struct iovec source = {memcpy(request->message, message, bytes), bytes};
    struct fi_msg msg = {&source, &endpoint->requests_descriptor, 1, peer, request, 0};
    return conclude(endpoint, "fi_sendmsg", fi_sendmsg(endpoint->ep, &msg, endpoint->completion_flags),
                    context);
}

/* On PCIe a read does not pass the writes before it. */
weft_transport_result_t ofi_flush(weft_endpoint_t *endpoint, const weft_region_t *region, uint64_t address,
                                  void *context) {
    struct ofi_request *request = endpoint->free_transmits;
    if (!endpoint->takes_gpu_memory) return ofi_fail(endpoint, "a flush", -FI_EOPNOTSUPP);
    if (!request) return WEFT_TRANSPORT_AGAIN;
    struct iovec sink = {request->message, 1};
    struct fi_rma_iov source = {address, 1, region->key};
    struct fi_msg_rma rma = {&sink, &endpoint->requests_descriptor, 1, endpoint->self, &source, 1, request,
                             0};
    return conclude(endpoint, "fi_readmsg", fi_readmsg(endpoint->ep, &rma, FI_COMPLETION), context);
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
    return (uintptr_t)context - (uintptr_t)endpoint->requests < OFI_REQUESTS_BYTES;
}

/* The error text is set already. */
static int store_failure(weft_event_t *event, void *context) {
    *event = (weft_event_t){WEFT_EVENT_FAILED, .context = context};
    return 1;
}

static int store_failed_call(weft_endpoint_t *endpoint, weft_event_t *event, const char *call, ssize_t code) {
    if (code == 0 || code == -FI_EAGAIN) return 0;
    ofi_fail(endpoint, call, code);
    return store_failure(event, NULL);
}

static int read_failure(weft_endpoint_t *endpoint, weft_event_t *event) {
    union ofi_cq_err_entry failure = {.room = {0}};
    ssize_t count = fi_cq_readerr(endpoint->completions, &failure.known, 0);
    if (count <= 0) return store_failed_call(endpoint, event, "fi_cq_readerr", count);
    ofi_explain_transfer(endpoint, &failure.known);
    void *request = failure.known.op_context;
    return store_failure(event, is_request(endpoint, request) ? retire(endpoint, request, 0).context : NULL);
}

/* Some providers report here what belongs to no operation, and abort if they have no such queue. */
static int read_event_queue(weft_endpoint_t *endpoint, weft_event_t *event) {
    struct fi_eq_err_entry failure = {0};
    struct fi_eq_entry ignored;
    uint32_t kind;
    endpoint->polls_until_event_check = POLLS_PER_EVENT_CHECK;
    if (fi_eq_read(endpoint->events, &kind, &ignored, sizeof ignored, 0) != -FI_EAVAIL ||
        fi_eq_readerr(endpoint->events, &failure, 0) <= 0)
        return 0;
    ofi_explain_event(endpoint, &failure);
    return store_failure(event, NULL);
}

static int translate(weft_endpoint_t *endpoint, const struct fi_cq_data_entry *entries, ssize_t count,
                     weft_event_t *events) {
    int stored = 0;
    for (const struct fi_cq_data_entry *entry = entries; entry < entries + count; entry++)
        /* Providers disagree on the flags of a write's two ends, but only the local one has a request. */
        if (is_request(endpoint, entry->op_context))
            events[stored++] = retire(endpoint, entry->op_context, entry->len);
        else if (entry->flags & FI_REMOTE_CQ_DATA)
            events[stored++] = (weft_event_t){WEFT_EVENT_WRITTEN, .immediate = (uint32_t)entry->data};
    return stored;
}

int ofi_poll(weft_endpoint_t *endpoint, weft_event_t *events, int capacity) {
    struct fi_cq_data_entry entries[BATCH];
    if (capacity < 1) return 0;
    if (!ofi_post_receives(endpoint)) return store_failure(events, NULL);
    if (--endpoint->polls_until_event_check < 0 && read_event_queue(endpoint, events)) return 1;
    ssize_t count = fi_cq_read(endpoint->completions, entries, (size_t)(capacity < BATCH ? capacity : BATCH));
    if (count > 0) return translate(endpoint, entries, count, events);
    if (count == -FI_EAVAIL) return read_failure(endpoint, events);
    return store_failed_call(endpoint, events, "fi_cq_read", count);
}

int ofi_prepare_sleep(weft_endpoint_t *endpoint, struct pollfd *descriptors, int capacity) {
    endpoint->polls_until_event_check = 0; /* polls are far apart from here on */
    if (endpoint->wait_fd < 0 || capacity < 1) return WEFT_SLEEP_BLIND;
    /* A message that finds no receive wakes nobody. */
    if (endpoint->unposted_receives) return WEFT_SLEEP_NOT_NOW;
    int code = fi_trywait(endpoint->fabric, &(struct fid *){&endpoint->completions->fid}, 1);
    if (code != 0) return code == -FI_EAGAIN ? WEFT_SLEEP_NOT_NOW : WEFT_SLEEP_BLIND;
    *descriptors = (struct pollfd){.fd = endpoint->wait_fd, .events = POLLIN};
    return 1;
}
