#include "control/socket.h"

#include "base/process.h"
#include "base/wait.h"

#include <errno.h>
#include <netinet/tcp.h>

/* Keep-alives stop a firewall from forgetting a connection that carries nothing. */
static int tune(int fd) {
    if (fd < 0) return fd;
    setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int));
    setsockopt(fd, IPPROTO_TCP, TCP_KEEPIDLE, &(int){60}, sizeof(int));
    setsockopt(fd, SOL_SOCKET, SO_KEEPALIVE, &(int){1}, sizeof(int));
    return fd;
}

static int open_socket(const union weft_address *address) {
    return tune(weft_fd_adopt(socket(address->any.sa_family, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0)));
}

static int open_for_all_addresses(union weft_address *address) {
    address->any.sa_family = AF_INET6;
    int fd = open_socket(address);
    if (fd >= 0 && setsockopt(fd, IPPROTO_IPV6, IPV6_V6ONLY, &(int){0}, sizeof(int)) == 0) return fd;
    weft_fd_close(fd);
    if (weft_is_shortage(errno)) return -1;
    address->any.sa_family = AF_INET; /* a host without IPv6 */
    return open_socket(address);
}

/* Returns -1 with errno set on failure. */
static int listen_at(union weft_address address, uint16_t *port) {
    int fd = address.any.sa_family == AF_UNSPEC ? open_for_all_addresses(&address) : open_socket(&address);
    socklen_t length = sizeof address;
    if (fd >= 0 && setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &(int){1}, sizeof(int)) == 0 &&
        bind(fd, &address.any, length) == 0 && listen(fd, SOMAXCONN) == 0 &&
        getsockname(fd, &address.any, &length) == 0) {
        *port = weft_address_port(&address);
        return fd;
    }
    weft_fd_close(fd);
    return -1;
}

static weft_status_t listen_from(union weft_address address, struct weft_ports ports, unsigned skipped,
                                 int *fd, uint16_t *port) {
    unsigned count = ports.last - ports.first + 1U, tried = 0;
    do *fd = listen_at(weft_address_at(address, (uint16_t)(ports.first + (skipped + tried++) % count)), port);
    while (*fd < 0 && errno == EADDRINUSE && tried < count);
    if (*fd >= 0) return WEFT_OK;
    address = weft_address_at(address, ports.first);
    if (weft_is_shortage(errno)) return weft_fail_errno("cannot open a socket (see ulimit -n)");
    if (count == 1) return weft_fail_errno("cannot listen at %s", weft_address_text(&address).text);
    return weft_fail_errno("cannot listen at %s-%d", weft_address_text(&address).text, ports.last);
}

weft_status_t weft_socket_listen(union weft_address address, struct weft_ports ports, int *fd,
                                 uint16_t *port) {
    return listen_from(address, ports, 0, fd, port);
}

weft_status_t weft_socket_listen_within(union weft_address address, struct weft_ports range, int *fd,
                                        uint16_t *port) {
    weft_status_t status = listen_from(address, range, range.first ? (uint16_t)weft_random() : 0, fd, port);
    if (status == WEFT_OK || !range.first) return status;
    return weft_fail(status,
                     "%s; WEFT_PORT_RANGE needs a free port for each rank of each communicator on a host",
                     weft_error_text());
}

/* A child that is between fork and exec still holds the socket, so closing it might not free the port. */
void weft_socket_stop_listening(int listener) {
    int saved_errno = errno;
    if (listener >= 0) shutdown(listener, SHUT_RDWR);
    weft_fd_close(listener);
    errno = saved_errno;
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
        /* These are the failures of one connection that has gone again, which may have been anybody's. */
        bool is_past =
            errno == ECONNABORTED || errno == EPROTO || errno == EHOSTUNREACH || errno == ENETUNREACH;
        if (fd >= 0 || !is_past) return tune(fd);
    }
}

bool weft_is_shortage(int error) {
    return error == EMFILE || error == ENFILE || error == ENOMEM || error == ENOBUFS || error == ENOSPC;
}

union weft_address weft_socket_near_end(int fd) {
    union weft_address address = {0};
    getsockname(fd, &address.any, &(socklen_t){sizeof address});
    return weft_address_copy(&address.any);
}

union weft_address weft_socket_far_end(int fd) {
    union weft_address address = {0};
    getpeername(fd, &address.any, &(socklen_t){sizeof address});
    return weft_address_copy(&address.any);
}

void weft_socket_spoil(int fd) {
    setsockopt(fd, SOL_SOCKET, SO_LINGER, &(struct linger){.l_onoff = 1}, sizeof(struct linger));
}

static bool transfer(struct pollfd socket, char *data, size_t bytes, int64_t deadline,
                     const struct weft_fault *cancel) {
    while (bytes > 0) {
        ssize_t moved = socket.events == POLLOUT ? send(socket.fd, data, bytes, MSG_NOSIGNAL)
                                                 : recv(socket.fd, data, bytes, 0);
        if (moved > 0) {
            data += moved;
            bytes -= (size_t)moved;
            continue;
        }
        if (moved == 0) errno = ECONNRESET;
        if (errno != EAGAIN) return false;
        if (!weft_poll_unless(cancel, &socket, 1, deadline)) {
            errno = ETIMEDOUT;
            return false;
        }
    }
    return true;
}

bool weft_socket_send(int fd, const void *data, size_t bytes, int64_t deadline,
                      const struct weft_fault *cancel) {
    return transfer((struct pollfd){.fd = fd, .events = POLLOUT}, (char *)data, bytes, deadline, cancel);
}

bool weft_socket_receive(int fd, void *data, size_t bytes, int64_t deadline,
                         const struct weft_fault *cancel) {
    return transfer((struct pollfd){.fd = fd, .events = POLLIN}, data, bytes, deadline, cancel);
}
