/* GPUs and NICs as Linux sees them on the PCI bus, which needs none of their drivers. */
#include "cli/doctor/exam.h"
#include "topology/line.h"
#include "topology/machine/catalog.h"
#include "topology/machine/scan.h"

#include <glob.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

struct device {
    char directory[PATH_MAX]; /* under those of the bridges above it */
    char name[64];            /* for messages */
    struct weft_item item;
    bool is_vital; /* a GPU, or an RDMA NIC */
};

static unsigned read_id(const char *directory, const char *name) {
    return (unsigned)strtoul(weft_read_line(directory, name).text, NULL, 16);
}

static const char *last_name(const char *path) {
    const char *slash = strrchr(path, '/');
    return slash ? slash + 1 : path;
}

/* Moves up to the parent, and returns whether that is a PCI bridge. */
static bool climb(char *directory) {
    char pci[WEFT_PCI_BYTES], *slash = strrchr(directory, '/');
    if (slash) *slash = '\0';
    return slash && weft_read_address(last_name(directory), pci);
}

/* Linux remembers the ids, but a read of the device itself then gives only ones. A virtual function always
 * gives those for its ids, so it is the class that tells. */
static bool has_fallen_off(const struct device *device) {
    enum { CLASS_AT = 8 };
    unsigned char header[CLASS_AT + 4];
    char path[PATH_MAX];
    snprintf(path, sizeof path, "%s/config", device->directory);
    FILE *file = fopen(path, "re");
    if (!file) return false;
    setvbuf(file, NULL, _IONBF, 0); /* some devices dislike a read of all of it */
    bool is_read = fread(header, sizeof header, 1, file) == 1;
    fclose(file);
    return is_read && memcmp(header + CLASS_AT, "\xff\xff\xff\xff", 4) == 0;
}

/* ---- Links ---- */

struct figure {
    double now, best; /* 0 where unknown */
    bool knows_both_ends;
};

/* Of the link from `lower` to the port `upper`, which may be NULL. `what` is "width" or "speed". */
static struct figure read_figure(const char *lower, const char *upper, const char *what) {
    enum { UNKNOWN_WIDTH = 255 };
    char now[32], best[32];
    snprintf(now, sizeof now, "current_link_%s", what);
    snprintf(best, sizeof best, "max_link_%s", what);
    struct figure figure = {weft_leading_number(weft_read_line(lower, now).text),
                            weft_leading_number(weft_read_line(lower, best).text), false};
    double allowed = upper ? weft_leading_number(weft_read_line(upper, best).text) : 0;
    if (figure.best == UNKNOWN_WIDTH) figure.best = 0;
    figure.knows_both_ends = allowed > 0 && allowed != UNKNOWN_WIDTH;
    if (figure.knows_both_ends && allowed < figure.best) figure.best = allowed;
    return figure;
}

static bool is_reduced(struct figure figure) {
    return figure.now > 0 && figure.now < figure.best;
}

/* Several devices may be under one switch. */
static bool is_reported(const struct weft_findings *findings, const char *words) {
    for (int i = 0; i < findings->count; i++)
        if (strstr(findings->each[i].text, words)) return true;
    return false;
}

static void check_link(struct weft_exam *exam, const struct device *device, const char *lower,
                       const char *upper) {
    static const char cure[] =
        "Power the node off and on. If that does not help, reseat the card or its riser, or "
        "have it replaced. If the slot is built so, use --ignore pcie.";
    bool is_own = strcmp(lower, device->directory) == 0;
    char name[160];
    snprintf(name, sizeof name, "the PCIe switch at %s", last_name(lower));
    if (is_own)
        snprintf(name, sizeof name, "%s", device->name);
    else if (is_reported(&exam->findings, name))
        return;
    else
        snprintf(name + strlen(name), sizeof name - strlen(name), ", above %s,", device->name);

    struct figure width = read_figure(lower, upper, "width"), speed = read_figure(lower, upper, "speed");
    if (is_reduced(width))
        weft_find(&exam->findings, WEFT_CHECK_PCIE,
                  device->is_vital && width.knows_both_ends ? WEFT_ERROR : WEFT_WARNING, cure,
                  "%s has only %g of its %g PCIe lanes", name, width.now, width.best);
    /* An idle GPU slows its own link down, and only its driver knows whether it is idle. */
    if (is_reduced(speed) && !(is_own && device->item.part.kind == WEFT_GPU))
        weft_find(&exam->findings, WEFT_CHECK_PCIE, WEFT_WARNING, cure,
                  "%s runs PCIe at only %g of its %g GT/s", name, speed.now, speed.best);
}

