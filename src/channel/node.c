#include "channel/node.h"

#include "base/process.h"
#include "channel/mapping.h"
#include "channel/memory.h"
#include "channel/passing.h"

#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

static size_t seats_bytes(const struct weft_node *node) {
    return ((size_t)node->size * sizeof(struct weft_seat) / WEFT_SHM_RING_BYTES + 1) * WEFT_SHM_RING_BYTES;
}

static uint64_t region_offset(const struct weft_node *node, uint64_t low, uint64_t high, uint64_t channel) {
    return seats_bytes(node) +
           ((high * (high - 1) / 2 + low) * WEFT_CHANNELS + channel) * WEFT_SHM_REGION_BYTES;
}

weft_status_t weft_node_map_region(const struct weft_node *node, int neighbour, int channel, void **region) {
    int low = neighbour < node->own ? neighbour : node->own, high = neighbour + node->own - low;
    return weft_mapping_open(node->key, node->fd,
                             region_offset(node, (uint64_t)low, (uint64_t)high, (uint64_t)channel),
                             WEFT_SHM_REGION_BYTES, region);
}

static weft_status_t create(struct weft_mesh *mesh, struct weft_contact *own) {
    const struct weft_cluster *cluster = mesh->options.cluster;
    const struct weft_rank_place *place = &cluster->ranks[mesh->options.rank];
    int size = 0;
    for (int rank = 0; rank < cluster->nranks; rank++) size += cluster->ranks[rank].node == place->node;
    if (size == 1) return WEFT_OK;

    struct weft_node *node = mesh->node = calloc(1, sizeof *node + (size_t)size * sizeof *node->neighbours);
    if (!node) return weft_fail_memory("the node's ranks");
    *node = (struct weft_node){
        .mesh = mesh, .size = size, .own = place->local_rank, .proof = weft_random(), .fd = -1};
    *own = (struct weft_contact){mesh->options.bell->name, 0, node->proof, (uintptr_t)&node->proof, getpid()};
    return node->own == 0 ? weft_memory_publish(region_offset(node, 0, (uint64_t)size, 0), &own->segment)
                          : WEFT_OK;
}

/* Touching a mapping past the end of its file would raise SIGBUS. */
static weft_status_t import_segment(struct weft_node *node, int first) {
    struct weft_control *control = node->mesh->options.control;
    struct stat file;
    weft_status_t status = weft_import_memory(control, first, node->key, &node->fd);
    if (status != WEFT_OK) return status;
    if (fstat(node->fd, &file) != 0) return weft_fail_errno("cannot measure the node's shared memory");
    if ((uint64_t)file.st_size == region_offset(node, 0, (uint64_t)node->size, 0)) return WEFT_OK;
    return weft_fail(WEFT_PEER_FAILED, "%s sent a malformed segment, of %lld bytes",
                     weft_control_name(control, first).text, (long long)file.st_size);
}

static weft_status_t attach(struct weft_node *node, const struct weft_contact *contacts) {
    const struct weft_mesh_options *options = &node->mesh->options;
    const struct weft_rank_place *places = options->cluster->ranks;
    for (int rank = 0; rank < options->cluster->nranks; rank++)
        if (places[rank].node == places[options->rank].node)
            node->neighbours[places[rank].local_rank] =
                (struct weft_neighbour){.rank = rank, .contact = contacts[rank]};

    const struct weft_neighbour *first = node->neighbours;
    void *seats = NULL;
    node->key = first->contact.segment;
    weft_status_t status = import_segment(node, first->rank);
    if (status == WEFT_OK) status = weft_mapping_open(node->key, node->fd, 0, seats_bytes(node), &seats);
    node->seats = seats;
    for (int i = 0; i < node->size && seats; i++) node->neighbours[i].seat = &node->seats[i];
    return status;
}

weft_status_t weft_node_open(struct weft_mesh *mesh) {
    struct weft_contact own = {0}, *contacts = calloc((size_t)mesh->options.cluster->nranks, sizeof own);
    weft_status_t status = contacts ? create(mesh, &own) : weft_fail_memory("the node's ranks");
    if (status == WEFT_OK)
        status = weft_control_all_gather(mesh->options.control, &own, contacts, sizeof own);
    if (status == WEFT_OK && mesh->node) status = attach(mesh->node, contacts);
    /* The first rank must stay until the others have the segment. */
    if (status == WEFT_OK) status = weft_control_all_gather(mesh->options.control, "", contacts, 1);
    if (own.segment) weft_memory_withdraw(own.segment);
    free(contacts);
    return status;
}

void weft_node_close(struct weft_node *node) {
    if (!node) return;
    for (int i = 0; i < node->size; i++) weft_neighbour_close_views(&node->neighbours[i]);
    weft_mapping_close(node->seats);
    weft_fd_close(node->fd);
    free(node);
}

void weft_node_wake_peers(struct weft_node *node) {
    if (!node->to_wake) return;
    /* Orders the channels' stores before the loads of `sleeping`. With the sleeper's own fence, either this
     * rank sees the flag or the sleeper sees the news. */
    atomic_thread_fence(memory_order_seq_cst);
    for (struct weft_neighbour *neighbour = node->to_wake; neighbour; neighbour = neighbour->next_to_wake) {
        _Atomic uint8_t *sleeping = &neighbour->seat->sleeping;
        neighbour->to_wake = false;
        if (atomic_load_explicit(sleeping, memory_order_relaxed) && atomic_exchange(sleeping, false))
            weft_bell_ring(node->mesh->options.bell, neighbour->contact.bell);
    }
    node->to_wake = NULL;
}

void weft_node_set_sleeping(struct weft_node *node, bool sleeping) {
    atomic_store_explicit(&node->seats[node->own].sleeping, sleeping, memory_order_relaxed);
    /* Orders the flag before the last look at the channels. */
    atomic_thread_fence(memory_order_seq_cst);
}

void weft_node_withdraw(struct weft_node *node) {
    atomic_store_explicit(&node->seats[node->own].withdrawn, true, memory_order_relaxed);
    /* Orders the flag before the user's next stores to what was lent. */
    atomic_thread_fence(memory_order_seq_cst);
}
