/* Where each channel's slots and counters are.
 *
 * Every rank's arena has the same map, with room for all channels from each rank of the largest node, so two
 * GPUs that reach each other need to agree on nothing more. A channel to any other peer gets a relay in
 * pinned memory when it is first used. The ports of both kinds are written at the start, since later that
 * would take a CUDA call. */
#include "base/log.h"
#include "executor/cuda/state.h"

#include <stdlib.h>
#include <string.h>

#define MIB ((size_t)1 << 20)

enum {
    LINE_BYTES = 128,
    PAGE_BYTES = 4096,
    LEAST_SLOT_BYTES = 16 << 10,
    MOST_SLOT_BYTES = 512 << 10,
    MOST_RELAYED_BYTES = 64 << 10
};

static const size_t slot_budget = 40 * MIB, program_bytes = 4 * MIB, note_bytes = MIB;

/* ---- The map ---- */

static size_t round_up(size_t bytes, size_t unit) {
    return (bytes + unit - 1) / unit * unit;
}

static int count_seats(const struct weft_gpu_executor *gpu) {
    int seats = gpu->options->cluster->largest_node;
    return seats < WEFT_GPU_DIRECT_PEERS ? seats : WEFT_GPU_DIRECT_PEERS;
}

static size_t ring_bytes(const struct weft_gpu_executor *gpu) {
    return WEFT_CHANNEL_ROOM * (WEFT_GPU_LABEL_BYTES + gpu->site.slot_bytes);
}

static size_t count_direct_ports(const struct weft_gpu_executor *gpu) {
    return 2 * (size_t)count_seats(gpu) * (size_t)gpu->channels;
}

static void draw_map(struct weft_gpu_executor *gpu) {
    size_t rings = (size_t)(count_seats(gpu) - 1) * (size_t)gpu->channels, slot = MOST_SLOT_BYTES;
    if (gpu->options->cluster->nnodes > 1) slot = MOST_RELAYED_BYTES;
    while (slot > LEAST_SLOT_BYTES && rings * WEFT_CHANNEL_ROOM * slot > slot_budget) slot /= 2;
    gpu->site.slot_bytes = slot;

    struct weft_arena_map *map = &gpu->map;
    map->moves_made =
        round_up((count_direct_ports(gpu) + WEFT_GPU_RELAYS) * sizeof(struct weft_gpu_port), PAGE_BYTES);
    map->counters = map->moves_made + PAGE_BYTES;
    map->board = map->counters + count_direct_ports(gpu) * LINE_BYTES;
    map->programs = map->board + 2 * 2 * WEFT_GPU_QUICK_BYTES;
    map->scratch = map->programs + program_bytes;
    map->slots = map->scratch + (size_t)gpu->blocks * 2 * slot;
    map->end = map->slots + rings * ring_bytes(gpu);
}

/* ---- Ports ---- */

static int seat_of(const struct weft_gpu_executor *gpu, int rank) {
    const struct weft_rank_place *ranks = gpu->options->cluster->ranks;
    return ranks[rank].node == ranks[gpu->rank].node && ranks[rank].local_rank < WEFT_GPU_DIRECT_PEERS
               ? ranks[rank].local_rank
               : -1;
}

static uint32_t direct_port(const struct weft_gpu_executor *gpu, int seat, int channel, bool sends) {
    return (uint32_t)(2 * (seat * gpu->channels + channel) + sends);
}

/* A rank has no rings from itself. */
static char *ring_in(const struct weft_gpu_executor *gpu, int receiver, int sender, int channel) {
    size_t ring = (size_t)(sender - (sender > receiver)) * (size_t)gpu->channels + (size_t)channel;
    return gpu->peers[receiver] + gpu->map.slots + ring * ring_bytes(gpu);
}

static uint64_t *counter_in(const struct weft_gpu_executor *gpu, int reader, int writer, int channel,
                            bool reader_sends) {
    return (uint64_t *)(gpu->peers[reader] + gpu->map.counters +
                        (size_t)direct_port(gpu, writer, channel, reader_sends) * LINE_BYTES);
}

