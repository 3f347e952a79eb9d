/* One step on symbols, with every rule that a step must keep. */
#include "plan/verifier/world.h"

#include <string.h>

/* One peer, or one set of blocks, of the step in hand. */
struct end {
    const struct weft_operand *operand;
    struct queue *queue; /* NULL for blocks */
};

struct act {
    struct world *world;
    struct lane *lane;
    const struct weft_step *step;
    int nsources, ndestinations;
    struct end *sources, *destinations;
};

static int block_of(const struct act *act, const struct weft_set *set, int index) {
    return weft_block_of(act->lane->walk.schedule, set, index, act->lane->walk.turn);
}

/* ---- Peers ---- */

static weft_status_t find_queue(const struct act *act, const struct weft_operand *operand, int index,
                                bool sending, struct queue **queue) {
    const struct world *world = act->world;
    int rank = act->lane->rank,
        peer = weft_peer_of(act->lane->walk.schedule, &operand->set, index, act->lane->walk.turn);
    if (peer == world->nranks) return wrong("it names a vacant place as a peer");
    if (peer == rank) return wrong("it names itself as a peer");
    if (operand->channel >= world->schedules->channels) return wrong("it uses an undeclared channel");
    size_t pair = sending ? (size_t)rank * world->nranks + peer : (size_t)peer * world->nranks + rank;
    *queue = &world->queues[pair * world->schedules->channels + operand->channel];
    struct lane **owner = sending ? &(*queue)->sender : &(*queue)->receiver;
    if (*owner && *owner != act->lane) return wrong("two lanes share a channel to rank %d", peer);
    *owner = act->lane;
    return WEFT_OK;
}

/* Lists one side's ends if `ends` is not NULL. It counts them, or gives -1 if one is not ready. */
static weft_status_t list_ends(const struct act *act, bool sending, struct end *ends, int *count) {
    const struct weft_operand *operands = sending ? act->step->destinations : act->step->sources;
    *count = 0;
    for (int i = 0; i < (sending ? act->step->ndestinations : act->step->nsources); i++) {
        bool is_peers = operands[i].kind == WEFT_PEERS;
        for (int index = 0; index < (is_peers ? operands[i].set.count : 1); index++) {
            struct end end = {.operand = &operands[i]};
            weft_status_t status =
                is_peers ? find_queue(act, end.operand, index, sending, &end.queue) : WEFT_OK;
            if (status != WEFT_OK || (end.queue && end.queue->waiting == (sending ? WEFT_CHANNEL_ROOM : 0))) {
                *count = -1;
                return status;
            }
            if (ends) ends[*count] = end;
            ++*count;
        }
    }
    return WEFT_OK;
}

/* ---- Blocks ---- */

static weft_status_t find_cell(const struct act *act, const struct weft_operand *operand, int index,
                               uint64_t length, struct cell **cell) {
    const struct world *world = act->world;
    int rank = act->lane->rank;
    if (operand->set.count != act->step->blocks.count)
        return wrong("an operand has the wrong number of blocks");
    if (operand->kind == WEFT_SCRATCH) {
        int blocks = world->schedules[rank].scratch_blocks;
        if (blocks == 0) return wrong("it uses undeclared scratch");
        *cell = &act->lane->scratch[weft_set_member(&operand->set, index, act->lane->walk.turn, blocks)];
        return WEFT_OK;
    }
    bool output = operand->kind == WEFT_OUTPUT;
    int block = block_of(act, &operand->set, index);
    if (block == world->blocks || !weft_world_has(world, rank, output, block))
        return wrong("it uses block %d, which it does not have", block);
    if (weft_world_length(world, rank, output, block) != length)
        return wrong("block %d has another length", block);
    *cell = &(output ? world->outputs : world->inputs)[rank * world->blocks + block];
    return WEFT_OK;
}

static bool has_heard_of(const struct lane *lane, const struct moment *moment) {
    return lane->clock[moment->lane] >= moment->time;
}

static weft_status_t read_cell(const struct act *act, struct cell *cell) {
    const struct lane *lane = act->lane;
    if (!has_heard_of(lane, &cell->written))
        return wrong("it reads a block in a race with another lane's write");
    struct moment *read = weft_world_allocate(act->world, 1, sizeof *read);
    if (!read) return weft_fail_memory("the verifier");
    *read = (struct moment){lane->id, lane->clock[lane->id], cell->reads};
    cell->reads = read;
    return WEFT_OK;
}

