/* What NVIDIA's driver knows and hwloc does not. */
#include "topology/nvml.h"

#include "base/hash.h"
#include "base/log.h"
#include "topology/machine/catalog.h"
#include "topology/machine/sources.h"

#include <string.h>

enum { REMOTE_GPU = 0, REMOTE_NPU = 1, REMOTE_SWITCH = 2, REMOTE_UNKNOWN = 0xff };

static uint64_t ask_clique(const struct weft_nvml *nvml, void *gpu) {
    struct weft_nvml_fabric info;
    if (weft_nvml_ask_fabric(nvml, gpu, &info) != NVML_OK) return 0;
    if (info.state != NVML_FABRIC_COMPLETED || info.status != NVML_OK) return 0;
    uint64_t cluster[2];
    memcpy(cluster, info.cluster, sizeof cluster);
    if (cluster[0] == 0 && cluster[1] == 0) return 0; /* a fabric that ends at this machine */
    return weft_hash(weft_hash(weft_hash(0, cluster[0]), cluster[1]), info.clique) | 1;
}

/* Leaves `*index` at WEFT_NOWHERE for a GPU that NVML will not describe. */
static weft_status_t add_gpu(const struct weft_nvml *nvml, void *handle, struct weft_draft *draft,
                             int *index) {
    struct weft_nvml_pci info = {0};
    struct weft_item unseen = {.part = {.kind = WEFT_GPU, .parent = WEFT_NOWHERE}};
    if (nvml->pci(handle, &info) != NVML_OK || !weft_nvml_address(&info, unseen.part.pci)) return WEFT_OK;
    *index = weft_draft_find_device(draft, unseen.part.pci);
    weft_status_t status = *index == WEFT_NOWHERE ? weft_draft_add(draft, &unseen, index) : WEFT_OK;
    if (status != WEFT_OK) return status;

    struct weft_item *gpu = &draft->items[*index];
    int major, minor;
    if (gpu->device == 0) gpu->device = info.ids >> 16;
    if (weft_nvml_call(nvml, capability, handle, &major, &minor) == NVML_OK) gpu->sm = 10 * major + minor;
    gpu->clique = ask_clique(nvml, handle);
    return WEFT_OK;
}

/* For a driver that does not say. An end that shows nothing of itself is a switch, hidden from a container.
 */
static int infer_remote_type(const struct weft_draft *draft, int seen, const struct weft_nvml_pci *info) {
    if (seen != WEFT_NOWHERE) return draft->items[seen].part.kind == WEFT_GPU ? REMOTE_GPU : REMOTE_SWITCH;
    if ((info->ids & 0xffff) == WEFT_VENDOR_IBM) return REMOTE_NPU;
    return weft_gpu_model(&(struct weft_item){.device = info->ids >> 16})->device ? REMOTE_GPU
                                                                                  : REMOTE_SWITCH;
}

static weft_status_t add_link(const struct weft_nvml *nvml, void *handle, unsigned link,
                              struct weft_draft *draft, int gpu) {
    struct weft_nvml_pci info = {0};
    char pci[WEFT_PCI_BYTES] = "";
    if (nvml->remote_pci(handle, link, &info) == NVML_OK) weft_nvml_address(&info, pci);
    if (strcmp(pci, "0000:00:00.0") == 0) *pci = '\0'; /* the host bridge's address stands for none */
    int seen = weft_draft_find_device(draft, pci), type = REMOTE_UNKNOWN;
    if (weft_nvml_call(nvml, remote_type, handle, link, &type) != NVML_OK || type == REMOTE_UNKNOWN)
        type = infer_remote_type(draft, seen, &info);

    double rate = weft_nvlink_rate(&draft->items[gpu]);
    if (type == REMOTE_SWITCH) return weft_draft_add_switch_link(draft, gpu, pci, rate);
    if (type == REMOTE_NPU) return weft_draft_add_nvlink(draft, gpu, WEFT_THE_CPU, rate);
    return seen == WEFT_NOWHERE ? WEFT_OK : weft_draft_add_nvlink(draft, gpu, seen, rate);
}

static weft_status_t add_links(const struct weft_nvml *nvml, void *handle, struct weft_draft *draft,
                               int gpu) {
    if (!nvml->link_state || !nvml->remote_pci) return WEFT_OK;
    weft_status_t status = WEFT_OK;
    bool answered = false;
    for (unsigned link = 0; status == WEFT_OK && link < NVML_MOST_LINKS; link++) {
        int state;
        if (nvml->link_state(handle, link, &state) != NVML_OK) continue;
        if (!answered) weft_draft_forget_nvlinks(draft, gpu);
        answered = true;
        if (state == NVML_ENABLED) status = add_link(nvml, handle, link, draft, gpu);
    }
    /* A GPU with no NVLink answers for none, but so may a driver that keeps them from this process. */
    if (answered || weft_gpu_model(&draft->items[gpu])->nvlinks == 0)
        draft->items[gpu].nvlinks_are_known = true;
    return status;
}

static weft_status_t ask(const struct weft_nvml *nvml, struct weft_draft *draft) {
    void *handles[WEFT_MOST_GPUS];
    int items[WEFT_MOST_GPUS];
    unsigned count;
    if (nvml->count(&count) != NVML_OK) return WEFT_OK;
    if (count > WEFT_MOST_GPUS)
        return weft_fail(WEFT_INVALID_ARGUMENT, "there are more than %d GPUs", WEFT_MOST_GPUS);

    weft_status_t status = WEFT_OK;
    for (unsigned i = 0; status == WEFT_OK && i < count; i++) {
        items[i] = WEFT_NOWHERE;
        if (nvml->handle(i, &handles[i]) == NVML_OK) status = add_gpu(nvml, handles[i], draft, &items[i]);
    }
    for (unsigned i = 0; status == WEFT_OK && i < count; i++)
        if (items[i] != WEFT_NOWHERE) status = add_links(nvml, handles[i], draft, items[i]);
    return status;
}

weft_status_t weft_ask_nvml(struct weft_draft *draft) {
    struct weft_nvml nvml;
    int result = weft_nvml_open(&nvml);
    if (result == NVML_LIBRARY_NOT_FOUND)
        weft_log(WEFT_LOG_INFO, "%s", weft_error_text());
    else if (result != NVML_OK)
        weft_draft_guess(draft, "NVML is installed but does not start, so nothing is known from the driver.");
    weft_status_t status = result == NVML_OK ? ask(&nvml, draft) : WEFT_OK;
    weft_nvml_close(&nvml);
    return status;
}
