#include "executor/host/progress.h"

#include "base/process.h"

/* With WANTED set, the state changes only under the lock: the fast paths expect it clear, and so fail. */
enum {
    OWNED = 1,
    WANTED = 2, /* someone has work for the engine, or waits for it to fall idle */
};

void weft_progress_init(struct weft_progress *progress) {
    pthread_mutex_init(&progress->lock, NULL);
    pthread_cond_init(&progress->changed, NULL);
}

void weft_progress_free(struct weft_progress *progress) {
    pthread_cond_destroy(&progress->changed);
    pthread_mutex_destroy(&progress->lock);
}

static void report(struct weft_queue *finished, weft_status_t status, const char *message) {
    while (finished->first) weft_request_finish(weft_queue_take(finished, NULL)->request, status, message);
}

static weft_status_t outcome(const struct weft_engine *engine) {
    return engine->broken ? weft_fault_status(&engine->fault) : WEFT_OK;
}

/* ---- Under the lock ---- */

/* The caller owns the engine, or nobody does and WANTED is set. */
static bool has_work(const struct weft_progress *progress) {
    return progress->inbox.first || weft_engine_is_busy(&progress->engine) ||
           (progress->attends && progress->engine.has_news);
}

static void let_go(struct weft_progress *progress) {
    progress->disturbed = false;
    bool wanted = has_work(progress) || progress->stopping;
    progress->state = wanted ? WANTED : 0;
    if (wanted) pthread_cond_broadcast(&progress->changed);
}

/* ---- The progress thread ---- */

static void take_inbox(struct weft_progress *progress) {
    struct weft_queue taken = {0};
    pthread_mutex_lock(&progress->lock);
    weft_queue_join(&taken, &progress->inbox);
    progress->state = OWNED;
    pthread_mutex_unlock(&progress->lock);
    progress->disturbed = true;
    if (taken.first) weft_engine_add(&progress->engine, &taken);
}

static void turn(struct weft_progress *progress) {
    if (atomic_load_explicit(&progress->state, memory_order_relaxed) & WANTED) take_inbox(progress);
    if (!progress->engine.finished.first) weft_engine_turn(&progress->engine);
}

/* Entered and left with the lock held. */
static void work_until_idle(struct weft_progress *progress) {
    struct weft_engine *engine = &progress->engine;
    progress->state = OWNED | WANTED;
    pthread_mutex_unlock(&progress->lock);
    for (turn(progress); weft_engine_is_busy(engine); turn(progress))
        report(&engine->finished, outcome(engine), engine->fault.message);

    /* The last reports come after letting go, so that whoever they wake finds the engine free. */
    struct weft_queue finished = {0};
    weft_queue_join(&finished, &engine->finished);
    weft_status_t status = outcome(engine);
    pthread_mutex_lock(&progress->lock);
    let_go(progress);
    report(&finished, status, engine->fault.message);
}

static void *serve(void *argument) {
    struct weft_progress *progress = argument;
    pthread_mutex_lock(&progress->lock);
    for (;;) {
        bool available = progress->state == WANTED;
        if (available && has_work(progress)) {
            work_until_idle(progress);
            continue;
        }
        if (available && progress->stopping) break;
        if (available) progress->state = 0;
        pthread_cond_wait(&progress->changed, &progress->lock);
    }
    pthread_cond_broadcast(&progress->changed);
    pthread_mutex_unlock(&progress->lock);
    return NULL;
}

static weft_status_t start_thread(struct weft_progress *progress) {
    weft_status_t status = progress->has_thread
                               ? WEFT_OK
                               : weft_thread_start(&progress->thread, "weft-progress", serve, progress);
    progress->has_thread = status == WEFT_OK;
    return status;
}

/* Under the lock: gets the attention of the owner, or else of the thread. */
static void call_for_owner(struct weft_progress *progress) {
    if (atomic_fetch_or(&progress->state, WANTED) & OWNED)
        weft_bell_ring(&progress->engine.bell, progress->engine.bell.name);
    else
        pthread_cond_broadcast(&progress->changed);
}

weft_status_t weft_progress_attend(struct weft_progress *progress) {
    pthread_mutex_lock(&progress->lock);
    weft_status_t status = start_thread(progress);
    progress->attends = status == WEFT_OK;
    if (progress->attends) call_for_owner(progress);
    pthread_mutex_unlock(&progress->lock);
    return status;
}

void weft_progress_notify(struct weft_progress *progress) {
    pthread_mutex_lock(&progress->lock);
    progress->engine.has_news = true;
    if (progress->attends)
        call_for_owner(progress);
    else
        weft_bell_ring(&progress->engine.bell, progress->engine.bell.name);
    pthread_mutex_unlock(&progress->lock);
}

/* ---- Callers ---- */

