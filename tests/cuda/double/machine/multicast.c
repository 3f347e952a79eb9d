#include "machine/multicast.h"

#include "machine/device.h"
#include "machine/lock.h"
#include "machine/space.h"
#include "machine/support.h"

#include <errno.h>
#include <fcntl.h>

struct binding {
    struct locator memory;
    size_t memory_offset, offset, size;
    int device;
    atomic_bool unbound;
};

/* What the processes share. It only grows, so that kernels can read it without a lock. */
struct ledger {
    _Atomic uint64_t team;
    atomic_size_t count;
    struct binding bindings[];
};

#define MOST_BINDINGS ((PAGE_BYTES - sizeof(struct ledger)) / sizeof(struct binding))

struct multicast {
    struct multicast *next;
    struct ledger *ledger;
    int fd, members;
    size_t share_count;
    atomic_size_t opened; /* the bindings that the shares show */
    struct share shares[];
};

static struct multicast *multicasts;

struct multicast *multicast_open(struct backing *object) {
    size_t share_count = object->label->size / PAGE_BYTES * (size_t)object->label->members;
    struct multicast *multicast = zeroed(sizeof *multicast + share_count * sizeof(struct share));
    *multicast = (struct multicast){.next = multicasts,
                                    .ledger = (struct ledger *)object->bytes,
                                    .fd = object->fd,
                                    .members = object->label->members,
                                    .share_count = share_count};
    return multicasts = multicast;
}

void multicast_close(struct multicast *multicast) {
    struct multicast **link = &multicasts;
    while (*link != multicast) link = &(*link)->next;
    *link = multicast->next;
    for (size_t i = 0; i < multicast->share_count; i++)
        if (multicast->shares[i].memory) backing_drop(multicast->shares[i].memory);
    free(multicast);
}

/* Keeps other processes from writing. The lock of a file ends with a process that is killed. */
static void lock_ledger(const struct multicast *multicast, bool locked) {
    while (fcntl(multicast->fd, F_SETLKW, &(struct flock){.l_type = locked ? F_WRLCK : F_UNLCK}) != 0)
        if (errno != EINTR) give_up("cannot lock a multicast object");
}

uint64_t multicast_team(const struct multicast *multicast) {
    return multicast->ledger->team;
}

static int missing_members(const struct multicast *multicast) {
    return multicast->members - __builtin_popcountll(multicast_team(multicast));
}

bool multicast_add(struct multicast *multicast, int device) {
    lock_ledger(multicast, true);
    bool fits = missing_members(multicast) > 0 && !(multicast_team(multicast) & device_bit(device));
    if (fits) multicast->ledger->team |= device_bit(device);
    lock_ledger(multicast, false);
    return fits;
}

void multicast_demand_team(const struct multicast *multicast, const char *call) {
    int missing = missing_members(multicast);
    if (missing == 0) return;
    complain("%s would block: the multicast object lacks %d of its %d devices", call, missing,
             multicast->members);
    abort();
}

int multicast_member(const struct multicast *multicast, int device) {
    return __builtin_popcountll(multicast_team(multicast) & (device_bit(device) - 1));
}

static size_t share_index(const struct multicast *multicast, size_t offset, int member) {
    return offset / PAGE_BYTES * (size_t)multicast->members + (size_t)member;
}

/* If the owner has let go before this process looked, the bytes are lost. Others stand in, as nothing may
 * fault. */
static struct backing *open_memory(const struct binding *binding) {
    struct backing *memory = backing_open(&binding->memory);
    if (!memory)
        memory = backing_create(
            (struct label){.size = binding->memory_offset + binding->size, .device = binding->device});
    if (!memory) give_up("cannot open the memory of a multicast object");
    return memory;
}

static void open_binding(struct multicast *multicast, const struct binding *binding) {
    struct backing *memory = open_memory(binding);
    int member = multicast_member(multicast, binding->device);
    for (size_t done = 0; done < binding->size; done += PAGE_BYTES) {
        struct share *share = &multicast->shares[share_index(multicast, binding->offset + done, member)];
        if (share->memory) backing_drop(share->memory);
        memory->users++;
        share->memory = memory;
        share->bytes = memory->bytes + binding->memory_offset + done;
        share->device = binding->device;
        share->binding = binding;
    }
    backing_drop(memory);
}

void multicast_catch_up(void) {
    for (struct multicast *multicast = multicasts; multicast; multicast = multicast->next)
        for (; multicast->opened < multicast->ledger->count; multicast->opened++)
            open_binding(multicast, &multicast->ledger->bindings[multicast->opened]);
}

static struct binding *find_overlap(struct ledger *ledger, int device, size_t offset, size_t size) {
    for (struct binding *binding = ledger->bindings; binding < ledger->bindings + ledger->count; binding++)
        if (binding->device == device && !binding->unbound && binding->offset < offset + size &&
            offset < binding->offset + binding->size)
            return binding;
    return NULL;
}

bool multicast_bind(struct multicast *multicast, size_t offset, struct backing *memory, size_t memory_offset,
                    size_t size) {
    struct ledger *ledger = multicast->ledger;
    int device = memory->label->device;
    lock_ledger(multicast, true);
    if (ledger->count == MOST_BINDINGS) give_up("too many bindings to one multicast object");
    bool vacant = !find_overlap(ledger, device, offset, size);
    if (vacant) {
        ledger->bindings[ledger->count] =
            (struct binding){backing_locate(memory), memory_offset, offset, size, device, false};
        ledger->count++;
    }
    lock_ledger(multicast, false);
    multicast_catch_up();
    return vacant;
}

bool multicast_unbind(struct multicast *multicast, int device, size_t offset, size_t size) {
    struct binding *binding = find_overlap(multicast->ledger, device, offset, size);
    if (!binding || binding->offset != offset || binding->size != size) return false;
    binding->unbound = true;
    return true;
}

const struct share *multicast_share(const struct multicast *multicast, size_t offset, int member,
                                    int device) {
    if (multicast->opened < multicast->ledger->count) { /* a peer bound after this kernel's launch */
        runtime_lock();
        multicast_catch_up();
        runtime_unlock();
    }
    const struct share *share = &multicast->shares[share_index(multicast, offset, member)];
    const struct binding *binding = share->binding;
    return binding && !(binding->unbound && (binding->device == device || settings.strict)) ? share : NULL;
}
