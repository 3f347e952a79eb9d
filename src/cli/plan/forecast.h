/* What `weft plan` works out, and the ways to show it. */
#ifndef WEFT_CLI_PLAN_FORECAST_H
#define WEFT_CLI_PLAN_FORECAST_H

#include "plan/plan.h"
#include "plan/registry.h"
#include "plan/simulator/simulator.h"

#include <stdio.h>

/* The planner's view of one size. */
struct weft_plan_verdict {
    size_t bytes;
    double wire_bound_us;
    struct weft_choice choice;
    int ncandidates;
    struct weft_choice candidates[WEFT_MOST_ALGORITHMS];      /* the fastest first */
    struct weft_simulation simulations[WEFT_MOST_ALGORITHMS]; /* without a bottleneck where there is none */
};

/* The least size at which the choice is no longer what it was. */
struct weft_crossover {
    size_t bytes;
    const char *from, *to;
};

enum { WEFT_SWEEP_SIZES = 32 }; /* from 8 bytes to 16 GiB */

struct weft_forecast {
    const struct weft_machine *machine;
    const struct weft_cluster *cluster;
    struct weft_planner *planner;
    struct weft_question question;
    bool simulates;

    int nverdicts, ncrossovers; /* one verdict, or a sweep */
    struct weft_plan_verdict verdicts[WEFT_SWEEP_SIZES];
    struct weft_crossover crossovers[WEFT_SWEEP_SIZES];
};

weft_status_t weft_forecast_size(struct weft_forecast *forecast, size_t bytes);
weft_status_t weft_forecast_sweep(struct weft_forecast *forecast);

/* A candidate's place in a verdict, or -1. */
int weft_verdict_find(const struct weft_plan_verdict *verdict, const struct weft_algorithm *algorithm);

struct weft_phrase {
    char text[160];
};

/* "all_reduce on 16 nodes of p5 (128 GPUs)" */
struct weft_phrase weft_forecast_title(const struct weft_forecast *forecast);

/* To three digits: "1.5 MiB", "20.3 ms". */
struct weft_phrase weft_size_phrase(size_t bytes);
struct weft_phrase weft_time_phrase(double microseconds);

void weft_forecast_print(const struct weft_forecast *forecast);
void weft_forecast_print_json(const struct weft_forecast *forecast);
void weft_forecast_draw(const struct weft_forecast *forecast, FILE *out); /* a sweep, as SVG */

#endif
