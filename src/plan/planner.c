#include "base/log.h"
#include "plan/model/cost.h"
#include "plan/rules.h"
#include "plan/tuning.h"

#include <stdlib.h>

struct weft_planner {
    struct weft_rules rules;
    struct weft_tuning tuning;
    struct weft_choice wanted; /* only its grain and copies */
    bool deterministic;
    struct weft_survey survey;
};

weft_status_t weft_planner_create(const struct weft_settings *settings, struct weft_planner **planner) {
    struct weft_planner *made = calloc(1, sizeof *made);
    if (!made) return weft_fail_memory("the planner");
    made->wanted = (struct weft_choice){.message_bytes = settings->slice_bytes, .copies = settings->lanes};
    made->deterministic = settings->deterministic;
    weft_status_t status = weft_rules_parse(settings, &made->rules);
    if (status == WEFT_OK) *planner = made;
    if (status != WEFT_OK) weft_planner_destroy(made);
    return status;
}

void weft_planner_destroy(struct weft_planner *planner) {
    if (planner) weft_tuning_free(&planner->tuning);
    free(planner);
}

weft_status_t weft_planner_check_settings(const struct weft_settings *settings) {
    struct weft_planner *planner = NULL;
    weft_status_t status = weft_planner_create(settings, &planner);
    if (status == WEFT_OK) status = weft_planner_load_tuning(planner, settings, NULL);
    weft_planner_destroy(planner);
    return status;
}

weft_status_t weft_planner_load_tuning(struct weft_planner *planner, const struct weft_settings *settings,
                                       const struct weft_planner *parent) {
    weft_status_t status = WEFT_OK;
    for (int i = 0; parent && i < parent->tuning.count && status == WEFT_OK; i++)
        status = weft_tuning_add(&planner->tuning, parent->tuning.entries[i]);
    if (!parent && *settings->tuning_file) status = weft_tuning_read(settings->tuning_file, &planner->tuning);
    return status == WEFT_OK ? WEFT_OK : weft_fail(status, "WEFT_TUNING_FILE: %s", weft_error_text());
}

weft_status_t weft_planner_survey(struct weft_planner *planner, const struct weft_cluster *cluster) {
    if (planner->tuning.count > 0 && weft_tuning_hash(&planner->tuning, weft_job_of(cluster)) == 0)
        weft_log(WEFT_LOG_INFO, "WEFT_TUNING_FILE has nothing for %d ranks on %d nodes", cluster->nranks,
                 cluster->nnodes);
    return weft_survey_cluster(cluster, &planner->survey);
}

uint64_t weft_planner_tuning_hash(const struct weft_planner *planner) {
    return weft_tuning_hash(&planner->tuning, weft_job_of(planner->survey.cluster));
}

static bool can_run(const struct weft_planner *planner, const struct weft_question *question,
                    const struct weft_algorithm *algorithm) {
    const struct weft_cluster *cluster = planner->survey.cluster;
    if (algorithm->collective != question->collective || !weft_algorithm_fits(algorithm, cluster) ||
        (algorithm->in_switch && !question->switch_can_reduce))
        return false;
    return !planner->deterministic || !weft_collective_reduces(algorithm->collective) ||
           weft_algorithm_is_ordered(algorithm, cluster);
}

static struct weft_choice price(const struct weft_planner *planner, const struct weft_question *question,
                                const struct weft_algorithm *algorithm, const char *reason) {
    struct weft_choice choice = planner->wanted;
    choice.algorithm = algorithm;
    choice = weft_price(&planner->survey, question, choice);
    choice.reason = reason;
    return choice;
}

int weft_planner_candidates(const struct weft_planner *planner, const struct weft_question *question,
                            struct weft_choice *candidates) {
    int count = 0;
    for (int i = 0; weft_algorithms[i]; i++)
        if (can_run(planner, question, weft_algorithms[i]))
            candidates[count++] = price(planner, question, weft_algorithms[i], NULL);
    return count;
}

/* Each of these gives a choice without an algorithm if it has no answer. */

static struct weft_choice cheapest(const struct weft_planner *planner, const struct weft_question *question,
                                   uint64_t excluded) {
    struct weft_choice best = {0};
    const char *reason = "cost";
    for (int i = 0; weft_algorithms[i]; i++) {
        if (!can_run(planner, question, weft_algorithms[i])) continue;
        if (excluded >> i & 1) {
            reason = "NCCL_ALGO";
            continue;
        }
        struct weft_choice choice = price(planner, question, weft_algorithms[i], NULL);
        if (!best.algorithm || choice.predicted_us < best.predicted_us) best = choice;
    }
    best.reason = reason;
    return best;
}

static struct weft_choice forced(const struct weft_planner *planner, const struct weft_question *question) {
    const struct weft_rules *rules = &planner->rules;
    const struct weft_cluster *cluster = planner->survey.cluster;
    for (const struct weft_rule *rule = rules->rules; rule < rules->rules + rules->count; rule++) {
        if (!(rule->collectives >> question->collective & 1) || question->bytes < rule->least ||
            question->bytes > rule->most)
            continue;
        if (!rule->name) break;
        const struct weft_algorithm *algorithm = weft_find_algorithm(question->collective, rule->name);
        if (algorithm && can_run(planner, question, algorithm))
            return price(planner, question, algorithm, "WEFT_ALGO");
        if (algorithm)
            weft_warn_once(
                "WEFT_ALGO asks for %s:%s, which cannot run on %d ranks on %d node%s%s; choosing another",
                weft_collective_name(question->collective), rule->name, cluster->nranks, cluster->nnodes,
                cluster->nnodes == 1 ? "" : "s", planner->deterministic ? " in deterministic mode" : "");
    }
    return (struct weft_choice){0};
}

static struct weft_choice tuned(const struct weft_planner *planner, const struct weft_question *question) {
    const struct weft_algorithm *algorithm = weft_tuning_find(
        &planner->tuning, weft_job_of(planner->survey.cluster), question->collective, question->bytes);
    for (int i = 0; algorithm && weft_algorithms[i]; i++)
        if (weft_algorithms[i] == algorithm && !(planner->rules.excluded >> i & 1) &&
            can_run(planner, question, algorithm))
            return price(planner, question, algorithm, "WEFT_TUNING_FILE");
    return (struct weft_choice){0};
}

struct weft_choice weft_planner_choose(const struct weft_planner *planner,
                                       const struct weft_question *question) {
    struct weft_choice choice = forced(planner, question);
    if (!choice.algorithm) choice = tuned(planner, question);
    if (!choice.algorithm) choice = cheapest(planner, question, planner->rules.excluded);
    return choice.algorithm ? choice : cheapest(planner, question, 0);
}

const char *weft_algorithm_name(const struct weft_algorithm *algorithm) {
    return algorithm->name;
}
