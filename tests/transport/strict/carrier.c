/* Connected endpoints, because they report a dead peer and have a descriptor that can be slept on. Each
 * carries packets one way, so that a process that exits leaves nothing unread to reset what it has sent. */
#include "carrier.h"

#include "real.h"

#include <netinet/in.h>
#include <poll.h>
#include <rdma/fi_cm.h>
#include <rdma/fi_endpoint.h>
#include <rdma/fi_errno.h>
#include <string.h>
#include <unistd.h>

#define MUST(call) must(#call, call)

/* A packet's front is one message, and tells how long a second one is, if any. */
enum { FRONT_BYTES = 512, BATCH = 32 };

struct link {
    struct link *next;
    struct fid_ep *ep;
    struct process peer; /* zero if the link is incoming */
    bool is_connected, is_broken;
    struct packet *first, *last; /* still to be sent, or half received */
    bool front_has_passed;
    union {
        struct header header;
        char bytes[FRONT_BYTES];
    } front;
};

static struct fi_info *provider;
static struct fid_fabric *fabric;
static struct fid_domain *domain;
static struct fid_pep *listener;
static struct fid_eq *events;
static struct fid_cq *completions;
static int events_fd, completions_fd;
static struct link *links;
static void (*report_arrival)(struct packet *);
static void (*report_death)(struct process);

static void must(const char *call, ssize_t code) {
    DEMAND(code == 0, "the real provider gave %zd for %s", code, call);
}

static size_t wire_size(const struct packet *packet) {
    return sizeof packet->header + packet->header.payload_size;
}

static char *wire_bytes(struct packet *packet) {
    return (char *)packet + offsetof(struct packet, header);
}

static size_t front_size(const struct packet *packet) {
    return wire_size(packet) < FRONT_BYTES ? wire_size(packet) : FRONT_BYTES;
}

static struct link *open_link(struct fi_info *info) {
    struct link *link = zeroed(sizeof *link);
    MUST(fi_endpoint(domain, info, &link->ep, link));
    MUST(fi_ep_bind(link->ep, &events->fid, 0));
    MUST(fi_ep_bind(link->ep, &completions->fid, FI_TRANSMIT | FI_RECV));
    MUST(fi_enable(link->ep));
    link->next = links;
    return links = link;
}

static void break_link(struct link *link) {
    link->is_broken = true;
    if (!link->peer.pid) return;
    for (struct packet *packet; (packet = link->first); packet_free(packet)) link->first = packet->next;
    report_death(link->peer);
}

/* ---- Sending ---- */

static struct link *link_to(struct process peer) {
    for (struct link *link = links; link; link = link->next)
        if (same_process(link->peer, peer)) return link;
    struct link *link = open_link(provider);
    struct sockaddr_in address = {AF_INET, peer.port, {htonl(INADDR_LOOPBACK)}, {0}};
    link->peer = peer;
    link->is_broken = fi_connect(link->ep, &address, NULL, 0) != 0;
    return link;
}

/* The completion of a packet's last message frees it. */
static bool send_next_message(struct link *link) {
    struct packet *packet = link->first, *next = packet->next;
    size_t from = link->front_has_passed ? FRONT_BYTES : 0;
    size_t to = link->front_has_passed ? wire_size(packet) : front_size(packet);
    bool is_last = to == wire_size(packet);
    ssize_t code = fi_send(link->ep, wire_bytes(packet) + from, to - from, NULL, 0, is_last ? packet : NULL);
    if (code != 0) return false;
    link->front_has_passed = !is_last;
    if (is_last) link->first = next;
    return true;
}

static void push(struct link *link) {
    while (link->peer.pid && link->is_connected && link->first && send_next_message(link)) continue;
}

void carrier_send(struct packet *packet) {
    struct link *link = link_to(packet->header.to.process);
    packet->next = NULL;
    *(link->first ? &link->last->next : &link->first) = packet;
    link->last = packet;
    if (link->is_broken) break_link(link);
    push(link);
}

/* ---- Receiving ---- */

static void expect(struct link *link, void *bytes, size_t size) {
    if (fi_recv(link->ep, bytes, size, NULL, 0, link) != 0) break_link(link);
}

