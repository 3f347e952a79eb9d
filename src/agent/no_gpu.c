#include "agent/gpu.h"

#include "executor/cuda/gpu.h"

/* NOLINTBEGIN(readability-non-const-parameter,misc-unused-parameters) */
#pragma GCC diagnostic ignored "-Wunused-parameter"

/* With the executor's words. */
static weft_status_t refuse(void) {
    return weft_gpu_current(&(int){0});
}

weft_status_t weft_gpu_agent_open(int device, const struct weft_settings *settings,
                                  struct weft_attachment *attachment) {
    return refuse();
}

void weft_gpu_agent_close(int device) {
}

weft_status_t weft_gpu_window_open(int device, void *start, size_t bytes, struct weft_gpu_window **opened) {
    return refuse();
}

void weft_gpu_window_close(struct weft_gpu_window *window) {
}

struct weft_loan weft_gpu_window_loan(struct weft_gpu_window *window) {
    return (struct weft_loan){0};
}

struct weft_buffer weft_gpu_window_buffer(struct weft_gpu_window *window) {
    return weft_host_buffer(NULL, 0);
}

weft_status_t weft_mark_set(int device, void *stream, void **mark) {
    return refuse();
}

weft_status_t weft_mark_test(void *mark, bool *is_passed) {
    return refuse();
}

void weft_mark_free(int device, void *mark) {
}

weft_status_t weft_mover_open(int device, const struct weft_settings *settings, struct weft_mover **opened) {
    return refuse();
}

void weft_mover_close(struct weft_mover *mover) {
}

char *weft_mover_staging(const struct weft_mover *mover) {
    return NULL;
}

void weft_mover_add(struct weft_mover *mover, void *to, const void *from, size_t bytes) {
}

weft_status_t weft_mover_finish(struct weft_mover *mover) {
    return refuse();
}

weft_status_t weft_mover_map(struct weft_mover *mover, struct weft_control *control, int peer,
                             const struct weft_loan *loan, const char **start, size_t *bytes) {
    return refuse();
}

void weft_mover_forget(struct weft_mover *mover, uint64_t key) {
}

/* NOLINTEND(readability-non-const-parameter,misc-unused-parameters) */
