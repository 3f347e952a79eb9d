/* One move on one slice: the executor's inner loop. */
#include "executor/host/run.h"

#include <inttypes.h>

#define INLINE static inline __attribute__((always_inline))

/* A move in hand. Its arrays have an entry for each source and then for each destination. */
struct act {
    struct weft_run *run;
    int lane;
    int nsources, ndestinations;
    bool plain;      /* one block, of a call that is neither uneven nor pre-multiplied */
    char **messages; /* of peers; NULL for a destination that borrows */
    void **pointers; /* for the kernel */

    const struct weft_recipe *recipe;
    const struct weft_move *move;
    size_t first; /* the slice's first element within each block */
    size_t count; /* in all of the move's blocks */
    uint64_t signature;
    void *landing; /* where a lone peer's message is only copied to, or NULL */
};

/* ---- Blocks ---- */

INLINE int count_blocks(const struct act *act) {
    return act->plain ? 1 : act->move->nblocks;
}

INLINE size_t block_length(const struct act *act, int block) {
    const struct weft_side *side = act->move->writes_output ? &act->run->output : &act->run->input;
    if (!act->plain && side->blocks.counts)
        return weft_block_is_vacant(&act->recipe->program->schedule, block) ? 0 : side->blocks.counts[block];
    return weft_block_length(&act->recipe->cut, block);
}

INLINE size_t slice_length(const struct act *act, int index) {
    const struct weft_move *move = act->move;
    const struct weft_schedule *schedule = &act->recipe->program->schedule;
    size_t length = block_length(
        act, index == 0 ? move->block : weft_block_of(schedule, &move->step->blocks, index, move->turn));
    if (length <= act->first) return 0;
    return length - act->first < act->recipe->cut.slice ? length - act->first : act->recipe->cut.slice;
}

/* The slice of an end's block, which is not empty. */
INLINE char *locate(const struct act *act, const struct weft_end *end, int index) {
    const struct weft_schedule *schedule = &act->recipe->program->schedule;
    int turn = act->move->turn;
    if (end->kind == WEFT_SCRATCH) {
        int blocks = schedule->scratch_blocks;
        int block = index == 0 ? end->block : weft_set_member(end->set, index, turn, blocks);
        return (char *)act->run->scratch.start +
               ((size_t)act->lane * (size_t)blocks + (size_t)block) * act->recipe->scratch_bytes;
    }
    size_t block = (size_t)(index == 0 ? end->block : weft_block_of(schedule, end->set, index, turn));
    const struct weft_side *side = end->kind == WEFT_INPUT ? &act->run->input : &act->run->output;
    size_t offset = !act->plain && side->blocks.offsets ? side->blocks.offsets[block] : block * side->stride;
    return side->start + (offset + act->first) * act->recipe->widths[WEFT_RAW];
}

/* ---- Peers ---- */

INLINE struct weft_header header_for(const struct act *act, enum weft_form form) {
    return (struct weft_header){act->signature, act->count * act->recipe->widths[form]};
}

__attribute__((noinline)) void weft_move_report_mismatch(const struct weft_run *run, int peer,
                                                         struct weft_header found, size_t length) {
    struct weft_mesh *mesh = run->mesh;
    uint64_t their_length = found.signature - run->signature;
    if (run->call->shape.collective == WEFT_ALL_TO_ALL_V && their_length < UINT64_C(1) << 48)
        weft_set_error("in all_to_all_v, rank %d sends %" PRIu64 " elements to rank %d, which expects %zu",
                       peer, their_length, mesh->options.rank, length);
    else
        weft_set_error("rank %d got a message from %s that belongs to another collective, or to one with "
                       "other arguments",
                       mesh->options.rank, weft_control_name(mesh->options.control, peer).text);
    weft_mesh_suspect(mesh, peer, WEFT_MISMATCH);
}

