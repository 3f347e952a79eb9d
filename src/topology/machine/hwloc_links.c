/* hwloc's NVLinkBandwidth: a matrix in MB/s, over GPUs' OS devices, NVSwitches and CPU packages. */
#include "topology/machine/scan.h"
#include "topology/machine/sources.h"

#include <string.h>

enum { MOST_ENDS = 256 };

struct matrix {
    const struct weft_xml *xml;
    int element, nends;
    uint64_t ids[MOST_ENDS];
    int items[MOST_ENDS]; /* or WEFT_NOWHERE, WEFT_HIDDEN_SWITCH or WEFT_THE_CPU */
};

/* An id is a number, perhaps after a word: "332", "OSDev:332", "obj332". */
static bool scan_id(const char **text, uint64_t *id) {
    *text += strcspn(*text, "0123456789");
    return weft_scan_whole(text, id);
}

static weft_status_t read_ids(struct matrix *matrix) {
    const struct weft_xml *xml = matrix->xml;
    for (int list = matrix->element; (list = weft_xml_next(xml, matrix->element, list, "indexes"));) {
        uint64_t id;
        for (const char *text = weft_xml_text(xml, list); scan_id(&text, &id); matrix->nends++) {
            if (matrix->nends == MOST_ENDS)
                return weft_fail(WEFT_INVALID_ARGUMENT, "NVLinkBandwidth has more than %d objects",
                                 MOST_ENDS);
            matrix->ids[matrix->nends] = id;
            matrix->items[matrix->nends] = WEFT_NOWHERE;
        }
    }
    return WEFT_OK;
}

static int item_of_object(const struct weft_xml *xml, const struct weft_draft *draft, int object) {
    if (!weft_xml_says(xml, object, "type", "osdev|pcidev")) return WEFT_THE_CPU;
    bool is_driver = weft_xml_says(xml, object, "type", "osdev");
    char pci[WEFT_PCI_BYTES];
    weft_read_address(weft_xml_get(xml, is_driver ? xml->elements[object].parent : object, "pci_busid"), pci);
    int item = weft_draft_find_device(draft, pci);
    return item == WEFT_NOWHERE && !is_driver ? WEFT_HIDDEN_SWITCH : item;
}

static void find_ends(struct matrix *matrix, const struct weft_draft *draft) {
    const struct weft_xml *xml = matrix->xml;
    for (int object = 1; object < xml->nelements; object++) {
        const char *text = weft_xml_get(xml, object, "gp_index");
        if (!*text) text = weft_xml_get(xml, object, "id");
        uint64_t id;
        if (!weft_xml_is(xml, object, "object") || !scan_id(&text, &id)) continue;
        for (int end = 0; end < matrix->nends; end++)
            if (matrix->ids[end] == id && matrix->items[end] == WEFT_NOWHERE)
                matrix->items[end] = item_of_object(xml, draft, object);
    }
}

static weft_status_t add_cell(const struct matrix *matrix, int cell, uint64_t megabytes,
                              struct weft_draft *draft) {
    int from = matrix->items[cell / matrix->nends], to = matrix->items[cell % matrix->nends];
    bool from_gpu = from >= 0 && draft->items[from].part.kind == WEFT_GPU;
    if (!from_gpu || to == from || to == WEFT_NOWHERE || megabytes == 0) return WEFT_OK;
    return weft_draft_add_nvlink(draft, from, to, (double)megabytes / 1000);
}

static weft_status_t read_cells(const struct matrix *matrix, struct weft_draft *draft) {
    const struct weft_xml *xml = matrix->xml;
    int cells = 0, wanted = matrix->nends * matrix->nends;
    weft_status_t status = WEFT_OK;
    for (int list = matrix->element; (list = weft_xml_next(xml, matrix->element, list, "u64values"));) {
        for (const char *text = weft_xml_text(xml, list); !weft_is_blank(text); cells++) {
            uint64_t megabytes;
            if (!weft_scan_whole(&text, &megabytes))
                return weft_fail(WEFT_INVALID_ARGUMENT, "NVLinkBandwidth has \"%.20s\" for a number", text);
            if (cells < wanted) status = add_cell(matrix, cells, megabytes, draft);
            if (status != WEFT_OK) return status;
        }
    }
    if (cells == wanted) return WEFT_OK;
    return weft_fail(WEFT_INVALID_ARGUMENT, "NVLinkBandwidth has %d values for %d objects", cells,
                     matrix->nends);
}

static int find_matrix(const struct weft_xml *xml) {
    for (int i = 1; i < xml->nelements; i++)
        if ((weft_xml_is(xml, i, "distances2") || weft_xml_is(xml, i, "distances2hetero")) &&
            weft_xml_says(xml, i, "name", "nvlinkbandwidth"))
            return i;
    return 0;
}

weft_status_t weft_read_hwloc_links(const struct weft_xml *xml, struct weft_draft *draft) {
    struct matrix matrix = {.xml = xml, .element = find_matrix(xml)};
    if (!matrix.element) return WEFT_OK;
    weft_status_t status = read_ids(&matrix);
    if (status == WEFT_OK) {
        find_ends(&matrix, draft);
        status = read_cells(&matrix, draft);
    }
    return weft_xml_locate(xml, matrix.element, status);
}
