/* Each direction is a ring of cells. A cell holds a message's header and either its bytes, the number of a
 * buffer, or a loan: where to find it in the sender's own memory.
 *
 * Moving cache lines between cores is what costs. So the receiver polls the line that brings the first bytes,
 * and keeps the buffer that it has just read for its own next message, giving its coldest in exchange.
 */
#include "channel/shm.h"

#include "base/cache.h"
#include "channel/cells.h"
#include "channel/mapping.h"
#include "channel/memory.h"

#include <stdlib.h>

/* Below these, a copy costs less than the sender's wait for its loan to end. */
static const size_t least_mapped_loan = 16 << 10, least_system_loan = 64 << 10;

struct shm_channel {
    struct weft_channel common;
    struct weft_node *node;
    struct weft_neighbour *neighbour;
    struct ring *in, *out;
    char *region;
    uint64_t received, sent;
    uint64_t acknowledged, last_loan; /* counts of sent messages */
    uint32_t awaited;                 /* the place and length of the next message, once it has come */
    bool reads_peer;                  /* through the kernel */
    uint8_t places[CELLS];            /* of sent messages, so that their cells need not be read back */
    uint8_t incoming;                 /* the awaited message's place; IN_CELL once its buffer is exchanged */
    uint8_t nspare, spare[WEFT_SHM_BUFFERS]; /* coldest first */
    char *bounce;
};

static struct shm_channel *shm_of(struct weft_channel *channel) {
    return (struct shm_channel *)channel;
}

static char *buffer(const struct shm_channel *shm, size_t number) {
    return shm->region + WEFT_SHM_RING_BYTES + number * WEFT_SLOT_BYTES;
}

weft_status_t weft_shm_open_channel(const struct weft_channel *common, struct weft_channel **channel) {
    const struct weft_mesh_options *options = &common->mesh->options;
    struct weft_node *node = common->mesh->node;
    int other = options->cluster->ranks[common->peer].local_rank, side = node->own > other;
    void *region = NULL;
    weft_status_t status = weft_node_map_region(node, other, common->number, &region);
    if (status != WEFT_OK) return status;
    struct shm_channel *shm = malloc(sizeof *shm);
    if (!shm) {
        weft_mapping_close(region);
        return weft_fail_memory("a channel");
    }
    struct ring *rings = region;
    *shm = (struct shm_channel){*common,
                                node,
                                &node->neighbours[other],
                                &rings[!side],
                                &rings[side],
                                .region = region,
                                .incoming = IN_CELL};
    for (; shm->nspare < WEFT_SHM_BUFFERS; shm->nspare++)
        shm->spare[shm->nspare] = side * WEFT_SHM_BUFFERS + shm->nspare;
    shm->reads_peer =
        options->settings->single_copy != WEFT_OFF && weft_neighbour_is_readable(shm->neighbour);
    if (shm->reads_peer) atomic_store_explicit(&shm->in->reads_sender, true, memory_order_relaxed);
    *channel = &shm->common;
    return WEFT_OK;
}

void weft_shm_free_channel(struct weft_channel *channel) {
    weft_mapping_close(shm_of(channel)->region);
    free(shm_of(channel)->bounce);
    free(channel);
}

/* ---- Receiving ---- */

static struct cell *next_in(const struct shm_channel *shm) {
    return &shm->in->cells[shm->received % CELLS];
}

static size_t length_of(uint32_t place_and_length) {
    return place_and_length % (1U << LENGTH_BITS);
}

static bool is_in_bounds(uint32_t place_and_length) {
    if (__builtin_expect(place_and_length - ((uint32_t)IN_CELL << LENGTH_BITS) <= INLINE_BYTES, true))
        return true;
    uint32_t place = place_and_length >> LENGTH_BITS;
    return (place < IN_CELL || place == ON_LOAN) && length_of(place_and_length) <= WEFT_SLOT_BYTES;
}

__attribute__((cold, noinline)) static void reject(const struct shm_channel *shm, const char *what,
                                                   uint64_t value) {
    weft_mesh_reject(shm->common.mesh, shm->common.peer, what, value);
}

bool weft_shm_await(struct weft_channel *channel, struct weft_header *found) {
    struct shm_channel *shm = shm_of(channel);
    const struct cell *cell = next_in(shm);
    /* Acquire: the rest of the cell, and the bytes that it points to, were written before the number. */
    if (atomic_load_explicit(&cell->number, memory_order_acquire) != (uint32_t)(shm->received + 1))
        return false;
    uint32_t word = shm->awaited = atomic_load_explicit(&cell->place_and_length, memory_order_relaxed);
    if (!is_in_bounds(word)) return reject(shm, "a message's place and length", word), false;
    *found = (struct weft_header){cell->signature, length_of(word)};
    return true;
}

