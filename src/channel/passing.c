#include "channel/passing.h"

#include "base/process.h"
#include "base/wait.h"

#include <errno.h>
#include <string.h>

/* Returns the copy, or -1 with errno set. */
static int pass_to_self(const struct weft_bell *bell, int fd) {
    _Alignas(struct cmsghdr) char space[CMSG_SPACE(sizeof fd)] = {0};
    struct cmsghdr *rights = (struct cmsghdr *)space;
    struct sockaddr_un own;
    struct msghdr message = {.msg_name = &own,
                             .msg_namelen = weft_bell_address(bell->name, &own),
                             .msg_iov = &(struct iovec){&(char){0}, 1},
                             .msg_iovlen = 1,
                             .msg_control = space,
                             .msg_controllen = sizeof space};
    *rights =
        (struct cmsghdr){.cmsg_len = CMSG_LEN(sizeof fd), .cmsg_level = SOL_SOCKET, .cmsg_type = SCM_RIGHTS};
    memcpy(CMSG_DATA(rights), &fd, sizeof fd);
    if (sendmsg(bell->fd, &message, MSG_NOSIGNAL) < 0 || recvmsg(bell->fd, &message, MSG_CMSG_CLOEXEC) < 0)
        return -1;
    int copy = -1;
    if (CMSG_FIRSTHDR(&message)) memcpy(&copy, CMSG_DATA(rights), sizeof copy);
    errno = message.msg_flags & MSG_CTRUNC ? EMFILE : EOPNOTSUPP;
    return copy;
}

weft_status_t weft_try_passing(int fd) {
    struct weft_bell bell;
    weft_status_t status = weft_bell_open(&bell);
    if (status != WEFT_OK) return status;
    int copy = weft_fd_adopt(pass_to_self(&bell, fd));
    weft_fd_close(copy);
    weft_bell_close(&bell);
    return copy >= 0 ? WEFT_OK : weft_fail_errno("cannot pass a descriptor over a Unix socket");
}

weft_status_t weft_import_memory(struct weft_control *control, int peer, uint64_t key, int *fd) {
    errno = 0;
    weft_status_t status = weft_control_import_memory(control, peer, key, fd);
    if (status != WEFT_SYSTEM_ERROR || errno != ENOENT) return status;
    return weft_fail(status, "%s; that rank has freed it, or has no descriptor to spare (see ulimit -n)",
                     weft_error_text());
}
