#include "machine/dma.h"

#include "machine/lock.h"
#include "machine/space.h"
#include "machine/support.h"

#include <sys/mman.h>
#include <unistd.h>

enum { DMABUF_MAGIC = 0xd3ab0f };

struct pin {
    struct pin *next;
    uintptr_t mapping_start;
    struct backing *backing;
};

/* What the file behind a dmabuf's descriptor holds. */
struct dmabuf {
    uint64_t magic;
    struct dma_range range;
    ino_t inode; /* tells its memory from a later allocation at the same address */
};

static struct pin *pins;

/* An allocation owns the rest of its last host page. */
static uintptr_t end_of(const struct mapping *mapping) {
    size_t page = (size_t)getpagesize();
    return mapping->start + (mapping->size + page - 1) / page * page;
}

static const struct mapping *find_fit_for_rdma(uintptr_t address) {
    const struct mapping *mapping = space_find(address);
    if (!mapping || !settings.rdma) return NULL;
    bool is_fit = mapping->kind == MAPPING_ALLOCATED ||
                  (mapping->kind == MAPPING_VMM && mapping->backing->label->rdma_capable);
    return is_fit ? mapping : NULL;
}

int dma_export(struct dma_range range) {
    const struct mapping *first = find_fit_for_rdma(range.start), *last = first;
    while (last && end_of(last) - range.start < range.size)
        last = last->kind == MAPPING_VMM ? find_fit_for_rdma(end_of(last)) : NULL;
    if (!last) return -1;
    struct dmabuf dmabuf = {DMABUF_MAGIC, range, first->backing->inode};
    int fd = memfd_create("cuda-double-dmabuf", MFD_CLOEXEC);
    if (fd < 0 || write(fd, &dmabuf, sizeof dmabuf) != sizeof dmabuf) give_up("cannot make a dmabuf");
    return fd;
}

bool dma_is_pinned(uintptr_t mapping_start) {
    const struct pin *pin = pins;
    while (pin && pin->mapping_start != mapping_start) pin = pin->next;
    return pin;
}

static bool is_device_memory(uintptr_t address) {
    runtime_lock();
    const struct mapping *mapping = space_start ? space_find(address) : NULL;
    bool on_device = mapping && mapping->kind != MAPPING_PINNED;
    runtime_unlock();
    return on_device;
}

static bool range_of_dmabuf(int fd, struct dma_range *range) {
    struct dmabuf dmabuf;
    if (pread(fd, &dmabuf, sizeof dmabuf, 0) != sizeof dmabuf || dmabuf.magic != DMABUF_MAGIC) return false;
    *range = dmabuf.range;
    runtime_lock();
    const struct mapping *mapping = find_fit_for_rdma(range->start);
    bool is_current = mapping && mapping->backing->inode == dmabuf.inode;
    runtime_unlock();
    return is_current;
}

static bool pin_span(uintptr_t start, size_t size, struct dma_span *span) {
    runtime_lock();
    const struct mapping *mapping = find_fit_for_rdma(start);
    if (mapping) {
        struct pin *pin = zeroed(sizeof *pin);
        *pin = (struct pin){pins, mapping->start, mapping->backing};
        pins = pin;
        mapping->backing->users++;
        size_t left = end_of(mapping) - start;
        *span = (struct dma_span){mapping->bytes + (start - mapping->start), size < left ? size : left,
                                  mapping->device, pin};
    }
    runtime_unlock();
    return mapping;
}

static void unpin_span(const struct dma_span *span) {
    runtime_lock();
    struct pin **link = &pins;
    while (*link != span->pin) link = &(*link)->next;
    *link = span->pin->next;
    backing_drop(span->pin->backing);
    free(span->pin);
    runtime_unlock();
}

const struct dma cuda_double_dma = {is_device_memory, range_of_dmabuf, pin_span, unpin_span};
