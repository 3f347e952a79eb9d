/* The examination of one node. */
#ifndef WEFT_CLI_DOCTOR_EXAM_H
#define WEFT_CLI_DOCTOR_EXAM_H

#include "base/settings.h"
#include "cli/doctor/aide.h"
#include "cli/doctor/findings.h"
#include "cli/doctor/options.h"

#include <weft/transport.h>

/* It lies in an aide's shared memory. Each step adds findings, and what later steps need to know. */
struct weft_exam {
    struct weft_doctor_options options;
    struct weft_findings findings;
    char subject[96]; /* what is being asked just now, in case that hangs */

    struct weft_settings settings;
    bool settings_are_sound;

    struct {
        int devices, gpus;  /* the first counts NICs too */
        int rdma_nics;      /* with no port that is down */
        bool only_for_rdma; /* one of them is not an Ethernet NIC that happens to have RoCE */
        char first_rdma_nic[64];
    } bus;

    int libfabric;          /* as WEFT_LIBFABRIC() gives it, or 0 */
    int rails;              /* RDMA NICs on which an endpoint opens */
    weft_device_t one_rail; /* of those */
    int gpus;               /* that answer NVML */
};

#define WEFT_LIBFABRIC(major, minor) ((major) << 16 | (minor))

/* Starts the aide. That must come before this process reads the settings, which warn only once. */
weft_status_t weft_exam_open(struct weft_aide *aide, const struct weft_doctor_options *options);

/* Takes all the steps, and closes the aide. What hangs or crashes is a finding too. */
void weft_examine(struct weft_aide *aide, struct weft_findings *findings);

enum { WEFT_EXAM_STEPS = 5, WEFT_MOST_EXAMINED_NICS = 128 };

/* The steps in their order, each given a struct weft_exam. */
void weft_examine_settings(void *shared);
void weft_examine_bus(void *shared);
void weft_examine_network(void *shared);
void weft_examine_gpus(void *shared);
void weft_examine_cuda(void *shared);

/* ---- Parts of those ---- */

/* The plugin that the library would load. */
weft_status_t weft_exam_load_plugin(const struct weft_exam *exam, weft_transport_t *transport);

/* For a rail on `device`, or on IP if that is NULL. `error` has WEFT_TRANSPORT_TEXT_BYTES. */
weft_endpoint_options_t weft_exam_rail_options(const struct weft_exam *exam, const weft_device_t *device,
                                               char *error);

/* Looks for the known faults of this version, with a provider such as "tcp;ofi_rxm". */
void weft_judge_libfabric(struct weft_findings *findings, int version, const char *provider);

void weft_examine_memlock(struct weft_exam *exam);

#endif
