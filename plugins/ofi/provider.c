/* Choosing among libfabric's providers. WEFT_PROVIDER names one, and FI_PROVIDER narrows what is offered. */
#include "provider.h"

#include <ctype.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define ANY_PROVIDER ""

struct search {
    const struct ofi_library *library;
    const weft_endpoint_options_t *options;
    const weft_device_t *device; /* the only one that will do, or NULL */
    const char *filter;          /* FI_PROVIDER, or NULL */
    char wanted[64];             /* WEFT_PROVIDER */
    const char *candidates[8];   /* best first, up to a NULL */
};

/* ---- What to look for ---- */

static void normalise(const char *text, char *name, size_t capacity) {
    while (isspace((unsigned char)*text)) text++;
    size_t length = strnlen(text, capacity - 1);
    while (length > 0 && isspace((unsigned char)text[length - 1])) length--;
    for (size_t i = 0; i < length; i++) name[i] = (char)tolower((unsigned char)text[i]);
    name[length] = '\0';
}

static void begin_search(struct search *search, const struct ofi_library *library,
                         const weft_endpoint_options_t *options) {
    const char *filter = getenv("FI_PROVIDER");
    *search = (struct search){library, options, .filter = filter && *filter ? filter : NULL};
    normalise(options->provider ? options->provider : "", search->wanted, sizeof search->wanted);
    const char **next = search->candidates;
    bool is_free = !*search->wanted;
    if (is_free) {
        *next++ = "efa-direct";
        *next++ = "efa";
        *next++ = "verbs";
        *next++ = "cxi";
    }
    /* In libfabric 1.17, "tcp" is layered and slow, and "net" is what later became "tcp". */
    if (is_free || strcmp(search->wanted, "tcp") == 0) *next++ = "net";
    *next++ = is_free ? "tcp" : search->wanted;
    if (is_free && search->filter) *next = ANY_PROVIDER;
}

/* EFA's two fabrics are one provider to libfabric. */
static const char *provider_of(const char *candidate) {
    return strcmp(candidate, "efa-direct") == 0 ? "efa" : candidate;
}

/* ---- What libfabric offers ---- */

/* Tags or ordering would rule out efa-direct. FI_RX_CQ_DATA would make each write there use up a receive;
 * without it, NICs that need that, or that cannot write, are offered only on the fabric "efa". */
static void describe_needs(struct fi_info *hints, bool gpu_memory) {
    hints->caps = FI_MSG | FI_RMA | FI_SEND | FI_RECV | FI_READ | FI_WRITE | FI_REMOTE_READ |
                  FI_REMOTE_WRITE | (gpu_memory ? FI_HMEM : 0);
    hints->mode = FI_CONTEXT | FI_CONTEXT2;
    hints->ep_attr->type = FI_EP_RDM;
    hints->domain_attr->mr_mode = FI_MR_LOCAL | FI_MR_VIRT_ADDR | FI_MR_ALLOCATED | FI_MR_PROV_KEY |
                                  FI_MR_ENDPOINT | (gpu_memory ? FI_MR_HMEM : 0);
    hints->domain_attr->cq_data_size = sizeof(uint32_t);
    hints->domain_attr->threading = FI_THREAD_DOMAIN;
    hints->domain_attr->av_type = FI_AV_TABLE;
}

static struct fi_info *query(const struct ofi_library *library, const char *provider, const char *ip_address,
                             bool gpu_memory) {
    struct fi_info *hints = library->dupinfo(NULL), *offers = NULL;
    if (!hints) return NULL;
    describe_needs(hints, gpu_memory);
    hints->fabric_attr->prov_name = *provider ? (char *)provider : NULL;
    if (library->getinfo(library->api, ip_address, NULL, ip_address ? FI_SOURCE : 0, hints, &offers) != 0)
        offers = NULL;
    hints->fabric_attr->prov_name = NULL; /* it was only lent */
    library->freeinfo(hints);
    return offers;
}

static struct fi_info *query_rail(const struct search *search, const char *candidate, bool gpu_memory) {
    const char *provider = provider_of(candidate), *ip_address = search->options->ip_address;
    struct fi_info *offers = query(search->library, provider, NULL, gpu_memory);
    /* To a provider such as shm, the address would be a name, and the same for all endpoints. */
    if (!offers || !ofi_is_over_ip(offers) || ofi_family_of(offers->fabric_attr->prov_name)->has_devices ||
        !ip_address || !*ip_address)
        return offers;
    search->library->freeinfo(offers);
    return query(search->library, provider, ip_address, gpu_memory);
}

static bool has_suffix(const char *text, const char *suffix) {
    const char *last = text ? strrchr(text, *suffix) : NULL;
    return last && strcmp(last, suffix) == 0;
}

static bool is_usable(const struct fi_info *offer) {
    const struct fi_domain_attr *domain = offer->domain_attr;
    return offer->ep_attr->max_msg_size >= WEFT_TRANSPORT_WRITE_BYTES &&
           domain->cq_data_size >= sizeof(uint32_t) && domain->mr_key_size <= sizeof(uint64_t) &&
           !has_suffix(domain->name, "-dgrm") && !has_suffix(domain->name, "-dgram") &&
           !has_suffix(domain->name, "-xrc");
}

