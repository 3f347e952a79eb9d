/* Reaching the peers: each rank maps the arenas that it can, and pins memory for the channels to the rest. */
#include "base/log.h"
#include "base/process.h"
#include "executor/cuda/state.h"

#include <stdlib.h>
#include <string.h>

enum { NOTE_BYTES = 512 << 10, FEW_PEERS = 32 };

/* ---- For all who set up ---- */

struct weft_issuer weft_issuer_of(const struct weft_gpu_executor *gpu, int rank) {
    const struct weft_rank_place *ranks = gpu->options->cluster->ranks;
    return (struct weft_issuer){gpu->options->control, rank, ranks[rank].node == ranks[gpu->rank].node};
}

bool weft_island_spans_nodes(const struct weft_gpu_executor *gpu) {
    for (int peer = 0; peer < gpu->nranks; peer++)
        if (weft_seat_of(gpu, peer) >= 0 && !weft_issuer_of(gpu, peer).is_on_this_node) return true;
    return false;
}

weft_status_t weft_gpu_copy(const struct weft_gpu_executor *gpu, void *to, const void *from, size_t bytes) {
    cudaError_t error = cudaMemcpyAsync(to, from, bytes, cudaMemcpyDefault, gpu->own_stream);
    if (error == cudaSuccess) error = cudaStreamSynchronize(gpu->own_stream);
    return weft_cuda_status(error, "reach the communicator's memory");
}

weft_status_t weft_gpu_gather(const struct weft_gpu_executor *gpu, const void *own, size_t bytes,
                              void **all) {
    *all = calloc((size_t)gpu->nranks, bytes);
    return *all ? weft_control_all_gather(gpu->options->control, own, *all, bytes)
                : weft_fail_memory("what the ranks tell each other");
}

/* ---- Meeting ---- */

struct reach {
    uint64_t job; /* rank 0's counts */
    uint8_t seats[WEFT_GPU_SEATS / 8];
};

static bool reaches(const struct reach *reach, int seat) {
    return seat >= 0 && reach->seats[seat / 8] >> seat % 8 & 1;
}

static struct reach map_peers(struct weft_gpu_executor *gpu, const struct weft_arena_card *cards) {
    struct reach reach = {.job = weft_random()};
    for (int peer = 0; peer < gpu->nranks && weft_seat_of(gpu, gpu->rank) >= 0; peer++) {
        int seat = weft_seat_of(gpu, peer);
        if (seat < 0) continue;
        if (peer == gpu->rank || weft_arena_import(gpu->device, weft_issuer_of(gpu, peer), &cards[peer],
                                                   &gpu->imports[seat]) == WEFT_OK)
            reach.seats[seat / 8] |= (uint8_t)(1 << seat % 8);
        else
            weft_log(WEFT_LOG_INFO, "rank %d reaches rank %d through the host: %s", gpu->rank, peer,
                     weft_error_text());
    }
    return reach;
}

static int count_reached(const struct reach *reach) {
    int count = 0;
    for (size_t i = 0; i < sizeof reach->seats; i++) count += __builtin_popcount(reach->seats[i]);
    return count;
}

/* Beyond those of the usual schedules, each peer needs a channel of all-to-all and one of sends, both ways.
 */
static int count_relays(const struct weft_gpu_executor *gpu, int64_t peers) {
    enum { USUAL = 384, EACH = 4 };
    int64_t possible = 2 * peers * gpu->channels, needed = USUAL + EACH * peers;
    if (needed > WEFT_GPU_RELAYS) needed = USUAL + EACH * FEW_PEERS; /* a job that large must do without */
    return (int)(possible < needed ? possible : needed);
}

/* Two ranks use each other's memory only if each has mapped the other's. */
static void keep_mutual(struct weft_gpu_executor *gpu, const struct reach *all) {
    int own = weft_seat_of(gpu, gpu->rank), direct = 0;
    gpu->job = all[0].job;
    gpu->all_direct = true;
    for (int peer = 0; peer < gpu->nranks; peer++) {
        int seat = weft_seat_of(gpu, peer);
        gpu->all_direct &= count_reached(&all[peer]) == gpu->nranks;
        gpu->has_many_relayed |= gpu->nranks - count_reached(&all[peer]) > FEW_PEERS;
        if (!reaches(&all[gpu->rank], seat) || !reaches(&all[peer], own)) continue;
        gpu->peers[seat] = peer == gpu->rank ? gpu->arena.own.start : gpu->imports[seat].start;
        direct += peer != gpu->rank;
    }
    gpu->most_relays = count_relays(gpu, gpu->nranks - 1 - direct);
}

/* Such a peer may release a slot after this rank has left. */
static bool has_foreign_writer(const struct weft_gpu_executor *gpu, const struct weft_arena_card *cards) {
    for (int peer = 0; peer < gpu->nranks; peer++)
        if (weft_is_direct(gpu, peer) && cards[peer].process != gpu->arena.card.process) return true;
    return false;
}

/* Kernels write all over a peer's arena, by this rank's own map. */
static weft_status_t check_cards(const struct weft_gpu_executor *gpu, const struct weft_arena_card *cards) {
    for (int peer = 0; peer < gpu->nranks; peer++)
        if (!weft_arena_card_is_sound(&cards[peer], gpu->map.end))
            return weft_fail(WEFT_PEER_FAILED, "%s sent a malformed account of its GPU's memory",
                             weft_control_name(gpu->options->control, peer).text);
    return WEFT_OK;
}

