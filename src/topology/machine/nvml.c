/* What NVIDIA's driver knows and hwloc does not. The declarations follow nvml.h, which building does not
 * need. */
#include "base/hash.h"
#include "base/log.h"
#include "topology/machine/catalog.h"
#include "topology/machine/scan.h"
#include "topology/machine/sources.h"

#include <dlfcn.h>
#include <string.h>

enum { SUCCESS = 0, ENABLED = 1, FABRIC_COMPLETED = 3 };
enum { REMOTE_GPU = 0, REMOTE_NPU = 1, REMOTE_SWITCH = 2, REMOTE_UNKNOWN = 0xff };

/* More than any GPU has so far. NVML refuses the numbers of those that are not there. */
enum { MOST_LINKS = 64 };

struct pci_info { /* nvmlPciInfo_t */
    char legacy_address[16];
    unsigned domain, bus, device;
    unsigned ids; /* the device's above the vendor's */
    unsigned subsystem;
    char address[32];
};

struct fabric_info { /* nvmlGpuFabricInfo_v2_t */
    unsigned version;
    unsigned char cluster[16];
    int status;
    unsigned clique;
    unsigned char state;
    unsigned health;
};

struct nvml {
    int (*init)(void);
    int (*shutdown)(void);
    int (*count)(unsigned *count);
    int (*handle)(unsigned index, void **gpu);
    int (*pci)(void *gpu, struct pci_info *info);

    /* Older drivers lack these. */
    int (*capability)(void *gpu, int *major, int *minor);
    int (*link_state)(void *gpu, unsigned link, int *state);
    int (*remote_pci)(void *gpu, unsigned link, struct pci_info *info);
    int (*remote_type)(void *gpu, unsigned link, int *type);
    int (*fabric)(void *gpu, struct fabric_info *info);
};

static bool look_up(void *library, struct nvml *nvml) {
    nvml->init = dlsym(library, "nvmlInit_v2");
    nvml->shutdown = dlsym(library, "nvmlShutdown");
    nvml->count = dlsym(library, "nvmlDeviceGetCount_v2");
    nvml->handle = dlsym(library, "nvmlDeviceGetHandleByIndex_v2");
    nvml->pci = dlsym(library, "nvmlDeviceGetPciInfo_v3");
    nvml->capability = dlsym(library, "nvmlDeviceGetCudaComputeCapability");
    nvml->link_state = dlsym(library, "nvmlDeviceGetNvLinkState");
    nvml->remote_pci = dlsym(library, "nvmlDeviceGetNvLinkRemotePciInfo_v2");
    nvml->remote_type = dlsym(library, "nvmlDeviceGetNvLinkRemoteDeviceType");
    nvml->fabric = dlsym(library, "nvmlDeviceGetGpuFabricInfoV");
    return nvml->init && nvml->shutdown && nvml->count && nvml->handle && nvml->pci;
}

static bool read_address(struct pci_info *info, char pci[WEFT_PCI_BYTES]) {
    info->address[sizeof info->address - 1] = '\0';
    return weft_read_address(info->address, pci);
}

static uint64_t ask_clique(const struct nvml *nvml, void *gpu) {
    struct fabric_info info = {.version = (unsigned)sizeof info | 2U << 24};
    if (!nvml->fabric || nvml->fabric(gpu, &info) != SUCCESS) return 0;
    if (info.state != FABRIC_COMPLETED || info.status != SUCCESS) return 0;
    uint64_t cluster[2];
    memcpy(cluster, info.cluster, sizeof cluster);
    if (cluster[0] == 0 && cluster[1] == 0) return 0; /* a fabric that ends at this machine */
    return weft_hash(weft_hash(weft_hash(0, cluster[0]), cluster[1]), info.clique) | 1;
}

/* Leaves `*index` at WEFT_NOWHERE for a GPU that NVML will not describe. */
static weft_status_t add_gpu(const struct nvml *nvml, void *handle, struct weft_draft *draft, int *index) {
    struct pci_info info = {0};
    struct weft_item unseen = {.part = {.kind = WEFT_GPU, .parent = WEFT_NOWHERE}};
    if (nvml->pci(handle, &info) != SUCCESS || !read_address(&info, unseen.part.pci)) return WEFT_OK;
    *index = weft_draft_find_device(draft, unseen.part.pci);
    weft_status_t status = *index == WEFT_NOWHERE ? weft_draft_add(draft, &unseen, index) : WEFT_OK;
    if (status != WEFT_OK) return status;

    struct weft_item *gpu = &draft->items[*index];
    int major, minor;
    if (gpu->device == 0) gpu->device = info.ids >> 16;
    if (nvml->capability && nvml->capability(handle, &major, &minor) == SUCCESS) gpu->sm = 10 * major + minor;
    gpu->clique = ask_clique(nvml, handle);
    return WEFT_OK;
}

