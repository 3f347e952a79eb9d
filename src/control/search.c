/* Finding the root. An address may lead nowhere, or to something else, so several are tried at once, each a
 * little after the better ones. */
#include "base/log.h"
#include "base/process.h"
#include "control/rendezvous.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { MOST_LEADS = WEFT_MOST_IPS * WEFT_MOST_ROOT_PORTS };

static const int64_t head_start = 250 * WEFT_MILLISECOND, time_to_connect = 3 * WEFT_SECOND;
static const int64_t first_pause = 200 * WEFT_MICROSECOND, longest_pause = 200 * WEFT_MILLISECOND;
static const int64_t between_lookups = 500 * WEFT_MILLISECOND;

/* A root whose backlog overflows may not know of a connection. */
static const int64_t time_to_greet = 10 * WEFT_SECOND;

/* The root of an earlier job may be about to leave the port. */
static const int64_t patience_with_others = WEFT_SECOND;

struct lead {
    union weft_address address;
    int64_t due; /* to be dialled, or to be given up while it is not yet greeted */
    int error;   /* of the latest try that has ended */
    size_t received;
    struct weft_greeting greeting;
};

struct hunt {
    const struct weft_search *search;
    int64_t start, deadline, next_lookup;
    struct weft_ips ips;
    int count, started;
    int shortage; /* the errno with which this host has failed a try, or 0 */
    struct lead leads[MOST_LEADS];
    struct pollfd sockets[MOST_LEADS]; /* -1 between tries */
    char lookup_failure[200];
};

static bool is_served(const struct hunt *hunt) {
    return hunt->search->id->kind == WEFT_ID_SERVED;
}

static void hang_up_all(struct hunt *hunt) {
    for (; hunt->count > 0; hunt->count--) weft_fd_close(hunt->sockets[hunt->count - 1].fd);
}

static void set_leads(struct hunt *hunt, const struct weft_ips *ips) {
    struct weft_ports ports = hunt->search->id->ports;
    hang_up_all(hunt);
    hunt->ips = *ips;
    hunt->started = 0;
    for (int port = ports.first; port <= ports.last; port++)
        for (int i = 0; i < ips->count; i++, hunt->count++) {
            hunt->leads[hunt->count] = (struct lead){weft_address_unpack(ips->each[i], (uint16_t)port),
                                                     .due = weft_now() + hunt->count * head_start};
            hunt->sockets[hunt->count] = (struct pollfd){.fd = -1};
        }
}

/* A pod's name may be missing for a while, or still lead to the pod that it replaces. */
static void look_up(struct hunt *hunt) {
    struct weft_ips ips;
    if (weft_ips_of_root(hunt->search->settings, hunt->search->id->name, hunt->search->cancel, &ips) !=
        WEFT_OK)
        snprintf(hunt->lookup_failure, sizeof hunt->lookup_failure, "%.199s", weft_error_text());
    else if (memcmp(&ips, &hunt->ips, sizeof ips) != 0)
        set_leads(hunt, &ips);
    hunt->next_lookup = weft_now() + between_lookups;
}

/* ---- One lead ---- */

static void end_try(struct hunt *hunt, int index, int error) {
    const struct weft_id *id = hunt->search->id;
    struct lead *lead = &hunt->leads[index];
    int64_t now = weft_now(), pause = first_pause + (now - hunt->start) / 4;
    bool is_anothers = error == EKEYREJECTED || error == EPROTO;
    weft_fd_close(hunt->sockets[index].fd);
    hunt->sockets[index].fd = -1;
    if (lead->error == 0 && hunt->started < hunt->count) hunt->leads[hunt->started].due = now;
    lead->error = error;
    if (weft_is_shortage(error)) hunt->shortage = error;
    lead->due = now + (pause < longest_pause && !is_anothers ? pause : longest_pause);
    /* A root that is there already may drop a connection as a stranger's, but does not refuse one. */
    if (is_served(hunt) && error != ECONNRESET && error != EPIPE && error != ETIMEDOUT)
        lead->due = WEFT_NEVER;
    if (is_anothers && !is_served(hunt) && id->kind != WEFT_ID_NAME && id->ports.first == id->ports.last &&
        now + patience_with_others < hunt->deadline)
        hunt->deadline = now + patience_with_others;
}

