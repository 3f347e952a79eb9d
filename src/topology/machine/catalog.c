#include "topology/machine/catalog.h"

enum { EFA_0 = 0xefa0, EFA_1, EFA_2, CASSINI_1 = 0x0501, CASSINI_2 = 0x0371 };

static const struct weft_gpu_model gpu_models[] = {
    /* device, name, sm, PCIe, NVLinks, switched from, domain, C2C, EFA limit */
    {0x15f9, "P100", 60, WEFT_PCIE_GEN3, 4, WEFT_MOST_GPUS, 0, 0, 0},
    {0x1db1, "V100", 70, WEFT_PCIE_GEN3, 6, 9, 0, 0, 0},
    {0x1db5, "V100", 70, WEFT_PCIE_GEN3, 6, 9, 0, 0, 0},
    {0x1db8, "V100", 70, WEFT_PCIE_GEN3, 6, 2, 0, 0, 0},
    {0x1eb8, "T4", 75, WEFT_PCIE_GEN3, 0, 0, 0, 0, 0},
    {0x20b0, "A100", 80, WEFT_PCIE_GEN4, 12, 5, 0, 0, 0},
    {0x20b2, "A100", 80, WEFT_PCIE_GEN4, 12, 5, 0, 0, 0},
    {0x20f3, "A800", 80, WEFT_PCIE_GEN4, 8, 5, 0, 0, 0},
    {0x2237, "A10G", 86, WEFT_PCIE_GEN4 / 2, 0, 0, 0, 0, 0},
    {0x2324, "H800", 90, WEFT_PCIE_GEN5, 8, 5, 0, 0, 0},
    {0x2329, "H20", 90, WEFT_PCIE_GEN5, 18, 5, 0, 0, 0},
    {0x2330, "H100", 90, WEFT_PCIE_GEN5, 18, 5, 0, 0, 0},
    {0x2335, "H200", 90, WEFT_PCIE_GEN5, 18, 5, 0, 0, 0},
    {0x2342, "GH200", 90, WEFT_PCIE_GEN5, 18, 5, 0, 450, 0},
    {0x26b9, "L40S", 89, WEFT_PCIE_GEN4, 0, 0, 0, 0, 0},
    {0x27b8, "L4", 89, WEFT_PCIE_GEN4, 0, 0, 0, 0, 0},
    {0x2901, "B200", 100, WEFT_PCIE_GEN5, 18, 2, 0, 0, 0},
    {0x2941, "GB200", 100, WEFT_PCIE_GEN5, 18, 1, 72, 225, 50},
    {0x3182, "B300", 103, WEFT_PCIE_GEN6, 18, 2, 0, 0, 0},
    {0x31c2, "GB300", 103, WEFT_PCIE_GEN6, 18, 1, 72, 225, 0},
};

const struct weft_gpu_model *weft_gpu_model(const struct weft_item *gpu) {
    static const struct weft_gpu_model unlisted = {.name = ""};
    for (size_t i = 0; i < WEFT_LENGTH(gpu_models); i++)
        if (gpu_models[i].device == gpu->device) return &gpu_models[i];
    return &unlisted;
}

int weft_gpu_sm(const struct weft_item *gpu) {
    return gpu->sm ? gpu->sm : weft_gpu_model(gpu)->sm;
}

double weft_nvlink_rate(const struct weft_item *gpu) {
    int sm = weft_gpu_sm(gpu);
    if (sm >= 100) return 50;
    if (sm == 86) return 14.0625;
    return sm / 10 == 6 ? 20 : 25;
}

static bool is_efa(const struct weft_item *device) {
    return device->vendor == WEFT_VENDOR_AMAZON && (device->device & 0xfff0) == EFA_0;
}

static bool is_slingshot(const struct weft_item *device) {
    return (device->vendor == WEFT_VENDOR_CRAY && device->device == CASSINI_1) ||
           (device->vendor == WEFT_VENDOR_HPE && device->device == CASSINI_2);
}

static bool is_gpu(const struct weft_item *device) {
    /* Hint files leave the vendor out, and list no GPUs but NVIDIA's. */
    if (device->vendor != WEFT_VENDOR_NVIDIA && device->vendor != 0) return false;
    if (device->pci_class == 0) return weft_gpu_model(device)->device != 0;
    return device->pci_class == WEFT_CLASS_3D || device->pci_class == WEFT_CLASS_VGA;
}

static bool is_nic(const struct weft_item *device) {
    return device->pci_class >> 8 == WEFT_CLASS_ETHERNET >> 8 ||
           device->pci_class == WEFT_CLASS_SERIAL_INFINIBAND || is_efa(device) || is_slingshot(device);
}

bool weft_identify(struct weft_item *device) {
    if (is_gpu(device))
        device->part.kind = WEFT_GPU;
    else if (is_nic(device))
        device->part.kind = WEFT_NIC;
    else if (device->vendor == WEFT_VENDOR_NVIDIA && device->pci_class == WEFT_CLASS_OTHER_BRIDGE)
        device->part.kind = WEFT_NVSWITCH;
    else
        return false;
    return true;
}

bool weft_is_foreign_gpu(const struct weft_item *device) {
    return device->vendor == WEFT_VENDOR_AMD &&
           (device->pci_class == WEFT_CLASS_3D || device->pci_class == WEFT_CLASS_OTHER_DISPLAY ||
            device->pci_class == WEFT_CLASS_ACCELERATOR);
}

enum weft_nic_kind weft_nic_kind(const struct weft_item *nic) {
    if (is_efa(nic)) return WEFT_EFA;
    if (is_slingshot(nic)) return WEFT_SLINGSHOT;
    if (nic->layer != WEFT_LAYER_UNKNOWN)
        return nic->layer == WEFT_LAYER_INFINIBAND ? WEFT_INFINIBAND : WEFT_ROCE;
    if (nic->pci_class == WEFT_CLASS_INFINIBAND || nic->pci_class == WEFT_CLASS_SERIAL_INFINIBAND)
        return WEFT_INFINIBAND;
    if (nic->has_verbs) return nic->pci_class == WEFT_CLASS_ETHERNET ? WEFT_ROCE : WEFT_INFINIBAND;

    /* A source that shows no driver at all cannot show the verbs one. */
    bool may_have_verbs = !nic->has_netdev && (nic->vendor == WEFT_VENDOR_MELLANOX || nic->vendor == 0);
    return may_have_verbs ? WEFT_ROCE : WEFT_ETHERNET;
}

double weft_nic_model_rate(const struct weft_item *nic) {
    if (is_efa(nic)) return weft_from_gigabits(nic->device <= EFA_1 ? 100 : nic->device == EFA_2 ? 200 : 400);
    if (is_slingshot(nic)) return weft_from_gigabits(nic->device == CASSINI_1 ? 200 : 400);
    return 0;
}

/* On EFA, these are well below the figures that AWS's plugin reports to NCCL in order to steer its tuner. */
double weft_nic_latency(const struct weft_item *nic) {
    static const double by_kind[] = {
        [WEFT_EFA] = 18, [WEFT_INFINIBAND] = 5, [WEFT_ROCE] = 7, [WEFT_SLINGSHOT] = 5, [WEFT_ETHERNET] = 30};
    if (is_efa(nic) && nic->device <= EFA_1) return nic->device == EFA_0 ? 30 : 20;
    return by_kind[weft_nic_kind(nic)];
}
