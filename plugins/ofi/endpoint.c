/* Opening an endpoint, and making its peers known. */
#include "endpoint.h"

#include <rdma/fi_cm.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

enum { SOFTWARE_COMPLETIONS = 4096, MOST_COMPLETIONS = 32768, LEAST_COMPLETIONS = 512 };

static size_t least(size_t one, size_t other) {
    return one < other ? one : other;
}

/* ---- The completion queue ---- */

static int try_completions(weft_endpoint_t *endpoint, size_t size, enum fi_wait_obj wait) {
    struct fi_cq_attr attributes = {.size = size, .format = FI_CQ_FORMAT_DATA, .wait_obj = wait};
    struct fid_cq *completions;
    int code = fi_cq_open(endpoint->domain, &attributes, &completions, NULL);
    if (code != 0) return code;
    endpoint->completions = completions;
    endpoint->completions_size = attributes.size ? least(size, attributes.size) : size;
    if (wait == FI_WAIT_NONE || fi_control(&completions->fid, FI_GETWAIT, &endpoint->wait_fd) != 0)
        endpoint->wait_fd = -1;
    return 0;
}

/* No attribute tells the longest queue that a NIC has, nor whether there is a descriptor to sleep on. */
static bool open_completions(weft_endpoint_t *endpoint) {
    bool descriptor_is_always_ready = strcmp(endpoint->info->fabric_attr->prov_name, "net") == 0;
    size_t size = endpoint->family->is_software ? SOFTWARE_COMPLETIONS : MOST_COMPLETIONS;
    for (;; size /= 2) {
        if (!descriptor_is_always_ready && try_completions(endpoint, size, FI_WAIT_FD) == 0) return true;
        int code = try_completions(endpoint, size, FI_WAIT_NONE);
        if (code == 0 || size <= LEAST_COMPLETIONS) return ofi_succeeds(endpoint, "fi_cq_open", code);
    }
}

/* ---- Options ---- */

static int forbid(weft_endpoint_t *endpoint, int option) {
    bool permitted = false;
    return fi_setopt(&endpoint->ep->fid, FI_OPT_ENDPOINT, option, &permitted, sizeof permitted);
}

/* A call to CUDA could wait for the very kernel that waits for the data. A provider refuses to do without
 * such calls if the NIC cannot reach the GPU or there is no CUDA, and an old one does not know the option. */
static void set_options(weft_endpoint_t *endpoint) {
    bool offers_gpu_memory = endpoint->info->caps & FI_HMEM;
    bool avoids_cuda = offers_gpu_memory && forbid(endpoint, OFI_OPT_CUDA_API_PERMITTED) == 0;
    if (!offers_gpu_memory && !endpoint->family->is_efa) return;
    /* A flush has to go through the NIC. Before this option, forbidding CUDA turned shared memory off. */
    int code = forbid(endpoint, OFI_OPT_SHARED_MEMORY_PERMITTED);
    endpoint->takes_gpu_memory = avoids_cuda && (code == 0 || code == -FI_ENOPROTOOPT);
}

/* ---- Opening ---- */

static bool open_objects(weft_endpoint_t *endpoint, int nranks) {
    struct fi_av_attr addresses = {.type = FI_AV_TABLE, .count = (size_t)nranks + 1};
    return ofi_succeeds(endpoint, "fi_fabric",
                        endpoint->library->fabric(endpoint->info->fabric_attr, &endpoint->fabric, NULL)) &&
           SUCCEEDS(fi_domain, endpoint->fabric, endpoint->info, &endpoint->domain, NULL) &&
           SUCCEEDS(fi_eq_open, endpoint->fabric, &(struct fi_eq_attr){.wait_obj = FI_WAIT_NONE},
                    &endpoint->events, NULL) &&
           open_completions(endpoint) &&
           SUCCEEDS(fi_av_open, endpoint->domain, &addresses, &endpoint->addresses, NULL) &&
           SUCCEEDS(fi_endpoint, endpoint->domain, endpoint->info, &endpoint->ep, NULL);
}

static bool enable(weft_endpoint_t *endpoint) {
    set_options(endpoint);
    return SUCCEEDS(fi_ep_bind, endpoint->ep, &endpoint->events->fid, 0) &&
           SUCCEEDS(fi_ep_bind, endpoint->ep, &endpoint->completions->fid, FI_TRANSMIT | FI_RECV) &&
           SUCCEEDS(fi_ep_bind, endpoint->ep, &endpoint->addresses->fid, 0) &&
           SUCCEEDS(fi_enable, endpoint->ep);
}

static struct ofi_request *chain(struct ofi_request *requests, size_t count) {
    for (size_t i = 1; i < count; i++) requests[i - 1].next = &requests[i];
    return requests;
}

/* They have pages of their own, since a child of fork may lose every page that is registered. */
static bool prepare_requests(weft_endpoint_t *endpoint) {
    size_t page = (size_t)sysconf(_SC_PAGESIZE), bytes = (OFI_REQUESTS_BYTES + page - 1) / page * page;
    void *pages = mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (pages == MAP_FAILED) return ofi_succeeds(endpoint, "mmap", -FI_ENOMEM);
    endpoint->requests = pages;
    weft_region_t region;
    weft_memory_t memory = {sizeof memory, pages, bytes, .gpu = -1, .dmabuf = -1};
    if (ofi_register(endpoint, &memory, &region) != WEFT_TRANSPORT_OK) return false;
    endpoint->requests_registration = region.handle;
    endpoint->requests_descriptor = ofi_descriptor_of(&region);
    endpoint->unposted_receives =
        chain(endpoint->requests, least(OFI_RECEIVES, endpoint->info->rx_attr->size));
    endpoint->free_transmits =
        chain(endpoint->requests + OFI_RECEIVES, least(OFI_TRANSMITS, endpoint->info->tx_attr->size));
    return ofi_post_receives(endpoint);
}

