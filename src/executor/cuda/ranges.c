#include "executor/cuda/ranges.h"

#include <pthread.h>
#include <stdio.h>

#if __has_include(<nvtx3/nvToolsExt.h>)

#include <nvtx3/nvToolsExt.h>

static nvtxDomainHandle_t own_domain;

static void create_domain(void) {
    own_domain = nvtxDomainCreateA("Weft");
}

void *weft_ranges_domain(void) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, create_domain);
    return own_domain;
}

static void push(void *domain, const char *text) {
    nvtxDomainRangePushEx(domain, &(nvtxEventAttributes_t){NVTX_VERSION, NVTX_EVENT_ATTRIB_STRUCT_SIZE,
                                                           .messageType = NVTX_MESSAGE_TYPE_ASCII,
                                                           .message.ascii = text});
}

void weft_range_pop(void *domain) {
    nvtxDomainRangePop(domain);
}

#else

void *weft_ranges_domain(void) {
    return NULL;
}

static void push(void *domain, const char *text) {
    (void)domain, (void)text;
}

void weft_range_pop(void *domain) {
    (void)domain;
}

#endif

enum { TEXT_BYTES = 128 };

void weft_range_push_collective(void *domain, const struct weft_collective_call *call) {
    char text[TEXT_BYTES];
    weft_shape_describe(&call->shape, call->signature, text, sizeof text);
    push(domain, text);
}

void weft_range_push_transfers(void *domain, const struct weft_operation *first) {
    const struct weft_transfer_call *call = &first->transfer;
    size_t count = 1, bytes = call->bytes;
    for (const struct weft_operation *each = first->next; each; each = each->next)
        if (!each->is_collective) count++, bytes += each->transfer.bytes;
    char text[TEXT_BYTES];
    if (count > 1)
        snprintf(text, sizeof text, "send_recv(%zu calls, %zu bytes)", count, bytes);
    else
        snprintf(text, sizeof text, "%s(%zu bytes, %s rank %d)", call->sends ? "send" : "recv", bytes,
                 call->sends ? "to" : "from", call->peer);
    push(domain, text);
}
