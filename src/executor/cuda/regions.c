/* Registered buffers. Each rank maps its peers', and tells them where, so that a kernel can lend by address.
 *
 * Only virtual memory is lent. After a failure a peer may read on for a moment, and other memory could be
 * gone by then, which would cost that peer its GPU. */
#include "base/log.h"
#include "executor/cuda/state.h"

#include <stdlib.h>

/* ---- This rank's table ---- */

static struct weft_gpu_region *table_of(const struct weft_gpu_executor *gpu) {
    return (struct weft_gpu_region *)(gpu->arena.own.start + gpu->map.regions);
}

const struct weft_gpu_region *weft_region_of(const struct weft_gpu_executor *gpu, const void *address) {
    for (int i = 0; i < gpu->nregistrations; i++) {
        const struct weft_registration *each = gpu->registrations[i];
        if (each && (uintptr_t)address - (uintptr_t)each->start < (size_t)(each->end - each->start))
            return &table_of(gpu)[i];
    }
    return NULL;
}

/* No kernel may be reading the entry, and none starts meanwhile. */
static weft_status_t publish(struct weft_gpu_executor *gpu, struct weft_registration *registration,
                             const struct weft_gpu_region *region) {
    pthread_mutex_lock(&gpu->lock);
    registration->start = region->start;
    registration->end = region->end;
    weft_status_t status = weft_gpu_await_launches(gpu);
    if (status == WEFT_OK)
        status = weft_gpu_copy(gpu, &table_of(gpu)[registration->number], region, sizeof *region);
    pthread_mutex_unlock(&gpu->lock);
    return status;
}

/* The same for an empty entry, but in the order of the kernels, so that it waits for none. */
static weft_status_t retract(struct weft_gpu_executor *gpu, struct weft_registration *registration) {
    struct weft_gpu_region *entry = &table_of(gpu)[registration->number];
    pthread_mutex_lock(&gpu->lock);
    registration->start = registration->end = NULL;
    cudaError_t error = cudaStreamWaitEvent(gpu->own_stream, gpu->done, 0);
    if (error == cudaSuccess) error = cudaMemsetAsync(entry, 0, sizeof *entry, gpu->own_stream);
    if (error == cudaSuccess) error = cudaEventRecord(gpu->done, gpu->own_stream);
    pthread_mutex_unlock(&gpu->lock);
    return weft_cuda_status(error, "deregister a buffer");
}

static int first_free_number(const struct weft_gpu_executor *gpu) {
    int number = 0;
    while (number < WEFT_GPU_REGIONS && gpu->registrations[number]) number++;
    return number;
}

static weft_status_t add_entry(struct weft_gpu_executor *gpu, const void *buffer,
                               struct weft_registration **made) {
    int number = first_free_number(gpu);
    if (number == WEFT_GPU_REGIONS)
        return weft_fail(WEFT_INVALID_USAGE,
                         "the communicator has %d registrations already; register fewer and larger buffers",
                         WEFT_GPU_REGIONS);
    if (!(*made = malloc(sizeof **made))) return weft_fail_memory("a registration");
    **made = (struct weft_registration){number, .buffer = buffer};
    weft_gpu_count_user(buffer, 1);
    pthread_mutex_lock(&gpu->lock);
    gpu->registrations[number] = *made;
    if (number == gpu->nregistrations) gpu->nregistrations++;
    pthread_mutex_unlock(&gpu->lock);
    return WEFT_OK;
}

static void let_buffer_go(struct weft_gpu_executor *gpu, struct weft_registration *registration) {
    weft_unexpose(gpu, &registration->exposure);
    weft_gpu_count_user(registration->buffer, -1);
    registration->buffer = NULL;
}

static void remove_entry(struct weft_gpu_executor *gpu, struct weft_registration *registration) {
    pthread_mutex_lock(&gpu->lock);
    gpu->registrations[registration->number] = NULL;
    pthread_mutex_unlock(&gpu->lock);
    for (int seat = 0; seat < WEFT_GPU_SEATS; seat++) weft_virtual_unmap(&registration->peers[seat]);
    let_buffer_go(gpu, registration);
    free(registration);
}

void weft_regions_close(struct weft_gpu_executor *gpu) {
    for (int i = 0; i < gpu->nregistrations; i++)
        if (gpu->registrations[i]) remove_entry(gpu, gpu->registrations[i]);
}

/* ---- Between ranks ---- */

/* Both calls begin with one of these from each rank, so that ranks which disagree find out. */
struct notice {
    int32_t number, registers;
    struct weft_ticket ticket;
    uint8_t given_up[WEFT_GPU_REGIONS / 8];
};

