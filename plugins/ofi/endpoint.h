/* One libfabric endpoint, with all that belongs to it alone, so that it can be closed on its own. */
#ifndef WEFT_OFI_ENDPOINT_H
#define WEFT_OFI_ENDPOINT_H

#include "provider.h"

#include <sys/socket.h>

/* At most: the provider's queues may be shorter. */
enum { OFI_RECEIVES = 128, OFI_TRANSMITS = 256 };

/* One receive, send, write or flush that the provider may hold. */
struct ofi_request {
    struct fi_context2 provider_space; /* first, so that the provider's context is the request */
    struct ofi_request *next;
    void *context; /* Weft's; NULL for a receive */
    char message[WEFT_TRANSPORT_MESSAGE_BYTES];
};

#define OFI_REQUESTS_BYTES ((OFI_RECEIVES + OFI_TRANSMITS) * sizeof(struct ofi_request))

struct ofi_registration {
    struct ofi_registration *next, **place;
    struct fid_mr *mr;
};

struct ofi_listener {
    struct sockaddr_storage address;
    size_t bytes; /* 0 unless every connection with that address is the endpoint's */
};

struct weft_endpoint {
    struct fid_ep *ep;
    struct fid_cq *completions;
    uint64_t completion_flags;    /* for transmits */
    struct ofi_request *requests; /* the receives, then the transmits */
    void *requests_descriptor;
    struct ofi_request *free_transmits, *unposted_receives;
    int polls_until_event_check;
    int wait_fd; /* -1 if the provider cannot be slept on */

    const struct ofi_library *library;
    const struct ofi_family *family;
    char *error;
    int error_code; /* of the latest failure, and positive */
    struct fi_info *offers, *info;
    struct fid_fabric *fabric;
    struct fid_domain *domain;
    struct fid_eq *events;
    struct fid_av *addresses;
    size_t completions_size;
    struct ofi_registration *registrations, *requests_registration;
    bool takes_gpu_memory;
    fi_addr_t self; /* known if it takes a GPU's memory */
    struct ofi_listener listener;
    weft_endpoint_t *next_parked;
};

/* ---- endpoint.c ---- */

weft_transport_result_t ofi_open(const struct ofi_library *library, const weft_endpoint_options_t *options,
                                 weft_endpoint_t **opened, weft_endpoint_info_t *info);
weft_transport_result_t ofi_connect(weft_endpoint_t *endpoint, const uint8_t *address, uint64_t *peer);

/* ---- closing.c ---- */

void ofi_note_opened(const weft_endpoint_t *endpoint);
void ofi_close(weft_endpoint_t *endpoint);

/* For one that no peer knows. It may be half built. */
void ofi_destroy(weft_endpoint_t *endpoint);

/* ---- strays.c ---- */

struct ofi_accepted {
    struct ofi_socket {
        int fd;
        ino_t inode;
    } * sockets; /* NULL if they cannot be listed */
    size_t count;
};

/* Before any peer knows the address. */
void ofi_note_listener(struct ofi_listener *listener, const void *address, size_t bytes);

/* One before the endpoint closes, while its listener holds the address, and the other afterwards. */
struct ofi_accepted ofi_list_accepted(const struct ofi_listener *listener);
void ofi_close_strays(struct ofi_accepted accepted);

/* ---- memory.c ---- */

weft_transport_result_t ofi_register(weft_endpoint_t *endpoint, const weft_memory_t *memory,
                                     weft_region_t *region);
void ofi_deregister(weft_endpoint_t *endpoint, const weft_region_t *region);
void ofi_deregister_all(weft_endpoint_t *endpoint, const struct ofi_registration *spared);

static inline void *ofi_descriptor_of(const weft_region_t *region) {
    return region ? fi_mr_desc(((const struct ofi_registration *)region->handle)->mr) : NULL;
}

/* ---- traffic.c ---- */

/* Returns false on a failure other than a full queue. */
bool ofi_post_receives(weft_endpoint_t *endpoint);
weft_transport_result_t ofi_write(weft_endpoint_t *endpoint, const weft_write_t *write);
weft_transport_result_t ofi_send(weft_endpoint_t *endpoint, uint64_t peer, const void *message, size_t bytes,
                                 void *context);
weft_transport_result_t ofi_flush(weft_endpoint_t *endpoint, const weft_region_t *region, uint64_t address,
                                  void *context);
int ofi_poll(weft_endpoint_t *endpoint, weft_event_t *events, int capacity);
int ofi_prepare_sleep(weft_endpoint_t *endpoint, struct pollfd *descriptors, int capacity);

/* ---- failure.c: each sets the error text ---- */

/* `code` is one of libfabric's, and negative. */
weft_transport_result_t ofi_fail(weft_endpoint_t *endpoint, const char *call, long code);
void ofi_explain_transfer(weft_endpoint_t *endpoint, const struct fi_cq_err_entry *failure);
void ofi_explain_event(weft_endpoint_t *endpoint, const struct fi_eq_err_entry *failure);

static inline bool ofi_succeeds(weft_endpoint_t *endpoint, const char *call, long code) {
    if (code != 0) ofi_fail(endpoint, call, code);
    return code == 0;
}

/* Calls a function of libfabric's, where `endpoint` is in scope. */
#define SUCCEEDS(function, ...) ofi_succeeds(endpoint, #function, function(__VA_ARGS__))

#endif
