/* The health of this node's GPUs, from NVML: their ECC counts, and the driver's XID events.
 *
 * Only weft_health_open() loads NVML. Several threads may share a watcher, and each watcher gets every event,
 * however many there are. A forked child must neither use nor close its parent's. No call waits for an event,
 * but a driver that hangs takes its callers with it. */
#ifndef WEFT_TOPOLOGY_HEALTH_H
#define WEFT_TOPOLOGY_HEALTH_H

#include "topology/nvml.h"

#include <stddef.h>

struct weft_health;

/* A text is empty, and `minor` is -1, where NVML does not tell. The names on the right are dcgm-exporter's.
 */
struct weft_gpu_identity {
    int index;                   /* gpu: NVML's number, which need not be CUDA's */
    int minor;                   /* device: "nvidia" and this number */
    char uuid[NVML_TEXT_BYTES];  /* UUID: "GPU-5fd4..." */
    char model[NVML_TEXT_BYTES]; /* modelName */
    char bus_id[32];             /* pci_bus_id: "00000000:A4:00.0" */
    char pci[WEFT_PCI_BYTES];    /* the same as Linux and a weft_part write it: "0000:a4:00.0" */
};

struct weft_ecc_counts {
    uint64_t single_bit, double_bit; /* corrected, and not */
};

struct weft_ecc {
    struct weft_ecc_counts since_load; /* of the driver: NVML's "volatile" */
    struct weft_ecc_counts lifetime;   /* NVML's "aggregate" */
};

/* NVML does not say when an event came, so it is dated when it is collected. */
struct weft_xid {
    int number;
    uint64_t count;
    int64_t seen;      /* the latest, by weft_now() */
    int64_t seen_wall; /* the same, in nanoseconds since 1970 */
};

enum { WEFT_MOST_XIDS = 32 };

/* Since the watcher was opened. Beyond WEFT_MOST_XIDS numbers, the one that came longest ago is forgotten. */
struct weft_xids {
    bool is_watched; /* false if the driver refuses to send this GPU's events */
    bool is_lost;    /* it has fallen off the bus, which the driver may fail to report as an event */
    int length;
    struct weft_xid latest_first[WEFT_MOST_XIDS];
};

/* Starts to watch the GPU with this UUID or PCI address, in CUDA's, NVML's or Linux's form; or, with NULL,
 * all that answer, which may be none. WEFT_SYSTEM_ERROR, with a message and `*opened` NULL, if NVML is
 * missing, does not start, or has no such GPU. */
weft_status_t weft_health_open(const char *gpu, struct weft_health **opened);

void weft_health_close(struct weft_health *health); /* accepts NULL */

/* In what follows, `gpu` is from 0 to one less than this. NULL has none. */
int weft_health_count(const struct weft_health *health);

const struct weft_gpu_identity *weft_health_identity(const struct weft_health *health, int gpu);

/* Asks the driver. Returns false, with zeros, if the GPU has no ECC, has it off, or does not answer. */
bool weft_health_ecc(const struct weft_health *health, int gpu, struct weft_ecc *ecc);

/* Collects the events that have come for any of the watcher's GPUs, and copies out this one's record. */
void weft_health_xids(struct weft_health *health, int gpu, struct weft_xids *xids);

/* For an error message: "XID 48 (an uncorrectable ECC error), then XID 45 (...)". It gives the first three
 * that were seen at or after `since`, because the later ones tend to be their echoes. Returns false, with an
 * empty text, if there is nothing to tell. */
bool weft_xids_describe(const struct weft_xids *xids, int64_t since, char *text, size_t bytes);

/* For those who call NVML themselves. Returns NVML's result; only the address must be known. */
int weft_identify_gpu(const struct weft_nvml *nvml, unsigned index, void **handle,
                      struct weft_gpu_identity *identity);

#endif
