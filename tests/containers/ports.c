/* A firewall's range of ports holds for the network's endpoints too. */
#include "containers/common.h"

#include <netinet/in.h>
#include <stdio.h>
#include <unistd.h>

enum { DESCRIPTORS = 256, PORTS = 24 };

struct range {
    int first, last;
};

/* On loopback, or -1. */
static int listen_at(int port) {
    struct sockaddr_in address = {AF_INET, htons((uint16_t)port), .sin_addr = {htonl(INADDR_LOOPBACK)}};
    int fd = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);
    if (bind(fd, (struct sockaddr *)&address, sizeof address) == 0 && listen(fd, 1) == 0) return fd;
    close(fd);
    return -1;
}

/* Below the ports that the kernel hands out by itself. Every other one stays taken. */
static struct range find_range(const struct rank *self) {
    struct range range = {20000 + getpid() % 400 * PORTS, 0};
    range.last = range.first + PORTS - 1;
    for (int port = range.first; self->rank == 0 && port <= range.last; port += 2) listen_at(port);
    share(self, 0, &range, sizeof range);
    return range;
}

static int count_listeners(struct range range) {
    int count = 0;
    for (int fd = 0; fd < DESCRIPTORS; fd++) {
        struct sockaddr_in address = {0};
        int listens = 0;
        if (getsockopt(fd, SOL_SOCKET, SO_ACCEPTCONN, &listens, &(socklen_t){sizeof listens}) != 0 ||
            !listens || getsockname(fd, (struct sockaddr *)&address, &(socklen_t){sizeof address}) != 0)
            continue;
        count += ntohs(address.sin_port) >= range.first && ntohs(address.sin_port) <= range.last;
    }
    return count;
}

static void configure_range(const struct rank *self, struct range range, const char *more) {
    char settings[256];
    snprintf(settings, sizeof settings, "WEFT_PORT_RANGE=%d-%d %s", range.first, range.last, more);
    configure(self, settings);
}

static void endpoints_listen_within_the_range(struct rank *self) {
    const struct range everywhere = {1, UINT16_MAX};
    struct range range = find_range(self);
    int outside = count_listeners(everywhere) - count_listeners(range), inside = count_listeners(range);
    configure_range(self, range, "WEFT_SOCKET_IFNAME=lo,lo");
    EXPECT_OK(weft_comm_init_rank(&self->comm, self->nranks, share_id(self), self->rank));
    check_traffic(self, NO_RANKS);
    EXPECT(count_listeners(range) >= inside + 2);
    EXPECT(count_listeners(everywhere) - count_listeners(range) == outside);
}

/* The control plane has ports enough, but 2 ranks of 8 rails have not. */
static void a_range_that_is_used_up_is_named(struct rank *self) {
    struct range range = find_range(self);
    keep_log();
    configure_range(self, range, "WEFT_SOCKET_IFNAME=lo,lo,lo,lo,lo,lo,lo,lo");
    weft_status_t status = weft_comm_init_rank(&self->comm, self->nranks, share_id(self), self->rank);
    bool has_warned = any_has_logged(self, "is free (WEFT_PORT_RANGE)");
    if (status != WEFT_OK || !has_warned)
        EXPECT_ERROR(status, WEFT_SYSTEM_ERROR, "is free (WEFT_PORT_RANGE)");
}

int main(int argc, char **argv) {
    static const struct job jobs[] = {
        JOB(endpoints_listen_within_the_range, "abc", .unjoined = true),
        JOB(endpoints_listen_within_the_range, "ab", .unjoined = true,
            .settings = "WEFT_PROVIDER=tcp;ofi_rxm", .long_only = true),
        JOB(a_range_that_is_used_up_is_named, "ab", .unjoined = true),
    };
    return run_jobs(jobs, LENGTH(jobs), argc, argv);
}