static void accept_link(struct fi_info *request) {
    struct link *link = open_link(request);
    expect(link, &link->front, FRONT_BYTES);
    if (fi_accept(link->ep, NULL, 0) != 0) break_link(link);
    real_free_info(request);
}

static void take_message(struct link *link) {
    if (!link->first) {
        link->first = packet_new(link->front.header);
        memcpy(wire_bytes(link->first), &link->front, front_size(link->first));
        if (wire_size(link->first) > FRONT_BYTES) {
            expect(link, wire_bytes(link->first) + FRONT_BYTES, wire_size(link->first) - FRONT_BYTES);
            return;
        }
    }
    report_arrival(link->first);
    link->first = NULL;
    expect(link, &link->front, FRONT_BYTES);
}

/* ---- Progress ---- */

static bool take_event(void) {
    uint32_t kind;
    struct fi_eq_cm_entry event;
    struct fi_eq_err_entry error = {0};
    ssize_t code = fi_eq_read(events, &kind, &event, sizeof event, 0);
    if (code == -FI_EAVAIL && fi_eq_readerr(events, &error, 0) > 0) {
        if (error.fid && error.fid->context) break_link(error.fid->context);
        return true;
    }
    if (code < 0) return false;
    if (kind == FI_CONNREQ) accept_link(event.info);
    if (kind == FI_CONNECTED) ((struct link *)event.fid->context)->is_connected = true;
    if (kind == FI_SHUTDOWN) break_link(event.fid->context);
    return true;
}

static bool take_completions(void) {
    struct fi_cq_msg_entry entries[BATCH];
    struct fi_cq_err_entry error = {0};
    ssize_t count = fi_cq_read(completions, entries, BATCH);
    if (count == -FI_EAVAIL && fi_cq_readerr(completions, &error, 0) > 0) {
        if (error.flags & FI_SEND && error.op_context) packet_free(error.op_context);
        return true;
    }
    for (ssize_t i = 0; i < count; i++) {
        if (entries[i].flags & FI_RECV)
            take_message(entries[i].op_context);
        else if (entries[i].op_context)
            packet_free(entries[i].op_context);
    }
    return count > 0;
}

void carrier_progress(void) {
    while (take_completions()) continue;
    while (take_event()) continue;
    for (struct link *link = links; link; link = link->next) push(link);
}

bool carrier_sleep(int fd, int64_t nanoseconds) {
    struct fid *queues[] = {&completions->fid, &events->fid};
    if (fi_trywait(fabric, queues, 2) != 0) return false;
    struct pollfd watched[] = {{fd, POLLIN, 0}, {completions_fd, POLLIN, 0}, {events_fd, POLLIN, 0}};
    return ppoll(watched, 3, &(struct timespec){.tv_nsec = nanoseconds}, NULL) > 0 && watched[0].revents;
}

struct process carrier_open(void (*arrived)(struct packet *), void (*died)(struct process)) {
    report_arrival = arrived;
    report_death = died;
    fabric = real_open_fabric(&provider);
    struct fi_eq_attr event_attr = {.wait_obj = FI_WAIT_FD};
    struct fi_cq_attr completion_attr = {.size = 4096, .format = FI_CQ_FORMAT_MSG, .wait_obj = FI_WAIT_FD};
    MUST(fi_domain(fabric, provider, &domain, NULL));
    MUST(fi_eq_open(fabric, &event_attr, &events, NULL));
    MUST(fi_cq_open(domain, &completion_attr, &completions, NULL));
    MUST(fi_control(&events->fid, FI_GETWAIT, &events_fd));
    MUST(fi_control(&completions->fid, FI_GETWAIT, &completions_fd));
    MUST(fi_passive_ep(fabric, provider, &listener, NULL));
    MUST(fi_pep_bind(listener, &events->fid, 0));
    MUST(fi_listen(listener));
    struct sockaddr_in address;
    MUST(fi_getname(&listener->fid, &address, &(size_t){sizeof address}));
    return (struct process){getpid(), address.sin_port};
}
