/* Who drives an engine. A blocking call does so itself if nobody else is; everything else goes through an
 * inbox to whoever does, or to a progress thread that otherwise sleeps. Any thread may call these. */
#ifndef WEFT_EXECUTOR_HOST_PROGRESS_H
#define WEFT_EXECUTOR_HOST_PROGRESS_H

#include "executor/host/engine.h"
#include "executor/request.h"

struct weft_progress {
    atomic_uint state;
    bool disturbed; /* the owner has cleared a request for attention, so it must let go under the lock */
    struct weft_engine engine;

    pthread_mutex_t lock;
    pthread_cond_t changed;
    struct weft_queue inbox;
    bool attends; /* to news while no call is running */
    bool has_thread, stopping;
    pthread_t thread;
};

/* It starts zeroed. The engine is the caller's to set up, before any operation and before attending. */
void weft_progress_init(struct weft_progress *progress);

/* From now on, peers' letters are answered between calls too. */
weft_status_t weft_progress_attend(struct weft_progress *progress);

/* The control plane has news. */
void weft_progress_notify(struct weft_progress *progress);

/* Runs `count` operations, whose `request` is NULL, and returns the first failure. */
weft_status_t weft_progress_run(struct weft_progress *progress, struct weft_queue *operations, size_t count);

/* As weft_progress_submit(), but if the engine is free, this thread runs them until `request`, which is
 * theirs alone, is done or nothing has moved for `patience`, which is not 0. */
void weft_progress_attempt(struct weft_progress *progress, struct weft_queue *operations,
                           struct weft_request *request, int64_t patience);

/* Starts operations, each of which will be reported to its request, failures included. */
void weft_progress_submit(struct weft_progress *progress, struct weft_queue *operations);

/* Waits for all operations, and then for the network's peers to have what this rank sent. Afterwards only
 * notify and free may be called. */
void weft_progress_stop(struct weft_progress *progress);
void weft_progress_free(struct weft_progress *progress);

#endif
