/* A rank's side of a rendezvous. */
#include "base/log.h"
#include "base/process.h"
#include "control/rendezvous.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>

enum { BEATS_PER_TIMEOUT = 8 };

/* The root gives up first, because it can say who is missing. */
static const int64_t root_slack = 2 * WEFT_SECOND;

/* A rank that is done with its own split may abort the parent, so the others still get a moment to finish
 * theirs. */
static const int64_t grace_after_parent = 500 * WEFT_MILLISECOND;

struct guest {
    const struct weft_control_options *options;
    const struct weft_settings *settings;
    struct weft_parent parent;
    struct weft_roster *roster;
    struct weft_id id;
    int64_t deadline;
    weft_status_t unready; /* why it has no listener, with this thread's message */
    char root[160];        /* for messages */
};

/* ---- Rank 0 ---- */

static bool is_this_host(const struct weft_ips *ips) {
    bool any = false;
    for (int i = 0; i < ips->count && !any; i++) {
        union weft_address address = weft_address_unpack(ips->each[i], 0);
        any = weft_address_examine(&address, "").exists;
    }
    return any;
}

/* Afterwards the id leads to this very root, and needs no name to be found. */
static weft_status_t serve(struct guest *guest, uint64_t handle) {
    struct weft_id *id = &guest->id;
    weft_status_t status =
        id->kind == WEFT_ID_NAME ? weft_ips_of_interfaces(guest->settings->socket_ifname, &id->ips) : WEFT_OK;
    if (status != WEFT_OK) return status;
    union weft_address first = weft_address_unpack(id->ips.each[0], 0);
    bool is_exact = id->kind == WEFT_ID_ADDRESS || weft_ips_are_loopback(&id->ips);
    int listener = -1;
    uint16_t port = 0;
    status =
        is_exact || is_this_host(&id->ips)
            ? weft_socket_listen(is_exact ? first : (union weft_address){0}, id->ports, &listener, &port)
            : weft_fail(WEFT_SYSTEM_ERROR, "%s is not an address of this host", weft_address_text(&first).ip);
    if (status != WEFT_OK)
        return weft_fail(status,
                         "rank 0 cannot serve the rendezvous: %s; WEFT_ROOT must name rank 0's host and a "
                         "free port, or a range of ports",
                         weft_error_text());
    id->kind = WEFT_ID_SERVED;
    id->ports = (struct weft_ports){port, port};
    return weft_root_serve(listener, id->key, handle);
}

/* ---- Arriving ---- */

/* Unless told otherwise, a rank is reachable at the address that reaches the root. It listens at all of its
 * addresses only where the root may yet choose another. */
static weft_status_t start_listening(const struct guest *guest, int fd, struct weft_arrival *arrival) {
    union weft_address address = weft_socket_near_end(fd), root = weft_socket_far_end(fd);
    if (address.any.sa_family == AF_UNSPEC) return weft_fail_errno("cannot tell the address of a socket");
    struct weft_local_address found = weft_address_examine(&address, guest->settings->socket_ifname);
    arrival->follows_route = found.is_allowed && !weft_address_is_loopback(&address);
    if (!found.is_allowed) {
        struct weft_ips allowed;
        weft_status_t status = weft_ips_of_interfaces(guest->settings->socket_ifname, &allowed);
        if (status != WEFT_OK) return status;
        address = weft_address_unpack(allowed.each[0], 0);
        found = weft_address_examine(&address, "");
    }
    bool may_move =
        found.twin.any.sa_family != AF_UNSPEC || (arrival->follows_route && weft_same_ip(&address, &root));
    uint16_t port = 0;
    weft_status_t status =
        guest->options->nranks == 1
            ? WEFT_OK
            : weft_socket_listen_within(may_move ? (union weft_address){0} : address, guest->settings->ports,
                                        &guest->roster->listener, &port);
    arrival->card.address = weft_address_at(address, port);
    arrival->twin = found.twin;
    return status;
}

static int64_t wanted_beat(const struct weft_settings *settings) {
    int64_t shorter = weft_deadline(0, settings->timeout) < weft_deadline(0, settings->peer_timeout)
                          ? settings->timeout
                          : settings->peer_timeout;
    return shorter / BEATS_PER_TIMEOUT;
}

