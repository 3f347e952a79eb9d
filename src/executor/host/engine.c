#include "executor/host/engine.h"

#include "executor/routing.h"
#include "observe/trace_file.h"

/* Without progress. */
static const int64_t grace_after_death = 200 * WEFT_MILLISECOND;

enum { TURNS_PER_GLANCE = 1024 };

weft_status_t weft_engine_init(struct weft_engine *engine, const struct weft_kernels *kernels,
                               weft_find_recipe_fn *find_recipe, void *recipes) {
    engine->last_algorithm = "";
    engine->lookout = (struct weft_lookout){&engine->mesh.options, 0};
    engine->run.mesh = engine->post.mesh = &engine->mesh;
    engine->run.kernels = kernels;
    engine->post.finished = &engine->finished;
    engine->find_recipe = find_recipe;
    engine->recipes = recipes;
    return weft_bell_open(&engine->bell);
}

void weft_engine_free(struct weft_engine *engine) {
    weft_post_free(&engine->post);
    weft_run_free(&engine->run);
    weft_bell_close(&engine->bell);
    weft_recorder_close(&engine->recorder);
}

static void end_stall(struct weft_engine *engine) {
    if (engine->stall.is_shown) weft_end_wait(&engine->recorder, weft_now());
    if (engine->stall.announced) weft_mesh_cancel_sleep(&engine->mesh);
    engine->stall = (struct weft_stall){.wait.crowded = engine->mesh.is_crowded};
    weft_vigil_end(&engine->of_all, &engine->lookout);
}

/* A fault that no call meets, as when ranks exit at the end of a job, is not worth a trace. */
static void break_down(struct weft_engine *engine, bool has_new_call) {
    if (!engine->broken) weft_mesh_withdraw(&engine->mesh);
    if (has_new_call || engine->collectives.first || engine->post.open > 0)
        weft_trace_failure(&engine->recorder, engine->mesh.options.settings->trace_dir, true);
    end_stall(engine);
    engine->broken = true;
    engine->running = false;
    weft_queue_join(&engine->finished, &engine->collectives);
    weft_post_abandon(&engine->post);
}

void weft_engine_add(struct weft_engine *engine, struct weft_queue *operations) {
    if (weft_fault_status(&engine->fault) != WEFT_OK)
        break_down(engine, operations->first && !operations->first->chore);
    while (operations->first) {
        struct weft_operation *operation = weft_queue_take(operations, NULL);
        if (operation->chore) operation->chore(&engine->mesh, operation->argument);
        if (operation->chore || engine->broken)
            weft_queue_push(&engine->finished, operation);
        else if (operation->is_collective)
            weft_queue_push(&engine->collectives, operation);
        else
            weft_post_add(&engine->post, operation);
    }
    if (!engine->running) end_stall(engine);
}

static bool succeeds(struct weft_engine *engine, weft_status_t status) {
    if (status != WEFT_OK) weft_mesh_fail(&engine->mesh, status);
    return status == WEFT_OK;
}

/* Enters the call in the ledger, and finds its recipe, which is NULL if it moves nothing. Returns false after
 * a failure. */
static inline __attribute__((always_inline)) bool enter_collective(struct weft_engine *engine,
                                                                   struct weft_collective_call *call,
                                                                   const struct weft_recipe **found) {
    struct weft_recorder *recorder = &engine->recorder;
    if (weft_fault_status(&engine->fault) != WEFT_OK) return false;
    engine->entry = weft_enter_collective(recorder, &call->shape, call->signature);
    if (weft_moves_nothing(&call->shape)) {
        atomic_store_explicit(&engine->last_algorithm, "", memory_order_relaxed);
        weft_start_call(recorder, engine->entry, weft_kind_of_empty_call(recorder, &call->shape), 0);
        return *found = NULL, true;
    }
    weft_status_t status = engine->find_recipe(engine->recipes, call, found);
    if (status == WEFT_OK && call->routing) status = weft_routed_start(&engine->run, *found, call);
    if (!succeeds(engine, status)) return false;
    const struct weft_recipe *recipe = *found;
    atomic_store_explicit(&engine->last_algorithm, recipe->algorithm, memory_order_relaxed);
    weft_start_call(recorder, engine->entry, recipe->kind,
                    recipe->bytes ? recipe->bytes : weft_count_varying_bytes(call));
    return true;
}

/* A call that moves nothing is not running afterwards. */
static bool start_collective(struct weft_engine *engine, struct weft_collective_call *call) {
    const struct weft_recipe *recipe;
    if (!enter_collective(engine, call, &recipe)) return false;
    if (recipe) weft_run_start(&engine->run, recipe, call, engine->recorder.lineage);
    engine->running = recipe != NULL;
    return true;
}

bool weft_engine_sprint(struct weft_engine *engine, struct weft_queue *operations) {
    struct weft_operation *operation = operations->first;
    struct weft_collective_call *call = &operation->collective;
    const struct weft_recipe *recipe;
    if (operation->next || operation->chore || !operation->is_collective || engine->mesh.net ||
        atomic_load_explicit(&engine->has_news, memory_order_relaxed) || weft_moves_nothing(&call->shape) ||
        !enter_collective(engine, call, &recipe))
        return false;
    if (!recipe->sprints) {
        weft_run_start(&engine->run, recipe, call, engine->recorder.lineage);
    } else if (weft_run_sprint(&engine->run, recipe, call, engine->recorder.lineage)) {
        weft_end_call(&engine->recorder, engine->entry);
        weft_mesh_wake_peers(&engine->mesh);
        return true;
    }
    engine->running = true;
    weft_queue_join(&engine->collectives, operations);
    end_stall(engine);
    return false;
}

