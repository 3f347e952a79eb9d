#include "model.h"

#include "plan/registry.h"
#include "plan/simulator/simulator.h"

#include <string.h>

weft_status_t weft_site_open(struct weft_site *site, const char *machine, int nnodes) {
    static const struct weft_settings none;
    struct weft_machine graph;
    *site = (struct weft_site){0};
    weft_status_t status =
        strpbrk(machine, "/.") ? weft_machine_read(machine, &graph) : weft_machine_recall(machine, &graph);
    if (status == WEFT_OK) status = weft_cluster_imagine(&graph, nnodes, &site->cluster);
    weft_machine_free(&graph);
    if (status == WEFT_OK) status = weft_planner_create(&none, &site->planner);
    return status == WEFT_OK ? weft_planner_survey(site->planner, &site->cluster) : status;
}

void weft_site_close(struct weft_site *site) {
    weft_planner_destroy(site->planner);
    weft_cluster_free(&site->cluster);
}

struct weft_question weft_plain_question(enum weft_collective collective, size_t bytes) {
    return (struct weft_question){collective, bytes, sizeof(float), sizeof(float), .switch_can_reduce = true};
}

weft_status_t weft_find_regret(const struct weft_site *site, const struct weft_question *question,
                               struct weft_regret *regret) {
    struct weft_choice candidates[WEFT_MOST_ALGORITHMS],
        choice = weft_planner_choose(site->planner, question);
    int count = weft_planner_candidates(site->planner, question, candidates);
    struct weft_simulation own, other;
    weft_status_t status = weft_simulate(&site->cluster, question, &choice, &own);
    if (status != WEFT_OK) return status;
    *regret = (struct weft_regret){choice.algorithm->name, choice.algorithm->name, 1,
                                   choice.predicted_us / own.time_us};
    for (const struct weft_choice *rival = candidates; rival < candidates + count && status == WEFT_OK;
         rival++) {
        if (rival->algorithm == choice.algorithm || rival->predicted_us > 3 * own.time_us ||
            rival->bottleneck_us > 2.2 * own.time_us)
            continue;
        status = weft_simulate(&site->cluster, question, rival, &other);
        if (status != WEFT_OK || own.time_us / other.time_us <= regret->ratio) continue;
        regret->ratio = own.time_us / other.time_us;
        regret->fastest = rival->algorithm->name;
    }
    return status;
}
