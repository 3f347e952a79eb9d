/* A forecast as JSON. */
#include "cli/json.h"
#include "cli/plan/forecast.h"

static void print_choice(const struct weft_plan_verdict *verdict, const struct weft_choice *choice) {
    const struct weft_simulation *simulation =
        &verdict->simulations[weft_verdict_find(verdict, choice->algorithm)];
    printf("\"algorithm\": \"%s\", \"time_us\": %.7g, \"bottleneck\": \"%s\", \"bottleneck_us\": %.7g, "
           "\"slice_bytes\": %zu, \"lanes\": %d, \"rounds\": %d",
           choice->algorithm->name, choice->predicted_us, choice->bottleneck, choice->bottleneck_us,
           choice->message_bytes, choice->copies, choice->rounds);
    if (simulation->bottleneck)
        printf(", \"simulated\": {\"time_us\": %.7g, \"bottleneck\": \"%s\", \"node\": %d, "
               "\"bottleneck_us\": %.7g}",
               simulation->time_us, simulation->bottleneck, simulation->bottleneck_node,
               simulation->bottleneck_us);
}

static void print_verdict(const struct weft_plan_verdict *verdict) {
    printf("\"bytes\": %zu, ", verdict->bytes);
    print_choice(verdict, &verdict->choice);
    printf(", \"chosen_by\": \"%s\", \"wire_bound_us\": %.7g, \"candidates\": [", verdict->choice.reason,
           verdict->wire_bound_us);
    for (int i = 0; i < verdict->ncandidates; i++) {
        printf("%s\n    {", i ? "," : "");
        print_choice(verdict, &verdict->candidates[i]);
        putchar('}');
    }
    putchar(']');
}

static void print_sweep(const struct weft_forecast *forecast) {
    printf("\"sweep\": [");
    for (int i = 0; i < forecast->nverdicts; i++) {
        printf("%s\n  {", i ? "," : "");
        print_verdict(&forecast->verdicts[i]);
        putchar('}');
    }
    printf("],\n \"crossovers\": [");
    for (int i = 0; i < forecast->ncrossovers; i++)
        printf("%s\n  {\"bytes\": %zu, \"from\": \"%s\", \"to\": \"%s\"}", i ? "," : "",
               forecast->crossovers[i].bytes, forecast->crossovers[i].from, forecast->crossovers[i].to);
    putchar(']');
}

void weft_forecast_print_json(const struct weft_forecast *forecast) {
    const struct weft_cluster *cluster = forecast->cluster;
    printf("{\"format\": 1, \"collective\": \"%s\", \"machine\": ",
           weft_collective_name(forecast->question.collective));
    weft_json_text(stdout, forecast->machine->name);
    printf(", \"nodes\": %d, \"ranks\": %d, \"domains\": %d, \"device\": \"%s\",\n ", cluster->nnodes,
           cluster->nranks, cluster->layout.ndomains, cluster->on_gpus ? "gpu" : "host");
    if (forecast->nverdicts == 1)
        print_verdict(forecast->verdicts);
    else
        print_sweep(forecast);
    printf(",\n \"guesses\": [");
    for (int i = 0; i < forecast->machine->nguesses; i++) {
        if (i > 0) printf(", ");
        weft_json_text(stdout, forecast->machine->guesses[i]);
    }
    puts("]}");
}
