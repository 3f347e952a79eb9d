/* The network. Each connection is a socket pair, so no address in a message is ever dialled. */
#ifndef TESTS_FUZZ_WIRES_H
#define TESTS_FUZZ_WIRES_H

#include "control/socket.h"

enum { ROOT_PORT = 100, PORT_OF_RANK_0 = 200 };

struct message {
    size_t bytes;
    char data[2048];
};

/* The far end of a connection. */
struct wire {
    int fd;
    int port; /* that Weft has dialled, or 0 */
    int rank; /* for which it has last spoken */
    int said; /* messages */
    bool is_remote;
    struct message rest; /* of the latest message, which goes before the next */
};

/* Of one of a few hosts. Host 0 is loopback. */
union weft_address address_of(int host, int family, int port);

/* Connects to one of Weft's listeners. These two may return NULL. */
struct wire *wire_open(int listener, bool is_remote);
struct wire *wire_choose(void);

/* Holds back all but the first `bytes`. */
void wire_send(struct wire *wire, const struct message *message, size_t bytes);

/* Weft sees a reset if it has sent anything, unless the wire `reads_first`. */
void wire_hang_up(struct wire *wire, bool reads_first);

void wires_fail_next_dial(int error);

/* From now on it accepts nothing, as after a shutdown. */
void wires_break_listener(int listener);

/* The far end of a bell or a desk. */
int wires_bell(uint64_t name);

/* Closes all, and requires that Weft has closed its own. */
void wires_reset(void);

#endif
