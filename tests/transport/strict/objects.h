/* The records behind libfabric's handles. Each starts with its handle. Everything here needs the lock, unless
 * it is a call of libfabric's. */
#ifndef STRICT_OBJECTS_H
#define STRICT_OBJECTS_H

#include "cuda/double/machine/dma.h"
#include "packet.h"
#include "settings.h"

#include <rdma/fi_domain.h>
#include <rdma/fi_endpoint.h>
#include <rdma/fi_errno.h>
#include <stdatomic.h>

enum { SEND_LIMIT = 8192, INJECT_LIMIT = 32, RMA_LIMIT = 1 << 30 };

#define ADDRESS_MAGIC UINT64_C(0x7463697274736665)

struct fabric {
    struct fid_fabric handle;
    int users;
};

struct event_queue {
    struct fid_eq handle;
    struct fabric *fabric;
    int users;
};

struct domain {
    struct fid_domain handle;
    struct fabric *fabric;
    int users, nic;
    bool direct; /* efa-direct, and not the software protocol */
    bool has_hmem, needs_descriptors, is_thread_safe;
    atomic_int callers;
    struct region *regions;
};

struct address_vector {
    struct fid_av handle;
    struct domain *domain;
    int users;
    struct address *entries; /* zeroed once removed */
    size_t count;
};

struct region {
    struct fid_mr handle;
    struct region *next;
    struct domain *domain;
    int users;
    enum strict_memory memory;
    uint64_t start, size, access;
    struct dma_span *spans; /* of GPU memory, in order */
    size_t span_count;
};

/* The program's from its post until its completion is read. */
struct operation {
    struct operation *next, **place;
    struct operation *next_receive;
    struct endpoint *endpoint;
    uint64_t serial;
    enum verb verb;
    void *context;
    struct region *region; /* NULL where no descriptor is needed */
    uint64_t start, size;
    struct address peer;
    bool is_silent, has_left, is_complete;
    int err, prov_errno; /* of an injected failure */
};

struct completion {
    struct endpoint *endpoint;
    struct operation *operation; /* NULL for a peer's write */
    struct fi_cq_err_entry entry;
    fi_addr_t source;
};

struct completion_queue {
    struct fid_cq handle;
    struct domain *domain;
    int users;
    size_t entry_bytes, size, first, count;
    struct completion *ring;
};

struct endpoint {
    struct fid_ep handle;
    struct endpoint *next;
    struct domain *domain;
    struct address address;
    uint64_t caps;
    bool is_enabled, forbids_cuda_calls;
    struct address_vector *peers;
    struct event_queue *events;
    struct completion_queue *transmit_queue, *receive_queue;
    size_t transmit_room, receive_room, refusals_left;
    struct operation *transmits, *receives;
    struct operation *first_unmatched, *last_unmatched;
    struct packet *unreceived, *unnoticed; /* waiting for a receive, and for a poll */
    struct packet *unflushed;
};

/* ---- domain.c ---- */

/* Takes the lock until the end of the block, having checked that no other thread is in the domain. */
#define ENTER(in) __attribute__((cleanup(domain_leave), unused)) struct domain *entered = domain_enter(in)
struct domain *domain_enter(struct domain *domain);
void domain_leave(struct domain **entered);

/* ---- offers.c ---- */

/* -1 if no NIC has a domain of that name. */
int nic_of_domain(const char *name);

/* ---- info.c ---- */

struct fid_nic *describe_nic(int nic);

/* ---- addresses.c ---- */

int addresses_open(struct fid_domain *handle, struct fi_av_attr *attr, struct fid_av **opened, void *context);
/* FI_ADDR_NOTAVAIL if it is not there. */
fi_addr_t addresses_find(const struct address_vector *vector, const struct address *address);

/* ---- completions.c ---- */

int completions_open(struct fid_domain *handle, struct fi_cq_attr *attr, struct fid_cq **opened,
                     void *context);
void completions_add(struct completion_queue *queue, struct completion completion);
void completions_forget(struct completion_queue *queue, const struct endpoint *endpoint);

/* ---- memory.c ---- */

extern struct fi_ops_mr memory_calls;
struct region *region_of_key(const struct domain *domain, uint64_t key);
struct region *region_of_descriptor(const struct domain *domain, const void *descriptor);
bool region_covers(const struct region *region, uint64_t start, uint64_t size);
bool region_is_on_gpu(const struct region *region);
/* Without a region, the address is the host's. */
void region_load(const struct region *region, uint64_t start, char *to, size_t size);
void region_store(const struct region *region, uint64_t start, const char *from, size_t size);

/* ---- endpoint.c ---- */

extern struct endpoint *endpoints;
int endpoint_open(struct fid_domain *handle, struct fi_info *info, struct fid_ep **opened, void *context);
/* NULL if it is closed. */
struct endpoint *endpoint_at(const struct address *address);
void endpoint_check_gpu_use(const struct endpoint *endpoint, const struct region *region);

/* ---- post.c ---- */

extern struct fi_ops_msg message_calls;
extern struct fi_ops_rma rma_calls;
/* Counts operations and landed writes, so that each knows which came before it. */
uint64_t next_serial(void);
void operation_check_context(const struct operation *operation);
void operation_free(struct operation *operation);

#endif