void weft_progress_submit(struct weft_progress *progress, struct weft_queue *operations) {
    pthread_mutex_lock(&progress->lock);
    weft_status_t status = progress->stopping
                               ? weft_fail(WEFT_INVALID_USAGE, "the communicator is being destroyed")
                               : start_thread(progress);
    if (status == WEFT_OK) {
        weft_queue_join(&progress->inbox, operations);
        call_for_owner(progress);
    }
    pthread_mutex_unlock(&progress->lock);
    if (status == WEFT_SYSTEM_ERROR)
        weft_control_fail(progress->engine.mesh.options.control, status, weft_error_text());
    report(operations, status, weft_error_text());
}

__attribute__((noinline)) static weft_status_t
run_through_inbox(struct weft_progress *progress, struct weft_queue *operations, size_t count) {
    struct weft_request request;
    weft_request_init(&request, count);
    for (struct weft_operation *each = operations->first; each; each = each->next) each->request = &request;
    weft_progress_submit(progress, operations);
    return weft_request_collect(&request);
}

/* The owner's own operations are those without a request. */
__attribute__((noinline)) static weft_status_t run_as_owner(struct weft_progress *progress,
                                                            struct weft_queue *operations, size_t count) {
    struct weft_engine *engine = &progress->engine;
    if (operations->first) weft_engine_add(engine, operations);
    while (count > 0) {
        turn(progress);
        while (engine->finished.first) {
            struct weft_request *request = weft_queue_take(&engine->finished, NULL)->request;
            if (request)
                weft_request_finish(request, outcome(engine), engine->fault.message);
            else
                count--;
        }
    }
    return engine->broken ? weft_fault_report(&engine->fault) : WEFT_OK;
}

/* Acquire, with the release below: each owner sees the engine as the one before left it. */
static bool take_engine(struct weft_progress *progress) {
    unsigned state = 0;
    return atomic_compare_exchange_strong_explicit(&progress->state, &state, OWNED, memory_order_acquire,
                                                   memory_order_relaxed);
}

static void return_engine(struct weft_progress *progress) {
    unsigned state = OWNED;
    if (!progress->disturbed && !weft_engine_is_busy(&progress->engine) &&
        atomic_compare_exchange_strong_explicit(&progress->state, &state, 0, memory_order_release,
                                                memory_order_relaxed))
        return;
    pthread_mutex_lock(&progress->lock);
    let_go(progress);
    pthread_mutex_unlock(&progress->lock);
}

weft_status_t weft_progress_run(struct weft_progress *progress, struct weft_queue *operations, size_t count) {
    if (!take_engine(progress)) return run_through_inbox(progress, operations, count);
    weft_status_t status = weft_engine_sprint(&progress->engine, operations)
                               ? WEFT_OK
                               : run_as_owner(progress, operations, count);
    return_engine(progress);
    return status;
}

/* Without a thread to go on with the work, it fails the communicator, which ends that work. */
static bool can_leave(struct weft_progress *progress) {
    pthread_mutex_lock(&progress->lock);
    weft_status_t status = start_thread(progress);
    pthread_mutex_unlock(&progress->lock);
    if (status == WEFT_OK) return true;
    weft_control_fail(progress->engine.mesh.options.control, status, weft_error_text());
    progress->engine.patience = 0;
    return false;
}

void weft_progress_attempt(struct weft_progress *progress, struct weft_queue *operations,
                           struct weft_request *request, int64_t patience) {
    struct weft_engine *engine = &progress->engine;
    if (!take_engine(progress)) {
        weft_progress_submit(progress, operations);
        return;
    }
    size_t count = request->pending;
    engine->patience = patience;
    weft_engine_add(engine, operations);
    do {
        turn(progress);
        for (struct weft_operation *each = engine->finished.first; each; each = each->next)
            count -= each->request == request;
        report(&engine->finished, outcome(engine), engine->fault.message);
    } while (count > 0 && !(weft_engine_is_out_of_patience(engine) && can_leave(progress)));
    engine->patience = 0;
    return_engine(progress);
}

void weft_progress_stop(struct weft_progress *progress) {
    pthread_mutex_lock(&progress->lock);
    progress->stopping = true;
    atomic_fetch_or(&progress->state, WANTED);
    pthread_cond_broadcast(&progress->changed);
    progress->attends = false;
    while (progress->state != WANTED || has_work(progress))
        pthread_cond_wait(&progress->changed, &progress->lock);
    pthread_mutex_unlock(&progress->lock);
    if (progress->has_thread) pthread_join(progress->thread, NULL);

    struct weft_engine *engine = &progress->engine;
    if (!engine->mesh.net || weft_fault_status(&engine->fault) != WEFT_OK) return;
    weft_engine_add(engine, &progress->inbox);
    weft_mesh_read_mail(&engine->mesh);
    weft_mesh_start_leaving(&engine->mesh);
    while (weft_mesh_unconfirmed_peer(&engine->mesh) >= 0) weft_engine_turn(engine);
}
