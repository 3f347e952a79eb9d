/* A pair's thread: meeting, working, and parting. */
#include "agent/pair.h"

#include "base/log.h"
#include "channel/memory.h"
#include "channel/sharing.h"

#include <stdlib.h>

static void notify(void *context) {
    struct weft_pair *pair = context;
    weft_pair_alert(pair, &pair->has_news);
}

weft_status_t weft_pair_create(struct weft_agent *agent, int rank, struct weft_pair **created) {
    struct weft_pair *pair = malloc(sizeof *pair);
    if (!pair) return weft_fail_memory("a peer");
    *pair = (struct weft_pair){agent, rank, !rank, .settings = agent->settings};
    struct weft_control_options options = {
        rank, 2, &pair->settings, &pair->fault, &pair->recorder, {pair, notify, weft_memory_export}};
    weft_status_t status = weft_bell_open(&pair->bell);
    if (status == WEFT_OK) status = weft_recorder_open(&pair->recorder, rank, 2, false);
    if (status == WEFT_OK) status = weft_control_create(&options, &pair->control);
    if (status != WEFT_OK) return weft_pair_free(pair), status;
    *created = pair;
    return WEFT_OK;
}

void weft_pair_free(struct weft_pair *pair) {
    weft_control_close(pair->control);
    weft_mesh_close(&pair->mesh);
    weft_cluster_free(&pair->cluster);
    weft_bell_close(&pair->bell);
    weft_recorder_close(&pair->recorder);
    free(pair->order);
    free(pair);
}

/* ---- Meeting ---- */

/* Both come at once, so one that does not is as good as silent. */
static weft_status_t meet(struct weft_pair *pair) {
    struct weft_settings *settings = &pair->settings;
    weft_status_t status = WEFT_OK;
    if (pair->rank == WEFT_CALLER)
        status = weft_door_knock(settings, &pair->pass, pair->agent->caller_name, &pair->fault, &pair->id);
    if (settings->peer_timeout) settings->timeout = settings->peer_timeout;
    if (status == WEFT_OK) status = weft_control_meet(pair->control, &pair->id, NULL);
    settings->timeout = pair->agent->settings.timeout;
    if (status != WEFT_OK && pair->rank == WEFT_OWNER) weft_id_cancel(&pair->id);
    return status == WEFT_TIMED_OUT ? WEFT_PEER_FAILED : status;
}

static weft_status_t agree_on_cluster(struct weft_pair *pair) {
    struct weft_place own, both[2];
    weft_status_t status = weft_place_detect(&pair->settings, weft_control_ip_address(pair->control), &own);
    if (pair->agent->device != WEFT_ON_HOST) own.attachment = pair->agent->attachment;
    if (status == WEFT_OK) status = weft_gather_places(pair->control, &own, both, 2);
    if (status == WEFT_OK) status = weft_prove_sharing(pair->control, pair->rank, both, 2);
    return status == WEFT_OK ? weft_cluster_build(both, 2, true, &pair->cluster) : status;
}

static weft_status_t open_channels(struct weft_pair *pair) {
    struct weft_mesh *mesh = &pair->mesh;
    weft_status_t status = weft_mesh_open(
        mesh, &(struct weft_mesh_options){pair->rank, &pair->cluster, &pair->settings, pair->control,
                                          &pair->fault, &pair->bell, &pair->recorder});
    if (status == WEFT_OK) status = weft_mesh_channel(mesh, pair->peer, WEFT_WORD_CHANNEL, &pair->words);
    if (status == WEFT_OK && !mesh->net)
        status = weft_mesh_channel(mesh, pair->peer, WEFT_STREAM_CHANNEL, &pair->recalls);
    pair->nlanes = mesh->net ? WEFT_PAIR_LANES : 1;
    for (int lane = 0; lane < pair->nlanes && status == WEFT_OK; lane++)
        status = weft_mesh_channel(mesh, pair->peer, lane, &pair->lanes[lane]);
    return status;
}

