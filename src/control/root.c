/* The root's side of a rendezvous. */
#include "base/process.h"
#include "control/rendezvous.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* A rank that is dropped as a stranger comes again. */
enum { MOST_STRANGERS = 32 };
static const int64_t time_to_arrive = 5 * WEFT_SECOND, time_to_send = WEFT_SECOND;

/* After a failure: longer than the pause of a rank that is still trying to come. */
static const int64_t time_for_latecomers = 500 * WEFT_MILLISECOND;

struct guest {
    int rank; /* -1 for a stranger */
    int64_t came;
    uint64_t challenge;
    size_t received;
    union {
        struct weft_arrival arrival;
        struct weft_notice notice; /* once it is admitted */
    };
};

struct root {
    struct root *next;
    uint64_t handle;
    int listener;            /* -1 once it is closed; it changes under the lock */
    struct weft_fault fault; /* any thread raises it, under the lock unless it is the root's */
    struct weft_key key;
    struct weft_register book;
    int told; /* ranks, of the fault */

    /* Entry 0 is the listener's. */
    int count, capacity, strangers;
    struct pollfd *sockets;
    struct guest *guests;
};

static bool has_failed(const struct root *root) {
    return weft_fault_status(&root->fault) != WEFT_OK;
}

static void fail(struct root *root, weft_status_t status) {
    if (status != WEFT_OK) weft_fault_raise(&root->fault, status, weft_error_text());
}

/* ---- Guests ---- */

static bool make_room(struct root *root) {
    if (root->count < root->capacity) return true;
    size_t capacity = 2 * (size_t)root->capacity + 16;
    struct pollfd *sockets = realloc(root->sockets, capacity * sizeof *sockets);
    if (sockets) root->sockets = sockets;
    struct guest *guests = realloc(root->guests, capacity * sizeof *guests);
    if (guests) root->guests = guests;
    if (sockets && guests) root->capacity = (int)capacity;
    return sockets && guests;
}

static void drop_guest(struct root *root, int index) {
    root->strangers -= root->guests[index].rank < 0;
    weft_fd_close(root->sockets[index].fd);
    root->sockets[index] = root->sockets[--root->count];
    root->guests[index] = root->guests[root->count];
}

static bool notify(const struct root *root, int index, struct weft_notice notice, const char *message) {
    snprintf(notice.message, sizeof notice.message, "%s", message);
    return weft_socket_send(root->sockets[index].fd, &notice, sizeof notice, weft_now() + time_to_send, NULL);
}

static void turn_away(struct root *root, int index) {
    notify(root, index, (struct weft_notice){WEFT_FAILED, weft_fault_status(&root->fault), 0, ""},
           root->fault.message);
    drop_guest(root, index);
    root->told++;
}

static union weft_address way_in(int fd) {
    union weft_address near = weft_socket_near_end(fd), far = weft_socket_far_end(fd);
    return weft_address_is_loopback(&far) || weft_same_ip(&near, &far) ? (union weft_address){0} : near;
}

static void admit(struct root *root, int index) {
    struct guest *guest = &root->guests[index];
    const struct weft_arrival *arrival = &guest->arrival;
    char host[sizeof arrival->card.host] = "", name[128];
    gethostname(host, sizeof host - 1);
    snprintf(name, sizeof name, "host %s, pid %d", host, getpid());
    uint64_t proof = weft_proof(root->key, WEFT_FOR_ROOT, guest->challenge, arrival->challenge);
    if (!notify(root, index, (struct weft_notice){WEFT_ADMITTED, .proof = proof}, name) &&
        weft_is_shortage(errno)) {
        drop_guest(root, index); /* it comes again */
        return;
    }
    if (arrival->protocol != WEFT_PROTOCOL)
        fail(root,
             weft_fail(
                 WEFT_MISMATCH,
                 "the ranks run different versions of Weft: one has protocol %u, and the root (%s) has %d",
                 arrival->protocol, name, WEFT_PROTOCOL));
    if (!has_failed(root))
        fail(root, weft_register_add(&root->book, arrival, way_in(root->sockets[index].fd)));
    if (has_failed(root)) {
        turn_away(root, index);
        return;
    }
    root->strangers--;
    guest->rank = arrival->rank;
    guest->received = 0;
}