static weft_status_t write_cell(const struct lane *lane, struct cell *cell, struct value value) {
    bool safe = cell->loans == 0 && has_heard_of(lane, &cell->written);
    for (const struct moment *read = cell->reads; read; read = read->next)
        safe = safe && has_heard_of(lane, read);
    if (!safe) return wrong("it overwrites a block that may still be in use");
    *cell = (struct cell){.value = value, .written = {lane->id, lane->clock[lane->id], NULL}};
    return WEFT_OK;
}

/* ---- The step ---- */

struct value weft_combine_values(struct value *values, int count) {
    for (int span = 1; span < count; span *= 2)
        for (struct value *a = values, *b = a + span; b < values + count; a += 2 * span, b = a + span) {
            /* Sums of hashes, because every operator gives the same bits with its operands swapped. */
            a->content += b->content;
            a->order = weft_hash(1, a->order) + weft_hash(1, b->order);
            a->bits = weft_hash(1, a->bits) + weft_hash(1, b->bits);
        }
    return values[0];
}

static weft_status_t fetch(const struct act *act, const struct end *source, int index, uint64_t length,
                           struct value *value, struct cell **home) {
    struct cell *cell = NULL;
    if (source->queue) {
        const struct message *message = source->queue->messages;
        if (message->count != act->step->blocks.count)
            return wrong("a message has the wrong number of blocks");
        if (message->switching != source->operand->switching)
            return wrong("only one end of a message uses the switch");
        *value = message->values[index];
        cell = message->lent;
    } else {
        weft_status_t status = find_cell(act, source->operand, index, length, &cell);
        if (status != WEFT_OK) return status;
        *value = cell->value;
        *home = cell;
    }
    if (!value->defined) return wrong("it reads a block that holds nothing yet");
    if (value->form != source->operand->form) return wrong("a source is not in the form that it expects");
    if (value->length != length) return wrong("a source has another length");
    return cell ? read_cell(act, cell) : WEFT_OK;
}

static weft_status_t skip_vacant_block(const struct act *act, int index) {
    for (const struct end *end = act->sources; end < act->destinations + act->ndestinations; end++) {
        bool is_buffer = end->operand->kind == WEFT_INPUT || end->operand->kind == WEFT_OUTPUT;
        const struct message *message = end < act->destinations && end->queue ? end->queue->messages : NULL;
        if ((is_buffer && block_of(act, &end->operand->set, index) != act->world->blocks) ||
            (message && (message->count != act->step->blocks.count || message->values[index].defined)))
            return wrong("it takes a block for a vacant one");
    }
    return WEFT_OK;
}

/* Computes and stores one of the step's blocks. *home is left at the cell that the step would lend. */
static weft_status_t move_block(const struct act *act, int index, struct value *values, struct value *result,
                                struct cell **home) {
    const struct weft_step *step = act->step;
    int block = block_of(act, &step->blocks, index);
    if (weft_block_is_vacant(act->lane->walk.schedule, block)) return skip_vacant_block(act, index);
    uint64_t length = weft_world_length(act->world, act->lane->rank, weft_step_writes_output(step), block);
    weft_status_t status = WEFT_OK;
    for (int i = 0; i < act->nsources && status == WEFT_OK; i++)
        status = fetch(act, &act->sources[i], index, length, &values[i], home);
    if (status != WEFT_OK) return status;

    bool copies = act->nsources == 1 && values[0].form == step->result;
    for (int i = 0; i < act->nsources && !copies; i++)
        if (values[i].form == WEFT_FINAL || step->result == WEFT_RAW ||
            !weft_collective_reduces(act->world->collective))
            return wrong("it combines what cannot be combined");
    *result = weft_combine_values(values, act->nsources);
    result->form = step->result;
    if (!copies) result->bits = weft_hash(2, result->bits);

    const struct cell *copied = copies ? *home : NULL;
    if (!copies || act->sources->operand->kind == WEFT_SCRATCH) *home = NULL;
    for (const struct end *to = act->destinations; to < act->destinations + act->ndestinations; to++) {
        struct cell *cell = NULL;
        if (to->queue) continue;
        if (to->operand->kind == WEFT_INPUT) return wrong("it writes to the input");
        if (to->operand->kind == WEFT_OUTPUT && step->result == WEFT_PARTIAL)
            return wrong("it puts a partial result in the output");
        status = find_cell(act, to->operand, index, length, &cell);
        if (status == WEFT_OK && cell != copied) status = write_cell(act->lane, cell, *result);
        if (status != WEFT_OK) return status;
        if (to->operand->kind == WEFT_OUTPUT) *home = cell;
    }
    return WEFT_OK;
}

