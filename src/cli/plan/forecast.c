#include "cli/plan/forecast.h"

#include "base/text.h"
#include "cli/text.h"
#include "plan/model/bound.h"

static struct weft_question question_of(const struct weft_forecast *forecast, size_t bytes) {
    struct weft_question question = forecast->question;
    question.bytes = bytes;
    return question;
}

/* Equals keep the registry's order, as in the choice. */
static void sort_by_time(struct weft_choice *choices, int count) {
    for (int i = 1; i < count; i++) {
        struct weft_choice choice = choices[i];
        int place = i;
        for (; place > 0 && choices[place - 1].predicted_us > choice.predicted_us; place--)
            choices[place] = choices[place - 1];
        choices[place] = choice;
    }
}

weft_status_t weft_forecast_size(struct weft_forecast *forecast, size_t bytes) {
    struct weft_question question = question_of(forecast, bytes);
    struct weft_plan_verdict *verdict = &forecast->verdicts[forecast->nverdicts++];
    *verdict = (struct weft_plan_verdict){bytes, weft_wire_bound(forecast->cluster, &question),
                                          .choice = weft_planner_choose(forecast->planner, &question)};
    verdict->ncandidates = weft_planner_candidates(forecast->planner, &question, verdict->candidates);
    sort_by_time(verdict->candidates, verdict->ncandidates);
    weft_status_t status = WEFT_OK;
    for (int i = 0; i < verdict->ncandidates && forecast->simulates && status == WEFT_OK; i++) {
        status =
            weft_simulate(forecast->cluster, &question, &verdict->candidates[i], &verdict->simulations[i]);
        if (status == WEFT_INVALID_ARGUMENT) status = WEFT_OK; /* it is too large, and is shown so */
    }
    return status;
}

static size_t bisect(const struct weft_forecast *forecast, const struct weft_plan_verdict *before,
                     size_t high) {
    for (size_t low = before->bytes; high - low > 1;) {
        struct weft_question middle = question_of(forecast, low + (high - low) / 2);
        bool same = weft_planner_choose(forecast->planner, &middle).algorithm == before->choice.algorithm;
        *(same ? &low : &high) = middle.bytes;
    }
    return high;
}

weft_status_t weft_forecast_sweep(struct weft_forecast *forecast) {
    for (int i = 0; i < WEFT_SWEEP_SIZES; i++) {
        weft_status_t status = weft_forecast_size(forecast, (size_t)8 << i);
        if (status != WEFT_OK) return status;
        const struct weft_plan_verdict *now = &forecast->verdicts[i];
        if (i == 0 || now[-1].choice.algorithm == now->choice.algorithm) continue;
        forecast->crossovers[forecast->ncrossovers++] =
            (struct weft_crossover){bisect(forecast, &now[-1], now->bytes), now[-1].choice.algorithm->name,
                                    now->choice.algorithm->name};
    }
    return WEFT_OK;
}

int weft_verdict_find(const struct weft_plan_verdict *verdict, const struct weft_algorithm *algorithm) {
    int place = verdict->ncandidates - 1;
    while (place >= 0 && verdict->candidates[place].algorithm != algorithm) place--;
    return place;
}

struct weft_phrase weft_forecast_title(const struct weft_forecast *forecast) {
    const struct weft_cluster *cluster = forecast->cluster;
    struct weft_phrase title;
    char name[sizeof forecast->machine->name];
    weft_text_escape(weft_text_trim(forecast->machine->name), name, sizeof name);
    snprintf(title.text, sizeof title.text, "%s on %d node%s of %s (%d %s%s)",
             weft_collective_name(forecast->question.collective), cluster->nnodes,
             weft_plural(cluster->nnodes), name, cluster->nranks, cluster->on_gpus ? "GPU" : "host rank",
             weft_plural(cluster->nranks));
    return title;
}

static struct weft_phrase in_units(double value, double step, const char *const *units) {
    for (; value >= step && units[1]; units++) value /= step;
    struct weft_phrase phrase;
    snprintf(phrase.text, sizeof phrase.text, value >= 999.5 ? "%.0f %s" : "%.3g %s", value, *units);
    return phrase;
}

struct weft_phrase weft_size_phrase(size_t bytes) {
    return in_units((double)bytes, 1024, (const char *const[]){"B", "KiB", "MiB", "GiB", "TiB", NULL});
}

struct weft_phrase weft_time_phrase(double microseconds) {
    return in_units(microseconds, 1000, (const char *const[]){"us", "ms", "s", NULL});
}
