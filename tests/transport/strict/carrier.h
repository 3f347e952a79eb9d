/* Carries packets between processes, in messages of the real libfabric's TCP provider. It takes no lock: once
 * it is open, only the engine's thread calls it. */
#ifndef STRICT_CARRIER_H
#define STRICT_CARRIER_H

#include "packet.h"

/* `died` is called when a connection breaks, and again for each later packet to that process. */
struct process carrier_open(void (*arrived)(struct packet *), void (*died)(struct process));
/* Takes the packet over. */
void carrier_send(struct packet *packet);
void carrier_progress(void);
/* Waits for traffic, the descriptor or the time. Returns whether the descriptor is readable. */
bool carrier_sleep(int fd, int64_t nanoseconds);

#endif
