/* The tree in hwloc's XML, versions 1 to 3. */
#include "topology/machine/catalog.h"
#include "topology/machine/scan.h"
#include "topology/machine/sources.h"

#include <stdlib.h>
#include <string.h>

enum { NEWEST_VERSION = 3, MOST_NUMA = 1 << 16, MASK_BITS = 64 * WEFT_CPU_MASK_WORDS };

/* What an object passes down to those inside it. */
struct context {
    int locality;     /* the nearest element with a set of NUMA nodes, or 0 */
    int item;         /* the nearest bridge or device, or WEFT_NOWHERE */
    bool is_port;     /* a root port or a switch's downstream port: one end of a link, and no part */
    double port_rate; /* at that end */
};

struct reader {
    const struct weft_xml *xml;
    struct weft_draft *draft;
    struct context *contexts; /* for each element */
    int version;
};

static bool has_type(const struct weft_xml *xml, int element, const char *types) {
    return weft_xml_is(xml, element, "object") && weft_xml_says(xml, element, "type", types);
}

static const char *info(const struct weft_xml *xml, int object, const char *names) {
    for (int child = object; (child = weft_xml_next(xml, object, child, "info"));)
        if (weft_xml_says(xml, child, "name", names)) return weft_xml_get(xml, child, "value");
    return "";
}

static weft_status_t read_mask(const struct weft_xml *xml, int element, const char *attribute,
                               uint64_t *mask) {
    if (weft_read_mask(weft_xml_get(xml, element, attribute), mask)) return WEFT_OK;
    return weft_xml_refuse(xml, element, attribute, "a bit mask");
}

static weft_status_t read_numa_node(const struct reader *reader, int element) {
    const struct weft_xml *xml = reader->xml;
    if (!has_type(xml, element, "numanode") || weft_xml_says(xml, element, "subtype", "gpumemory"))
        return WEFT_OK;
    double numa = weft_leading_number(weft_xml_get(xml, element, "os_index"));
    if (numa > MOST_NUMA) return weft_xml_refuse(xml, element, "os_index", "a NUMA node's number");
    if (weft_draft_find_numa(reader->draft, (int)numa) != WEFT_NOWHERE) return WEFT_OK;
    struct weft_item node = {.part = {.kind = WEFT_NUMA_NODE, .parent = WEFT_NOWHERE, .numa = (int)numa}};
    weft_status_t status = read_mask(xml, element, "cpuset", node.part.cpus);
    return status == WEFT_OK ? weft_draft_add(reader->draft, &node, NULL) : status;
}

/* Puts the top of a PCI tree under its first local NUMA node. Others with the same CPUs, or none, are only
 * more memory; but one with other CPUs means that the firmware did not say where the tree is. */
static weft_status_t place_by_locality(const struct reader *reader, int locality, struct weft_item *top) {
    uint64_t nodes[WEFT_CPU_MASK_WORDS];
    weft_status_t status = read_mask(reader->xml, locality, "nodeset", nodes);
    if (status == WEFT_OK) status = read_mask(reader->xml, locality, "cpuset", top->part.cpus);
    const struct weft_part *home = NULL;
    for (int i = 0; status == WEFT_OK && i < reader->draft->nitems; i++) {
        const struct weft_part *node = &reader->draft->items[i].part;
        int bit = node->numa % MASK_BITS;
        if (node->kind != WEFT_NUMA_NODE || !(nodes[bit / 64] >> bit % 64 & 1)) continue;
        if (home && weft_mask_is_empty(node->cpus)) continue;
        if (home && !weft_mask_is_empty(home->cpus)) {
            top->numa_is_guessed |= memcmp(home->cpus, node->cpus, sizeof node->cpus) != 0;
        } else {
            home = node;
            top->part.parent = i;
        }
    }
    return status;
}

static weft_status_t add(const struct reader *reader, struct context *context, struct weft_item *item) {
    item->part.parent = context->item;
    weft_status_t status =
        context->item == WEFT_NOWHERE ? place_by_locality(reader, context->locality, item) : WEFT_OK;

    /* The two ends of a link may each give their own best speed. */
    if (context->port_rate > 0 && (item->part.uplink == 0 || context->port_rate < item->part.uplink))
        item->part.uplink = context->port_rate;
    *context = (struct context){.locality = context->locality};
    return status == WEFT_OK ? weft_draft_add(reader->draft, item, &context->item) : status;
}

/* pci_type is "0302 [10de:2330] ...". */
static weft_status_t read_function(const struct weft_xml *xml, int element, struct weft_item *item) {
    item->part.uplink = weft_leading_number(weft_xml_get(xml, element, "pci_link_speed"));
    if (!weft_read_address(weft_xml_get(xml, element, "pci_busid"), item->part.pci))
        return weft_xml_refuse(xml, element, "pci_busid", "a PCI address");
    const char *ids = weft_xml_get(xml, element, "pci_type");
    if (weft_is_blank(ids) || (weft_scan_hex(&ids, &item->pci_class) && weft_scan_char(&ids, '[') &&
                               weft_scan_hex(&ids, &item->vendor) && weft_scan_char(&ids, ':') &&
                               weft_scan_hex(&ids, &item->device)))
        return WEFT_OK;
    return weft_xml_refuse(xml, element, "pci_type", "a class with [vendor:device]");
}

