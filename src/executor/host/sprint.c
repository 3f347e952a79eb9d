/* The fast path for short calls within a node. It takes schedules of one lane and one slice whose moves have
 * one block each and need no scratch, lends nothing, and leaves every oddity to move.c. */
#include "executor/host/run.h"

#include <string.h>

#define INLINE static inline __attribute__((always_inline))

/* Beyond this, the fast path gains nothing, and a loan may. */
enum { LONGEST_BLOCK = 16 << 10 };

/* A peer that is on time answers within this. */
enum { MOST_SPINS = 96 };

static bool is_simple(const struct weft_program *program) {
    const struct weft_schedule *schedule = &program->schedule;
    if (program->nlanes > 1 || schedule->places != schedule->nranks || schedule->scratch_blocks > 0)
        return false;
    for (const struct weft_move *move = program->lanes->first; move < program->lanes->end; move++)
        if (move->nblocks > 1) return false;
    return true;
}

bool weft_can_sprint(const struct weft_recipe *recipe, const struct weft_collective_call *call,
                     const struct weft_cluster *cluster) {
    size_t width = recipe->widths[WEFT_RAW];
    return cluster->nnodes == 1 && !call->shape.uneven && !call->shape.premultiplied && !call->routing &&
           recipe->widths[WEFT_PARTIAL] == width && recipe->cut.nslices == 1 &&
           recipe->cut.block * width <= LONGEST_BLOCK && is_simple(recipe->program);
}

struct sprint {
    const struct weft_run *run;
    const struct weft_recipe *recipe;
    const struct weft_collective_call *call;
    uint64_t signature;
    unsigned most_spins; /* for each message */
};

/* An empty block may have no buffer. */
static char *locate(const struct sprint *sprint, const struct weft_end *end, size_t count) {
    if (count == 0) return NULL;
    const struct weft_recipe *recipe = sprint->recipe;
    size_t step = (size_t)end->block * recipe->widths[WEFT_RAW];
    return end->kind == WEFT_INPUT ? (char *)sprint->call->input + step * recipe->input_stride
                                   : (char *)sprint->call->output + step * recipe->output_stride;
}

static const void *await(const struct sprint *sprint, struct weft_channel *channel,
                         struct weft_header header) {
    for (struct weft_wait wait = {0};;) {
        const void *message = weft_shm_peek(channel, header);
        if (message || wait.spins == sprint->most_spins || !weft_wait_spin(&wait)) return message;
    }
}

INLINE void process(const struct sprint *sprint, const struct weft_move *move,
                    const struct weft_operands *operands, size_t count) {
    const struct weft_recipe *recipe = sprint->recipe;
    size_t bytes = count * recipe->widths[WEFT_RAW];
    if (!move->copies)
        recipe->combine(&recipe->reduction, operands, count);
    else if (operands->ndestinations > 1)
        sprint->run->kernels->copy(operands, bytes);
    else if (*operands->destinations != *operands->sources)
        memcpy(*operands->destinations, *operands->sources, bytes);
}

INLINE bool try_move(const struct sprint *sprint, const struct weft_move *move, int nsources,
                     int ndestinations, void **pointers) {
    size_t count = weft_block_length(&sprint->recipe->cut, move->block);
    struct weft_header header = {sprint->signature, count * sprint->recipe->widths[WEFT_RAW]};
    const struct weft_end *from = move->sources, *to = move->destinations;
    const void **sources = (const void **)pointers;
    void **destinations = pointers + nsources;
    for (int i = 0; i < ndestinations; i++)
        if (to[i].channel && !weft_shm_has_room(to[i].channel, header.bytes)) return false;
    for (int i = 0; i < nsources; i++)
        if (!from[i].channel)
            sources[i] = locate(sprint, &from[i], count);
        else if (!(sources[i] = await(sprint, from[i].channel, header)))
            return false;
    for (int i = 0; i < ndestinations; i++)
        destinations[i] =
            to[i].channel ? weft_shm_claim(to[i].channel, header.bytes, true) : locate(sprint, &to[i], count);
    if (count > 0)
        process(sprint, move,
                &(struct weft_operands){sources, move->forms, destinations, nsources, ndestinations,
                                        move->step->result, false},
                count);
    for (int i = 0; i < ndestinations; i++)
        if (to[i].channel) weft_shm_post(to[i].channel, header);
    for (int i = 0; i < nsources; i++)
        if (from[i].channel) weft_shm_release(from[i].channel);
    return true;
}

/* The commonest moves are compiled once more with their shape known, which removes the loops. */
INLINE bool try_any_move(const struct sprint *sprint, const struct weft_move *move) {
    void *pointers[3];
    if (move->ndestinations == 1 && move->nsources == 1) return try_move(sprint, move, 1, 1, pointers);
    if (move->ndestinations == 1 && move->nsources == 2) return try_move(sprint, move, 2, 1, pointers);
    return try_move(sprint, move, move->nsources, move->ndestinations, sprint->run->pointers.start);
}

/* Returns the first move that is left. */
static const struct weft_move *try_moves(const struct sprint *sprint, const struct weft_move *move) {
    const struct weft_move *end = sprint->recipe->program->lanes->end;
    while (move < end && try_any_move(sprint, move)) move++;
    return move;
}

bool weft_run_sprint(struct weft_run *run, const struct weft_recipe *recipe,
                     const struct weft_collective_call *call, uint64_t lineage) {
    /* A crowded rank does not wait here, since it would be gone for a time slice that no clock has seen. */
    const struct sprint sprint = {run, recipe, call, recipe->signature + lineage,
                                  run->mesh->is_crowded ? 0 : MOST_SPINS};
    const struct weft_move *move = try_moves(&sprint, recipe->program->lanes->first);
    if (move == recipe->program->lanes->end && run->mesh->suspicion.status == WEFT_OK) return true;
    weft_run_start(run, recipe, call, lineage);
    run->cursors->move = move;
    return false;
}

void weft_run_sprint_on(struct weft_run *run) {
    run->cursors->move =
        try_moves(&(struct sprint){run, run->recipe, run->call, run->signature, 0}, run->cursors->move);
}
