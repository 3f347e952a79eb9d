#include "cli/doctor/star.h"

#include "base/process.h"

#include <errno.h>

/* A rank that takes longer is dropped as a stranger, and comes again. */
static const int64_t time_to_answer = 2 * WEFT_SECOND;

struct hello {
    uint64_t proof, challenge;
    struct weft_introduction introduction;
};

/* With the version, since the ranks send each other structs. */
static struct weft_key star_key(const struct weft_id *id) {
    return weft_key_derive(weft_key_derive(id->key, "doctor", sizeof "doctor"), &(int){WEFT_VERSION},
                           sizeof(int));
}

weft_status_t weft_star_prepare(const weft_unique_id_t *unique, struct weft_id *id) {
    weft_status_t status = weft_id_read(unique, id);
    if (status != WEFT_OK || id->kind != WEFT_ID_SERVED) return status;
    /* Rank 0 serves this one already. It takes the port over, and the others keep trying meanwhile. */
    weft_set_error("the doctor has the port");
    weft_id_cancel(unique);
    id->kind = id->ips.count == 1 ? WEFT_ID_ADDRESS : WEFT_ID_HOST;
    return WEFT_OK;
}

weft_status_t weft_star_listen(struct weft_id *id, int *listener) {
    bool is_exact =
        id->kind == WEFT_ID_ADDRESS || (id->kind == WEFT_ID_HOST && weft_ips_are_loopback(&id->ips));
    union weft_address address = is_exact ? weft_address_unpack(id->ips.each[0], 0) : (union weft_address){0};
    weft_status_t status = weft_socket_listen(address, id->ports, listener, &id->ports.first);
    if (status != WEFT_OK)
        return weft_fail(status, "rank 0 %s; WEFT_ROOT must name its host and a free port",
                         weft_error_text());
    id->ports.last = id->ports.first;
    return WEFT_OK;
}

static bool greet(struct weft_key key, int fd, struct weft_introduction *introduction) {
    struct weft_greeting greeting = {WEFT_MAGIC, WEFT_PROTOCOL, weft_random()};
    struct hello hello;
    int64_t deadline = weft_now() + time_to_answer;
    if (!weft_socket_send(fd, &greeting, sizeof greeting, deadline, NULL) ||
        !weft_socket_receive(fd, &hello, sizeof hello, deadline, NULL))
        return false;
    bool is_member = hello.proof == weft_proof(key, WEFT_FOR_GUEST, greeting.challenge, hello.challenge);
    uint64_t proof = is_member ? weft_proof(key, WEFT_FOR_ROOT, greeting.challenge, hello.challenge) : 0;
    *introduction = hello.introduction;
    introduction->host[sizeof introduction->host - 1] = '\0';
    return weft_socket_send(fd, &proof, sizeof proof, deadline, NULL) && is_member;
}

weft_status_t weft_star_admit(const struct weft_id *id, int listener, int64_t deadline, int *fd,
                              struct weft_introduction *introduction) {
    while (weft_now() < deadline &&
           weft_poll_until(&(struct pollfd){.fd = listener, .events = POLLIN}, 1, deadline)) {
        *fd = weft_socket_accept(listener);
        if (*fd < 0 && weft_is_shortage(errno))
            return weft_fail_errno("rank 0 cannot accept a connection for each rank");
        if (*fd >= 0 && greet(star_key(id), *fd, introduction)) return WEFT_OK;
        weft_fd_close(*fd);
    }
    *fd = -1;
    return WEFT_OK;
}

struct visit {
    const struct weft_id *id;
    const struct weft_introduction *introduction;
};

static int knock(void *context, int fd, const struct weft_greeting *greeting) {
    const struct visit *visit = context;
    struct weft_key key = star_key(visit->id);
    struct hello hello = {.challenge = weft_random(), .introduction = *visit->introduction};
    hello.proof = weft_proof(key, WEFT_FOR_GUEST, greeting->challenge, hello.challenge);
    uint64_t proof;
    int64_t deadline = weft_now() + 2 * time_to_answer;
    if (!weft_socket_send(fd, &hello, sizeof hello, deadline, NULL) ||
        !weft_socket_receive(fd, &proof, sizeof proof, deadline, NULL))
        return errno;
    return proof == weft_proof(key, WEFT_FOR_ROOT, greeting->challenge, hello.challenge) ? 0 : EKEYREJECTED;
}

weft_status_t weft_star_join(const struct weft_id *id, const struct weft_settings *settings,
                             const struct weft_introduction *introduction, int *fd) {
    struct weft_fault never = {0};
    struct weft_search search = {id,
                                 settings,
                                 &never,
                                 &(struct weft_parent){0},
                                 weft_deadline(weft_now(), settings->timeout),
                                 knock,
                                 .context = &(struct visit){id, introduction}};
    return weft_search_for_root(&search, fd);
}
