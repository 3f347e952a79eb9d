/* Opening and closing an endpoint, its peers and its memory. */
#include "endpoint.h"

#include <rdma/fi_cm.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* Weft's rings bound what can be on its way to one rank by each peer. */
enum { LEAST_COMPLETIONS = 4096, COMPLETIONS_PER_PEER = 256, MOST_COMPLETIONS = 32768 };

weft_transport_result_t ofi_fail(weft_endpoint_t *endpoint, const char *call, long code) {
    snprintf(endpoint->error, WEFT_TRANSPORT_TEXT_BYTES, "%s on provider %s: %s", call,
             endpoint->info->fabric_attr->prov_name, endpoint->library->strerror((int)-code));
    return WEFT_TRANSPORT_FAILED;
}

#define SUCCEEDS(function, ...) succeeds(endpoint, #function, function(__VA_ARGS__))

static bool succeeds(weft_endpoint_t *endpoint, const char *call, int code) {
    if (code != 0) ofi_fail(endpoint, call, code);
    return code == 0;
}

static weft_transport_result_t result_of(bool succeeded) {
    return succeeded ? WEFT_TRANSPORT_OK : WEFT_TRANSPORT_FAILED;
}

/* ---- Memory ---- */

static void deregister_memory(weft_endpoint_t *endpoint, const weft_region_t *region) {
    (void)endpoint;
    struct ofi_registration *registration = region->handle;
    *registration->place = registration->next;
    if (registration->next) registration->next->place = registration->place;
    fi_close(&registration->mr->fid);
    free(registration);
}

static weft_transport_result_t register_memory(weft_endpoint_t *endpoint, void *start, size_t bytes,
                                               weft_region_t *region) {
    int mode = endpoint->info->domain_attr->mr_mode;
    struct ofi_registration *registration = malloc(sizeof *registration);
    if (!registration) return ofi_fail(endpoint, "malloc", -FI_ENOMEM);
    if (!SUCCEEDS(fi_mr_reg, endpoint->domain, start, bytes, FI_SEND | FI_RECV | FI_WRITE | FI_REMOTE_WRITE,
                  0, ++endpoint->next_key, 0, &registration->mr, NULL)) {
        free(registration);
        return WEFT_TRANSPORT_FAILED;
    }
    struct fid_mr *mr = registration->mr;
    registration->next = endpoint->registrations;
    registration->place = &endpoint->registrations;
    if (registration->next) registration->next->place = &registration->next;
    endpoint->registrations = region->handle = registration;
    if ((mode & FI_MR_ENDPOINT) &&
        !(SUCCEEDS(fi_mr_bind, mr, &endpoint->ep->fid, 0) && SUCCEEDS(fi_mr_enable, mr))) {
        deregister_memory(endpoint, region);
        return WEFT_TRANSPORT_FAILED;
    }
    region->address = mode & FI_MR_VIRT_ADDR ? (uintptr_t)start : 0;
    region->key = fi_mr_key(mr);
    return WEFT_TRANSPORT_OK;
}

/* ---- The endpoint ---- */

static bool provider_is(const weft_endpoint_t *endpoint, const char *name) {
    return strcmp(endpoint->info->fabric_attr->prov_name, name) == 0;
}

/* A queue with a descriptor to sleep on, where the provider has one that works. */
static bool open_completions(weft_endpoint_t *endpoint, int nranks) {
    size_t size = LEAST_COMPLETIONS + (size_t)nranks * COMPLETIONS_PER_PEER;
    struct fi_cq_attr attributes = {.size = size < MOST_COMPLETIONS ? size : MOST_COMPLETIONS,
                                    .format = FI_CQ_FORMAT_DATA,
                                    .wait_obj = FI_WAIT_FD};
    /* That provider's descriptor is always ready. */
    if (!provider_is(endpoint, "net") &&
        fi_cq_open(endpoint->domain, &attributes, &endpoint->completions, NULL) == 0) {
        if (fi_control(&endpoint->completions->fid, FI_GETWAIT, &endpoint->wait_fd) != 0)
            endpoint->wait_fd = -1;
        return true;
    }
    attributes.wait_obj = FI_WAIT_NONE;
    return SUCCEEDS(fi_cq_open, endpoint->domain, &attributes, &endpoint->completions, NULL);
}

static bool open_objects(weft_endpoint_t *endpoint, int nranks) {
    struct fi_av_attr addresses = {.type = FI_AV_TABLE, .count = (size_t)nranks};
    return succeeds(endpoint, "fi_fabric",
                    endpoint->library->fabric(endpoint->info->fabric_attr, &endpoint->fabric, NULL)) &&
           SUCCEEDS(fi_domain, endpoint->fabric, endpoint->info, &endpoint->domain, NULL) &&
           SUCCEEDS(fi_eq_open, endpoint->fabric, &(struct fi_eq_attr){.wait_obj = FI_WAIT_NONE},
                    &endpoint->events, NULL) &&
           open_completions(endpoint, nranks) &&
           SUCCEEDS(fi_av_open, endpoint->domain, &addresses, &endpoint->addresses, NULL) &&
           SUCCEEDS(fi_endpoint, endpoint->domain, endpoint->info, &endpoint->ep, NULL) &&
           SUCCEEDS(fi_ep_bind, endpoint->ep, &endpoint->events->fid, 0) &&
           SUCCEEDS(fi_ep_bind, endpoint->ep, &endpoint->completions->fid, FI_TRANSMIT | FI_RECV) &&
           SUCCEEDS(fi_ep_bind, endpoint->ep, &endpoint->addresses->fid, 0) &&
           SUCCEEDS(fi_enable, endpoint->ep);
}

