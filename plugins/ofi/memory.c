/* Registering memory, of the host or of a GPU. */
#include "endpoint.h"
#include "process.h"

#include <stdatomic.h>
#include <stdlib.h>

/* Where EFA emulates a large write, the target reads the source. A flush reads too. */
#define ACCESS (FI_SEND | FI_RECV | FI_READ | FI_WRITE | FI_REMOTE_READ | FI_REMOTE_WRITE)

/* Counted for the whole process, and from a random start: a late write for a closed endpoint must not fit one
 * that has its port, here or in another process. */
static uint64_t fresh_key(const weft_endpoint_t *endpoint) {
    static _Atomic uint64_t last;
    if (last == 0) atomic_compare_exchange_strong(&last, &(uint64_t){0}, ofi_random());
    size_t bytes = endpoint->info->domain_attr->mr_key_size;
    uint64_t key = ++last;
    return bytes > 0 && bytes < sizeof key ? key % (UINT64_C(1) << 8 * bytes) : key;
}

/* `extent` is an iovec, or with OFI_MR_DMABUF an ofi_dmabuf. */
static int register_extent(weft_endpoint_t *endpoint, const void *extent, int gpu, uint64_t flags,
                           struct fid_mr **mr) {
    union ofi_mr_attr attributes = {.room = {0}};
    attributes.known.mr_iov = extent;
    attributes.known.iov_count = 1;
    attributes.known.access = ACCESS;
    attributes.known.requested_key = fresh_key(endpoint);
    if (gpu >= 0) {
        attributes.known.iface = FI_HMEM_CUDA;
        attributes.known.device.cuda = gpu;
    }
    return fi_mr_regattr(endpoint->domain, &attributes.known, flags, mr);
}

/* Some GPUs can be reached only through a dmabuf, and some NICs and kernels only without. */
static bool create_mr(weft_endpoint_t *endpoint, const weft_memory_t *memory, struct fid_mr **mr) {
    struct ofi_dmabuf dmabuf = {.fd = memory->dmabuf, .len = memory->bytes, .base_addr = memory->start};
    struct iovec plain = {memory->start, memory->bytes};
    if (memory->gpu >= 0 && memory->dmabuf >= 0 && endpoint->library->api >= OFI_DMABUF_API &&
        register_extent(endpoint, &dmabuf, memory->gpu, OFI_MR_DMABUF, mr) == 0)
        return true;
    return ofi_succeeds(endpoint, memory->gpu >= 0 ? "registering a GPU's memory" : "registering memory",
                        register_extent(endpoint, &plain, memory->gpu, 0, mr));
}

static bool activate(weft_endpoint_t *endpoint, struct fid_mr *mr) {
    if ((endpoint->info->domain_attr->mr_mode & FI_MR_ENDPOINT) &&
        !(SUCCEEDS(fi_mr_bind, mr, &endpoint->ep->fid, 0) && SUCCEEDS(fi_mr_enable, mr)))
        return false;
    return ofi_succeeds(endpoint, "fi_mr_key", fi_mr_key(mr) == FI_KEY_NOTAVAIL ? -FI_ENOKEY : 0);
}

static void enlist(weft_endpoint_t *endpoint, struct ofi_registration *registration) {
    registration->next = endpoint->registrations;
    registration->place = &endpoint->registrations;
    if (registration->next) registration->next->place = &registration->next;
    endpoint->registrations = registration;
}

static void release(struct ofi_registration *registration) {
    if (registration->mr) fi_close(&registration->mr->fid);
    free(registration);
}

weft_transport_result_t ofi_register(weft_endpoint_t *endpoint, const weft_memory_t *memory,
                                     weft_region_t *region) {
    if (memory->gpu >= 0 && !endpoint->takes_gpu_memory)
        return ofi_fail(endpoint, "registering a GPU's memory", -FI_EOPNOTSUPP);
    struct fid_mr *mr;
    struct ofi_registration *registration = calloc(1, sizeof *registration);
    if (!registration) return ofi_fail(endpoint, "calloc", -FI_ENOMEM);
    if (create_mr(endpoint, memory, &mr)) registration->mr = mr;
    if (!registration->mr || !activate(endpoint, mr)) {
        release(registration);
        return WEFT_TRANSPORT_FAILED;
    }
    enlist(endpoint, registration);
    bool is_virtual = endpoint->info->domain_attr->mr_mode & FI_MR_VIRT_ADDR;
    *region = (weft_region_t){registration, is_virtual ? (uintptr_t)memory->start : 0, fi_mr_key(mr)};
    return WEFT_TRANSPORT_OK;
}

static void deregister(struct ofi_registration *registration) {
    *registration->place = registration->next;
    if (registration->next) registration->next->place = registration->place;
    release(registration);
}

void ofi_deregister(weft_endpoint_t *endpoint, const weft_region_t *region) {
    (void)endpoint;
    deregister(region->handle);
}

void ofi_deregister_all(weft_endpoint_t *endpoint, const struct ofi_registration *spared) {
    for (struct ofi_registration *registration = endpoint->registrations, *next; registration;
         registration = next) {
        next = registration->next;
        if (registration != spared) deregister(registration);
    }
}
