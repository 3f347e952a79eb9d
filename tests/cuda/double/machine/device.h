/* The devices of this process, and the settings that they have in common. */
#ifndef DOUBLE_MACHINE_DEVICE_H
#define DOUBLE_MACHINE_DEVICE_H

#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>

enum { MOST_DEVICES = 64 };

struct device {
    atomic_int resident_blocks;
    atomic_int fault;       /* the error of a kernel, which stays */
    _Atomic uint64_t peers; /* the devices whose allocations it may touch */
};

enum fabric { FABRIC_OFF, FABRIC_ON, FABRIC_DENIED };
enum switch_fault { SWITCH_SOUND, SWITCH_BIND, SWITCH_SUM, SWITCH_STORE };

struct settings {
    int devices, resident_blocks, queue_depth;
    bool peer_access, vmm, legacy_ipc, multicast, launch_blocking, strict;
    bool rdma, dmabuf, c2c;
    enum fabric fabric;
    enum switch_fault switch_fault;
    int faulty_device;
};

extern struct device devices[MOST_DEVICES];
extern struct settings settings;

void settings_read(void);

static inline uint64_t device_bit(int device) {
    return (uint64_t)1 << device;
}

static inline bool device_exists(int device) {
    return device >= 0 && device < settings.devices;
}

static inline bool switch_fails(enum switch_fault fault, int device) {
    return settings.switch_fault == fault && settings.faulty_device == device;
}

#endif