static weft_status_t dial(struct hunt *hunt, int index) {
    struct lead *lead = &hunt->leads[index];
    if (hunt->started <= index) hunt->started = index + 1;
    hunt->sockets[index] = (struct pollfd){.fd = weft_socket_dial(&lead->address), .events = POLLOUT};
    lead->received = 0;
    lead->due = weft_now() + time_to_connect;
    if (hunt->sockets[index].fd >= 0) return WEFT_OK;
    if (weft_is_shortage(errno))
        return weft_fail_errno("cannot open a socket to the rendezvous (see ulimit -n)");
    end_try(hunt, index, errno);
    return WEFT_OK;
}

/* These two return an errno, which is EAGAIN while the try goes on. */
static int finish_connecting(struct lead *lead, struct pollfd *socket) {
    int error = 0;
    getsockopt(socket->fd, SOL_SOCKET, SO_ERROR, &error, &(socklen_t){sizeof error});
    if (error != 0) return error;
    /* Dialling a local port at which nobody listens can connect a socket to itself. */
    union weft_address near = weft_socket_near_end(socket->fd);
    if (weft_same_ip(&near, &lead->address) && weft_address_port(&near) == weft_address_port(&lead->address))
        return weft_socket_spoil(socket->fd), ECONNREFUSED;
    socket->events = POLLIN;
    lead->due = weft_now() + time_to_greet;
    return EAGAIN;
}

static int hear_greeting(const struct weft_search *search, struct lead *lead, int fd) {
    ssize_t got =
        recv(fd, (char *)&lead->greeting + lead->received, sizeof lead->greeting - lead->received, 0);
    if (got <= 0) return got == 0 ? ECONNRESET : errno;
    lead->received += (size_t)got;
    if (lead->received >= sizeof lead->greeting.magic && lead->greeting.magic != WEFT_MAGIC) return EPROTO;
    return lead->received < sizeof lead->greeting ? EAGAIN
                                                  : search->knock(search->context, fd, &lead->greeting);
}

/* ---- What to say ---- */

static const char *outcome(const struct hunt *hunt, int index, char *buffer, size_t bytes) {
    int error = hunt->leads[index].error;
    if (hunt->sockets[index].fd >= 0 && hunt->sockets[index].events == POLLIN)
        return "something listens but says nothing";
    if (error == 0 || error == ETIMEDOUT) return "no answer";
    if (error == EPROTO) return "what listens is not Weft";
    if (error == EKEYREJECTED && hunt->search->is_for_door) return "another agent or job has the port";
    if (error == EKEYREJECTED)
        return is_served(hunt) ? "another job's rendezvous"
                               : "another job's rendezvous, or WEFT_TOKEN differs";
    return strerror_r(error, buffer, bytes);
}

/* Of an address's further ports, only those are listed that fared differently. */
static void list_tries(const struct hunt *hunt, char *text, size_t bytes) {
    const struct weft_id *id = hunt->search->id;
    char buffer[96], last_port[16] = "";
    if (id->ports.first < id->ports.last) snprintf(last_port, sizeof last_port, "-%d", id->ports.last);
    *text = '\0';
    if (hunt->count == 0) snprintf(text, bytes, "%s (%s)", id->name, hunt->lookup_failure);
    for (int i = 0; i < hunt->count; i++) {
        if (i >= hunt->ips.count && hunt->leads[i].error == hunt->leads[i - hunt->ips.count].error) continue;
        weft_append(text, bytes, "%s%s%s (%s)", *text ? ", " : "",
                    weft_address_text(&hunt->leads[i].address).text, i < hunt->ips.count ? last_port : "",
                    outcome(hunt, i, buffer, sizeof buffer));
    }
}

/* As when its ports have run out. */
static bool has_no_way_out(const struct hunt *hunt) {
    bool all = true;
    for (int i = 0; i < hunt->count; i++) all &= hunt->leads[i].error == EADDRNOTAVAIL;
    return all;
}

static weft_status_t give_up(const struct hunt *hunt) {
    char tries[500];
    list_tries(hunt, tries, sizeof tries);
    if (is_served(hunt) && has_no_way_out(hunt))
        return weft_fail(WEFT_SYSTEM_ERROR,
                         "this host has no free port, or no address, from which to dial the rendezvous at %s",
                         tries);
    if (hunt->search->is_for_door)
        return weft_fail(WEFT_PEER_FAILED, "it is destroyed, dead or out of reach: tried %s", tries);
    if (is_served(hunt))
        return weft_fail(WEFT_PEER_FAILED,
                         "cannot reach the rendezvous at %s; an id serves one start, while the process that "
                         "made it lives%s",
                         tries,
                         weft_ips_are_loopback(&hunt->ips)
                             ? ", and this one is for its maker's host alone: see WEFT_SOCKET_IFNAME there, "
                               "and note that link-local addresses are not used"
                             : "");
    if (hunt->deadline < hunt->search->deadline)
        return weft_fail(WEFT_MISMATCH, "the rendezvous is not this job's: %s", tries);
    return weft_fail(
        WEFT_TIMED_OUT,
        "the ranks cannot start: rank 0 has not arrived within WEFT_TIMEOUT, or cannot be reached at %s",
        tries);
}

