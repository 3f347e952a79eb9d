/* A rank that passes on a choice which it should have refused. */
#include "api/layer.h"
#include "peers/inside.h"

/* Repeats the gathering of the latest route, with no check of what it sends. */
static weft_status_t gather_again(const struct rank *self, int32_t *entries) {
    const struct weft_recorder *recorder = &self->comm->progress.engine.recorder;
    const struct weft_entry *route = weft_collective_entry(recorder, weft_latest_collective(recorder));
    uint64_t shape[] = {route->shape[0], route->shape[1]};
    struct weft_operation operation = {.is_collective = true, .collective.signature = route->signature};
    struct weft_collective_call *call = &operation.collective;
    memcpy(&call->shape, shape, sizeof shape);
    call->input = entries + call->shape.count * FORGER;
    call->output = entries;
    return weft_progress_run(&self->comm->progress, &(struct weft_queue){&operation, &operation}, 1);
}

static void a_peers_choice_is_checked(struct rank *self) {
    struct design design = plain_design(1);
    struct layer layer;
    design.most_tokens = 1;
    layer_open(&layer, self, design);
    EXPECT_OK(layer_route(&layer));
    meet(self);
    if (self->rank == FORGER) gather_again(self, (int32_t[]){0, 0, 0, 7, 8, 0});
    expect_rejection(self->rank == VICTIM ? layer_route(&layer) : await_fault(self), "an expert cannot be 8");
    layer_close(&layer);
}

int main(int argc, char **argv) {
    static const struct job jobs[] = {JOB(a_peers_choice_is_checked, "aa")};
    return run_jobs(jobs, LENGTH(jobs), argc, argv);
}
