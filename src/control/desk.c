/* Passing descriptors of shared memory between the ranks of a node, as Unix datagrams. */
#include "control/state.h"

#include "base/process.h"

#include <errno.h>
#include <string.h>

struct request {
    uint64_t proof, key;
};

struct reply {
    char byte;
    struct iovec body;
    _Alignas(struct cmsghdr) char rights[CMSG_SPACE(sizeof(int))];
    struct msghdr header;
};

static uint64_t proof_for(const struct weft_control *control, int owner, uint64_t key) {
    return weft_proof(control->roster.job, WEFT_FOR_DESK, (uint64_t)owner, key);
}

static void prepare_reply(struct reply *reply) {
    *reply = (struct reply){.body = {&reply->byte, 1},
                            .header = {.msg_iov = &reply->body,
                                       .msg_iovlen = 1,
                                       .msg_control = reply->rights,
                                       .msg_controllen = sizeof reply->rights}};
}

static bool send_reply(int desk, struct sockaddr_un *to, socklen_t length, int fd) {
    struct reply reply;
    prepare_reply(&reply);
    reply.header.msg_name = to;
    reply.header.msg_namelen = length;
    struct cmsghdr *rights = (struct cmsghdr *)reply.rights;
    *rights =
        (struct cmsghdr){.cmsg_len = CMSG_LEN(sizeof fd), .cmsg_level = SOL_SOCKET, .cmsg_type = SCM_RIGHTS};
    memcpy(CMSG_DATA(rights), &fd, sizeof fd);
    if (fd < 0) reply.header.msg_controllen = 0;
    return sendmsg(desk, &reply.header, MSG_NOSIGNAL) >= 0;
}

/* Nobody asks twice. ETOOMANYREFS is a shortage of descriptors in flight. */
static void note_if_short(struct weft_control *control) {
    if (!weft_is_shortage(errno) && errno != ETOOMANYREFS) return;
    weft_cause_note(control, WEIGHT_SEEN,
                    weft_fail_errno("%s cannot hand out shared memory",
                                    weft_control_name(control, control->options.rank).text));
}

void weft_desk_serve(struct weft_control *control) {
    const struct weft_control_hooks *hooks = &control->options.hooks;
    for (;;) {
        struct request request;
        struct sockaddr_un from;
        socklen_t length = sizeof from;
        ssize_t got =
            recvfrom(control->roster.desk.fd, &request, sizeof request, 0, (struct sockaddr *)&from, &length);
        if (got < 0) {
            note_if_short(control);
            return;
        }
        if (got != sizeof request || request.proof != proof_for(control, control->options.rank, request.key))
            continue;
        int fd = hooks->export_memory(hooks->context, request.key);
        if (!send_reply(control->roster.desk.fd, &from, length, fd)) note_if_short(control);
        weft_fd_close(fd);
    }
}

static bool await_socket(const struct weft_control *control, int socket, short event, int64_t deadline) {
    bool is_ready = weft_poll_unless(control->options.fault, &(struct pollfd){.fd = socket, .events = event},
                                     1, deadline);
    errno = ETIMEDOUT;
    return is_ready;
}

/* Returns -1 with errno set on failure. */
static int ask(const struct weft_control *control, int socket, int peer, uint64_t key) {
    int64_t deadline = weft_deadline(weft_now(), control->options.settings->peer_timeout);
    struct request request = {proof_for(control, peer, key), key};
    struct sockaddr_un desk;
    socklen_t length = weft_bell_address(control->roster.cards[peer].desk, &desk);
    if (connect(socket, (struct sockaddr *)&desk, length) != 0) return -1;
    while (send(socket, &request, sizeof request, MSG_NOSIGNAL) < 0)
        if (errno != EAGAIN || !await_socket(control, socket, POLLOUT, deadline)) return -1;

    struct reply reply;
    prepare_reply(&reply);
    if (!await_socket(control, socket, POLLIN, deadline) ||
        recvmsg(socket, &reply.header, MSG_CMSG_CLOEXEC) < 0)
        return -1;
    const struct cmsghdr *rights = CMSG_FIRSTHDR(&reply.header);
    int fd = -1;
    if (rights) memcpy(&fd, CMSG_DATA(rights), sizeof fd);
    errno = reply.header.msg_flags & MSG_CTRUNC ? EMFILE : ENOENT;
    return weft_fd_adopt(fd);
}

/* A rank that has failed frees its memory, and may say so before the news of its failure has come. */
static void await_news(const struct weft_control *control) {
    weft_poll_unless(control->options.fault, &(struct pollfd){.fd = -1}, 1,
                     weft_now() + 250 * WEFT_MILLISECOND);
    errno = ENOENT;
}

weft_status_t weft_control_import_memory(struct weft_control *control, int peer, uint64_t key, int *fd) {
    struct weft_bell own;
    weft_status_t status = weft_bell_open(&own);
    if (status != WEFT_OK) return status;
    *fd = ask(control, own.fd, peer, key);
    weft_bell_close(&own);
    if (*fd >= 0) return WEFT_OK;
    if (errno == ENOENT) await_news(control);
    if (weft_fault_status(control->options.fault) != WEFT_OK)
        return weft_fault_report(control->options.fault);
    status = errno == ECONNREFUSED || errno == ETIMEDOUT ? WEFT_PEER_FAILED : WEFT_SYSTEM_ERROR;
    weft_set_system_error("rank %d cannot get shared memory from %s", control->options.rank,
                          weft_control_name(control, peer).text);
    return status;
}
