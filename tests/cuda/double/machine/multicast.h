/* Multicast objects. One is a backing whose bytes say which devices are its members, and what they have
 * bound. Each process opens the bound memory for itself. Everything here but multicast_share needs the lock.
 */
#ifndef DOUBLE_MACHINE_MULTICAST_H
#define DOUBLE_MACHINE_MULTICAST_H

#include "machine/backing.h"

/* What a member has bound to one page of an object. */
struct share {
    _Atomic(const struct binding *) binding;
    struct backing *memory;
    char *bytes;
    int device;
};

struct multicast *multicast_open(struct backing *object);
void multicast_close(struct multicast *multicast);

/* Fails if the device is a member already, or the team is complete. */
bool multicast_add(struct multicast *multicast, int device);
/* Devices, as bits. */
uint64_t multicast_team(const struct multicast *multicast);
/* Ends the process if the team is not complete, since the call would block on a GPU. */
void multicast_demand_team(const struct multicast *multicast, const char *call);
/* Members are numbered in the order of their devices. */
int multicast_member(const struct multicast *multicast, int device);

/* Fails if the memory's device has part of that range bound. */
bool multicast_bind(struct multicast *multicast, size_t offset, struct backing *memory, size_t memory_offset,
                    size_t size);
/* Fails unless the device has bound exactly that range. */
bool multicast_unbind(struct multicast *multicast, int device, size_t offset, size_t size);
/* Opens what other processes have bound since the last time, so that it outlives them. */
void multicast_catch_up(void);

/* For a kernel on that device. NULL if the member never bound the page, or has unbound it and either is that
 * device or the mode is strict. */
const struct share *multicast_share(const struct multicast *multicast, size_t offset, int member, int device);

#endif
