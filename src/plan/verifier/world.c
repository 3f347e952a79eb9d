/* What each collective starts from and must end in. */
#include "plan/verifier/world.h"

#include <stdlib.h>

struct piece {
    struct piece *next;
    max_align_t memory[];
};

void *weft_world_allocate(struct world *world, size_t count, size_t bytes) {
    struct piece *piece = calloc(1, sizeof *piece + count * bytes);
    world->out_of_memory |= !piece;
    if (!piece) return NULL;
    piece->next = world->pieces;
    world->pieces = piece;
    return piece->memory;
}

bool weft_world_has(const struct world *world, int rank, bool output, int block) {
    bool is_root = rank == world->root, is_own = block == rank;
    switch (world->collective) {
    case WEFT_REDUCE_SCATTER: return !output || is_own;
    case WEFT_ALL_GATHER:
    case WEFT_BARRIER: return output || is_own;
    case WEFT_BROADCAST: return output || is_root;
    case WEFT_REDUCE: return !output || is_root;
    case WEFT_GATHER: return output ? is_root : is_own;
    case WEFT_SCATTER: return output ? is_own : is_root;
    default: return true;
    }
}

static uint64_t symbol(int rank, int block) {
    return weft_hash(weft_hash(weft_hash(3, (uint64_t)rank), (uint64_t)block), 0);
}

uint64_t weft_world_length(const struct world *world, int rank, bool output, int block) {
    if (world->collective == WEFT_ALL_TO_ALL || world->collective == WEFT_BARRIER) return 0;
    if (world->collective != WEFT_ALL_TO_ALL_V) return (uint64_t)block;
    return output ? symbol(block, rank) : symbol(rank, block);
}

static struct value contribution(const struct world *world, int rank, int block) {
    uint64_t own = symbol(rank, block);
    return (struct value){own, own, own, weft_world_length(world, rank, false, block), WEFT_RAW, true};
}

static weft_status_t check_agreement(const struct world *world) {
    const struct weft_schedule *first = world->schedules;
    if (first->blocks < 1 || first->block_per_rank == weft_collective_is_whole(world->collective) ||
        (first->block_per_rank && first->blocks != first->places))
        return wrong("the block count is wrong");
    if (first->channels > WEFT_SCHEDULE_CHANNELS) return wrong("there are too many channels");
    for (const struct weft_schedule *other = first; other < first + world->nranks; other++)
        if (other->ranks != first->ranks || other->blocks != first->blocks ||
            other->widest_message != first->widest_message || other->channels != first->channels ||
            other->sends_partials != first->sends_partials)
            return wrong("ranks 0 and %d cut their data differently", other->rank);
    return WEFT_OK;
}

static weft_status_t populate(struct world *world) {
    size_t nranks = (size_t)world->nranks, cells = nranks * world->blocks;
    for (int rank = 0; rank < world->nranks; rank++) world->nlanes += world->schedules[rank].nlanes;
    world->lanes = weft_world_allocate(world, (size_t)world->nlanes, sizeof *world->lanes);
    world->queues =
        weft_world_allocate(world, nranks * nranks * world->schedules->channels, sizeof *world->queues);
    world->inputs = weft_world_allocate(world, cells, sizeof(struct cell));
    world->outputs = world->in_place ? world->inputs : weft_world_allocate(world, cells, sizeof(struct cell));
    for (int rank = 0, id = 0; rank < world->nranks && !world->out_of_memory; rank++) {
        const struct weft_schedule *schedule = &world->schedules[rank];
        for (int lane = 0; lane < schedule->nlanes; lane++, id++)
            world->lanes[id] = (struct lane){
                id,
                rank,
                {.schedule = schedule, .lane = lane},
                weft_world_allocate(world, (size_t)world->nlanes, sizeof(int)),
                weft_world_allocate(world, (size_t)schedule->scratch_blocks, sizeof(struct cell))};
        for (int block = 0; block < world->blocks; block++)
            if (weft_world_has(world, rank, false, block))
                world->inputs[rank * world->blocks + block].value = contribution(world, rank, block);
    }
    return world->out_of_memory ? weft_fail_memory("the verifier") : WEFT_OK;
}

