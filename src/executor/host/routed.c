/* What a routed call does on this rank alone, before its messages and after them. */
#include "executor/host/run.h"
#include "executor/routing.h"
#include "kernels/routing/extents.h"
#include "kernels/routing/table.h"
#include "kernels/routing/tiles.h"

static struct weft_complaint find_extents(struct weft_run *run, struct weft_collective_call *call) {
    const struct weft_deferred_counts *deferred = &call->routing->deferred;
    size_t *extents = run->extents.start, each = (size_t)deferred->nranks;
    call->input_blocks =
        (struct weft_extents){extents + WEFT_INPUT_COUNTS * each, extents + WEFT_INPUT_OFFSETS * each};
    call->output_blocks =
        (struct weft_extents){extents + WEFT_OUTPUT_COUNTS * each, extents + WEFT_OUTPUT_OFFSETS * each};
    return weft_pack_extents(deferred, extents);
}

weft_status_t weft_routed_start(struct weft_run *run, const struct weft_recipe *recipe,
                                struct weft_collective_call *call) {
    struct weft_routing *routing = call->routing;
    struct weft_complaint complaint = weft_no_complaint();
    switch (call->shape.purpose) {
    case WEFT_TO_ROUTE: complaint = weft_stage_choices(&routing->table, &routing->choices, 0, 1); break;
    case WEFT_TO_WEIGH: weft_stage_weights(&routing->table, &routing->weights, 0, 1); break;
    case WEFT_TO_DEFER: complaint = find_extents(run, call); break;
    default:
        run->ntiles = weft_cut_shipment(routing, recipe->message_bytes, recipe->program->copies);
        complaint = weft_check_table(routing);
    }
    return weft_hear_complaint(&run->mesh->options, complaint);
}

weft_status_t weft_routed_finish(const struct weft_run *run) {
    if (run->call->shape.purpose != WEFT_TO_ROUTE) return WEFT_OK;
    const struct weft_routing *routing = run->call->routing;
    const struct weft_table *table = &routing->table;
    uint64_t digest = 0;
    weft_status_t status = weft_hear_complaint(&run->mesh->options, weft_tally_run(table, 0, &digest));
    if (status != WEFT_OK) return status;
    table->head->digest = digest;
    weft_count_rows(table, routing->choices.counts, weft_sum_up_tallies(table, 0, table->own_experts, 0), 0,
                    1);
    weft_enter_run(table, 0);
    return WEFT_OK;
}
