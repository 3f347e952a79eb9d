#include "api/trial.h"

#include "support/memory.h"

#include <string.h>

static void describe_trial(const struct trial *trial) {
    const struct call *call = &trial->call;
    describe(
        "%s of %zu %s, op %d, premul %d, root %d, in place %x, misaligned %x, shared %x/%x, scattered %d, "
        "seed %llu, as rank %d of %d",
        shapes[call->collective].name, call->count, type_name(call->type), call->op, call->premul, call->root,
        call->in_place, call->misaligned, call->shared_input, call->shared_output, call->scattered,
        (unsigned long long)call->seed, trial->rank, trial->nranks);
}

static bool is_scattered(const struct call *call) {
    return call->scattered && call->collective == ALL_TO_ALL_V;
}

static void place_blocks(struct side *side, bool scattered, uint64_t state) {
    int order[MAX_RANKS] = {0};
    for (int i = 0; i < side->blocks; i++) {
        int other = scattered ? draw_below(&state, (size_t)i + 1) : i;
        order[i] = order[other];
        order[other] = i;
    }
    for (int i = 0; i < side->blocks; i++) {
        if (scattered) side->extent += (size_t)draw_below(&state, 4);
        side->offsets[order[i]] = side->extent;
        side->extent += side->counts[order[i]];
    }
}

/* Whether input and output share a buffer. Off the root, gather and scatter have only one of them. */
static bool works_in_place(const struct trial *trial) {
    const struct shape *shape = &shapes[trial->call.collective];
    bool both = (trial->input.used && trial->output.used) || shape->split_input == shape->split_output;
    return both && includes(trial->call.in_place, trial->rank);
}

static void lay_out(struct trial *trial) {
    const struct call *call = &trial->call;
    const struct shape *shape = &shapes[call->collective];
    struct side *input = &trial->input, *output = &trial->output;
    input->used = !shape->root_input || trial->rank == call->root;
    output->used = !shape->root_output || trial->rank == call->root;
    input->blocks = shape->split_input ? trial->nranks : 1;
    output->blocks = shape->split_output ? trial->nranks : 1;
    for (int i = 0; i < input->blocks; i++) input->counts[i] = block_count(call, trial->rank, i);
    for (int i = 0; i < output->blocks; i++) output->counts[i] = block_count(call, i, trial->rank);
    uint64_t seed = rank_seed(call, trial->rank);
    place_blocks(input, is_scattered(call), seed);
    place_blocks(output, is_scattered(call), works_in_place(trial) ? seed : ~seed);
}

static void open_side(const struct trial *trial, struct side *side, struct pool *pool) {
    const struct call *call = &trial->call;
    bool is_input = side == &trial->input;
    uint64_t state = derive(rank_seed(call, trial->rank), is_input);
    bool may_be_null = side->extent == 0 || (!side->used && !works_in_place(trial));
    if (may_be_null && draw_below(&state, 2)) return;

    struct buffer_source source = {.pool = pool};
    source.shared = includes(is_input ? call->shared_input : call->shared_output, trial->rank);
    if (includes(call->misaligned, trial->rank)) source.misalignment = 1 + (size_t)draw_below(&state, 63);
    side->buffer = buffer_open(side->extent * type_bytes(call->type), source);
    side->data = side->buffer.data;
    side->expected = side->buffer.expected;
    side->mirror = side->buffer.mirror;
}

static void open_buffers(struct trial *trial, struct pool *pool) {
    struct side *outer = &trial->input, *inner = &trial->output;
    if (!works_in_place(trial)) {
        open_side(trial, outer, pool);
        open_side(trial, inner, pool);
        return;
    }
    if (inner->blocks > outer->blocks) {
        outer = &trial->output;
        inner = &trial->input;
    }
    open_side(trial, outer, pool);
    if (!outer->data) return;
    size_t offset = outer->blocks > inner->blocks ? outer->offsets[trial->rank] : 0;
    inner->data = outer->data + offset * type_bytes(trial->call.type);
    inner->mirror = outer->mirror + offset * type_bytes(trial->call.type);
    inner->expected = outer->expected + offset * type_bytes(trial->call.type);
}

static void write_input(const struct trial *trial) {
    const struct side *input = &trial->input;
    if (!input->used || !input->data) return;
    size_t width = type_bytes(trial->call.type);
    for (int to = 0; to < input->blocks; to++)
        write_block(&trial->call, trial->rank, to, input->data + input->offsets[to] * width);
    memcpy(input->expected, input->data, input->extent * width);
}

static void write_expected_output(const struct trial *trial) {
    const struct call *call = &trial->call;
    const struct shape *shape = &shapes[call->collective];
    const struct side *output = &trial->output;
    if (!output->used || !output->data) return;
    for (int from = 0; from < output->blocks; from++) {
        unsigned char *block = output->expected + output->offsets[from] * type_bytes(call->type);
        if (shape->reduces)
            write_reduced_block(call, trial->nranks, trial->rank, block);
        else
            write_block(call, shape->root_input ? call->root : from, trial->rank, block);
    }
}

