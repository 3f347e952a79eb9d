/* Binding each domain's arenas to a multicast object. Any stage may fail on any rank, and the next would then
 * block, so the ranks vote after each. All use the switch, or none. */
#include "base/log.h"
#include "executor/cuda/state.h"

#include <errno.h>
#include <stdlib.h>

struct founding {
    struct weft_gpu_executor *gpu;
    const int *members; /* of this rank's domain */
    int count;
    int dissenter; /* the first rank at which a stage failed, or -1 */
};

static size_t switched_bytes(const struct weft_gpu_executor *gpu) {
    return gpu->map.end - gpu->map.switched;
}

/* Ranks that share a GPU, or need the host, are no fault. */
static bool is_eligible(const struct founding *founding) {
    const struct weft_gpu_executor *gpu = founding->gpu;
    const struct weft_rank_place *ranks = gpu->options->cluster->ranks, *own = &ranks[gpu->rank];
    for (int i = 0; i < founding->count; i++) {
        const struct weft_rank_place *other = &ranks[founding->members[i]];
        bool shares =
            other != own && other->node == own->node && other->attachment->gpu == own->attachment->gpu;
        if (shares || !weft_is_direct(gpu, founding->members[i])) return false;
    }
    return gpu->arena.own.virtual.start;
}

static weft_status_t vote(struct founding *founding, bool agrees) {
    void *votes = NULL;
    weft_status_t status = weft_gpu_gather(founding->gpu, &agrees, sizeof agrees, &votes);
    for (int rank = founding->gpu->nranks - 1; rank >= 0 && status == WEFT_OK; rank--)
        if (!((const uint8_t *)votes)[rank]) founding->dissenter = rank;
    free(votes);
    return status;
}

/* Returns whether the stage went well here. */
static bool passes(const struct weft_gpu_executor *gpu, weft_status_t status) {
    if (status != WEFT_OK)
        weft_warn_once(
            "no reductions in the NVSwitch, because on rank %d %s. Check the Fabric Manager, or set "
            "WEFT_IN_SWITCH=off",
            gpu->rank, weft_error_text());
    return status == WEFT_OK;
}

/* ---- Stages ---- */

static weft_status_t create_object(const struct founding *founding, struct weft_ticket *ticket) {
    struct weft_gpu_executor *gpu = founding->gpu;
    unsigned types =
        weft_island_spans_nodes(gpu) ? CU_MEM_HANDLE_TYPE_FABRIC : CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR;
    CUmulticastObjectProp kind = {(unsigned)founding->count, switched_bytes(gpu), .handleTypes = types};
    weft_status_t status = weft_driver_status(weft_driver.cuMulticastCreate(&gpu->link.handle, &kind),
                                              "create a multicast object");
    return status == WEFT_OK ? weft_ticket_for_handle(gpu->link.handle, types, kind.size, ticket) : status;
}

static weft_status_t join_object(const struct founding *founding, const struct weft_ticket *ticket) {
    struct weft_gpu_executor *gpu = founding->gpu;
    int founder = founding->members[0];
    weft_status_t status = founder == gpu->rank
                               ? WEFT_OK
                               : weft_ticket_redeem(ticket, weft_issuer_of(gpu, founder), &gpu->link.handle);
    if (status != WEFT_OK) return status;
    return weft_driver_status(
        weft_driver.cuMulticastAddDevice(gpu->link.handle, weft_driver_device(gpu->device)),
        "join a multicast object");
}

static weft_status_t share_object(struct founding *founding) {
    struct weft_gpu_executor *gpu = founding->gpu;
    struct weft_ticket own = {0};
    void *all = NULL;
    if (founding->count > 1 && founding->members[0] == gpu->rank) passes(gpu, create_object(founding, &own));
    weft_status_t status = weft_gpu_gather(gpu, &own, sizeof own, &all);
    if (status == WEFT_OK) {
        const struct weft_ticket *ticket = (const struct weft_ticket *)all + founding->members[0];
        status = vote(founding, founding->count == 1 ||
                                    (ticket->bytes > 0 && passes(gpu, join_object(founding, ticket))));
    }
    weft_ticket_withdraw(&own);
    free(all);
    return status;
}

