/* Registrations, and the way from their addresses to the bytes. */
#include "engine.h"
#include "newer.h"

#include <dlfcn.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

/* ---- Using them ---- */

struct region *region_of_key(const struct domain *domain, uint64_t key) {
    struct region *region = domain->regions;
    while (region && region->handle.key != key) region = region->next;
    return region;
}

/* A descriptor is not a pointer, which a later registration could have too. */
struct region *region_of_descriptor(const struct domain *domain, const void *descriptor) {
    return region_of_key(domain, ~(uintptr_t)descriptor);
}

bool region_covers(const struct region *region, uint64_t start, uint64_t size) {
    return start >= region->start && size <= region->size && start - region->start <= region->size - size;
}

bool region_is_on_gpu(const struct region *region) {
    return region && region->memory != STRICT_HOST;
}

/* The bytes behind an address. Lowers `size` to as many as lie together. */
static char *locate(const struct region *region, uint64_t address, size_t *size) {
    if (!region_is_on_gpu(region)) return (char *)address;
    const struct dma_span *span = region->spans;
    size_t offset = address - region->start;
    for (; offset >= span->size; span++) offset -= span->size;
    if (*size > span->size - offset) *size = span->size - offset;
    return span->bytes + offset;
}

void region_load(const struct region *region, uint64_t start, char *to, size_t size) {
    for (size_t done = 0, piece; (piece = size - done); done += piece) {
        const char *from = locate(region, start + done, &piece);
        memcpy(to + done, from, piece);
    }
}

void region_store(const struct region *region, uint64_t start, const char *from, size_t size) {
    for (size_t done = 0, piece; (piece = size - done); done += piece) {
        char *to = locate(region, start + done, &piece);
        memcpy(to, from + done, piece);
    }
}

/* ---- Pinning ---- */

/* NULL unless the program has loaded the CUDA double. */
static const struct dma *find_gpu(void) {
    static const struct dma *_Atomic found;
    void *runtime = found ? NULL : dlopen("libcudart.so.13", RTLD_LAZY | RTLD_NOLOAD);
    if (runtime) found = dlsym(runtime, "cuda_double_dma");
    return found;
}

static int pin_host(const struct region *region) {
    const struct dma *gpu = find_gpu();
    DEMAND(!gpu || !gpu->is_device_memory(region->start), "device memory at %p is registered as host memory",
           (void *)region->start);
    uintptr_t lead = region->start % (uintptr_t)getpagesize();
    return msync((void *)(region->start - lead), lead + region->size, MS_ASYNC) == 0 ? 0 : -FI_EFAULT;
}

static int pin_gpu(struct region *region, uintptr_t address, int device) {
    const struct dma *gpu = find_gpu();
    for (size_t done = 0; done < region->size;) {
        struct dma_span span;
        if (!gpu || !gpu->pin(address + done, region->size - done, &span)) return -FI_EFAULT;
        DEMAND(span.device == device, "memory of GPU %d is registered as GPU %d's", span.device, device);
        region->spans = resized(region->spans, (region->span_count + 1) * sizeof span);
        region->spans[region->span_count++] = span;
        done += span.size;
    }
    return 0;
}

static int pin_dmabuf(struct region *region, const struct mr_dmabuf *dmabuf, int device) {
    const struct dma *gpu = find_gpu();
    struct dma_range range;
    region->memory = STRICT_GPU_BY_DMABUF;
    region->start = (uintptr_t)dmabuf->base_addr + dmabuf->offset;
    region->size = dmabuf->len;
    if (settings.hmem == HMEM_ADDRESS) return -FI_EOPNOTSUPP;
    if (!gpu || !gpu->range_of_dmabuf(dmabuf->fd, &range)) return -FI_EBADF;
    if ((uintptr_t)dmabuf->base_addr % (uintptr_t)getpagesize() || dmabuf->offset > range.size ||
        dmabuf->len > range.size - dmabuf->offset)
        return -FI_EINVAL;
    return pin_gpu(region, range.start + dmabuf->offset, device);
}

