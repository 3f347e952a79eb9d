/* A forecast as tables. */
#include "base/text.h"
#include "cli/plan/forecast.h"

static double percent_busy(const struct weft_choice *choice) {
    return choice->predicted_us > 0 ? 100 * choice->bottleneck_us / choice->predicted_us : 0;
}

static void print_simulation(const struct weft_forecast *forecast, const struct weft_simulation *simulation) {
    if (forecast->simulates)
        printf(" %10s", simulation->bottleneck ? weft_time_phrase(simulation->time_us).text : "too large");
}

static void print_cut(const struct weft_choice *choice) {
    printf(" %6d %9s %5d  %s, %.0f%% busy\n", choice->rounds, weft_size_phrase(choice->message_bytes).text,
           choice->copies, choice->bottleneck, percent_busy(choice));
}

static void print_candidates(const struct weft_forecast *forecast, const struct weft_plan_verdict *verdict) {
    const struct weft_choice *choice = &verdict->choice;
    printf("%s, %s\n\n  %-16s %10s%s %6s %9s %5s  %s\n", weft_forecast_title(forecast).text,
           weft_size_phrase(verdict->bytes).text, "algorithm", "predicted",
           forecast->simulates ? "  simulated" : "", "rounds", "slice", "lanes", "bottleneck");
    for (int i = 0; i < verdict->ncandidates; i++) {
        const struct weft_choice *candidate = &verdict->candidates[i];
        printf("%c %-16s %10s", candidate->algorithm == choice->algorithm ? '*' : ' ',
               candidate->algorithm->name, weft_time_phrase(candidate->predicted_us).text);
        print_simulation(forecast, &verdict->simulations[i]);
        print_cut(candidate);
    }
    printf("\nThe choice is %s, by %s: a predicted %s", choice->algorithm->name, choice->reason,
           weft_time_phrase(choice->predicted_us).text);
    if (percent_busy(choice) < 50 && choice->predicted_us > 0) printf(", mostly latency");
    printf(". The wires alone need %s.\n", weft_time_phrase(verdict->wire_bound_us).text);
}

static void print_sweep(const struct weft_forecast *forecast) {
    printf("%s\n\n%9s  %-16s %10s%s %8s %6s %9s %5s  %s\n", weft_forecast_title(forecast).text, "size",
           "choice", "predicted", forecast->simulates ? "  simulated" : "", "GB/s", "rounds", "slice",
           "lanes", "bottleneck");
    for (const struct weft_plan_verdict *verdict = forecast->verdicts;
         verdict < forecast->verdicts + forecast->nverdicts; verdict++) {
        const struct weft_choice *choice = &verdict->choice;
        printf("%9s  %-16s %10s", weft_size_phrase(verdict->bytes).text, choice->algorithm->name,
               weft_time_phrase(choice->predicted_us).text);
        print_simulation(forecast, &verdict->simulations[weft_verdict_find(verdict, choice->algorithm)]);
        printf(" %8.2f", choice->predicted_us > 0 ? (double)verdict->bytes / choice->predicted_us / 1e3 : 0);
        print_cut(choice);
    }
    puts(forecast->ncrossovers > 0 ? "\nCrossovers" : "\nThere is no crossover.");
    for (const struct weft_crossover *crossover = forecast->crossovers;
         crossover < forecast->crossovers + forecast->ncrossovers; crossover++)
        printf("%9s  %s gives way to %s\n", weft_size_phrase(crossover->bytes).text, crossover->from,
               crossover->to);
}

void weft_forecast_print(const struct weft_forecast *forecast) {
    if (forecast->nverdicts == 1)
        print_candidates(forecast, forecast->verdicts);
    else
        print_sweep(forecast);
    for (int i = 0; i < forecast->machine->nguesses; i++) {
        char guess[WEFT_MESSAGE_BYTES];
        weft_text_escape(weft_text_trim(forecast->machine->guesses[i]), guess, sizeof guess);
        printf("%s  %s\n", i == 0 ? "\nGuesses\n" : "", guess);
    }
}