/* Returns a peer that is not ready, or -1. */
INLINE int find_unready(const struct act *act) {
    const struct weft_move *move = act->move;
    int unready = -1;
    for (int i = 0; i < act->nsources; i++) {
        struct weft_channel *channel = move->sources[i].channel;
        /* Awaiting is what grants a network peer its place, so that cannot wait for the others. */
        if (!channel || (unready >= 0 && !channel->is_network)) continue;
        struct weft_header wanted = header_for(act, move->forms[i]), found;
        bool has_come = weft_channel_await(channel, &wanted, act->landing, &found);
        if (has_come && weft_headers_match(wanted, found)) continue;
        if (has_come)
            weft_move_report_mismatch(act->run, channel->peer, found, block_length(act, move->block));
        if (unready < 0) unready = channel->peer;
    }
    size_t bytes = header_for(act, move->step->result).bytes;
    for (int i = 0; i < act->ndestinations && unready < 0; i++) {
        struct weft_channel *channel = move->destinations[i].channel;
        if (channel && !weft_channel_has_room(channel, bytes)) unready = channel->peer;
    }
    return unready;
}

INLINE bool may_lend(const struct act *act, size_t bytes) {
    enum weft_lending lending = act->move->step->lending;
    return bytes > WEFT_NEVER_LENT_BYTES &&
           (lending == WEFT_LEND_ALWAYS || (lending == WEFT_LEND_OUT_OF_PLACE && !act->run->in_place));
}

INLINE bool may_lend_source(const struct act *act) {
    const struct weft_move *move = act->move;
    if (!act->plain && act->run->call->shape.premultiplied) return false;
    return !move->writes_output || (move->copies && move->sources->kind == WEFT_INPUT &&
                                    move->sources->block == move->destinations->block);
}

INLINE enum weft_loan_kind loan_kind(const struct act *act) {
    if (!act->recipe->combine) return WEFT_LOAN_COPIED;
    return act->move->writes_output || act->run->in_place ? WEFT_LOAN_CHANGING : WEFT_LOAN_COMBINED;
}

/* Returns whether the channel takes a loan in place of a copy. The source is the better one: it does not
 * change, so its lines need not come back to this core. */
INLINE bool lend(const struct act *act, struct weft_channel *channel, size_t bytes, bool *lent_output) {
    const struct weft_move *move = act->move;
    if (!may_lend(act, bytes)) return false;
    if (may_lend_source(act) &&
        weft_channel_borrow(channel, locate(act, move->sources, 0), bytes, loan_kind(act)))
        return true;
    if (!move->writes_output ||
        !weft_channel_borrow(channel, locate(act, move->destinations, 0), bytes, loan_kind(act)))
        return false;
    return *lent_output = true;
}

INLINE bool open_messages(const struct act *act, bool *lent_output) {
    const struct weft_move *move = act->move;
    for (int i = 0; i < act->nsources; i++) {
        struct weft_channel *channel = move->sources[i].channel;
        if (channel && !(act->messages[i] = (char *)weft_channel_read(channel, act->landing))) return false;
    }
    const struct weft_recipe *recipe = act->recipe;
    size_t bytes = header_for(act, move->step->result).bytes;
    bool one_width = recipe->widths[WEFT_PARTIAL] == recipe->widths[WEFT_RAW];
    for (int i = 0; i < act->ndestinations; i++) {
        struct weft_channel *channel = move->destinations[i].channel;
        if (!channel) continue;
        bool borrows = lend(act, channel, bytes, lent_output);
        char *message = act->messages[act->nsources + i] =
            borrows ? NULL : weft_channel_claim(channel, bytes, one_width);
        if (!borrows && !message) return false;
    }
    return true;
}

/* Sending comes first, because a peer waits for it. */
INLINE bool close_messages(const struct act *act) {
    const struct weft_move *move = act->move;
    for (int i = 0; i < act->nsources; i++)
        if (move->sources[i].channel && !weft_channel_intact(move->sources[i].channel)) return false;
    for (int i = 0; i < act->ndestinations; i++)
        if (move->destinations[i].channel)
            weft_channel_post(move->destinations[i].channel, header_for(act, move->step->result));
    for (int i = 0; i < act->nsources; i++)
        if (move->sources[i].channel) weft_channel_release(move->sources[i].channel);
    return true;
}

/* ---- The work ---- */