static const void *read_mapped_loan(struct shm_channel *shm, uint64_t key, uint64_t offset) {
    struct weft_view view;
    weft_status_t status = weft_neighbour_view(shm->node, shm->neighbour, key, &view);
    if (status != WEFT_OK) return weft_mesh_suspect(shm->common.mesh, shm->common.peer, status), NULL;
    if (offset > view.bytes || length_of(shm->awaited) > view.bytes - offset)
        return reject(shm, "a loan's offset", offset), NULL;
    return (const char *)view.start + offset;
}

static const void *copy_loan(struct shm_channel *shm, uint64_t address, void *landing) {
    struct weft_mesh *mesh = shm->common.mesh;
    /* Its pid may mean another process. */
    if (!shm->reads_peer) return reject(shm, "a loan's key", 0), NULL;
    if (!landing && !shm->bounce) shm->bounce = malloc(WEFT_SLOT_BYTES);
    if (!landing) landing = shm->bounce;
    if (!landing) return weft_mesh_fail(mesh, weft_fail_memory("a message")), NULL;
    if (weft_neighbour_read(shm->neighbour, landing, address, length_of(shm->awaited))) return landing;
    weft_mesh_suspect(
        mesh, shm->common.peer,
        weft_fail_errno("rank %d cannot read the buffer of rank %d (WEFT_SINGLE_COPY=off avoids that)",
                        mesh->options.rank, shm->common.peer));
    return NULL;
}

__attribute__((noinline)) static const void *read_loan(struct shm_channel *shm, void *landing) {
    const struct loan *loan = &next_in(shm)->loan;
    uint64_t key = atomic_load_explicit(&loan->key, memory_order_relaxed),
             address = atomic_load_explicit(&loan->address, memory_order_relaxed);
    return key ? read_mapped_loan(shm, key, address) : copy_loan(shm, address, landing);
}

const void *weft_shm_read(struct weft_channel *channel, void *landing) {
    struct shm_channel *shm = shm_of(channel);
    shm->incoming = (uint8_t)(shm->awaited >> LENGTH_BITS);
    if (shm->incoming == IN_CELL) return next_in(shm)->bytes;
    return shm->incoming == ON_LOAN ? read_loan(shm, landing) : buffer(shm, shm->incoming);
}

const void *weft_shm_peek(struct weft_channel *channel, struct weft_header wanted) {
    struct shm_channel *shm = shm_of(channel);
    const struct cell *cell = next_in(shm);
    bool is_inline = wanted.bytes <= INLINE_BYTES;
    /* Acquire: as in weft_shm_await(). */
    if (atomic_load_explicit(&cell->number, memory_order_acquire) != (uint32_t)(shm->received + 1))
        return NULL;
    uint32_t word = atomic_load_explicit(&cell->place_and_length, memory_order_relaxed),
             place = word >> LENGTH_BITS;
    if (!weft_headers_match(wanted, (struct weft_header){cell->signature, length_of(word)}) ||
        (is_inline ? place != IN_CELL : place >= IN_CELL))
        return NULL;
    shm->incoming = (uint8_t)place;
    return is_inline ? cell->bytes : buffer(shm, place);
}

bool weft_shm_intact(struct weft_channel *channel) {
    struct shm_channel *shm = shm_of(channel);
    return shm->incoming != ON_LOAN || weft_neighbour_still_lends(shm->node, shm->neighbour);
}

/* Keeps the incoming buffer as the hottest spare, and names the coldest as its replacement. */
static void exchange_buffer(struct shm_channel *shm) {
    uint8_t passed = shm->incoming;
    for (int i = shm->nspare - 1; i >= 0; i--) {
        uint8_t colder = shm->spare[i];
        shm->spare[i] = passed;
        passed = colder;
    }
    atomic_store_explicit(&shm->in->exchanged[shm->received % CELLS], passed, memory_order_relaxed);
    shm->incoming = IN_CELL;
}

void weft_shm_release(struct weft_channel *channel) {
    struct shm_channel *shm = shm_of(channel);
    if (shm->incoming < IN_CELL) exchange_buffer(shm);
    shm->incoming = IN_CELL;
    /* Release: the reads of the message come before its reuse, and `exchanged` before the sender's look. */
    atomic_store_explicit(&shm->in->released, ++shm->received, memory_order_release);
    weft_node_touch(shm->node, shm->neighbour);
}

/* ---- Sending ---- */

