/* Choosing how a transfer's bytes travel, and what a pair keeps of a window for that. */
#include "agent/pair.h"

#include "base/log.h"
#include "channel/memory.h"

#include <stdlib.h>
#include <string.h>

enum {
    CACHED_SLICE_BYTES = 128 << 10,
    LARGE_SLICE_BYTES =
        WEFT_SLOT_BYTES - (16 << 10),  /* with its headers, a whole slot takes TCP one more segment */
    HOST_MAPPED_SLICE_BYTES = 4 << 20, /* between looks for a fault */
    GPU_MAPPED_SLICE_BYTES = 64 << 20,
};

/* It holds its window until that is closed. */
struct weft_binding {
    struct weft_binding *next;
    struct weft_window *window; /* NULL while only the recall remains to be sent */
    bool has_asked_nics;
    uintptr_t buffer; /* the NICs' number for it, or 0 */
    uint64_t lent;    /* the key of a GPU's memory that the peer may have mapped, or 0 */
};

/* ---- Bindings ---- */

static struct weft_binding *bind_window(struct weft_pair *pair) {
    struct weft_binding *binding = pair->bindings;
    while (binding && binding->window != pair->window) binding = binding->next;
    if (binding) return binding;
    if (!(binding = malloc(sizeof *binding))) return weft_pair_fail(pair, weft_fail_memory("a window")), NULL;
    *binding = (struct weft_binding){pair->bindings, .window = pair->window};
    weft_window_hold(pair->window);
    return pair->bindings = binding;
}

static void unbind_window(const struct weft_pair *pair, struct weft_binding *binding) {
    if (binding->buffer && pair->mesh.net) weft_net_deregister(pair->mesh.net, binding->buffer);
    if (binding->window) weft_window_let_go(binding->window);
    binding->window = NULL;
    binding->buffer = 0;
}

/* A mapping would keep a GPU's memory from being freed. Returns false if the channel has no room. */
static bool recall(struct weft_pair *pair, uint64_t key) {
    if (!pair->recalls || !weft_channel_has_room(pair->recalls, sizeof key)) return false;
    memcpy(weft_channel_claim(pair->recalls, sizeof key, false), &key, sizeof key);
    weft_channel_post(pair->recalls, (struct weft_header){0, sizeof key});
    return true;
}

static void hear_recalls(struct weft_pair *pair) {
    for (struct weft_header found; weft_channel_await(pair->recalls, NULL, NULL, &found);) {
        uint64_t key = 0;
        const void *message = weft_channel_read(pair->recalls, NULL);
        if (!message ||
            (found.bytes != sizeof key && !weft_pair_reject(pair, "a recall's length", found.bytes)))
            return;
        memcpy(&key, message, sizeof key);
        weft_channel_release(pair->recalls);
        if (pair->mover) weft_mover_forget(pair->mover, key);
    }
}

void weft_ways_tidy(struct weft_pair *pair) {
    /* The transfer under way may be using a mapping, which no sound peer recalls. */
    if (pair->recalls && !pair->window) hear_recalls(pair);
    if (!pair->must_tidy) return;
    pair->must_tidy = false;
    for (struct weft_binding **place = &pair->bindings, *binding; (binding = *place);) {
        if (binding->window && binding->window != pair->window && binding->window->is_closed)
            unbind_window(pair, binding);
        if (!binding->window && (!binding->lent || recall(pair, binding->lent))) {
            *place = binding->next;
            free(binding);
            continue;
        }
        if (!binding->window) pair->must_tidy = true;
        place = &binding->next;
    }
}

void weft_pair_leave_window(struct weft_pair *pair) {
    if (pair->window && pair->window->is_closed) pair->must_tidy = true;
    pair->window = NULL;
    weft_ways_tidy(pair);
}

void weft_ways_close(struct weft_pair *pair) {
    for (struct weft_binding *binding; (binding = pair->bindings); free(binding)) {
        pair->bindings = binding->next;
        unbind_window(pair, binding);
    }
}

/* ---- The network ---- */

static bool ask_nics(struct weft_pair *pair, struct weft_binding *binding) {
    const struct weft_window *window = pair->window;
    binding->has_asked_nics = true;
    if (window->gpu && pair->settings.gpu_direct == WEFT_OFF) return true;
    struct weft_buffer buffer =
        window->gpu ? weft_gpu_window_buffer(window->gpu) : weft_host_buffer(window->start, window->bytes);
    weft_status_t status = weft_net_register(pair->mesh.net, &buffer, &binding->buffer);
    if (status == WEFT_OK) return true;
    if (window->gpu && pair->settings.gpu_direct == WEFT_ON)
        return weft_pair_fail(
            pair, weft_fail(status, "WEFT_GPU_DIRECT is on, but %s has no GPUDirect RDMA: %s",
                            weft_control_name(pair->control, pair->rank).text, weft_error_text()));
    if (window->gpu)
        weft_log(WEFT_LOG_INFO, "a window has no GPUDirect RDMA, and stages through the host: %s",
                 weft_error_text());
    else
        weft_warn_once("a window will be copied on its way to the network: %s", weft_error_text());
    return true;
}

