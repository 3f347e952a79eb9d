/* Fabrics, their domains, and their event queues, on which nothing ever happens. */
#include "objects.h"

#include <stdlib.h>
#include <string.h>

/* ---- Domains ---- */

struct domain *domain_enter(struct domain *domain) {
    int others = atomic_fetch_add_explicit(&domain->callers, 1, memory_order_relaxed);
    DEMAND(!others || domain->is_thread_safe, "two threads are in one domain at once");
    lock();
    return domain;
}

void domain_leave(struct domain **entered) {
    atomic_fetch_sub_explicit(&(*entered)->callers, 1, memory_order_relaxed);
    unlock();
}

static void detach_domain(struct domain *domain) {
    ENTER(domain);
    DEMAND(!domain->users, "a domain is closed before %d of its objects", domain->users);
    domain->fabric->users--;
}

static int close_domain(struct fid *handle) {
    detach_domain((struct domain *)handle);
    free(handle);
    return 0;
}

static int open_domain(struct fid_fabric *handle, struct fi_info *info, struct fid_domain **opened,
                       void *context) {
    static struct fi_ops basics = {.size = sizeof basics, .close = close_domain};
    static struct fi_ops_domain calls = {.size = sizeof calls,
                                         .av_open = addresses_open,
                                         .cq_open = completions_open,
                                         .endpoint = endpoint_open};
    int nic = nic_of_domain(info->domain_attr->name);
    if (nic < 0) return -FI_EINVAL;
    struct domain *domain = zeroed(sizeof *domain);
    domain->handle = (struct fid_domain){{FI_CLASS_DOMAIN, context, &basics}, &calls, &memory_calls};
    domain->fabric = (struct fabric *)handle;
    domain->nic = nic;
    domain->direct = strcmp(info->fabric_attr->name, "efa-direct") == 0;
    domain->has_hmem = info->caps & FI_HMEM;
    domain->needs_descriptors = info->domain_attr->mr_mode & FI_MR_LOCAL;
    domain->is_thread_safe = info->domain_attr->threading != FI_THREAD_DOMAIN;
    lock();
    domain->fabric->users++;
    unlock();
    *opened = &domain->handle;
    return 0;
}

/* ---- Event queues ---- */

/* NOLINTNEXTLINE(readability-non-const-parameter): libfabric fixes the type */
static ssize_t read_event(struct fid_eq *handle, uint32_t *kind, void *event, size_t room, uint64_t flags) {
    (void)handle, (void)kind, (void)event, (void)room, (void)flags;
    return -FI_EAGAIN;
}

static ssize_t read_error(struct fid_eq *handle, struct fi_eq_err_entry *error, uint64_t flags) {
    return read_event(handle, NULL, error, sizeof *error, flags);
}

static int close_events(struct fid *handle) {
    struct event_queue *queue = (struct event_queue *)handle;
    lock();
    DEMAND(!queue->users, "an event queue is closed before its endpoint");
    queue->fabric->users--;
    unlock();
    free(queue);
    return 0;
}

static int open_events(struct fid_fabric *handle, struct fi_eq_attr *attr, struct fid_eq **opened,
                       void *context) {
    (void)attr;
    static struct fi_ops basics = {.size = sizeof basics, .close = close_events};
    static struct fi_ops_eq calls = {.size = sizeof calls, .read = read_event, .readerr = read_error};
    struct event_queue *queue = zeroed(sizeof *queue);
    queue->handle = (struct fid_eq){{FI_CLASS_EQ, context, &basics}, &calls};
    queue->fabric = (struct fabric *)handle;
    lock();
    queue->fabric->users++;
    unlock();
    *opened = &queue->handle;
    return 0;
}

/* ---- Fabrics ---- */

static int close_fabric(struct fid *handle) {
    struct fabric *fabric = (struct fabric *)handle;
    lock();
    DEMAND(!fabric->users, "a fabric is closed before %d of its objects", fabric->users);
    unlock();
    free(fabric);
    return 0;
}

int fi_fabric(struct fi_fabric_attr *attr, struct fid_fabric **fabric, void *context) {
    static struct fi_ops basics = {.size = sizeof basics, .close = close_fabric};
    static struct fi_ops_fabric calls = {.size = sizeof calls, .domain = open_domain, .eq_open = open_events};
    settings_read();
    if (!attr->prov_name || strcmp(attr->prov_name, "efa") != 0) return -FI_ENODEV;
    struct fabric *opened = zeroed(sizeof *opened);
    opened->handle = (struct fid_fabric){{FI_CLASS_FABRIC, context, &basics}, &calls, attr->api_version};
    *fabric = &opened->handle;
    return 0;
}
