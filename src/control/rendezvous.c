/* Unique ids, and a rank's side of a rendezvous. */
#include "control/rendezvous.h"

#include "base/process.h"
#include "base/wait.h"

#include <errno.h>
#include <string.h>
#include <unistd.h>

struct id {
    uint32_t magic, protocol;
    uint64_t token; /* 0 for WEFT_ROOT, where rank 0 serves and the others may come first */
    union weft_address address;
    uint8_t aliased;
};

_Static_assert(sizeof(struct id) <= sizeof(weft_unique_id_t), "an id must fit");

/* The root gives up first, because it can say who is missing. */
static const int64_t root_slack = 2 * WEFT_SECOND;
static const int64_t parent_check = 500 * WEFT_MILLISECOND;
static const int64_t first_pause = 200 * WEFT_MICROSECOND, longest_pause = 200 * WEFT_MILLISECOND;

static void publish(const struct id *id, weft_unique_id_t *out) {
    memset(out, 0, sizeof *out);
    memcpy(out, id, sizeof *id);
}

weft_status_t weft_id_create_at(union weft_address address, weft_unique_id_t *id) {
    struct id made = {
        .magic = WEFT_MAGIC, .protocol = WEFT_PROTOCOL, .token = weft_random(), .address = address};
    int listener = -1;
    made.address.v4.sin_port = 0; /* in the same place for both families */
    weft_status_t status = weft_socket_listen(&made.address, &listener);
    if (status == WEFT_OK) status = weft_rendezvous_serve(listener, made.token);
    if (status == WEFT_OK) publish(&made, id);
    return status;
}

weft_status_t weft_id_create(const struct weft_settings *settings, weft_unique_id_t *id) {
    union weft_address address = {0};
    weft_status_t status = weft_address_of_interface(settings->socket_ifname, &address);
    return status == WEFT_OK ? weft_id_create_at(address, id) : status;
}

weft_status_t weft_id_for_venue(const struct weft_settings *settings, const struct weft_venue *venue,
                                const struct weft_fault *cancel, weft_unique_id_t *id) {
    (void)settings, (void)cancel;
    struct id made = {.magic = WEFT_MAGIC, .protocol = WEFT_PROTOCOL};
    bool aliased = false;
    weft_status_t status = weft_address_resolve(venue->address, &made.address, &aliased);
    made.aliased = aliased;
    if (status == WEFT_OK) publish(&made, id);
    return status;
}

static weft_status_t serve_named_root(const struct id *id) {
    union weft_address address = id->address;
    if (id->aliased)
        address = (union weft_address){
            .v6 = {.sin6_family = address.any.sa_family, .sin6_port = address.v4.sin_port}};
    int listener = -1;
    weft_status_t status = weft_socket_listen(&address, &listener);
    if (status == WEFT_OK) return weft_rendezvous_serve(listener, 0);
    return weft_fail(status, "%s; WEFT_ROOT must name rank 0's host and a free port", weft_error_text());
}

/* Returns -1 with errno set, or a connected socket and its local address. */
static int connect_once(const union weft_address *root, int64_t deadline, union weft_address *local) {
    int fd = weft_socket_dial(root), error = ETIMEDOUT;
    if (fd < 0) return -1;
    if (weft_poll_until(&(struct pollfd){.fd = fd, .events = POLLOUT}, 1, deadline))
        getsockopt(fd, SOL_SOCKET, SO_ERROR, &error, &(socklen_t){sizeof error});
    *local = (union weft_address){.v6 = {0}};
    getsockname(fd, &local->any, &(socklen_t){sizeof *local});
    /* Dialling a local port at which nobody listens can connect a socket to itself. */
    if (error == 0 && strcmp(weft_address_text(local).text, weft_address_text(root).text) == 0) {
        setsockopt(fd, SOL_SOCKET, SO_LINGER, &(struct linger){.l_onoff = 1}, sizeof(struct linger));
        error = ECONNREFUSED;
    }
    if (error == 0) return fd;
    weft_fd_close(fd);
    errno = error;
    return -1;
}

/* By joining it as the only rank. */
void weft_id_cancel(const weft_unique_id_t *unique) {
    struct id id;
    union weft_address local;
    memcpy(&id, unique, sizeof id);
    struct weft_arrival arrival = {WEFT_MAGIC, WEFT_PROTOCOL, id.token, .nranks = 1, .card.pid = getpid()};
    int64_t deadline = weft_now() + root_slack;
    int fd = connect_once(&id.address, deadline, &local);
    if (fd >= 0) weft_socket_send(fd, &arrival, sizeof arrival, deadline);
    weft_fd_close(fd);
}