/* Sets the cargo's buffer if NICs can reach it in place, and that pays. */
static bool find_buffer(struct weft_pair *pair, struct weft_pair_cargo *cargo) {
    if (cargo->bytes <= WEFT_SMALL_BYTES ||
        cargo->bytes < cargo->count * weft_net_shortest_extent(pair->mesh.net))
        return true;
    struct weft_binding *binding = bind_window(pair);
    if (!binding || (!binding->has_asked_nics && !ask_nics(pair, binding))) return false;
    cargo->buffer = binding->buffer;
    return true;
}

/* ---- The node ---- */

static bool lend(struct weft_pair *pair, struct weft_loan *loan) {
    const struct weft_window *window = pair->window;
    if (!window->gpu) {
        if (!weft_memory_locate(window->start, window->bytes, &loan->key, &loan->offset))
            *loan = (struct weft_loan){0};
        return true;
    }
    struct weft_binding *binding = bind_window(pair);
    if (!binding) return false;
    *loan = weft_gpu_window_loan(window->gpu);
    binding->lent = loan->key;
    return true;
}

static weft_status_t map(struct weft_pair *pair, const struct weft_loan *loan, const char **start,
                         size_t *bytes) {
    if (pair->window->gpu) return weft_mover_map(pair->mover, pair->control, pair->peer, loan, start, bytes);
    struct weft_node *node = pair->mesh.node;
    struct weft_view view = {0};
    weft_status_t status = weft_neighbour_view(node, &node->neighbours[pair->peer], loan->key, &view);
    *start = view.start;
    *bytes = view.bytes;
    return status;
}

/* Sets the cargo's mapping, if there can be one. */
static bool borrow(struct weft_pair *pair, struct weft_pair_cargo *cargo, const struct weft_loan *loan) {
    const char *start = NULL;
    size_t bytes = 0;
    if (map(pair, loan, &start, &bytes) != WEFT_OK) {
        if (weft_pair_is_well(pair))
            weft_warn_once("a peer's window cannot be mapped, and will be copied: %s", weft_error_text());
        return true;
    }
    if (loan->offset > bytes) return weft_pair_reject(pair, "a loan's offset", loan->offset);
    for (const struct weft_extent *each = cargo->extents; each < cargo->extents + cargo->count; each++)
        if (!weft_fits(each->from, each->bytes, bytes - loan->offset))
            return weft_pair_reject(pair, "a piece's offset", each->from);
    cargo->mapped = start + loan->offset;
    return true;
}

/* ---- Agreeing ---- */

bool weft_way_offer(struct weft_pair *pair, struct weft_pair_cargo *cargo, struct weft_offer *offer) {
    *offer = (struct weft_offer){.is_on_gpu = pair->window->gpu != NULL};
    if (cargo->count == 0) return true;
    if (!pair->mesh.net) return lend(pair, &offer->loan);
    bool is_well = find_buffer(pair, cargo);
    offer->nics_reach_it = cargo->buffer != 0;
    return is_well;
}

static struct weft_pair_way best_way(const struct weft_pair *pair, const struct weft_pair_cargo *cargo,
                                     bool has_gpu) {
    size_t most_extents = cargo->buffer ? weft_net_most_extents(pair->mesh.net, pair->nlanes) : 0;
    if (most_extents > 0) return (struct weft_pair_way){WEFT_SCATTERED, LARGE_SLICE_BYTES, most_extents};
    if (cargo->mapped)
        return (struct weft_pair_way){WEFT_MAPPED, has_gpu ? GPU_MAPPED_SLICE_BYTES : HOST_MAPPED_SLICE_BYTES,
                                      WEFT_MAX_PIECES};
    return (struct weft_pair_way){
        WEFT_PACKED, pair->mesh.net || has_gpu ? LARGE_SLICE_BYTES : CACHED_SLICE_BYTES, WEFT_MAX_PIECES};
}

bool weft_way_choose(struct weft_pair *pair, struct weft_pair_cargo *cargo, const struct weft_offer *offer) {
    struct weft_net *net = pair->mesh.net;
    bool is_on_gpu = pair->window->gpu != NULL;
    if (net && offer->nics_reach_it && !find_buffer(pair, cargo)) return false;
    if (!net && offer->loan.key && offer->is_on_gpu == is_on_gpu && !borrow(pair, cargo, &offer->loan))
        return false;
    cargo->way = best_way(pair, cargo, is_on_gpu || offer->is_on_gpu);
    return true;
}

bool weft_way_accept(struct weft_pair *pair, struct weft_pair_cargo *cargo, const struct weft_offer *offer,
                     struct weft_pair_way chosen) {
    cargo->way = chosen;
    if (chosen.kind == WEFT_MAPPED && offer->loan.key) return true;
    if (chosen.kind != WEFT_PACKED && !(chosen.kind == WEFT_SCATTERED && offer->nics_reach_it))
        return weft_pair_reject(pair, "a transfer's way", chosen.kind);
    if (chosen.slice_bytes == 0 || chosen.slice_bytes > WEFT_SLOT_BYTES)
        return weft_pair_reject(pair, "a slice's length", chosen.slice_bytes);
    return chosen.slice_extents > 0 || weft_pair_reject(pair, "a slice's count of pieces", 0);
}