/* Returns false if the connection has ended. */
static bool receive(struct root *root, int index, size_t wanted) {
    struct guest *guest = &root->guests[index];
    ssize_t got =
        recv(root->sockets[index].fd, (char *)&guest->notice + guest->received, wanted - guest->received, 0);
    if (got > 0) guest->received += (size_t)got;
    return got > 0 || (got < 0 && errno == EAGAIN);
}

/* Whatever is not one of this job's ranks, such as a port scan, changes nothing. */
static void hear_stranger(struct root *root, int index) {
    const struct guest *guest = &root->guests[index];
    const struct weft_arrival *arrival = &guest->arrival;
    bool is_open = receive(root, index, sizeof *arrival);
    if (is_open && guest->received < offsetof(struct weft_arrival, rank)) return;
    if (is_open && arrival->magic == WEFT_MAGIC &&
        arrival->proof == weft_proof(root->key, WEFT_FOR_GUEST, guest->challenge, arrival->challenge)) {
        if (guest->received == sizeof *arrival || arrival->protocol != WEFT_PROTOCOL) admit(root, index);
        return;
    }
    if (is_open && arrival->magic == WEFT_MAGIC)
        notify(root, index, (struct weft_notice){.kind = WEFT_REFUSED}, "");
    drop_guest(root, index);
}

static void hear_rank(struct root *root, int index) {
    struct guest *guest = &root->guests[index];
    const struct weft_card *card = &root->book.entries[guest->rank].arrival.card;
    if (!receive(root, index, sizeof guest->notice))
        fail(root,
             weft_fail(WEFT_PEER_FAILED, "rank %d (host %.63s, pid %d) died before all ranks had joined",
                       guest->rank, card->host, card->pid));
    else if (guest->received == sizeof guest->notice)
        fail(root, weft_fail(weft_foreign_failure(guest->notice.status), "%.*s", WEFT_MESSAGE_BYTES - 1,
                             guest->notice.message));
}

/* Drops the one that has been a stranger for longest, if it came before then. Returns whether it did. */
static bool drop_stranger(struct root *root, int64_t before) {
    int oldest = 0;
    for (int index = 1; index < root->count && root->strangers > 0; index++)
        if (root->guests[index].rank < 0 && root->guests[index].came < before)
            oldest = index, before = root->guests[index].came;
    if (oldest > 0) drop_guest(root, oldest);
    return oldest > 0;
}

/* The usual soft limit of 1024 would otherwise be that of a job's size. */
static bool allow_more_descriptors(const struct root *root) {
    const struct weft_register *book = &root->book;
    return book->present > 0 && weft_allow_more_descriptors(book->nranks - book->present + MOST_STRANGERS);
}

static void greet(struct root *root, int fd) {
    struct weft_greeting greeting = {WEFT_MAGIC, WEFT_PROTOCOL, weft_random()};
    if (root->strangers >= MOST_STRANGERS + root->book.nranks - root->book.present)
        drop_stranger(root, WEFT_NEVER);
    root->sockets[root->count] = (struct pollfd){.fd = fd, .events = POLLIN};
    root->guests[root->count++] =
        (struct guest){.rank = -1, .came = weft_now(), .challenge = greeting.challenge};
    root->strangers++;
    if (send(fd, &greeting, sizeof greeting, MSG_NOSIGNAL) != sizeof greeting)
        drop_guest(root, root->count - 1);
}

/* Only a few at a time, so that each has a chance to speak before it is crowded out. Returns false if it can
 * take no more. */
