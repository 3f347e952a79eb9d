/* Streams as queues of tasks, each with a thread that runs them. Everything here needs the lock. */
#ifndef DOUBLE_RUNTIME_QUEUE_H
#define DOUBLE_RUNTIME_QUEUE_H

#include "runtime/entry.h"
#include "runtime/work.h"

struct task {
    struct task *next;
    struct work work;
    struct task **awaited;
    size_t awaited_count;
    int users, device;
    bool done;
    uint64_t done_at, submit_key, done_key;
};

struct CUstream_st {
    struct CUstream_st *next;
    cudaStream_t handle; /* what the program calls it, if it created it */
    unsigned long long id;
    int device, unfinished_kernels;
    bool blocking, legacy, closed, has_thread;
    struct task *first; /* the one that runs, if any */
    struct task *last;  /* stays when it is done */
    pthread_cond_t has_work;
    struct CUgraph_st *capture;
    int lane; /* its number in that capture */
};

extern cudaStream_t all_streams;

cudaStream_t queue_open(int device, bool blocking);
/* What is queued still runs. */
void queue_close(cudaStream_t stream);
/* The stream behind a handle, which may be one of the three special ones. */
cudaError_t queue_find(cudaStream_t handle, cudaStream_t *stream);
/* The new task follows the stream's earlier ones, and `after` if there is one. */
struct task *queue_push(cudaStream_t stream, const struct work *work, struct task *after);
/* Waits until the stream can take another kernel. */
void queue_await_room(cudaStream_t stream);
/* Waits for what was submitted so far. Unless `tell_sanitizer`, a program may not rely on that. */
void queue_drain_device(int device, bool tell_sanitizer);

/* Makes `holder` refer to the task, in place of the one before. Either may be NULL. */
void task_hold(struct task **holder, struct task *task);
/* These return the fault of the task's device, if it has one. NULL counts as done. */
cudaError_t task_query(struct task *task);
cudaError_t task_await(struct task *task);

#endif
