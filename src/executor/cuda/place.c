/* A GPU's place in the machine's graph, less the links that its driver will not let Weft use. */
#include "base/log.h"
#include "executor/cuda/gpu.h"
#include "executor/cuda/virtual.h"

#include <stdlib.h>
#include <string.h>

/* Addresses may have a domain of four digits or of eight. */
static bool same_address(const char *a, const char *b) {
    char *a_rest = NULL, *b_rest = NULL;
    return strtoul(a, &a_rest, 16) == strtoul(b, &b_rest, 16) && *a_rest && strcasecmp(a_rest, b_rest) == 0;
}

static int find_gpu(const struct weft_machine *machine, const char *address) {
    int gpu = machine->ngpus - 1;
    while (gpu >= 0 && !same_address(machine->parts[machine->gpus[gpu].part].pci, address)) gpu--;
    return gpu;
}

/* The ranks plan by what is left, so a link that would fail later must go now. */
static weft_status_t keep_usable_links(int device, struct weft_place *place) {
    struct weft_cuda_visit visit;
    weft_status_t status = weft_cuda_visit(device, &visit);
    if (status == WEFT_OK && !weft_device_has(device, CU_DEVICE_ATTRIBUTE_MULTICAST_SUPPORTED))
        place->attachment.reduces_in_switch = false;
    if (status == WEFT_OK && place->clique && weft_virtual_try_fabric(device) != WEFT_OK) {
        weft_warn_once("NVLink joins this node to others, but they will talk over the network. Check that "
                       "nvidia-imex runs and that /dev/nvidia-caps-imex-channels has a channel. %s",
                       weft_error_text());
        place->clique = 0;
    }
    weft_cuda_end_visit(&visit);
    return status;
}

weft_status_t weft_gpu_place(int device, const struct weft_settings *settings, struct weft_place *place) {
    int count = 0;
    char address[32];
    struct weft_machine machine = {0};
    weft_status_t status = weft_gpu_count(&count);
    if (status == WEFT_OK && device >= count)
        return weft_fail(WEFT_INVALID_ARGUMENT, "the device is %d, but this process sees %d GPUs", device,
                         count);
    if (status == WEFT_OK)
        status = weft_cuda_status(cudaDeviceGetPCIBusId(address, sizeof address, device), "locate the GPU");
    if (status == WEFT_OK)
        status = weft_machine_detect(*settings->topo_file ? settings->topo_file : settings->nccl_topo_file,
                                     &machine);
    if (status != WEFT_OK) return status;
    int gpu = find_gpu(&machine, address);
    if (gpu >= 0) weft_place_attach(place, &machine, gpu);
    weft_machine_free(&machine);
    if (gpu >= 0) return keep_usable_links(device, place);
    weft_log(WEFT_LOG_INFO, "hwloc does not show the GPU at %s, so it is taken to be alone on PCIe", address);
    const char *bus = strchr(address, ':');
    weft_place_attach_unseen(
        place, bus ? (int)(strtoul(address, NULL, 16) % 256 << 8 | strtoul(bus + 1, NULL, 16)) : device);
    return WEFT_OK;
}