static int knock(void *context, int fd, const struct weft_greeting *greeting) {
    struct guest *guest = context;
    const struct weft_control_options *options = guest->options;
    int64_t now = weft_now(), deadline = weft_deadline(now, guest->settings->peer_timeout);
    struct weft_arrival arrival = {WEFT_MAGIC,
                                   WEFT_PROTOCOL,
                                   0,
                                   weft_random(),
                                   options->rank,
                                   options->nranks,
                                   .beat = wanted_beat(guest->settings),
                                   .card = guest->roster->cards[options->rank]};
    arrival.proof = weft_proof(guest->id.key, WEFT_FOR_GUEST, greeting->challenge, arrival.challenge);
    if (guest->deadline != WEFT_NEVER) arrival.patience = guest->deadline > now ? guest->deadline - now : 1;
    if (weft_deadline(guest->deadline, root_slack) < deadline)
        deadline = weft_deadline(guest->deadline, root_slack);

    /* One that cannot listen arrives all the same, to tell the others. */
    weft_fd_close(guest->roster->listener);
    guest->roster->listener = -1;
    arrival.card.address = weft_address_unpack(in6addr_any, 0);
    guest->unready = start_listening(guest, fd, &arrival);
    arrival.is_unready = guest->unready != WEFT_OK;

    struct weft_notice notice;
    if (!weft_socket_send(fd, &arrival, sizeof arrival, deadline, options->fault) ||
        !weft_socket_receive(fd, &notice, sizeof notice, deadline, options->fault))
        return errno;
    if (notice.kind != WEFT_ADMITTED ||
        notice.proof != weft_proof(guest->id.key, WEFT_FOR_ROOT, greeting->challenge, arrival.challenge))
        return EKEYREJECTED;
    snprintf(guest->root, sizeof guest->root, "%s (%.100s)",
             guest->id.kind == WEFT_ID_SERVED ? "the process that made the id" : "rank 0", notice.message);
    return 0;
}

/* Tells the root of this thread's failure. */
static weft_status_t withdraw(int fd, weft_status_t status) {
    struct weft_notice notice = {.kind = WEFT_FAILED, .status = status};
    snprintf(notice.message, sizeof notice.message, "%s", weft_error_text());
    send(fd, &notice, sizeof notice, MSG_NOSIGNAL);
    return status;
}

/* ---- Waiting for the others ---- */

weft_status_t weft_parent_check(struct weft_parent *parent) {
    if (!parent->fault || weft_fault_status(parent->fault) == WEFT_OK) return WEFT_OK;
    if (!parent->failed) parent->failed = weft_now();
    return weft_now() - parent->failed < grace_after_parent ? WEFT_OK : weft_fault_report(parent->fault);
}

/* Silence is counted in short steps, so that time for which the whole job was suspended is not. */
static weft_status_t await_notice(struct guest *guest, int fd) {
    int64_t timeout = guest->settings->peer_timeout;
    for (int64_t silence = 0;; silence += WEFT_BETWEEN_LOOKS) {
        int64_t now = weft_now();
        if (weft_fault_status(guest->options->fault) != WEFT_OK)
            return weft_fault_report(guest->options->fault);
        weft_status_t status = weft_parent_check(&guest->parent);
        if (status != WEFT_OK) return status;
        if (weft_poll_until(&(struct pollfd){.fd = fd, .events = POLLIN}, 1, now + WEFT_BETWEEN_LOOKS))
            return WEFT_OK;
        if (silence >= weft_deadline(0, timeout) || (silence >= 2 * root_slack && now >= guest->deadline))
            return weft_fail(WEFT_PEER_FAILED,
                             "%s has been silent for %.3g s while the ranks were meeting: it is stopped, or "
                             "its host or the network is down",
                             guest->root, weft_seconds(silence));
    }
}

static weft_status_t receive(const struct guest *guest, int fd, void *data, size_t bytes) {
    const struct weft_fault *fault = guest->options->fault;
    if (weft_socket_receive(fd, data, bytes, weft_now() + 2 * root_slack, fault)) return WEFT_OK;
    if (weft_fault_status(fault) != WEFT_OK) return weft_fault_report(fault);
    weft_set_system_error("%s died, or its connection broke, before all ranks had joined", guest->root);
    return WEFT_PEER_FAILED;
}

