/* Moving a transfer's bytes, slice by slice. The slices take the lanes in turn. */
#include "agent/pair.h"

#include "base/hash.h"

#include <string.h>

enum { LINE_BYTES = 64, TURN_BYTES = 512 };

struct slice {
    struct weft_trail extents;
    struct weft_header header;
    struct weft_channel *lane;
    bool is_scattered;
};

struct slicer {
    struct weft_pair *pair;
    const struct weft_pair_cargo *cargo;
    struct weft_trail rest;
    size_t count;
};

static struct slicer begin_slicing(struct weft_pair *pair, const struct weft_pair_cargo *cargo) {
    return (struct slicer){pair, cargo, {cargo->extents, 0}, 0};
}

static bool has_more(const struct slicer *slicer) {
    return slicer->rest.next < slicer->cargo->extents + slicer->cargo->count;
}

static struct slice cut(struct slicer *slicer) {
    const struct weft_pair *pair = slicer->pair;
    const struct weft_pair_way *way = &slicer->cargo->way;
    struct weft_trail first = slicer->rest;
    size_t bytes = 0, number = slicer->count++;
    for (size_t i = 0; i < way->slice_extents && bytes < way->slice_bytes && has_more(slicer); i++)
        bytes += weft_trail_take(&slicer->rest, way->slice_bytes - bytes).bytes;
    return (struct slice){first,
                          {weft_hash(weft_hash(0, pair->serial), number), bytes},
                          pair->lanes[number % (size_t)pair->nlanes],
                          way->kind == WEFT_SCATTERED && bytes > WEFT_SMALL_BYTES};
}

static struct weft_scattering scattering_of(const struct slicer *slicer, const struct slice *slice) {
    return (struct weft_scattering){slicer->cargo->buffer, slicer->pair->window->start, slice->extents};
}

/* ---- Copies, by the host or by the window's GPU ---- */

struct copy {
    char *to;
    const char *from;
    size_t bytes;
};

/* Stores past the cache pay only for whole lines. */
static void make_copy(const struct weft_pair *pair, struct copy copy, bool streams) {
    const void *from = copy.from;
    void *to = copy.to;
    if (pair->window->gpu)
        weft_mover_add(pair->mover, to, from, copy.bytes);
    else if (streams && copy.bytes >= TURN_BYTES)
        pair->agent->kernels->copy(&(struct weft_operands){&from, NULL, &to, 1, 1, .stream = true},
                                   copy.bytes);
    else
        memcpy(to, from, copy.bytes);
}

static void take_turn(const struct weft_pair *pair, struct copy *copy) {
    size_t bytes = TURN_BYTES - (uintptr_t)copy->to % LINE_BYTES;
    if (bytes > copy->bytes) bytes = copy->bytes;
    make_copy(pair, (struct copy){copy->to, copy->from, bytes}, true);
    *copy = (struct copy){copy->to + bytes, copy->from + bytes, copy->bytes - bytes};
}

/* Between memory that is in no cache, a CPU takes a while to get going on each page. With two at a time, it
 * does not idle meanwhile. */
static void interleave(const struct weft_pair *pair, struct copy *one, struct copy *other) {
    while (one->bytes > 0 && other->bytes > 0) take_turn(pair, one), take_turn(pair, other);
}

static bool finish_copies(struct weft_pair *pair, bool streams) {
    if (streams) pair->agent->kernels->fence();
    weft_status_t status = pair->window->gpu ? weft_mover_finish(pair->mover) : WEFT_OK;
    return status == WEFT_OK || weft_pair_fail(pair, status);
}

/* Whether the destination is written past the CPU's cache, which it would not fit. */
static bool is_streamed(const struct weft_pair *pair, const struct weft_pair_cargo *cargo) {
    return !pair->window->gpu && cargo->bytes >= pair->cluster.l3_bytes / 2;
}

/* The CPU cannot guess where the next extent is, and would wait for its pages to be translated. */
static void look_ahead(const char *window, const struct weft_extent *next) {
    enum { PAGE_BYTES = 4096, PAGES = 4 };
    for (size_t at = 0; at < next->bytes && at < PAGES * PAGE_BYTES; at += PAGE_BYTES)
        __builtin_prefetch(window + next->from + at);
}

static bool pack(struct weft_pair *pair, struct slice slice, char *message) {
    char *packed = pair->window->gpu ? weft_mover_staging(pair->mover) : message;
    for (size_t at = 0; at < slice.header.bytes;) {
        struct weft_extent extent = weft_trail_take(&slice.extents, slice.header.bytes - at);
        if (!pair->window->gpu && at + extent.bytes < slice.header.bytes)
            look_ahead(pair->window->start, slice.extents.next);
        make_copy(pair, (struct copy){packed + at, pair->window->start + extent.from, extent.bytes}, false);
        at += extent.bytes;
    }
    if (!finish_copies(pair, false)) return false;
    if (packed != message) memcpy(message, packed, slice.header.bytes);
    return true;
}

static bool unpack(struct weft_pair *pair, struct slice slice, const char *packed, bool streams) {
    if (pair->window->gpu) packed = memcpy(weft_mover_staging(pair->mover), packed, slice.header.bytes);
    for (size_t at = 0; at < slice.header.bytes;) {
        struct weft_extent extent = weft_trail_take(&slice.extents, slice.header.bytes - at);
        make_copy(pair, (struct copy){pair->window->start + extent.to, packed + at, extent.bytes}, streams);
        at += extent.bytes;
    }
    return finish_copies(pair, streams);
}

