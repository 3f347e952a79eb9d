/* Naming the GPU, and telling what its driver knows when a call fails. */
#include "executor/cuda/state.h"
#include "observe/trace_file.h"

#include <stdio.h>
#include <string.h>

/* Before the wait that may have timed out. */
static const int64_t recently = 600 * WEFT_SECOND;

/* ---- The GPU ---- */

static void write_uuid(const cudaUUID_t *uuid, char *text, size_t bytes) {
    char digits[2 * sizeof uuid->bytes + 1];
    for (size_t i = 0; i < sizeof uuid->bytes; i++)
        snprintf(digits + 2 * i, 3, "%02x", (unsigned char)uuid->bytes[i]);
    snprintf(text, bytes, "GPU-%.8s-%.4s-%.4s-%.4s-%.12s", digits, digits + 8, digits + 12, digits + 16,
             digits + 20);
}

/* NVML's name comes first, since for a part of a GPU, CUDA gives the part's. */
weft_status_t weft_gpu_identify(struct weft_gpu_executor *gpu) {
    char address[32];
    cudaError_t error = cudaDeviceGetPCIBusId(address, sizeof address, gpu->device);
    if (error == cudaSuccess) gpu->xids = weft_xid_watch_open(address);
    struct weft_gpu_news news = weft_xid_watch_ask(gpu->xids);
    struct cudaDeviceProp properties;
    if (!*news.uuid && error == cudaSuccess &&
        (error = cudaGetDeviceProperties(&properties, gpu->device)) == cudaSuccess)
        write_uuid(&properties.uuid, news.uuid, sizeof news.uuid);
    weft_set_text(gpu->host->engine.recorder.ledger->head.gpu_uuid, news.uuid);
    return weft_cuda_status(error, "identify the GPU");
}

/* ---- Failures ---- */

/* To this thread's message, unless it has them already. */
static void add_xids(const struct weft_gpu_executor *gpu) {
    char cause[WEFT_MESSAGE_BYTES], subject[48], events[320];
    snprintf(cause, sizeof cause, "%s", weft_error_text());
    snprintf(subject, sizeof subject, "the driver of rank %d's GPU reports", gpu->rank);
    if (strstr(cause, subject)) return;
    struct weft_gpu_news news = weft_xid_watch_ask(gpu->xids);
    int64_t span = weft_deadline(recently, gpu->options->settings->timeout);
    if (weft_xids_describe(&news.xids, weft_now() - span, events, sizeof events))
        weft_set_error("%.*s; %s %s", (int)(sizeof cause - sizeof subject - strlen(events) - 4), cause,
                       subject, events);
}

weft_status_t weft_gpu_explain(const struct weft_gpu_executor *gpu, weft_status_t status) {
    if (status != WEFT_OK) add_xids(gpu);
    return status;
}

void weft_gpu_fail(const struct weft_gpu_executor *gpu, weft_status_t status) {
    add_xids(gpu);
    weft_control_fail(gpu->options->control, status, weft_error_text());
}

void weft_gpu_trace_failure(const struct weft_gpu_executor *gpu) {
    weft_trace_failure(&gpu->host->engine.recorder, gpu->options->settings->trace_dir, true);
}