static weft_status_t await_welcome(struct guest *guest, int fd) {
    int64_t start = weft_now(), warn_at = start + weft_warning_time(guest->settings->timeout);
    for (struct weft_notice notice;;) {
        weft_status_t status = await_notice(guest, fd);
        if (status == WEFT_OK) status = receive(guest, fd, &notice, sizeof notice);
        if (status != WEFT_OK || notice.kind == WEFT_WELCOME) return status;
        notice.message[sizeof notice.message - 1] = '\0';
        if (notice.kind != WEFT_WAITING)
            return weft_fail(weft_foreign_failure(notice.status), "%s", notice.message);
        if (weft_now() < warn_at) continue;
        weft_log(WEFT_LOG_WARN, "rank %d has waited %.3g s to start: %s", guest->options->rank,
                 weft_seconds(weft_now() - start), notice.message);
        warn_at = WEFT_NEVER;
    }
}

static weft_status_t take_welcome(const struct guest *guest, int fd) {
    struct weft_welcome welcome;
    struct weft_card cards[WEFT_MOST_NEIGHBOURS];
    int neighbours[WEFT_MOST_NEIGHBOURS],
        count = weft_neighbours(guest->options->rank, guest->options->nranks, neighbours);
    weft_status_t status = receive(guest, fd, &welcome, sizeof welcome);
    if (status == WEFT_OK) status = receive(guest, fd, cards, (size_t)count * sizeof *cards);
    if (status != WEFT_OK) return status;
    guest->roster->job = weft_key_derive(guest->id.key, &welcome.salt, sizeof welcome.salt);
    guest->roster->beat = weft_sane_beat(welcome.beat);
    /* Other threads may be reading the rest of this rank's own card. */
    guest->roster->cards[guest->options->rank].address = cards[0].address;
    for (int i = 1; i < count; i++) guest->roster->cards[neighbours[i]] = cards[i];
    return WEFT_OK;
}

static weft_status_t attend(struct guest *guest) {
    struct weft_search search = {&guest->id,      guest->settings, guest->options->fault, &guest->parent,
                                 guest->deadline, knock,           .context = guest};
    int fd = -1;
    weft_status_t status = weft_search_for_root(&search, &fd);
    if (status != WEFT_OK) return status;
    guest->roster->has_arrived = true;
    const struct weft_card *own = &guest->roster->cards[guest->options->rank];
    if (guest->unready != WEFT_OK)
        status = weft_fail(guest->unready, "rank %d (host %.63s, pid %d) cannot start: %s",
                           guest->options->rank, own->host, own->pid, weft_error_text());
    if (status == WEFT_OK) status = await_welcome(guest, fd);
    status = status == WEFT_OK ? take_welcome(guest, fd) : withdraw(fd, status);
    weft_fd_close(fd);
    return status;
}

weft_status_t weft_rendezvous_join(const struct weft_control_options *options, const weft_unique_id_t *unique,
                                   const struct weft_fault *parent_fault, struct weft_roster *roster) {
    struct guest guest = {options,
                          options->settings,
                          {parent_fault, 0},
                          roster,
                          .deadline = weft_deadline(weft_now(), options->settings->timeout)};
    weft_status_t status = weft_id_read(unique, &guest.id);
    bool is_served = guest.id.kind == WEFT_ID_SERVED;
    if (status != WEFT_OK || (options->nranks == 1 && !is_served)) return status;
    uint64_t handle = is_served ? guest.id.key.words[0] : weft_random();
    if (!is_served && options->rank == 0) status = serve(&guest, handle);
    if (status == WEFT_OK) status = attend(&guest);
    /* A root that has heard of the failure from this rank keeps its listener, to tell those that are still
     * coming. */
    bool root_knows = roster->has_arrived && weft_fault_status(options->fault) == WEFT_OK;
    weft_root_finish(handle, root_knows ? WEFT_OK : status, options->fault);
    return status;
}