/* A kernel that has lent ends only once its peers have read, so after this none reads under those numbers. */
static weft_status_t list_given_up(const struct weft_gpu_executor *gpu, struct notice *own) {
    bool any = false;
    for (int i = 0; i < gpu->nregistrations; i++) {
        if (!gpu->registrations[i] || !gpu->registrations[i]->is_given_up) continue;
        own->given_up[i / 8] |= (uint8_t)(1 << i % 8);
        any = true;
    }
    return any ? weft_gpu_await_launches(gpu) : WEFT_OK;
}

static void remove_given_up(struct weft_gpu_executor *gpu, const struct notice *all) {
    for (int i = 0; i < gpu->nregistrations; i++) {
        int rank = 0;
        while (rank < gpu->nranks && all[rank].given_up[i / 8] >> i % 8 & 1) rank++;
        if (rank == gpu->nranks) remove_entry(gpu, gpu->registrations[i]);
    }
}

static weft_status_t exchange(struct weft_gpu_executor *gpu, struct notice *own, struct notice **all) {
    weft_status_t status = list_given_up(gpu, own);
    if (status == WEFT_OK) status = weft_gpu_gather(gpu, own, sizeof *own, (void **)all);
    for (int rank = 0; rank < gpu->nranks && status == WEFT_OK; rank++) {
        const struct notice *other = &(*all)[rank];
        if (other->number != own->number || other->registers != own->registers)
            status = weft_fail(WEFT_MISMATCH, "rank %d %s buffer %d, but rank %d %s buffer %d", gpu->rank,
                               own->registers ? "registers" : "deregisters", own->number, rank,
                               other->registers ? "registers" : "deregisters", other->number);
    }
    if (status == WEFT_OK) remove_given_up(gpu, *all);
    return status;
}

/* The table is full on all ranks or on none. */
static weft_status_t make_room(struct weft_gpu_executor *gpu) {
    struct notice own = {WEFT_GPU_REGIONS, .registers = true}, *notices = NULL;
    weft_status_t status =
        first_free_number(gpu) < WEFT_GPU_REGIONS ? WEFT_OK : exchange(gpu, &own, &notices);
    free(notices);
    return status;
}

/* Returns where the ticket's memory starts. */
static const char *offer(const struct weft_gpu_executor *gpu, const char *buffer, size_t bytes,
                         struct weft_ticket *ticket) {
    char *base = NULL;
    weft_status_t status = weft_ticket_for_address(buffer, weft_island_spans_nodes(gpu), ticket, &base);
    if (status == WEFT_OK && bytes > ticket->bytes - (size_t)(buffer - base)) {
        weft_ticket_withdraw(ticket);
        *ticket = (struct weft_ticket){0};
        status = weft_fail(WEFT_INVALID_USAGE, "it spans several allocations");
    }
    if (status != WEFT_OK)
        weft_warn_once("a registered buffer will be copied like any other: %s", weft_error_text());
    return base;
}

static void map_peers(struct weft_gpu_executor *gpu, const struct notice *notices,
                      struct weft_registration *registration, const char **views) {
    for (int peer = 0; peer < gpu->nranks; peer++) {
        if (peer == gpu->rank || !weft_is_direct(gpu, peer) || notices[peer].ticket.bytes == 0) continue;
        int seat = weft_seat_of(gpu, peer);
        if (weft_ticket_map(&notices[peer].ticket, weft_issuer_of(gpu, peer), gpu->device,
                            &registration->peers[seat]) != WEFT_OK)
            weft_log(WEFT_LOG_INFO, "rank %d gets copies of rank %d's registered buffer: %s", gpu->rank, peer,
                     weft_error_text());
        views[seat] = registration->peers[seat].start;
    }
}

/* `all` has each rank's views, by seat. */
static struct weft_gpu_region describe_region(const struct weft_gpu_executor *gpu, const char *const *all,
                                              const char *base, const char *buffer, size_t bytes) {
    struct weft_gpu_region region = {0};
    for (int peer = 0; peer < gpu->nranks; peer++) {
        const char *view = weft_is_direct(gpu, peer)
                               ? all[peer * weft_count_seats(gpu) + weft_seat_of(gpu, gpu->rank)]
                               : NULL;
        if (!view) continue;
        region.views[weft_seat_of(gpu, peer)] = view + (buffer - base);
        region.start = buffer;
        region.end = buffer + bytes;
    }
    return region;
}

