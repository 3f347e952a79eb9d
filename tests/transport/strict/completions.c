/* Completion queues. */
#include "engine.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { USUAL_SIZE = 1024, FURTHEST_OVERTAKING = 4 };

static struct completion *at(const struct completion_queue *queue, size_t index) {
    return &queue->ring[(queue->first + index) % queue->size];
}

void completions_add(struct completion_queue *queue, struct completion completion) {
    DEMAND(queue->count < queue->size, "a completion queue of %zu entries is overrun", queue->size);
    size_t last = queue->count++;
    size_t place = last - random_below(last < FURTHEST_OVERTAKING ? last + 1 : FURTHEST_OVERTAKING);
    /* Once a program was told of an error, that error stays in front. */
    if (place < last && at(queue, place)->entry.err) place = last;
    *at(queue, last) = *at(queue, place);
    *at(queue, place) = completion;
}

void completions_forget(struct completion_queue *queue, const struct endpoint *endpoint) {
    size_t kept = 0;
    for (size_t i = 0; i < queue->count; i++)
        if (at(queue, i)->endpoint != endpoint) *at(queue, kept++) = *at(queue, i);
    queue->count = kept;
}

static struct completion take_first(struct completion_queue *queue) {
    struct completion completion = *at(queue, 0);
    queue->first++;
    queue->count--;
    if (completion.operation) {
        operation_check_context(completion.operation);
        operation_free(completion.operation);
    }
    return completion;
}

static bool error_is_first(const struct completion_queue *queue) {
    return queue->count && at(queue, 0)->entry.err;
}

/* The software protocol sees what has arrived only when it is polled. */
static void notice_arrivals(const struct completion_queue *queue) {
    for (struct endpoint *endpoint = endpoints; endpoint; endpoint = endpoint->next)
        if (endpoint->receive_queue == queue || endpoint->transmit_queue == queue)
            engine_resume(&endpoint->unnoticed);
}

static ssize_t read_with_sources(struct fid_cq *handle, void *entries, size_t room, fi_addr_t *sources) {
    struct completion_queue *queue = (struct completion_queue *)handle;
    ENTER(queue->domain);
    if (!queue->domain->direct) notice_arrivals(queue);
    if (error_is_first(queue)) return -FI_EAVAIL;
    size_t count = 0;
    for (; count < room && queue->count && !error_is_first(queue); count++) {
        struct completion completion = take_first(queue);
        /* Each format is a prefix of an error's entry. */
        memcpy((char *)entries + count * queue->entry_bytes, &completion.entry, queue->entry_bytes);
        if (sources) sources[count] = completion.source;
    }
    return count ? (ssize_t)count : -FI_EAGAIN;
}

static ssize_t read_entries(struct fid_cq *handle, void *entries, size_t room) {
    return read_with_sources(handle, entries, room, NULL);
}

static ssize_t read_error(struct fid_cq *handle, struct fi_cq_err_entry *entry, uint64_t flags) {
    (void)flags;
    struct completion_queue *queue = (struct completion_queue *)handle;
    ENTER(queue->domain);
    DEMAND(entry->err_data || !entry->err_data_size, "fi_cq_readerr needs a zeroed entry");
    if (!error_is_first(queue)) return -FI_EAGAIN;
    struct completion completion = take_first(queue);
    memcpy(entry, &completion.entry, offsetof(struct fi_cq_err_entry, err_data));
    entry->err_data_size = 0;
    return 1;
}

static const char *explain(int prov_errno) {
    switch (prov_errno) {
    case EFA_BAD_REMOTE_KEY: return "the remote key or range is invalid";
    case EFA_NO_SUCH_ENDPOINT: return "the remote endpoint does not exist";
    case EFA_UNKNOWN_PEER: return "the target has not inserted this endpoint's address";
    case EFA_UNREACHABLE: return "the remote never answered";
    default: return "an injected error";
    }
}

static const char *describe_error(struct fid_cq *handle, int prov_errno, const void *data, char *text,
                                  size_t room) {
    (void)handle, (void)data;
    if (text && room) snprintf(text, room, "%s", explain(prov_errno));
    return explain(prov_errno);
}

static int control(struct fid *handle, int command, void *argument) {
    (void)handle, (void)command, (void)argument;
    return -FI_ENOSYS;
}

static int close_queue(struct fid *handle) {
    struct completion_queue *queue = (struct completion_queue *)handle;
    ENTER(queue->domain);
    DEMAND(!queue->users, "a completion queue is closed before its endpoint");
    queue->domain->users--;
    free(queue->ring);
    free(queue);
    return 0;
}

static size_t entry_bytes(enum fi_cq_format format) {
    switch (format) {
    case FI_CQ_FORMAT_MSG: return sizeof(struct fi_cq_msg_entry);
    case FI_CQ_FORMAT_DATA: return sizeof(struct fi_cq_data_entry);
    case FI_CQ_FORMAT_TAGGED: return sizeof(struct fi_cq_tagged_entry);
    default: return sizeof(struct fi_cq_entry);
    }
}

int completions_open(struct fid_domain *handle, struct fi_cq_attr *attr, struct fid_cq **opened,
                     void *context) {
    static struct fi_ops basics = {.size = sizeof basics, .close = close_queue, .control = control};
    static struct fi_ops_cq calls = {.size = sizeof calls,
                                     .read = read_entries,
                                     .readfrom = read_with_sources,
                                     .readerr = read_error,
                                     .strerror = describe_error};
    struct domain *domain = (struct domain *)handle;
    ENTER(domain);
    size_t most = settings.cq_size, size = attr->size ? attr->size : most < USUAL_SIZE ? most : USUAL_SIZE;
    if (attr->wait_obj != FI_WAIT_NONE) return -FI_ENOSYS;
    if (size > most) return -FI_EINVAL;
    struct completion_queue *queue = zeroed(sizeof *queue);
    *queue = (struct completion_queue){.handle = {{FI_CLASS_CQ, context, &basics}, &calls},
                                       .domain = domain,
                                       .entry_bytes = entry_bytes(attr->format),
                                       .size = size,
                                       .ring = zeroed(size * sizeof *queue->ring)};
    domain->users++;
    *opened = &queue->handle;
    return 0;
}
