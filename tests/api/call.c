#include "api/call.h"

#include <string.h>

/* Blocks repeat after this many elements, so that large ones are cheap to make. It is prime, so that data
 * misplaced by some slices or some blocks shows. */
enum { PERIOD = 211 };

const struct shape shapes[COLLECTIVES] = {
    [ALL_REDUCE] = {"all_reduce", .reduces = true},
    [REDUCE] = {"reduce", .reduces = true, .root_output = true},
    [REDUCE_SCATTER] = {"reduce_scatter", .reduces = true, .split_input = true},
    [REDUCE_SCATTER_V] = {"reduce_scatter_v", .reduces = true, .split_input = true, .uneven = true},
    [BROADCAST] = {"broadcast", .root_input = true},
    [ALL_GATHER] = {"all_gather", .split_output = true},
    [ALL_GATHER_V] = {"all_gather_v", .split_output = true, .uneven = true},
    [GATHER] = {"gather", .split_output = true, .root_output = true},
    [SCATTER] = {"scatter", .split_input = true, .root_input = true},
    [ALL_TO_ALL] = {"all_to_all", .split_input = true, .split_output = true},
    [ALL_TO_ALL_V] = {"all_to_all_v", .split_input = true, .split_output = true, .uneven = true},
};

static unsigned draw_ranks(uint64_t *state) {
    unsigned some = (unsigned)draw(state) & ALL_RANKS;
    return (unsigned[]){NO_RANKS, ALL_RANKS, some}[draw_below(state, 3)];
}

struct call random_call(enum collective collective, size_t bytes, int nranks, uint64_t seed) {
    struct call call = {.collective = collective, .seed = seed};
    uint64_t state = derive(seed, collective);
    call.type = (weft_type_t)draw_below(&state, TYPES);
    call.op = (weft_op_t)draw_below(&state, is_integer(call.type) ? OPS : WEFT_BAND);
    if (shapes[collective].reduces && call.op == WEFT_SUM) call.premul = (enum premul)draw_below(&state, 3);
    call.count = (bytes + type_bytes(call.type) - 1) / type_bytes(call.type);
    call.root = draw_below(&state, (size_t)nranks);
    call.in_place = draw_ranks(&state);
    call.misaligned = draw_ranks(&state);
    call.scattered = draw_below(&state, 2);
    return call;
}

uint64_t rank_seed(const struct call *call, int rank) {
    return derive(~call->seed, (uint64_t)rank);
}

uint64_t premul_scalar(const struct call *call, int rank) {
    static const double scalars[] = {2, -1, -2, 1};
    return encode(call->type, scalars[(call->seed + (uint64_t)rank) % LENGTH(scalars)]);
}

static uint64_t pair_seed(const struct call *call, int from, int to) {
    return derive(call->seed, (uint64_t)from * MAX_RANKS + (uint64_t)to);
}

size_t block_count(const struct call *call, int from, int to) {
    const struct shape *shape = &shapes[call->collective];
    if (!shape->uneven) return call->count;
    if (!shape->split_input) to = from;
    if (!shape->split_output) from = to;
    /* A rank that works in place gets as much from a peer as it gives. */
    uint64_t state = call->in_place && from > to ? pair_seed(call, to, from) : pair_seed(call, from, to);
    switch (draw_below(&state, 4)) {
    case 0: return 0;
    case 1: return call->count;
    default: return draw(&state) % (call->count + 1);
    }
}

/* No partial result of 16 such floats, pre-multiplied or not, is rounded. */
static uint64_t exact_float(const struct call *call, int rank, uint64_t state) {
    if (call->op == WEFT_PROD) {
        static const double factors[] = {1, -1, 2, -2, 0.5, -0.5};
        double factor = factors[draw_below(&state, rank < 8 ? LENGTH(factors) : 2)];
        return encode(call->type, rank == 0 ? 1.5 * factor : factor);
    }
    int limit = type_bytes(call->type) >= sizeof(float) ? 1 << 18 : 8;
    return encode(call->type, draw_below(&state, 2 * (size_t)limit + 1) - limit);
}

static uint64_t element(const struct call *call, int from, int to, size_t index) {
    const struct shape *shape = &shapes[call->collective];
    uint64_t seed = derive(pair_seed(call, from, shape->split_input ? to : 0), index);
    if (call->value) return call->value(call, from, seed);
    if (shape->reduces && !is_integer(call->type)) return exact_float(call, from, seed);
    /* Keep products and bitwise results from collapsing into all zeros or all ones. */
    if (call->op == WEFT_BAND) seed |= derive(seed, 1) | derive(seed, 2);
    if (call->op == WEFT_BOR) seed &= derive(seed, 1) & derive(seed, 2);
    return seed >> (64 - 8 * type_bytes(call->type)) | (call->op == WEFT_PROD);
}

static uint64_t reduced_element(const struct call *call, int nranks, int to, size_t index) {
    uint64_t elements[MAX_RANKS];
    for (int from = 0; from < nranks; from++) {
        elements[from] = element(call, from, to, index);
        if (!call->premul) continue;
        uint64_t factors[] = {elements[from], premul_scalar(call, from)};
        elements[from] = reduce_elements(call->type, WEFT_PROD, factors, 2);
    }
    return reduce_elements(call->type, call->op, elements, nranks);
}

void repeat_bytes(void *memory, size_t period, size_t bytes) {
    for (size_t done = period; done < bytes; done *= 2)
        memcpy((char *)memory + done, memory, done < bytes - done ? done : bytes - done);
}

void write_block(const struct call *call, int from, int to, void *block) {
    size_t count = block_count(call, from, to), width = type_bytes(call->type);
    for (size_t i = 0; i < count && i < PERIOD; i++)
        store_element(call->type, block, i, element(call, from, to, i));
    repeat_bytes(block, PERIOD * width, count * width);
}

void write_reduced_block(const struct call *call, int nranks, int to, void *block) {
    size_t count = block_count(call, 0, to), width = type_bytes(call->type);
    for (size_t i = 0; i < count && i < PERIOD; i++)
        store_element(call->type, block, i, reduced_element(call, nranks, to, i));
    repeat_bytes(block, PERIOD * width, count * width);
}
