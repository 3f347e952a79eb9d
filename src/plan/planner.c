#include "base/log.h"
#include "plan/model/trials.h"
#include "plan/rules.h"
#include "plan/tuning.h"

#include <stdlib.h>

struct weft_planner {
    struct weft_rules rules;
    struct weft_tuning tuning;
    struct weft_choice wanted; /* only its grain and copies */
    bool deterministic;
    struct weft_survey survey;
    struct weft_trials trials;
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
    if (!planner) return;
    weft_tuning_free(&planner->tuning);
    weft_trials_free(&planner->trials);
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

uint64_t weft_planner_tuning_hash(const struct weft_planner *planner) {
    return weft_tuning_hash(&planner->tuning, weft_job_of(planner->survey.cluster));
}

static bool suits(const struct weft_planner *planner, const struct weft_question *question,
                  const struct weft_algorithm *algorithm) {
    return algorithm->collective == question->collective &&
           weft_algorithm_fits(algorithm, planner->survey.cluster) &&
           (!algorithm->in_switch || question->switch_can_reduce);
}

static bool breaks_order(const struct weft_planner *planner, const struct weft_algorithm *algorithm) {
    return planner->deterministic && weft_collective_reduces(algorithm->collective) &&
           !weft_algorithm_is_ordered(algorithm, planner->survey.cluster);
}

static void build_nothing(struct weft_builder *builder) {
    builder->failed = true;
}

/* A rank that guessed might choose otherwise than its peers, so its call must fail instead. */
static const struct weft_algorithm out_of_memory = {"none", .build = build_nothing};

int weft_planner_candidates(struct weft_planner *planner, const struct weft_question *question,
                            struct weft_choice *candidates) {
    int count = 0;
    for (int i = 0; weft_algorithms[i]; i++) {
        if (!suits(planner, question, weft_algorithms[i]) || breaks_order(planner, weft_algorithms[i]))
            continue;
        candidates[count] = planner->wanted;
        candidates[count++].algorithm = weft_algorithms[i];
    }
    if (weft_price_candidates(&planner->trials, &planner->survey, question, candidates, count) == WEFT_OK)
        return count;
    *candidates = (struct weft_choice){&out_of_memory, WEFT_SLOT_BYTES, 1, .bottleneck = "none"};
    return 1;
}

static bool is_excluded(const struct weft_planner *planner, const struct weft_algorithm *algorithm) {
    for (int i = 0; planner->rules.excluded && weft_algorithms[i]; i++)
        if (weft_algorithms[i] == algorithm) return planner->rules.excluded >> i & 1;
    return false;
}

/* NCCL_ALGO is passed over if it leaves nothing. */
static struct weft_choice cheapest(const struct weft_planner *planner, const struct weft_choice *candidates,
                                   int count) {
    const struct weft_choice *best = candidates, *best_allowed = NULL;
    bool narrowed = false;
    for (const struct weft_choice *choice = candidates; choice < candidates + count; choice++) {
        if (choice->predicted_us < best->predicted_us) best = choice;
        if (is_excluded(planner, choice->algorithm))
            narrowed = true;
        else if (!best_allowed || choice->predicted_us < best_allowed->predicted_us)
            best_allowed = choice;
    }
    struct weft_choice choice = best_allowed ? *best_allowed : *best;
    choice.reason = narrowed && best_allowed ? "NCCL_ALGO" : "cost";
    return choice;
}

/* These two give NULL if they have no answer. */

static const struct weft_algorithm *forced(const struct weft_planner *planner,
                                           const struct weft_question *question) {
    const struct weft_rules *rules = &planner->rules;
    const struct weft_cluster *cluster = planner->survey.cluster;
    for (const struct weft_rule *rule = rules->rules; rule < rules->rules + rules->count; rule++) {
        if (!(rule->collectives >> question->collective & 1) || question->bytes < rule->least ||
            question->bytes > rule->most)
            continue;
        if (!rule->name) break;
        const struct weft_algorithm *algorithm = weft_find_algorithm(question->collective, rule->name);
        if (algorithm && suits(planner, question, algorithm)) return algorithm;
        if (algorithm)
            weft_warn_once(
                "WEFT_ALGO asks for %s:%s, which cannot run on %d ranks on %d node%s; choosing another",
                weft_collective_name(question->collective), rule->name, cluster->nranks, cluster->nnodes,
                cluster->nnodes == 1 ? "" : "s");
    }
    return NULL;
}

static const struct weft_algorithm *tuned(const struct weft_planner *planner,
                                          const struct weft_question *question) {
    const struct weft_algorithm *algorithm = weft_tuning_find(
        &planner->tuning, weft_job_of(planner->survey.cluster), question->collective, question->bytes);
    return algorithm && !is_excluded(planner, algorithm) ? algorithm : NULL;
}

static weft_status_t check_order_at(const struct weft_planner *planner, enum weft_collective collective,
                                    size_t bytes) {
    const struct weft_algorithm *algorithm =
        forced(planner, &(struct weft_question){collective, bytes, .switch_can_reduce = true});
    if (!algorithm || !breaks_order(planner, algorithm)) return WEFT_OK;
    const struct weft_cluster *cluster = planner->survey.cluster;
    const char *name = weft_collective_name(collective);
    return weft_fail(
        WEFT_INVALID_ARGUMENT,
        "WEFT_ALGO asks for %s:%s, which cannot keep deterministic mode's order on %d ranks on %d node%s; "
        "drop that rule, or put %s:auto before it",
        name, algorithm->name, cluster->nranks, cluster->nnodes, cluster->nnodes == 1 ? "" : "s", name);
}

/* Which rule applies changes only where one begins or ends. */
static weft_status_t check_order_of_rules(const struct weft_planner *planner) {
    const struct weft_rules *rules = &planner->rules;
    weft_status_t status = WEFT_OK;
    for (int collective = 0; collective < WEFT_COLLECTIVES; collective++)
        for (int i = 0; i < 2 * rules->count && weft_collective_reduces(collective) && status == WEFT_OK; i++)
            status = check_order_at(planner, collective,
                                    i % 2 ? rules->rules[i / 2].most + 1 : rules->rules[i / 2].least);
    return status;
}

weft_status_t weft_planner_survey(struct weft_planner *planner, const struct weft_cluster *cluster) {
    weft_status_t status = weft_survey_cluster(cluster, &planner->survey);
    return status == WEFT_OK && planner->deterministic ? check_order_of_rules(planner) : status;
}

struct weft_choice weft_planner_choose(struct weft_planner *planner, const struct weft_question *question) {
    struct weft_choice candidates[WEFT_MOST_ALGORITHMS];
    int count = weft_planner_candidates(planner, question, candidates);
    const struct weft_algorithm *ruled = forced(planner, question),
                                *asked = ruled ? ruled : tuned(planner, question);
    for (struct weft_choice *choice = candidates; choice < candidates + count; choice++) {
        choice->reason = ruled ? "WEFT_ALGO" : "WEFT_TUNING_FILE";
        if (choice->algorithm == asked) return *choice;
    }
    return cheapest(planner, candidates, count);
}

const char *weft_algorithm_name(const struct weft_algorithm *algorithm) {
    return algorithm->name;
}
