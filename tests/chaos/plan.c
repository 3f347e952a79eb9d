#include "chaos/chaos.h"

#include <inttypes.h>
#include <stdio.h>

/* Each doubling is as likely as the next, so short stages are hit too. */
static int draw_delay(uint64_t *state, int doublings) {
    int scale = 20 << draw_below(state, (size_t)doublings);
    return scale + draw_below(state, (size_t)scale);
}

static struct blow draw_blow(uint64_t *state, const struct plan *plan) {
    bool is_first = plan->nblows == 0, grows = plan->nworkers > plan->nranks;
    struct blow blow = {.act = (enum act)draw_below(state, CUT)};
    if (plan->has_hosts && !has_act(plan, CUT) && draw_below(state, 4) > 0) blow.act = CUT;
    blow.phase = is_first                        ? (draw_below(state, 4) == 0 ? STARTING : WORKING)
                 : grows && draw_below(state, 2) ? GROWING
                                                 : SHRINKING;
    blow.victim = draw_below(state, (size_t)(blow.phase == GROWING ? plan->nworkers : plan->nranks));
    blow.delay_us = draw_delay(state, plan->spans_nodes ? 12 : 9);
    blow.lasts_us = draw_below(state, blow.act == CUT ? 2000000 : 900000);
    return blow;
}

struct plan make_plan(uint64_t seed, bool has_hosts) {
    uint64_t state = derive(seed, has_hosts);
    struct plan plan = {seed, 2 + draw_below(&state, 5), .has_hosts = has_hosts};
    plan.nworkers = plan.nranks + (draw_below(&state, 3) == 0);
    plan.spans_nodes = has_hosts || (HAVE_OFI_PLUGIN && draw_below(&state, 4) == 0);
    for (int worker = 1; worker < plan.nworkers && plan.spans_nodes; worker++)
        plan.nodes[worker] = worker == 1 ? 1 : draw_below(&state, HOSTS);
    plan.meets_by_address = draw_below(&state, 2);
    plan.single_copy = draw_below(&state, 2);
    plan.cut_off = 1U << draw_below(&state, 2);
    plan.cut_off |= (unsigned)draw_below(&state, 1 << (HOSTS - 2)) << 2;
    plan.cut_rejects = draw_below(&state, 3) == 0;
    for (int count = 1 + draw_below(&state, MOST_BLOWS); plan.nblows < count; plan.nblows++)
        plan.blows[plan.nblows] = draw_blow(&state, &plan);
    return plan;
}

bool has_act(const struct plan *plan, enum act act) {
    bool any = false;
    for (int i = 0; i < plan->nblows; i++) any |= plan->blows[i].act == act;
    return any;
}

/* Any blow may land in a grow, since it follows the first shrink at once. */
bool strikes_a_rendezvous(const struct plan *plan) {
    return plan->blows->phase == STARTING ||
           (plan->nworkers > plan->nranks && (plan->nblows > 1 || plan->blows->act != KILL));
}

void print_plan(const struct plan *plan) {
    static const char *const acts[] = {"kill", "stop", "abort", "cut"}, *const phases[] = {"start", "work",
                                                                                           "shrink", "grow"};
    printf("seed %" PRIu64 ": %d ranks%s, by %s, on nodes", plan->seed, plan->nranks,
           plan->nworkers > plan->nranks ? " and a spare" : "", plan->meets_by_address ? "address" : "id");
    for (int worker = 0; worker < plan->nworkers; worker++) printf(" %d", plan->nodes[worker]);
    for (const struct blow *blow = plan->blows; blow < plan->blows + plan->nblows; blow++) {
        printf("; %s, %d us into worker %d's %s", acts[blow->act], blow->delay_us, blow->victim,
               phases[blow->phase]);
        if (blow->act == STOP || blow->act == CUT) printf(", for %d ms", blow->lasts_us / 1000);
        if (blow->act == CUT)
            printf(", %s the hosts of mask %x", plan->cut_rejects ? "rejecting" : "dropping", plan->cut_off);
    }
    putchar('\n');
}
