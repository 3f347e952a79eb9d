/* An agent's registered memory, and the count of those who use it. */
#include "agent/pair.h"

#include "base/process.h"

#include <stdlib.h>

static weft_status_t check_access(const struct weft_window *window) {
    if (!(window->access & WEFT_PEERS_WRITE) ||
        (weft_is_writable(window->start) && weft_is_writable(window->start + window->bytes - 1)))
        return WEFT_OK;
    return weft_fail(WEFT_INVALID_ARGUMENT,
                     "the buffer (%p, %zu bytes) is read-only, so peers cannot be allowed to write it",
                     (void *)window->start, window->bytes);
}

/* The host cannot read a GPU's memory, which tells the two apart with no CUDA call. */
static weft_status_t locate(struct weft_window *window) {
    if (weft_is_readable(window->start) && weft_is_readable(window->start + window->bytes - 1))
        return check_access(window);
    int device = window->agent->device;
    if (device != WEFT_ON_HOST)
        return weft_gpu_window_open(device, window->start, window->bytes, &window->gpu);
    return weft_fail(
        WEFT_INVALID_ARGUMENT,
        "the buffer (%p, %zu bytes) is not all host memory; for a GPU's, create the agent on that GPU",
        (void *)window->start, window->bytes);
}

weft_status_t weft_window_open(struct weft_agent *agent, void *start, size_t bytes, unsigned access,
                               struct weft_window **opened) {
    struct weft_window *window = malloc(sizeof *window);
    if (!window) return weft_fail_memory("a window");
    *window = (struct weft_window){agent, .start = start, .bytes = bytes, .access = access};
    weft_status_t status = bytes > 0 ? locate(window) : WEFT_OK;
    if (status != WEFT_OK) return free(window), status;
    pthread_mutex_lock(&agent->lock);
    window->number = ++agent->windows_made;
    window->next = agent->windows;
    *opened = agent->windows = window;
    pthread_mutex_unlock(&agent->lock);
    return WEFT_OK;
}

void weft_window_close(struct weft_window *window) {
    struct weft_agent *agent = window->agent;
    pthread_mutex_lock(&agent->lock);
    struct weft_window **place = &agent->windows;
    while (*place != window) place = &(*place)->next;
    *place = window->next;
    window->is_closed = true;
    for (struct weft_pair *pair = agent->pairs; pair && window->users > 0; pair = pair->next)
        weft_pair_alert(pair, &pair->must_tidy);
    while (window->users > 0) pthread_cond_wait(&agent->changed, &agent->lock);
    pthread_mutex_unlock(&agent->lock);
    if (window->gpu) weft_gpu_window_close(window->gpu);
    free(window);
}

struct weft_window *weft_window_find(struct weft_agent *agent, uint64_t number) {
    pthread_mutex_lock(&agent->lock);
    struct weft_window *window = agent->windows;
    while (window && window->number != number) window = window->next;
    if (window) window->users++;
    pthread_mutex_unlock(&agent->lock);
    return window;
}

void weft_window_hold(struct weft_window *window) {
    pthread_mutex_lock(&window->agent->lock);
    window->users++;
    pthread_mutex_unlock(&window->agent->lock);
}

void weft_window_let_go(struct weft_window *window) {
    struct weft_agent *agent = window->agent;
    pthread_mutex_lock(&agent->lock);
    if (--window->users == 0) pthread_cond_broadcast(&agent->changed);
    pthread_mutex_unlock(&agent->lock);
}
