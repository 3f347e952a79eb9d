/* Endpoints: what they are bound to, their options, and their end. */
#include "engine.h"
#include "newer.h"

#include <rdma/fi_cm.h>
#include <stdlib.h>
#include <string.h>

struct endpoint *endpoints;

struct endpoint *endpoint_at(const struct address *address) {
    struct endpoint *endpoint = endpoints;
    while (endpoint && memcmp(&endpoint->address, address, sizeof *address) != 0) endpoint = endpoint->next;
    return endpoint && endpoint->is_enabled ? endpoint : NULL;
}

void endpoint_check_gpu_use(const struct endpoint *endpoint, const struct region *region) {
    DEMAND(!region_is_on_gpu(region) || endpoint->forbids_cuda_calls,
           "GPU memory is used on an endpoint without FI_OPT_CUDA_API_PERMITTED=false");
}

static void drop_operations(struct operation *operation) {
    for (struct operation *next; operation; operation = next) {
        next = operation->next;
        operation_check_context(operation);
        operation_free(operation);
    }
}

static void unbind_queue(struct completion_queue *queue, const struct endpoint *endpoint) {
    if (!queue) return;
    completions_forget(queue, endpoint);
    queue->users--;
}

static void dismantle(struct endpoint *endpoint) {
    ENTER(endpoint->domain);
    UNLINK(endpoints, endpoint);
    target_flush(endpoint, UINT64_MAX, NULL);
    engine_resume(&endpoint->unreceived);
    engine_resume(&endpoint->unnoticed);
    unbind_queue(endpoint->transmit_queue, endpoint);
    unbind_queue(endpoint->receive_queue, endpoint);
    drop_operations(endpoint->transmits);
    drop_operations(endpoint->receives);
    if (endpoint->peers) endpoint->peers->users--;
    if (endpoint->events) endpoint->events->users--;
    endpoint->domain->users--;
}

static int close_endpoint(struct fid *handle) {
    dismantle((struct endpoint *)handle);
    free(handle);
    engine_settle();
    return 0;
}

static int bind_queue(struct endpoint *endpoint, struct completion_queue *queue, uint64_t flags) {
    DEMAND(queue->domain == endpoint->domain, "an endpoint is bound to another domain's completion queue");
    if (!flags || flags & ~(FI_TRANSMIT | FI_RECV)) return -FI_EBADFLAGS;
    if (flags & FI_TRANSMIT) endpoint->transmit_queue = queue;
    if (flags & FI_RECV) endpoint->receive_queue = queue;
    queue->users += __builtin_popcountll(flags);
    return 0;
}

static int bind_object(struct fid *handle, struct fid *object, uint64_t flags) {
    struct endpoint *endpoint = (struct endpoint *)handle;
    ENTER(endpoint->domain);
    DEMAND(!endpoint->is_enabled, "fi_ep_bind after fi_enable");
    switch (object->fclass) {
    case FI_CLASS_CQ: return bind_queue(endpoint, (struct completion_queue *)object, flags);
    case FI_CLASS_AV:
        endpoint->peers = (struct address_vector *)object;
        DEMAND(endpoint->peers->domain == endpoint->domain,
               "an endpoint is bound to another domain's address vector");
        endpoint->peers->users++;
        return 0;
    case FI_CLASS_EQ:
        endpoint->events = (struct event_queue *)object;
        endpoint->events->users++;
        return 0;
    default: return -FI_EINVAL;
    }
}

static int control(struct fid *handle, int command, void *argument) {
    (void)argument;
    struct endpoint *endpoint = (struct endpoint *)handle;
    ENTER(endpoint->domain);
    if (command != FI_ENABLE) return -FI_ENOSYS;
    if (!endpoint->transmit_queue || !endpoint->receive_queue) return -FI_ENOCQ;
    if (!endpoint->peers) return -FI_ENOAV;
    DEMAND(endpoint->events, "no event queue is bound, so EFA would abort at an error without an operation");
    endpoint->is_enabled = true;
    nics[endpoint->domain->nic].counters.endpoints_opened++;
    return 0;
}