static weft_status_t run_to_end(struct world *world) {
    struct lane *end = world->lanes + world->nlanes;
    for (bool any = true; any;) {
        any = false;
        for (struct lane *lane = world->lanes; lane < end; lane++)
            for (bool ran = true; ran; any |= ran) {
                weft_status_t status = weft_world_step(world, lane, &ran);
                if (status != WEFT_OK)
                    return weft_fail(status, "rank %d, lane %d, step %d: %s", lane->rank, lane->walk.lane,
                                     lane->walk.loop + lane->walk.offset, weft_error_text());
            }
    }
    for (const struct lane *lane = world->lanes; lane < end; lane++)
        if (weft_walk_step(&lane->walk))
            return wrong("deadlock: rank %d, lane %d waits for ever at step %d", lane->rank, lane->walk.lane,
                         lane->walk.loop + lane->walk.offset);
    for (size_t i = 0; i < (size_t)world->nranks * world->nranks * world->schedules->channels; i++)
        if (world->queues[i].waiting)
            return wrong("a message of rank %d is never received", world->queues[i].sender->rank);
    return WEFT_OK;
}

/* Every lane must have heard from every other. */
static weft_status_t check_barrier(const struct world *world) {
    const struct lane *end = world->lanes + world->nlanes;
    for (const struct lane *own = world->lanes; own < end; own++)
        for (const struct lane *other = world->lanes; other < end; other++)
            if (own->clock[other->id] == 0)
                return wrong("rank %d may leave before rank %d enters", own->rank, other->rank);
    return WEFT_OK;
}

static struct value moved_value(const struct world *world, int rank, int block) {
    switch (world->collective) {
    case WEFT_BROADCAST:
    case WEFT_SCATTER: return contribution(world, world->root, block);
    case WEFT_ALL_GATHER:
    case WEFT_GATHER: return contribution(world, block, block);
    default: return contribution(world, block, rank);
    }
}

static weft_status_t check_block(const struct world *world, int block, bool ordered, struct value *spare) {
    for (int rank = 0; rank < world->nranks; rank++) spare[rank] = contribution(world, rank, block);
    struct value reduced = weft_combine_values(spare, world->nranks);
    reduced.form = WEFT_FINAL;
    bool reduces = weft_collective_reduces(world->collective);
    const struct value *first = NULL;
    for (int rank = 0; rank < world->nranks; rank++) {
        if (!weft_world_has(world, rank, true, block)) continue;
        const struct value *got = &world->outputs[rank * world->blocks + block].value;
        struct value wanted = reduces ? reduced : moved_value(world, rank, block);
        if (!first) first = got;
        if (!got->defined || got->content != wanted.content || got->form != wanted.form)
            return wrong("block %d of rank %d's output is wrong", block, rank);
        if (reduces && got->bits != first->bits) return wrong("ranks get different bits in block %d", block);
        if (ordered && got->order != wanted.order)
            return wrong("block %d is not in the deterministic order", block);
    }
    return WEFT_OK;
}

static weft_status_t check_world(struct world *world, bool ordered) {
    weft_status_t status = check_agreement(world);
    if (status == WEFT_OK) status = populate(world);
    if (status == WEFT_OK) status = run_to_end(world);
    if (status != WEFT_OK) return status;
    if (world->collective == WEFT_BARRIER) return check_barrier(world);
    struct value *spare = weft_world_allocate(world, (size_t)world->nranks, sizeof *spare);
    if (!spare) return weft_fail_memory("the verifier");
    for (int block = 0; block < world->blocks && status == WEFT_OK; block++)
        status = check_block(world, block, ordered, spare);
    return status;
}

weft_status_t weft_verify(const struct weft_schedule *schedules, enum weft_collective collective, int root,
                          bool ordered) {
    for (int in_place = 0; in_place < 2; in_place++) {
        struct world world = {.schedules = schedules,
                              .collective = collective,
                              .nranks = schedules->nranks,
                              .blocks = schedules->block_per_rank ? schedules->nranks : schedules->blocks,
                              .root = root,
                              .in_place = in_place};
        weft_status_t status = check_world(&world, ordered);
        for (struct piece *piece = world.pieces, *next; piece; piece = next) {
            next = piece->next;
            free(piece);
        }
        if (status != WEFT_OK)
            return weft_fail(status, "%s: %s", in_place ? "in place" : "out of place", weft_error_text());
    }
    return WEFT_OK;
}
