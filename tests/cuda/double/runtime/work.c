#include "runtime/work.h"

#include "machine/space.h"
#include "runtime/entry.h"

#include <string.h>

struct work work_copy(const struct work *work) {
    struct work copy = *work;
    if (work->held) copy.held = memcpy(zeroed(work->held_size), work->held, work->held_size);
    return copy;
}

/* The bytes at an address, or NULL if it is not mapped. Cuts `size` at the end of the mapping. */
static char *bytes_at(uintptr_t address, size_t *size) {
    if (!space_page(address)) return (char *)address;
    const struct mapping *mapping = space_find(address);
    if (!mapping || mapping->multicast || mapping_is_orphaned(mapping)) return NULL;
    size_t offset = address - mapping->start;
    if (*size > mapping->size - offset) *size = mapping->size - offset;
    return mapping->bytes + offset;
}

static void write_bytes(const struct work *work, int device) {
    uintptr_t source = work->held ? (uintptr_t)work->held : work->from;
    for (size_t done = 0, size; done < work->size; done += size) {
        size = work->size - done;
        char *to = bytes_at(work->to + done, &size);
        const char *from = work->kind == WORK_COPY ? bytes_at(source + done, &size) : to;
        if (!to || !from) {
            complain("a copy or a fill on device %d ran after its memory was unmapped", device);
            devices[device].fault = cudaErrorIllegalAddress;
            return;
        }
        if (work->kind == WORK_COPY)
            memmove(to, from, size);
        else
            memset(to, work->filler, size);
    }
}

void work_run(const struct work *work, int device, struct fibers *fibers) {
    if (work->kind == WORK_NOTHING || devices[device].fault) return;
    if (work->kind == WORK_KERNEL) {
        grid_run(&work->launch, work->held, fibers);
        return;
    }
    sanitizer_hide_accesses(false);
    if (work->kind == WORK_CALL)
        work->function(work->argument);
    else
        write_bytes(work, device);
    sanitizer_hide_accesses(true);
}
