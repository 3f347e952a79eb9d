#include "control/socket.h"

#include "base/process.h"
#include "base/wait.h"

#include <errno.h>
#include <netinet/tcp.h>

static int without_delay(int fd) {
    if (fd >= 0) setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int));
    return fd;
}

static int open_socket(const union weft_address *address) {
    return without_delay(
        weft_fd_adopt(socket(address->any.sa_family, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0)));
}

weft_status_t weft_socket_listen(union weft_address *address, int *fd) {
    socklen_t length = sizeof *address;
    *fd = open_socket(address);
    if (*fd >= 0 && setsockopt(*fd, SOL_SOCKET, SO_REUSEADDR, &(int){1}, sizeof(int)) == 0 &&
        bind(*fd, &address->any, length) == 0 && listen(*fd, SOMAXCONN) == 0 &&
        getsockname(*fd, &address->any, &length) == 0)
        return WEFT_OK;
    weft_fd_close(*fd);
    *fd = -1;
    return weft_fail_errno("cannot listen at %s", weft_address_text(address).text);
}

int weft_socket_dial(const union weft_address *address) {
    int fd = open_socket(address);
    if (fd < 0 || connect(fd, &address->any, sizeof *address) == 0 || errno == EINPROGRESS) return fd;
    weft_fd_close(fd);
    return -1;
}

int weft_socket_accept(int listener) {
    for (;;) {
        int fd = weft_fd_adopt(accept4(listener, NULL, NULL, SOCK_CLOEXEC | SOCK_NONBLOCK));
        if (fd >= 0 || errno != ECONNABORTED) return without_delay(fd);
    }
}

static bool transfer(int fd, char *data, size_t bytes, short direction, int64_t deadline) {
    while (bytes > 0) {
        ssize_t moved = direction == POLLOUT ? send(fd, data, bytes, MSG_NOSIGNAL) : recv(fd, data, bytes, 0);
        if (moved > 0) {
            data += moved;
            bytes -= (size_t)moved;
            continue;
        }
        if (moved == 0) errno = ECONNRESET;
        if (errno != EAGAIN) return false;
        if (!weft_poll_until(&(struct pollfd){.fd = fd, .events = direction}, 1, deadline)) {
            errno = ETIMEDOUT;
            return false;
        }
    }
    return true;
}

bool weft_socket_send(int fd, const void *data, size_t bytes, int64_t deadline) {
    return transfer(fd, (char *)data, bytes, POLLOUT, deadline);
}

bool weft_socket_receive(int fd, void *data, size_t bytes, int64_t deadline) {
    return transfer(fd, data, bytes, POLLIN, deadline);
}