/* This rank's own seat stands for its NICs. */
static void lend_to_nics(struct weft_gpu_executor *gpu, struct weft_registration *registration,
                         const char *base, size_t whole, size_t bytes, struct weft_gpu_region *region) {
    int seat = weft_seat_of(gpu, gpu->rank);
    if (!weft_has_direct_rdma(gpu) || seat < 0 || whole == 0) return;
    if (weft_expose(gpu, (void *)base, whole, &registration->exposure) != WEFT_OK) {
        weft_warn_once("a registered buffer will be copied on its way to the network: %s", weft_error_text());
        return;
    }
    region->start = region->views[seat] = registration->buffer;
    region->end = region->start + bytes;
}

static weft_status_t share(struct weft_gpu_executor *gpu, struct weft_registration *registration,
                           size_t bytes) {
    struct notice own = {registration->number, .registers = true}, *notices = NULL;
    const char *base = bytes > 0 ? offer(gpu, registration->buffer, bytes, &own.ticket) : NULL;
    const char *views[WEFT_GPU_SEATS] = {0};
    void *all = NULL;
    weft_status_t status = exchange(gpu, &own, &notices);
    if (status == WEFT_OK) map_peers(gpu, notices, registration, views);
    if (status == WEFT_OK)
        status = weft_gpu_gather(gpu, views, (size_t)weft_count_seats(gpu) * sizeof *views, &all);
    if (status == WEFT_OK) {
        struct weft_gpu_region region = describe_region(gpu, all, base, registration->buffer, bytes);
        lend_to_nics(gpu, registration, base, own.ticket.bytes, bytes, &region);
        status = publish(gpu, registration, &region);
    }
    weft_ticket_withdraw(&own.ticket);
    free(notices);
    free(all);
    return status;
}

/* Peers' buffers stay mapped until all have stopped lending, or after a failure until the communicator ends.
 */
static weft_status_t unshare_buffer(struct weft_gpu_executor *gpu, struct weft_registration *registration) {
    struct notice own = {.number = registration->number}, *notices = NULL;
    weft_status_t status = publish(gpu, registration, &(struct weft_gpu_region){0});
    let_buffer_go(gpu, registration);
    if (status == WEFT_OK) status = weft_fault_report(gpu->options->fault);
    if (status == WEFT_OK) status = exchange(gpu, &own, &notices);
    if (status == WEFT_OK) remove_entry(gpu, registration);
    free(notices);
    return status;
}

static weft_status_t give_up(struct weft_gpu_executor *gpu, struct weft_registration *registration) {
    weft_status_t status = retract(gpu, registration);
    let_buffer_go(gpu, registration);
    registration->is_given_up = true;
    return status;
}

/* ---- The calls ---- */

static weft_status_t begin(struct weft_gpu_executor *gpu, struct weft_cuda_visit *visit) {
    pthread_mutex_lock(&gpu->registering);
    return weft_cuda_visit(gpu->device, visit);
}

static weft_status_t end(struct weft_gpu_executor *gpu, struct weft_cuda_visit *visit, weft_status_t status) {
    weft_cuda_end_visit(visit);
    pthread_mutex_unlock(&gpu->registering);
    if (status == WEFT_OK || status == WEFT_INVALID_USAGE || status == WEFT_INVALID_ARGUMENT) return status;
    weft_gpu_fail(gpu, status);
    return weft_gpu_explain(gpu, weft_fault_report(gpu->options->fault));
}

weft_status_t weft_gpu_register(struct weft_gpu_executor *gpu, const void *buffer, size_t bytes,
                                struct weft_registration **registration) {
    struct weft_cuda_visit visit;
    struct weft_registration *made = NULL;
    weft_status_t status = begin(gpu, &visit);
    if (status == WEFT_OK) status = weft_fault_report(gpu->options->fault);
    if (status == WEFT_OK) status = make_room(gpu);
    if (status == WEFT_OK) status = add_entry(gpu, bytes > 0 ? buffer : NULL, &made);
    if (status == WEFT_OK) status = share(gpu, made, bytes);
    if (status == WEFT_OK) *registration = made;
    if (status != WEFT_OK && made) let_buffer_go(gpu, made);
    return end(gpu, &visit, status);
}

weft_status_t weft_gpu_deregister(struct weft_gpu_executor *gpu, struct weft_registration *registration,
                                  bool is_local) {
    struct weft_cuda_visit visit;
    weft_status_t status = begin(gpu, &visit);
    int number = 0;
    while (number < gpu->nregistrations && gpu->registrations[number] != registration) number++;
    if (number == gpu->nregistrations || registration->is_given_up)
        status = weft_fail(WEFT_INVALID_ARGUMENT, "the registration is not one of this communicator's");
    if (status == WEFT_OK) status = is_local ? give_up(gpu, registration) : unshare_buffer(gpu, registration);
    return end(gpu, &visit, status);
}
