/* What Linux knows of a NIC's ports. */
#include "topology/line.h"
#include "topology/machine/scan.h"
#include "topology/machine/sources.h"

#include <glob.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>

/* Each of these returns the rate of a port, or -1 if it is down. */

static double read_verbs_port(const char *port, struct weft_item *nic) {
    struct weft_line layer = weft_read_line(port, "link_layer");
    nic->has_verbs = true;
    if (strstr(layer.text, "InfiniBand")) nic->layer = WEFT_LAYER_INFINIBAND;
    if (strstr(layer.text, "Ethernet")) nic->layer = WEFT_LAYER_ETHERNET;
    if (strstr(weft_read_line(port, "state").text, "DOWN")) return -1;
    return weft_from_gigabits(weft_leading_number(weft_read_line(port, "rate").text));
}

static double read_interface(const char *interface, struct weft_item *nic) {
    nic->has_netdev = true;
    if (strstr(weft_read_line(interface, "operstate").text, "down")) return -1;
    return weft_from_gigabits(weft_leading_number(weft_read_line(interface, "speed").text) / 1000);
}

/* Returns whether the NIC has ports of this sort. */
static bool read_ports(const char *root, const char *ports,
                       double (*read_port)(const char *, struct weft_item *), struct weft_item *nic) {
    char pattern[PATH_MAX];
    snprintf(pattern, sizeof pattern, "%s/sys/bus/pci/devices/%s/%s", root, nic->part.pci, ports);
    glob_t found = {0};
    bool any = glob(pattern, 0, NULL, &found) == 0;
    nic->is_down = any;
    for (size_t i = 0; any && i < found.gl_pathc; i++) {
        double rate = read_port(found.gl_pathv[i], nic);
        if (rate < 0) continue;
        nic->line_rate += rate;
        nic->is_down = false;
    }
    globfree(&found);
    return any;
}

void weft_ask_sysfs(const char *root, struct weft_draft *draft) {
    for (int i = 0; i < draft->nitems; i++) {
        struct weft_item *nic = &draft->items[i];
        if (nic->part.kind != WEFT_NIC) continue;
        if (!read_ports(root, "infiniband/*/ports/*", read_verbs_port, nic) &&
            !read_ports(root, "net/*", read_interface, nic))
            read_ports(root, "virtio*/net/*", read_interface, nic);
        if (nic->is_down) weft_draft_guess(draft, "NICs whose ports are all down are not used as rails.");
    }
}