static weft_status_t reach_root(const struct id *id, int64_t deadline, int *fd, union weft_address *local) {
    for (int64_t pause = first_pause;; pause = pause < longest_pause ? pause + pause / 4 : pause) {
        *fd = connect_once(&id->address, deadline, local);
        if (*fd >= 0) return WEFT_OK;
        bool may_come =
            errno == ECONNREFUSED || errno == ECONNRESET || errno == EHOSTUNREACH || errno == ETIMEDOUT;
        if (id->token || !may_come)
            return weft_fail_errno(
                "cannot reach the rendezvous at %s (an id serves one communicator, while the process "
                "that made it lives; see also WEFT_SOCKET_IFNAME)",
                weft_address_text(&id->address).text);
        if (weft_now() >= deadline)
            return weft_fail(WEFT_TIMED_OUT, "rank 0 did not listen at %s (WEFT_ROOT) within WEFT_TIMEOUT",
                             weft_address_text(&id->address).text);
        weft_poll_until(NULL, 0, weft_now() + pause);
    }
}

/* Returns false if the parent has failed. A rank that is done with its own split may abort the parent, so the
 * others still get a moment to finish theirs. */
static bool await_welcome(int fd, const struct weft_fault *parent_fault, int64_t deadline) {
    for (bool failed = false; parent_fault && weft_now() < deadline;) {
        if (weft_poll_until(&(struct pollfd){.fd = fd, .events = POLLIN}, 1, weft_now() + parent_check))
            break;
        if (failed) return false;
        failed = weft_fault_status(parent_fault) != WEFT_OK;
    }
    return true;
}

static weft_status_t exchange_cards(int fd, const struct id *id, const struct weft_arrival *arrival,
                                    int64_t deadline, const struct weft_fault *parent_fault,
                                    struct weft_roster *roster) {
    struct weft_welcome welcome;
    deadline = weft_deadline(deadline, root_slack);
    bool arrived = weft_socket_send(fd, arrival, sizeof *arrival, deadline);
    if (arrived && !await_welcome(fd, parent_fault, deadline)) return weft_fault_report(parent_fault);
    bool answered = arrived && weft_socket_receive(fd, &welcome, sizeof welcome, deadline);
    if (answered && welcome.magic != WEFT_MAGIC)
        return weft_fail(WEFT_SYSTEM_ERROR, "what listens at %s is not Weft",
                         weft_address_text(&id->address).text);
    if (answered && welcome.status != WEFT_OK)
        return weft_fail(welcome.status, "%.*s", (int)sizeof welcome.message, welcome.message);
    if (!answered ||
        !weft_socket_receive(fd, roster->cards, (size_t)arrival->nranks * sizeof *roster->cards, deadline)) {
        weft_status_t status = errno == ETIMEDOUT ? WEFT_TIMED_OUT : WEFT_PEER_FAILED;
        weft_set_system_error("the rendezvous at %s ended without an answer",
                              weft_address_text(&id->address).text);
        return status;
    }
    roster->job = welcome.job;
    return WEFT_OK;
}

weft_status_t weft_rendezvous_join(const struct weft_control_options *options, uint64_t desk,
                                   struct weft_roster *roster) {
    const struct weft_settings *settings = options->settings;
    struct id id;
    memcpy(&id, &options->id, sizeof id);
    if (id.magic != WEFT_MAGIC || id.protocol != WEFT_PROTOCOL)
        return weft_fail(WEFT_INVALID_ARGUMENT,
                         "the unique id did not come from this version's weft_get_unique_id()");
    struct weft_arrival arrival = {
        WEFT_MAGIC,      WEFT_PROTOCOL,
        id.token,        options->rank,
        options->nranks, .card = {.pid = getpid(), .desk = desk, .peer_timeout = settings->peer_timeout}};
    gethostname(arrival.card.host, sizeof arrival.card.host - 1);
    roster->cards[options->rank] = arrival.card;
    if (options->nranks == 1 && !id.token) return WEFT_OK;

    /* Unless told otherwise, be reachable at the address that reaches the root. */
    bool by_interface = *settings->socket_ifname || id.aliased;
    union weft_address local = {.v6 = {0}};
    int64_t deadline = weft_deadline(weft_now(), settings->timeout);
    int fd = -1;
    weft_status_t status =
        by_interface ? weft_address_of_interface(settings->socket_ifname, &arrival.card.address) : WEFT_OK;
    if (status == WEFT_OK && !id.token && options->rank == 0) status = serve_named_root(&id);
    if (status == WEFT_OK) status = reach_root(&id, deadline, &fd, &local);
    if (!by_interface) arrival.card.address = local;
    arrival.card.address.v4.sin_port = 0;
    if (status == WEFT_OK && options->nranks > 1)
        status = weft_socket_listen(&arrival.card.address, &roster->listener);
    if (settings->timeout) arrival.patience = deadline > weft_now() ? deadline - weft_now() : 1;
    if (status == WEFT_OK)
        status = exchange_cards(fd, &id, &arrival, deadline, options->parent_fault, roster);
    weft_fd_close(fd);
    return status;
}
