/* An agent's life, and the pairs and transfers that it keeps. */
#include "agent/pair.h"

#include "base/process.h"

#include <stdio.h>
#include <stdlib.h>

/* ---- Under the lock ---- */

/* On failure it frees the pair. */
static weft_status_t start_pair(struct weft_agent *agent, struct weft_pair *pair) {
    pthread_t thread;
    weft_status_t status = weft_thread_start(&thread, "weft-pair", weft_pair_run, pair);
    if (status != WEFT_OK) return weft_pair_free(pair), status;
    pair->next = agent->pairs;
    agent->pairs = pair;
    agent->running++;
    return WEFT_OK;
}

static void abort_pair(struct weft_pair *pair, weft_status_t status, const char *deed) {
    char message[WEFT_MESSAGE_BYTES];
    snprintf(message, sizeof message, "%s %s", weft_control_name(pair->control, pair->rank).text, deed);
    pair->is_retired = true;
    pair->fault.aborted = true;
    weft_control_fail(pair->control, status, message);
}

static bool is_with(const struct weft_pair *pair, int rank, uint64_t peer_name) {
    return pair->rank == rank && pair->peer_name == peer_name;
}

/* One that has failed may not have retired yet. */
static bool takes_transfers(const struct weft_pair *pair) {
    return !pair->is_retired && weft_fault_status(&pair->fault) == WEFT_OK;
}

static weft_status_t pair_for(struct weft_agent *agent, const struct weft_target *target,
                              struct weft_pair **found) {
    struct weft_pair *pair = agent->pairs;
    while (pair && !(is_with(pair, WEFT_CALLER, target->agent) && takes_transfers(pair))) pair = pair->next;
    if ((*found = pair)) return WEFT_OK;
    weft_status_t status = weft_pair_create(agent, WEFT_CALLER, found);
    if (status != WEFT_OK) return status;
    (*found)->peer_name = target->agent;
    (*found)->pass = target->pass;
    return start_pair(agent, *found);
}

/* ---- Transfers ---- */

weft_status_t weft_agent_submit(const struct weft_target *target, struct weft_transfer *transfer) {
    struct weft_agent *agent = transfer->window->agent;
    struct weft_pair *pair = NULL;
    pthread_mutex_lock(&agent->lock);
    weft_status_t status = pair_for(agent, target, &pair);
    if (status == WEFT_OK) {
        transfer->window->users++;
        agent->unfinished++;
        *(pair->first ? &pair->last->next : &pair->first) = transfer;
        pair->last = transfer;
        if (!pair->has_work) weft_pair_alert(pair, &pair->has_work);
    }
    pthread_mutex_unlock(&agent->lock);
    return status;
}

struct weft_transfer *weft_agent_next_transfer(struct weft_pair *pair) {
    pthread_mutex_lock(&pair->agent->lock);
    struct weft_transfer *transfer = pair->first;
    if (transfer) pair->first = transfer->next;
    pair->has_work = pair->first != NULL;
    pthread_mutex_unlock(&pair->agent->lock);
    return transfer;
}

void weft_transfer_free(struct weft_transfer *transfer) {
    if (transfer->mark) weft_mark_free(transfer->window->agent->device, transfer->mark);
    free(transfer->order);
    free(transfer);
}

/* The request ends first, so that it is done by the time that a deregistration or a destroy returns. */
void weft_agent_finish_transfer(const struct weft_pair *pair, struct weft_transfer *transfer,
                                weft_status_t status) {
    struct weft_agent *agent = pair->agent;
    if (status != WEFT_OK) {
        union weft_address door = weft_address_unpack(pair->pass.ips.each[0], pair->pass.port);
        weft_set_error("a %s the agent at %s failed: %s", transfer->order->reads ? "read from" : "write to",
                       weft_address_text(&door).text, weft_error_text());
    }
    weft_request_finish(transfer->request, status, weft_error_text());
    struct weft_window *window = transfer->window;
    weft_transfer_free(transfer);
    weft_window_let_go(window);
    pthread_mutex_lock(&agent->lock);
    if (--agent->unfinished == 0) pthread_cond_broadcast(&agent->changed);
    pthread_mutex_unlock(&agent->lock);
}

/* ---- Pairs ---- */

static weft_status_t admit(void *context, uint64_t caller, const weft_unique_id_t *id) {
    struct weft_agent *agent = context;
    struct weft_pair *pair = NULL;
    weft_status_t status = weft_pair_create(agent, WEFT_OWNER, &pair);
    if (status != WEFT_OK) return status;
    pair->peer_name = caller;
    pair->id = *id;
    pthread_mutex_lock(&agent->lock);
    status = start_pair(agent, pair);
    pthread_mutex_unlock(&agent->lock);
    return status;
}

