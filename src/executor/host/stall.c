/* Why nothing moves: a peer that is slow, one that has left, or one that is in another call. */
#include "executor/host/engine.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

static const int64_t first_probe = 500 * WEFT_MILLISECOND, longest_between_probes = 8 * WEFT_SECOND;
static const int64_t suspicion_time = WEFT_SECOND;

/* What one look at the awaited peers found. */
struct survey {
    struct weft_engine *engine;
    struct weft_control *control;
    bool *probed; /* by rank; NULL if it is not the time to probe */
    int peer;     /* one that has left, if `left`; else the first; -1 if there is none */
    bool left;
    const struct weft_transfer_call *transfer; /* that waits for it; NULL for the collective */
};

static void probe(struct weft_engine *engine, int peer) {
    weft_control_probe(engine->mesh.options.control, peer, weft_history_latest(&engine->history));
}

static void survey_peer(struct survey *survey, int peer, const struct weft_transfer_call *transfer) {
    bool is_other = peer != survey->engine->mesh.options.rank;
    if (is_other && survey->probed && !survey->probed[peer]) probe(survey->engine, peer);
    if (survey->probed) survey->probed[peer] = true;
    bool left = is_other && weft_control_peer(survey->control, peer).left;
    if (survey->left || (survey->peer >= 0 && !left)) return;
    survey->peer = peer;
    survey->left = left;
    survey->transfer = transfer;
}

/* A receive from any source waits for whoever is still there, until nobody is. */
static int last_hope(const struct survey *survey) {
    const struct weft_mesh_options *options = &survey->engine->mesh.options;
    int peer = options->rank, nranks = options->cluster->nranks;
    for (int distance = 1; distance < nranks; distance++) {
        peer = (options->rank + distance) % nranks;
        if (!weft_control_peer(survey->control, peer).left) break;
    }
    return peer;
}

static void survey_transfer(void *context, const struct weft_transfer_call *transfer) {
    survey_peer(context, transfer->peer == WEFT_ANY_SOURCE ? last_hope(context) : transfer->peer, transfer);
}

static struct survey take_survey(struct weft_engine *engine, bool probes) {
    struct survey survey = {.engine = engine, .control = engine->mesh.options.control, .peer = -1};
    if (probes) survey.probed = calloc((size_t)engine->mesh.options.cluster->nranks, sizeof(bool));
    int peers[WEFT_PROGRAM_LANES];
    int count = engine->running ? weft_run_awaited(&engine->run, peers) : 0;
    for (int i = 0; i < count; i++) survey_peer(&survey, peers[i], NULL);
    weft_post_visit(&engine->post, survey_transfer, &survey);
    int unconfirmed = survey.peer < 0 ? weft_mesh_unconfirmed_peer(&engine->mesh) : -1;
    if (unconfirmed >= 0) survey.peer = unconfirmed;
    free(survey.probed);
    return survey;
}

static void describe_wait(const struct survey *survey, char *text, size_t bytes) {
    const struct weft_transfer_call *transfer = survey->transfer;
    const struct weft_history *history = &survey->engine->history;
    struct weft_call_record record = {0};
    weft_history_recall(history, weft_history_latest(history), &record);
    if (transfer)
        snprintf(text, bytes, "%s(%zu bytes, tag %d%s)", transfer->sends ? "send" : "recv", transfer->bytes,
                 transfer->tag, transfer->peer == WEFT_ANY_SOURCE ? ", any source" : "");
    else if (survey->engine->running)
        snprintf(text, bytes, "collective number %" PRIu64 ", %s,", record.number, record.text);
    else
        snprintf(text, bytes, "the delivery of its last messages");
}

static void give_up(const struct survey *survey) {
    struct weft_mesh *mesh = &survey->engine->mesh;
    int peer = survey->peer >= 0 ? survey->peer : mesh->options.rank;
    struct weft_peer_news news = weft_control_peer(survey->control, peer);
    char what[192], calls[64] = "";
    describe_wait(survey, what, sizeof what);
    if (news.left || news.answered)
        snprintf(calls, sizeof calls, ", after starting %" PRIu64 " collectives", news.calls);
    if (survey->left)
        weft_set_error("%s has destroyed its communicator%s, but rank %d is in %s and waits for it",
                       weft_control_name(survey->control, peer).text, calls, mesh->options.rank, what);
    else
        weft_set_error("rank %d is in %s and has waited %g s (WEFT_TIMEOUT) for %s, which is alive%s",
                       mesh->options.rank, what, weft_seconds(mesh->options.settings->timeout),
                       weft_control_name(survey->control, peer).text, calls);
    weft_mesh_fail(mesh, survey->left ? WEFT_PEER_FAILED : WEFT_TIMED_OUT);
}

/* The peer sends any fault that it knows of before its answer, so an answer means that there is no other. */
static int64_t examine_suspicion(struct weft_engine *engine, int64_t now) {
    struct weft_suspicion *suspicion = &engine->mesh.suspicion;
    struct weft_control *control = engine->mesh.options.control;
    if (suspicion->peer < 0) return now;
    if (suspicion->since == 0) {
        suspicion->since = now;
        probe(engine, suspicion->peer);
    }
    struct weft_peer_news news = weft_control_peer(control, suspicion->peer);
    if (news.answered || news.left || now - suspicion->since >= suspicion_time)
        weft_control_fail(control, suspicion->status, suspicion->message);
    return suspicion->since + suspicion_time;
}

int64_t weft_stall_examine(struct weft_engine *engine) {
    struct weft_stall *stall = &engine->stall;
    int64_t since = stall->wait.since, now = stall->wait.now;
    if (engine->mesh.suspicion.status != WEFT_OK) return examine_suspicion(engine, now);

    if (stall->next_probe == 0) stall->next_probe = first_probe;
    bool probes = now - since >= stall->next_probe;
    if (probes)
        stall->next_probe =
            now - since + (now - since < longest_between_probes ? now - since : longest_between_probes);
    int64_t deadline = weft_deadline(since, engine->mesh.options.settings->timeout);
    struct survey survey = take_survey(engine, probes && now < deadline);

    if (survey.peer < 0 && !engine->collectives.first)
        return now + first_probe; /* it polls for others' sake */

    /* All that a peer sent has arrived by the time that it is seen to have left, so one more look decides. */
    if (survey.left ? stall->departed == survey.peer : now >= deadline) give_up(&survey);
    if (survey.left) {
        stall->departed = survey.peer;
        engine->has_news = true; /* its last letter may be queued and not yet announced */
        return now;
    }
    return since + stall->next_probe < deadline ? since + stall->next_probe : deadline;
}
