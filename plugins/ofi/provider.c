/* Choosing among libfabric's providers. FI_PROVIDER narrows what it offers. */
#include "library.h"

#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <weft/transport.h>

struct candidate {
    const char *name;
    bool over_ip;
};

/* Best first. In libfabric 1.17, "tcp" is layered and slow, and "net" is what later became "tcp". The last
 * entry takes whatever FI_PROVIDER names. */
static const struct candidate candidates[] = {
    {"efa", false}, {"verbs", false}, {"net", true}, {"tcp", true}, {NULL, true}};

/* No tags and no ordering are asked for, since either would rule out EFA's direct path. */
static void describe_needs(struct fi_info *hints) {
    hints->caps = FI_MSG | FI_RMA | FI_SEND | FI_RECV | FI_WRITE | FI_REMOTE_WRITE;
    hints->mode = FI_CONTEXT | FI_CONTEXT2;
    hints->ep_attr->type = FI_EP_RDM;
    hints->domain_attr->mr_mode =
        FI_MR_LOCAL | FI_MR_VIRT_ADDR | FI_MR_ALLOCATED | FI_MR_PROV_KEY | FI_MR_ENDPOINT;
    hints->domain_attr->cq_data_size = sizeof(uint32_t);
    hints->domain_attr->threading = FI_THREAD_DOMAIN;
}

static struct fi_info *query(const struct ofi_library *library, struct candidate candidate,
                             const char *ip_address) {
    struct fi_info *hints = library->dupinfo(NULL), *found = NULL;
    if (!hints) return NULL;
    describe_needs(hints);
    hints->fabric_attr->prov_name = candidate.name ? strdup(candidate.name) : NULL;
    uint32_t version = FI_VERSION(1, 17); /* whatever the headers' is: later ones mean larger structs */
    if (library->version() < version) version = library->version();
    if (library->getinfo(version, candidate.over_ip ? ip_address : NULL, NULL,
                         candidate.over_ip ? FI_SOURCE : 0, hints, &found) != 0)
        found = NULL;
    library->freeinfo(hints);
    return found;
}

struct fi_info *ofi_choose_provider(const struct ofi_library *library, const char *ip_address, char *error) {
    for (size_t i = 0; i < sizeof candidates / sizeof *candidates; i++) {
        struct fi_info *found = query(library, candidates[i], ip_address);
        if (found) return found;
    }
    const char *filter = getenv("FI_PROVIDER");
    snprintf(error, WEFT_TRANSPORT_TEXT_BYTES,
             "libfabric has no provider with reliable RDMA writes at %s%s%s; see fi_info", ip_address,
             filter ? " within FI_PROVIDER=" : "", filter ? filter : "");
    return NULL;
}