static weft_status_t bind_arena(struct weft_gpu_executor *gpu) {
    struct weft_switch_link *link = &gpu->link;
    char *own = gpu->arena.own.start + gpu->map.switched;
    weft_status_t status = weft_driver_status(
        weft_driver.cuMulticastBindAddr(link->handle, 0, (CUdeviceptr)own, switched_bytes(gpu), 0),
        "bind memory to a multicast object");
    link->is_bound = status == WEFT_OK;
    if (status == WEFT_OK)
        status = weft_virtual_map(gpu->device, link->handle, switched_bytes(gpu), &link->view);
    gpu->site.to_switch = (uintptr_t)link->view.start - (uintptr_t)own;
    return status == WEFT_OK ? weft_trial_write(gpu) : status;
}

/* ---- The whole ---- */

weft_status_t weft_switch_open(struct weft_gpu_executor *gpu) {
    static weft_status_t (*const stages[])(struct weft_gpu_executor *) = {bind_arena, weft_trial_run,
                                                                          weft_trial_check};
    if (switched_bytes(gpu) == 0) return WEFT_OK;
    const struct weft_layout *layout = &gpu->options->cluster->layout;
    int domain = gpu->options->cluster->ranks[gpu->rank].domain;
    struct founding founding = {gpu, layout->ranks + layout->starts[domain], weft_domain_size(layout, domain),
                                -1};

    weft_status_t status = vote(&founding, is_eligible(&founding));
    if (status == WEFT_OK && founding.dissenter < 0) status = share_object(&founding);
    for (size_t i = 0; i < WEFT_LENGTH(stages) && status == WEFT_OK && founding.dissenter < 0; i++)
        status = vote(&founding, founding.count == 1 || passes(gpu, stages[i](gpu)));
    gpu->link.works = status == WEFT_OK && founding.dissenter < 0;
    if (gpu->link.works || status != WEFT_OK) return status;
    weft_log(WEFT_LOG_INFO, "rank %d does not reduce in the switch, since rank %d cannot", gpu->rank,
             founding.dissenter);
    weft_switch_close(gpu); /* a machine has few such objects */
    return WEFT_OK;
}

/* All members write the same word. A GPU does not mind, but among threads that would be a data race. */
static void warn_member(const struct weft_gpu_executor *gpu, int peer) {
    static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
    pthread_mutex_lock(&lock);
    weft_gpu_copy(gpu, gpu->peers[weft_seat_of(gpu, peer)] + gpu->map.unbound, &(uint64_t){1},
                  sizeof(uint64_t));
    pthread_mutex_unlock(&lock);
}

/* After a failure, a peer's kernel may yet find this rank's terms ready, and fault on memory that is no
 * longer bound. So all are told to start no such move, and get time to finish the one in hand. A dead node's
 * memory is left alone. */
static void warn_members(const struct weft_gpu_executor *gpu, weft_status_t fault) {
    static const int64_t many_moves = 20 * WEFT_MILLISECOND;
    const struct weft_rank_place *ranks = gpu->options->cluster->ranks;
    for (int peer = 0; peer < gpu->nranks; peer++)
        if (ranks[peer].domain == ranks[gpu->rank].domain &&
            (fault != WEFT_PEER_FAILED || weft_issuer_of(gpu, peer).is_on_this_node))
            warn_member(gpu, peer);
    struct timespec until = weft_timespec(weft_now() + many_moves);
    while (clock_nanosleep(CLOCK_MONOTONIC, TIMER_ABSTIME, &until, NULL) == EINTR) {
    }
}

void weft_switch_close(struct weft_gpu_executor *gpu) {
    struct weft_switch_link *link = &gpu->link;
    weft_status_t fault = weft_fault_status(gpu->options->fault);
    if (link->works && link->is_bound && fault != WEFT_OK) warn_members(gpu, fault);
    weft_virtual_unmap(&link->view);
    if (link->is_bound)
        weft_driver.cuMulticastUnbind(link->handle, weft_driver_device(gpu->device), 0, switched_bytes(gpu));
    if (link->handle) weft_driver.cuMemRelease(link->handle);
    *link = (struct weft_switch_link){0};
}