static void collect_releases(struct shm_channel *shm) {
    /* Acquire: pairs with the receiver's release. */
    uint64_t released = atomic_load_explicit(&shm->out->released, memory_order_acquire);
    if (released > shm->sent || released < shm->acknowledged) {
        reject(shm, "the count of released messages", released);
        return;
    }
    for (; shm->acknowledged < released; shm->acknowledged++) {
        size_t cell = shm->acknowledged % CELLS;
        if (shm->places[cell] >= IN_CELL) continue;
        uint8_t exchanged = atomic_load_explicit(&shm->out->exchanged[cell], memory_order_relaxed);
        if (exchanged >= IN_CELL) {
            reject(shm, "a buffer's number", exchanged);
            return;
        }
        for (int i = shm->nspare++; i > 0; i--) shm->spare[i] = shm->spare[i - 1];
        shm->spare[0] = exchanged;
    }
}

static bool known_to_fit(const struct shm_channel *shm, size_t bytes) {
    return shm->sent - shm->acknowledged < CELLS && (bytes <= INLINE_BYTES || shm->nspare > 0);
}

bool weft_shm_has_room(struct weft_channel *channel, size_t bytes) {
    struct shm_channel *shm = shm_of(channel);
    if (known_to_fit(shm, bytes)) return true;
    collect_releases(shm);
    return known_to_fit(shm, bytes);
}

void *weft_shm_claim(struct weft_channel *channel, size_t bytes, bool may_overwrite) {
    struct shm_channel *shm = shm_of(channel);
    size_t cell = shm->sent % CELLS;
    if (bytes <= INLINE_BYTES) {
        shm->places[cell] = IN_CELL;
        return shm->out->cells[cell].bytes;
    }
    if (may_overwrite && shm->incoming < IN_CELL) exchange_buffer(shm);
    shm->places[cell] = shm->spare[--shm->nspare];
    return buffer(shm, shm->places[cell]);
}

static bool should_read_through_kernel(const struct shm_channel *shm, size_t bytes,
                                       enum weft_loan_kind kind) {
    int setting = shm->common.mesh->options.settings->single_copy;
    bool pays = kind == WEFT_LOAN_COPIED && bytes >= least_system_loan && weft_kernel_copy_pays();
    return (setting == WEFT_ON || (setting == WEFT_AUTO && pays)) &&
           atomic_load_explicit(&shm->out->reads_sender, memory_order_relaxed);
}

bool weft_shm_borrow(struct weft_channel *channel, const void *data, size_t bytes, enum weft_loan_kind kind) {
    struct shm_channel *shm = shm_of(channel);
    uint64_t key = 0, address = 0;
    if (bytes <= WEFT_NEVER_LENT_BYTES) return false;
    if (bytes < least_mapped_loan || kind == WEFT_LOAN_CHANGING ||
        !weft_memory_locate(data, bytes, &key, &address)) {
        if (!should_read_through_kernel(shm, bytes, kind)) return false;
        key = 0, address = (uintptr_t)data;
    }
    struct loan *loan = &shm->out->cells[shm->sent % CELLS].loan;
    atomic_store_explicit(&loan->key, key, memory_order_relaxed);
    atomic_store_explicit(&loan->address, address, memory_order_relaxed);
    shm->places[shm->sent % CELLS] = ON_LOAN;
    shm->last_loan = shm->sent + 1;
    return true;
}

void weft_shm_post(struct weft_channel *channel, struct weft_header header) {
    struct shm_channel *shm = shm_of(channel);
    struct cell *cell = &shm->out->cells[shm->sent % CELLS];
    uint32_t word = (uint32_t)shm->places[shm->sent % CELLS] << LENGTH_BITS | (uint32_t)header.bytes;
    atomic_store_explicit(&cell->place_and_length, word, memory_order_relaxed);
    cell->signature = header.signature;
    /* Release: publishes the cell and the bytes that it points to. */
    atomic_store_explicit(&cell->number, (uint32_t)++shm->sent, memory_order_release);
    weft_node_touch(shm->node, shm->neighbour);
    /* The answer takes a while to come, so fetching the next cell and the receiver's count costs nothing. */
    struct cell *next = &shm->out->cells[shm->sent % CELLS];
    weft_prefetch_to_write(next);
    if (header.bytes <= INLINE_BYTES)
        weft_prefetch_to_write((char *)next + offsetof(struct cell, bytes) + header.bytes - 1);
    if (shm->nspare == 0 || shm->sent - shm->acknowledged == CELLS) collect_releases(shm);
}

bool weft_shm_settled(struct weft_channel *channel) {
    struct shm_channel *shm = shm_of(channel);
    if (shm->acknowledged < shm->last_loan) collect_releases(shm);
    return shm->acknowledged >= shm->last_loan;
}
