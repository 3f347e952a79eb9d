/* fi_getinfo: what EFA's two fabrics offer, and which hints rule them out. */
#include "objects.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#define MESSAGE_CAPS (FI_SEND | FI_RECV)
#define RMA_CAPS (FI_READ | FI_WRITE | FI_REMOTE_READ | FI_REMOTE_WRITE)
#define REACH_CAPS (FI_LOCAL_COMM | FI_REMOTE_COMM)

enum { NAME_BYTES = 32, KEY_BYTES = 4, IMMEDIATE_BYTES = 4 };
enum { MR_MODE = FI_MR_VIRT_ADDR | FI_MR_ALLOCATED | FI_MR_PROV_KEY };

static const char *fabric_name(bool direct) {
    return direct ? "efa-direct" : "efa";
}

static char *domain_name(int nic, char name[NAME_BYTES]) {
    snprintf(name, NAME_BYTES, "rdmap%ds0-rdm", nic);
    return name;
}

static bool admits(const char *wanted, const char *name) {
    return !wanted || strcasecmp(wanted, name) == 0;
}

int nic_of_domain(const char *name) {
    char own[NAME_BYTES];
    for (int nic = 0; name && nic < settings.nics; nic++)
        if (admits(name, domain_name(nic, own))) return nic;
    return -1;
}

/* FI_PROVIDER lists the providers to use, or after a caret those to leave out. */
static bool filter_admits_efa(void) {
    const char *list = getenv("FI_PROVIDER");
    if (!list || !*list) return true;
    bool excludes = *list == '^';
    for (list += excludes; *list; list += *list == ',') {
        size_t length = strcspn(list, ",");
        if (length == strlen("efa") && strncasecmp(list, "efa", length) == 0) return !excludes;
        list += length;
    }
    return excludes;
}

static int needed_mr_mode(const struct fi_info *hints, bool direct) {
    return MR_MODE | (direct ? FI_MR_LOCAL : 0) | (hints->caps & FI_HMEM ? FI_MR_HMEM : 0);
}

static bool domain_suits(const struct fi_info *hints, bool direct) {
    const struct fi_domain_attr *domain = hints->domain_attr;
    return !(needed_mr_mode(hints, direct) & ~domain->mr_mode) && domain->cq_data_size <= IMMEDIATE_BYTES &&
           (direct || domain->data_progress != FI_PROGRESS_AUTO);
}

static bool endpoint_suits(const struct fi_info *hints, bool direct) {
    uint64_t caps = FI_MSG | FI_RMA | MESSAGE_CAPS | RMA_CAPS | REACH_CAPS | FI_SOURCE |
                    (settings.hmem == HMEM_OFF ? 0 : FI_HMEM);
    const struct fi_tx_attr *tx = hints->tx_attr;
    const struct fi_rx_attr *rx = hints->rx_attr;
    return !(hints->caps & ~caps) && (!direct || hints->mode & FI_CONTEXT2) &&
           (hints->ep_attr->type == FI_EP_UNSPEC || hints->ep_attr->type == FI_EP_RDM) &&
           (!direct || hints->ep_attr->max_msg_size <= RMA_LIMIT) && !tx->msg_order && !rx->msg_order &&
           tx->size <= (size_t)settings.tx_size && rx->size <= (size_t)settings.rx_size &&
           tx->inject_size <= INJECT_LIMIT && tx->iov_limit <= 1 && rx->iov_limit <= 1 &&
           tx->rma_iov_limit <= 1;
}

static bool suits(const struct fi_info *hints, int nic, bool direct) {
    char name[NAME_BYTES];
    return admits(hints->fabric_attr->prov_name, "efa") &&
           admits(hints->fabric_attr->name, fabric_name(direct)) &&
           admits(hints->domain_attr->name, domain_name(nic, name)) &&
           (hints->addr_format == FI_FORMAT_UNSPEC || hints->addr_format == FI_ADDR_EFA) &&
           domain_suits(hints, direct) && endpoint_suits(hints, direct);
}