/* A port leads to one card. Virtual machines have bridges that lead to several, in a port's place. */
static bool fans_out(const struct weft_xml *xml, int bridge) {
    char first[WEFT_PCI_BYTES] = "", pci[WEFT_PCI_BYTES];
    for (int child = bridge; (child = weft_xml_next(xml, bridge, child, "object"));) {
        if (!weft_read_address(weft_xml_get(xml, child, "pci_busid"), pci)) continue;
        if (!*first)
            memcpy(first, pci, sizeof first);
        else if (has_type(xml, child, "bridge") || strncmp(first, pci, strlen(pci) - 1) != 0)
            return true;
    }
    return false;
}

/* Below a host bridge, ports and switches' upstream ports come by turns. */
static weft_status_t read_bridge(const struct reader *reader, int element, struct context *context) {
    struct weft_item item = {.part.kind = WEFT_PCIE_SWITCH};
    if (weft_is_blank(weft_xml_get(reader->xml, element, "pci_busid"))) {
        item.part.kind = WEFT_HOST_BRIDGE;
        weft_copy_name(item.part.name, sizeof item.part.name,
                       weft_xml_get(reader->xml, element, "bridge_pci"));
        return add(reader, context, &item);
    }
    weft_status_t status = read_function(reader->xml, element, &item);
    if (status != WEFT_OK) return status;
    if (context->is_port || fans_out(reader->xml, element)) return add(reader, context, &item);
    context->is_port = true;
    context->port_rate = item.part.uplink;
    return WEFT_OK;
}

/* Version 3 turned osdev_type from a number into a set of bits. */
static void read_drivers(const struct reader *reader, int element, struct weft_item *nic) {
    enum { NETWORK = 2, OPENFABRICS = 3, NETWORK_BIT = 16, OPENFABRICS_BIT = 32 };
    const struct weft_xml *xml = reader->xml;
    for (int child = element; (child = weft_xml_next(xml, element, child, "object"));) {
        unsigned type = (unsigned)weft_leading_number(weft_xml_get(xml, child, "osdev_type"));
        bool verbs = reader->version < 3 ? type == OPENFABRICS : (type & OPENFABRICS_BIT) != 0;
        bool netdev = reader->version < 3 ? type == NETWORK : (type & NETWORK_BIT) != 0;
        if (verbs || (netdev && !*nic->part.name))
            weft_copy_name(nic->part.name, sizeof nic->part.name, weft_xml_get(xml, child, "name"));
        nic->has_verbs |= verbs;
        nic->has_netdev |= netdev;
    }
}

static weft_status_t read_device(const struct reader *reader, int element, struct context *context) {
    const struct weft_xml *xml = reader->xml;
    struct weft_item item = {.part.kind = WEFT_NVSWITCH};
    weft_status_t status = read_function(xml, element, &item);
    if (status != WEFT_OK) return status;
    reader->draft->foreign_gpus += weft_is_foreign_gpu(&item);
    if (!weft_xml_says(xml, element, "subtype", "nvswitch") && !weft_identify(&item)) return WEFT_OK;
    if (item.part.kind == WEFT_NIC) read_drivers(reader, element, &item);
    if (item.part.kind == WEFT_GPU)
        weft_copy_name(item.part.name, sizeof item.part.name, info(xml, element, "pcidevice"));
    return add(reader, context, &item);
}

static weft_status_t read_object(const struct reader *reader, int element) {
    const struct weft_xml *xml = reader->xml;
    struct context *context = &reader->contexts[element];
    *context = reader->contexts[xml->elements[element].parent];
    if (*weft_xml_get(xml, element, "nodeset")) context->locality = element;
    if (!has_type(xml, element, "bridge|pcidev")) return WEFT_OK;
    if (context->item != WEFT_NOWHERE && weft_is_device(reader->draft->items[context->item].part.kind))
        return weft_fail(WEFT_INVALID_ARGUMENT, "a PCI object is inside a device");
    return has_type(xml, element, "bridge") ? read_bridge(reader, element, context)
                                            : read_device(reader, element, context);
}

static weft_status_t read_header(struct reader *reader) {
    const struct weft_xml *xml = reader->xml;
    int machine = weft_xml_next(xml, 0, 0, "object");
    if (!machine)
        return weft_fail(WEFT_INVALID_ARGUMENT, "it is not hwloc's topology: <topology> has no <object>");
    double version = weft_leading_number(weft_xml_get(xml, 0, "version"));
    if (version >= NEWEST_VERSION + 1)
        return weft_xml_refuse(xml, 0, "version", "one of hwloc's versions 1 to 3");
    reader->version = (int)version;

    const char *product = info(xml, machine, "dmiproductname|platformmodel");
    if (*product) weft_copy_name(reader->draft->name, sizeof reader->draft->name, product);
    return WEFT_OK;
}

weft_status_t weft_read_hwloc(const struct weft_xml *xml, struct weft_draft *draft) {
    struct reader reader = {xml, draft, calloc((size_t)xml->nelements, sizeof *reader.contexts), 0};
    if (!reader.contexts) return weft_fail_memory(xml->origin);
    reader.contexts[0].item = WEFT_NOWHERE;

    weft_status_t status = weft_xml_locate(xml, 0, read_header(&reader));
    for (int i = 1; status == WEFT_OK && i < xml->nelements; i++)
        status = weft_xml_locate(xml, i, read_numa_node(&reader, i));
    for (int i = 1; status == WEFT_OK && i < xml->nelements; i++)
        status = weft_xml_locate(xml, i, read_object(&reader, i));
    free(reader.contexts);
    return status == WEFT_OK ? weft_read_hwloc_links(xml, draft) : status;
}