static weft_status_t post(const struct act *act, struct message message) {
    struct world *world = act->world;
    const struct weft_step *step = act->step;
    bool lends =
        step->lending == WEFT_LEND_ALWAYS || (step->lending == WEFT_LEND_OUT_OF_PLACE && !world->in_place);
    if (lends && message.values->defined && (!message.lent || message.count > 1))
        return wrong("it has nothing that it can lend");
    if (!lends) message.lent = NULL;
    for (const struct end *to = act->destinations; to < act->destinations + act->ndestinations; to++) {
        if (!to->queue) continue;
        if (message.count > world->schedules->widest_message)
            return wrong("a message is wider than declared");
        if (step->result == WEFT_PARTIAL && !world->schedules->sends_partials)
            return wrong("it sends undeclared partial results");
        if (!message.clock) message.clock = weft_world_allocate(world, (size_t)world->nlanes, sizeof(int));
        if (!message.clock) return weft_fail_memory("the verifier");
        memcpy(message.clock, act->lane->clock, (size_t)world->nlanes * sizeof(int));
        if (message.lent) message.lent->loans++;
        message.switching = to->operand->switching;
        to->queue->messages[to->queue->waiting++] = message;
    }
    return WEFT_OK;
}

static void hear_from_sources(const struct act *act) {
    int *clock = act->lane->clock;
    clock[act->lane->id]++;
    for (const struct end *from = act->sources; from < act->sources + act->nsources; from++) {
        if (!from->queue) continue;
        const struct message *message = from->queue->messages;
        for (int i = 0; i < act->world->nlanes; i++)
            if (message->clock[i] > clock[i]) clock[i] = message->clock[i];
        if (message->lent) message->lent->loans--;
    }
}

static weft_status_t run(struct act *act) {
    struct message message = {.count = act->step->blocks.count};
    if (act->nsources == 0 || act->ndestinations == 0 || message.count == 0)
        return wrong("it has an empty step");
    struct value *values = weft_world_allocate(act->world, (size_t)act->nsources, sizeof *values);
    message.values = weft_world_allocate(act->world, (size_t)message.count, sizeof *values);
    act->sources =
        weft_world_allocate(act->world, (size_t)act->nsources + act->ndestinations, sizeof(struct end));
    if (!values || !message.values || !act->sources) return weft_fail_memory("the verifier");
    act->destinations = act->sources + act->nsources;
    list_ends(act, false, act->sources, &act->nsources);
    list_ends(act, true, act->destinations, &act->ndestinations);

    hear_from_sources(act);
    for (int index = 0; index < message.count; index++) {
        weft_status_t status = move_block(act, index, values, &message.values[index], &message.lent);
        if (status != WEFT_OK) return status;
    }
    for (const struct end *from = act->sources; from < act->sources + act->nsources; from++) {
        struct queue *queue = from->queue;
        if (queue && queue->waiting == 0) return wrong("it names a peer twice");
        if (queue) memmove(queue->messages, queue->messages + 1, (size_t)--queue->waiting * sizeof message);
    }
    return post(act, message);
}

weft_status_t weft_world_step(struct world *world, struct lane *lane, bool *ran) {
    struct act act = {.world = world, .lane = lane, .step = weft_walk_step(&lane->walk), .ndestinations = -1};
    *ran = false;
    if (!act.step) return WEFT_OK;
    weft_status_t status = list_ends(&act, false, NULL, &act.nsources);
    if (status == WEFT_OK && act.nsources >= 0) status = list_ends(&act, true, NULL, &act.ndestinations);
    if (status != WEFT_OK || act.ndestinations < 0) return status;
    *ran = true;
    status = run(&act);
    if (status == WEFT_OK) weft_walk_on(&lane->walk);
    return status;
}