static uint64_t granted_caps(uint64_t wanted) {
    uint64_t caps = (wanted ? wanted : FI_MSG | FI_RMA) | REACH_CAPS;
    if (caps & FI_MSG && !(caps & MESSAGE_CAPS)) caps |= MESSAGE_CAPS;
    if (caps & FI_RMA && !(caps & RMA_CAPS)) caps |= RMA_CAPS;
    return caps;
}

static void describe_domain(struct fi_domain_attr *domain, const struct fi_info *hints, bool direct) {
    const struct fi_domain_attr *wanted = hints->domain_attr;
    *domain =
        (struct fi_domain_attr){.threading = wanted->threading ? wanted->threading : FI_THREAD_DOMAIN,
                                .control_progress = FI_PROGRESS_AUTO,
                                .data_progress = direct ? FI_PROGRESS_AUTO : FI_PROGRESS_MANUAL,
                                .resource_mgmt = direct ? FI_RM_DISABLED : FI_RM_ENABLED,
                                .av_type = FI_AV_TABLE,
                                .mr_mode = needed_mr_mode(hints, direct) | (wanted->mr_mode & FI_MR_LOCAL),
                                .mr_key_size = KEY_BYTES,
                                .cq_data_size = IMMEDIATE_BYTES,
                                .cq_cnt = 512,
                                .ep_cnt = 256,
                                .mr_iov_limit = 1,
                                .caps = REACH_CAPS};
}

static struct fi_info *offer(uint32_t version, const struct fi_info *hints, int nic, bool direct) {
    char name[NAME_BYTES];
    struct fi_info *info = fi_dupinfo(NULL);
    info->caps = info->tx_attr->caps = info->rx_attr->caps = granted_caps(hints->caps);
    info->mode = info->tx_attr->mode = info->rx_attr->mode = direct ? FI_CONTEXT2 : 0;
    info->addr_format = FI_ADDR_EFA;
    info->nic = describe_nic(nic);
    info->tx_attr->size = hints->tx_attr->size ? hints->tx_attr->size : (size_t)settings.tx_size;
    info->rx_attr->size = hints->rx_attr->size ? hints->rx_attr->size : (size_t)settings.rx_size;
    info->tx_attr->iov_limit = info->tx_attr->rma_iov_limit = info->rx_attr->iov_limit = 1;
    info->tx_attr->inject_size = INJECT_LIMIT;
    info->ep_attr->type = FI_EP_RDM;
    info->ep_attr->protocol = FI_PROTO_EFA;
    info->ep_attr->protocol_version = direct ? 1 : 4;
    info->ep_attr->max_msg_size = !direct ? SIZE_MAX : info->caps & FI_RMA ? RMA_LIMIT : SEND_LIMIT;
    describe_domain(info->domain_attr, hints, direct);
    info->domain_attr->name = strdup(domain_name(nic, name));
    *info->fabric_attr =
        (struct fi_fabric_attr){NULL, strdup(fabric_name(direct)), strdup("efa"), fi_version(), version};
    return info;
}

static struct fi_info *list_offers(uint32_t version, const struct fi_info *hints) {
    struct fi_info *first = NULL, **end = &first;
    for (int direct = !settings.p4d; direct >= 0; direct--) {
        for (int nic = 0; nic < settings.nics; nic++) {
            if (!suits(hints, nic, direct)) continue;
            *end = offer(version, hints, nic, direct);
            end = &(*end)->next;
        }
    }
    return first;
}

int fi_getinfo(uint32_t version, const char *node, const char *service, uint64_t flags,
               const struct fi_info *hints, struct fi_info **info) {
    (void)flags;
    settings_read();
    *info = NULL;
    if (version > fi_version()) return -FI_ENOSYS;
    if (node || service || !filter_admits_efa()) return -FI_ENODATA;
    struct fi_info *wanted = fi_dupinfo(hints);
    if (!hints) {
        wanted->mode = FI_CONTEXT2;
        wanted->domain_attr->mr_mode = MR_MODE | FI_MR_LOCAL;
    }
    *info = list_offers(version, wanted);
    fi_freeinfo(wanted);
    return *info ? 0 : -FI_ENODATA;
}
