/* What PCI ids tell of a device. */
#ifndef WEFT_TOPOLOGY_MACHINE_CATALOG_H
#define WEFT_TOPOLOGY_MACHINE_CATALOG_H

#include "topology/machine/draft.h"

/* Sixteen lanes. */
#define WEFT_PCIE_GEN3 15.753846
#define WEFT_PCIE_GEN4 (2 * WEFT_PCIE_GEN3)
#define WEFT_PCIE_GEN5 (4 * WEFT_PCIE_GEN3)
#define WEFT_PCIE_GEN6 (8 * WEFT_PCIE_GEN3)

enum {
    WEFT_VENDOR_AMAZON = 0x1d0f,
    WEFT_VENDOR_AMD = 0x1002,
    WEFT_VENDOR_CRAY = 0x17db,
    WEFT_VENDOR_HPE = 0x1590,
    WEFT_VENDOR_IBM = 0x1014,
    WEFT_VENDOR_MELLANOX = 0x15b3,
    WEFT_VENDOR_NVIDIA = 0x10de,
};

enum {
    WEFT_CLASS_ETHERNET = 0x0200,
    WEFT_CLASS_INFINIBAND = 0x0207,
    WEFT_CLASS_VGA = 0x0300,
    WEFT_CLASS_3D = 0x0302,
    WEFT_CLASS_OTHER_DISPLAY = 0x0380,
    WEFT_CLASS_OTHER_BRIDGE = 0x0680,
    WEFT_CLASS_SERIAL_INFINIBAND = 0x0c06,
    WEFT_CLASS_ACCELERATOR = 0x1200,
};

struct weft_gpu_model {
    unsigned device;
    const char *name;
    int sm;
    double pcie_rate;
    int nvlinks;
    int switched_from; /* boards with this many GPUs or more have NVSwitches */
    int domain_gpus;   /* in a full rack, if its NVLinks leave the machine */
    double cpu_rate;   /* over C2C */
    double efa_limit;  /* on all of its rails together, if AWS sets one */
};

/* A model that is not listed has only zeros, and an empty name. */
const struct weft_gpu_model *weft_gpu_model(const struct weft_item *gpu);

int weft_gpu_sm(const struct weft_item *gpu);

/* Of one link. */
double weft_nvlink_rate(const struct weft_item *gpu);

/* Sets the kind from the ids. Returns false for a device that collectives have no use for. */
bool weft_identify(struct weft_item *device);

bool weft_is_foreign_gpu(const struct weft_item *device);

enum weft_nic_kind weft_nic_kind(const struct weft_item *nic);

/* 0 unless every NIC with these ids has the same. */
double weft_nic_model_rate(const struct weft_item *nic);

double weft_nic_latency(const struct weft_item *nic);

#endif
