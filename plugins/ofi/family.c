/* What libfabric does not tell about its providers. */
#include "provider.h"

#include <string.h>

static const char efa_hint[] = "the security group must allow all traffic from and to itself";
static const char verbs_hint[] =
    "the NICs' IP addresses must reach each other, and RoCE needs UDP port 4791 open";
static const char tcp_hint[] =
    "the addresses must reach each other, and no firewall may block high TCP ports";
static const char udp_hint[] =
    "the addresses must reach each other, and no firewall may block high UDP ports";

static const struct ofi_family families[] = {
    {"efa", .has_devices = true, .is_efa = true, .silence_hint = efa_hint},
    {"verbs", .has_devices = true, .needs_draining = true, .silence_hint = verbs_hint},
    {"cxi", .has_devices = true},
    {"net", .is_software = true, .is_tcp = true, .silence_hint = tcp_hint},
    {"tcp", .is_software = true, .is_tcp = true, .silence_hint = tcp_hint},
    {"sockets", .is_software = true, .silence_hint = tcp_hint},
    {"udp", .is_software = true, .silence_hint = udp_hint},
    {"shm", .is_software = true, .shares_mappings = true,
     .silence_hint = "shm reaches only the processes of one machine"},
};

const struct ofi_family *ofi_family_of(const char *provider) {
    static const struct ofi_family unknown = {.name = ""};
    size_t length = strcspn(provider, ";");
    for (size_t i = 0; i < sizeof families / sizeof *families; i++)
        if (strlen(families[i].name) == length && strncmp(families[i].name, provider, length) == 0)
            return &families[i];
    return &unknown;
}

bool ofi_is_over_ip(const struct fi_info *offer) {
    return offer->addr_format == FI_SOCKADDR || offer->addr_format == FI_SOCKADDR_IN ||
           offer->addr_format == FI_SOCKADDR_IN6;
}

bool ofi_is_efa_direct(const struct fi_info *offer) {
    return offer->fabric_attr->name && strcmp(offer->fabric_attr->name, "efa-direct") == 0;
}

const char *ofi_provider_name(const struct fi_info *offer) {
    return ofi_is_efa_direct(offer) ? "efa-direct" : offer->fabric_attr->prov_name;
}
