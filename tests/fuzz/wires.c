#include "fuzz/wires.h"

#include "base/process.h"
#include "base/wait.h"
#include "fuzz/script.h"
#include "fuzz/stand_in.h"

#include <errno.h>
#include <string.h>
#include <sys/eventfd.h>
#include <unistd.h>

/* More than the strangers that Weft keeps. */
enum { MOST_WIRES = 48, MOST_BELLS = 16 };

static struct connection {
    struct wire wire;
    int near;     /* Weft's end */
    int listener; /* at which that waits to be accepted, or -1 */
} connections[MOST_WIRES];

static int bells[MOST_BELLS];

static struct network {
    int connections, bells;
    int adopted; /* descriptors that Weft holds */
    int dial_error;
    bool is_listener_broken;
} network;

union weft_address address_of(int host, int family, int port) {
    struct in6_addr v4 = {.s6_addr = {[10] = 0xff, 0xff, 192, 0, 2, (uint8_t)host}};
    struct in6_addr v6 = {.s6_addr = {0x20, 0x01, 0x0d, 0xb8, [15] = (uint8_t)host}};
    if (host == 0) v4.s6_addr32[3] = htonl(INADDR_LOOPBACK), v6 = in6addr_loopback;
    return weft_address_unpack(family == AF_INET ? v4 : v6, (uint16_t)port);
}

/* ---- The far ends ---- */

static struct connection *add_connection(int port, int listener) {
    int ends[2];
    if (network.connections == MOST_WIRES) return NULL;
    require(socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0, ends) == 0, "a socket pair can be opened");
    struct connection *connection = &connections[network.connections++];
    *connection = (struct connection){{.fd = ends[0], .port = port}, ends[1], listener};
    return connection;
}

struct wire *wire_open(int listener, bool is_remote) {
    struct connection *connection = listener < 0 ? NULL : add_connection(0, listener);
    if (!connection) return NULL;
    eventfd_write(listener, 1);
    connection->wire.is_remote = is_remote;
    return &connection->wire;
}

struct wire *wire_choose(void) {
    if (network.connections == 0) return NULL;
    struct wire *wire = &connections[network.connections - 1 - choose(network.connections)].wire;
    return wire->fd < 0 ? NULL : wire;
}

void wire_send(struct wire *wire, const struct message *message, size_t bytes) {
    if (wire->rest.bytes > 0) send(wire->fd, wire->rest.data, wire->rest.bytes, MSG_NOSIGNAL);
    if (bytes > message->bytes) bytes = message->bytes;
    send(wire->fd, message->data, bytes, MSG_NOSIGNAL);
    wire->rest.bytes = message->bytes - bytes;
    memcpy(wire->rest.data, message->data + bytes, wire->rest.bytes);
}

void wire_hang_up(struct wire *wire, bool reads_first) {
    static char unread[1 << 16];
    while (reads_first && recv(wire->fd, unread, sizeof unread, 0) > 0) continue;
    close(wire->fd);
    wire->fd = -1;
}

void wires_fail_next_dial(int error) {
    network.dial_error = error;
}

void wires_break_listener(int listener) {
    network.is_listener_broken = true;
    eventfd_write(listener, 1);
}

int wires_bell(uint64_t name) {
    return bells[name - 1];
}

void wires_reset(void) {
    require(network.adopted == 0, "Weft closes all its descriptors");
    for (int i = 0; i < network.connections; i++) {
        if (connections[i].wire.fd >= 0) close(connections[i].wire.fd);
        if (connections[i].listener >= 0) close(connections[i].near);
    }
    for (int i = 0; i < network.bells; i++) close(bells[i]);
    network = (struct network){0};
}

/* ---- What Weft gets ---- */

STAND_IN(socket, int, (int family, int type, int protocol)) {
    (void)family, (void)type, (void)protocol;
    require(false, "Weft opens no socket of its own, with which it could reach a network");
    return -1;
}

STAND_IN(weft_fd_note_and_allow_forks, int, (int fd)) {
    network.adopted += fd >= 0;
    return __real_weft_fd_note_and_allow_forks(fd);
}

STAND_IN(weft_fd_close, void, (int fd)) {
    network.adopted -= fd >= 0;
    __real_weft_fd_close(fd);
}

STAND_IN(weft_allow_more_descriptors, bool, (int count)) {
    (void)count;
    return false;
}

STAND_IN(weft_socket_listen_within, weft_status_t,
         (union weft_address address, struct weft_ports range, int *fd, uint16_t *port)) {
    (void)address, (void)range;
    *fd = weft_fd_adopt(eventfd(0, EFD_NONBLOCK));
    *port = PORT_OF_RANK_0;
    return WEFT_OK;
}

STAND_IN(weft_socket_accept, int, (int listener)) {
    errno = EINVAL;
    if (network.is_listener_broken) return -1;
    for (int i = 0; i < network.connections; i++) {
        if (connections[i].listener != listener) continue;
        connections[i].listener = -1;
        return weft_fd_adopt(connections[i].near);
    }
    eventfd_read(listener, &(eventfd_t){0});
    errno = EAGAIN;
    return -1;
}

STAND_IN(weft_socket_dial, int, (const union weft_address *address)) {
    int error = network.dial_error;
    const struct connection *connection = error ? NULL : add_connection(weft_address_port(address), -1);
    network.dial_error = 0;
    errno = error ? error : ECONNREFUSED;
    return connection ? weft_fd_adopt(connection->near) : -1;
}

STAND_IN(weft_socket_near_end, union weft_address, (int fd)) {
    (void)fd;
    return address_of(1, AF_INET, 0);
}

STAND_IN(weft_socket_far_end, union weft_address, (int fd)) {
    int latest = network.connections - 1;
    while (connections[latest].near != fd) latest--;
    return address_of(1 + connections[latest].wire.is_remote, AF_INET, 0);
}

STAND_IN(weft_address_examine, struct weft_local_address,
         (const union weft_address *address, const char *filter)) {
    (void)address, (void)filter;
    return (struct weft_local_address){true, true, address_of(1, AF_INET6, 0)};
}

STAND_IN(weft_bell_open, weft_status_t, (struct weft_bell * bell)) {
    int ends[2];
    if (network.bells == MOST_BELLS) return weft_fail(WEFT_SYSTEM_ERROR, "there are no more bells");
    require(socketpair(AF_UNIX, SOCK_DGRAM | SOCK_NONBLOCK, 0, ends) == 0, "a socket pair can be opened");
    bells[network.bells++] = ends[0];
    *bell = (struct weft_bell){weft_fd_adopt(ends[1]), (uint64_t)network.bells};
    return WEFT_OK;
}

STAND_IN(weft_bell_ring, void, (const struct weft_bell *own, uint64_t name)) {
    (void)own;
    send(wires_bell(name), "", 1, MSG_NOSIGNAL);
}