/* `done` elements of each message belong to earlier blocks. */
INLINE void process_block(const struct act *act, int index, size_t done, size_t count, bool stream) {
    const struct weft_move *move = act->move;
    const struct weft_recipe *recipe = act->recipe;
    const struct weft_run *run = act->run;
    const void **sources = (const void **)act->pointers;
    void **destinations = act->pointers + act->nsources;
    struct weft_operands operands = {sources, move->forms,        destinations, act->nsources,
                                     0,       move->step->result, stream};
    size_t width = recipe->widths[operands.result];

    for (int i = 0; i < act->nsources; i++) {
        const struct weft_end *end = &move->sources[i];
        sources[i] =
            end->channel ? act->messages[i] + done * recipe->widths[move->forms[i]] : locate(act, end, index);
        if (act->plain || end->kind != WEFT_INPUT || !run->call->shape.premultiplied) continue;
        run->kernels->scale(recipe->reduction.type, run->scaled.start, sources[i], &run->scalar, count);
        sources[i] = run->scaled.start;
    }
    for (int i = 0; i < act->ndestinations; i++) {
        char *message = move->destinations[i].channel ? act->messages[act->nsources + i] : NULL;
        if (!move->destinations[i].channel)
            destinations[operands.ndestinations++] = locate(act, &move->destinations[i], index);
        else if (message)
            destinations[operands.ndestinations++] = message + done * width;
    }
    if (move->copies)
        run->kernels->copy(&operands, count * width);
    else
        recipe->combine(&recipe->reduction, &operands, count);
}

INLINE void process(const struct act *act, bool lent_output) {
    const struct weft_move *move = act->move;
    /* In place, the output's lines have just been read and are in the cache anyway. */
    bool stream = act->recipe->streams && move->writes_output && !lent_output && !act->run->in_place;
    size_t done = 0;
    for (int index = 0; index < count_blocks(act); index++) {
        size_t count = act->plain ? act->count : slice_length(act, index);
        if (count > 0) process_block(act, index, done, count, stream);
        done += count;
    }
    if (stream) act->run->kernels->fence();
}

INLINE bool try_act(struct act act) {
    struct weft_run *run = act.run;
    struct weft_cursor *cursor = &run->cursors[act.lane];
    const struct weft_move *move = act.move = cursor->move;
    act.recipe = run->recipe;
    act.first = cursor->slice * act.recipe->cut.slice;
    act.signature = run->signature;
    for (int index = 0; index < count_blocks(&act); index++) act.count += slice_length(&act, index);
    if (act.count == 0 && cursor->slice > 0) return true;
    /* Only the two ends know such a block's length, so it goes where the other end checks it. */
    if (!act.plain && run->call->shape.collective == WEFT_ALL_TO_ALL_V)
        act.signature += block_length(&act, move->block);
    if (act.nsources == 1 && move->copies && move->writes_output && count_blocks(&act) == 1 && act.count > 0)
        act.landing = locate(&act, move->destinations, 0);

    bool lent_output = false;
    cursor->awaited = find_unready(&act);
    if (cursor->awaited >= 0 || !open_messages(&act, &lent_output)) return false;
    process(&act, lent_output);
    return close_messages(&act);
}

/* The commonest moves are compiled once more with their shape known, which removes the loops. */
#define DEFINE_PLAIN(sources, destinations)                                                        \
    static bool try_##sources##_to_##destinations(struct weft_run *run, int lane) {                \
        char *messages[(sources) + (destinations)] = {0};                                          \
        void *pointers[(sources) + (destinations)];                                                \
        return try_act(                                                                            \
            (struct act){run, lane, sources, destinations, true, messages, .pointers = pointers}); \
    }

DEFINE_PLAIN(1, 1)
DEFINE_PLAIN(1, 2)
DEFINE_PLAIN(2, 1)
DEFINE_PLAIN(2, 2)

static bool try_any(struct weft_run *run, int lane) {
    const struct weft_move *move = run->cursors[lane].move;
    void **space = run->pointers.start;
    return try_act((struct act){run, lane, move->nsources, move->ndestinations, false, (char **)space,
                                .pointers = space + run->recipe->program->widest_move});
}

bool weft_move_try(struct weft_run *run, int lane) {
    const struct weft_move *move = run->cursors[lane].move;
    if (!run->plain || move->nblocks > 1 || move->nsources > 2 || move->ndestinations > 2)
        return weft_moves_rows(&run->call->shape) ? weft_move_try_rows(run, lane) : try_any(run, lane);
    if (move->nsources == 1) return move->ndestinations == 1 ? try_1_to_1(run, lane) : try_1_to_2(run, lane);
    return move->ndestinations == 1 ? try_2_to_1(run, lane) : try_2_to_2(run, lane);
}