static bool is_on_device(const struct fi_info *offer, const weft_device_t *device) {
    char name[sizeof device->name];
    ofi_name_device(offer, name, sizeof name);
    return strcmp(name, device->name) == 0;
}

static bool suits(const struct search *search, const char *candidate, const struct fi_info *offer) {
    return is_usable(offer) && ofi_is_efa_direct(offer) == (strcmp(candidate, "efa-direct") == 0) &&
           (!search->device || is_on_device(offer, search->device));
}

/* A NIC is offered once for each of its addresses. Its IPv6 one is often link-local. */
static struct fi_info *best_offer(const struct search *search, const char *candidate,
                                  struct fi_info *offers) {
    struct fi_info *first = NULL;
    for (struct fi_info *offer = offers; offer; offer = offer->next) {
        if (!suits(search, candidate, offer)) continue;
        if (offer->addr_format == FI_SOCKADDR_IN) return offer;
        if (!first) first = offer;
    }
    return first;
}

static bool try_memory(const struct search *search, const char *candidate, bool gpu_memory,
                       struct ofi_choice *choice) {
    choice->offers = query_rail(search, candidate, gpu_memory);
    choice->info = best_offer(search, candidate, choice->offers);
    if (!choice->info && choice->offers) search->library->freeinfo(choice->offers);
    return choice->info != NULL;
}

static bool try_candidate(const struct search *search, const char *candidate, struct ofi_choice *choice) {
    /* Software could move a GPU's memory only by calling CUDA. */
    bool gpu_memory = search->options->for_gpu && !ofi_family_of(provider_of(candidate))->is_software;
    return (gpu_memory && try_memory(search, candidate, true, choice)) ||
           try_memory(search, candidate, false, choice);
}

/* ---- When there is none ---- */

static bool is_first_of_its_name(const struct fi_info *offers, const struct fi_info *offer) {
    for (; offers != offer; offers = offers->next)
        if (is_usable(offers) && strcmp(ofi_provider_name(offers), ofi_provider_name(offer)) == 0)
            return false;
    return true;
}

static void list_available(const struct ofi_library *library, char *text, size_t capacity) {
    struct fi_info *offers = query(library, ANY_PROVIDER, NULL, false);
    size_t length = 0;
    snprintf(text, capacity, "none");
    for (const struct fi_info *offer = offers; offer && length < capacity; offer = offer->next)
        if (is_usable(offer) && is_first_of_its_name(offers, offer))
            length += (size_t)snprintf(text + length, capacity - length, "%s%s", length ? ", " : "",
                                       ofi_provider_name(offer));
    if (offers) library->freeinfo(offers);
}

static void explain_absence(const struct search *search) {
    char available[128], place[80] = "";
    const char *ip_address = search->options->ip_address;
    if (search->device)
        snprintf(place, sizeof place, " on %s", search->device->name);
    else if (ip_address && *ip_address && !ofi_family_of(provider_of(search->wanted))->has_devices)
        snprintf(place, sizeof place, " at %s", ip_address);
    list_available(search->library, available, sizeof available);
    uint32_t version = search->library->version();
    snprintf(search->options->error, WEFT_TRANSPORT_TEXT_BYTES,
             "libfabric %u.%u has no provider with reliable RDMA writes%s%s%s%s%s; available: %s",
             FI_MAJOR(version), FI_MINOR(version), place, *search->wanted ? " for WEFT_PROVIDER=" : "",
             search->wanted, search->filter ? " within FI_PROVIDER=" : "",
             search->filter ? search->filter : "", available);
}

/* ---- The choice ---- */

/* Returns the candidate that is taken, or NULL. */
static const char *find(const struct search *search, bool skips_nics, struct ofi_choice *choice) {
    for (const char *const *candidate = search->candidates; *candidate; candidate++) {
        if (skips_nics && ofi_family_of(provider_of(*candidate))->has_devices) continue;
        if (try_candidate(search, *candidate, choice)) return *candidate;
    }
    explain_absence(search);
    return NULL;
}

bool ofi_choose(const struct ofi_library *library, const weft_endpoint_options_t *options,
                struct ofi_choice *choice) {
    struct search search;
    begin_search(&search, library, options);
    search.device = options->device;
    choice->is_fallback = !options->device && !*search.wanted && !search.filter;
    return find(&search, choice->is_fallback, choice) != NULL;
}

static bool is_listed(const struct fi_info *offer, const weft_device_t *devices, int count) {
    for (int i = 0; i < count; i++)
        if (is_on_device(offer, &devices[i])) return true;
    return false;
}

int ofi_find_devices(const struct ofi_library *library, const weft_endpoint_options_t *options,
                     weft_device_t *devices, int capacity) {
    struct search search;
    struct ofi_choice choice;
    begin_search(&search, library, options);
    const char *candidate = find(&search, false, &choice);
    if (!candidate) return -1;
    int count = 0;
    if (ofi_family_of(choice.info->fabric_attr->prov_name)->has_devices)
        for (const struct fi_info *offer = choice.offers; offer && count < capacity; offer = offer->next)
            if (suits(&search, candidate, offer) && !is_listed(offer, devices, count))
                devices[count++] = ofi_describe_device(offer);
    library->freeinfo(choice.offers);
    return count;
}