static bool accept_guests(struct root *root) {
    for (int i = 0; i < MOST_STRANGERS / 4; i++) {
        if (!make_room(root)) return fail(root, weft_fail_memory("the rendezvous")), false;
        int fd = weft_socket_accept(root->sockets[0].fd), error = errno;
        if (fd >= 0) greet(root, fd);
        if (fd >= 0) continue;
        if (error == EAGAIN || (error == EMFILE && (i > 0 || allow_more_descriptors(root)))) break;
        if (error == EMFILE && root->strangers > 0) {
            weft_poll_until(root->sockets + 1, root->count - 1, weft_now() + WEFT_BETWEEN_LOOKS);
            drop_stranger(root, weft_now() - WEFT_BETWEEN_LOOKS);
            break;
        }
        errno = error;
        return fail(root,
                    weft_fail_errno("the root cannot accept a connection for each rank (see ulimit -n)")),
               false;
    }
    return true;
}

/* Returns false if the listener is of no more use. */
static bool attend(struct root *root, int64_t until) {
    int64_t soon = weft_now() + time_to_arrive / 4;
    if (weft_poll_until(root->sockets, root->count, root->strangers > 0 && soon < until ? soon : until)) {
        for (int index = root->count - 1; index > 0; index--)
            if (root->sockets[index].revents)
                (root->guests[index].rank < 0 ? hear_stranger : hear_rank)(root, index);
        if (root->sockets[0].revents && !accept_guests(root)) return false;
    }
    while (drop_stranger(root, weft_now() - time_to_arrive)) continue;
    return true;
}

/* ---- The rendezvous ---- */

/* It also shows the ranks that the root is alive. One that has stopped reading goes without. */
static void tell_who_is_missing(const struct root *root) {
    char missing[WEFT_MESSAGE_BYTES];
    weft_register_name_missing(&root->book, missing, sizeof missing);
    for (int index = 1; index < root->count; index++)
        if (root->guests[index].rank >= 0 &&
            weft_poll_until(&(struct pollfd){.fd = root->sockets[index].fd, .events = POLLOUT}, 1, 0))
            notify(root, index, (struct weft_notice){.kind = WEFT_WAITING}, missing);
}

static void give_up(struct root *root) {
    char missing[WEFT_MESSAGE_BYTES];
    weft_register_name_missing(&root->book, missing, sizeof missing);
    fail(root, weft_fail(WEFT_TIMED_OUT, "the ranks cannot start: %s within WEFT_TIMEOUT", missing));
}

static void gather_guests(struct root *root) {
    const struct weft_register *book = &root->book;
    while (!book->entries && !has_failed(root)) attend(root, WEFT_NEVER);
    for (int64_t told_at = weft_now(); book->present < book->nranks && !has_failed(root);) {
        int64_t now = weft_now();
        if (now >= told_at + book->beat) tell_who_is_missing(root), told_at = now;
        if (now >= book->deadline)
            give_up(root);
        else
            attend(root, told_at + book->beat < book->deadline ? told_at + book->beat : book->deadline);
    }
}

static void tell_of_failure(struct root *root) {
    for (int index = root->count - 1; index > 0; index--)
        if (root->guests[index].rank >= 0) turn_away(root, index);
    int64_t deadline = weft_now() + time_for_latecomers;
    while (root->told < root->book.nranks && weft_now() < deadline && attend(root, deadline)) continue;
}

static void welcome_all(const struct root *root) {
    const struct weft_register *book = &root->book;
    struct {
        struct weft_notice notice;
        struct weft_welcome welcome;
        struct weft_card cards[WEFT_MOST_NEIGHBOURS];
    } parcel = {{.kind = WEFT_WELCOME}, .welcome = {weft_key_random(), book->beat}};
    for (int index = 1, neighbours[WEFT_MOST_NEIGHBOURS]; index < root->count; index++) {
        if (root->guests[index].rank < 0) continue;
        int count = weft_neighbours(root->guests[index].rank, book->nranks, neighbours);
        for (int i = 0; i < count; i++) parcel.cards[i] = book->entries[neighbours[i]].arrival.card;
        weft_socket_send(root->sockets[index].fd, &parcel,
                         (size_t)((char *)&parcel.cards[count] - (char *)&parcel), weft_now() + time_to_send,
                         NULL);
    }
}

