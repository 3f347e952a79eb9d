/* Operations that end together. A request outlives the communicators that run them, so waiting needs none. */
#ifndef WEFT_EXECUTOR_REQUEST_H
#define WEFT_EXECUTOR_REQUEST_H

#include "base/status.h"

#include <pthread.h>
#include <stdbool.h>
#include <stdint.h>

struct weft_request {
    pthread_mutex_t lock;
    pthread_cond_t done;
    size_t pending;
    unsigned generation;
    bool is_awaited;
    void (*notify)(void *context); /* or NULL */
    void *context;
    weft_status_t status; /* of the first failure */
    char message[WEFT_MESSAGE_BYTES];
};

void weft_request_init(struct weft_request *request, size_t operations);

/* Ends one operation. After the last, the request and its operations may vanish at any moment. */
void weft_request_finish(struct weft_request *request, weft_status_t status, const char *message);

/* Returns false if it has such a function already. */
bool weft_request_on_done(struct weft_request *request, void (*notify)(void *context), void *context);

bool weft_request_is_done(struct weft_request *request);

/* The same, after waiting for that until the deadline. */
bool weft_request_is_done_by(struct weft_request *request, int64_t deadline);

/* Whether a thread blocks until it is done. */
bool weft_request_is_awaited(struct weft_request *request);

/* Waits, undoes the init, and reports the first failure. Each operation's own waits have deadlines. */
weft_status_t weft_request_collect(struct weft_request *request);

#endif
