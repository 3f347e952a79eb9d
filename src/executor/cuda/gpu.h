/* The CUDA executor, as the API sees it. It needs no CUDA header. A build without nvcc has a version that
 * refuses.
 *
 * It stands beside a host engine, whose control plane, fault and ledger it shares, and whose sends and
 * receives carry its messages to the peers that its GPU cannot reach. */
#ifndef WEFT_EXECUTOR_CUDA_GPU_H
#define WEFT_EXECUTOR_CUDA_GPU_H

#include "executor/host/progress.h"

struct weft_gpu_executor;

/* How many GPUs this process sees. No driver is none, but one that is too old is an error that names both
 * versions. */
weft_status_t weft_gpu_count(int *count);
weft_status_t weft_gpu_current(int *device);

/* Makes a host rank's place that of a rank on this GPU. */
weft_status_t weft_gpu_place(int device, const struct weft_settings *settings, struct weft_place *place);

/* The planner's answer, which is the caller's to get, since executors know no algorithms. */
struct weft_gpu_plan {
    const void *algorithm; /* equal for equal schedules of one root */
    const char *name;
    size_t bytes, partial_bytes; /* of the call, or 0 if its shape does not tell; and of a partial result */
    bool in_switch;
    bool is_one_shot;    /* an all-reduce in which each rank sends all to all, and sums by position */
    bool spreads_to_all; /* a dispatch or a combine in which no rank relays */
};

struct weft_gpu_planning {
    void *context;
    struct weft_gpu_plan (*choose)(void *context, const struct weft_shape *shape, bool has_switch);
    weft_status_t (*build)(void *context, const void *algorithm, int root, struct weft_schedule *schedule);
    void (*free)(struct weft_schedule *schedule);
};

/* Collective, once the engine's mesh is open. After a failure too, *executor is to be closed. */
weft_status_t weft_gpu_open(int device, struct weft_progress *host, struct weft_gpu_planning planning,
                            struct weft_gpu_executor **executor);

/* Waits until what was enqueued is done, or has failed. It accepts NULL. */
void weft_gpu_close(struct weft_gpu_executor *gpu);

/* Waits likewise. A failure is CUDA's own, and not the communicator's. */
weft_status_t weft_gpu_synchronize(struct weft_gpu_executor *gpu);

/* Returns the status. If that is a failure, this thread's message gains the GPU's recent XID events. */
weft_status_t weft_gpu_explain(const struct weft_gpu_executor *gpu, weft_status_t status);

/* Refuses memory that its GPU cannot reach. */
weft_status_t weft_gpu_check_pointer(const struct weft_gpu_executor *gpu, const char *role,
                                     const void *pointer);

/* Any thread may call this. It enqueues a group's operations on their streams: the collectives in order, and
 * then all sends and receives at once. */
weft_status_t weft_gpu_enqueue(struct weft_gpu_executor *gpu, const struct weft_queue *operations);

/* Refuses to let one thread enqueue for both, if they are ranks of one communicator and launches block. */
weft_status_t weft_gpu_check_pair(const struct weft_gpu_executor *gpu, const struct weft_gpu_executor *other);

/* Collective, and they wait for the rank's earlier calls; but neither holds for one that `is_local`. */
weft_status_t weft_gpu_register(struct weft_gpu_executor *gpu, const void *buffer, size_t bytes,
                                struct weft_registration **registration);
weft_status_t weft_gpu_deregister(struct weft_gpu_executor *gpu, struct weft_registration *registration,
                                  bool is_local);

struct weft_gpu_usage {
    size_t device_bytes, pinned_bytes;
};

struct weft_gpu_usage weft_gpu_usage(const struct weft_gpu_executor *gpu);

weft_status_t weft_gpu_allocate(int device, size_t bytes, void **pointer);

/* Returns whether it was such memory, and only then sets *status. It does not start CUDA to find out. */
bool weft_gpu_free(void *pointer, weft_status_t *status);

#endif
