#include "cli/metrics/surveyor.h"

#include "base/process.h"
#include "base/wait.h"

#include <stdlib.h>

/* An event is dated when it is collected, so that goes on between scrapes too. */
static const int64_t between_rounds = 5 * WEFT_SECOND;

struct weft_surveyor {
    int64_t patience;
    pthread_t thread;
    struct weft_node_survey draft; /* the thread's own */

    pthread_mutex_t lock; /* over the rest */
    pthread_cond_t changed;
    bool is_wanted, is_dismissed, has_left;
    int64_t busy_since; /* 0 between rounds */
    struct weft_node_survey latest;
};

/* Returns false once the time has come. */
static bool await_change(struct weft_surveyor *surveyor, int64_t until) {
    struct timespec time = weft_timespec(until);
    return pthread_cond_timedwait(&surveyor->changed, &surveyor->lock, &time) == 0;
}

static void look(struct weft_health *health, struct weft_node_survey *survey) {
    int count = weft_health_count(health);
    survey->is_current = health != NULL;
    survey->ngpus = count < WEFT_MOST_SURVEYED_GPUS ? count : WEFT_MOST_SURVEYED_GPUS;
    for (int i = 0; i < survey->ngpus; i++) {
        struct weft_surveyed_gpu *gpu = &survey->gpus[i];
        gpu->identity = *weft_health_identity(health, i);
        weft_health_xids(health, i, &gpu->xids);
        gpu->has_ecc = weft_health_ecc(health, i, &gpu->ecc);
    }
}

/* It lets go of the lock meanwhile. The driver may be loaded later than this program starts. */
static void make_round(struct weft_surveyor *surveyor, struct weft_health **health) {
    bool was_wanted = surveyor->is_wanted;
    surveyor->is_wanted = false;
    surveyor->busy_since = weft_now();
    pthread_mutex_unlock(&surveyor->lock);
    if (!*health && was_wanted) weft_health_open(NULL, health);
    look(*health, &surveyor->draft);
    pthread_mutex_lock(&surveyor->lock);
    surveyor->latest = surveyor->draft;
    surveyor->busy_since = 0;
    pthread_cond_broadcast(&surveyor->changed);
}

static void *run(void *argument) {
    struct weft_surveyor *surveyor = argument;
    struct weft_health *health = NULL;
    pthread_mutex_lock(&surveyor->lock);
    while (!surveyor->is_dismissed) {
        make_round(surveyor, &health);
        int64_t next = weft_now() + between_rounds;
        while (!surveyor->is_wanted && !surveyor->is_dismissed && await_change(surveyor, next)) continue;
    }
    pthread_mutex_unlock(&surveyor->lock);
    weft_health_close(health);

    pthread_mutex_lock(&surveyor->lock);
    surveyor->has_left = true;
    pthread_cond_broadcast(&surveyor->changed);
    pthread_mutex_unlock(&surveyor->lock);
    return NULL;
}

static void destroy(struct weft_surveyor *surveyor) {
    pthread_cond_destroy(&surveyor->changed);
    pthread_mutex_destroy(&surveyor->lock);
    free(surveyor);
}

weft_status_t weft_surveyor_start(int64_t patience, struct weft_surveyor **started) {
    struct weft_surveyor *surveyor = calloc(1, sizeof *surveyor);
    if (!surveyor) return weft_fail_memory("the health of the GPUs");
    surveyor->patience = patience;
    surveyor->is_wanted = true;
    pthread_condattr_t monotonic;
    pthread_condattr_init(&monotonic);
    pthread_condattr_setclock(&monotonic, CLOCK_MONOTONIC);
    pthread_cond_init(&surveyor->changed, &monotonic);
    pthread_condattr_destroy(&monotonic);
    pthread_mutex_init(&surveyor->lock, NULL);
    weft_status_t status = weft_thread_start(&surveyor->thread, "weft-gpus", run, surveyor);
    if (status == WEFT_OK)
        *started = surveyor;
    else
        destroy(surveyor);
    return status;
}

/* A round that is overdue already is not waited for again. */
static int64_t deadline_of(const struct weft_surveyor *surveyor) {
    return (surveyor->busy_since ? surveyor->busy_since : weft_now()) + surveyor->patience;
}

void weft_surveyor_stop(struct weft_surveyor *surveyor) {
    if (!surveyor) return;
    pthread_mutex_lock(&surveyor->lock);
    surveyor->is_dismissed = true;
    pthread_cond_broadcast(&surveyor->changed);
    int64_t deadline = deadline_of(surveyor);
    while (!surveyor->has_left && await_change(surveyor, deadline)) continue;
    bool has_left = surveyor->has_left;
    pthread_mutex_unlock(&surveyor->lock);
    if (!has_left) {
        pthread_detach(surveyor->thread);
        return;
    }
    pthread_join(surveyor->thread, NULL);
    destroy(surveyor);
}

static bool has_answered(const struct weft_surveyor *surveyor) {
    return !surveyor->is_wanted && surveyor->busy_since == 0;
}

void weft_survey_gpus(struct weft_surveyor *surveyor, struct weft_node_survey *survey) {
    pthread_mutex_lock(&surveyor->lock);
    surveyor->is_wanted = true;
    pthread_cond_broadcast(&surveyor->changed);
    int64_t deadline = deadline_of(surveyor);
    while (!has_answered(surveyor) && await_change(surveyor, deadline)) continue;
    *survey = surveyor->latest;
    survey->is_current &= has_answered(surveyor);
    pthread_mutex_unlock(&surveyor->lock);
}
