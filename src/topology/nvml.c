#include "topology/nvml.h"

#include <dlfcn.h>

static bool look_up(void *library, struct weft_nvml *nvml) {
    *nvml = (struct weft_nvml){
        .library = library,
        .init = dlsym(library, "nvmlInit_v2"),
        .shutdown = dlsym(library, "nvmlShutdown"),
        .count = dlsym(library, "nvmlDeviceGetCount_v2"),
        .handle = dlsym(library, "nvmlDeviceGetHandleByIndex_v2"),
        .pci = dlsym(library, "nvmlDeviceGetPciInfo_v3"),
        .driver_version = dlsym(library, "nvmlSystemGetDriverVersion"),
        .cuda_version = dlsym(library, "nvmlSystemGetCudaDriverVersion"),
        .uuid = dlsym(library, "nvmlDeviceGetUUID"),
        .name = dlsym(library, "nvmlDeviceGetName"),
        .minor = dlsym(library, "nvmlDeviceGetMinorNumber"),
        .capability = dlsym(library, "nvmlDeviceGetCudaComputeCapability"),
        .mig_mode = dlsym(library, "nvmlDeviceGetMigMode"),
        .performance_state = dlsym(library, "nvmlDeviceGetPerformanceState"),
        .clock_reasons = dlsym(library, "nvmlDeviceGetCurrentClocksThrottleReasons"),
        .link_state = dlsym(library, "nvmlDeviceGetNvLinkState"),
        .remote_pci = dlsym(library, "nvmlDeviceGetNvLinkRemotePciInfo_v2"),
        .remote_type = dlsym(library, "nvmlDeviceGetNvLinkRemoteDeviceType"),
        .fabric = dlsym(library, "nvmlDeviceGetGpuFabricInfoV"),
        .peer_status = dlsym(library, "nvmlDeviceGetP2PStatus"),
        .pcie_generation = dlsym(library, "nvmlDeviceGetCurrPcieLinkGeneration"),
        .best_pcie_generation = dlsym(library, "nvmlDeviceGetMaxPcieLinkGeneration"),
        .ecc_mode = dlsym(library, "nvmlDeviceGetEccMode"),
        .ecc_errors = dlsym(library, "nvmlDeviceGetTotalEccErrors"),
        .remapped_rows = dlsym(library, "nvmlDeviceGetRemappedRows"),
        .retired_pages = dlsym(library, "nvmlDeviceGetRetiredPages"),
        .retirement_is_pending = dlsym(library, "nvmlDeviceGetRetiredPagesPendingStatus"),
        .create_events = dlsym(library, "nvmlEventSetCreate"),
        .register_events = dlsym(library, "nvmlDeviceRegisterEvents"),
        .wait_for_event = dlsym(library, "nvmlEventSetWait_v2"),
        .free_events = dlsym(library, "nvmlEventSetFree"),
    };
    return nvml->init && nvml->shutdown && nvml->count && nvml->handle && nvml->pci;
}

int weft_nvml_open(struct weft_nvml *nvml) {
    *nvml = (struct weft_nvml){0};
    /* Never unloaded, because the library may leave threads behind. */
    void *library = dlopen("libnvidia-ml.so.1", RTLD_NOW | RTLD_LOCAL | RTLD_NODELETE);
    if (!library) {
        weft_set_error("NVML is not used: %s", dlerror());
        return NVML_LIBRARY_NOT_FOUND;
    }
    int result = look_up(library, nvml) ? nvml->init() : NVML_FUNCTION_NOT_FOUND;
    if (result == NVML_OK) return NVML_OK;
    weft_set_error("NVML does not start: %s (error %d)", weft_nvml_explain(result), result);
    dlclose(library);
    *nvml = (struct weft_nvml){0};
    return result;
}

void weft_nvml_close(struct weft_nvml *nvml) {
    if (!nvml->library) return;
    nvml->shutdown();
    dlclose(nvml->library);
    *nvml = (struct weft_nvml){0};
}

const char *weft_nvml_explain(int result) {
    switch (result) {
    case NVML_NOT_SUPPORTED: return "the GPU does not support it";
    case NVML_NO_PERMISSION: return "this user has no permission";
    case NVML_INSUFFICIENT_POWER: return "the GPU's power cables are not attached";
    case NVML_DRIVER_NOT_LOADED: return "the driver is not loaded";
    case NVML_IRQ_ISSUE: return "the GPU's interrupts do not work";
    case NVML_FUNCTION_NOT_FOUND: return "the driver is too old";
    case NVML_GPU_IS_LOST: return "the GPU has fallen off the bus";
    case NVML_RESET_REQUIRED: return "the GPU needs a reset";
    case NVML_BLOCKED_BY_SYSTEM: return "a cgroup or a container blocks the device";
    case NVML_VERSION_MISMATCH: return "the kernel module and the libraries are of different versions";
    default: return "the driver has failed";
    }
}

bool weft_nvml_address(struct weft_nvml_pci *info, char pci[WEFT_PCI_BYTES]) {
    info->address[sizeof info->address - 1] = '\0';
    return weft_read_address(info->address, pci);
}

int weft_nvml_ask_fabric(const struct weft_nvml *nvml, void *gpu, struct weft_nvml_fabric *info) {
    *info = (struct weft_nvml_fabric){.version = (unsigned)sizeof *info | 2U << 24};
    return weft_nvml_call(nvml, fabric, gpu, info);
}
