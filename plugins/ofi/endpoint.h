/* One libfabric endpoint, with all that belongs to it alone, so that it can be closed on its own. */
#ifndef WEFT_OFI_ENDPOINT_H
#define WEFT_OFI_ENDPOINT_H

#include "library.h"

#include <rdma/fi_domain.h>
#include <rdma/fi_endpoint.h>
#include <stdbool.h>
#include <weft/transport.h>

enum { OFI_RECEIVES = 128, OFI_TRANSMITS = 256 };

/* One receive, send or write that the provider may hold. */
struct ofi_request {
    struct fi_context2 provider_space; /* first, so that the provider's context is the request */
    struct ofi_request *next;
    void *context; /* Weft's; NULL for a receive */
    char message[WEFT_TRANSPORT_MESSAGE_BYTES];
};

struct ofi_registration {
    struct ofi_registration *next, **place;
    struct fid_mr *mr;
};

struct weft_endpoint {
    const struct ofi_library *library;
    char *error;
    struct fi_info *info;
    struct fid_fabric *fabric;
    struct fid_domain *domain;
    struct fid_eq *events;
    struct fid_cq *completions;
    struct fid_av *addresses;
    struct fid_ep *ep;
    int wait_fd;               /* -1 if the provider cannot be slept on */
    uint64_t completion_flags; /* for transmits */
    unsigned polls;

    struct ofi_registration *registrations;
    uint64_t next_key;

    weft_region_t requests_region;
    struct ofi_request *free_transmits, *unposted_receives;
    struct ofi_request requests[OFI_RECEIVES + OFI_TRANSMITS];
};

/* Sets the error text from one of libfabric's negative codes. */
weft_transport_result_t ofi_fail(weft_endpoint_t *endpoint, const char *call, long code);

/* ---- traffic.c ---- */

void ofi_post_receives(weft_endpoint_t *endpoint);
weft_transport_result_t ofi_write(weft_endpoint_t *endpoint, const weft_write_t *write);
weft_transport_result_t ofi_send(weft_endpoint_t *endpoint, uint64_t peer, const void *message, size_t bytes,
                                 void *context);
int ofi_poll(weft_endpoint_t *endpoint, weft_event_t *events, int capacity);
int ofi_prepare_sleep(weft_endpoint_t *endpoint, struct pollfd *descriptors, int capacity);

#endif
