/* The NIC behind one of libfabric's offers. */
#include "provider.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

void ofi_name_device(const struct fi_info *offer, char *name, size_t capacity) {
    const struct fi_device_attr *device = offer->nic ? offer->nic->device_attr : NULL;
    const char *domain = offer->domain_attr->name ? offer->domain_attr->name : "";
    /* Only a NIC's domain has a suffix for the type of endpoint, and only a NIC is sure to have a name. */
    bool is_nic = ofi_family_of(offer->fabric_attr->prov_name)->has_devices;
    snprintf(name, capacity, "%s", is_nic && device && device->name ? device->name : domain);
    char *suffix = strrchr(name, '-');
    if (is_nic && suffix && strcmp(suffix, "-rdm") == 0) *suffix = '\0';
}

/* The low byte of a GUID such as "0a1b:2c3d:0001:0203" tells which of its card's devices an EFA NIC is. */
static int read_kin(const char *name) {
    char path[128], guid[32];
    snprintf(path, sizeof path, "/sys/class/infiniband/%s/node_guid", name);
    FILE *file = fopen(path, "re");
    if (!file) return 0;
    const char *last_group = fgets(guid, sizeof guid, file) ? strrchr(guid, ':') : NULL;
    fclose(file);
    return last_group ? (int)(strtoul(last_group + 1, NULL, 16) & 0xff) : 0;
}

weft_device_t ofi_describe_device(const struct fi_info *offer) {
    weft_device_t device = {0};
    ofi_name_device(offer, device.name, sizeof device.name);
    const struct fi_bus_attr *bus = offer->nic ? offer->nic->bus_attr : NULL;
    if (bus && bus->bus_type == FI_BUS_PCI)
        snprintf(device.pci, sizeof device.pci, "%04x:%02x:%02x.%x", bus->attr.pci.domain_id,
                 bus->attr.pci.bus_id, bus->attr.pci.device_id, bus->attr.pci.function_id);
    if (ofi_family_of(offer->fabric_attr->prov_name)->is_efa) device.kin = read_kin(device.name);
    return device;
}
