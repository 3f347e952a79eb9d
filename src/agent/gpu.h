/* What agents need of CUDA. A build without nvcc has a version in which no agent gets past the first call. */
#ifndef WEFT_AGENT_GPU_H
#define WEFT_AGENT_GPU_H

#include "channel/mesh.h"

/* Memory that a peer on this node can map. The key is 0 if there is none. */
struct weft_loan {
    uint64_t key;
    uint64_t offset; /* of the window */
    uint64_t bytes;  /* of a GPU's whole allocation */
};

/* ---- Agents ---- */

weft_status_t weft_gpu_agent_open(int device, const struct weft_settings *settings,
                                  struct weft_attachment *attachment);
void weft_gpu_agent_close(int device);

/* ---- Windows ---- */

struct weft_gpu_window;

/* Refuses what is not this GPU's memory. */
weft_status_t weft_gpu_window_open(int device, void *start, size_t bytes, struct weft_gpu_window **opened);
void weft_gpu_window_close(struct weft_gpu_window *window);

/* Each of these may take a descriptor, so it is made at its first use, by any thread that has a mover. */
struct weft_loan weft_gpu_window_loan(struct weft_gpu_window *window);
struct weft_buffer weft_gpu_window_buffer(struct weft_gpu_window *window);

/* ---- Marks in streams ---- */

weft_status_t weft_mark_set(int device, void *stream, void **mark);
weft_status_t weft_mark_test(void *mark, bool *is_passed); /* in a thread that has a mover */
void weft_mark_free(int device, void *mark);

/* ---- Movers: one thread's copies, which a kernel makes many at a time ---- */

struct weft_mover;

/* The GPU is current from here to the close, which is due after a failure too, and accepts NULL. */
weft_status_t weft_mover_open(int device, const struct weft_settings *settings, struct weft_mover **opened);
void weft_mover_close(struct weft_mover *mover);

/* WEFT_SLOT_BYTES that both the host and the GPU reach. */
char *weft_mover_staging(const struct weft_mover *mover);

/* A copy may be made at any time up to the next finish, which reports the first failure. */
void weft_mover_add(struct weft_mover *mover, void *to, const void *from, size_t bytes);
weft_status_t weft_mover_finish(struct weft_mover *mover);

/* Maps the whole allocation, and keeps it and so its memory until it is forgotten. */
weft_status_t weft_mover_map(struct weft_mover *mover, struct weft_control *control, int peer,
                             const struct weft_loan *loan, const char **start, size_t *bytes);
void weft_mover_forget(struct weft_mover *mover, uint64_t key);

#endif