static bool set_up(struct weft_pair *pair) {
    int device = pair->agent->device;
    weft_status_t status = meet(pair);
    if (status == WEFT_OK && device != WEFT_ON_HOST)
        status = weft_mover_open(device, &pair->settings, &pair->mover);
    if (status == WEFT_OK) status = agree_on_cluster(pair);
    if (status == WEFT_OK) status = open_channels(pair);
    if (status == WEFT_OK) status = weft_control_begin_use(pair->control);
    if (status != WEFT_OK) return weft_control_fail(pair->control, status, weft_error_text()), false;
    weft_log(WEFT_LOG_INFO, "an agent %s %s, over %s", pair->rank == WEFT_OWNER ? "serves" : "calls on",
             weft_control_name(pair->control, pair->peer).text,
             pair->mesh.net ? "the network" : "shared memory");
    weft_agent_open_pair(pair);
    return true;
}

/* ---- Working. Each returns true once the agent closes. ---- */

static bool serve_orders(struct weft_pair *pair) {
    for (struct weft_lull lull = {.awaited = WEFT_AWAITS_WORK}; !pair->agent->is_closing;) {
        struct weft_header first;
        bool has_order = weft_channel_await(pair->words, NULL, NULL, &first);
        if (!(has_order ? weft_pair_serve(pair, first) : weft_pair_wait(pair, &lull))) return false;
        if (has_order) lull = (struct weft_lull){.awaited = WEFT_AWAITS_WORK};
    }
    return true;
}

/* After a failure, *unfinished is the transfer that met it, if any. */
static bool make_transfers(struct weft_pair *pair, struct weft_transfer **unfinished) {
    for (;;) {
        for (struct weft_lull lull = {.awaited = WEFT_AWAITS_WORK}; !pair->has_work;) {
            if (pair->agent->is_closing) return true;
            if (!weft_pair_wait(pair, &lull)) return false;
        }
        weft_status_t status = WEFT_OK;
        *unfinished = weft_agent_next_transfer(pair);
        if (!weft_pair_ask(pair, *unfinished, &status)) return false;
        weft_agent_finish_transfer(pair, *unfinished, status);
        *unfinished = NULL;
    }
}

/* ---- Parting ---- */

/* The peer may yet lack the last answer. */
static bool deliver_last_words(struct weft_pair *pair) {
    weft_mesh_wake_peers(&pair->mesh);
    weft_mesh_read_mail(&pair->mesh);
    weft_mesh_start_leaving(&pair->mesh);
    for (struct weft_lull lull = {0}; weft_mesh_unconfirmed_peer(&pair->mesh) >= 0;)
        if (!weft_pair_wait(pair, &lull)) return false;
    return true;
}

static void fail_transfers(struct weft_pair *pair, struct weft_transfer *unfinished) {
    if (unfinished) weft_agent_finish_transfer(pair, unfinished, weft_fault_report(&pair->fault));
    while ((unfinished = weft_agent_next_transfer(pair)))
        weft_agent_finish_transfer(pair, unfinished, weft_fault_report(&pair->fault));
}

void *weft_pair_run(void *argument) {
    struct weft_pair *pair = argument;
    struct weft_transfer *unfinished = NULL;
    bool ends_well = set_up(pair) &&
                     (pair->rank == WEFT_OWNER ? serve_orders(pair) : make_transfers(pair, &unfinished)) &&
                     deliver_last_words(pair);
    weft_agent_retire_pair(pair);
    if (!ends_well) {
        weft_pair_await_cause(pair);
        weft_log(WEFT_LOG_INFO, "an agent has lost a peer: %s", pair->fault.message);
    }

    /* Only then is any memory handed back. */
    if (pair->words) weft_mesh_withdraw(&pair->mesh);
    weft_ways_close(pair);
    if (pair->rank == WEFT_OWNER && pair->window) weft_window_let_go(pair->window);
    fail_transfers(pair, unfinished);

    weft_mover_close(pair->mover);
    weft_control_take_leave(pair->control);
    weft_agent_end_pair(pair);
    return NULL;
}
