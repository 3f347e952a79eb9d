/* Where each channel's slots and counters are.
 *
 * Every rank's arena has the same map, with room for all channels from each rank of the largest island, so
 * two GPUs that reach each other need to agree on nothing more. A channel to any other peer gets a relay in
 * pinned memory when it is first used. The ports of all kinds are written at the start, since later that
 * would take a CUDA call.
 *
 * The arena's last part is bound to the switch. There, all channels of one sum, or of one copy, have the same
 * slots, each rank in its own memory. */
#include "channel/message.h"
#include "executor/cuda/state.h"
#include "kernels/routing/extents.h"

#define MIB ((size_t)1 << 20)

enum {
    LEAST_SLOT_BYTES = 16 << 10,
    MOST_SLOT_BYTES = 512 << 10,
    MOST_RELAYED_BYTES = 64 << 10,
    SWITCH_KINDS = 2,
};

/* A port's line has its `heard`, and then a receiver's labels: all that its peer writes. */
_Static_assert((1 + WEFT_CHANNEL_ROOM) * sizeof(struct weft_gpu_label) <= WEFT_GPU_LINE_BYTES,
               "labels fit a line");

static const size_t slot_budget = 57 * MIB, program_bytes = 4 * MIB, switch_grain = 2 * MIB;

/* ---- Counting ---- */

int weft_count_seats(const struct weft_gpu_executor *gpu) {
    int seats = gpu->options->cluster->largest_island;
    return seats < WEFT_GPU_SEATS ? seats : WEFT_GPU_SEATS;
}

int weft_seat_of(const struct weft_gpu_executor *gpu, int rank) {
    const struct weft_rank_place *ranks = gpu->options->cluster->ranks;
    return ranks[rank].island == ranks[gpu->rank].island && ranks[rank].island_rank < WEFT_GPU_SEATS
               ? ranks[rank].island_rank
               : -1;
}

/* Of each kind. A copy of the lanes has two blocks for each of its channels, half of which are of one kind.
 */
static int count_switched_channels(const struct weft_gpu_executor *gpu) {
    const struct weft_cluster *cluster = gpu->options->cluster;
    bool possible = cluster->reduces_in_switch && cluster->layout.largest > 1 &&
                    cluster->largest_island <= WEFT_GPU_SEATS && !gpu->options->settings->deterministic;
    return possible ? gpu->blocks / 4 : 0;
}

/* A pair of ranks has its plain channels, and then those of sums and of copies. */
static int count_channels(const struct weft_gpu_executor *gpu) {
    return gpu->channels + SWITCH_KINDS * count_switched_channels(gpu);
}

static uint32_t direct_port(const struct weft_gpu_executor *gpu, int seat, int channel, bool sends) {
    return (uint32_t)(2 * (seat * count_channels(gpu) + channel) + sends);
}

static uint32_t first_relayed_port(const struct weft_gpu_executor *gpu) {
    return direct_port(gpu, weft_count_seats(gpu), 0, false);
}

/* ---- The map ---- */

static size_t round_up(size_t bytes, size_t unit) {
    return (bytes + unit - 1) / unit * unit;
}

void weft_ports_draw_map(struct weft_gpu_executor *gpu) {
    const struct weft_cluster *cluster = gpu->options->cluster;
    size_t plain = WEFT_CHANNEL_ROOM * (size_t)((weft_count_seats(gpu) - 1) * gpu->channels),
           switched =
               WEFT_CHANNEL_ROOM * (size_t)(cluster->layout.smallest * (count_channels(gpu) - gpu->channels)),
           scratch = (size_t)gpu->blocks * WEFT_GPU_BLOCK_SLOTS;
    size_t slot = weft_count_seats(gpu) < gpu->nranks ? MOST_RELAYED_BYTES : MOST_SLOT_BYTES;
    while (slot > LEAST_SLOT_BYTES && (plain + switched + scratch) * slot > slot_budget) slot /= 2;
    gpu->site.slot_bytes = slot;

    struct weft_arena_map *map = &gpu->map;
    map->moves_made = round_up((first_relayed_port(gpu) + WEFT_GPU_RELAYS) * sizeof(struct weft_gpu_port),
                               WEFT_GPU_PAGE_BYTES);
    map->broken = map->moves_made + WEFT_GPU_PAGE_BYTES;
    map->counters = map->broken + WEFT_GPU_LINE_BYTES;
    map->unbound = map->counters + WEFT_GPU_LINE_BYTES;
    map->lines = map->unbound + WEFT_GPU_LINE_BYTES;
    map->board = map->lines + (size_t)first_relayed_port(gpu) * WEFT_GPU_LINE_BYTES;
    map->extents = map->board + 2 * 2 * WEFT_GPU_QUICK_BYTES;
    map->regions = map->extents + (WEFT_EXTENT_ARRAYS * (size_t)gpu->nranks + 1) * sizeof(uint64_t);
    map->programs =
        round_up(map->regions + WEFT_GPU_REGIONS * sizeof(struct weft_gpu_region), WEFT_GPU_PAGE_BYTES);
    map->scratch = map->programs + program_bytes;
    map->slots = map->scratch + scratch * slot;
    map->switched = round_up(map->slots + plain * slot, switch_grain);
    map->end = round_up(map->switched + switched * slot, switch_grain);
}

/* ---- Ports ---- */

static char *ring_at(const struct weft_gpu_executor *gpu, char *first, int number) {
    return first + (size_t)number * WEFT_CHANNEL_ROOM * gpu->site.slot_bytes;
}

