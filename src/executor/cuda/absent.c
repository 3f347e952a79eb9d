/* The CUDA executor of a build without nvcc. No communicator gets past weft_gpu_place(). */
#include "executor/cuda/gpu.h"

#define refuse() \
    weft_fail(WEFT_INVALID_USAGE, "this Weft was built without nvcc, and serves host memory only")

/* NOLINTBEGIN(readability-non-const-parameter) */

weft_status_t weft_gpu_count(int *count) {
    *count = 0;
    return WEFT_OK;
}

weft_status_t weft_gpu_current(int *device) {
    (void)device;
    return refuse();
}

/* NOLINTEND(readability-non-const-parameter) */

weft_status_t weft_gpu_place(int device, const struct weft_settings *settings, struct weft_place *place) {
    (void)device, (void)settings, (void)place;
    return refuse();
}

weft_status_t weft_gpu_open(int device, struct weft_progress *host, struct weft_gpu_planning planning,
                            struct weft_gpu_executor **executor) {
    (void)device, (void)host, (void)planning, (void)executor;
    return refuse();
}

void weft_gpu_close(struct weft_gpu_executor *gpu) {
    (void)gpu;
}

weft_status_t weft_gpu_check_pointer(const struct weft_gpu_executor *gpu, const char *role,
                                     const void *pointer) {
    (void)gpu, (void)role, (void)pointer;
    return refuse();
}

weft_status_t weft_gpu_check_pair(const struct weft_gpu_executor *gpu,
                                  const struct weft_gpu_executor *other) {
    (void)gpu, (void)other;
    return refuse();
}

weft_status_t weft_gpu_register(struct weft_gpu_executor *gpu, const void *buffer, size_t bytes,
                                struct weft_registration **registration) {
    (void)gpu, (void)buffer, (void)bytes, (void)registration;
    return refuse();
}

weft_status_t weft_gpu_deregister(struct weft_gpu_executor *gpu, struct weft_registration *registration,
                                  bool is_local) {
    (void)gpu, (void)registration, (void)is_local;
    return refuse();
}

weft_status_t weft_gpu_synchronize(struct weft_gpu_executor *gpu) {
    (void)gpu;
    return refuse();
}

weft_status_t weft_gpu_explain(const struct weft_gpu_executor *gpu, weft_status_t status) {
    (void)gpu;
    return status;
}

weft_status_t weft_gpu_enqueue(struct weft_gpu_executor *gpu, const struct weft_queue *operations) {
    (void)gpu, (void)operations;
    return refuse();
}

struct weft_gpu_usage weft_gpu_usage(const struct weft_gpu_executor *gpu) {
    (void)gpu;
    return (struct weft_gpu_usage){0};
}

weft_status_t weft_gpu_allocate(int device, size_t bytes, void **pointer) {
    (void)device, (void)bytes, (void)pointer;
    return refuse();
}

bool weft_gpu_free(void *pointer, weft_status_t *status) { /* NOLINT(readability-non-const-parameter) */
    (void)pointer, (void)status;
    return false;
}