static weft_status_t meet_peers(struct weft_gpu_executor *gpu) {
    void *cards = NULL, *all = NULL;
    struct reach own = {0};
    weft_status_t status = weft_gpu_gather(gpu, &gpu->arena.card, sizeof gpu->arena.card, &cards);
    if (status == WEFT_OK) status = check_cards(gpu, cards);
    if (status == WEFT_OK) own = map_peers(gpu, cards);
    if (status == WEFT_OK) status = weft_gpu_gather(gpu, &own, sizeof own, &all);
    if (status == WEFT_OK) keep_mutual(gpu, all);
    /* After a failure, a peer of this process may still be about to take its share. */
    if (status != WEFT_OK || has_foreign_writer(gpu, cards)) weft_arena_keep_for_good(&gpu->arena);
    weft_arena_stop_offering(&gpu->arena);
    free(cards);
    free(all);
    return status;
}

/* ---- Opening and closing ---- */

static weft_status_t pin_memory(struct weft_gpu_executor *gpu) {
    size_t relays = (size_t)gpu->most_relays, program_bytes = gpu->map.scratch - gpu->map.programs,
           notes = NOTE_BYTES + (4 * sizeof(uint64_t) * (size_t)gpu->nranks / WEFT_GPU_PAGE_BYTES + 1) *
                                    WEFT_GPU_PAGE_BYTES,
           ring_bytes = WEFT_CHANNEL_ROOM * weft_relayed_slot_bytes(gpu);
    size_t report = weft_divide_up(sizeof *gpu->site.report, WEFT_GPU_PAGE_BYTES) * WEFT_GPU_PAGE_BYTES;
    size_t counters = report + program_bytes + 2 * notes, slots = counters + relays * WEFT_GPU_LINE_BYTES;
    gpu->relays = calloc(relays + 1, sizeof *gpu->relays);
    if (!gpu->relays) return weft_fail_memory("the channels");
    weft_status_t status = weft_spare_take(WEFT_PINNED, slots + relays * ring_bytes, &gpu->pinned);
    if (status != WEFT_OK) return status;
    char *pinned = gpu->pinned->start;
    gpu->site.report = memset(pinned, 0, report);
    gpu->programs_on_host = (uint32_t *)(pinned + report);
    gpu->notes.start = pinned + report + program_bytes;
    gpu->notes.half_bytes = notes;
    for (size_t i = 0; i < relays; i++) {
        gpu->relays[i].counters = memset(pinned + counters + i * WEFT_GPU_LINE_BYTES, 0, WEFT_GPU_LINE_BYTES);
        gpu->relays[i].slots = pinned + slots + i * ring_bytes;
    }
    return WEFT_OK;
}

static weft_status_t write_ports(struct weft_gpu_executor *gpu) {
    struct weft_gpu_port *ports = calloc(1, gpu->map.moves_made);
    if (!ports) return weft_fail_memory("the channels");
    weft_ports_describe(gpu, ports);
    gpu->site.ports = (struct weft_gpu_port *)gpu->arena.own.start;
    gpu->site.moves_made = (uint64_t *)(gpu->arena.own.start + gpu->map.moves_made);
    gpu->site.broken = (uint64_t *)(gpu->arena.own.start + gpu->map.broken);
    gpu->site.counters = (struct weft_gpu_counters *)(gpu->arena.own.start + gpu->map.counters);
    gpu->site.unbound = (uint64_t *)(gpu->arena.own.start + gpu->map.unbound);
    weft_status_t status = weft_gpu_copy(gpu, gpu->site.ports, ports, gpu->map.moves_made);
    free(ports);
    return status;
}

static weft_status_t wipe_arena(const struct weft_gpu_executor *gpu) {
    cudaError_t error = cudaMemsetAsync(gpu->arena.own.start, 0, gpu->map.scratch, gpu->own_stream);
    return weft_cuda_status(error == cudaSuccess ? cudaStreamSynchronize(gpu->own_stream) : error,
                            "wipe memory");
}

/* The arena is wiped before any peer hears of it. */
weft_status_t weft_links_open(struct weft_gpu_executor *gpu) {
    weft_ports_draw_map(gpu);
    weft_status_t status =
        weft_arena_create(gpu->device, gpu->map.end, weft_island_spans_nodes(gpu), &gpu->arena);
    if (status == WEFT_OK) status = wipe_arena(gpu);
    if (status == WEFT_OK) status = meet_peers(gpu);
    if (status == WEFT_OK) status = pin_memory(gpu);
    if (status == WEFT_OK) status = weft_direct_open(gpu);
    return status == WEFT_OK ? write_ports(gpu) : status;
}

void weft_links_close(struct weft_gpu_executor *gpu) {
    weft_direct_close(gpu);
    for (int seat = 0; seat < WEFT_GPU_SEATS; seat++) weft_import_close(&gpu->imports[seat]);
    weft_arena_stop_offering(&gpu->arena);
    weft_import_close(&gpu->arena.own);
    weft_spare_return(gpu->pinned);
    weft_index_free(&gpu->relay_numbers);
    free(gpu->relays);
}
