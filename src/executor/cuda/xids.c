#include "executor/cuda/xids.h"

#include "base/clock.h"
#include "base/log.h"
#include "base/process.h"
#include "base/wait.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* An event is dated when it is collected. The first look and the end also start and stop NVML. */
static const int64_t between_looks = 5 * WEFT_SECOND, patience = 100 * WEFT_MILLISECOND,
                     patience_at_start = 2 * WEFT_SECOND, patience_at_end = 500 * WEFT_MILLISECOND;

struct weft_xid_watch {
    struct weft_xid_watch *next;
    char address[32];
    pthread_t thread;
    int users;
    uint64_t asked, answered;
    int64_t due; /* the oldest question that is open */
    bool has_ended, is_abandoned;
    struct weft_gpu_news news;
};

/* Over all watches. */
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t changed = PTHREAD_COND_INITIALIZER;
static struct weft_xid_watch *watches;

/* Returns false once it is too late. */
static bool await_change(int64_t until) {
    struct timespec deadline = weft_timespec(until);
    return pthread_cond_clockwait(&changed, &lock, CLOCK_MONOTONIC, &deadline) == 0;
}

/* ---- The thread ---- */

/* Returns whether the watch is still in use. */
static bool answer(struct weft_xid_watch *watch, struct weft_health *health, uint64_t *question) {
    struct weft_gpu_news news = {0};
    if (health) {
        snprintf(news.uuid, sizeof news.uuid, "%s", weft_health_identity(health, 0)->uuid);
        weft_health_xids(health, 0, &news.xids);
    }
    int64_t next_look = weft_now() + between_looks;
    pthread_mutex_lock(&lock);
    watch->news = news;
    watch->answered = *question;
    watch->due = weft_now() + patience;
    pthread_cond_broadcast(&changed);
    while (watch->users > 0 && watch->asked == watch->answered && await_change(next_look)) {
    }
    *question = watch->asked;
    bool is_in_use = watch->users > 0;
    pthread_mutex_unlock(&lock);
    return is_in_use;
}

static void *keep_watch(void *argument) {
    struct weft_xid_watch *watch = argument;
    struct weft_health *health = NULL;
    if (weft_health_open(watch->address, &health) != WEFT_OK)
        weft_log(WEFT_LOG_TRACE, "failures will not tell of XID events: %s", weft_error_text());
    for (uint64_t question = 1; answer(watch, health, &question);) {
    }
    weft_health_close(health);

    pthread_mutex_lock(&lock);
    watch->has_ended = true;
    pthread_cond_broadcast(&changed);
    if (watch->is_abandoned) free(watch);
    pthread_mutex_unlock(&lock);
    return NULL;
}

/* ---- Its users ---- */

static struct weft_xid_watch *start_watch(const char *address) {
    struct weft_xid_watch *watch = malloc(sizeof *watch);
    if (!watch) return NULL;
    *watch = (struct weft_xid_watch){watches, .asked = 1, .due = weft_now() + patience_at_start};
    snprintf(watch->address, sizeof watch->address, "%s", address);
    if (weft_thread_start(&watch->thread, "weft-xids", keep_watch, watch) != WEFT_OK)
        return free(watch), NULL;
    return watches = watch;
}

struct weft_xid_watch *weft_xid_watch_open(const char *address) {
    pthread_mutex_lock(&lock);
    struct weft_xid_watch *watch = watches;
    while (watch && strcmp(watch->address, address) != 0) watch = watch->next;
    if (!watch) watch = start_watch(address);
    if (watch) watch->users++;
    while (watch && watch->answered == 0 && await_change(watch->due)) {
    }
    pthread_mutex_unlock(&lock);
    return watch;
}

struct weft_gpu_news weft_xid_watch_ask(struct weft_xid_watch *watch) {
    if (!watch) return (struct weft_gpu_news){0};
    pthread_mutex_lock(&lock);
    if (watch->asked == watch->answered) watch->due = weft_now() + patience;
    uint64_t question = ++watch->asked;
    int64_t due = watch->due;
    pthread_cond_broadcast(&changed);
    while (watch->answered < question && await_change(due)) {
    }
    struct weft_gpu_news news = watch->news;
    pthread_mutex_unlock(&lock);
    return news;
}

static void end_watch(struct weft_xid_watch *watch) {
    struct weft_xid_watch **place = &watches;
    while (*place != watch) place = &(*place)->next;
    *place = watch->next;
    int64_t due = watch->asked == watch->answered ? weft_now() + patience_at_end : watch->due;
    pthread_cond_broadcast(&changed);
    while (!watch->has_ended && await_change(due)) {
    }
    watch->is_abandoned = !watch->has_ended;
    if (watch->is_abandoned)
        pthread_detach(watch->thread);
    else
        pthread_join(watch->thread, NULL), free(watch);
}

void weft_xid_watch_close(struct weft_xid_watch *watch) {
    pthread_mutex_lock(&lock);
    if (watch && --watch->users == 0) end_watch(watch);
    pthread_mutex_unlock(&lock);
}
