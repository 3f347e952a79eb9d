/* The thread that stands for this process's NICs. It takes each packet through its steps, in any order. */
#ifndef STRICT_ENGINE_H
#define STRICT_ENGINE_H

#include "objects.h"

typedef void packet_step(struct packet *packet);

/* ---- engine.c: the first two without the lock, the others with it ---- */

/* Only the first call starts it. */
struct process engine_start(void);
/* Waits until the replies so far have left, as a NIC's would have at once. */
void engine_settle(void);

void engine_schedule(struct packet *packet, packet_step *step);
void engine_schedule_after(int64_t delay, struct packet *packet, packet_step *step);
/* Sets a packet aside in a list, whose packets take their steps once it is resumed. */
void engine_park(struct packet **list, struct packet *packet, packet_step *step);
void engine_resume(struct packet **list);
void engine_transmit(struct packet *packet);
/* Frees the packet and returns true if that NIC is cut. */
bool engine_loses(uint64_t nic, struct packet *packet);

/* ---- initiator.c ---- */

packet_step initiator_depart, initiator_conclude;
void initiator_mourn(struct process dead);
/* A reply to that request, with room for a payload. */
struct packet *reply_to(const struct header *request, int prov_errno, size_t payload_size);

/* ---- target.c ---- */

extern struct packet *held_writes;
packet_step target_admit;
/* Shows the GPU the writes that landed before that serial number: in one region, or in any. */
void target_flush(struct endpoint *endpoint, uint64_t before, const struct region *only);

#endif