static int pin(struct region *region, const struct fi_mr_attr *attr, uint64_t flags) {
    /* Without FI_HMEM, libfabric does not look at the interface. */
    bool on_gpu = region->domain->has_hmem && attr->iface != FI_HMEM_SYSTEM;
    if (attr->iov_count != 1 || attr->offset || (on_gpu && attr->iface != FI_HMEM_CUDA)) return -FI_EINVAL;
    if (flags & MR_DMABUF)
        return on_gpu ? pin_dmabuf(region, (const void *)attr->mr_iov, attr->device.cuda) : -FI_EINVAL;
    region->start = (uintptr_t)attr->mr_iov->iov_base;
    region->size = attr->mr_iov->iov_len;
    if (!region->size) return -FI_EINVAL;
    if (!on_gpu) return pin_host(region);
    region->memory = STRICT_GPU_BY_ADDRESS;
    return settings.hmem == HMEM_DMABUF ? -FI_EFAULT : pin_gpu(region, region->start, attr->device.cuda);
}

static void free_region(struct region *region) {
    for (size_t i = 0; i < region->span_count; i++) find_gpu()->unpin(&region->spans[i]);
    free(region->spans);
    free(region);
}

/* ---- Opening and closing them ---- */

static void withdraw(struct region *region) {
    struct domain *domain = region->domain;
    ENTER(domain);
    DEMAND(!region->users, "a registration is closed while %d operations use it", region->users);
    for (struct endpoint *endpoint = endpoints; endpoint; endpoint = endpoint->next)
        if (endpoint->domain == domain) target_flush(endpoint, UINT64_MAX, region);
    UNLINK(domain->regions, region);
    domain->users--;
    nics[domain->nic].counters.open_registrations[region->memory]--;
}

static int close_region(struct fid *handle) {
    withdraw((struct region *)handle);
    free_region((struct region *)handle);
    return 0;
}

static void publish(struct region *region, void *context) {
    static struct fi_ops basics = {.size = sizeof basics, .close = close_region};
    static uint32_t made;
    struct domain *domain = region->domain;
    ENTER(domain);
    /* An odd factor keeps keys distinct, uses all 32 bits, and makes them unlike another process's. */
    uint32_t key = (++made + ((uint32_t)getpid() << 16)) * 0x9e3779b1U;
    region->handle = (struct fid_mr){{FI_CLASS_MR, context, &basics}, (void *)~(uintptr_t)key, key};
    region->next = domain->regions;
    domain->regions = region;
    domain->users++;
    nics[domain->nic].counters.registrations[region->memory]++;
    nics[domain->nic].counters.open_registrations[region->memory]++;
}

static bool refuses_memory(int nic) {
    lock();
    bool refuses = nics[nic].refuses_memory;
    unlock();
    return refuses;
}

static int register_by_attributes(struct fid *handle, const struct fi_mr_attr *attr, uint64_t flags,
                                  struct fid_mr **opened) {
    struct region *region = zeroed(sizeof *region);
    region->domain = (struct domain *)handle;
    region->access = attr->access;
    int code = refuses_memory(region->domain->nic) ? -FI_ENOMEM : pin(region, attr, flags);
    if (code != 0) {
        free_region(region);
        return code;
    }
    publish(region, attr->context);
    *opened = &region->handle;
    return 0;
}

static int register_range(struct fid *handle, const void *start, size_t size, uint64_t access,
                          uint64_t offset, uint64_t key, uint64_t flags, struct fid_mr **opened,
                          void *context) {
    struct iovec range = {(void *)start, size};
    struct fi_mr_attr attr = {.mr_iov = &range, 1, access, offset, key, .context = context};
    return register_by_attributes(handle, &attr, flags, opened);
}

struct fi_ops_mr memory_calls = {
    .size = sizeof memory_calls, .reg = register_range, .regattr = register_by_attributes};
