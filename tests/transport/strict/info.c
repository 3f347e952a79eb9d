/* Making, copying and freeing a struct fi_info, and the library's other plain calls. */
#include "objects.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* Zeroes after each struct, for the fields that a caller's newer headers may have there. */
enum { TAIL_BYTES = 128 };

struct nic_record {
    struct fid_nic nic;
    struct fi_device_attr device;
    struct fi_bus_attr bus;
    struct fi_link_attr link;
    int index;
    char name[16];
};

uint32_t fi_version(void) {
    return FI_VERSION(2, 1);
}

const char *fi_strerror(int errnum) {
    switch (errnum) {
    case FI_ETOOSMALL: return "The buffer is too small";
    case FI_EAVAIL: return "An error is waiting to be read";
    case FI_EBADFLAGS: return "Those flags are not supported";
    case FI_ENOCQ: return "No completion queue is bound";
    case FI_ENOAV: return "No address vector is bound";
    default: return strerror(errnum);
    }
}

struct fid_nic *describe_nic(int nic) {
    struct nic_record *record = zeroed(sizeof *record);
    *record = (struct nic_record){
        .nic = {{.fclass = FI_CLASS_NIC}, &record->device, &record->bus, &record->link, NULL},
        .device = {record->name, settings.p4d ? "0xefa0" : "0xefa1", "0", "0x1d0f", "efa", "0.0.0.0"},
        .bus = {FI_BUS_PCI, {settings.pci[nic]}},
        .link = {"EFA-strict", SEND_LIMIT, 100000000000, FI_LINK_UP, "Ethernet"},
        .index = nic};
    snprintf(record->name, sizeof record->name, "rdmap%ds0", nic);
    return &record->nic;
}

static void *copy_of(const void *original, size_t size) {
    void *copy = zeroed(size + TAIL_BYTES);
    return original ? memcpy(copy, original, size) : copy;
}

static char *copy_text(const char *text) {
    return text ? copy_of(text, strlen(text)) : NULL;
}

struct fi_info *fi_dupinfo(const struct fi_info *info) {
    struct fi_info *copy = copy_of(info, sizeof *info);
    copy->next = NULL;
    if (copy->src_addr) copy->src_addr = copy_of(copy->src_addr, copy->src_addrlen);
    if (copy->dest_addr) copy->dest_addr = copy_of(copy->dest_addr, copy->dest_addrlen);
    if (copy->nic) copy->nic = describe_nic(((struct nic_record *)copy->nic)->index);
    copy->tx_attr = copy_of(copy->tx_attr, sizeof *copy->tx_attr);
    copy->rx_attr = copy_of(copy->rx_attr, sizeof *copy->rx_attr);
    copy->ep_attr = copy_of(copy->ep_attr, sizeof *copy->ep_attr);
    copy->domain_attr = copy_of(copy->domain_attr, sizeof *copy->domain_attr);
    copy->fabric_attr = copy_of(copy->fabric_attr, sizeof *copy->fabric_attr);
    copy->domain_attr->name = copy_text(copy->domain_attr->name);
    copy->fabric_attr->name = copy_text(copy->fabric_attr->name);
    copy->fabric_attr->prov_name = copy_text(copy->fabric_attr->prov_name);
    return copy;
}

void fi_freeinfo(struct fi_info *info) {
    for (struct fi_info *next; info; info = next) {
        next = info->next;
        void *parts[] = {info->src_addr,
                         info->dest_addr,
                         info->nic,
                         info->tx_attr,
                         info->rx_attr,
                         info->ep_attr,
                         info->domain_attr->name,
                         info->domain_attr,
                         info->fabric_attr->name,
                         info->fabric_attr->prov_name,
                         info->fabric_attr,
                         info};
        for (size_t i = 0; i < sizeof parts / sizeof *parts; i++) free(parts[i]);
    }
}
