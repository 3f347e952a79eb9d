/* The network as a job would find it: the plugin, libfabric, and an endpoint on each rail. */
#include "channel/net/plugin.h"
#include "cli/doctor/exam.h"
#include "control/socket.h"

#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static const char cure_for_rdma[] =
    "Run fi_info. Install the NIC's driver and a libfabric with its provider, and put that first on "
    "LD_LIBRARY_PATH. A container needs /dev/infiniband, and each port of verbs an IP address.";

/* The loader would look beside this program, and not beside the library. */
weft_status_t weft_exam_load_plugin(const struct weft_exam *exam, weft_transport_t *transport) {
    struct weft_settings settings = exam->settings;
    Dl_info library;
    const char *slash =
        dladdr(weft_status_string(WEFT_OK), &library) ? strrchr(library.dli_fname, '/') : NULL;
    if (slash)
        snprintf(settings.plugin_path, sizeof settings.plugin_path, "%s:%.*s/weft",
                 exam->settings.plugin_path, (int)(slash - library.dli_fname), library.dli_fname);
    return weft_plugin_load(&settings, transport);
}

weft_endpoint_options_t weft_exam_rail_options(const struct weft_exam *exam, const weft_device_t *device,
                                               char *error) {
    return (weft_endpoint_options_t){.size = sizeof(weft_endpoint_options_t),
                                     .nranks = 2,
                                     .provider = exam->settings.provider,
                                     .device = device,
                                     .ip_address = "127.0.0.1",
                                     .error = error};
}

/* ---- libfabric ---- */

void weft_judge_libfabric(struct weft_findings *findings, int version, const char *provider) {
    const char *shares_receives = getenv("FI_OFI_RXM_USE_SRX");
    if (version < WEFT_LIBFABRIC(1, 17))
        weft_find(findings, WEFT_CHECK_LIBFABRIC, WEFT_WARNING, "Put a newer one first on LD_LIBRARY_PATH.",
                  "Weft is made for libfabric 1.17 and later");
    if (version == WEFT_LIBFABRIC(1, 17) && strstr(provider, "verbs") &&
        weft_text_is(weft_text_trim(shares_receives), WEFT_WORDS_ON))
        weft_find(findings, WEFT_CHECK_LIBFABRIC, WEFT_ERROR, "Unset FI_OFI_RXM_USE_SRX.",
                  "with FI_OFI_RXM_USE_SRX, this version's verbs reports writes as messages");
    if (version <= WEFT_LIBFABRIC(1, 22) && strcmp(provider, "tcp;ofi_rxm") == 0)
        weft_find(findings, WEFT_CHECK_LIBFABRIC, WEFT_WARNING,
                  "Set WEFT_PROVIDER=tcp, and unset FI_PROVIDER.",
                  "this version's tcp;ofi_rxm can crash when a communicator is aborted");
    if (version == WEFT_LIBFABRIC(2, 6) && strcmp(provider, "shm") == 0)
        weft_find(findings, WEFT_CHECK_LIBFABRIC, WEFT_WARNING, "Use another provider, or another version.",
                  "this version's shm crashes in transfers within a process");
}

/* Of the one that the plugin has loaded, if it has. */
static void find_libfabric(struct weft_exam *exam) {
    void *library = dlopen("libfabric.so.1", RTLD_LAZY | RTLD_NOLOAD);
    if (!library) return;
    uint32_t (*version)(void) = dlsym(library, "fi_version");
    Dl_info file;
    if (version && dladdr((void *)version, &file)) {
        exam->libfabric = (int)version();
        weft_find_fact(&exam->findings, WEFT_CHECK_LIBFABRIC, "version %d.%d, from %s", exam->libfabric >> 16,
                       exam->libfabric & 0xffff, file.dli_fname);
    }
    dlclose(library);
}

/* ---- Rails ---- */

/* `info` is left alone on failure. */
static bool try_rail(struct weft_exam *exam, const weft_transport_t *transport, const weft_device_t *device,
                     weft_endpoint_info_t *info) {
    char error[WEFT_TRANSPORT_TEXT_BYTES] = "";
    weft_endpoint_options_t options = weft_exam_rail_options(exam, device, error);
    weft_endpoint_info_t opened = {.size = sizeof opened};
    weft_endpoint_t *endpoint;
    snprintf(exam->subject, sizeof exam->subject, "the network on %s", device ? device->name : "IP");
    if (transport->open(&options, &endpoint, &opened) != WEFT_TRANSPORT_OK) {
        weft_find(
            &exam->findings, WEFT_CHECK_NETWORK, WEFT_ERROR,
            "Check `ulimit -l`, and look for the NIC's errors in dmesg. WEFT_RAILS=^NAME does without a NIC.",
            "%s does not open: %s", exam->subject, error);
        return false;
    }
    transport->close(endpoint);
    *info = opened;
    return true;
}

