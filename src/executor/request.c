#include "executor/request.h"

#include "base/process.h"
#include "base/wait.h"

#include <stdio.h>

void weft_request_init(struct weft_request *request, size_t operations) {
    pthread_mutex_init(&request->lock, NULL);
    pthread_cond_init(&request->done, NULL);
    request->pending = operations;
    request->generation = weft_generation();
    request->is_awaited = false;
    request->notify = NULL;
    request->status = WEFT_OK;
}

void weft_request_finish(struct weft_request *request, weft_status_t status, const char *message) {
    pthread_mutex_lock(&request->lock);
    if (status != WEFT_OK && request->status == WEFT_OK) {
        request->status = status;
        snprintf(request->message, sizeof request->message, "%s", message);
    }
    if (--request->pending == 0) {
        if (request->notify) request->notify(request->context);
        pthread_cond_broadcast(&request->done);
    }
    pthread_mutex_unlock(&request->lock);
}

bool weft_request_on_done(struct weft_request *request, void (*notify)(void *context), void *context) {
    pthread_mutex_lock(&request->lock);
    bool is_first = !request->notify;
    if (is_first) request->notify = notify, request->context = context;
    if (is_first && request->pending == 0) notify(context);
    pthread_mutex_unlock(&request->lock);
    return is_first;
}

bool weft_request_is_done(struct weft_request *request) {
    pthread_mutex_lock(&request->lock);
    bool done = request->pending == 0;
    pthread_mutex_unlock(&request->lock);
    return done;
}

bool weft_request_is_done_by(struct weft_request *request, int64_t deadline) {
    struct timespec until = weft_timespec(deadline);
    pthread_mutex_lock(&request->lock);
    while (request->pending > 0 && weft_now() < deadline)
        pthread_cond_clockwait(&request->done, &request->lock, CLOCK_MONOTONIC, &until);
    bool done = request->pending == 0;
    pthread_mutex_unlock(&request->lock);
    return done;
}

bool weft_request_is_awaited(struct weft_request *request) {
    pthread_mutex_lock(&request->lock);
    bool is_awaited = request->is_awaited;
    pthread_mutex_unlock(&request->lock);
    return is_awaited;
}

weft_status_t weft_request_collect(struct weft_request *request) {
    pthread_mutex_lock(&request->lock);
    request->is_awaited = true;
    while (request->pending > 0) pthread_cond_wait(&request->done, &request->lock);
    pthread_mutex_unlock(&request->lock);
    pthread_cond_destroy(&request->done);
    pthread_mutex_destroy(&request->lock);
    return request->status == WEFT_OK ? WEFT_OK : weft_fail(request->status, "%s", request->message);
}
