/* The fast path for small calls within a node. It takes schedules of one round, in which a move either gives
 * a block of the input away or takes messages into the output, and it leaves every oddity to move.c. */
#include "executor/host/run.h"

#include <string.h>

/* Beyond this, the fast path gains nothing, and a loan may. */
enum { LONGEST_BLOCK = 8 << 10 };

/* A peer that is on time answers within this. */
enum { MOST_SPINS = 96 };

static bool gives(const struct weft_move *move) {
    return move->copies && move->sources->kind == WEFT_INPUT;
}

static bool takes(const struct weft_move *move) {
    for (int i = 0; i < move->nsources; i++)
        if (!move->sources[i].channel && move->sources[i].kind != WEFT_INPUT) return false;
    return move->ndestinations == 1 && move->writes_output;
}

static bool has_one_round(const struct weft_program *program) {
    const struct weft_schedule *schedule = &program->schedule;
    bool has_equal_blocks = schedule->blocks == (schedule->block_per_rank ? schedule->nranks : 1);
    if (program->nlanes > 1 || !has_equal_blocks || schedule->sends_partials || schedule->scratch_blocks > 0)
        return false;
    for (const struct weft_move *move = program->lanes->first; move < program->lanes->end; move++)
        if (move->nblocks > 1 || !(gives(move) || takes(move))) return false;
    return true;
}

bool weft_can_sprint(const struct weft_recipe *recipe, const struct weft_collective_call *call,
                     const struct weft_cluster *cluster) {
    return cluster->nnodes == 1 && !call->shape.uneven && !call->shape.premultiplied && !call->routing &&
           recipe->cut.nslices == 1 && recipe->cut.block * recipe->widths[WEFT_RAW] <= LONGEST_BLOCK &&
           has_one_round(recipe->program);
}

struct sprint {
    const struct weft_run *run;
    const struct weft_recipe *recipe;
    const struct weft_collective_call *call;
    struct weft_header header; /* of every message */
};

static const char *input_at(const struct sprint *sprint, const struct weft_end *end) {
    return (const char *)sprint->call->input +
           (size_t)end->block * sprint->recipe->input_stride * sprint->recipe->widths[WEFT_RAW];
}

static char *output_at(const struct sprint *sprint, const struct weft_end *end) {
    return (char *)sprint->call->output +
           (size_t)end->block * sprint->recipe->output_stride * sprint->recipe->widths[WEFT_RAW];
}

/* A barrier has no buffers. */
static void copy(const struct sprint *sprint, void *to, const void *from) {
    if (to != from && sprint->header.bytes > 0) memcpy(to, from, sprint->header.bytes);
}

static bool give(const struct sprint *sprint, const struct weft_move *move) {
    const struct weft_end *peers = move->destinations + move->writes_output,
                          *end = move->destinations + move->ndestinations;
    for (const struct weft_end *peer = peers; peer < end; peer++)
        if (!weft_shm_has_room(peer->channel, sprint->header.bytes)) return false;
    const char *from = input_at(sprint, move->sources);
    for (const struct weft_end *peer = peers; peer < end; peer++) {
        copy(sprint, weft_shm_claim(peer->channel, sprint->header.bytes, false), from);
        weft_shm_post(peer->channel, sprint->header);
    }
    if (move->writes_output) copy(sprint, output_at(sprint, move->destinations), from);
    return true;
}

/* A crowded rank does not wait here, since it would be gone for a time slice that no clock has seen. */
static const void *await(const struct sprint *sprint, struct weft_channel *channel) {
    for (struct weft_wait wait = {0};; weft_wait_spin(&wait)) {
        const void *message = weft_shm_peek(channel, sprint->header);
        if (message || wait.spins == MOST_SPINS || sprint->run->mesh->is_crowded) return message;
    }
}

static bool take(const struct sprint *sprint, const struct weft_move *move) {
    const struct weft_recipe *recipe = sprint->recipe;
    const struct weft_end *ends = move->sources;
    const void **sources = sprint->run->pointers.start;
    int nsources = move->nsources;
    void *to = output_at(sprint, move->destinations);
    for (int i = 0; i < nsources; i++)
        if (!(sources[i] = ends[i].channel ? await(sprint, ends[i].channel) : input_at(sprint, &ends[i])))
            return false;
    if (move->copies)
        copy(sprint, to, sources[0]);
    else
        recipe->combine(&recipe->reduction,
                        &(struct weft_operands){sources, move->forms, &to, nsources, 1, WEFT_FINAL, false},
                        recipe->cut.block);
    for (int i = 0; i < nsources; i++)
        if (ends[i].channel) weft_shm_release(ends[i].channel);
    return true;
}

bool weft_run_sprint(struct weft_run *run, const struct weft_recipe *recipe,
                     const struct weft_collective_call *call, uint64_t lineage) {
    const struct sprint sprint = {
        run, recipe, call, {recipe->signature + lineage, recipe->cut.block * recipe->widths[WEFT_RAW]}};
    const struct weft_move *move = recipe->program->lanes->first, *end = recipe->program->lanes->end;
    while (move < end && (gives(move) ? give(&sprint, move) : take(&sprint, move))) move++;
    if (move == end && run->mesh->suspicion.status == WEFT_OK) return true;
    weft_run_start(run, recipe, call, lineage);
    run->cursors->move = move;
    return false;
}
