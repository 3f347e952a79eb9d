/* The queue of what peers have said with their transfers. */
#include "agent/agent.h"

#include <stdlib.h>
#include <string.h>

struct weft_notification *weft_notification_prepare(struct weft_agent *agent, const void *text,
                                                    size_t bytes) {
    struct weft_notification *notification = malloc(sizeof *notification + bytes);
    if (!notification) return NULL;
    *notification = (struct weft_notification){.bytes = bytes};
    memcpy(notification->text, text, bytes);
    pthread_mutex_lock(&agent->lock);
    bool has_room = agent->notifications < WEFT_MOST_NOTIFICATIONS;
    agent->notifications += has_room;
    pthread_mutex_unlock(&agent->lock);
    return has_room ? notification : (free(notification), NULL);
}

void weft_notification_conclude(struct weft_agent *agent, struct weft_notification *notification,
                                bool delivers) {
    if (!notification) return;
    pthread_mutex_lock(&agent->lock);
    if (delivers) {
        *(agent->first_notification ? &agent->last_notification->next : &agent->first_notification) =
            notification;
        agent->last_notification = notification;
        pthread_cond_broadcast(&agent->notified);
    } else {
        agent->notifications--;
        free(notification);
    }
    pthread_mutex_unlock(&agent->lock);
}

size_t weft_notification_take(struct weft_agent *agent, int64_t deadline, void *text) {
    struct timespec until = weft_timespec(deadline);
    pthread_mutex_lock(&agent->lock);
    while (!agent->first_notification && weft_now() < deadline)
        pthread_cond_clockwait(&agent->notified, &agent->lock, CLOCK_MONOTONIC, &until);
    struct weft_notification *notification = agent->first_notification;
    if (notification) agent->first_notification = notification->next, agent->notifications--;
    pthread_mutex_unlock(&agent->lock);
    if (!notification) return 0;
    size_t bytes = notification->bytes;
    memcpy(text, notification->text, bytes);
    free(notification);
    return bytes;
}
