/* Why nothing moves: which peers the engine waits for, and whether that is hopeless. */
#include "executor/host/engine.h"

#include "executor/request.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

static const int64_t idle_look = 500 * WEFT_MILLISECOND;

/* What one look at the awaited peers found. */
struct survey {
    struct weft_engine *engine;
    struct weft_control *control;
    struct weft_vigil *vigil;
    bool *probed; /* by rank; NULL if it is not the time to probe */
    int peer;     /* one that has left, if `left`; else the first; -1 if there is none */
    bool left;
    const struct weft_transfer_call *transfer; /* that waits for it, or NULL */
    const struct weft_transfer_call *blocking; /* the first for which a thread blocks, or NULL */
};

static struct survey begin_survey(struct weft_engine *engine, struct weft_vigil *vigil, int64_t now) {
    struct survey survey = {engine, engine->mesh.options.control, vigil, .peer = -1};
    if (weft_vigil_look(vigil, &engine->lookout, now))
        survey.probed = calloc((size_t)engine->mesh.options.cluster->nranks, sizeof(bool));
    return survey;
}

static void survey_peer(struct survey *survey, int peer, const struct weft_transfer_call *transfer) {
    bool is_other = peer != survey->engine->mesh.options.rank;
    if (is_other && survey->probed && !survey->probed[peer])
        weft_vigil_probe(survey->vigil, &survey->engine->lookout, peer);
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

static void survey_transfer(void *context, const struct weft_operation *operation) {
    struct survey *survey = context;
    const struct weft_transfer_call *transfer = &operation->transfer;
    if (!survey->blocking && (!operation->request || weft_request_is_awaited(operation->request)))
        survey->blocking = transfer;
    survey_peer(survey, transfer->peer == WEFT_ANY_SOURCE ? last_hope(survey) : transfer->peer, transfer);
}

static struct weft_hold_up describe_wait(const struct survey *survey, char *text, size_t bytes) {
    const struct weft_engine *engine = survey->engine;
    const struct weft_transfer_call *transfer = survey->transfer;
    int rank = engine->mesh.options.rank;
    struct weft_hold_up hold_up = {WEFT_IN_TRANSFER, survey->peer >= 0 ? survey->peer : rank, text};
    if (survey->vigil == &engine->of_collective) {
        struct weft_call_record record =
            weft_recall(&engine->recorder, (uint64_t)weft_latest_collective(&engine->recorder));
        snprintf(text, bytes, "rank %d is in collective number %" PRIu64 ", %s,", rank, record.number,
                 record.text);
        hold_up.waiter = WEFT_IN_COLLECTIVE;
        return hold_up;
    }
    bool is_from_any = transfer && transfer->peer == WEFT_ANY_SOURCE;
    if (transfer)
        snprintf(text, bytes, "rank %d is in %s(%zu bytes, tag %d%s)", rank,
                 transfer->sends ? "send" : "recv", transfer->bytes, transfer->tag,
                 is_from_any ? ", any source" : "");
    else
        snprintf(text, bytes, "rank %d is in the delivery of its last messages", rank);
    if (is_from_any || engine->running || engine->mesh.options.cluster->on_gpus)
        hold_up.waiter = WEFT_IN_BACKGROUND;
    return hold_up;
}

/* A collective's peer counts first, and then a blocking transfer's. A receive from any source waits for
 * nobody. */
static void show_awaited(const struct survey *survey) {
    struct weft_engine *engine = survey->engine;
    if (!engine->stall.is_shown || (engine->running && survey->vigil != &engine->of_collective)) return;
    struct weft_ledger_head *head = &engine->recorder.ledger->head;
    const struct weft_transfer_call *transfer = survey->blocking ? survey->blocking : survey->transfer;
    weft_set(&head->is_in_background, transfer && !survey->blocking);
    weft_set(&head->awaited, !transfer                           ? 1 + survey->peer
                             : transfer->peer == WEFT_ANY_SOURCE ? 0
                                                                 : 1 + transfer->peer);
}

static int64_t conclude(const struct survey *survey, int64_t now) {
    struct weft_engine *engine = survey->engine;
    struct weft_vigil *vigil = survey->vigil;
    free(survey->probed);
    show_awaited(survey);
    /* All that a peer sent has arrived by the time that it is seen to have left, so one more look decides. */
    if (survey->left ? vigil->departed == survey->peer + 1 : weft_vigil_is_long(vigil, &engine->lookout)) {
        char what[224];
        struct weft_hold_up hold_up = describe_wait(survey, what, sizeof what);
        weft_status_t status = survey->left ? weft_vigil_mourn(&engine->lookout, &hold_up)
                                            : weft_vigil_judge(vigil, &engine->lookout, &hold_up);
        if (status != WEFT_OK) weft_mesh_fail(&engine->mesh, status);
    }
    vigil->departed = survey->left ? survey->peer + 1 : 0;
    if (!survey->left) return weft_vigil_next(vigil, &engine->lookout);
    engine->has_news = true; /* its last letter may be queued and not yet announced */
    return now;
}

static int64_t examine_collective(struct weft_engine *engine, int64_t now) {
    struct survey survey = begin_survey(engine, &engine->of_collective, now);
    int peers[WEFT_PROGRAM_LANES], count = weft_run_awaited(&engine->run, peers);
    for (int i = 0; i < count; i++) survey_peer(&survey, peers[i], NULL);
    return conclude(&survey, now);
}

static int64_t examine_the_rest(struct weft_engine *engine, int64_t now) {
    int unconfirmed = weft_mesh_unconfirmed_peer(&engine->mesh);
    if (engine->post.open == 0 && unconfirmed < 0) return now + idle_look; /* it polls for others' sake */
    struct survey survey = begin_survey(engine, &engine->of_all, now);
    weft_post_visit(&engine->post, survey_transfer, &survey);
    if (survey.peer < 0 && unconfirmed >= 0) survey_peer(&survey, unconfirmed, NULL), survey.left = false;
    return conclude(&survey, now);
}

int64_t weft_stall_examine(struct weft_engine *engine) {
    int64_t now = weft_now();
    if (engine->mesh.suspicion.status != WEFT_OK) return weft_mesh_examine_suspicion(&engine->mesh, now);
    int64_t first = engine->running ? examine_collective(engine, now) : WEFT_NEVER,
            second = examine_the_rest(engine, now);
    return first < second ? first : second;
}

void weft_stall_glance(struct weft_engine *engine) {
    const struct weft_vigil *vigil = &engine->of_collective;
    int64_t now = weft_now();
    if (engine->mesh.suspicion.status != WEFT_OK) return;
    if (vigil->since == 0)
        weft_vigil_look(&engine->of_collective, &engine->lookout, now);
    else if (vigil->departed || now >= weft_vigil_next(vigil, &engine->lookout))
        examine_collective(engine, now);
}
