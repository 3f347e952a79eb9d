/*     door                            caller
 *     greeting, with a challenge  ->
 *                                 <-  knock, with a proof and a challenge
 *     answer, with a proof and a port  ->
 *
 * The rendezvous is at that port, and its secret follows from the pass and both challenges. */
#include "control/door.h"

#include "base/process.h"
#include "control/rendezvous.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { BELL, LISTENER, FIRST_STRANGER, MOST_SOCKETS = FIRST_STRANGER + 64, ACCEPTED_AT_ONCE = 8 };

static const int64_t time_to_knock = 10 * WEFT_SECOND;

/* It begins as an arrival does, so a root that has taken over the port refuses it. */
struct knock {
    uint32_t magic, protocol;
    uint64_t proof, challenge;
    uint64_t pass, caller;
};

struct answer {
    struct weft_notice notice;
    uint64_t port;
};

struct stranger {
    int64_t came;
    uint64_t challenge;
    size_t received;
    struct knock knock;
};

struct weft_door {
    const struct weft_settings *settings;
    weft_admit_fn *admit;
    void *context;
    struct weft_id place; /* its key is the secret from which passes derive */
    struct weft_bell bell;
    pthread_t thread;
    bool has_thread;
    atomic_bool is_closing;

    int count; /* strangers stand in the order of their coming */
    struct pollfd sockets[MOST_SOCKETS];
    struct stranger strangers[MOST_SOCKETS];
};

static struct weft_id meeting_for(struct weft_key pass, uint64_t doors, uint64_t callers) {
    return weft_id_with_key(weft_key_derive(pass, (uint64_t[]){doors, callers}, 2 * sizeof doors));
}

/* ---- Passes ---- */

struct weft_pass weft_door_pass(const struct weft_door *door, uint64_t number) {
    return (struct weft_pass){number, weft_key_derive(door->place.key, &number, sizeof number),
                              door->place.ips, door->place.ports.first, WEFT_PROTOCOL};
}

weft_status_t weft_pass_check(const struct weft_pass *pass) {
    if (pass->protocol != WEFT_PROTOCOL)
        return weft_fail(WEFT_MISMATCH, "its maker runs another version of Weft, with protocol %d and not %d",
                         pass->protocol, WEFT_PROTOCOL);
    return pass->ips.count >= 1 && pass->ips.count <= WEFT_MOST_IPS
               ? WEFT_OK
               : weft_fail(WEFT_INVALID_ARGUMENT, "it has %d addresses", pass->ips.count);
}

/* ---- The door's thread ---- */

static void drop(struct weft_door *door, int index) {
    size_t later = (size_t)(--door->count - index);
    weft_fd_close(door->sockets[index].fd);
    memmove(&door->sockets[index], &door->sockets[index + 1], later * sizeof *door->sockets);
    memmove(&door->strangers[index], &door->strangers[index + 1], later * sizeof *door->strangers);
}

/* At the address by which the caller came. */
static weft_status_t arrange(const struct weft_door *door, int fd, uint64_t caller, struct weft_id *meeting) {
    union weft_address near = weft_socket_near_end(fd);
    weft_unique_id_t id;
    int listener = -1;
    if (near.any.sa_family == AF_UNSPEC) return weft_fail_errno("cannot tell the address of a socket");
    weft_status_t status = weft_id_listen(door->settings, &near, meeting, &listener);
    if (status == WEFT_OK) status = weft_root_serve(listener, meeting->key, meeting->key.words[0]);
    if (status != WEFT_OK) return status;
    memcpy(&id, meeting, sizeof id);
    status = door->admit(door->context, caller, &id);
    if (status != WEFT_OK) weft_id_cancel(&id);
    return status;
}

static void answer_knock(const struct weft_door *door, int fd, const struct stranger *stranger) {
    const struct knock *knock = &stranger->knock;
    struct weft_key key = weft_door_pass(door, knock->pass).key;
    struct answer answer = {.notice.kind = WEFT_REFUSED};
    if (knock->magic != WEFT_MAGIC) return;
    if (knock->proof == weft_proof(key, WEFT_FOR_KNOCK, stranger->challenge, knock->challenge)) {
        struct weft_id meeting = meeting_for(key, stranger->challenge, knock->challenge);
        weft_status_t status = arrange(door, fd, knock->caller, &meeting);
        answer = (struct answer){{WEFT_ADMITTED, status,
                                  weft_proof(key, WEFT_FOR_DOOR, stranger->challenge, knock->challenge), ""},
                                 meeting.ports.first};
        if (status != WEFT_OK)
            snprintf(answer.notice.message, sizeof answer.notice.message, "%s", weft_error_text());
    }
    send(fd, &answer, sizeof answer, MSG_NOSIGNAL);
}

/* Returns whether it may have more to say. */
static bool hear(const struct weft_door *door, int fd, struct stranger *stranger) {
    ssize_t got = recv(fd, (char *)&stranger->knock + stranger->received,
                       sizeof stranger->knock - stranger->received, 0);
    if (got <= 0) return got < 0 && errno == EAGAIN;
    stranger->received += (size_t)got;
    if (stranger->received < sizeof stranger->knock) return true;
    answer_knock(door, fd, stranger);
    return false;
}

/* A caller that is crowded out comes again. */
static void greet(struct weft_door *door, int fd) {
    struct weft_greeting greeting = {WEFT_MAGIC, WEFT_PROTOCOL, weft_random()};
    if (door->count == MOST_SOCKETS) drop(door, FIRST_STRANGER);
    door->sockets[door->count] = (struct pollfd){.fd = fd, .events = POLLIN};
    door->strangers[door->count++] = (struct stranger){weft_now(), .challenge = greeting.challenge};
    if (send(fd, &greeting, sizeof greeting, MSG_NOSIGNAL) != sizeof greeting) drop(door, door->count - 1);
}

