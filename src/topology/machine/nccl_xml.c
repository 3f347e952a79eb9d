/* NCCL's topology XML: a dump, or a vendor's hint with little more than addresses. */
#include "topology/machine/catalog.h"
#include "topology/machine/scan.h"
#include "topology/machine/sources.h"

#include <stdlib.h>
#include <string.h>

enum { MOST_NUMA = 1 << 16, TARGET_SWITCH = 0x068000, TARGET_CPU = 0x068001, IGNORED = WEFT_NOWHERE - 1 };

struct reader {
    const struct weft_xml *xml;
    struct weft_draft *draft;
    int *item_of; /* for each element: the item that it describes or lies in, WEFT_NOWHERE or IGNORED */
    int first_cpu;
};

static double number(const struct reader *reader, int element, const char *attribute) {
    return weft_leading_number(weft_xml_get(reader->xml, element, attribute));
}

static int first_child(const struct reader *reader, int element, const char *name) {
    return weft_xml_next(reader->xml, element, element, name);
}

/* A missing one is 0. */
static weft_status_t read_id(const struct reader *reader, int element, const char *attribute, unsigned *id) {
    const char *text = weft_xml_get(reader->xml, element, attribute);
    *id = 0;
    if (weft_is_blank(text) || (weft_scan_hex(&text, id) && weft_is_blank(text))) return WEFT_OK;
    return weft_xml_refuse(reader->xml, element, attribute, "a hexadecimal number");
}

static double link_rate(const struct reader *reader, int element) {
    double transfers = number(reader, element, "link_speed");
    double payload = transfers < 8 ? 8.0 / 10 : 128.0 / 130;
    return weft_from_gigabits(transfers * payload * number(reader, element, "link_width"));
}

/* A dump from a multi-node NVLink domain has the other machines' CPUs too. */
static bool is_of_another_host(const struct reader *reader, int cpu) {
    const char *host = weft_xml_get(reader->xml, cpu, "host_hash");
    const char *first = weft_xml_get(reader->xml, reader->first_cpu, "host_hash");
    return *host && *first && strcmp(host, first) != 0;
}

static weft_status_t read_cpu(const struct reader *reader, int element, int *item) {
    const char *id = weft_xml_get(reader->xml, element, "numaid");
    if (is_of_another_host(reader, element)) {
        weft_draft_guess(reader->draft, "The file describes several hosts, and only the first is read.");
        *item = IGNORED;
        return WEFT_OK;
    }
    if (weft_is_blank(id) || weft_scan_char(&id, '-')) return WEFT_OK;

    uint64_t numa;
    if (!weft_scan_whole(&id, &numa) || !weft_is_blank(id) || numa > MOST_NUMA)
        return weft_xml_refuse(reader->xml, element, "numaid", "a NUMA node's number");
    struct weft_item node = {.part = {.kind = WEFT_NUMA_NODE, .parent = WEFT_NOWHERE, .numa = (int)numa}};
    if (!weft_read_mask(weft_xml_get(reader->xml, element, "affinity"), node.part.cpus))
        return weft_xml_refuse(reader->xml, element, "affinity", "a mask of CPUs");
    *item = weft_draft_find_numa(reader->draft, node.part.numa);
    return *item == WEFT_NOWHERE ? weft_draft_add(reader->draft, &node, item) : WEFT_OK;
}

/* NCCL lists all the ports of a card under its first function. Sockets have port 0 and no GPUDirect. */
static void read_ports(const struct reader *reader, int nic, struct weft_item *item) {
    for (int net = nic; (net = weft_xml_next(reader->xml, nic, net, "net"));) {
        if (!*item->part.name)
            weft_copy_name(item->part.name, sizeof item->part.name, weft_xml_get(reader->xml, net, "name"));
        item->line_rate += weft_from_gigabits(number(reader, net, "speed") / 1000);
        item->has_verbs |= number(reader, net, "gdr") > 0 || number(reader, net, "port") > 0;
        item->has_netdev = true;
    }
}

static bool classify(const struct reader *reader, int element, struct weft_item *item) {
    int gpu = first_child(reader, element, "gpu"), nic = first_child(reader, element, "nic");
    if (gpu) {
        item->part.kind = WEFT_GPU;
        item->sm = (int)weft_least(number(reader, gpu, "sm"), 1000);
        item->nvlinks_are_known = item->sm > 0; /* a dump, which lists them all */
        return item->vendor != WEFT_VENDOR_AMD;
    }
    if (nic) {
        item->part.kind = WEFT_NIC;
        if (item->pci_class == 0) item->pci_class = WEFT_CLASS_ETHERNET;
        read_ports(reader, nic, item);
        return true;
    }
    if (first_child(reader, element, "pci")) {
        item->part.kind = WEFT_PCIE_SWITCH;
        return true;
    }
    item->part.kind = WEFT_UNIDENTIFIED;
    return weft_identify(item) || item->pci_class == 0;
}

