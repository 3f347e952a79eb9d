/* The environment, and the state of the NICs that it describes. */
#ifndef STRICT_SETTINGS_H
#define STRICT_SETTINGS_H

#include "strict.h"

#include <rdma/fabric.h>
#include <stdbool.h>

enum { MOST_NICS = 32 };

enum silence { SILENT_OFF, SILENT_ON, SILENT_MUTE };
enum hmem { HMEM_BOTH, HMEM_ADDRESS, HMEM_DMABUF, HMEM_COPIES, HMEM_OFF };

struct settings {
    int nics, seed, cq_size, tx_size, rx_size;
    bool p4d, flush, orderly;
    enum silence silence;
    enum hmem hmem;
    struct fi_pci_attr pci[MOST_NICS];
};

struct nic {
    bool cut, holding, refuses_memory;
    struct strict_command failure; /* none if `every` is 0 */
    uint64_t transmits_since_failing;
    struct strict_counters counters;
};

extern struct settings settings;
extern struct nic nics[MOST_NICS];

/* Only the first call reads it. */
void settings_read(void);

#endif