/* A switch is two bridges, one above the other, and has no link between them. */
static void check_links(struct weft_exam *exam, const struct device *device) {
    char lower[PATH_MAX], upper[PATH_MAX];
    memcpy(upper, device->directory, sizeof upper);
    for (bool goes_on = true; goes_on;) {
        memcpy(lower, upper, sizeof lower);
        bool has_port = climb(upper);
        check_link(exam, device, lower, has_port ? upper : NULL);
        goes_on = has_port && climb(upper);
    }
}

/* ---- RDMA ---- */

/* Returns whether it is up. An Ethernet port without a cable is no news. */
static bool check_port(struct weft_exam *exam, struct device *nic, const char *port) {
    struct weft_line state = weft_read_line(port, "state");
    bool is_ethernet = strstr(weft_read_line(port, "link_layer").text, "Ethernet") != NULL;
    nic->item.layer = is_ethernet ? WEFT_LAYER_ETHERNET : WEFT_LAYER_INFINIBAND;
    if (strstr(state.text, "ACTIVE")) return true;
    if (!is_ethernet)
        weft_find(&exam->findings, WEFT_CHECK_NETWORK, WEFT_WARNING,
                  strstr(state.text, "DOWN")
                      ? "Check its cable and the switch's port, unless it is meant to be unused."
                      : "Check that a subnet manager runs.",
                  "port %s of %s is in the state \"%s\"", last_name(port), nic->name, state.text);
    return false;
}

/* Returns false for a NIC whose RDMA ports are all down. */
static bool check_ports(struct weft_exam *exam, struct device *nic) {
    char pattern[PATH_MAX];
    snprintf(pattern, sizeof pattern, "%s/infiniband/*/ports/*", nic->directory);
    glob_t ports = {0};
    nic->item.has_verbs = glob(pattern, 0, NULL, &ports) == 0;
    nic->item.has_netdev = true; /* so that it is not guessed to have RoCE */
    bool is_up = !nic->item.has_verbs;
    for (size_t i = 0; i < ports.gl_pathc; i++) is_up |= check_port(exam, nic, ports.gl_pathv[i]);
    globfree(&ports);

    enum weft_nic_kind kind = weft_nic_kind(&nic->item);
    nic->is_vital = is_up && kind != WEFT_ETHERNET;
    if (!nic->is_vital) return is_up;
    if (exam->bus.rdma_nics++ == 0)
        snprintf(exam->bus.first_rdma_nic, sizeof exam->bus.first_rdma_nic, "%s, at %s",
                 weft_nic_kind_name(kind), last_name(nic->directory));
    exam->bus.only_for_rdma |= kind != WEFT_ROCE;
    return true;
}

/* ---- All devices ---- */

/* Returns whether it is a GPU or a NIC. */
static bool check_device(struct weft_exam *exam, const char *path) {
    struct device device = {.item = {.pci_class = read_id(path, "class") >> 8,
                                     .vendor = read_id(path, "vendor"),
                                     .device = read_id(path, "device")}};
    if (!weft_identify(&device.item) || device.item.part.kind == WEFT_NVSWITCH ||
        !realpath(path, device.directory))
        return false;
    bool is_gpu = device.is_vital = device.item.part.kind == WEFT_GPU;
    exam->bus.gpus += is_gpu;
    snprintf(device.name, sizeof device.name, "the %s at %s", is_gpu ? "GPU" : "NIC", last_name(path));
    snprintf(exam->subject, sizeof exam->subject, "%s", device.name);
    if (has_fallen_off(&device))
        weft_find(&exam->findings, WEFT_CHECK_PCIE, WEFT_ERROR,
                  "Power the node off and on. If it recurs, check the card's power and cooling, and have it "
                  "replaced.",
                  "%s has fallen off the bus", device.name);
    else if (is_gpu || check_ports(exam, &device))
        check_links(exam, &device);
    return true;
}

void weft_examine_bus(void *shared) {
    struct weft_exam *exam = shared;
    char pattern[PATH_MAX];
    snprintf(pattern, sizeof pattern, "%s/sys/bus/pci/devices/*", exam->options.sysroot);
    glob_t found = {0};
    glob(pattern, 0, NULL, &found);
    for (size_t i = 0; i < found.gl_pathc; i++) exam->bus.devices += check_device(exam, found.gl_pathv[i]);
    globfree(&found);
}