static void accept_some(struct weft_door *door) {
    int fd = 0;
    for (int i = 0; i < ACCEPTED_AT_ONCE && (fd = weft_socket_accept(door->sockets[LISTENER].fd)) >= 0; i++)
        greet(door, fd);
    if (fd >= 0 || errno == EAGAIN) return;
    /* In a shortage the listener stays ready, so this would spin. */
    if (door->count > FIRST_STRANGER) drop(door, FIRST_STRANGER);
    weft_poll_until(NULL, 0, weft_now() + WEFT_BETWEEN_LOOKS);
}

static void *keep(void *argument) {
    struct weft_door *door = argument;
    for (struct weft_wait wait = {0}; !door->is_closing;) {
        weft_wait_sleep(&wait, &door->bell, door->sockets, door->count,
                        door->count > FIRST_STRANGER ? door->strangers[FIRST_STRANGER].came + time_to_knock
                                                     : WEFT_NEVER);
        for (int i = door->count - 1; i >= FIRST_STRANGER; i--) {
            bool stays = !door->sockets[i].revents || hear(door, door->sockets[i].fd, &door->strangers[i]);
            if (!stays || wait.now >= door->strangers[i].came + time_to_knock) drop(door, i);
        }
        if (door->sockets[LISTENER].revents) accept_some(door);
    }
    return NULL;
}

weft_status_t weft_door_open(const struct weft_settings *settings, weft_admit_fn *admit, void *context,
                             struct weft_door **opened) {
    struct weft_door *door = *opened = malloc(sizeof *door);
    if (!door) return weft_fail_memory("an agent's port");
    *door = (struct weft_door){settings,
                               admit,
                               context,
                               weft_id_with_key(weft_key_random()),
                               .count = FIRST_STRANGER,
                               .sockets[LISTENER] = {.fd = -1, .events = POLLIN}};
    weft_status_t status = weft_bell_open(&door->bell);
    if (status == WEFT_OK) status = weft_id_listen(settings, NULL, &door->place, &door->sockets[LISTENER].fd);
    if (status == WEFT_OK) status = weft_thread_start(&door->thread, "weft-door", keep, door);
    door->has_thread = status == WEFT_OK;
    if (status != WEFT_OK) weft_door_close(door), *opened = NULL;
    return status;
}

void weft_door_shut(struct weft_door *door) {
    door->is_closing = true;
    if (door->has_thread) {
        weft_bell_ring(&door->bell, door->bell.name);
        pthread_join(door->thread, NULL);
    }
    door->has_thread = false;
    while (door->count > FIRST_STRANGER) drop(door, door->count - 1);
    weft_socket_stop_listening(door->sockets[LISTENER].fd);
    door->sockets[LISTENER].fd = -1;
}

void weft_door_close(struct weft_door *door) {
    if (!door) return;
    weft_door_shut(door);
    weft_bell_close(&door->bell);
    free(door);
}

/* ---- Callers ---- */

struct visit {
    const struct weft_pass *pass;
    const struct weft_fault *cancel;
    int64_t deadline;
    uint64_t caller;
    struct weft_id meeting;
    struct answer answer;
};

static int knock_at(void *context, int fd, const struct weft_greeting *greeting) {
    struct visit *visit = context;
    struct weft_key key = visit->pass->key;
    struct knock knock = {WEFT_MAGIC, WEFT_PROTOCOL, 0, weft_random(), visit->pass->number, visit->caller};
    knock.proof = weft_proof(key, WEFT_FOR_KNOCK, greeting->challenge, knock.challenge);
    struct weft_notice *notice = &visit->answer.notice;
    if (!weft_socket_send(fd, &knock, sizeof knock, visit->deadline, visit->cancel) ||
        !weft_socket_receive(fd, notice, sizeof *notice, visit->deadline, visit->cancel))
        return errno;
    if (notice->proof != weft_proof(key, WEFT_FOR_DOOR, greeting->challenge, knock.challenge))
        return EKEYREJECTED;
    if (!weft_socket_receive(fd, &visit->answer.port, sizeof(uint64_t), visit->deadline, visit->cancel))
        return errno;
    union weft_address far = weft_socket_far_end(fd);
    visit->meeting = meeting_for(key, greeting->challenge, knock.challenge);
    visit->meeting.ports = (struct weft_ports){(uint16_t)visit->answer.port, (uint16_t)visit->answer.port};
    weft_ips_add(&visit->meeting.ips, &far);
    return 0;
}

weft_status_t weft_door_knock(const struct weft_settings *settings, const struct weft_pass *pass,
                              uint64_t caller, const struct weft_fault *cancel, weft_unique_id_t *id) {
    int64_t patience = settings->peer_timeout ? settings->peer_timeout : settings->timeout;
    struct visit visit = {pass, cancel, weft_deadline(weft_now(), patience), .caller = caller};
    struct weft_id door = weft_id_with_key(pass->key);
    door.ips = pass->ips;
    door.ports = (struct weft_ports){pass->port, pass->port};
    struct weft_search search = {&door,          settings, cancel, &(struct weft_parent){0},
                                 visit.deadline, knock_at, &visit, true};
    int fd = -1;
    weft_status_t status = weft_search_for_root(&search, &fd);
    weft_fd_close(fd);
    if (status != WEFT_OK) return status;
    memcpy(id, &visit.meeting, sizeof *id);
    const struct weft_notice *notice = &visit.answer.notice;
    return notice->status == WEFT_OK ? WEFT_OK
                                     : weft_fail(weft_foreign_failure(notice->status),
                                                 "it cannot take another peer: %.600s", notice->message);
}
