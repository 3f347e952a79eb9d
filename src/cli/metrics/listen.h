/* Where the server listens. */
#ifndef WEFT_CLI_METRICS_LISTEN_H
#define WEFT_CLI_METRICS_LISTEN_H

#include "control/socket.h"

enum { WEFT_METRICS_PORT = 9338 };

/* Takes PORT, HOST, HOST:PORT, [IPV6]:PORT or a URL. Without a host it is loopback. After ":PORT" or "*:PORT"
 * the address has a port and no family, which stands for all of this host's. */
weft_status_t weft_parse_listen(const char *text, union weft_address *address);

#endif
