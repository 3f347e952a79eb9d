/* The root's side of a rendezvous. */
#include "control/rendezvous.h"

#include "base/process.h"
#include "base/wait.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { MOST_MISSING_SHOWN = 8 };

static const int64_t answer_time = 10 * WEFT_SECOND;

struct guest {
    struct weft_arrival arrival;
    size_t received;
};

struct root {
    uint64_t token;
    int64_t deadline;
    int nranks, present;
    struct weft_card *cards; /* by rank; a pid of 0 is absent */

    /* Entry 0 is the listener's. */
    int count, capacity;
    struct pollfd *sockets;
    struct guest *guests;
};

static bool add_socket(struct root *root, int fd) {
    if (root->count == root->capacity) {
        size_t capacity = 2 * (size_t)root->capacity + 16;
        struct pollfd *sockets = realloc(root->sockets, capacity * sizeof *sockets);
        if (sockets) root->sockets = sockets;
        struct guest *guests = realloc(root->guests, capacity * sizeof *guests);
        if (guests) root->guests = guests;
        if (!sockets || !guests) {
            weft_fd_close(fd);
            return false;
        }
        root->capacity = (int)capacity;
    }
    root->sockets[root->count] = (struct pollfd){.fd = fd, .events = POLLIN};
    root->guests[root->count++].received = 0;
    return true;
}

static void drop_guest(struct root *root, int index) {
    weft_fd_close(root->sockets[index].fd);
    root->sockets[index] = root->sockets[--root->count];
    root->guests[index] = root->guests[root->count];
}

static weft_status_t admit(struct root *root, const struct weft_arrival *arrival) {
    if (!root->cards) {
        root->nranks = arrival->nranks;
        root->cards = calloc((size_t)root->nranks, sizeof *root->cards);
        if (!root->cards) return weft_fail_memory("the rendezvous");
    }
    if (arrival->nranks != root->nranks)
        return weft_fail(WEFT_MISMATCH, "rank %d expects %d ranks, but an earlier one expects %d",
                         arrival->rank, arrival->nranks, root->nranks);
    struct weft_card *card = &root->cards[arrival->rank];
    if (card->pid)
        return weft_fail(WEFT_MISMATCH,
                         "rank %d joined twice: from host %.63s, pid %d and from host %.63s, pid %d",
                         arrival->rank, card->host, card->pid, arrival->card.host, arrival->card.pid);
    *card = arrival->card;
    root->present++;
    int64_t deadline = weft_deadline(weft_now(), arrival->patience);
    if (deadline < root->deadline) root->deadline = deadline;
    return WEFT_OK;
}

static bool has_arrived(const struct guest *guest) {
    return guest->received == sizeof guest->arrival;
}

/* Anything that is not one of this job's ranks, such as a port scan, is dropped without a word. */
static weft_status_t hear_guest(struct root *root, int index) {
    struct guest *guest = &root->guests[index];
    const struct weft_arrival *arrival = &guest->arrival;
    if (has_arrived(guest))
        return weft_fail(WEFT_PEER_FAILED,
                         "rank %d (host %.63s, pid %d) went away before all ranks had joined", arrival->rank,
                         arrival->card.host, arrival->card.pid);
    ssize_t got = recv(root->sockets[index].fd, (char *)arrival + guest->received,
                       sizeof *arrival - guest->received, 0);
    if (got < 0 && errno == EAGAIN) return WEFT_OK;
    if (got > 0) guest->received += (size_t)got;
    bool ours = guest->received >= offsetof(struct weft_arrival, rank) && arrival->magic == WEFT_MAGIC &&
                arrival->token == root->token;
    if (ours && arrival->protocol != WEFT_PROTOCOL)
        return weft_fail(WEFT_MISMATCH, "the ranks run different versions of Weft, with protocols %u and %d",
                         arrival->protocol, WEFT_PROTOCOL);
    if (got > 0 && !has_arrived(guest)) return WEFT_OK;
    if (got > 0 && ours && arrival->rank >= 0 && arrival->rank < arrival->nranks &&
        arrival->nranks <= WEFT_MAX_RANKS)
        return admit(root, arrival);
    drop_guest(root, index);
    return WEFT_OK;
}

static weft_status_t name_missing(const struct root *root) {
    char list[128] = "";
    for (int rank = 0, shown = 0; root->cards && rank < root->nranks && shown < MOST_MISSING_SHOWN; rank++)
        if (!root->cards[rank].pid)
            snprintf(list + strlen(list), sizeof list - strlen(list), "%srank %d", shown++ ? ", " : "", rank);
    return weft_fail(WEFT_TIMED_OUT, "only %d of %d ranks joined within WEFT_TIMEOUT; missing are %s%s",
                     root->present, root->nranks, list,
                     root->nranks - root->present > MOST_MISSING_SHOWN ? " and more" : "");
}

static weft_status_t gather_guests(struct root *root) {
    while (!root->cards || root->present < root->nranks) {
        if (!weft_poll_until(root->sockets, root->count, root->deadline)) return name_missing(root);
        for (int index = root->count - 1; index > 0; index--) {
            weft_status_t status = root->sockets[index].revents ? hear_guest(root, index) : WEFT_OK;
            if (status != WEFT_OK) return status;
        }
        for (int fd; (fd = weft_socket_accept(root->sockets[0].fd)) >= 0;)
            if (!add_socket(root, fd)) return weft_fail_memory("the rendezvous");
        if (errno != EAGAIN)
            return weft_fail_errno("the root cannot accept a connection for each rank (see ulimit -n)");
    }
    return WEFT_OK;
}

static void free_root(struct root *root) {
    for (int i = 0; i < root->count; i++) weft_fd_close(root->sockets[i].fd);
    free(root->sockets);
    free(root->guests);
    free(root->cards);
    free(root);
}

static void *serve(void *argument) {
    struct root *root = argument;
    struct weft_welcome welcome = {.magic = WEFT_MAGIC, .status = gather_guests(root), .job = weft_random()};
    snprintf(welcome.message, sizeof welcome.message, "%s", weft_error_text());

    /* Once a rank has its answer, it may come back to this port for its next communicator. */
    weft_fd_close(root->sockets[0].fd);
    root->sockets[0].fd = -1;
    for (int i = 1; i < root->count; i++) {
        int64_t deadline = weft_now() + answer_time;
        if (welcome.status == WEFT_OK && !has_arrived(&root->guests[i])) continue;
        if (weft_socket_send(root->sockets[i].fd, &welcome, sizeof welcome, deadline) &&
            welcome.status == WEFT_OK)
            weft_socket_send(root->sockets[i].fd, root->cards, (size_t)root->nranks * sizeof *root->cards,
                             deadline);
    }
    free_root(root);
    return NULL;
}

weft_status_t weft_rendezvous_serve(int listener, uint64_t token) {
    struct root *root = calloc(1, sizeof *root);
    if (!root) {
        weft_fd_close(listener);
        return weft_fail_memory("the rendezvous");
    }
    root->token = token;
    root->deadline = WEFT_NEVER;
    pthread_t thread;
    weft_status_t status = add_socket(root, listener) ? weft_thread_start(&thread, "weft-root", serve, root)
                                                      : weft_fail_memory("the rendezvous");
    if (status == WEFT_OK)
        pthread_detach(thread);
    else
        free_root(root);
    return status;
}