static void describe_ports(const struct weft_gpu_executor *gpu, struct weft_gpu_port *ports) {
    int own = seat_of(gpu, gpu->rank);
    for (int seat = 0; seat < count_seats(gpu); seat++)
        for (int i = 0; i < 2 * gpu->channels && seat != own && gpu->peers[seat]; i++) {
            int channel = i / 2, sends = i % 2;
            ports[direct_port(gpu, seat, channel, sends)] = (struct weft_gpu_port){
                sends ? ring_in(gpu, seat, own, channel) : ring_in(gpu, own, seat, channel),
                counter_in(gpu, own, seat, channel, sends),
                .told = counter_in(gpu, seat, own, channel, !sends)};
        }
    for (int i = 0; i < gpu->most_relays; i++) {
        struct weft_relay_counters *counters = gpu->relays[i].counters;
        ports[count_direct_ports(gpu) + (size_t)i] =
            (struct weft_gpu_port){gpu->relays[i].slots, (uint64_t *)&counters->proxy,
                                   (uint64_t *)&counters->kernel, .wanted = (uint64_t *)&counters->wanted};
    }
}

weft_status_t weft_links_port(struct weft_gpu_executor *gpu, int peer, int channel, bool sends,
                              uint32_t *port) {
    int seat = seat_of(gpu, peer);
    if (seat >= 0 && gpu->peers[seat]) return *port = direct_port(gpu, seat, channel, sends), WEFT_OK;
    int known = gpu->relay_numbers.count;
    int number =
        weft_index_number(&gpu->relay_numbers, (uint64_t)peer << 16 | (uint64_t)channel << 1 | sends);
    if (number < 0) return weft_fail_memory("a channel");
    if (number >= gpu->most_relays)
        return weft_fail(WEFT_OUT_OF_MEMORY,
                         "rank %d needs more than %d channels through the host; lower WEFT_GPU_BLOCKS",
                         gpu->rank, gpu->most_relays);
    *port = (uint32_t)count_direct_ports(gpu) + (uint32_t)number;
    if (number < known) return WEFT_OK;
    gpu->relays[number].peer = peer;
    gpu->relays[number].channel = channel;
    gpu->relays[number].sends = sends;
    /* Release: the proxy sees the relay complete. */
    atomic_store_explicit(&gpu->nrelays, number + 1, memory_order_release);
    return WEFT_OK;
}

/* ---- Opening and closing ---- */

static uint64_t map_peers(struct weft_gpu_executor *gpu, const struct weft_arena_card *cards) {
    uint64_t reached = 0;
    for (int peer = 0; peer < gpu->nranks && seat_of(gpu, gpu->rank) >= 0; peer++) {
        int seat = seat_of(gpu, peer);
        if (seat < 0) continue;
        if (peer == gpu->rank || weft_arena_import(gpu->device, gpu->options->control, peer, &cards[peer],
                                                   &gpu->imports[seat]) == WEFT_OK)
            reached |= UINT64_C(1) << seat;
        else
            weft_log(WEFT_LOG_INFO, "rank %d reaches rank %d through the host: %s", gpu->rank, peer,
                     weft_error_text());
    }
    return reached;
}

/* Two ranks use each other's memory only if each has mapped the other's. */
static void keep_mutual(struct weft_gpu_executor *gpu, const uint64_t *reached) {
    int own = seat_of(gpu, gpu->rank), direct = 0;
    gpu->all_direct = gpu->options->cluster->nnodes == 1;
    for (int peer = 0; peer < gpu->nranks; peer++) {
        int seat = seat_of(gpu, peer);
        gpu->all_direct &= __builtin_popcountll(reached[peer]) == gpu->nranks;
        if (seat < 0 || own < 0 || !(reached[gpu->rank] >> seat & 1) || !(reached[peer] >> own & 1)) continue;
        gpu->peers[seat] = peer == gpu->rank ? gpu->arena.own.start : gpu->imports[seat].start;
        direct += peer != gpu->rank;
    }
    int64_t relays = 2 * (int64_t)(gpu->nranks - 1 - direct) * gpu->channels;
    gpu->most_relays = relays < WEFT_GPU_RELAYS ? (int)relays : WEFT_GPU_RELAYS;
}

/* Such a peer may release a slot after this rank has left. */
static bool has_foreign_writer(const struct weft_gpu_executor *gpu, const struct weft_arena_card *cards) {
    for (int peer = 0; peer < gpu->nranks; peer++)
        if (seat_of(gpu, peer) >= 0 && gpu->peers[seat_of(gpu, peer)] &&
            cards[peer].process != gpu->arena.card.process)
            return true;
    return false;
}