static bool fetch(struct weft_pair *pair, struct slice slice, const char *mapped, bool streams) {
    struct copy open = {pair->window->start, mapped, 0};
    for (size_t left = slice.header.bytes; left > 0;) {
        struct weft_extent extent = weft_trail_take(&slice.extents, left);
        struct copy next = {pair->window->start + extent.to, mapped + extent.from, extent.bytes};
        left -= extent.bytes;
        if (streams) interleave(pair, &open, &next);
        if (next.bytes == 0) continue;
        make_copy(pair, open, streams);
        open = next;
    }
    make_copy(pair, open, streams);
    return finish_copies(pair, streams);
}

/* ---- Sending ---- */

/* A slice that was packed further ahead would have left the cache by the time that the network takes it. */
static bool may_send(struct slice slice) {
    return weft_channel_has_room(slice.lane, slice.header.bytes) &&
           (slice.is_scattered || weft_channel_settled(slice.lane));
}

static bool send_slice(const struct slicer *slicer, struct slice slice) {
    struct weft_pair *pair = slicer->pair;
    for (struct weft_lull lull = {0}; !may_send(slice);)
        if (!weft_pair_wait(pair, &lull)) return false;
    if (slice.is_scattered) {
        struct weft_scattering source = scattering_of(slicer, &slice);
        weft_net_borrow_scattered(slice.lane, &source);
    } else {
        char *message = weft_channel_claim(slice.lane, slice.header.bytes, false);
        if (!message || !pack(pair, slice, message)) return false;
    }
    weft_channel_post(slice.lane, slice.header);
    weft_mesh_progress(&pair->mesh);
    return weft_pair_is_well(pair);
}

bool weft_carry_send(struct weft_pair *pair, const struct weft_pair_cargo *cargo) {
    for (struct slicer slicer = begin_slicing(pair, cargo);
         cargo->way.kind != WEFT_MAPPED && has_more(&slicer);)
        if (!send_slice(&slicer, cut(&slicer))) return false;
    return true;
}

bool weft_carry_settle(struct weft_pair *pair) {
    for (int lane = 0; lane < pair->nlanes; lane++)
        for (struct weft_lull lull = {0}; !weft_channel_settled(pair->lanes[lane]);)
            if (!weft_pair_wait(pair, &lull)) return false;
    return true;
}

/* ---- Receiving ---- */

/* The source sees nothing move, so a letter now and then keeps it from timing out. */
static void show_progress(const struct weft_pair *pair, int64_t *shown) {
    const int64_t between_letters = 50 * WEFT_MILLISECOND;
    int64_t now = weft_now();
    if (*shown == 0) *shown = now;
    if (now - *shown < between_letters) return;
    *shown = now;
    weft_send_letter(&pair->mesh, pair->peer, (struct weft_letter){.kind = WEFT_LETTER_KNOCK});
}

static bool copy_from_mapping(struct slicer *slicer) {
    struct weft_pair *pair = slicer->pair;
    const struct weft_node *node = pair->mesh.node;
    for (int64_t shown = 0; has_more(slicer);) {
        show_progress(pair, &shown);
        if (!fetch(pair, cut(slicer), slicer->cargo->mapped, is_streamed(pair, slicer->cargo)) ||
            !weft_pair_is_well(pair) || !weft_neighbour_still_lends(node, &node->neighbours[pair->peer]))
            return false;
    }
    return true;
}

/* The first look at a lane grants its slice a place. */
static struct slice expect_slice(struct slicer *slicer) {
    struct slice slice = cut(slicer);
    struct weft_scattering target = scattering_of(slicer, &slice);
    if (slice.is_scattered) weft_net_expect_scattered(slice.lane, &target);
    weft_channel_await(slice.lane, &slice.header, NULL, &(struct weft_header){0});
    return slice;
}

static bool receive_slice(const struct slicer *slicer, struct slice slice) {
    struct weft_pair *pair = slicer->pair;
    const char *message = weft_pair_await(pair, slice.lane, slice.header);
    if (!message || (!slice.is_scattered && !unpack(pair, slice, message, is_streamed(pair, slicer->cargo))))
        return false;
    weft_channel_release(slice.lane);
    weft_mesh_wake_peers(&pair->mesh);
    return weft_pair_is_well(pair);
}

bool weft_carry_receive(struct weft_pair *pair, const struct weft_pair_cargo *cargo) {
    struct slicer slicer = begin_slicing(pair, cargo);
    if (cargo->way.kind == WEFT_MAPPED) return copy_from_mapping(&slicer);
    struct slice expected[WEFT_PAIR_LANES];
    for (size_t received = 0; received < slicer.count || has_more(&slicer); received++) {
        while (slicer.count < received + (size_t)pair->nlanes && has_more(&slicer)) {
            size_t place = slicer.count % WEFT_PAIR_LANES;
            expected[place] = expect_slice(&slicer);
        }
        if (!receive_slice(&slicer, expected[received % WEFT_PAIR_LANES])) return false;
    }
    return true;
}