/* ---- The roots of this process ---- */

static struct {
    pthread_mutex_t lock;
    pthread_cond_t changed;
    struct root *first;
} roots = {PTHREAD_MUTEX_INITIALIZER, PTHREAD_COND_INITIALIZER, NULL};

/* A child has none of their threads. They stay in reach only so that no leak is reported. */
static void forget_roots(void) {
    pthread_mutex_init(&roots.lock, NULL);
    pthread_cond_init(&roots.changed, NULL);
    for (struct root *root = roots.first; root; root = root->next) root->handle = 0;
}

__attribute__((constructor)) static void watch_forks(void) {
    pthread_atfork(NULL, NULL, forget_roots);
}

static void stop_listening(struct root *root) {
    pthread_mutex_lock(&roots.lock);
    int listener = root->listener;
    root->listener = -1;
    pthread_mutex_unlock(&roots.lock);
    weft_socket_stop_listening(listener);
}

static void free_root(struct root *root) {
    stop_listening(root);
    while (root->count > 1) drop_guest(root, root->count - 1);
    free(root->sockets);
    free(root->guests);
    free(root->book.entries);
    pthread_mutex_lock(&roots.lock);
    struct root **place = &roots.first;
    while (*place != root) place = &(*place)->next;
    *place = root->next;
    free(root);
    pthread_cond_broadcast(&roots.changed);
    pthread_mutex_unlock(&roots.lock);
}

static void *serve(void *argument) {
    struct root *root = argument;
    gather_guests(root);
    if (!has_failed(root)) fail(root, weft_register_settle_addresses(&root->book));
    if (has_failed(root)) {
        tell_of_failure(root);
    } else {
        /* Once a rank has its welcome, it may come back to this port for its next communicator. */
        stop_listening(root);
        welcome_all(root);
    }
    free_root(root);
    return NULL;
}

weft_status_t weft_root_serve(int listener, struct weft_key key, uint64_t handle) {
    struct root *root = malloc(sizeof *root);
    if (!root) return weft_fd_close(listener), weft_fail_memory("the rendezvous");
    pthread_mutex_lock(&roots.lock);
    *root = (struct root){roots.first, handle, listener, .key = key};
    roots.first = root;
    pthread_mutex_unlock(&roots.lock);

    pthread_t thread;
    weft_status_t status = make_room(root) ? WEFT_OK : weft_fail_memory("the rendezvous");
    if (status == WEFT_OK) root->sockets[root->count++] = (struct pollfd){.fd = listener, .events = POLLIN};
    if (status == WEFT_OK) status = weft_thread_start(&thread, "weft-root", serve, root);
    if (status == WEFT_OK)
        pthread_detach(thread);
    else
        free_root(root);
    return status;
}

static struct root *find_root(uint64_t handle) {
    struct root *root = roots.first;
    while (root && (root->handle != handle || handle == 0)) root = root->next;
    return root;
}

void weft_root_finish(uint64_t handle, weft_status_t status, const struct weft_fault *cancel) {
    pthread_mutex_lock(&roots.lock);
    for (struct root *root; (root = find_root(handle));) {
        bool is_news = status != WEFT_OK && weft_fault_raise(&root->fault, status, weft_error_text());
        /* That wakes its thread. */
        if (root->listener >= 0 && (is_news || weft_is_cancelled(cancel)))
            shutdown(root->listener, SHUT_RDWR);
        struct timespec until = weft_timespec(weft_now() + WEFT_BETWEEN_LOOKS);
        pthread_cond_clockwait(&roots.changed, &roots.lock, CLOCK_MONOTONIC, &until);
    }
    pthread_mutex_unlock(&roots.lock);
}