/* A rank has no rings from itself. */
static char *plain_ring(const struct weft_gpu_executor *gpu, int receiver, int sender, int channel) {
    return ring_at(gpu, gpu->peers[receiver] + gpu->map.slots,
                   (sender - (sender > receiver)) * gpu->channels + channel);
}

/* It belongs to the head, which receives a sum and sends a copy. NULL if that rank is no head. */
static char *switched_ring(const struct weft_gpu_executor *gpu, int peer, int channel, bool sends) {
    const struct weft_cluster *cluster = gpu->options->cluster;
    int each = count_switched_channels(gpu), number = channel - gpu->channels;
    const struct weft_rank_place *head = &cluster->ranks[sends == (number < each) ? peer : gpu->rank];
    int index = head->position - cluster->layout.starts[head->domain];
    if (index >= cluster->layout.smallest) return NULL;
    return ring_at(gpu, gpu->arena.own.start + gpu->map.switched, index * SWITCH_KINDS * each + number);
}

static char *line_at(const struct weft_gpu_executor *gpu, int reader, int writer, int channel,
                     bool reader_sends) {
    return gpu->peers[reader] + gpu->map.lines +
           (size_t)direct_port(gpu, writer, channel, reader_sends) * WEFT_GPU_LINE_BYTES;
}

static struct weft_gpu_port describe_direct(const struct weft_gpu_executor *gpu, int peer, int channel,
                                            bool sends) {
    int own = weft_seat_of(gpu, gpu->rank), seat = weft_seat_of(gpu, peer);
    bool plain = channel < gpu->channels;
    char *here = line_at(gpu, own, seat, channel, sends), *there = line_at(gpu, seat, own, channel, !sends);
    char *ring = !plain  ? switched_ring(gpu, peer, channel, sends)
                 : sends ? plain_ring(gpu, seat, own, channel)
                         : plain_ring(gpu, own, seat, channel);
    struct weft_gpu_port port = {
        .heard = (uint64_t *)here, .told = (uint64_t *)there, .borrower = plain ? seat : -1};
    for (size_t i = 0; i < WEFT_CHANNEL_ROOM && ring; i++) {
        port.labels[i] = (struct weft_gpu_label *)(sends ? there : here) + 1 + i;
        port.slots[i] = ring + i * gpu->site.slot_bytes;
    }
    return port;
}

static struct weft_gpu_port describe_relayed(const struct weft_gpu_executor *gpu,
                                             const struct weft_relay *relay) {
    struct weft_relay_counters *counters = relay->counters;
    struct weft_gpu_port port = {.heard = (uint64_t *)&counters->proxy,
                                 .told = (uint64_t *)&counters->kernel,
                                 .wanted = (uint64_t *)&counters->wanted,
                                 .bulk = relay->bulk,
                                 .most_small = WEFT_SMALL_BYTES,
                                 .borrower = weft_has_direct_rdma(gpu) ? weft_seat_of(gpu, gpu->rank) : -1};
    for (size_t i = 0; i < WEFT_CHANNEL_ROOM; i++) {
        port.labels[i] = weft_relay_label(gpu, relay, i);
        port.slots[i] = (char *)port.labels[i] + WEFT_GPU_LABEL_BYTES;
    }
    return port;
}

void weft_ports_describe(const struct weft_gpu_executor *gpu, struct weft_gpu_port *ports) {
    for (int peer = 0; peer < gpu->nranks; peer++)
        for (int i = 0; peer != gpu->rank && weft_is_direct(gpu, peer) && i < 2 * count_channels(gpu); i++)
            ports[direct_port(gpu, weft_seat_of(gpu, peer), i / 2, i % 2)] =
                describe_direct(gpu, peer, i / 2, i % 2);
    for (int i = 0; i < gpu->most_relays; i++)
        ports[first_relayed_port(gpu) + (uint32_t)i] = describe_relayed(gpu, &gpu->relays[i]);
}

uint32_t weft_switched_port_to(const struct weft_gpu_executor *gpu, int peer, enum weft_switching kind,
                               int channel, bool sends) {
    int first = gpu->channels + (kind == WEFT_SWITCH_COPIES ? count_switched_channels(gpu) : 0);
    return direct_port(gpu, weft_seat_of(gpu, peer), first + channel, sends);
}

weft_status_t weft_port_to(struct weft_gpu_executor *gpu, int peer, int channel, bool sends, uint32_t *port) {
    if (weft_is_direct(gpu, peer))
        return *port = direct_port(gpu, weft_seat_of(gpu, peer), channel, sends), WEFT_OK;
    int known = gpu->relay_numbers.count;
    int number =
        weft_index_number(&gpu->relay_numbers, (uint64_t)peer << 16 | (uint64_t)channel << 1 | sends);
    if (number < 0) return weft_fail_memory("a channel");
    if (number >= gpu->most_relays)
        return weft_fail(WEFT_OUT_OF_MEMORY,
                         "rank %d needs more than %d channels through the host; exchange with fewer peers in "
                         "one communicator",
                         gpu->rank, gpu->most_relays);
    *port = first_relayed_port(gpu) + (uint32_t)number;
    if (number < known) return WEFT_OK;
    gpu->relays[number].peer = peer;
    gpu->relays[number].channel = channel;
    gpu->relays[number].sends = sends;
    /* Release: the proxy sees the relay complete. */
    atomic_store_explicit(&gpu->nrelays, number + 1, memory_order_release);
    return WEFT_OK;
}