static void warn(const struct hunt *hunt) {
    char tries[500];
    list_tries(hunt, tries, sizeof tries);
    weft_log(WEFT_LOG_WARN, "still waiting to start: the rendezvous is not at %s", tries);
}

/* ---- All leads ---- */

/* Sets *next to when there is more to do, or to 0 if no lead is left. */
static weft_status_t do_what_is_due(struct hunt *hunt, int64_t *next) {
    if (weft_now() >= hunt->next_lookup) look_up(hunt);
    weft_status_t status = WEFT_OK;
    for (int i = 0; i < hunt->count && status == WEFT_OK; i++) {
        if (hunt->leads[i].due > weft_now()) continue;
        if (hunt->sockets[i].fd < 0)
            status = dial(hunt, i);
        else
            end_try(hunt, i, ETIMEDOUT);
    }
    bool any = hunt->count == 0;
    *next = hunt->next_lookup < hunt->deadline ? hunt->next_lookup : hunt->deadline;
    for (int i = 0; i < hunt->count; i++) {
        any |= hunt->sockets[i].fd >= 0 || hunt->leads[i].due != WEFT_NEVER;
        if (hunt->leads[i].due < *next) *next = hunt->leads[i].due;
    }
    if (!any) *next = 0;
    return status;
}

/* Sets *found once a root has admitted this rank. */
static void follow_leads(struct hunt *hunt, int *found) {
    for (int i = 0; i < hunt->count && *found < 0; i++) {
        struct pollfd *socket = &hunt->sockets[i];
        if (socket->fd < 0 || !socket->revents) continue;
        int error = socket->events == POLLOUT ? finish_connecting(&hunt->leads[i], socket)
                                              : hear_greeting(hunt->search, &hunt->leads[i], socket->fd);

        if (error == 0)
            *found = socket->fd, socket->fd = -1;
        else if (error != EAGAIN)
            end_try(hunt, i, error);
    }
}

/* A rank that is cancelled still has a moment in which to come, so that the others hear of it. */
static weft_status_t run_hunt(struct hunt *hunt, int *found) {
    const struct weft_search *search = hunt->search;
    int64_t warn_at =
        search->is_for_door ? WEFT_NEVER : hunt->start + weft_warning_time(search->settings->timeout);
    while (*found < 0) {
        int64_t next = 0, now = weft_now();
        if (now - hunt->start >= WEFT_BETWEEN_LOOKS && weft_fault_status(search->cancel) != WEFT_OK)
            return weft_fault_report(search->cancel);
        weft_status_t status = weft_parent_check(search->parent);
        if (status == WEFT_OK) status = do_what_is_due(hunt, &next);
        if (status != WEFT_OK) return status;
        errno = hunt->shortage;
        if (errno != 0) return weft_fail_errno("cannot talk to the rendezvous");
        if (next == 0 || now >= hunt->deadline) return give_up(hunt);
        if (now >= warn_at) warn(hunt), warn_at = WEFT_NEVER;
        if (next > now + WEFT_BETWEEN_LOOKS) next = now + WEFT_BETWEEN_LOOKS;
        if (weft_poll_until(hunt->sockets, hunt->count, next)) follow_leads(hunt, found);
    }
    return WEFT_OK;
}

weft_status_t weft_search_for_root(const struct weft_search *search, int *fd) {
    struct hunt *hunt = calloc(1, sizeof *hunt);
    if (!hunt) return weft_fail_memory("the rendezvous");
    hunt->search = search;
    hunt->start = weft_now();
    int64_t silence =
        is_served(hunt) ? weft_deadline(hunt->start, search->settings->peer_timeout) : WEFT_NEVER;
    hunt->deadline = silence < search->deadline ? silence : search->deadline;
    if (search->id->kind != WEFT_ID_NAME) set_leads(hunt, &search->id->ips), hunt->next_lookup = WEFT_NEVER;
    *fd = -1;
    weft_status_t status = run_hunt(hunt, fd);
    hang_up_all(hunt);
    free(hunt);
    return status;
}
