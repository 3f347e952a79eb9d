/* GPUDirect RDMA: large messages to and from other nodes stay in the GPU's memory. Each rank decides for
 * itself, since its peers cannot tell. */
#include "base/log.h"
#include "base/process.h"
#include "channel/message.h"
#include "executor/cuda/state.h"
#include "executor/host/buffers.h"

#include <fcntl.h>

static const size_t gpu_budget = (size_t)64 << 20, grain = (size_t)2 << 20;

/* From Hopper on, a kernel that sees the host's word sees what the NIC wrote before it, unless the two come
 * by different links, as on Grace. */
static bool needs_flush(int device) {
    enum { HOPPER = 9 };
    int major = 0;
    cudaDeviceGetAttribute(&major, cudaDevAttrComputeCapabilityMajor, device);
    return major < HOPPER || weft_device_has(device, CU_DEVICE_ATTRIBUTE_HOST_NATIVE_ATOMIC_SUPPORTED);
}

/* Or -1, and then the plugin goes by the address. */
static int open_dmabuf(int device, void *start, size_t bytes) {
    int fd = -1;
    if (!weft_device_has(device, CU_DEVICE_ATTRIBUTE_DMA_BUF_SUPPORTED) ||
        weft_driver.cuMemGetHandleForAddressRange(&fd, (CUdeviceptr)start, bytes,
                                                  CU_MEM_RANGE_HANDLE_TYPE_DMA_BUF_FD, 0) != CUDA_SUCCESS)
        return -1;
    fcntl(fd, F_SETFD, FD_CLOEXEC);
    return weft_fd_adopt(fd);
}

struct weft_buffer weft_gpu_buffer(int device, void *start, size_t bytes) {
    return (struct weft_buffer){start, bytes, device, open_dmabuf(device, start, bytes), needs_flush(device)};
}

weft_status_t weft_expose(struct weft_gpu_executor *gpu, void *start, size_t bytes,
                          struct weft_exposure *exposure) {
    struct weft_buffer buffer = weft_gpu_buffer(gpu->device, start, bytes);
    weft_status_t status = weft_register_buffer(gpu->host, buffer, &exposure->number);
    exposure->dmabuf = buffer.dmabuf;
    if (exposure->number) return WEFT_OK;
    weft_fd_close(buffer.dmabuf);
    return status != WEFT_OK ? status : weft_fail(WEFT_SYSTEM_ERROR, "the network is closed");
}

void weft_unexpose(struct weft_gpu_executor *gpu, struct weft_exposure *exposure) {
    if (!exposure->number) return;
    weft_deregister_buffer(gpu->host, exposure->number);
    weft_fd_close(exposure->dmabuf);
    exposure->number = 0;
}

/* ---- The relays' slots ---- */

/* Ports are written before their peers are known, and shared memory cannot carry a GPU's. */
static weft_status_t check_chances(const struct weft_gpu_executor *gpu) {
    for (int peer = 0; peer < gpu->nranks; peer++)
        if (peer != gpu->rank && !weft_is_direct(gpu, peer) && weft_issuer_of(gpu, peer).is_on_this_node)
            return weft_fail(WEFT_SYSTEM_ERROR, "rank %d, on this node, is reached through the host too",
                             peer);
    if (gpu->site.slot_bytes <= WEFT_SMALL_BYTES)
        return weft_fail(WEFT_SYSTEM_ERROR,
                         "an NVLink domain this large leaves the slots too small to gain by it");
    return weft_device_has(gpu->device, CU_DEVICE_ATTRIBUTE_GPU_DIRECT_RDMA_WITH_CUDA_VMM_SUPPORTED)
               ? WEFT_OK
               : weft_fail(WEFT_SYSTEM_ERROR, "the GPU does not support it");
}

/* What the arena leaves of the budget, or some all the same. */
static size_t count_bulk_relays(const struct weft_gpu_executor *gpu) {
    enum { LEAST = 32 };
    size_t used = gpu->arena.card.bytes + grain, wanted = (size_t)gpu->most_relays;
    size_t fit = used < gpu_budget ? (gpu_budget - used) / (WEFT_CHANNEL_ROOM * gpu->site.slot_bytes) : 0;
    if (fit < LEAST) fit = LEAST;
    return fit < wanted ? fit : wanted;
}

static weft_status_t make_slots(struct weft_gpu_executor *gpu) {
    size_t count = count_bulk_relays(gpu), ring_bytes = WEFT_CHANNEL_ROOM * gpu->site.slot_bytes;
    weft_status_t status = weft_virtual_create(gpu->device, count * ring_bytes, false, &gpu->bulk);
    if (status == WEFT_OK) status = weft_expose(gpu, gpu->bulk.start, gpu->bulk.bytes, &gpu->bulk_exposure);
    if (status != WEFT_OK) weft_virtual_unmap(&gpu->bulk);
    for (size_t i = 0; i < count && status == WEFT_OK; i++)
        gpu->relays[i].bulk = gpu->bulk.start + i * ring_bytes;
    return status;
}

weft_status_t weft_direct_open(struct weft_gpu_executor *gpu) {
    int wish = gpu->options->settings->gpu_direct;
    if (gpu->options->cluster->nnodes == 1 || gpu->most_relays == 0 || wish == WEFT_OFF) return WEFT_OK;
    weft_status_t status = check_chances(gpu);
    if (status == WEFT_OK) status = make_slots(gpu);
    if (status == WEFT_OK)
        weft_log(WEFT_LOG_INFO, "rank %d uses GPUDirect RDMA%s", gpu->rank,
                 needs_flush(gpu->device) ? ", with a flush" : "");
    else if (wish == WEFT_ON)
        return weft_fail(status, "WEFT_GPU_DIRECT is on, but rank %d has no GPUDirect RDMA: %s", gpu->rank,
                         weft_error_text());
    else
        weft_log(WEFT_LOG_INFO, "rank %d has no GPUDirect RDMA, and stages through the host: %s", gpu->rank,
                 weft_error_text());
    return WEFT_OK;
}

void weft_direct_close(struct weft_gpu_executor *gpu) {
    weft_unexpose(gpu, &gpu->bulk_exposure);
    weft_virtual_unmap(&gpu->bulk);
}