static weft_status_t meet_peers(struct weft_gpu_executor *gpu) {
    struct weft_arena_card *cards = calloc((size_t)gpu->nranks, sizeof *cards);
    uint64_t own = 0, *reached = calloc((size_t)gpu->nranks, sizeof own);
    weft_status_t status = cards && reached ? WEFT_OK : weft_fail_memory("the peers' arenas");
    if (status == WEFT_OK)
        status = weft_control_all_gather(gpu->options->control, &gpu->arena.card, cards, sizeof *cards);
    if (status == WEFT_OK) own = map_peers(gpu, cards);
    if (status == WEFT_OK) status = weft_control_all_gather(gpu->options->control, &own, reached, sizeof own);
    if (status == WEFT_OK) keep_mutual(gpu, reached);
    /* After a failure, a peer of this process may still be about to take its share. */
    if (status != WEFT_OK || has_foreign_writer(gpu, cards)) weft_arena_keep_for_good(&gpu->arena);
    weft_arena_stop_offering(&gpu->arena);
    free(cards);
    free(reached);
    return status;
}

static weft_status_t pin_memory(struct weft_gpu_executor *gpu) {
    size_t relays = (size_t)gpu->most_relays,
           notes = round_up(note_bytes / 2 + 4 * sizeof(uint64_t) * (size_t)gpu->nranks, PAGE_BYTES);
    size_t counters = PAGE_BYTES + program_bytes + 2 * notes, slots = counters + relays * LINE_BYTES;
    gpu->relays = calloc(relays + 1, sizeof *gpu->relays);
    if (!gpu->relays) return weft_fail_memory("the channels");
    weft_status_t status = weft_spare_take(WEFT_PINNED, slots + relays * ring_bytes(gpu), &gpu->pinned);
    if (status != WEFT_OK) return status;
    char *pinned = gpu->pinned->start;
    gpu->site.report = memset(pinned, 0, PAGE_BYTES);
    gpu->programs_on_host = (uint32_t *)(pinned + PAGE_BYTES);
    gpu->notes.start = pinned + PAGE_BYTES + program_bytes;
    gpu->notes.half_bytes = notes;
    for (size_t i = 0; i < relays; i++) {
        gpu->relays[i].counters = memset(pinned + counters + i * LINE_BYTES, 0, LINE_BYTES);
        gpu->relays[i].slots = pinned + slots + i * ring_bytes(gpu);
    }
    return WEFT_OK;
}

static weft_status_t write_ports(struct weft_gpu_executor *gpu, cudaStream_t stream) {
    struct weft_gpu_port *ports = calloc(1, gpu->map.moves_made);
    if (!ports) return weft_fail_memory("the channels");
    describe_ports(gpu, ports);
    gpu->site.ports = (struct weft_gpu_port *)gpu->arena.own.start;
    gpu->site.moves_made = (uint64_t *)(gpu->arena.own.start + gpu->map.moves_made);
    gpu->site.broken = (uint64_t *)(gpu->arena.own.start + gpu->map.counters) - 1;
    cudaError_t error =
        cudaMemcpyAsync(gpu->site.ports, ports, gpu->map.moves_made, cudaMemcpyHostToDevice, stream);
    if (error == cudaSuccess) error = cudaStreamSynchronize(stream);
    free(ports);
    return weft_cuda_status(error, "write to the communicator's memory");
}

/* The arena is wiped before any peer hears of it. The stream is its own, so as not to wait for the program's
 * work. */
weft_status_t weft_links_open(struct weft_gpu_executor *gpu) {
    cudaStream_t stream = NULL;
    draw_map(gpu);
    weft_status_t status = weft_arena_create(gpu->device, gpu->map.end, &gpu->arena);
    if (status == WEFT_OK)
        status =
            weft_cuda_status(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking), "create a stream");
    if (status == WEFT_OK)
        status = weft_cuda_status(cudaMemsetAsync(gpu->arena.own.start, 0, gpu->map.scratch, stream),
                                  "wipe memory");
    if (status == WEFT_OK) status = weft_cuda_status(cudaStreamSynchronize(stream), "wipe memory");
    if (status == WEFT_OK) status = meet_peers(gpu);
    if (status == WEFT_OK) status = pin_memory(gpu);
    if (status == WEFT_OK) status = write_ports(gpu, stream);
    if (stream) cudaStreamDestroy(stream);
    return status;
}

void weft_links_close(struct weft_gpu_executor *gpu) {
    for (int seat = 0; seat < WEFT_GPU_DIRECT_PEERS; seat++) weft_import_close(&gpu->imports[seat]);
    weft_arena_stop_offering(&gpu->arena);
    weft_import_close(&gpu->arena.own);
    weft_spare_return(gpu->pinned);
    weft_index_free(&gpu->relay_numbers);
    free(gpu->relays);
}
