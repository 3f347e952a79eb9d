/* The memory that NICs reach: rings, a pool of slots, and callers' buffers. */
#include "channel/net/state.h"

#include <stdlib.h>
#include <sys/mman.h>

/* Beyond these, messages use their caller's memory if they can, and a slot lasts for one message. Waiting for
 * one instead could deadlock. */
enum { POOL_SLOTS = 64 };

static void link_into(struct weft_net_memory **list, struct weft_net_memory *memory) {
    memory->next = *list;
    memory->place = list;
    if (memory->next) memory->next->place = &memory->next;
    *list = memory;
}

static void unlink_memory(const struct weft_net_memory *memory) {
    *memory->place = memory->next;
    if (memory->next) memory->next->place = memory->place;
}

static struct weft_net_memory *describe(struct weft_net *net, struct weft_buffer buffer,
                                        enum weft_memory_use use) {
    struct weft_net_memory *memory = calloc(1, sizeof *memory + (size_t)net->nrails * sizeof *memory->rails);
    if (!memory) return (void)weft_fail_memory("the network's buffers"), NULL;
    memory->use = use;
    memory->buffer = buffer;
    link_into(use == WEFT_FOR_BUFFER ? &net->buffers : &net->own_memory, memory);
    return memory;
}

bool weft_pool_is_on_rail(const struct weft_net *net, const struct weft_net_memory *memory, int rail) {
    return net->rails[rail].endpoint && memory->rails[rail].life == net->rails[rail].life;
}

static void discard(struct weft_net *net, struct weft_net_memory *memory) {
    for (int rail = 0; rail < net->nrails; rail++)
        if (weft_pool_is_on_rail(net, memory, rail))
            net->plugin.deregister_memory(net->rails[rail].endpoint, &memory->rails[rail].region);
    if (memory->use == WEFT_FOR_RINGS || memory->use == WEFT_FOR_SLOT)
        munmap(memory->buffer.start, memory->buffer.bytes);
    unlink_memory(memory);
    free(memory);
}

static void discard_all(struct weft_net *net, struct weft_net_memory *first) {
    for (struct weft_net_memory *memory = first, *next; memory; memory = next) {
        next = memory->next;
        discard(net, memory);
    }
}

void weft_pool_free(struct weft_net *net) {
    discard_all(net, net->buffers);
    discard_all(net, net->own_memory);
}

const weft_region_t *weft_pool_region(struct weft_net *net, struct weft_net_memory *memory, int rail) {
    const struct weft_rail *on = &net->rails[rail];
    const struct weft_buffer *buffer = &memory->buffer;
    weft_region_t *region = &memory->rails[rail].region;
    if (weft_pool_is_on_rail(net, memory, rail)) return region;
    weft_memory_t span = {sizeof span, buffer->start, buffer->bytes, buffer->gpu, buffer->dmabuf};
    if (net->plugin.register_memory(on->endpoint, &span, region) == WEFT_TRANSPORT_OK)
        return memory->rails[rail].life = on->life, region;
    weft_set_error("rank %d cannot register %s with %s: %s", weft_net_rank(net),
                   buffer->gpu < 0 ? "memory (see ulimit -l)" : "a GPU's memory", on->device.name, on->error);
    return NULL;
}

/* ---- Weft's own ---- */

/* Whole pages, since registering may hide them from a forked child. */
static struct weft_net_memory *map(struct weft_net *net, size_t bytes, enum weft_memory_use use) {
    void *start = mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (start == MAP_FAILED) return (void)weft_fail_memory("the network's buffers"), NULL;
    struct weft_net_memory *memory = describe(net, weft_host_buffer(start, bytes), use);
    if (!memory) munmap(start, bytes);
    return memory;
}

struct weft_net_memory *weft_pool_map_rings(struct weft_net *net, size_t bytes) {
    return map(net, bytes, WEFT_FOR_RINGS);
}

