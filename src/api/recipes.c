#include "api/recipes.h"

#include "base/log.h"
#include "plan/experts.h"
#include "plan/registry.h"

#include <stdlib.h>

/* Each root has programs of its own, so a large job could gather thousands. */
enum { MOST_PROGRAMS = 256 };

struct weft_bound_algorithm {
    struct weft_bound_algorithm *next;
    const struct weft_algorithm *algorithm;
    int root;
    struct weft_program program;
};

static void free_bound(struct weft_bound_algorithm *bound) {
    weft_schedule_free(&bound->program.schedule);
    weft_program_free(&bound->program);
    free(bound);
}

void weft_recipes_clear(struct weft_recipes *recipes) {
    for (struct weft_bound_algorithm *bound = recipes->programs, *next; bound; bound = next) {
        next = bound->next;
        free_bound(bound);
    }
    recipes->programs = NULL;
    recipes->nprograms = 0;
    memset(recipes->cache, 0, sizeof recipes->cache);
}

static weft_status_t find_program(struct weft_recipes *recipes, const struct weft_choice *choice, int root,
                                  const struct weft_program **program) {
    struct weft_bound_algorithm *bound = recipes->programs;
    for (; bound; bound = bound->next) {
        *program = &bound->program;
        if (bound->algorithm == choice->algorithm && bound->root == root &&
            bound->program.copies == choice->copies)
            return WEFT_OK;
    }
    if (recipes->nprograms == MOST_PROGRAMS) weft_recipes_clear(recipes);
    bound = calloc(1, sizeof *bound);
    if (!bound) return weft_fail_memory("a schedule");
    *bound = (struct weft_bound_algorithm){
        .next = recipes->programs, .algorithm = choice->algorithm, .root = root};

    struct weft_mesh *mesh = &recipes->engine->mesh;
    struct weft_schedule schedule;
    weft_status_t status =
        weft_schedule_build(choice->algorithm, mesh->options.cluster, mesh->options.rank, root, &schedule);
    if (status == WEFT_OK) status = weft_program_bind(&bound->program, schedule, choice->copies, mesh);
    if (status != WEFT_OK) {
        free_bound(bound);
        return status;
    }
    recipes->programs = bound;
    recipes->nprograms++;
    *program = &bound->program;
    return WEFT_OK;
}

static struct weft_question ask(const struct weft_shape *shape, const struct weft_mesh_options *options) {
    enum weft_collective collective = shape->collective;
    size_t width = weft_type_bytes(shape->type);
    /* Rows go between all ranks, in amounts that only the data tells. */
    if (weft_moves_rows(shape)) return (struct weft_question){WEFT_ALL_TO_ALL_V, 0, 1, 1, false};
    bool whole = shape->uneven || weft_collective_is_whole(collective);
    bool wide = options->settings->deterministic || options->settings->accumulate == WEFT_ACCUMULATE_WIDE;
    return (struct weft_question){
        collective, shape->count * width * (whole ? 1 : (size_t)options->cluster->nranks), width,
        weft_collective_reduces(collective) ? weft_partial_bytes(shape->type, shape->op, wide) : width,
        .switch_can_reduce = false};
}

static struct weft_choice choose(const struct weft_recipes *recipes, const struct weft_shape *shape,
                                 const struct weft_question *question) {
    const struct weft_mesh_options *options = &recipes->engine->mesh.options;
    struct weft_choice choice = weft_planner_choose(recipes->planner, question);
    if (weft_moves_rows(shape))
        choice.algorithm = weft_expert_algorithm(options->cluster, options->settings->deterministic,
                                                 shape->purpose == WEFT_TO_COMBINE);
    return choice;
}

__attribute__((noinline)) static weft_status_t make_recipe(struct weft_recipes *recipes,
                                                           const struct weft_collective_call *call,
                                                           struct weft_cached_recipe *entry) {
    const struct weft_mesh_options *options = &recipes->engine->mesh.options;
    const struct weft_shape *shape = &call->shape;
    struct weft_question question = ask(shape, options);
    struct weft_choice choice = choose(recipes, shape, &question);
    struct weft_recipe recipe = {
        .algorithm = options->cluster->nranks > 1 ? weft_algorithm_name(choice.algorithm) : "",
        .reduction = {shape->type, shape->op, options->cluster->nranks, question.partial_bytes},
        .bytes = question.bytes};
    recipe.kind = weft_recorder_kind(options->recorder, weft_shape_name(shape), recipe.algorithm);
    weft_status_t status = find_program(recipes, &choice, shape->root, &recipe.program);
    if (status != WEFT_OK) return status;
    /* A rank sends from the buffer in which it received only where all forms have one width. That halves the
     * memory that a call goes through, so partials are not called wide where there are none. */
    if (!weft_has_partials(&recipe.program->schedule))
        recipe.reduction.partial_bytes = question.element_bytes;
    weft_recipe_complete(&recipe, call, choice.message_bytes, recipes->engine->run.kernels, options->cluster);
    status = weft_run_reserve(&recipes->engine->run, &recipe, call);
    if (status != WEFT_OK) return status;
    *entry = (struct weft_cached_recipe){call->signature, recipe};
    weft_log(WEFT_LOG_TRACE,
             "rank %d: %s of %zu bytes runs as %s, in slices of %zu elements on %d lanes, by %s; predicted "
             "%.1f us",
             options->rank, weft_collective_name(question.collective), question.bytes, recipe.algorithm,
             recipe.cut.slice, recipe.program->nlanes, choice.reason, choice.predicted_us);
    return WEFT_OK;
}

weft_status_t weft_recipes_find(void *context, const struct weft_collective_call *call,
                                const struct weft_recipe **recipe) {
    struct weft_recipes *recipes = context;
    struct weft_cached_recipe *entry = &recipes->cache[call->signature % WEFT_CACHED_RECIPES];
    *recipe = &entry->recipe;
    return entry->signature == call->signature && entry->recipe.program ? WEFT_OK
                                                                        : make_recipe(recipes, call, entry);
}

/* ---- For the CUDA executor, which keeps its own ---- */

static struct weft_gpu_plan choose_for_gpu(void *context, const struct weft_shape *shape, bool has_switch) {
    const struct weft_recipes *recipes = context;
    struct weft_question question = ask(shape, &recipes->engine->mesh.options);
    question.switch_can_reduce =
        has_switch && weft_switch_can_reduce(shape->type, shape->op, question.partial_bytes);
    const struct weft_algorithm *algorithm = choose(recipes, shape, &question).algorithm;
    const char *name = weft_algorithm_name(algorithm);
    return (struct weft_gpu_plan){algorithm,
                                  name,
                                  question.bytes,
                                  question.partial_bytes,
                                  algorithm->in_switch,
                                  strcmp(name, "one_shot") == 0,
                                  weft_moves_rows(shape) && algorithm->needs == WEFT_NEEDS_NOTHING};
}

static weft_status_t build_for_gpu(void *context, const void *algorithm, int root,
                                   struct weft_schedule *schedule) {
    const struct weft_mesh_options *options = &((struct weft_recipes *)context)->engine->mesh.options;
    return weft_schedule_build(algorithm, options->cluster, options->rank, root, schedule);
}

struct weft_gpu_planning weft_recipes_for_gpu(struct weft_recipes *recipes) {
    return (struct weft_gpu_planning){recipes, choose_for_gpu, build_for_gpu, weft_schedule_free};
}