static bool advance_collective(struct weft_engine *engine) {
    struct weft_collective_call *call = &engine->collectives.first->collective;
    bool starts = !engine->running;
    if (starts && !start_collective(engine, call)) return false;
    bool moved = engine->running && weft_run_advance(&engine->run);
    if (engine->running && (!weft_run_is_done(&engine->run) || engine->mesh.suspicion.status != WEFT_OK))
        return moved || starts;
    engine->running = false;
    if (call->routing && !succeeds(engine, weft_routed_finish(&engine->run))) return false;
    weft_end_call(&engine->recorder, engine->entry);
    weft_queue_push(&engine->finished, weft_queue_take(&engine->collectives, NULL));
    return true;
}

static bool advance(struct weft_engine *engine) {
    bool moved = false;
    /* Acquire: pairs with whoever set the flag after queueing a letter. */
    if (atomic_load_explicit(&engine->has_news, memory_order_relaxed) &&
        atomic_exchange_explicit(&engine->has_news, false, memory_order_acquire))
        moved = weft_mesh_read_mail(&engine->mesh);
    if (engine->mesh.suspicion.status != WEFT_OK) return false;
    if (engine->collectives.first && advance_collective(engine)) {
        weft_vigil_end(&engine->of_collective, &engine->lookout);
        moved = true;
    } else if (engine->running && ++engine->idle_turns % TURNS_PER_GLANCE == 0) {
        weft_stall_glance(engine);
    }
    /* A peer's small sends, which come before its part in this collective, may be waiting for room. */
    if (engine->post.open > 0 || (!moved && engine->mesh.correspondents))
        moved |= weft_post_advance(&engine->post);
    if (engine->finished.first) {
        weft_mesh_wake_peers(&engine->mesh);
        return true;
    }
    return weft_mesh_progress(&engine->mesh) || moved;
}

static bool must_break(struct weft_engine *engine) {
    if (weft_fault_status(&engine->fault) == WEFT_OK) return false;
    /* The grace starts now, however long the call has waited already. */
    if (!engine->mourning) end_stall(engine);
    engine->mourning = true;
    const struct weft_wait *wait = &engine->stall.wait;
    bool may_finish = weft_fault_has_grace(&engine->fault) && engine->mesh.suspicion.status == WEFT_OK &&
                      (engine->running || engine->post.open > 0);
    return !may_finish || wait->now - wait->since >= grace_after_death;
}

/* On a GPU the wait is a kernel's, and the proxy shows it. The engine only shows that it polls. */
static void note_stall(struct weft_engine *engine) {
    struct weft_stall *stall = &engine->stall;
    stall->is_notable = true;
    stall->is_shown = !engine->mesh.options.cluster->on_gpus;
    if (stall->is_shown)
        weft_begin_wait(&engine->recorder, engine->running ? engine->entry : NULL, stall->began);
}

/* A crowded wait may be gone for a time slice at each spin, and so needs a clock of its own. */
static bool spin(struct weft_engine *engine) {
    struct weft_stall *stall = &engine->stall;
    bool reads_clock = stall->wait.crowded && !stall->is_notable;
    if (stall->began == 0) stall->began = reads_clock ? weft_now() : stall->wait.since;
    bool has_spun = weft_wait_spin(&stall->wait);
    if (stall->is_notable) {
        weft_add(&engine->recorder.ledger->head.looks, 1);
    } else if (stall->began != 0 && (engine->running || engine->post.open > 0) &&
               (reads_clock ? weft_now() : stall->wait.now) - stall->began >= WEFT_NOTABLE_WAIT) {
        note_stall(engine);
    }
    return has_spun;
}

static void idle(struct weft_engine *engine) {
    struct weft_stall *stall = &engine->stall;
    if (spin(engine)) return;
    if (!stall->announced) {
        weft_mesh_announce_sleep(&engine->mesh);
        stall->announced = true;
        return;
    }
    int64_t until = weft_stall_examine(engine);
    if (weft_fault_status(&engine->fault) != WEFT_OK)
        until = engine->mourning ? stall->wait.since + grace_after_death : 0;
    int64_t leaves = weft_deadline(stall->wait.since, engine->patience);
    weft_set(&engine->recorder.ledger->head.sleeps, true);
    weft_mesh_sleep(&engine->mesh, &stall->wait, until < leaves ? until : leaves);
    weft_set(&engine->recorder.ledger->head.sleeps, false);
    weft_mesh_cancel_sleep(&engine->mesh);
    stall->announced = false;
}

void weft_engine_turn(struct weft_engine *engine) {
    if (must_break(engine)) {
        engine->has_news = false;
        break_down(engine, false);
    } else if (advance(engine)) {
        if (engine->stall.wait.spins > 0) end_stall(engine);
    } else if (weft_engine_is_busy(engine)) {
        idle(engine);
    }
}
