#include "topology/health.h"

#include "base/clock.h"

#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

/* A GPU that reports faster than it is read must not keep its reader for ever. */
enum { MOST_EVENTS_AT_ONCE = 4096 };

struct watched_gpu {
    void *handle;
    struct weft_gpu_identity identity;
    struct weft_xids xids;
};

struct weft_health {
    struct weft_nvml nvml;
    void *events;         /* NULL if the driver has none */
    pthread_mutex_t lock; /* over `events`, and each GPU's `xids` */
    int ngpus;
    struct watched_gpu *gpus;
};

static void end_text(int result, char text[NVML_TEXT_BYTES]) {
    text[result == NVML_OK ? NVML_TEXT_BYTES - 1 : 0] = '\0';
}

int weft_identify_gpu(const struct weft_nvml *nvml, unsigned index, void **handle,
                      struct weft_gpu_identity *identity) {
    *identity = (struct weft_gpu_identity){.index = (int)index, .minor = -1};
    struct weft_nvml_pci info = {0};
    int result = nvml->handle(index, handle);
    if (result == NVML_OK) result = nvml->pci(*handle, &info);
    if (result != NVML_OK) return result;
    if (!weft_nvml_address(&info, identity->pci)) return NVML_NOT_SUPPORTED;
    memcpy(identity->bus_id, info.address, sizeof identity->bus_id);

    unsigned minor;
    if (weft_nvml_call(nvml, minor, *handle, &minor) == NVML_OK) identity->minor = (int)minor;
    end_text(weft_nvml_call(nvml, uuid, *handle, identity->uuid, NVML_TEXT_BYTES), identity->uuid);
    end_text(weft_nvml_call(nvml, name, *handle, identity->model, NVML_TEXT_BYTES), identity->model);
    return NVML_OK;
}

static bool is_called(const struct weft_gpu_identity *identity, const char *name) {
    char pci[WEFT_PCI_BYTES];
    if (weft_read_address(name, pci)) return strcmp(pci, identity->pci) == 0;
    return *name && strcasecmp(name, identity->uuid) == 0;
}

static weft_status_t find_gpus(struct weft_health *health, const char *wanted) {
    unsigned count;
    if (health->nvml.count(&count) != NVML_OK) count = 0;
    health->gpus = calloc((wanted ? 0 : (size_t)count) + 1, sizeof *health->gpus);
    if (!health->gpus) return weft_fail_memory("the health of the GPUs");
    for (unsigned i = 0; i < count; i++) {
        struct watched_gpu *gpu = &health->gpus[health->ngpus];
        if (weft_identify_gpu(&health->nvml, i, &gpu->handle, &gpu->identity) != NVML_OK) continue;
        if (wanted && !is_called(&gpu->identity, wanted)) continue;
        health->ngpus++;
        if (wanted) return WEFT_OK;
    }
    return wanted ? weft_fail(WEFT_SYSTEM_ERROR, "NVML has no GPU \"%s\"", wanted) : WEFT_OK;
}

static void subscribe(struct weft_health *health) {
    const struct weft_nvml *nvml = &health->nvml;
    if (!nvml->wait_for_event || weft_nvml_call(nvml, create_events, &health->events) != NVML_OK) {
        health->events = NULL;
        return;
    }
    for (struct watched_gpu *gpu = health->gpus; gpu < health->gpus + health->ngpus; gpu++)
        gpu->xids.is_watched =
            weft_nvml_call(nvml, register_events, gpu->handle, NVML_XID_EVENT, health->events) == NVML_OK;
}

weft_status_t weft_health_open(const char *gpu, struct weft_health **opened) {
    *opened = NULL;
    struct weft_health *health = calloc(1, sizeof *health);
    if (!health) return weft_fail_memory("the health of the GPUs");
    pthread_mutex_init(&health->lock, NULL);
    weft_status_t status =
        weft_nvml_open(&health->nvml) == NVML_OK ? find_gpus(health, gpu) : WEFT_SYSTEM_ERROR;
    if (status != WEFT_OK) {
        weft_health_close(health);
        return status;
    }
    subscribe(health);
    *opened = health;
    return WEFT_OK;
}

void weft_health_close(struct weft_health *health) {
    if (!health) return;
    if (health->events && health->nvml.free_events) health->nvml.free_events(health->events);
    weft_nvml_close(&health->nvml);
    pthread_mutex_destroy(&health->lock);
    free(health->gpus);
    free(health);
}

int weft_health_count(const struct weft_health *health) {
    return health ? health->ngpus : 0;
}

const struct weft_gpu_identity *weft_health_identity(const struct weft_health *health, int gpu) {
    return &health->gpus[gpu].identity;
}

static bool count_errors(const struct weft_nvml *nvml, void *gpu, int counter,
                         struct weft_ecc_counts *counts) {
    unsigned long long corrected, uncorrected;
    if (weft_nvml_call(nvml, ecc_errors, gpu, NVML_CORRECTED, counter, &corrected) != NVML_OK ||
        weft_nvml_call(nvml, ecc_errors, gpu, NVML_UNCORRECTED, counter, &uncorrected) != NVML_OK)
        return false;
    *counts = (struct weft_ecc_counts){corrected, uncorrected};
    return true;
}

bool weft_health_ecc(const struct weft_health *health, int gpu, struct weft_ecc *ecc) {
    void *handle = health->gpus[gpu].handle;
    if (count_errors(&health->nvml, handle, NVML_VOLATILE, &ecc->since_load) &&
        count_errors(&health->nvml, handle, NVML_AGGREGATE, &ecc->lifetime))
        return true;
    *ecc = (struct weft_ecc){0};
    return false;
}

static void note(struct weft_xids *xids, int number) {
    int place = 0;
    while (place < xids->length && xids->latest_first[place].number != number) place++;
    uint64_t before = place < xids->length ? xids->latest_first[place].count : 0;
    if (place == WEFT_MOST_XIDS) place--;
    if (place == xids->length) xids->length++;
    memmove(xids->latest_first + 1, xids->latest_first, (size_t)place * sizeof *xids->latest_first);

    xids->latest_first[0] = (struct weft_xid){number, before + 1, weft_now(), weft_wall_time()};
}

static void collect(struct weft_health *health) {
    for (int i = 0; health->events && i < MOST_EVENTS_AT_ONCE; i++) {
        struct weft_nvml_event event = {0};
        if (health->nvml.wait_for_event(health->events, &event, 0) != NVML_OK) return;
        for (struct watched_gpu *gpu = health->gpus; gpu < health->gpus + health->ngpus; gpu++)
            if (gpu->handle == event.gpu && event.type == NVML_XID_EVENT) note(&gpu->xids, (int)event.data);
    }
}

void weft_health_xids(struct weft_health *health, int gpu, struct weft_xids *xids) {
    pthread_mutex_lock(&health->lock);
    collect(health);
    *xids = health->gpus[gpu].xids;
    pthread_mutex_unlock(&health->lock);

    int state; /* any question would do, if it goes to the GPU itself */
    xids->is_lost = weft_nvml_call(&health->nvml, performance_state, health->gpus[gpu].handle, &state) ==
                    NVML_GPU_IS_LOST;
}
