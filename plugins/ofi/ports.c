/* Keeping endpoints within WEFT_PORT_RANGE. libfabric's own variables for that are read once in a process,
 * and by only some of its providers. */
#include "process.h"
#include "provider.h"

#include <errno.h>
#include <netinet/in.h>
#include <stdio.h>
#include <unistd.h>

/* Processes start apart, and a port comes round again as late as it can. */
static unsigned next_turn(void) {
    static unsigned turn;
    if (turn == 0) turn = ofi_random();
    return turn++;
}

struct ofi_ports ofi_ports_for(const weft_endpoint_options_t *options) {
    bool has_range =
        options->size >= offsetof(weft_endpoint_options_t, last_port) + sizeof options->last_port &&
        options->first_port > 0;
    if (!has_range) return (struct ofi_ports){0};
    unsigned count = 1U + options->last_port - options->first_port;
    return (struct ofi_ports){options->first_port, count, .start = next_turn() % count};
}

/* NULL unless the kernel's TCP or UDP carries the provider's traffic. */
static in_port_t *port_of(const struct fi_info *offer) {
    struct sockaddr *address = offer->src_addr;
    if (!address || !ofi_is_over_ip(offer) || !ofi_family_of(offer->fabric_attr->prov_name)->is_software)
        return NULL;
    return address->sa_family == AF_INET6 ? &((struct sockaddr_in6 *)address)->sin6_port
                                          : &((struct sockaddr_in *)address)->sin_port;
}

/* Far cheaper than an endpoint that fails to open. Any other trouble is left for the provider to report. */
static bool seems_free(const struct fi_info *offer) {
    const struct sockaddr *address = offer->src_addr;
    int fd = socket(address->sa_family, SOCK_STREAM | SOCK_CLOEXEC, 0);
    if (fd < 0) return true;
    setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &(int){1}, sizeof(int));
    bool is_taken = bind(fd, address, (socklen_t)offer->src_addrlen) != 0 && errno == EADDRINUSE;
    close(fd);
    return !is_taken;
}

bool ofi_take_port(struct ofi_ports *ports, struct fi_info *offer, char *error) {
    in_port_t *port = ports->count > 0 ? port_of(offer) : NULL;
    if (!port) return ports->count = 0, true;
    while (ports->tried < ports->count) {
        *port = htons((uint16_t)(ports->first + (ports->start + ports->tried++) % ports->count));
        if (seems_free(offer)) return true;
    }
    snprintf(error, WEFT_TRANSPORT_TEXT_BYTES,
             "no port from %u to %u is free (WEFT_PORT_RANGE); each rail of each communicator takes one",
             ports->first, ports->first + ports->count - 1);
    return false;
}