static void try_nics(struct weft_exam *exam, const weft_transport_t *transport, const weft_device_t *devices,
                     int count, weft_endpoint_info_t *info) {
    int allowed = 0;
    for (const weft_device_t *device = devices; device < devices + count; device++) {
        if (!weft_filter_allows(exam->settings.rails, device->name)) continue;
        allowed++;
        if (try_rail(exam, transport, device, info) && exam->rails++ == 0) exam->one_rail = *device;
    }
    if (allowed == 0)
        weft_find(&exam->findings, WEFT_CHECK_SETTINGS, WEFT_ERROR, "Correct WEFT_RAILS, or unset it.",
                  "WEFT_RAILS=\"%.200s\" matches no NIC; the first here is %s", exam->settings.rails,
                  devices->name);
}

/* A node that has only Ethernet, and no way to use it, still serves jobs that stay on it. */
static void note_no_network(struct weft_exam *exam, const char *cause) {
    bool is_wanted = exam->bus.only_for_rdma || *exam->settings.provider || *exam->settings.transport;
    weft_find(
        &exam->findings, WEFT_CHECK_NETWORK, is_wanted ? WEFT_ERROR : WEFT_WARNING,
        "Install libfabric before building Weft. Check WEFT_PROVIDER and FI_PROVIDER against `fi_info -l`.",
        "no other node can be reached: %s", cause);
}

static void sum_up(struct weft_exam *exam, const weft_endpoint_info_t *info) {
    const char *fabric = info->fabric;
    if (strncmp(fabric, "libfabric ", strlen("libfabric ")) == 0) fabric += strlen("libfabric ");
    char provider[sizeof info->fabric];
    snprintf(provider, sizeof provider, "%.*s", (int)strcspn(fabric, ","), fabric);
    if (exam->libfabric) weft_judge_libfabric(&exam->findings, exam->libfabric, provider);
    if (exam->rails > 0)
        weft_find_fact(&exam->findings, WEFT_CHECK_NETWORK, "provider %s, on %d RDMA NIC%s", provider,
                       exam->rails, weft_plural(exam->rails));
    else
        weft_find_fact(&exam->findings, WEFT_CHECK_NETWORK, "provider %s, without RDMA NICs", provider);
    if (info->is_fallback && exam->bus.rdma_nics > 0)
        weft_find(&exam->findings, WEFT_CHECK_NETWORK, exam->bus.only_for_rdma ? WEFT_ERROR : WEFT_WARNING,
                  cure_for_rdma, "only TCP is usable, though the node has %d RDMA NIC%s (%s)",
                  exam->bus.rdma_nics, weft_plural(exam->bus.rdma_nics), exam->bus.first_rdma_nic);
}

/* Returns how many RDMA NICs are on offer. */
static int try_network(struct weft_exam *exam, const weft_transport_t *transport) {
    char error[WEFT_TRANSPORT_TEXT_BYTES] = "";
    weft_device_t devices[WEFT_MOST_EXAMINED_NICS];
    weft_endpoint_options_t options = weft_exam_rail_options(exam, NULL, error);
    weft_endpoint_info_t info = {0};
    int count = transport->list_devices(&options, devices, WEFT_MOST_EXAMINED_NICS);
    find_libfabric(exam);
    if (count < 0) note_no_network(exam, error);
    if (count == 0) try_rail(exam, transport, NULL, &info);
    if (count > 0) try_nics(exam, transport, devices, count, &info);
    if (*info.fabric) sum_up(exam, &info);
    /* Beside those that a job is meant to use, a node often has others for its storage. */
    if (count > 0 && count < exam->bus.rdma_nics && exam->options.nics < 0 && !*exam->settings.rails)
        weft_find(
            &exam->findings, WEFT_CHECK_NETWORK, WEFT_WARNING,
            "Run fi_info. A container needs each NIC's device, and each port of verbs an IP address. If the "
            "others are not for jobs, say how many are with --nics.",
            "only %d of the node's %d RDMA NICs are on offer", count, exam->bus.rdma_nics);
    return count > 0 ? count : 0;
}

void weft_examine_network(void *shared) {
    struct weft_exam *exam = shared;
    weft_transport_t transport;
    int offered = 0;
    if (weft_exam_load_plugin(exam, &transport) == WEFT_OK)
        offered = try_network(exam, &transport);
    else
        note_no_network(exam, weft_error_text());
    if (offered > 0 || (exam->bus.only_for_rdma && !*exam->settings.provider)) weft_examine_memlock(exam);
    if (exam->rails < exam->options.nics)
        weft_find(&exam->findings, WEFT_CHECK_NETWORK, WEFT_ERROR, cure_for_rdma,
                  "only %d of the %d RDMA NICs that are expected can be used", exam->rails,
                  exam->options.nics);
}