static weft_status_t read_pci(const struct reader *reader, int element, int *index) {
    struct weft_item item = {.part = {.parent = *index, .uplink = link_rate(reader, element)}};
    if (!weft_read_address(weft_xml_get(reader->xml, element, "busid"), item.part.pci))
        return weft_xml_refuse(reader->xml, element, "busid", "a PCI address");
    weft_status_t status = read_id(reader, element, "class", &item.pci_class);
    if (status == WEFT_OK) status = read_id(reader, element, "vendor", &item.vendor);
    if (status == WEFT_OK) status = read_id(reader, element, "device", &item.device);
    if (status != WEFT_OK) return status;
    if (item.pci_class > 0xffff) item.pci_class >>= 8; /* the programming interface */

    if (classify(reader, element, &item)) return weft_draft_add(reader->draft, &item, index);
    reader->draft->foreign_gpus += weft_is_foreign_gpu(&item);
    *index = IGNORED;
    return WEFT_OK;
}

/* A NIC with no PCI device, such as a container's, is listed under every CPU. */
static weft_status_t read_virtual_nic(const struct reader *reader, int element, int parent) {
    struct weft_item nic = {
        .part = {.kind = WEFT_NIC, .parent = parent}, .pci_class = WEFT_CLASS_ETHERNET, .has_netdev = true};
    read_ports(reader, element, &nic);
    nic.part.uplink = nic.line_rate;
    for (int i = 0; i < reader->draft->nitems; i++) {
        const struct weft_part *other = &reader->draft->items[i].part;
        if (other->kind == WEFT_NIC && strcmp(other->name, nic.part.name) == 0) return WEFT_OK;
    }
    return weft_draft_add(reader->draft, &nic, NULL);
}

static weft_status_t read_element(const struct reader *reader, int element) {
    const struct weft_xml *xml = reader->xml;
    int parent = xml->elements[element].parent, *item = &reader->item_of[element];
    *item = reader->item_of[parent];
    if (*item == IGNORED) return WEFT_OK;
    if (parent == 0 && weft_xml_is(xml, element, "cpu")) return read_cpu(reader, element, item);
    if (*item != WEFT_NOWHERE && weft_is_device(reader->draft->items[*item].part.kind))
        return weft_xml_is(xml, element, "pci") ? weft_fail(WEFT_INVALID_ARGUMENT, "<pci> is inside a device")
                                                : WEFT_OK;
    if (weft_xml_is(xml, element, "pci")) return read_pci(reader, element, item);
    return weft_xml_is(xml, element, "nic") ? read_virtual_nic(reader, element, *item) : WEFT_OK;
}

static weft_status_t read_nvlink(const struct reader *reader, int element, int gpu) {
    struct weft_draft *draft = reader->draft;
    double rate = number(reader, element, "count") * weft_nvlink_rate(&draft->items[gpu]);
    char pci[WEFT_PCI_BYTES];
    unsigned target_class;
    weft_status_t status = read_id(reader, element, "tclass", &target_class);
    if (status != WEFT_OK) return status;
    if (rate == 0) return weft_xml_refuse(reader->xml, element, "count", "a number of links");

    bool hidden = !weft_read_address(weft_xml_get(reader->xml, element, "target"), pci);
    if (target_class == TARGET_CPU) return weft_draft_add_nvlink(draft, gpu, WEFT_THE_CPU, rate);
    if (target_class == TARGET_SWITCH || hidden) return weft_draft_add_switch_link(draft, gpu, pci, rate);
    int peer = weft_draft_find_device(draft, pci); /* a dump leaves out the GPUs that its job did not use */
    return peer == WEFT_NOWHERE ? WEFT_OK : weft_draft_add_nvlink(draft, gpu, peer, rate);
}

static weft_status_t read_link(const struct reader *reader, int element) {
    int gpu = reader->item_of[element];
    if (gpu < 0 || reader->draft->items[gpu].part.kind != WEFT_GPU) return WEFT_OK;
    if (weft_xml_is(reader->xml, element, "nvlink")) return read_nvlink(reader, element, gpu);
    if (!weft_xml_is(reader->xml, element, "c2c")) return WEFT_OK;
    double rate = number(reader, element, "count") * number(reader, element, "bw") / 1000;
    return weft_draft_add_nvlink(reader->draft, gpu, WEFT_THE_CPU, rate);
}

weft_status_t weft_read_nccl(const struct weft_xml *xml, struct weft_draft *draft) {
    struct reader reader = {xml, draft, NULL, weft_xml_next(xml, 0, 0, "cpu")};
    if (!reader.first_cpu)
        return weft_xml_locate(
            xml, 0, weft_fail(WEFT_INVALID_ARGUMENT, "it is not NCCL's topology: <system> has no <cpu>"));
    if (!(reader.item_of = calloc((size_t)xml->nelements, sizeof *reader.item_of)))
        return weft_fail_memory(xml->origin);

    weft_status_t status = WEFT_OK;
    reader.item_of[0] = WEFT_NOWHERE;
    for (int i = 1; status == WEFT_OK && i < xml->nelements; i++)
        status = weft_xml_locate(xml, i, read_element(&reader, i));
    for (int i = 1; status == WEFT_OK && i < xml->nelements; i++)
        status = weft_xml_locate(xml, i, read_link(&reader, i));
    free(reader.item_of);
    return status;
}