static int give(void *to, size_t *room, const void *value, size_t size) {
    bool fits = *room >= size;
    *room = size;
    if (fits) memcpy(to, value, size);
    return fits ? 0 : -FI_ETOOSMALL;
}

static int get_name(struct fid *handle, void *address, size_t *size) {
    const struct endpoint *endpoint = (struct endpoint *)handle;
    ENTER(endpoint->domain);
    DEMAND(endpoint->is_enabled, "fi_getname before fi_enable, when EFA has no address yet");
    return give(address, size, &endpoint->address, sizeof endpoint->address);
}

static int get_option(struct fid *handle, int level, int name, void *value, size_t *size) {
    bool direct = ((struct endpoint *)handle)->domain->direct;
    size_t limit;
    if (level != FI_OPT_ENDPOINT) return -FI_ENOPROTOOPT;
    switch (name) {
    case OPT_EFA_EMULATED_READ: return give(value, size, &(bool){false}, sizeof(bool));
    case OPT_EFA_EMULATED_WRITE: return give(value, size, &settings.p4d, sizeof(bool));
    case OPT_MAX_MSG_SIZE: limit = direct ? SEND_LIMIT : SIZE_MAX; break;
    case OPT_MAX_RMA_SIZE: limit = direct ? RMA_LIMIT : SIZE_MAX; break;
    case OPT_INJECT_MSG_SIZE: limit = INJECT_LIMIT; break;
    case OPT_INJECT_RMA_SIZE: limit = 0; break;
    default: return -FI_ENOPROTOOPT;
    }
    return give(value, size, &limit, sizeof limit);
}

static int set_option(struct fid *handle, int level, int name, const void *value, size_t size) {
    struct endpoint *endpoint = (struct endpoint *)handle;
    ENTER(endpoint->domain);
    DEMAND(!endpoint->is_enabled, "fi_setopt after fi_enable");
    if (level != FI_OPT_ENDPOINT || (name != OPT_CUDA_API_PERMITTED && name != OPT_SHARED_MEMORY_PERMITTED))
        return -FI_ENOPROTOOPT;
    if (size != sizeof(bool)) return -FI_EINVAL;
    if (name == OPT_SHARED_MEMORY_PERMITTED) return 0;
    bool permitted = *(const bool *)value;
    if (settings.hmem == HMEM_OFF) return -FI_EINVAL;
    if (settings.hmem == HMEM_COPIES && !permitted) return -FI_EOPNOTSUPP;
    endpoint->forbids_cuda_calls = !permitted;
    return 0;
}

int endpoint_open(struct fid_domain *handle, struct fi_info *info, struct fid_ep **opened, void *context) {
    static struct fi_ops basics = {
        .size = sizeof basics, .close = close_endpoint, .bind = bind_object, .control = control};
    static struct fi_ops_ep options = {.size = sizeof options, .getopt = get_option, .setopt = set_option};
    static struct fi_ops_cm naming = {.size = sizeof naming, .getname = get_name};
    struct domain *domain = (struct domain *)handle;
    struct process process = engine_start();
    ENTER(domain);
    if (info->tx_attr->size > (size_t)settings.tx_size || info->rx_attr->size > (size_t)settings.rx_size)
        return -FI_EINVAL;
    struct endpoint *endpoint = zeroed(sizeof *endpoint);
    *endpoint = (struct endpoint){
        .handle = {{FI_CLASS_EP, context, &basics}, &options, &naming, &message_calls, .rma = &rma_calls},
        .next = endpoints,
        .domain = domain,
        .address = {ADDRESS_MAGIC, process, domain->nic, next_serial()},
        .caps = info->caps,
        .transmit_room = info->tx_attr->size,
        .receive_room = info->rx_attr->size};
    endpoints = endpoint;
    domain->users++;
    *opened = &endpoint->handle;
    return 0;
}
