/* From a call to the way to run it: the planner's choice, bound to channels, and cached by shape. */
#ifndef WEFT_API_RECIPES_H
#define WEFT_API_RECIPES_H

#include "executor/cuda/gpu.h"
#include "plan/plan.h"

enum { WEFT_CACHED_RECIPES = 128 };

/* It starts zeroed but for the first two. */
struct weft_recipes {
    struct weft_engine *engine;
    struct weft_planner *planner;
    struct weft_bound_algorithm *programs;
    int nprograms;
    struct weft_cached_recipe {
        uint64_t signature;
        struct weft_recipe recipe; /* without a program if the entry is empty */
    } cache[WEFT_CACHED_RECIPES];
};

weft_find_recipe_fn weft_recipes_find;
struct weft_gpu_planning weft_recipes_for_gpu(struct weft_recipes *recipes);
void weft_recipes_clear(struct weft_recipes *recipes);

#endif
