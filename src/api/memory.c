/* Library memory, and registered buffers. */
#include "channel/memory.h"

#include "api/checks.h"
#include "base/log.h"
#include "executor/host/buffers.h"

weft_status_t weft_mem_alloc(void **pointer, size_t bytes) {
    if (!pointer) return weft_refuse_null("the pointer for the memory");
    *pointer = NULL;
    return bytes > 0 ? weft_memory_allocate(bytes, pointer) : WEFT_OK;
}

weft_status_t weft_mem_alloc_on(void **pointer, size_t bytes, int device) {
    if (!pointer || bytes == 0 || device == WEFT_ON_HOST) return weft_mem_alloc(pointer, bytes);
    *pointer = NULL;
    weft_status_t status = weft_resolve_device(&device);
    return status == WEFT_OK ? weft_gpu_allocate(device, bytes, pointer) : status;
}

weft_status_t weft_mem_free(void *pointer) {
    weft_status_t status = WEFT_OK;
    return !pointer || weft_gpu_free(pointer, &status) ? status : weft_memory_free(pointer);
}

/* The handle is a number, since a failure closes the network and frees its records. */
static weft_status_t register_on_host(weft_comm_t comm, const void *buffer, size_t bytes,
                                      weft_registration_t *registration) {
    uintptr_t number = 0;
    if (weft_register_buffer(&comm->progress, weft_host_buffer(buffer, bytes), &number) != WEFT_OK)
        weft_warn_once("a registered buffer will be copied like any other: %s", weft_error_text());
    *registration = (weft_registration_t)number;
    return WEFT_OK;
}

static weft_status_t register_on_gpu(weft_comm_t comm, const void *buffer, size_t bytes,
                                     weft_registration_t *registration) {
    weft_status_t status = weft_comm_enter(comm);
    if (status != WEFT_OK) return status;
    status = weft_gpu_register(comm->gpu, buffer, bytes, registration);
    weft_comm_leave(comm);
    return status;
}

weft_status_t weft_comm_register(weft_comm_t comm, const void *buffer, size_t bytes,
                                 weft_registration_t *registration) {
    if (registration) *registration = NULL;
    if (!comm || !registration)
        return weft_refuse_null(comm ? "the pointer for the registration" : "the communicator");
    struct weft_span span = {buffer, bytes};
    weft_status_t status = weft_comm_check_process(comm);
    if (status == WEFT_OK) status = weft_check_size(bytes, 1, WEFT_UINT8, &bytes);
    if (status == WEFT_OK) status = weft_check_span("buffer", span);
    if (status == WEFT_OK) status = weft_check_pointer(comm, "buffer", span);
    if (status != WEFT_OK) return weft_fail(status, "%s: %s", __func__, weft_error_text());
    return comm->gpu ? register_on_gpu(comm, buffer, bytes, registration)
                     : register_on_host(comm, buffer, bytes, registration);
}

static weft_status_t deregister_on_gpu(weft_comm_t comm, weft_registration_t registration, bool is_local) {
    weft_status_t status = weft_comm_enter(comm);
    if (status != WEFT_OK) return status;
    status = weft_gpu_deregister(comm->gpu, registration, is_local);
    weft_comm_leave(comm);
    return status;
}

static weft_status_t deregister(weft_comm_t comm, weft_registration_t registration, bool is_local) {
    weft_status_t status = weft_comm_check_process(comm);
    if (status != WEFT_OK || !registration) return status;
    if (comm->gpu) return deregister_on_gpu(comm, registration, is_local);
    weft_deregister_buffer(&comm->progress, (uintptr_t)registration);
    return WEFT_OK;
}

weft_status_t weft_comm_deregister(weft_comm_t comm, weft_registration_t registration) {
    return comm ? deregister(comm, registration, false) : weft_refuse_null("the communicator");
}

weft_status_t weft_comm_deregister_locally(weft_comm_t comm, weft_registration_t registration) {
    return comm ? deregister(comm, registration, true) : weft_refuse_null("the communicator");
}