static struct weft_pair *find_earlier(const struct weft_pair *pair) {
    struct weft_pair *earlier = pair->next;
    while (earlier && !is_with(earlier, WEFT_OWNER, pair->peer_name)) earlier = earlier->next;
    return earlier;
}

/* A caller comes again only after giving up, but this side may not know yet, and may still hold data of a
 * write that must not land on top of a later one. */
void weft_agent_open_pair(struct weft_pair *pair) {
    struct weft_agent *agent = pair->agent;
    pthread_mutex_lock(&agent->lock);
    pair->is_open = true;
    for (struct weft_pair *earlier; pair->rank == WEFT_OWNER && (earlier = find_earlier(pair));) {
        abort_pair(earlier, WEFT_ABORTED, "was called on anew");
        pthread_cond_wait(&agent->changed, &agent->lock);
    }
    pthread_mutex_unlock(&agent->lock);
}

void weft_agent_retire_pair(struct weft_pair *pair) {
    pthread_mutex_lock(&pair->agent->lock);
    pair->is_retired = true;
    pthread_mutex_unlock(&pair->agent->lock);
}

void weft_agent_end_pair(struct weft_pair *pair) {
    struct weft_agent *agent = pair->agent;
    pthread_mutex_lock(&agent->lock);
    struct weft_pair **place = &agent->pairs;
    while (*place != pair) place = &(*place)->next;
    *place = pair->next;
    pthread_mutex_unlock(&agent->lock);
    weft_pair_free(pair);

    pthread_mutex_lock(&agent->lock);
    bool joins = agent->has_ended_thread;
    pthread_t before = agent->ended_thread;
    agent->has_ended_thread = true;
    agent->ended_thread = pthread_self();
    agent->running--;
    pthread_cond_broadcast(&agent->changed);
    pthread_mutex_unlock(&agent->lock);
    if (joins) pthread_join(before, NULL);
}

void weft_agent_abort_pairs(struct weft_agent *agent, const uint64_t *name) {
    pthread_mutex_lock(&agent->lock);
    for (struct weft_pair *pair = agent->pairs; pair; pair = pair->next)
        if (!name || is_with(pair, WEFT_CALLER, *name)) abort_pair(pair, WEFT_ABORTED, "has disconnected");
    pthread_mutex_unlock(&agent->lock);
}

/* ---- Life ---- */

weft_status_t weft_agent_open(int device, struct weft_agent **opened) {
    struct weft_agent *agent = malloc(sizeof *agent);
    if (!agent) return weft_fail_memory("an agent");
    *agent = (struct weft_agent){weft_generation(),
                                 WEFT_ON_HOST,
                                 .kernels = weft_best_kernels(),
                                 .name = weft_random(),
                                 .caller_name = weft_random(),
                                 .lock = PTHREAD_MUTEX_INITIALIZER,
                                 .changed = PTHREAD_COND_INITIALIZER,
                                 .notified = PTHREAD_COND_INITIALIZER};
    weft_status_t status = weft_settings_read(&agent->settings);
    if (status == WEFT_OK && device != WEFT_ON_HOST)
        status = weft_gpu_agent_open(device, &agent->settings, &agent->attachment);
    if (status == WEFT_OK) agent->device = device;
    if (status == WEFT_OK) status = weft_door_open(&agent->settings, admit, agent, &agent->door);
    if (status == WEFT_OK)
        *opened = agent;
    else
        weft_agent_close(agent);
    return status;
}

/* The door stays open for as long as the agent has transfers of its own, which may be with itself. */
static void end_pairs(struct weft_agent *agent) {
    pthread_mutex_lock(&agent->lock);
    while (agent->unfinished > 0) pthread_cond_wait(&agent->changed, &agent->lock);
    pthread_mutex_unlock(&agent->lock);
    weft_door_shut(agent->door);

    pthread_mutex_lock(&agent->lock);
    for (struct weft_pair *pair = agent->pairs; pair; pair = pair->next) {
        if (!pair->is_open) abort_pair(pair, WEFT_PEER_FAILED, "has destroyed its agent");
        weft_pair_alert(pair, &agent->is_closing);
    }
    while (agent->running > 0) pthread_cond_wait(&agent->changed, &agent->lock);
    pthread_mutex_unlock(&agent->lock);
    if (agent->has_ended_thread) pthread_join(agent->ended_thread, NULL);
}

void weft_agent_close(struct weft_agent *agent) {
    char unread[WEFT_MAX_NOTIFICATION_BYTES];
    if (agent->door) end_pairs(agent);
    weft_door_close(agent->door);
    while (agent->windows) weft_window_close(agent->windows);
    while (weft_notification_take(agent, 0, unread) > 0) continue;
    if (agent->device != WEFT_ON_HOST) weft_gpu_agent_close(agent->device);
    pthread_cond_destroy(&agent->notified);
    pthread_cond_destroy(&agent->changed);
    pthread_mutex_destroy(&agent->lock);
    free(agent);
}
