/* NVIDIA's management library, loaded at run time. The declarations follow nvml.h, which building does not
 * need. Any thread may call its functions, and any of them may block for as long as the driver does. */
#ifndef WEFT_TOPOLOGY_NVML_H
#define WEFT_TOPOLOGY_NVML_H

#include "topology/machine/scan.h"

enum weft_nvml_result {
    NVML_OK = 0,
    NVML_NOT_SUPPORTED = 3,
    NVML_NO_PERMISSION = 4,
    NVML_INSUFFICIENT_SIZE = 7,
    NVML_INSUFFICIENT_POWER = 8,
    NVML_DRIVER_NOT_LOADED = 9,
    NVML_IRQ_ISSUE = 11,
    NVML_LIBRARY_NOT_FOUND = 12,
    NVML_FUNCTION_NOT_FOUND = 13,
    NVML_GPU_IS_LOST = 15,
    NVML_RESET_REQUIRED = 16,
    NVML_BLOCKED_BY_SYSTEM = 17,
    NVML_VERSION_MISMATCH = 18,
};

enum { NVML_ENABLED = 1 };
enum { NVML_CORRECTED, NVML_UNCORRECTED };
enum { NVML_VOLATILE, NVML_AGGREGATE };
enum { NVML_FABRIC_NOT_STARTED = 1, NVML_FABRIC_IN_PROGRESS, NVML_FABRIC_COMPLETED };
enum { NVML_XID_EVENT = 8 };
enum { NVML_TEXT_BYTES = 96 };

/* More than any GPU has so far. NVML refuses the numbers of those that are not there. */
enum { NVML_MOST_LINKS = 64 };

struct weft_nvml_pci { /* nvmlPciInfo_t */
    char legacy_address[16];
    unsigned domain, bus, device;
    unsigned ids; /* the device's above the vendor's */
    unsigned subsystem;
    char address[32];
};

struct weft_nvml_fabric { /* nvmlGpuFabricInfo_v2_t */
    unsigned version;
    unsigned char cluster[16];
    int status;
    unsigned clique;
    unsigned char state;
    unsigned health;
};

struct weft_nvml_event { /* nvmlEventData_t */
    void *gpu;
    unsigned long long type, data;
    unsigned gpu_instance, compute_instance;
};

/* Each function returns a weft_nvml_result, or another of NVML's errors. */
struct weft_nvml {
    void *library;

    int (*init)(void);
    int (*shutdown)(void);
    int (*count)(unsigned *count);
    int (*handle)(unsigned index, void **gpu);
    int (*pci)(void *gpu, struct weft_nvml_pci *info);

    /* A driver may lack these: call them through weft_nvml_call(). */
    int (*driver_version)(char *text, unsigned bytes);
    int (*cuda_version)(int *version);
    int (*uuid)(void *gpu, char *text, unsigned bytes);
    int (*name)(void *gpu, char *text, unsigned bytes);
    int (*minor)(void *gpu, unsigned *minor);
    int (*capability)(void *gpu, int *major, int *minor);
    int (*mig_mode)(void *gpu, unsigned *current, unsigned *pending);
    int (*performance_state)(void *gpu, int *state);
    int (*clock_reasons)(void *gpu, unsigned long long *reasons);

    int (*link_state)(void *gpu, unsigned link, int *state);
    int (*remote_pci)(void *gpu, unsigned link, struct weft_nvml_pci *info);
    int (*remote_type)(void *gpu, unsigned link, int *type);
    int (*fabric)(void *gpu, struct weft_nvml_fabric *info);
    int (*peer_status)(void *gpu, void *peer, int capability, int *status);
    int (*pcie_generation)(void *gpu, unsigned *generation);
    int (*best_pcie_generation)(void *gpu, unsigned *generation); /* that the GPU and its slot allow */

    int (*ecc_mode)(void *gpu, int *current, int *pending);
    int (*ecc_errors)(void *gpu, int type, int counter, unsigned long long *count);
    int (*remapped_rows)(void *gpu, unsigned *corrected, unsigned *uncorrected, unsigned *is_pending,
                         unsigned *has_failed);
    int (*retired_pages)(void *gpu, int cause, unsigned *count, unsigned long long *addresses);
    int (*retirement_is_pending)(void *gpu, int *is_pending);

    int (*create_events)(void **set);
    int (*register_events)(void *gpu, unsigned long long types, void *set);
    int (*wait_for_event)(void *set, struct weft_nvml_event *event, unsigned milliseconds);
    int (*free_events)(void *set);
};

#define weft_nvml_call(nvml, function, ...) \
    ((nvml)->function ? (nvml)->function(__VA_ARGS__) : NVML_FUNCTION_NOT_FOUND)

/* Loads and starts it. Any other result than NVML_OK comes with a message, and leaves `nvml` zeroed. */
int weft_nvml_open(struct weft_nvml *nvml);

void weft_nvml_close(struct weft_nvml *nvml); /* accepts a zeroed one */

/* A phrase, such as "the driver is not loaded". */
const char *weft_nvml_explain(int result);

/* Ends the address that NVML wrote, and copies it in Weft's form. Returns false if it is none. */
bool weft_nvml_address(struct weft_nvml_pci *info, char pci[WEFT_PCI_BYTES]);

int weft_nvml_ask_fabric(const struct weft_nvml *nvml, void *gpu, struct weft_nvml_fabric *info);

#endif
