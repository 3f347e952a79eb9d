/* CUDA, and GPUDirect RDMA, as a job would start them. */
#include "agent/gpu.h"
#include "cli/client.h"
#include "cli/device.h"
#include "cli/doctor/exam.h"

#include <stdio.h>
#include <stdlib.h>

static void note_no_gpudirect(struct weft_exam *exam, const char *cure, const char *cause) {
    weft_find(&exam->findings, WEFT_CHECK_GPUDIRECT,
              exam->settings.gpu_direct == WEFT_ON ? WEFT_ERROR : WEFT_WARNING, cure,
              "there is no GPUDirect RDMA on %s, so data goes through the host: %s", exam->one_rail.name,
              cause);
}

/* On failure the message has the cause. `error` is the endpoint's. */
static bool try_window(struct weft_exam *exam, const weft_transport_t *transport, weft_endpoint_t *endpoint,
                       struct weft_gpu_window *window, const char *error) {
    struct weft_buffer buffer = weft_gpu_window_buffer(window);
    weft_memory_t memory = {sizeof memory, buffer.start, buffer.bytes, buffer.gpu, buffer.dmabuf};
    weft_region_t region;
    if (transport->register_memory(endpoint, &memory, &region) != WEFT_TRANSPORT_OK) {
        weft_set_error("%s; CUDA gives %s dmabuf", error, buffer.dmabuf >= 0 ? "a" : "no");
        return false;
    }
    transport->deregister_memory(endpoint, &region);
    weft_find_fact(&exam->findings, WEFT_CHECK_GPUDIRECT, "a NIC takes a GPU's memory");
    return true;
}

static void try_registering(struct weft_exam *exam, const weft_transport_t *transport,
                            weft_endpoint_t *endpoint, const char *error) {
    const size_t bytes = (size_t)2 << 20;
    void *memory = NULL;
    struct weft_gpu_window *window = NULL;
    if (weft_from_library(weft_mem_alloc_on(&memory, bytes, 0)) != WEFT_OK ||
        weft_gpu_window_open(0, memory, bytes, &window) != WEFT_OK)
        weft_find(&exam->findings, WEFT_CHECK_GPUDIRECT, WEFT_WARNING,
                  "See with nvidia-smi whether a program holds the GPU.",
                  "GPUDirect RDMA cannot be tried: %s", weft_error_text());
    else if (!try_window(exam, transport, endpoint, window, error))
        note_no_gpudirect(
            exam,
            "Run `modprobe nvidia-peermem`; or, for dmabuf, use NVIDIA's open kernel module, Linux 5.12 "
            "and libfabric 1.20, or later ones.",
            weft_error_text());
    if (window) weft_gpu_window_close(window);
    weft_mem_free(memory);
}

/* What decides it is the same for all GPUs and NICs of a node, so one of each is tried. */
static void check_gpudirect(struct weft_exam *exam) {
    char error[WEFT_TRANSPORT_TEXT_BYTES] = "";
    weft_endpoint_options_t options = weft_exam_rail_options(exam, &exam->one_rail, error);
    weft_endpoint_info_t info = {.size = sizeof info};
    weft_transport_t transport;
    weft_endpoint_t *endpoint;
    options.for_gpu = true;
    snprintf(exam->subject, sizeof exam->subject, "GPUDirect RDMA");
    if (weft_exam_load_plugin(exam, &transport) != WEFT_OK) return;
    if (transport.open(&options, &endpoint, &info) != WEFT_TRANSPORT_OK) {
        weft_find(&exam->findings, WEFT_CHECK_GPUDIRECT, WEFT_ERROR,
                  "Update libfabric, or set WEFT_GPU_DIRECT=off.", "%s does not open for a GPU: %s",
                  exam->one_rail.name, error);
        return;
    }
    if (info.takes_gpu_memory)
        try_registering(exam, &transport, endpoint, error);
    else
        note_no_gpudirect(
            exam,
            "Use libfabric 1.18 or later, built with CUDA, and load nvidia-peermem or NVIDIA's open "
            "kernel module. Where the hardware lacks it, set WEFT_GPU_DIRECT=off.",
            "the provider does not take a GPU's memory");
    transport.close(endpoint);
}

/* Returns how many GPUs it has. */
static int start_cuda(struct weft_exam *exam) {
    int version = device_cuda_version(), count = 0;
    if (version == 0)
        weft_find(&exam->findings, WEFT_CHECK_CUDA, WEFT_WARNING, "Build it where CMake finds nvcc.",
                  "this Weft was built without CUDA, and cannot use the GPUs");
    else if (weft_from_library(weft_device_count(&count)) != WEFT_OK)
        weft_find(&exam->findings, WEFT_CHECK_CUDA, WEFT_ERROR,
                  "Update the driver if it is too old. Otherwise check that nvidia-fabricmanager runs where "
                  "there are "
                  "NVSwitches, and that the module nvidia-uvm is loaded.",
                  "%s", weft_error_text());
    else if (count > 0)
        weft_find_fact(&exam->findings, WEFT_CHECK_CUDA, "version %d.%d starts", version / 1000,
                       version % 1000 / 10);
    else
        weft_find(&exam->findings, WEFT_CHECK_CUDA,
                  getenv("CUDA_VISIBLE_DEVICES") || exam->settings.device == WEFT_DEVICE_HOST ? WEFT_WARNING
                                                                                              : WEFT_ERROR,
                  "Check CUDA_VISIBLE_DEVICES and WEFT_DEVICE, and that libcuda.so.1 is the driver's and not "
                  "a stub.",
                  "the driver has GPUs, but CUDA finds none");
    return count;
}

void weft_examine_cuda(void *shared) {
    struct weft_exam *exam = shared;
    if (exam->gpus == 0 || !exam->settings_are_sound) return;
    if (start_cuda(exam) > 0 && exam->rails > 0 && exam->settings.gpu_direct != WEFT_OFF)
        check_gpudirect(exam);
}