struct weft_net_memory *weft_pool_take_slot(struct weft_net *net) {
    struct weft_net_memory *slot = net->free_slots;
    if (slot)
        net->free_slots = slot->next_free;
    else if ((slot = map(net, WEFT_SLOT_BYTES, WEFT_FOR_SLOT)))
        net->nslots++;
    if (slot) slot->users = 1;
    return slot;
}

void weft_pool_give_back(struct weft_net *net, struct weft_net_memory *memory) {
    if (!memory || --memory->users > 0 || memory->use == WEFT_FOR_BUFFER) return;
    if (memory->use == WEFT_FOR_SLOT && net->nslots <= POOL_SLOTS) {
        memory->next_free = net->free_slots;
        net->free_slots = memory;
        return;
    }
    net->nslots -= memory->use == WEFT_FOR_SLOT;
    discard(net, memory);
}

/* ---- Callers' ---- */

static bool holds(const struct weft_buffer *buffer, const void *start, size_t bytes) {
    size_t offset = (uintptr_t)start - (uintptr_t)buffer->start;
    return offset < buffer->bytes && bytes <= buffer->bytes - offset;
}

/* Memory that one NIC refuses, as a mapped file's may be, is not tried on the others. */
static struct weft_net_memory *register_for_now(struct weft_net *net, const void *start, size_t bytes) {
    struct weft_net_memory *memory = describe(net, weft_host_buffer(start, bytes), WEFT_FOR_NOW);
    int rail = (int)(net->next_for_stripe % (unsigned)net->nrails);
    if (!memory || (net->rails[rail].endpoint && weft_pool_region(net, memory, rail)) ||
        net->writes_from_any_memory)
        return memory;
    discard(net, memory);
    return NULL;
}

struct weft_net_memory *weft_pool_take_in_place(struct weft_net *net, const void *start, size_t bytes) {
    struct weft_net_memory *memory = net->buffers;
    while (memory && !holds(&memory->buffer, start, bytes)) memory = memory->next;
    if (memory) /* the next message is likely to be in it too */
        unlink_memory(memory), link_into(&net->buffers, memory);
    else if (net->writes_from_any_memory || (!net->free_slots && net->nslots >= POOL_SLOTS))
        memory = register_for_now(net, start, bytes);
    if (memory) memory->users++;
    return memory;
}

weft_status_t weft_net_register(struct weft_net *net, const struct weft_buffer *buffer, uintptr_t *number) {
    if (buffer->gpu >= 0 && !net->takes_gpu_memory)
        return weft_fail(WEFT_SYSTEM_ERROR, "the network, %.63s, does not take a GPU's memory",
                         net->info.fabric);
    struct weft_net_memory *memory = describe(net, *buffer, WEFT_FOR_BUFFER);
    if (!memory) return WEFT_OUT_OF_MEMORY;
    for (int rail = 0; rail < net->nrails; rail++)
        if (net->rails[rail].endpoint && !weft_pool_region(net, memory, rail))
            return discard(net, memory), WEFT_SYSTEM_ERROR;
    *number = memory->number = ++net->buffers_registered;
    return WEFT_OK;
}

static struct weft_net_memory *find_buffer(const struct weft_net *net, uintptr_t number) {
    struct weft_net_memory *memory = net->buffers;
    while (memory && memory->number != number) memory = memory->next;
    return memory;
}

struct weft_net_memory *weft_pool_take_buffer(struct weft_net *net, uintptr_t number) {
    struct weft_net_memory *memory = find_buffer(net, number);
    if (memory) memory->users++;
    return memory;
}

/* A message that is under way keeps it to its end. */
void weft_net_deregister(struct weft_net *net, uintptr_t number) {
    struct weft_net_memory *memory = find_buffer(net, number);
    if (!memory) return;
    if (memory->users > 0) weft_parting_await_writes(net);
    unlink_memory(memory);
    link_into(&net->own_memory, memory);
    memory->use = WEFT_FOR_NOW;
    if (memory->users == 0) discard(net, memory);
}
