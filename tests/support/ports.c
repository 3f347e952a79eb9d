#include "support/ports.h"

#include <netinet/in.h>
#include <stdio.h>
#include <unistd.h>

enum { MOST_HELD = 16 };

static struct sockaddr_in loopback(int port) {
    return (struct sockaddr_in){
        .sin_family = AF_INET, .sin_port = htons((uint16_t)port), .sin_addr = {htonl(INADDR_LOOPBACK)}};
}

/* -1 if it is taken. With `shares`, it may be one that a test holds; otherwise it is only shared from now on.
 */
static int bind_to(int *port, bool shares) {
    struct sockaddr_in address = loopback(*port);
    int fd = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);
    EXPECT(setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &(int){shares}, sizeof(int)) == 0);
    if (*port > UINT16_MAX || bind(fd, (struct sockaddr *)&address, sizeof address) != 0)
        return close(fd), -1;
    EXPECT(setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &(int){1}, sizeof(int)) == 0);
    EXPECT(getsockname(fd, (struct sockaddr *)&address, &(socklen_t){sizeof address}) == 0);
    *port = ntohs(address.sin_port);
    return fd;
}

int hold_ports(const struct rank *self, int count) {
    int first = 0, held = 0, fds[MOST_HELD];
    EXPECT(count <= MOST_HELD);
    while (self->rank == 0 && held < count) {
        int port = held > 0 ? first + held : 0;
        fds[held] = bind_to(&port, false);
        if (held == 0) first = port;
        if (fds[held] >= 0)
            held++;
        else
            while (held > 0) close(fds[--held]);
    }
    share(self, 0, &first, sizeof first);
    return first;
}

void configure_root(const struct rank *self, struct ports ports, const char *settings) {
    char all[256];
    snprintf(all, sizeof all, "WEFT_ROOT=localhost:%d-%d WEFT_RANK=%d WEFT_WORLD_SIZE=%d%s%s", ports.first,
             ports.first + ports.count - 1, self->rank, self->nranks, settings ? " " : "",
             settings ? settings : "");
    configure(self, all);
}

int listen_at(int port) {
    int fd = bind_to(&port, true);
    EXPECT(fd >= 0 && listen(fd, 64) == 0);
    return fd;
}

int connect_to(int port) {
    struct sockaddr_in address = loopback(port);
    for (;; sleep_us(1000)) {
        int fd = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);
        EXPECT(fd >= 0);
        if (connect(fd, (struct sockaddr *)&address, sizeof address) == 0) return fd;
        close(fd);
    }
}
