#include "plan/model/trials.h"

#include "plan/model/cost.h"
#include "plan/registry.h"
#include "plan/simulator/simulator.h"

#include <float.h>
#include <stdlib.h>

/* For all trials of one class of sizes, in simulated messages: a few milliseconds. A large domain gets enough
 * for one trial in which all of its pairs talk. */
static const double allowance = 24e3, allowance_per_pair = 12;

/* Beyond this, the allowance would pay for few trials. */
enum { MOST_RANKS = 256 };

/* An algorithm cannot win if its price, or its busiest link's, is so many times the time to beat. */
static const double hopeless_price = 1.8, hopeless_load = 1.6;

/* What slows the favourite beyond its price is taken to slow by this part those that get no trial. */
static const double common_slip = 0.5;

/* A short run is too rough to overturn the order of prices by less, and the choice would waver. */
static const double clear_gain = 0.98, photo_finish = 1.002;

/* Sizes are of one class if they round up to the same so many binary digits. */
enum { CLASS_DIGITS = 5 };

struct weft_trial_outcome {
    size_t message_bytes;
    int copies;
    double correction; /* the simulated time over the price */
};

/* ---- Trials ---- */

struct field {
    const struct weft_cluster *cluster;
    const struct weft_question *question;
    int count;
    double to_beat; /* the least corrected price so far */
    struct weft_choice choices[WEFT_MOST_ALGORITHMS];
    bool seen[WEFT_MOST_ALGORITHMS];
};

static bool might_win(const struct field *field, const struct weft_choice *choice) {
    return choice->predicted_us / hopeless_price <= field->to_beat &&
           (weft_start_time(field->cluster) + choice->bottleneck_us) / hopeless_load <= field->to_beat;
}

/* The cheapest that has not been seen and might win, or -1. */
static int next_entrant(struct field *field) {
    int next = -1;
    for (int i = 0; i < field->count; i++)
        if (!field->seen[i] && might_win(field, &field->choices[i]) &&
            (next < 0 || field->choices[i].predicted_us < field->choices[next].predicted_us))
            next = i;
    if (next >= 0) field->seen[next] = true;
    return next;
}

/* One that gains too little is put just behind the leader. */
static double judge(double time, double to_beat) {
    return time < clear_gain * to_beat || time > photo_finish * to_beat ? time : photo_finish * to_beat;
}

static weft_status_t hold_trials(struct field *field, struct weft_trial_outcome *findings) {
    double largest = field->cluster->layout.largest, for_pairs = allowance_per_pair * largest * largest;
    struct weft_effort effort = {.left = for_pairs > allowance ? for_pairs : allowance};
    double untried = 1, last_price = 0, last_time = 0;
    for (int i, held = 0; (i = next_entrant(field)) >= 0; held++) {
        const struct weft_choice *choice = &field->choices[i];
        double price = choice->predicted_us, time = 0;
        effort.ample = effort.left / 4;
        weft_status_t status = weft_simulate_briefly(field->cluster, field->question, choice, &effort, &time);
        if (status != WEFT_OK) return status;
        if (held == 0 && time > price) untried += common_slip * (time / price - 1);
        /* On few domains, many algorithms come to the same schedule, and so to the same price. */
        if (time == 0 && price == last_price) time = last_time;
        last_price = price, last_time = time;
        time = time > 0 ? judge(time, field->to_beat) : untried * price;
        if (time < field->to_beat) field->to_beat = time;
        findings[i].correction = time / price;
    }
    return WEFT_OK;
}

static weft_status_t investigate(const struct weft_survey *survey, const struct weft_question *question,
                                 const struct weft_choice *wanted, int count,
                                 struct weft_trial_outcome *findings) {
    struct field field = {survey->cluster, question, count, .to_beat = DBL_MAX};
    for (int i = 0; i < count; i++) {
        field.choices[i] = weft_price(survey, question, wanted[i]);
        findings[i] = (struct weft_trial_outcome){field.choices[i].message_bytes, field.choices[i].copies, 1};
    }
    return hold_trials(&field, findings);
}

/* ---- Classes of sizes ---- */

static size_t largest_in_class(size_t bytes) {
    size_t unit = 1;
    while (bytes / unit >> CLASS_DIGITS) unit *= 2;
    return (bytes + unit - 1) / unit * unit;
}

static uint64_t key_of(const struct weft_question *question) {
    uint64_t digits = question->bytes, zeros = 0;
    for (; digits >> CLASS_DIGITS; digits /= 2) zeros++;
    return digits | zeros << 8 | (uint64_t)question->collective << 16 |
           (uint64_t)question->switch_can_reduce << 24 |
           (uint64_t)(question->partial_bytes / question->element_bytes) << 32;
}

/* NULL if memory ran out. */
static struct weft_trial_outcome **place_for(struct weft_trials *trials,
                                             const struct weft_question *question) {
    if (trials->classes.count == trials->capacity) {
        int capacity = 2 * trials->capacity + 16;
        struct weft_trial_outcome **more = realloc(trials->findings, (size_t)capacity * sizeof(void *));
        if (!more) return NULL;
        trials->findings = more;
        while (trials->capacity < capacity) more[trials->capacity++] = NULL;
    }
    int number = weft_index_number(&trials->classes, key_of(question));
    return number < 0 ? NULL : &trials->findings[number];
}

/* NULL if memory ran out. */
static const struct weft_trial_outcome *findings_for(struct weft_trials *trials,
                                                     const struct weft_survey *survey,
                                                     struct weft_question question,
                                                     const struct weft_choice *wanted, int count) {
    question.bytes = largest_in_class(question.bytes);
    struct weft_trial_outcome **place = place_for(trials, &question);
    if (!place || *place) return place ? *place : NULL;
    struct weft_trial_outcome *findings = calloc((size_t)count, sizeof *findings);
    if (findings && investigate(survey, &question, wanted, count, findings) == WEFT_OK)
        return *place = findings;
    free(findings);
    return NULL;
}

/* The simulator knows nothing of a host's crowded CPUs or its TCP, and uneven all-to-all has no size. */
static bool deserves_trials(const struct weft_cluster *cluster, const struct weft_question *question,
                            int count) {
    return cluster->on_gpus && cluster->nranks > 1 && cluster->nranks <= MOST_RANKS && count > 1 &&
           question->bytes > 0 && question->bytes < SIZE_MAX / 2;
}

weft_status_t weft_price_candidates(struct weft_trials *trials, const struct weft_survey *survey,
                                    const struct weft_question *question, struct weft_choice *choices,
                                    int count) {
    if (!deserves_trials(survey->cluster, question, count)) {
        for (int i = 0; i < count; i++) choices[i] = weft_price(survey, question, choices[i]);
        return WEFT_OK;
    }
    const struct weft_trial_outcome *findings = findings_for(trials, survey, *question, choices, count);
    if (!findings) return weft_fail_memory("the choice of an algorithm");
    for (int i = 0; i < count; i++) {
        choices[i].message_bytes = findings[i].message_bytes;
        choices[i].copies = findings[i].copies;
        choices[i] = weft_price(survey, question, choices[i]);
        choices[i].predicted_us *= findings[i].correction;
    }
    return WEFT_OK;
}

void weft_trials_free(struct weft_trials *trials) {
    for (int i = 0; i < trials->classes.count; i++) free(trials->findings[i]);
    free(trials->findings);
    weft_index_free(&trials->classes);
    *trials = (struct weft_trials){0};
}
