/* This machine. What hwloc finds goes through its XML, so that one reader serves files and detection alike.
 */
#include "topology/machine/sources.h"
#include "topology/turns.h"

#include <hwloc.h>
#include <stdlib.h>
#include <string.h>

static bool load(hwloc_topology_t tree) {
    /* These find nothing that is needed here, but start GPU runtimes or call an X server. "pci" is
     * libpciaccess, which leaks, and only adds names to the devices that hwloc finds in /sys. */
    static const char *const unwanted[] = {"cuda", "gl", "levelzero", "nvml", "opencl", "pci", "rsmi"};
    for (size_t i = 0; i < WEFT_LENGTH(unwanted); i++)
        hwloc_topology_set_components(tree, HWLOC_TOPOLOGY_COMPONENTS_FLAG_BLACKLIST, unwanted[i]);
    hwloc_topology_set_flags(tree, HWLOC_TOPOLOGY_FLAG_INCLUDE_DISALLOWED |
                                       HWLOC_TOPOLOGY_FLAG_DONT_CHANGE_BINDING);
    hwloc_topology_set_io_types_filter(tree, HWLOC_TYPE_FILTER_KEEP_ALL);
    return hwloc_topology_load(tree) == 0;
}

static weft_status_t read_tree(hwloc_topology_t tree, struct weft_draft *draft) {
    char *text;
    int bytes;
    if (hwloc_topology_export_xmlbuffer(tree, &text, &bytes, 0) != 0)
        return weft_fail_errno("hwloc cannot describe this machine");
    weft_status_t status =
        weft_read_text("hwloc's view of this machine", text, strnlen(text, (size_t)bytes), draft);
    hwloc_free_xmlbuffer(tree, text);
    if (status == WEFT_OK && hwloc_topology_is_thissystem(tree)) weft_ask_sysfs("", draft);
    return status;
}

static weft_status_t ask_hwloc(struct weft_draft *draft) {
    hwloc_topology_t tree;
    if (hwloc_topology_init(&tree) != 0) return weft_fail_errno("hwloc cannot start");

    /* Left to itself, hwloc passes over a file that it cannot parse, and describes the wrong machine. */
    const char *file = getenv("HWLOC_XMLFILE");
    bool has_file = file && *file;
    weft_status_t status = WEFT_OK;
    if ((!has_file || hwloc_topology_set_xml(tree, file) == 0) && load(tree))
        status = read_tree(tree, draft);
    else if (has_file)
        status = weft_read_file(file, draft);
    else
        weft_draft_guess(draft, "hwloc cannot read this machine, so its PCI tree is unknown.");
    hwloc_topology_destroy(tree);
    return status;
}

static weft_status_t apply_file(const char *file, struct weft_draft *draft) {
    struct weft_draft *described;
    weft_status_t status = weft_draft_create(&described);
    if (status == WEFT_OK) status = weft_read_file(file, described);
    if (status == WEFT_OK && (status = weft_overlay(draft, described)) != WEFT_OK)
        weft_set_error("%s: %s", file, weft_error_text());
    free(described);
    return status;
}

weft_status_t weft_machine_detect(const char *file, struct weft_machine *machine) {
    *machine = (struct weft_machine){0};
    struct weft_draft *draft;
    weft_status_t status = weft_draft_create(&draft);
    if (status != WEFT_OK) return status;
    weft_copy_name(draft->name, sizeof draft->name, "this machine");

    if (weft_hwloc_enter()) {
        status = ask_hwloc(draft);
        weft_hwloc_leave();
    } else {
        weft_draft_guess(draft,
                         "This process was forked while hwloc was at work, so its PCI tree is unknown.");
    }

    if (status == WEFT_OK) status = weft_ask_nvml(draft);
    if (status == WEFT_OK && file && *file) status = apply_file(file, draft);
    if (status == WEFT_OK) status = weft_draft_finish(draft, machine);
    free(draft);
    return status;
}