static bool prepare_requests(weft_endpoint_t *endpoint) {
    if (register_memory(endpoint, endpoint->requests, sizeof endpoint->requests,
                        &endpoint->requests_region) != WEFT_TRANSPORT_OK)
        return false;
    for (int i = 0; i < OFI_RECEIVES + OFI_TRANSMITS; i++) {
        struct ofi_request **list =
            i < OFI_RECEIVES ? &endpoint->unposted_receives : &endpoint->free_transmits;
        endpoint->requests[i].next = *list;
        *list = &endpoint->requests[i];
    }
    ofi_post_receives(endpoint);
    return true;
}

static bool describe(weft_endpoint_t *endpoint, weft_endpoint_info_t *info) {
    size_t length = sizeof info->address;
    snprintf(info->fabric, sizeof info->fabric, "libfabric %s, protocol %u.%u",
             endpoint->info->fabric_attr->prov_name, endpoint->info->ep_attr->protocol,
             endpoint->info->ep_attr->protocol_version);
    info->writes_from_any_memory = !(endpoint->info->domain_attr->mr_mode & FI_MR_LOCAL);
    return SUCCEEDS(fi_getname, &endpoint->ep->fid, info->address, &length);
}

static void close_endpoint(weft_endpoint_t *endpoint) {
    if (endpoint->ep) fi_close(&endpoint->ep->fid);
    for (struct ofi_registration *registration = endpoint->registrations, *next; registration;
         registration = next) {
        next = registration->next;
        fi_close(&registration->mr->fid);
        free(registration);
    }
    if (endpoint->addresses) fi_close(&endpoint->addresses->fid);
    if (endpoint->completions) fi_close(&endpoint->completions->fid);
    if (endpoint->events) fi_close(&endpoint->events->fid);
    if (endpoint->domain) fi_close(&endpoint->domain->fid);
    if (endpoint->fabric) fi_close(&endpoint->fabric->fid);
    endpoint->library->freeinfo(endpoint->info);
    free(endpoint);
}

static weft_transport_result_t open_endpoint(const weft_endpoint_options_t *options, weft_endpoint_t **opened,
                                             weft_endpoint_info_t *info) {
    const struct ofi_library *library = ofi_library_load(options->error);
    struct fi_info *provider =
        library ? ofi_choose_provider(library, options->ip_address, options->error) : NULL;
    if (!provider) return WEFT_TRANSPORT_FAILED;
    weft_endpoint_t *endpoint = calloc(1, sizeof *endpoint);
    if (!endpoint) {
        library->freeinfo(provider);
        snprintf(options->error, WEFT_TRANSPORT_TEXT_BYTES, "out of memory");
        return WEFT_TRANSPORT_FAILED;
    }
    endpoint->library = library;
    endpoint->error = options->error;
    endpoint->info = provider;
    endpoint->wait_fd = -1;
    /* What TCP has taken, the kernel delivers; asking for more would cost an answer to every write. */
    bool kernel_delivers =
        library->tcp_is_unbuffered && (provider_is(endpoint, "net") || provider_is(endpoint, "tcp") ||
                                       provider_is(endpoint, "tcp;ofi_rxm"));
    endpoint->completion_flags =
        FI_COMPLETION | (kernel_delivers ? FI_INJECT_COMPLETE : FI_TRANSMIT_COMPLETE);
    if (open_objects(endpoint, options->nranks) && prepare_requests(endpoint) && describe(endpoint, info)) {
        *opened = endpoint;
        return WEFT_TRANSPORT_OK;
    }
    close_endpoint(endpoint);
    return WEFT_TRANSPORT_FAILED;
}

static weft_transport_result_t connect_peer(weft_endpoint_t *endpoint, const uint8_t *address,
                                            uint64_t *peer) {
    int inserted = fi_av_insert(endpoint->addresses, address, 1, peer, 0, NULL);
    return result_of(succeeds(endpoint, "fi_av_insert",
                              inserted == 1  ? 0
                              : inserted < 0 ? inserted
                                             : -FI_EADDRNOTAVAIL));
}

const weft_transport_t weft_transport_plugin = {
    .abi = WEFT_TRANSPORT_ABI,
    .size = sizeof(weft_transport_t),
    .open = open_endpoint,
    .close = close_endpoint,
    .connect = connect_peer,
    .register_memory = register_memory,
    .deregister_memory = deregister_memory,
    .write = ofi_write,
    .send = ofi_send,
    .poll = ofi_poll,
    .prepare_sleep = ofi_prepare_sleep,
};