void trial_prepare(struct trial *trial, weft_comm_t comm, struct call call, struct pool *pool) {
    *trial = (struct trial){.call = call, .comm = comm};
    EXPECT_OK(weft_comm_rank(comm, &trial->rank));
    EXPECT_OK(weft_comm_count(comm, &trial->nranks));
    describe_trial(trial);
    lay_out(trial);
    open_buffers(trial, pool);
    write_input(trial);
    write_expected_output(trial);
    buffer_upload(&trial->input.buffer);
    buffer_upload(&trial->output.buffer);
    trial->deferred_scalar = mirror_open(&trial->scalar, sizeof trial->scalar);
}

static weft_status_t issue_uneven(const struct trial *trial, weft_op_t op) {
    /* The call must copy the arrays: these copies are gone before a group runs. */
    struct side in = trial->input, out = trial->output;
    const struct call *call = &trial->call;
    weft_status_t status;
    if (call->collective == REDUCE_SCATTER_V)
        status = weft_reduce_scatter_v(in.mirror, out.mirror, in.counts, call->type, op, trial->comm,
                                       own_stream());
    else if (call->collective == ALL_GATHER_V)
        status = weft_all_gather_v(in.mirror, out.mirror, out.counts, call->type, trial->comm, own_stream());
    else
        status = weft_all_to_all_v(in.mirror, in.counts, call->scattered ? in.offsets : NULL, out.mirror,
                                   out.counts, call->scattered ? out.offsets : NULL, call->type, trial->comm,
                                   own_stream());
    explicit_bzero(&in, sizeof in);
    explicit_bzero(&out, sizeof out);
    return status;
}

static weft_status_t issue(const struct trial *trial, weft_op_t op) {
    const void *input = trial->input.mirror;
    void *output = trial->output.mirror;
    size_t count = trial->call.count;
    weft_type_t type = trial->call.type;
    int root = trial->call.root;
    weft_comm_t comm = trial->comm;
    switch (trial->call.collective) {
    case ALL_REDUCE: return weft_all_reduce(input, output, count, type, op, comm, own_stream());
    case REDUCE: return weft_reduce(input, output, count, type, op, root, comm, own_stream());
    case REDUCE_SCATTER: return weft_reduce_scatter(input, output, count, type, op, comm, own_stream());
    case BROADCAST: return weft_broadcast(input, output, count, type, root, comm, own_stream());
    case ALL_GATHER: return weft_all_gather(input, output, count, type, comm, own_stream());
    case GATHER: return weft_gather(input, output, count, type, root, comm, own_stream());
    case SCATTER: return weft_scatter(input, output, count, type, root, comm, own_stream());
    case ALL_TO_ALL: return weft_all_to_all(input, output, count, type, comm, own_stream());
    default: return issue_uneven(trial, op);
    }
}

weft_status_t trial_issue(struct trial *trial) {
    const struct call *call = &trial->call;
    if (!call->premul) return issue(trial, call->op);

    /* The scalar is right only when its residence says that it is read. */
    bool deferred = call->premul == PREMUL_DEFERRED;
    uint64_t right = premul_scalar(call, trial->rank), wrong = encode(call->type, 3);
    weft_op_t op;
    trial->scalar = deferred ? wrong : right;
    EXPECT_OK(weft_op_create_premul_sum(&op, deferred ? trial->deferred_scalar : &trial->scalar, call->type,
                                        deferred ? WEFT_SCALAR_DEFERRED : WEFT_SCALAR_IMMEDIATE,
                                        trial->comm));
    trial->scalar = deferred ? right : wrong;
    mirror_write(trial->deferred_scalar, &trial->scalar, sizeof trial->scalar);
    weft_status_t status = issue(trial, op);
    EXPECT_OK(weft_op_destroy(op, trial->comm));
    return status;
}

void trial_finish(struct trial *trial) {
    describe_trial(trial);
    buffer_check(&trial->output.buffer, "output");
    buffer_check(&trial->input.buffer, works_in_place(trial) ? "buffer" : "input");
    trial_discard(trial);
}

void trial_discard(struct trial *trial) {
    buffer_check_guards(&trial->input.buffer, "input");
    buffer_check_guards(&trial->output.buffer, "output");
    buffer_close(&trial->input.buffer);
    buffer_close(&trial->output.buffer);
    mirror_close(trial->deferred_scalar);
}

weft_status_t try_call(weft_comm_t comm, struct call call) {
    struct trial trial;
    trial_prepare(&trial, comm, call, NULL);
    weft_status_t status = trial_issue(&trial);
    if (status == WEFT_OK && on_gpu()) {
        wait_for_stream();
        status = weft_comm_check(comm);
    }
    if (status == WEFT_OK)
        trial_finish(&trial);
    else
        trial_discard(&trial);
    return status;
}

void check_call(weft_comm_t comm, struct call call) {
    EXPECT_OK(try_call(comm, call));
}

void check_collectives(weft_comm_t comm, size_t bytes, uint64_t seed) {
    int nranks;
    EXPECT_OK(weft_comm_count(comm, &nranks));
    for (enum collective collective = 0; collective < COLLECTIVES; collective++)
        check_call(comm, random_call(collective, bytes, nranks, seed));
}

struct call plain_call(enum collective collective, size_t count, uint64_t seed) {
    return (struct call){.collective = collective, .type = WEFT_INT32, .count = count, .seed = seed};
}
