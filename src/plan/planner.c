#include "base/log.h"
#include "plan/cost.h"
#include "plan/rules.h"

#include <stdlib.h>
#include <string.h>

struct weft_planner {
    const struct weft_cluster *cluster;
    struct weft_rules rules;
    size_t slice_bytes;
    int lanes;
    bool deterministic;
};

weft_status_t weft_planner_create(const struct weft_cluster *cluster, const struct weft_settings *settings,
                                  struct weft_planner **planner) {
    struct weft_planner made = {.cluster = cluster,
                                .slice_bytes = settings->slice_bytes,
                                .lanes = settings->lanes,
                                .deterministic = settings->deterministic};
    weft_status_t status = weft_rules_parse(settings, &made.rules);
    if (status != WEFT_OK) return status;
    *planner = malloc(sizeof made);
    if (!*planner) return weft_fail_memory("the planner");
    **planner = made;
    return WEFT_OK;
}

void weft_planner_destroy(struct weft_planner *planner) {
    free(planner);
}

weft_status_t weft_planner_check_settings(const struct weft_settings *settings) {
    struct weft_rules rules;
    return weft_rules_parse(settings, &rules);
}

static bool can_run(const struct weft_planner *planner, const struct weft_algorithm *algorithm) {
    int nranks = planner->cluster->nranks;
    if (algorithm->most_ranks && nranks > algorithm->most_ranks) return false;
    if (!planner->deterministic || !weft_collective_reduces(algorithm->collective)) return true;
    return algorithm->ordered && algorithm->ordered(nranks);
}

/* The cheapest with this name, or with any if it is NULL. The choice's algorithm is NULL if there is none. */
static struct weft_choice cheapest(const struct weft_planner *planner, const struct weft_question *question,
                                   const char *name, uint64_t excluded) {
    struct weft_choice best = {0};
    for (int i = 0; weft_algorithms[i]; i++) {
        const struct weft_algorithm *algorithm = weft_algorithms[i];
        if (algorithm->collective != question->collective || (excluded >> i & 1)) continue;
        if (name && strcmp(name, algorithm->name) != 0) continue;
        if (!can_run(planner, algorithm)) {
            if (name)
                weft_warn_once("WEFT_ALGO asks for %s:%s, which cannot run on %d ranks%s; choosing another",
                               weft_collective_name(algorithm->collective), name, planner->cluster->nranks,
                               planner->deterministic ? " in deterministic mode" : "");
            continue;
        }
        struct weft_choice choice = weft_price(algorithm, planner->cluster, question);
        if (!best.algorithm || choice.predicted_us < best.predicted_us) best = choice;
    }
    return best;
}

struct weft_choice weft_planner_choose(const struct weft_planner *planner,
                                       const struct weft_question *question) {
    const struct weft_rules *rules = &planner->rules;
    struct weft_choice choice = {0};
    for (const struct weft_rule *rule = rules->rules; rule < rules->rules + rules->count && !choice.algorithm;
         rule++)
        if ((rule->collectives >> question->collective & 1) && question->bytes >= rule->least &&
            question->bytes <= rule->most)
            choice = cheapest(planner, question, rule->name, 0);
    if (!choice.algorithm) choice = cheapest(planner, question, NULL, rules->excluded);
    if (!choice.algorithm) choice = cheapest(planner, question, NULL, 0);
    if (planner->slice_bytes) choice.message_bytes = planner->slice_bytes;
    if (planner->lanes) choice.copies = planner->lanes;
    return choice;
}

const char *weft_algorithm_name(const struct weft_algorithm *algorithm) {
    return algorithm->name;
}