static bool learn_address(weft_endpoint_t *endpoint, uint8_t *address) {
    size_t length = WEFT_TRANSPORT_ADDRESS_BYTES;
    if (!SUCCEEDS(fi_getname, &endpoint->ep->fid, address, &length)) return false;
    if (endpoint->family->is_tcp) ofi_note_listener(&endpoint->listener, address, length);
    return !endpoint->takes_gpu_memory ||
           ofi_connect(endpoint, address, &endpoint->self) == WEFT_TRANSPORT_OK;
}

/* What is left of the queue when each request has an entry there; one at least, as 0 means any number. */
static size_t room_for_arrivals(const weft_endpoint_t *endpoint) {
    size_t own = least(OFI_RECEIVES, endpoint->info->rx_attr->size) +
                 least(OFI_TRANSMITS, endpoint->info->tx_attr->size);
    return endpoint->completions_size > own ? endpoint->completions_size - own : 1;
}

static void describe(const weft_endpoint_t *endpoint, weft_endpoint_info_t *info) {
    const struct fi_info *offer = endpoint->info;
    bool is_software = endpoint->family->is_software;
    snprintf(info->fabric, sizeof info->fabric, "libfabric %s, protocol %u.%u", ofi_provider_name(offer),
             offer->ep_attr->protocol, offer->ep_attr->protocol_version);
    info->writes_from_any_memory = is_software && !(offer->domain_attr->mr_mode & FI_MR_LOCAL);
    info->takes_gpu_memory = endpoint->takes_gpu_memory;
    info->most_arrivals = is_software ? 0 : room_for_arrivals(endpoint);
    info->silence_hint = endpoint->family->silence_hint;
}

static weft_endpoint_t *create(const struct ofi_library *library, const struct ofi_choice *choice,
                               char *error) {
    weft_endpoint_t *endpoint = malloc(sizeof *endpoint);
    if (!endpoint) {
        library->freeinfo(choice->offers);
        snprintf(error, WEFT_TRANSPORT_TEXT_BYTES, "out of memory");
        return NULL;
    }
    const struct ofi_family *family = ofi_family_of(choice->info->fabric_attr->prov_name);
    /* What TCP has taken, the kernel delivers; asking for more would cost an answer to every write. */
    bool kernel_delivers = family->is_tcp && library->tcp_is_unbuffered;
    *endpoint = (weft_endpoint_t){
        .completion_flags = FI_COMPLETION | (kernel_delivers ? FI_INJECT_COMPLETE : FI_TRANSMIT_COMPLETE),
        .library = library,
        .family = family,
        .error = error,
        .offers = choice->offers,
        .info = choice->info,
    };
    return endpoint;
}

/* AGAIN means that another process took the port first. */
static weft_transport_result_t try_opening(const struct ofi_library *library,
                                           const weft_endpoint_options_t *options, struct ofi_ports *ports,
                                           weft_endpoint_t **opened, weft_endpoint_info_t *info) {
    struct ofi_choice choice;
    weft_endpoint_t *endpoint =
        ofi_choose(library, options, &choice) ? create(library, &choice, options->error) : NULL;
    if (!endpoint) return WEFT_TRANSPORT_FAILED;
    weft_endpoint_info_t whole = {.size = info->size, .is_fallback = choice.is_fallback};
    if (!(ofi_take_port(ports, endpoint->info, options->error) && open_objects(endpoint, options->nranks) &&
          enable(endpoint) && prepare_requests(endpoint) && learn_address(endpoint, whole.address))) {
        bool lost_port = ports->count > 0 && endpoint->error_code == FI_EADDRINUSE;
        ofi_destroy(endpoint);
        return lost_port ? WEFT_TRANSPORT_AGAIN : WEFT_TRANSPORT_FAILED;
    }
    describe(endpoint, &whole);
    memcpy(info, &whole, least(info->size, sizeof whole));
    ofi_note_opened(endpoint);
    *opened = endpoint;
    return WEFT_TRANSPORT_OK;
}

weft_transport_result_t ofi_open(const struct ofi_library *library, const weft_endpoint_options_t *options,
                                 weft_endpoint_t **opened, weft_endpoint_info_t *info) {
    struct ofi_ports ports = ofi_ports_for(options);
    weft_transport_result_t result = WEFT_TRANSPORT_AGAIN;
    while (result == WEFT_TRANSPORT_AGAIN) result = try_opening(library, options, &ports, opened, info);
    return result;
}

weft_transport_result_t ofi_connect(weft_endpoint_t *endpoint, const uint8_t *address, uint64_t *peer) {
    if (endpoint->info->addr_format == FI_ADDR_STR && !memchr(address, '\0', WEFT_TRANSPORT_ADDRESS_BYTES))
        return ofi_fail(endpoint, "an address without an end", -FI_EINVAL);
    int inserted = fi_av_insert(endpoint->addresses, address, 1, peer, 0, NULL);
    if (inserted == 1) return WEFT_TRANSPORT_OK;
    return ofi_fail(endpoint, "fi_av_insert", inserted < 0 ? inserted : -FI_EADDRNOTAVAIL);
}