/* For a driver that does not say. An end that shows nothing of itself is a switch, hidden from a container.
 */
static int infer_remote_type(const struct weft_draft *draft, int seen, const struct pci_info *info) {
    if (seen != WEFT_NOWHERE) return draft->items[seen].part.kind == WEFT_GPU ? REMOTE_GPU : REMOTE_SWITCH;
    if ((info->ids & 0xffff) == WEFT_VENDOR_IBM) return REMOTE_NPU;
    return weft_gpu_model(&(struct weft_item){.device = info->ids >> 16})->device ? REMOTE_GPU
                                                                                  : REMOTE_SWITCH;
}

static weft_status_t add_link(const struct nvml *nvml, void *handle, unsigned link, struct weft_draft *draft,
                              int gpu) {
    struct pci_info info = {0};
    char pci[WEFT_PCI_BYTES] = "";
    if (nvml->remote_pci(handle, link, &info) == SUCCESS) read_address(&info, pci);
    if (strcmp(pci, "0000:00:00.0") == 0) *pci = '\0'; /* the host bridge's address stands for none */
    int seen = weft_draft_find_device(draft, pci), type = REMOTE_UNKNOWN;
    if (!nvml->remote_type || nvml->remote_type(handle, link, &type) != SUCCESS || type == REMOTE_UNKNOWN)
        type = infer_remote_type(draft, seen, &info);

    double rate = weft_nvlink_rate(&draft->items[gpu]);
    if (type == REMOTE_SWITCH) return weft_draft_add_switch_link(draft, gpu, pci, rate);
    if (type == REMOTE_NPU) return weft_draft_add_nvlink(draft, gpu, WEFT_THE_CPU, rate);
    return seen == WEFT_NOWHERE ? WEFT_OK : weft_draft_add_nvlink(draft, gpu, seen, rate);
}

static weft_status_t add_links(const struct nvml *nvml, void *handle, struct weft_draft *draft, int gpu) {
    if (!nvml->link_state || !nvml->remote_pci) return WEFT_OK;
    weft_status_t status = WEFT_OK;
    bool answered = false;
    for (unsigned link = 0; status == WEFT_OK && link < MOST_LINKS; link++) {
        int state;
        if (nvml->link_state(handle, link, &state) != SUCCESS) continue;
        if (!answered) weft_draft_forget_nvlinks(draft, gpu);
        answered = true;
        if (state == ENABLED) status = add_link(nvml, handle, link, draft, gpu);
    }
    /* A GPU with no NVLink answers for none, but so may a driver that keeps them from this process. */
    if (answered || weft_gpu_model(&draft->items[gpu])->nvlinks == 0)
        draft->items[gpu].nvlinks_are_known = true;
    return status;
}

static weft_status_t ask(const struct nvml *nvml, struct weft_draft *draft) {
    void *handles[WEFT_MOST_GPUS];
    int items[WEFT_MOST_GPUS];
    unsigned count;
    if (nvml->count(&count) != SUCCESS) return WEFT_OK;
    if (count > WEFT_MOST_GPUS)
        return weft_fail(WEFT_INVALID_ARGUMENT, "there are more than %d GPUs", WEFT_MOST_GPUS);

    weft_status_t status = WEFT_OK;
    for (unsigned i = 0; status == WEFT_OK && i < count; i++) {
        items[i] = WEFT_NOWHERE;
        if (nvml->handle(i, &handles[i]) == SUCCESS) status = add_gpu(nvml, handles[i], draft, &items[i]);
    }
    for (unsigned i = 0; status == WEFT_OK && i < count; i++)
        if (items[i] != WEFT_NOWHERE) status = add_links(nvml, handles[i], draft, items[i]);
    return status;
}

weft_status_t weft_ask_nvml(struct weft_draft *draft) {
    /* Never unloaded, because the library may leave threads behind. */
    void *library = dlopen("libnvidia-ml.so.1", RTLD_NOW | RTLD_LOCAL | RTLD_NODELETE);
    if (!library) {
        weft_log(WEFT_LOG_INFO, "NVML is not used: %s", dlerror());
        return WEFT_OK;
    }
    struct nvml nvml;
    weft_status_t status = WEFT_OK;
    if (look_up(library, &nvml) && nvml.init() == SUCCESS) {
        status = ask(&nvml, draft);
        nvml.shutdown();
    } else {
        weft_draft_guess(draft, "NVML is installed but does not start, so nothing is known from the driver.");
    }
    dlclose(library);
    return status;
}
